//! The Rust SDK's own behaviour.

use crate::support::*;

async fn start_in_edition_2(host: &Inside, mock: &Mock, case: &str) -> String {
    host.quirk(case, with(mock.allowed(), json!({"edition": 2, "config": {"url": mock.origin}}))).await
}

parked_and_evicted! {
    async fn a_payload_of_the_wrong_type_is_an_error_that_carries_it(host) {
        let id = host.quirk("typed-payload", json!({})).await;
        host.send(&id, "go", "seven").await;
        assert_eq!(host.output(&id).await, json!(["invalid-payload", ["seven"]]));
    }

    async fn an_input_of_the_wrong_type_fails_the_run(host) {
        let error = host.settled(&host.start(json!("ops")).await, "failed").await["error"].take();
        assert_mentions(error, &["invalid-input", "expected a sequence"]);
    }

    async fn another_error_blocks_the_run_unless_a_step_has_failed_with_it(host) {
        for (case, status, code) in [("stray-error", "blocked", "bug"), ("stray-error-in-a-body", "failed", "error")] {
            let error = host.settled(&host.quirk(case, json!({})).await, status).await["error"].take();
            assert_eq!(json!([error["code"], error["message"]]), json!([code, "invalid digit found in string"]));
        }
    }

    async fn a_forgotten_step_s_body_never_runs_on_what_it_borrowed(host) {
        for edition in [1, 2] {
            let id = host.quirk("forgets-a-step", json!({"edition": edition})).await;
            host.parked(&id, 3).await;
            host.send(&id, "go", 2).await;
            assert_eq!((host.output(&id).await, host.logs(&id).await), (json!([1, 2]), json!([])));
            assert_mentions(host.entry(&id, "step.failed", 1).await, &["not-polled"]);
        }
    }

    async fn a_step_that_is_set_aside_goes_on_with_its_key_and_the_attempts_that_it_has_left(host) {
        for edition in [1, 2] {
            let id = host.quirk("sets-a-step-aside", json!({"edition": edition})).await;
            host.parked(&id, 2).await;
            host.send(&id, "aside", 0).await;
            host.parked(&id, 3).await;
            host.clock.advance(120_000);
            until("the step is put off", async || json!(host.journal(&id).await).to_string().contains("not-polled").then_some(())).await;
            host.send(&id, "back", 0).await;
            host.parked(&id, 5).await;
            host.send(&id, "go", 0).await;
            let output = host.output(&id).await;
            let journal = host.journal(&id).await;
            let first = journal.iter().find(|entry| entry.to_string().contains("attempt-1")).unwrap();
            assert_eq!(output[0], "attempt-2");
            assert_mentions(first, &[output[1].as_str().unwrap()]);
        }
    }

    async fn steps_in_a_stream_that_is_polled_only_now_and_then_each_run_once(host) {
        for edition in [1, 2] {
            let id = host.quirk("buffers-steps", json!({"edition": edition})).await;
            host.reaches(&id, "waiting").await;
            host.send(&id, "go", 0).await;
            assert_eq!(host.output(&id).await, json!([0, 10, 20, 30, 40, 50, 60]));
            assert_eq!(host.entries(&id, "step.completed").await.len(), 14);
        }
    }

    async fn a_step_that_is_dropped_while_its_body_runs_ends_its_attempt(host) {
        for edition in [1, 2] {
            assert_eq!(host.output(&host.quirk("drops-a-running-step", json!({"edition": edition})).await).await, "ended");
        }
    }

    async fn payloads_keep_their_exact_text(host) {
        let exact = r#"[9007199254740993, 1.0, "\u0000", 1e999, {"b":1,  "a":"\ud800"}]"#;
        let ops = format!(r#"[{{"op":"step","value":{exact}}}, {{"op":"wait","type":"go"}}]"#);
        assert_eq!(host.post("/v1/runs", format!(r#"{{"handler":"probe","id":"r","input":{ops}}}"#)).await.status, 201);
        host.offer("r", format!(r#"{{"type":"go","payload":{exact}}}"#)).await.expect(201);
        assert_mentions(host.get("/v1/runs/r?wait=90s").await.text, &[&ops, &format!(r#""output":[{exact},{{"payload":{exact}}}]"#)]);
        assert_mentions(host.get("/v1/runs/r/events").await.text, &[exact]);
        assert_eq!(host.get("/v1/runs/r/journal").await.text.matches(exact).count(), 6);
    }

    async fn a_cancel_fails_a_wait_for_shared_state_so_that_the_handler_can_clean_up(host) {
        let id = host.quirk("keeps-a-cart", json!({})).await;
        host.ask(&id, "add", json!(["tea", 2])).await.has(200);
        host.parked(&id, 4).await;
        host.order(&id, "cancel", json!({})).await;
        let run = host.settled(&id, "cancelled").await;
        assert_eq!(json!([run["cleaned_up"], run["output"]]), json!([true, ["cancelled", 2]]));
    }

    async fn a_long_journal_replays_in_pages(host) {
        let id = host.start(json!([{"op": "repeat", "times": 6000, "ops": [step(1)]}, wait("go")])).await;
        host.parked(&id, 6001).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], json!(vec![1; 6000]));
        assert_eq!(host.run(&id).await["last_seq"], 12_005);
    }
}

#[apply(on_each_store)]
async fn a_body_cannot_change_shared_state() {
    let host = Inside::rust().await;
    for edition in [1, 2] {
        let id = host.quirk("shares-with-a-body", json!({"edition": edition})).await;
        assert_eq!(host.settled(&id, "failed").await["error"]["code"], "trap");
        assert_mentions(json!(host.journal(&id).await), &["cannot change a `Shared`"]);
    }
}

#[apply(on_each_store)]
async fn a_webhook_reply_tells_text_from_a_json_string() {
    let host = Inside::rust().await;
    let as_json = |body| json!({"status": 200, "headers": {"content-type": "application/json"}, "body": body});
    let expected = json!([as_json("\"a\""), as_json("null"), {"status": 200, "body": "a"}, {"status": 200}]);
    assert_eq!(host.output(&host.quirk("replies-with-scalars", json!({})).await).await, expected);
}

#[apply(on_each_store)]
async fn a_body_that_was_set_aside_goes_on_when_the_handler_comes_back() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let id = start_in_edition_2(&host, &mock, "comes-back-to-a-body").await;
    mock.has_seen(1).await;
    host.send(&id, "aside", 0).await;
    host.entry(&id, "wait.started", 2).await;
    mock.release();
    host.send(&id, "back", 0).await;
    assert_eq!((host.output(&id).await, mock.count()), (json!(1), 1));
}

#[apply(on_each_store)]
async fn a_stopped_body_is_dropped_and_releases_its_lock_to_a_neighbour() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let id = start_in_edition_2(&host, &mock, "shares-a-lock").await;
    mock.has_seen(1).await;
    host.send(&id, "stop", 0).await;
    assert_eq!((host.output(&id).await, mock.count()), (json!(["interrupted", null]), 2));
}

#[apply(on_each_store)]
async fn a_waiting_body_is_not_polled_when_other_steps_run() {
    let host = Inside::rust().await;
    // Each future is polled twice: to begin its step, and to start its body.
    assert_eq!(host.output(&host.quirk("counts-polls", json!({"edition": 2})).await).await, 200);
}

#[apply(on_each_store)]
async fn the_futures_around_a_body_never_see_its_clock() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let id = start_in_edition_2(&host, &mock, "watches-the-clock").await;
    for requests in [1, 2] {
        mock.has_seen(requests).await;
        host.clock.advance(60_000);
        mock.release();
    }
    let output = host.output(&id).await;
    let [began, ended] = serde_json::from_value::<[u64; 2]>(output["seen"].clone()).unwrap();
    assert!((began + 1..ended).contains(&output["midway"].as_u64().unwrap()), "{output}");
}

#[apply(on_each_store)]
async fn a_body_that_nothing_can_wake_fails_its_attempt() {
    let host = Inside::rust().await;
    let id = host.quirk("body-waits-for-nothing", json!({"edition": 2})).await;
    assert_mentions(&host.settled(&id, "failed").await["error"], &["no timer, request or other operation can wake"]);
    assert_eq!(host.entries(&id, "step.retrying").await.len(), 1);
}

#[apply(on_each_store)]
async fn bodies_that_time_out_while_they_are_set_aside_replay_with_their_own_results() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let id = start_in_edition_2(&host, &mock, "sets-bodies-aside").await;
    mock.has_seen(1).await;
    host.send(&id, "aside", 0).await;
    host.entry(&id, "wait.started", 2).await;
    // Each step times out, and its next attempt is put off.
    host.as_time_passes(host.entry(&id, "step.failed", 2)).await;
    host.parked(&id, 4).await;
    host.send(&id, "back", 0).await;
    host.parked(&id, 7).await;
    // Each body is dropped once the handler polls it again, and may no longer report.
    assert_eq!(host.logs(&id).await, json!(["interrupted", "interrupted"]));
    let replaying = host.beside(true).await;
    replaying.send(&id, "go", 0).await;
    assert_eq!(replaying.output(&id).await, json!([[1, 1], [2, 2]]));
}

#[apply(on_each_store)]
async fn a_result_that_a_replay_might_order_differently_blocks_the_run_until_a_resume() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let id = start_in_edition_2(&host, &mock, "sets-last-attempts-aside").await;
    mock.has_seen(1).await;
    host.send(&id, "aside", 0).await;
    host.entry(&id, "wait.started", 2).await;
    host.clock.advance(201_000);
    let blocked = host.as_time_passes(host.settled(&id, "blocked")).await;
    assert_mentions(&blocked["error"], &["bug", "stopped polling a stream"]);
    host.order(&id, "resume", json!({})).await;
    host.send(&id, "back", 0).await;
    host.send(&id, "go", 0).await;
    assert_eq!(host.output(&id).await, json!([[1, 0], [2, 0]]));
}
