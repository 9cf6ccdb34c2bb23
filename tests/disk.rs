//! A disk that is full or slow, and a database that is lost.

use crate::support::*;

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn on_a_full_disk_requests_get_503_and_runs_wait_for_room() {
    use rlimit::{INFINITY, Resource, prlimit};

    /// Past this size every write of the process fails, that of its log too.
    fn limit_files(host: &Serving, bytes: u64) {
        prlimit(host.child.id().unwrap() as i32, Resource::FSIZE, Some((bytes, INFINITY)), None).unwrap();
    }

    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let once = json!({"attempts": 1});
    let (busy, idle) = (
        host.start(json!([mock.step("/held", once.clone()), mock.step("/", once)])).await,
        host.start(json!([wait("go")])).await,
    );
    mock.has_seen(1).await;
    host.parked(&idle, 1).await;

    limit_files(&host, 0);
    mock.release();
    until("the host is unhealthy", async || (host.get("/healthz").await.status == 503).then_some(())).await;
    let event = json!({"type": "go", "idempotency_key": "k"});
    for reply in [host.offer(&idle, &event).await, host.post("/v1/runs", json!({"handler": "probe"})).await] {
        assert_mentions(reply.refused(503, "unavailable"), &["disk"]);
        assert!(reply.headers.contains_key("retry-after"));
    }
    assert_eq!((&host.run(&busy).await["status"], mock.count()), (&json!("running"), 1));

    limit_files(&host, INFINITY);
    assert_eq!(host.output(&busy).await, json!(["1", "\"ok\""]));
    assert!(host.offer(&idle, event).await.status < 300);
    assert_eq!((host.output(&idle).await, mock.count()), (json!([{"payload": null}]), 2));
    assert_eq!(folder.run(&["verify", "--json"]).await.json()["runs"], 2);
}

#[apply(on_each_store)]
async fn time_at_a_shut_gate_is_not_the_attempt_s() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let id = host.start(json!([wait("go"), mock.step("/silent", json!({"attempts": 1, "timeout_ms": 1000}))])).await;
    host.parked(&id, 1).await;
    let starting = host.store.hold_entry("step.started");
    host.send_ahead(&id, "go", 0).await;
    let starting = starting.await;
    // Small moves, since nothing shows when the request has reached the gate.
    for _ in 0..300 {
        host.clock.advance(10);
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    drop(starting);
    mock.has_seen(1).await;
    assert_eq!(host.run(&id).await["status"], "running");
    let mut run = until("the attempt times out", async || {
        host.clock.advance(100);
        Some(host.run(&id).await).filter(|run| run["status"] == "completed")
    })
    .await;
    assert_eq!(run["output"][1]["error"].take(), "timeout");
}

#[tokio::test]
async fn a_lost_database_is_never_replaced_by_an_empty_one() {
    for left in [None, Some(""), Some("S")] {
        let folder = Folder::bare();
        folder.run(&["runs"]).await.ok();
        let file = folder.data().join("stepwell.db");
        left.map_or_else(|| std::fs::remove_file(&file), |text| std::fs::write(&file, text)).unwrap();
        for words in [&["runs"][..], &["verify"], &["serve", "--listen", "127.0.0.1:0"]] {
            folder.run(words).await.fails_with(&["missing or cut short", "restore a backup"]);
        }
        assert_eq!(std::fs::read_to_string(&file).ok().as_deref(), left);
    }
}
