//! More than a host can take: connections, bytes, runs, memory, and a run that kills it.

mod cache;
mod downloads;
mod kills;
mod order;
mod pauses;
#[cfg(target_os = "linux")]
mod shortage;
mod snapshots;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

async fn connect(host: &Api, sent: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(sent.as_ref()).await.unwrap();
    socket
}

fn head(length: usize) -> String {
    format!("POST /v1/runs HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

#[tokio::test]
async fn connections_past_the_limit_get_503() {
    let folder = Folder::new();
    let host = folder.serve(&["--max-connections", "2"]).await;
    let held = [connect(&host, "").await, connect(&host, "").await];
    let refusal = host.post("/v1/runs", " ".repeat(MIB)).await;
    assert_mentions(refusal.refused(503, "overloaded"), &["max_connections"]);
    assert!(refusal.headers.contains_key("retry-after"));
    drop(held);
    until("there is room", async || (host.get("/healthz").await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn a_client_that_is_idle_or_slow_is_timed_out() {
    let folder = Folder::new();
    let host = folder.serve(&["--client-timeout", "300ms"]).await;
    let answered = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
    for (sent, reply) in
        [("", ""), ("GET /healthz HT", ""), (answered, "HTTP/1.1 200"), (&(head(9) + "{"), "HTTP/1.1 408")]
    {
        let (mut socket, mut text) = (connect(&host, sent).await, String::new());
        socket.read_to_string(&mut text).await.unwrap();
        assert!(text.starts_with(reply), "{text}");
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_loses_its_connection() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    host.start(json!([step("x".repeat(MIB / 2))])).await;
    host.sigkill().await;
    let host = folder.serve(&["--max-connections", "1", "--client-timeout", "300ms"]).await;
    let mut deaf = connect(&host, "GET /v1/runs HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(100)).await;
    deaf.read_u8().await.unwrap();
    until("there is room", async || (host.get("/healthz").await.status == 200).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn large_requests_and_replies_are_refused_in_bounded_memory_and_small_ones_pass() {
    let folder = Folder::new();
    let host = folder.serve_probe(&["--client-timeout", "10m"]).await;
    let id = host.start(json!([step("x".repeat(MIB - 100))])).await;
    host.output(&id).await;
    let (path, large) = (format!("/v1/runs/{id}"), json!({"handler": "probe", "input": [step("x".repeat(MIB - 100))]}));
    let (before, mut held) = (host.peak_memory_mib(), Vec::new());
    for _ in 0..400 {
        held.push(connect(&host, head(MIB) + &" ".repeat(MIB - 1)).await);
        held.push(connect(&host, format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").repeat(8)).await);
    }
    let is_refused = |reply: &Reply| reply.status == 503 && reply.headers.contains_key("retry-after");
    until("a request is refused", async || {
        held.push(connect(&host, head(MIB) + &" ".repeat(MIB - 1)).await);
        is_refused(&host.post("/v1/runs", &large).await).then_some(())
    })
    .await;
    until("a reply is refused", async || is_refused(&host.get(&path).await).then_some(())).await;
    assert_eq!(host.probe(json!([step(1)])).await, json!([1]));
    host.assert_peak_memory_grew_less_than(350, before);
    drop(held);
    until("there is room", async || (host.post("/v1/runs", &large).await.status == 201).then_some(())).await;
}

parked_and_evicted! {
    async fn one_handler_s_flood_does_not_starve_another(host) {
        let mock = Mock::new().await;
        host.deploy("flood", "probe-rust", mock.allowed()).await;
        for _ in 0..200 {
            host.start_handler("flood", json!([mock.step("/silent", json!({}))])).await;
        }
        mock.has_seen(15).await;
        let id = host.start(json!([{"op": "sleep", "ms": 5}, wait("go"), child("child", "kid", json!([step(1)]))])).await;
        host.parked(&id, 1).await;
        host.clock.advance(5);
        host.send(&id, "go", 0).await;
        assert_eq!((host.output(&id).await, mock.count()), (json!([null, {"payload": 0}, [1]]), 15));
    }
}

#[apply(on_each_store)]
async fn callers_that_wait_for_runs_with_large_inputs_keep_nobody_out() {
    let host = Inside::rust().await;
    let mut waiting = Vec::new();
    for number in 0..70 {
        let (api, new) = (
            Api::clone(&host),
            json!({"handler": "probe", "id": number.to_string(), "input": [wait("never"), step("x".repeat(MIB - 100))]}),
        );
        waiting.push(tokio::spawn(async move { api.post("/v1/runs?wait=1h", new).await.status }));
        host.reaches(&number.to_string(), "waiting").await;
    }
    assert!(!waiting.iter().any(|call| call.is_finished()));
}
