//! What expires, and what is spared.

use std::time::Duration;

use crate::support::*;

const PERIOD_MS: u64 = 10_000;

fn setup() -> Setup {
    Setup { retention: Some(Duration::from_millis(PERIOD_MS)), max_parked: 0, ..Setup::default() }
}

async fn gone(host: &Api, id: &str) {
    until("the run expires", async || (host.get(&format!("/v1/runs/{id}")).await.status == 404).then_some(())).await;
}

/// Lets the period pass, and returns once a sweep has been past every earlier run.
async fn expire(host: &Inside) {
    let canary = host.start(json!([])).await;
    host.output(&canary).await;
    host.clock.advance(PERIOD_MS);
    gone(host, &canary).await;
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
}

#[apply(on_each_store)]
async fn the_period_counts_from_a_run_s_end_and_the_space_is_given_back() {
    let host = Inside::new(setup()).await;
    let (open, late) = (host.start(json!([wait("never")])).await, host.start(json!([wait("go")])).await);
    let large = json!({"op": "repeat", "times": 30, "ops": [{"op": "step", "size": MIB - 2}]});
    let large = host.start(json!([large, {"op": "fail"}])).await;
    host.settled(&large, "failed").await;
    let canary = host.start(json!([])).await;
    host.output(&canary).await;
    host.clock.advance(1);
    host.send(&late, "go", 0).await;
    host.output(&late).await;
    // A server reuses its space, and has no file here.
    let size = || {
        (StoreKind::current() == StoreKind::Sqlite)
            .then(|| host.folder.data().join("stepwell.db").metadata().unwrap().len() as usize)
    };
    assert!(size().is_none_or(|size| size > 20 * MIB));

    host.clock.advance(PERIOD_MS - 1);
    gone(&host, &canary).await;
    assert_eq!(column(&host.list("/v1/runs").await, "id"), json!([late, open]));
    until("the file shrinks", async || size().is_none_or(|size| size < 3 * MIB).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_continued_run_loses_its_old_parts_and_keeps_what_it_still_needs() {
    let host = Inside::new(setup()).await;
    let second = json!([wait("go"), wait("early"), {"op": "await-child", "run": "later"}]);
    let bulk = json!({"op": "repeat", "times": 50, "ops": [{"op": "step", "size": 10_000}]});
    let first = json!([
        child("start-child", "later", json!([step(1)])), child("child", "done", json!([])), wait("read"), bulk,
        {"op": "continue", "ops": second},
    ]);
    let id = host.start(first.clone()).await;
    host.send(&id, "early", "kept").await;
    host.reaches("later", "completed").await;
    host.entry(&id, "child.ended", 2).await;
    host.send(&id, "read", 0).await;
    host.parked(&id, 55).await;
    expire(&host).await;

    let entries = host.list(&format!("/v1/runs/{id}/journal")).await;
    assert!(entries.len() < 5 && entries.iter().any(|entry| entry["kind"] == "run.continued"), "{entries:?}");
    assert_eq!(host.stream(&id).await.next().await.unwrap()["seq"], entries[0]["seq"]);
    assert_eq!(host.list(&format!("/v1/runs/{id}/steps")).await, [] as [Value; 0]);
    assert_eq!(column(&host.list(&format!("/v1/runs/{id}/events")).await, "payload"), json!(["kept"]));
    let stored = host.stored.segments(host.row(&id).await.key, 0, usize::MAX).await.unwrap();
    assert!(stored.iter().map(|segment| segment.bytes.len()).sum::<usize>() < 20_000);
    assert_eq!((host.run(&id).await["input"].take(), host.list("/v1/runs").await.len()), (first, 1));
    host.verb(&id, "fork", json!({"from": 1})).await.refused(410, "expired");
    assert_eq!(host.open("GET", &format!("/v1/runs/{id}/export"), ()).await.0.status, 200);

    host.send(&id, "go", 0).await;
    assert_eq!(host.output(&id).await, json!([{"payload": 0}, {"payload": "kept"}, [1]]));
}

#[apply(on_each_store)]
async fn a_child_stays_while_its_parent_is_open() {
    let host = Inside::new(setup()).await;
    let id = host.start(json!([child("child", "kid", json!([])), wait("go")])).await;
    host.parked(&id, 3).await;
    expire(&host).await;
    host.output("kid").await;
    host.send(&id, "go", 0).await;
    gone(&host, "kid").await;
}

#[apply(on_each_store)]
async fn a_failed_run_stays_as_long_as_its_retry() {
    let host = Inside::new(setup()).await;
    let first = host.start(json!([{"op": "step", "fail": 1, "permanent": true, "on_failure": []}, wait("go")])).await;
    host.settled(&first, "failed").await;
    let retry = host.verb(&first, "retry", json!({})).await.expect(201)["id"].as_str().unwrap().to_owned();
    host.parked(&retry, 2).await;
    expire(&host).await;
    host.settled(&first, "failed").await;
    host.send(&retry, "go", 0).await;
    host.output(&retry).await;
    expire(&host).await;
    gone(&host, &first).await;
}

#[apply(on_each_store)]
async fn what_a_relay_has_not_delivered_stays() {
    let (host, mock) = (Inside::new(setup()).await, Mock::new().await);
    let relaying = Setup { relays: vec![crate::relays::webhook(&mock)], ..setup() };
    host.beside_as(relaying.clone()).await.host.close().await;
    let bulk = json!({"op": "step", "size": 10_000});
    let continued = host.start(json!([bulk, publish("t", 1), bulk, {"op": "continue", "ops": [wait("never")]}])).await;
    host.parked(&continued, 4).await;
    let ended = host.start(json!([publish("t", 2)])).await;
    host.output(&ended).await;
    expire(&host).await;
    host.output(&ended).await;

    let _relaying = host.beside_as(relaying).await;
    gone(&host, &ended).await;
    mock.has_seen(2).await;
}
