//! No run holds up the writes or the chores of another, and a host shows what is waiting. The simulation's `load` checks
//! the same across hosts, with the races forced.

use crate::support::*;

#[apply(on_each_store)]
async fn a_run_that_polls_its_mailbox_without_a_pause_starves_no_writer() {
    let host = Inside::rust().await;
    let polling = json!({"op": "repeat", "times": 400_000, "ops": [{"op": "take", "type": "none"}]});
    let children =
        json!({"op": "all", "ops": Vec::from_iter((0..20).map(|n| child("start-child", &format!("c{n}"), json!([]))))});
    let id = host.start(json!([children, polling])).await;
    until("it polls", async || (host.row(&id).await.revision > 20).then_some(())).await;
    for n in 0..20 {
        host.send(&id, "other", n).await;
    }
    host.probe(json!([{"op": "send", "run": id, "type": "other"}])).await;
    until("its chores are done", async || host.chores().await.is_empty().then_some(())).await;
    assert!(host.order(&id, "cancel", json!({"force": true})).await);
    assert_eq!(host.run(&id).await["status"], "cancelled");
    assert_eq!(
        (host.entries(&id, "event.received").await.len(), host.entries(&id, "child.ended").await.len()),
        (21, 20)
    );
}

#[apply(on_each_store)]
async fn a_chore_that_is_stuck_holds_up_no_other_and_shows_in_health_and_metrics() {
    let host = Inside::rust().await;
    let stuck = host.start(json!([child("child", "slow", json!([wait("go")]))])).await;
    host.reaches(&stuck, "waiting").await;
    let held = host.store.hold_call("child");
    host.send("slow", "go", 0).await;
    let held = held.await;

    host.probe(json!([child("child", "quick", json!([]))])).await;
    let first = host.start_with(json!([wait("go")]), json!({"concurrency_key": "k"})).await;
    let second = host.start_with(json!([]), json!({"concurrency_key": "k"})).await;
    host.send(&first, "go", 0).await;
    host.output(&second).await;
    assert_eq!(host.run(&stuck).await["status"], "waiting");

    host.clock.advance(7000);
    let age = async || host.get("/healthz").await.expect(200)["oldest_chore_ms"].clone();
    until("health shows the chore", async || (age().await == 7000).then_some(())).await;
    assert_eq!(host.metric("oldest_chore_seconds").await, 7.0);
    drop(held);
    host.output(&stuck).await;
    until("health shows no chore", async || (age().await == 0).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_child_with_two_chores_in_one_batch_ends_once_in_its_parent() {
    let host = Inside::rust().await;
    host.start_with(json!([wait("never")]), json!({"concurrency_key": "k"})).await;
    let held = host.store.hold_call("chores");
    let queued = with(child("child", "queued", json!([])), json!({"concurrency_key": "k"}));
    // Either the chores' worker or the reader of their age is held. This holds the other too.
    let first = held.await;
    let second = host.store.hold_call("chores").await;
    let parent = host.start(json!([queued])).await;
    host.reaches(&parent, "waiting").await;
    host.order("queued", "cancel", json!({"force": true})).await;
    assert_eq!(host.chores().await.len(), 2);
    drop((first, second));
    host.output(&parent).await;
    assert_eq!(host.entries(&parent, "child.ended").await.len(), 1);
}

#[apply(on_each_store)]
async fn a_due_run_that_no_host_takes_shows_in_health_and_metrics() {
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let id = host.start(json!([])).await;
    host.clock.advance(3000);
    let age = async || host.get("/healthz").await.expect(200)["oldest_due_run_ms"].clone();
    until("health shows the run", async || (age().await == 3000).then_some(())).await;
    assert_eq!(host.metric("oldest_due_run_seconds").await, 3.0);
    host.beside(true).await.output(&id).await;
    until("health shows no run", async || (age().await == 0).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_background_task_that_dies_is_reported_and_started_again() {
    let host = Inside::rust().await;
    let id = host.start(json!([{"op": "sleep", "ms": 5000}])).await;
    host.parked(&id, 1).await;
    // Only the dispatcher makes this call. It dies again after each restart, until the test has seen it dead.
    host.store.panic_in("due_runs");
    host.clock.advance(5000);
    let problem = until("health fails", async || {
        host.store.panic_in("due_runs");
        Some(host.get("/healthz").await).filter(|reply| reply.status == 503)
    });
    assert_mentions(problem.await.text, &["dispatcher", "has died"]);
    assert!(host.metric(r#"background_job_deaths_total{name="dispatcher"}"#).await >= 1.0);
    assert_eq!(host.metric(r#"background_job_dead{name="chores"}"#).await, 0.0);
    host.output(&id).await;
    host.get("/healthz").await.has(200);
}

#[apply(on_each_store)]
async fn an_event_that_names_a_wait_reads_little_of_a_full_mailbox() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("answer")])).await;
    host.parked(&id, 1).await;
    host.order(&id, "pause", json!({})).await;
    futures::future::join_all((0..200).map(|n| host.send(&id, ["answer", "other"][n % 2], n))).await;
    for (event_type, reads) in [("other", 0), ("answer", 1)] {
        let before = host.store.calls("unread_events");
        host.offer(&id, json!({"type": event_type, "wait": 1})).await.refused(409, "wait-closed");
        assert_eq!(host.store.calls("unread_events") - before, reads);
    }
}
