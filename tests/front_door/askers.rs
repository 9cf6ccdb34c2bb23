//! Runs that ask runs: the reply reaches each asker, whatever happens to either of them in between.

use super::*;

/// Starts the run `a`, whose answers wait for the event `go`.
async fn slow_answerer(host: &Inside) {
    host.start_with(answering(json!([wait("go")])), json!({"id": "a"})).await;
}

async fn has_no_askers(host: &Inside) {
    until("the askers are served", async || (host.numbers("SELECT count(*) FROM askers").await == [0]).then_some(()))
        .await;
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn askers_with_one_key_share_one_event_before_and_after_its_answer() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    slow_answerer(&host).await;
    let ops = json!([ask("a", json!({"idempotency_key": "k"}))]);
    let askers = [host.start(ops.clone()).await, host.start(ops.clone()).await];
    for id in &askers {
        assert_eq!(host.parked(id, 1).await["waiting_on"][0]["kind"], "reply");
    }
    host.send("a", "go", 0).await;
    let wanted = json!([{"payload": 1, "count": 1, "results": [{"payload": 0}]}]);
    for id in &askers {
        assert_eq!(host.output(id).await, wanted);
    }
    host.send("a", "end", 0).await;
    host.output("a").await;
    assert_eq!(host.probe(ops).await, wanted);
    assert_eq!(host.entries("a", "ask.answered").await.len(), 1);
    has_no_askers(&host).await;
}

#[apply(on_each_store)]
async fn an_asker_that_joins_while_the_answer_commits_gets_it() {
    let host = Inside::rust().await;
    slow_answerer(&host).await;
    host.ask_with("a", json!({"type": "q", "payload": 1, "idempotency_key": "k"}), "0s").await.expect(202);
    host.entry("a", "event.consumed", 1).await;
    let held = host.store.hold_entry("ask.sent");
    let asker = host.start(json!([ask("a", json!({"idempotency_key": "k"}))])).await;
    let held = held.await;
    let other = host.beside(true).await;
    other.send("a", "go", 0).await;
    other.as_time_passes(other.entry("a", "ask.answered", 1)).await;
    other.host.stop().await;
    drop(held);
    assert_eq!(host.output(&asker).await[0]["count"], 1);
}

#[apply(on_each_store)]
async fn the_end_or_the_deletion_of_a_run_reaches_all_its_askers() {
    let host = Inside::rust().await;
    slow_answerer(&host).await;
    let asker = host.start(json!([all(Value::from(vec![ask("a", json!({})); 300]))])).await;
    host.parked(&asker, 1).await;
    host.host.stop().await;
    // No host does chores now, so the delete itself has to reply.
    let idle = host.beside(false).await;
    idle.order("a", "cancel", json!({"force": true})).await;
    idle.call("DELETE", "/v1/runs/a", ()).await.has(204);
    let next = host.beside(true).await;
    assert_eq!(errors(&next.output(&asker).await[0]), Value::from(vec!["run-ended"; 300]));
    has_no_askers(&next).await;
}

#[apply(on_each_store)]
async fn a_reply_at_the_deadline_wins_and_a_later_one_is_dropped() {
    let host = Inside::rust().await;
    slow_answerer(&host).await;
    let timed = ask("a", json!({"timeout_ms": 1000}));
    let asker = host.start(json!([timed, timed, wait("end")])).await;
    host.parked(&asker, 1).await;
    host.order(&asker, "pause", json!({})).await;
    host.reaches(&asker, "paused").await;
    host.clock.advance(1000);
    host.send("a", "go", 0).await;
    host.entry(&asker, "reply.received", 1).await;
    host.clock.advance(5000);
    host.order(&asker, "resume", json!({})).await;
    host.parked(&asker, 2).await;
    host.clock.advance(1001);
    host.parked(&asker, 3).await;
    host.send("a", "go", 0).await;
    has_no_askers(&host).await;
    host.send(&asker, "end", 0).await;
    assert_eq!(errors(&host.output(&asker).await), json!([null, "timeout", null]));
    assert_eq!(host.entries(&asker, "reply.received").await.len(), 1);
}

#[apply(on_each_store)]
async fn a_fork_and_a_retry_of_an_asker_get_the_answer_without_a_second_event() {
    let host = Inside::rust().await;
    slow_answerer(&host).await;
    let failing = host.start(json!([ask("a", json!({"timeout_ms": 1000, "on_failure": []}))])).await;
    let sent = host.parked(&failing, 1).await["last_seq"].take();
    host.clock.advance(1001);
    host.settled(&failing, "failed").await;
    let fork = host.verb(&failing, "fork", json!({"from": sent})).await.expect(201)["id"].take();
    let retry = host.verb(&failing, "retry", json!({})).await.expect(201)["id"].take();
    host.send("a", "go", 0).await;
    for id in [fork, retry] {
        assert_eq!(host.output(id.as_str().unwrap()).await[0]["count"], 1);
    }
    assert_eq!(column(&host.list("/v1/runs/a/events").await, "type"), json!(["q", "go"]));
    has_no_askers(&host).await;
}

#[apply(on_each_store)]
async fn senders_that_start_one_run_at_once_all_reach_it() {
    let host = Inside::rust().await;
    let start = json!({"start": {"handler": "probe", "input": answering(json!([]))}});
    let askers = futures::future::join_all((0..12).map(|_| host.probe(json!([ask("a", start.clone())])))).await;
    let mut counts = Vec::from_iter(askers.iter().map(|output| output[0]["count"].as_u64().unwrap()));
    counts.sort();
    assert_eq!((counts, &host.run("a").await["parent"]), (Vec::from_iter(1..=12), &Value::Null));
}

#[apply(on_each_store)]
async fn a_run_reaches_no_run_of_another_namespace() {
    let host = Inside::rust().await;
    host.start_with(answering(json!([])), json!({"id": "a"})).await;
    let shop = host.with_header("stepwell-namespace", "shop");
    shop.deploy("probe", "probe-rust", json!({})).await;
    let ops = json!([ask("a", json!({})), {"op": "get_state", "run": "a"}, {"op": "link", "run": "a"}]);
    assert_eq!(errors(&shop.probe(ops).await), Value::from(vec!["run-not-found"; 3]));
}
