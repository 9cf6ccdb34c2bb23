//! Code runs only in its owner's turn, even when the other side wakes it.

use super::*;

fn flag(op: &str) -> Value {
    json!({"op": op, "flag": "shared"})
}

in_every_setup! {
    async fn handler_code_that_a_body_wakes_has_neither_the_real_clock_nor_the_network(host) {
        let mock = edition_2(&host).await;
        let waker = mock.held("after", json!({"first": [mock.held_fetch("before"), flag("set-flag")]}));
        let woken = in_order(json!([flag("await-flag"), entropy(), mock.held_fetch("stray"), named("woken")]));
        let id = host.start(json!([all(json!([waker, woken, wait("go")]))])).await;
        mock.is_holding(&["before"]).await;
        host.clock.advance(500);
        mock.let_through("before");
        mock.is_holding(&["after"]).await;
        host.clock.advance(500);
        host.send(&id, "go", 0).await;
        entry_of(&host, &id, "step.completed", "woken").await;
        mock.let_through("after");
        let seen = host.output(&id).await[0][1].take();
        // The code waits for the next result. Rust's SDK cannot hold it back, so there it runs at the time of the last one.
        let frozen = host.clock.millis() - if host.setup.language == "rust" { 1000 } else { 0 };
        assert_eq!(json!([seen[1]["now"], seen[2]["error"], mock.count()]), json!([frozen, "http-denied", 2]));
    }

    async fn a_body_that_handler_code_wakes_goes_on_as_that_body(host) {
        let mock = edition_2(&host).await;
        let woken = mock.held("woken", json!({"first": [flag("await-flag"), entropy(), print("awake")], "attempts": 1}));
        let waker = in_order(json!([wait("go"), flag("set-flag"), note()]));
        let id = host.start(json!([all(json!([woken, waker])), wait("end")])).await;
        host.entry(&id, "step.started", 1).await;
        host.send(&id, "go", 0).await;
        mock.let_through("woken");
        host.parked(&id, 3).await;
        host.send(&id, "end", 0).await;
        let output = host.output(&id).await;
        assert_eq!(output[1][0], "woken");
        assert_eq!(notes(&output), notes(&host.logs(&id).await));
        let line = host.entry(&id, "log", 2).await;
        assert_eq!(json!([line["message"], line["operation"]]), json!(["awake", 1]));
    }

    async fn a_body_fails_at_once_if_nothing_could_ever_wake_it(host) {
        edition_2(&host).await;
        let id = host.start(json!([{"op": "step", "first": [flag("await-flag")], "attempts": 1}, named("next")])).await;
        let output = host.output(&id).await;
        assert!(output[0]["error"].is_string() && output[1] == "next", "{output}");
    }

    async fn handler_code_keeps_the_time_of_its_result_while_bodies_read_the_real_one(host) {
        let mock = edition_2(&host).await;
        let reader = json!({"op": "step", "name": "reader", "first": [mock.held_fetch("reader")], "do": entropy()});
        let branch = in_order(json!([wait("go"), entropy(), named("after")]));
        let id = host.start(json!([all(json!([reader, branch]))])).await;
        mock.is_holding(&["reader"]).await;
        host.clock.advance(100);
        let sent_at = host.clock.millis();
        host.send(&id, "go", 0).await;
        entry_of(&host, &id, "step.completed", "after").await;
        host.clock.advance(100);
        mock.let_through("reader");
        let output = host.output(&id).await[0].take();
        assert_eq!(json!([output[1][1]["now"], output[0]["now"]]), json!([sent_at, sent_at + 100]));
    }
}

async fn after_a_sigkill_with_open_attempts_replay_gives_the_same_times_and_random_numbers(language: &str) {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", &format!("probe-{language}"), with(mock.allowed(), json!({"edition": 2}))).await;
    let held = |name| mock.held(name, json!({"delay_ms": 0, "first": [entropy(), {"op": "uuid"}]}));
    let drawing = |work_ms| json!({"op": "step", "work_ms": work_ms, "do": entropy()});
    let loser = json!({"op": "step", "work_ms": 3_600_000, "clean_up": [entropy()]});
    let racing = in_order(json!([note(), race(json!([loser, drawing(7)])), note(), held("a"), note()]));
    let sleeping = in_order(json!([drawing(3), note(), {"op": "sleep", "ms": 5}, note(), held("b"), note()]));
    let id = host.start(json!([all(json!([held("slow"), racing, sleeping]))])).await;
    mock.is_holding(&["slow", "a", "b"]).await;
    let live = host.logs(&id).await;
    host.sigkill().await;

    let host = folder.serve(&[]).await;
    for name in ["slow", "a", "b"] {
        mock.let_through(name);
    }
    let output = host.output(&id).await;
    assert_eq!(notes(&output)[..4], notes(&live));
    assert_eq!(notes(&output), notes(&host.logs(&id).await));
    let mut retried = Vec::from_iter(starts(&host, &id).await.into_iter().filter(|start| !start.ends_with(" 1")));
    retried.sort();
    assert_eq!(retried, ["a 2", "b 2", "slow 2"]);
}

in_each_language!(after_a_sigkill_with_open_attempts_replay_gives_the_same_times_and_random_numbers: rust, typescript, python);
