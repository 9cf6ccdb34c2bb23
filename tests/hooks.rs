//! Requests to hooks, and sending with a start.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_needs_only_its_url_and_gives_the_exact_bytes() {
    let folder = Folder::new();
    let served = folder.serve(&["--token", "t0ken", "--public-url", "https://example.com/runs/"]).await;
    let host = served.with_header("authorization", "Bearer t0ken").with_header("stepwell-namespace", "shop");
    host.deploy("probe", "probe-rust", json!({})).await;
    let id = host.start(json!([{"op": "hook", "type": "h"}, wait("h"), wait("h")])).await;
    let url = host.entry(&id, "hook.created", 1).await["url"].take();
    let path = url.as_str().unwrap().strip_prefix("https://example.com/runs").unwrap();

    served.get(path).await.refused(405, "method-not-allowed");
    served.post(&format!("{path}0"), "").await.refused(404, "hook-not-found");
    for size in [MIB - 10, 3 * MIB] {
        served.post(path, "x".repeat(size)).await.refused(413, "too-large");
    }
    assert_eq!(host.consumed(&id).await, json!([]));
    let provider = served
        .with_header("host", "example.com")
        .with_header("origin", "https://a.example")
        .with_header("authorization", "Basic eA==");
    provider.call("POST", path, vec![0xff, 0, 0xfe]).await.expect(202);
    host.post(path, "\u{feff}é\0\r\n").await.expect(202);
    let output = host.output(&id).await;
    let (binary, text) = (&output[1]["payload"], &output[2]["payload"]);
    assert_eq!(
        json!([binary["body"], binary["body_base64"], binary["headers"]["authorization"]]),
        json!([null, "/wD+", "Basic eA=="])
    );
    assert_eq!(json!([text["body"], text["headers"]["authorization"]]), json!(["\u{feff}é\0\r\n", null]));
}

#[apply(on_each_store)]
async fn a_hundred_sends_with_a_start_make_one_run_that_gets_them_all() {
    let host = Inside::rust().await;
    let start = json!({"handler": "probe", "input": [{"op": "repeat", "times": 100, "ops": [wait("n")]}], "concurrency_key": "k", "on_busy": "reject"});
    let event =
        |number| json!({"type": "n", "payload": number, "idempotency_key": format!("{number}"), "start": start});
    let replies = futures::future::join_all((0..100).map(|number| host.offer("a", event(number)))).await;
    let ids: Vec<_> = replies.iter().map(|reply| reply.expect(201)["id"].take()).collect();
    host.output("a").await;
    for event in host.list("/v1/runs/a/events").await {
        assert_eq!(event["id"], ids[event["payload"].as_u64().unwrap() as usize]);
    }
    assert_eq!(host.list("/v1/runs").await.len(), 1);
    assert_eq!(host.offer("a", event(0)).await.expect(200)["id"], ids[0]);
    host.offer("a", event(100)).await.refused(409, "run-ended");
    host.offer("b", json!({"type": "n", "start": {"handler": "nobody"}})).await.refused(404, "handler-not-found");
    host.offer("b", json!({"type": "n", "start": {"handler": "probe", "id": "c"}}))
        .await
        .refused(400, "invalid-request");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_sends_with_a_start() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    folder.run(&["send", "a", "go", "7", "--start", "probe", "--input", &json!([wait("go")]).to_string()]).await.ok();
    assert_eq!(host.output("a").await, json!([{"payload": 7}]));
}
