//! Which tasks a claim gets, and when.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;

use super::*;

#[apply(on_each_store)]
async fn a_claim_gets_the_oldest_tasks_of_its_queue_and_names_up_to_its_limit() {
    let host = calling_host().await;
    let mut runs = Vec::new();
    for (input, (task, queue)) in
        ["a", "b", "a", "c", "b", "a"].into_iter().zip(["default", "default", "other"].repeat(2)).enumerate()
    {
        runs.push(start_call(&host, task, json!({"input": input, "queue": queue, "timeout_ms": 9000})).await);
        host.clock.advance(1);
    }
    let [first] = &host.claim("default", json!({})).await[..] else { panic!("the default limit is 1") };
    let key = format!("{}-1", host.journal(&runs[0]).await[0]["identity"].as_str().unwrap());
    let wanted = json!({"task": "a", "input": 0, "run": runs[0], "attempt": 1, "key": key, "heartbeat_ms": 30_000, "timeout_ms": 9000});
    assert_eq!(*first, with(wanted, json!({"token": first["token"]})));

    let inputs = async |queue, body| column(&host.claim(queue, body).await, "input");
    assert_eq!(inputs("default", json!({"tasks": ["a", "unknown"], "limit": 9})).await, json!([]));
    assert_eq!(inputs("default", json!({"tasks": ["c", "b"], "limit": 2})).await, json!([1, 3]));
    assert_eq!(inputs("default", json!({"limit": 1000})).await, json!([4]));
    assert_eq!(inputs("other", json!({"limit": 1000})).await, json!([2, 5]));
    assert_eq!(inputs("unused", json!({})).await, json!([]));
}

#[apply(on_each_store)]
async fn a_waiting_claim_ends_with_the_first_task_that_fits_it() {
    // No poll can stand in for a lost wake-up.
    let host = calling_host_as(Setup { poll_period: Some(Duration::from_secs(3600)), ..Setup::default() }).await;
    let picky = long_poll(&host, json!({"worker": "picky", "tasks": ["rare"], "limit": 9})).await;
    let plain = long_poll(&host, json!({"worker": "plain", "tasks": ["common"]})).await;
    host.start(json!([call("common", json!({}))])).await;
    assert_eq!(column(&plain.await.unwrap(), "task"), json!(["common"]));
    assert!(!picky.is_finished());
    host.start(json!([call("rare", json!({}))])).await;
    assert_eq!(column(&picky.await.unwrap(), "task"), json!(["rare"]));
}

#[apply(on_each_store)]
async fn a_claim_whose_caller_has_left_takes_no_task() {
    let host = calling_host().await;
    let gone = long_poll(&host, json!({"worker": "gone"})).await;
    gone.abort();
    gone.await.unwrap_err();
    start_call(&host, "a", json!({})).await;
    assert_eq!(host.task("a").await["attempt"], 1);
}

#[apply(on_each_store)]
async fn of_many_claims_on_two_hosts_each_task_goes_to_one() {
    let host = calling_host().await;
    let other = host.beside(false).await;
    let calls = Vec::from_iter((0..60).map(|input| call("a", json!({"input": input}))));
    let id = host.start(json!([all(calls.into())])).await;
    host.entry(&id, "call.started", 60).await;
    let mut tasks = Vec::new();
    until("every task is claimed", async || {
        let claims = [&host, &other].repeat(8).into_iter().map(|host| host.claim("default", json!({"limit": 5})));
        tasks.extend(join_all(claims).await.into_iter().flatten());
        (tasks.len() >= 60).then_some(())
    })
    .await;
    assert_eq!((tasks.len(), BTreeSet::from_iter(tasks.iter().map(|task| task["input"].as_u64())).len()), (60, 60));
    let answers =
        tasks.iter().zip([&host, &other].repeat(30)).map(|(task, host)| host.complete(task, task["input"].clone()));
    join_all(answers).await.iter().for_each(|reply| reply.has(204));
    assert_eq!(host.output(&id).await, json!([Vec::from_iter(0..60)]));
}

#[apply(on_each_store)]
async fn no_task_is_handed_out_before_its_start_is_synced() {
    let host = calling_host().await;
    let other = host.beside(false).await;
    let id = host.start(json!([wait("go"), call("a", json!({}))])).await;
    host.parked(&id, 1).await;
    let waiting = long_poll(&host, json!({"worker": "eager"})).await;
    let held = host.store.hold_entry("call.started");
    other.send(&id, "go", 0).await;
    let guard = held.await;
    assert_nothing_waits(&other).await;
    host.store.fail(&[Fault::BeforeCommit]);
    let again = host.store.hold_entry("call.started");
    drop(guard);
    let guard = again.await;
    assert_nothing_waits(&other).await;
    assert!(!waiting.is_finished());
    drop(guard);
    assert_eq!(column(&waiting.await.unwrap(), "attempt"), json!([1]));
}

#[apply(on_each_store)]
async fn a_bad_claim_is_refused_and_takes_nothing() {
    let host = calling_host().await;
    start_call(&host, "a", json!({})).await;
    for (path, body) in [
        ("default/claim", json!({"limit": 0})),
        ("default/claim", json!({"limit": 1001})),
        ("default/claim", json!({"limit": "one"})),
        ("default/claim", json!({"tasks": "a"})),
        ("default/claim", json!({"tasks": []})),
        ("default/claim", json!({"tasks": [""]})),
        ("default/claim", json!({"tasks": ["a\u{0}"]})),
        ("default/claim", json!({"task": ["a"]})),
        ("default/claim", json!({"worker": "w".repeat(5000)})),
        ("default/claim", json!({"worker": "a\u{0}b"})),
        ("default/claim?wait=soon", json!({})),
        ("a%0Ab/claim", json!({})),
    ] {
        let reply = host.post(&format!("/v1/queues/{path}"), &body).await;
        assert!([400, 413, 422].contains(&reply.status), "{path} {body}: {reply:?}");
        assert!(reply.json()["detail"].is_string());
    }
    assert_eq!(host.claim("default", json!({})).await.len(), 1);
}
