//! The Rust SDK's own behaviour.

use crate::support::*;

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
        let id = host.quirk("forgets-a-step", json!({})).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 2).await;
        assert_eq!((host.output(&id).await, host.logs(&id).await), (json!([1, 2]), json!([])));
        assert_mentions(host.entry(&id, "step.failed", 1).await, &["not-polled"]);
    }

    async fn a_step_that_is_set_aside_goes_on_with_its_key_and_the_attempts_that_it_has_left(host) {
        let id = host.quirk("sets-a-step-aside", json!({})).await;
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

    async fn steps_in_a_stream_that_is_polled_only_now_and_then_each_run_once(host) {
        let id = host.quirk("buffers-steps", json!({})).await;
        host.reaches(&id, "waiting").await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, json!([0, 10, 20, 30, 40, 50, 60]));
        assert_eq!(host.entries(&id, "step.completed").await.len(), 14);
    }

    async fn a_step_that_is_dropped_while_its_body_runs_ends_its_wave(host) {
        assert_eq!(host.output(&host.quirk("drops-a-running-step", json!({})).await).await, "ended");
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

    async fn a_long_journal_replays_in_pages(host) {
        let id = host.start(json!([{"op": "repeat", "times": 6000, "ops": [step(1)]}, wait("go")])).await;
        host.parked(&id, 6001).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], json!(vec![1; 6000]));
        assert_eq!(host.run(&id).await["last_seq"], 12_005);
    }
}
