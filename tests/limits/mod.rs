//! Each limit of the HTTP contract just under and just over, on one real host whose memory is watched.

#[cfg(target_os = "linux")]
mod memory;

use crate::support::*;

fn text(bytes: usize) -> String {
    "x".repeat(bytes - 2)
}

#[tokio::test(flavor = "multi_thread")]
async fn sizes_and_names() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let id = host.start(json!([wait("never")])).await;
    let sized = |bytes: usize| json!({"op": "step", "size": bytes - 2});
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for (over, large, deep, long) in [(0, 201, 201, 201), (1, 413, 422, 422)] {
        let name = "é".repeat(256 + over);
        for (path, start) in [
            ("/v1/runs".into(), r#"{"handler":"probe","input":"#),
            (format!("/v1/runs/{id}/events"), r#"{"type":"t","payload":"#),
        ] {
            host.post(&path, format!(r#"{start}"{}"}}"#, text(MIB + over))).await.has(large);
            host.post(&path, format!("{start}{}}}", nested(128 + over))).await.has(deep);
        }
        host.post("/v1/runs", json!({"handler": "probe", "id": name})).await.expect(long);
        host.offer(&id, json!({"type": name})).await.expect(long);
        host.offer(&id, json!({"type": "t", "idempotency_key": name})).await.expect(long);
        assert_eq!(host.probe(json!([named(&name)])).await[0]["error"], [Value::Null, json!("invalid-name")][over]);

        // The probe's output is a list, which adds two bytes.
        let run = host.start(json!([sized(MIB - 2 + over)])).await;
        assert_eq!(
            host.settled(&run, ["completed", "failed"][over]).await["error"]["code"],
            [Value::Null, json!("too-large")][over]
        );
        let run = host.start(json!([sized(MIB + over), {"op": "fail"}])).await;
        host.settled(&run, "failed").await;
        assert_eq!(host.kinds(&run).await[2], ["step.completed", "step.failed"][over]);

        let line = "x".repeat(16 * 1024 + over);
        let run = host.start(json!([{"op": "print", "text": line}, {"op": "fail", "message": line}])).await;
        for kept in [host.settled(&run, "failed").await["error"]["message"].take(), host.logs(&run).await[0].take()] {
            let kept = kept.as_str().unwrap();
            assert!(kept.len() <= 16 * 1024 && if over == 0 { kept == line } else { kept.ends_with("16385 bytes]") });
        }
    }
    host.assert_peak_memory_below(300);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which uploads 512 MiB"]
async fn a_component() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    for (size, status) in [(256 * MIB, 200), (256 * MIB + 1, 413)] {
        // A custom section with no name, whose size takes five bytes.
        let mut wasm = std::fs::read(component("bench-steps-rust")).unwrap();
        let padding = size - wasm.len() - 6;
        wasm.push(0);
        wasm.extend((0..5).map(|byte| (padding >> (7 * byte)) as u8 & 0x7f | if byte < 4 { 0x80 } else { 0 }));
        wasm.resize(size, 0);
        host.call("POST", "/v1/components", wasm).await.expect(status);
    }
    host.assert_peak_memory_below(1200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which writes two million steps and 2 GiB of journal"]
async fn the_operations_and_bytes_of_a_run() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.deploy("steps", "bench-steps-rust", json!({})).await;
    host.deploy("quirks", "quirks-rust", json!({})).await;
    let cases = [
        ("steps", json!(1_000_000), json!(1_000_001)),
        ("quirks", json!("journals-1023-mib"), json!("journals-1025-mib")),
    ];
    for (handler, under, over) in cases {
        let id = host.start_handler(handler, under).await;
        host.output(&id).await;
        // The largest journals are also forked, twice at once, and deleted.
        let fork = json!({"from": host.run(&id).await["last_seq"]});
        for forked in futures::future::join_all([0, 1].map(|_| host.verb(&id, "fork", fork.clone()))).await {
            let forked = forked.expect(201);
            let fork_id = forked["id"].as_str().unwrap();
            host.order(fork_id, "cancel", json!({"force": true})).await;
            host.call("DELETE", &format!("/v1/runs/{fork_id}"), "").await.has(204);
        }
        let log = folder.data().join("stepwell.db-wal").metadata().unwrap().len() as usize;
        assert!(log < 100 * MIB, "the write-ahead log has {log} bytes");
        assert_eq!(
            host.settled(&host.start_handler(handler, over).await, "blocked").await["error"]["code"],
            "run-limit"
        );
    }
    host.assert_peak_memory_below(300);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guest_s_memory() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.deploy("quirks", "quirks-rust", json!({})).await;
    host.output(&host.start_handler("quirks", json!("holds-253-mib")).await).await;
    let run = host.settled(&host.start_handler("quirks", json!("holds-256-mib")).await, "blocked").await;
    assert_eq!(run["error"]["code"], "memory-limit");
    host.assert_peak_memory_below(256 + 200);
}
