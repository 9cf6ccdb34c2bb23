//! The engine in release 1's TypeScript components leaks resources, which `sandbox/leaks.rs` works around.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_leaks_of_release_1_s_typescript_engine_stop_no_run() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    let wasm = probes::xz(&["--decompress"], &root().join("tests/releases/1/probes/typescript.wasm.xz"));
    let digest = host.call("POST", "/v1/components", wasm).await.expect(200)["digest"].take();
    host.post("/v1/handlers/probe/versions", with(mock.allowed(), json!({"component": digest}))).await.has(201);
    let repeat = |times: usize, op: Value| json!({"op": "repeat", "times": times, "ops": [op]});

    // Without the SDK's own headers, the leaks let one wave make 683 bare requests.
    let requests = repeat(680, json!({"op": "fetch", "url": mock.url("/")}));
    let output = host.probe(json!([{"op": "step", "first": [requests], "value": 1, "attempts": 1}])).await;
    assert_eq!((output, mock.count()), (json!([1]), 680));

    // More requests than that need a fresh instance.
    let output = host.probe(json!([repeat(800, mock.step("/", json!({"attempts": 1})))])).await;
    assert_eq!((output, mock.count()), (json!([vec![r#""ok""#; 800]]), 1480));

    // This reply has more chunks than a guest may hold subscriptions.
    assert_eq!(host.probe(json!([mock.step("/drip", json!({"attempts": 1}))])).await, json!(["x".repeat(5000)]));
}
