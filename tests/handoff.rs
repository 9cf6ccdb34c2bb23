//! An event that a parked instance reads before it is on disk.

use futures::FutureExt;

use crate::support::*;

#[apply(on_each_store)]
async fn neither_the_receipt_nor_the_outcome_leaves_before_the_commit() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go")])).await;
    host.parked(&id, 1).await;
    let held = host.store.hold_entry("event.received");
    let mut replies =
        Box::pin(async { tokio::join!(host.offer(&id, json!({"type": "go", "payload": 1})), host.output(&id)) });
    let held = tokio::select! {
        held = held => held,
        _ = &mut replies => panic!("a reply came ahead of its commit"),
    };
    assert!((&mut replies).now_or_never().is_none() && host.consumed(&id).await == json!([]));
    drop(held);
    let (receipt, output) = replies.await;
    assert_eq!((receipt.expect(201)["id"].take(), output), (json!("3"), json!([{"payload": 1}])));
}

#[apply(on_each_store)]
async fn an_instance_that_read_an_event_which_then_lost_a_race_has_no_effect() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let id = host.start(json!([wait("go"), {"op": "echo", "url": mock.url("/echo")}, wait("go"), wait("end")])).await;
    host.parked(&id, 1).await;
    let held = host.store.hold_entry("event.received");
    tokio::join!(host.send(&id, "go", "late"), async {
        let _held = held.await;
        host.send_ahead(&id, "go", "first").await;
    });
    host.send(&id, "end", 0).await;
    let output = host.output(&id).await;
    assert_eq!(
        json!([output[0]["payload"], output[2]["payload"], mock.bodies()]),
        json!(["first", "late", [[{"payload": "first"}]]])
    );
}

#[apply(on_each_store)]
async fn a_sender_whose_commit_fails_is_told_and_its_repeat_counts_once() {
    for fault in [Fault::BeforeCommit, Fault::AfterCommit] {
        let host = Inside::rust().await;
        let id = host.start(json!([wait("go"), wait("end"), {"op": "take", "type": "go"}])).await;
        host.parked(&id, 1).await;
        let event = json!({"type": "go", "payload": 1, "idempotency_key": "k"});
        host.store.fail(&[fault]);
        host.offer(&id, &event).await.refused(503, "unavailable");
        assert_eq!(host.offer(&id, &event).await.json()["id"], "3");
        host.send(&id, "end", 0).await;
        assert_eq!(host.output(&id).await, json!([{"payload": 1}, {"payload": 0}, []]));
    }
}
