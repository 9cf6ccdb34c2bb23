//! Verbs against states, and their races. `behaviour/control.rs` has what a handler sees of them.

use crate::support::*;

const STATES: [&str; 9] =
    ["pending", "running", "waiting", "paused", "blocked", "cleaning up", "completed", "failed", "cancelled"];

/// Puts a new run into that state. `idle` is a host that executes nothing.
async fn in_state(host: &Inside, idle: &Inside, mock: &Mock, state: &str) -> String {
    let seen = mock.seen().len();
    let id = match state {
        "pending" => return idle.start(json!([wait("go")])).await,
        "running" => host.start(json!([mock.step("/silent", json!({}))])).await,
        "blocked" => host.start(json!([{"op": "trap"}])).await,
        "completed" => host.start(json!([])).await,
        "failed" => host.start(json!([{"op": "fail"}])).await,
        _ => host.start(json!([wait("go"), wait("more")])).await,
    };
    match state {
        "running" => mock.has_seen(seen + 1).await,
        "blocked" | "completed" | "failed" => drop(host.settled(&id, state).await),
        _ => drop(host.parked(&id, 1).await),
    }
    match state {
        "paused" => assert!(host.order(&id, "pause", json!({})).await),
        "cancelled" => assert!(host.order(&id, "cancel", json!({"force": true})).await),
        "cleaning up" => {
            assert!(host.order(&id, "cancel", json!({})).await);
            host.parked(&id, 2).await;
        }
        _ => {}
    }
    id
}

#[apply(on_each_store)]
async fn each_verb_does_to_each_state_what_the_docs_table_says() {
    let page = std::fs::read_to_string(root().join("docs/control.md")).unwrap();
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    // The verbs go through a host that executes nothing, on a clock that is ahead, so each is seen alone.
    let idle = host.ahead(1).await;
    for state in STATES {
        let row = page.lines().find_map(|line| line.strip_prefix(&format!("| {state} | "))).expect(state);
        let cells: Vec<_> = row.trim_end_matches(" |").split(" | ").collect();
        let verbs =
            [("pause", json!({})), ("resume", json!({})), ("cancel", json!({})), ("cancel", json!({"force": true}))];
        assert_eq!(cells.len(), verbs.len());
        for ((verb, body), cell) in verbs.into_iter().zip(cells) {
            let id = in_state(&host, &idle, &mock, state).await;
            let before = host.run(&id).await;
            let reply = idle.verb(&id, verb, body).await.json();
            let after = host.run(&id).await;
            let added = after["last_seq"].as_u64().unwrap() - before["last_seq"].as_u64().unwrap();
            let outcome = match (reply["code"].as_str(), reply["recorded"].as_bool(), added) {
                (Some(code), _, 0) => format!("`{code}`"),
                (_, Some(false), 0) => "nothing".into(),
                (_, Some(true), 1) => "at the next boundary".into(),
                (_, Some(true), 2 | 3) => after["status"].as_str().unwrap().into(),
                _ => panic!("{state} {verb}: {reply} added {added}"),
            };
            assert_eq!(outcome, cell, "{state} {verb}");
            let requested = match (verb, cell) {
                (_, "cancelled") => None,
                (_, "at the next boundary") | ("cancel", "pending") => Some(verb),
                _ => (state == "cleaning up").then_some("cancel"),
            };
            assert_eq!(after["requested"], json!(requested), "{state} {verb}");
        }
    }
}

#[apply(on_each_store)]
async fn of_many_verbs_at_once_one_is_recorded() {
    let host = Inside::rust().await;
    let (other, id) = (host.beside(false).await, host.start(json!([wait("go"), wait("more")])).await);
    host.parked(&id, 1).await;
    for verb in ["pause", "resume", "cancel"] {
        let calls = [&host, &other].repeat(10).into_iter().map(|host| host.verb(&id, verb, json!({})));
        let replies = futures::future::join_all(calls).await;
        assert_eq!(replies.iter().filter(|reply| reply.json()["recorded"] == true).count(), 1, "{verb}");
    }
    host.parked(&id, 2).await;
    for kind in ["control.requested", "control.observed"] {
        assert_eq!(column(&host.entries(&id, kind).await, "verb"), json!(["pause", "resume", "cancel"]));
    }
}

#[apply(on_each_store)]
async fn a_verb_that_its_owner_never_heard_of_still_keeps_the_run_from_waiting_or_ending() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let (other, held) = (host.beside(false).await, mock.step("/held", json!({})));
    for (requests, (verb, ops, status)) in
        (1..).zip([("pause", json!([held, wait("go")]), "paused"), ("cancel", json!([held]), "cancelled")])
    {
        let id = host.start(ops).await;
        mock.has_seen(requests).await;
        assert!(other.order(&id, verb, json!({})).await);
        mock.release();
        let run = host.reaches(&id, status).await;
        assert_eq!(run["cleaned_up"], if verb == "cancel" { json!(false) } else { Value::Null });
        assert_eq!(host.entries(&id, "control.observed").await.len(), 1);
    }
}

#[apply(on_each_store)]
async fn force_drops_an_open_request_or_a_spinning_guest_at_once() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(json!({"allow_http": [mock.origin], "cpu_ms": 1_000_000})).await;
    let (calling, spinning) =
        (host.start(json!([mock.step("/silent", json!({}))])).await, host.start(json!([{"op": "spin"}])).await);
    mock.has_seen(1).await;
    for id in [calling, spinning] {
        assert!(host.order(&id, "cancel", json!({})).await);
        let (run, _) = tokio::join!(
            host.settled(&id, "cancelled"),
            host.order(&id, "cancel", json!({"force": true, "reason": "now"}))
        );
        assert_eq!(json!([run["cleaned_up"], run["error"]["message"]]), json!([false, "the run was cancelled: now"]));
    }
    mock.has_no_open_connection().await;
    until("the instances go", async || host.host.metrics().await.contains(r#"{state="executing"} 0"#).then_some(()))
        .await;
}

parked_and_evicted! {
    async fn clean_up_ends_at_its_deadline_whatever_it_is_doing(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        for (clean_up, status) in [(wait("never"), "waiting"), (mock.step("/silent", json!({})), "running"), (json!({"op": "trap"}), "blocked")] {
            let id = host.start(json!([wait("go"), clean_up])).await;
            host.parked(&id, 1).await;
            host.order(&id, "cancel", json!({"grace_ms": 5000})).await;
            host.entry(&id, "run.cancelling", 1).await;
            assert_eq!(millis(&host.reaches(&id, status).await["cancel_deadline"]), host.clock.millis() + 5000);
            host.clock.advance(5000);
            let run = host.reaches(&id, "cancelled").await;
            assert_eq!(json!([run["cleaned_up"], run["waiting_on"]]), json!([false, []]));
            assert_mentions(&run["error"], &["had not finished"]);
        }
    }

    async fn a_bare_sleep_is_paused_and_cancelled_too(host) {
        let id = host.quirk("bare-sleep", json!({})).await;
        host.reaches(&id, "waiting").await;
        host.order(&id, "pause", json!({})).await;
        host.order(&id, "resume", json!({})).await;
        host.reaches(&id, "waiting").await;
        host.order(&id, "cancel", json!({})).await;
        host.settled(&id, "cancelled").await;
    }

    async fn a_fork_of_a_cancelled_run_is_not_cancelled(host) {
        let id = host.start(json!([wait("go"), step(1)])).await;
        host.parked(&id, 1).await;
        host.order(&id, "cancel", json!({})).await;
        let source = host.settled(&id, "cancelled").await;
        host.clock.advance(3_600_000);
        let fork = host.verb(&id, "fork", json!({"from": source["last_seq"]})).await.expect(201);
        assert_eq!(host.output(fork["id"].as_str().unwrap()).await, source["output"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn verbs_from_other_processes_outlast_their_host() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    host.start_with(json!([wait("go"), named("undo")]), json!({"id": "a"})).await;
    host.parked("a", 1).await;
    assert_eq!(folder.run(&["pause", "a", "--reason", "lunch"]).await.ok(), "Paused a.\n");
    assert_mentions(folder.run(&["pause", "a"]).await.ok(), &["changes nothing"]);
    host.sigkill().await;
    assert_mentions(folder.run(&["show", "a"]).await.ok(), &["paused: lunch", "stepwell resume a"]);
    assert_eq!(folder.run(&["cancel", "a", "--json"]).await.json(), json!({"recorded": true}));
    folder.run(&["resume", "a"]).await.fails_with(&["not-paused"]);
    folder.run(&["run", "probe", "--id", "a"]).await.fails_with(&["undo", "its clean-up finished"]);
}
