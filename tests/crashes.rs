//! The real binary, killed and stopped.

use crate::support::*;

#[tokio::test]
async fn sigkill_during_an_endless_wait_and_again_after_the_event_is_consumed() {
    for max_parked in ["256", "0"] {
        let (folder, flags) = (Folder::new(), ["--max-parked", max_parked]);
        let host = folder.serve_probe(&flags).await;
        let ops = json!([{"op": "step", "do": {"op": "entropy"}}, wait("go"), step("shipped"), wait("end")]);
        let id = host.start(ops).await;
        host.parked(&id, 2).await;
        let drawn = host.entry(&id, "step.completed", 1).await["result"].take();
        host.sigkill().await;

        let host = folder.serve(&flags).await;
        host.send(&id, "go", "approved").await;
        host.entry(&id, "event.consumed", 1).await;
        host.sigkill().await;

        let host = folder.serve(&flags).await;
        host.send(&id, "end", 0).await;
        assert_eq!(host.output(&id).await, json!([drawn, {"payload": "approved"}, "shipped", {"payload": 0}]));
        assert_eq!(column(&host.entries(&id, "step.completed").await, "operation"), json!([1, 3]));
        assert_eq!(host.consumed(&id).await, json!([true, true]));
    }
}

#[tokio::test]
async fn what_was_acknowledged_survives_sigkill() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let start_and_send = async |number: u32| {
        let id = host.start(json!([wait("go"), {"op": "sleep", "ms": 20}])).await;
        host.send(&id, "go", number).await;
        id
    };
    let ids = futures::future::join_all((0..50).map(start_and_send)).await;
    host.sigkill().await;
    let host = folder.serve(&[]).await;
    for (number, id) in ids.iter().enumerate() {
        assert_eq!(host.output(id).await, json!([{"payload": number}, null]));
    }
}

#[tokio::test]
async fn an_attempt_counts_even_if_the_host_dies() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let id = host.start(json!([{"op": "step", "work_ms": 3_600_000, "attempts": 1}])).await;
    host.entry(&id, "step.started", 1).await;
    host.sigkill().await;
    let host = folder.serve(&[]).await;
    assert_eq!(host.output(&id).await[0]["error"], "interrupted");
    assert_eq!(host.entries(&id, "step.started").await.len(), 1);
}

#[tokio::test]
async fn a_graceful_stop_lets_attempts_finish_and_changes_no_fate() {
    let folder = Folder::new();
    let mut host = folder.serve_probe(&[]).await;
    let working = host.start(json!([{"op": "step", "value": 1, "work_ms": 500, "attempts": 1}, step(2)])).await;
    let spinning = host.start(json!([{"op": "spin"}])).await;
    host.entry(&working, "step.started", 1).await;
    Folder::signal(&host.child, "TERM").await;
    assert!(host.child.wait().await.unwrap().success());
    assert_eq!(folder.run(&["show", &spinning, "--json"]).await.json()["status"], "pending");
    assert_eq!(folder.serve(&[]).await.output(&working).await, json!([1, 2]));
}
