//! Blobs, as a step's body writes, reads and sends them.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Request};
use axum::routing::{get, post};
use futures::{Stream, StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const BINARY: &str = "application/octet-stream";
const TEXT: &str = "text/plain; charset=utf-8";
const PIECE: usize = 512 << 10;
/// This is more than a request's body or a whole reply may have.
const LARGE: usize = 32 * MIB + 1001;
const GIB: usize = 1 << 30;

/// The bytes that the probe makes: byte i is `i % 251`.
fn pattern(count: usize) -> impl Stream<Item = Result<Bytes, Infallible>> {
    let chunk = Bytes::from(Vec::from_iter(0..251).repeat(256));
    stream::iter((0..count).step_by(chunk.len()).map(move |start| Ok(chunk.slice(..chunk.len().min(count - start)))))
}

/// Starts a server that holds no body whole, and returns its origin.
async fn server() -> String {
    let stalls = async |Path(count)| Body::from_stream(pattern(count).chain(stream::pending()));
    let breaks = async |Path(count)| {
        let cut = stream::once(async { Err(std::io::Error::other("cut")) });
        Body::from_stream(pattern(count).map(|chunk| Ok(chunk.unwrap())).chain(cut))
    };
    let moved = async |Path(status): Path<u16>, request| {
        describe(request).await;
        (http::StatusCode::from_u16(status).unwrap(), [("location", "/describe")])
    };
    let router = axum::Router::new()
        .route("/bytes/{count}", get(async |Path(count)| Body::from_stream(pattern(count))))
        .route("/stalls-after/{count}", get(stalls))
        .route("/breaks-after/{count}", get(breaks))
        .route("/describe", get(describe).post(describe))
        .route("/moved/{status}", post(moved));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    origin
}

/// Gives a request's method, its headers about the body, and how many bytes of the pattern its body has.
async fn describe(request: Request) -> String {
    let (head, body) = request.into_parts();
    let expected = Vec::from_iter(0..251).repeat(257);
    let (mut chunks, mut count) = (body.into_data_stream(), 0);
    while let Some(Ok(chunk)) = chunks.next().await {
        for part in chunk.chunks(251 * 256) {
            if !expected[count % 251..].starts_with(part) {
                return format!("the bytes from {count} on are wrong");
            }
            count += part.len();
        }
    }
    let header = |name| head.headers.get(name).map_or("-", |value| value.to_str().unwrap());
    format!("{} {} {} {count}", head.method, header("content-type"), header("content-length"))
}

fn described(media_type: &str, count: usize) -> String {
    format!("POST {media_type} {count} {count}")
}

fn put(more: Value) -> Value {
    with(json!({"op": "put-blob", "attempts": 1}), more)
}

fn read(blob: impl Into<Value>, more: Value) -> Value {
    with(json!({"op": "get-blob", "blob": blob.into(), "attempts": 1}), more)
}

fn send(blob: impl Into<Value>, url: String) -> Value {
    json!({"op": "send-blob", "blob": blob.into(), "url": url, "attempts": 1})
}

/// What `get-blob` gives for these offsets of the pattern.
fn summary(offsets: std::ops::Range<usize>, media_type: &str) -> Value {
    let hex =
        |offsets: std::ops::Range<usize>| String::from_iter(offsets.map(|offset| format!("{:02x}", offset % 251)));
    let shown = offsets.len().min(64);
    let (head, tail) = (hex(offsets.start..offsets.start + shown), hex(offsets.end - shown..offsets.end));
    json!({"bytes": offsets.len(), "type": media_type, "head": head, "tail": tail})
}

/// Stores that many bytes of the pattern from outside, and returns the handle.
async fn upload(host: &Api, count: usize) -> Value {
    host.call("POST", "/v1/blobs", Body::from_stream(pattern(count))).await.expect(201)
}

async fn download(host: &Api, blob: &Value) -> String {
    host.get(&format!("/v1/blobs/{}", blob["$blob"].as_str().unwrap())).await.text
}

async fn pieces(host: &Inside) -> i64 {
    host.numbers("SELECT count(*) FROM blob_pieces").await[0]
}

async fn has_no_blob(host: &Inside) {
    let rows = "SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM blob_pieces)";
    until("no blob is left", async || (host.numbers(rows).await == [0]).then_some(())).await;
}

in_every_setup! {
    async fn text_bytes_and_nothing_are_stored_and_read_back_with_no_origin_allowed(host) {
        for edition in [2, 1] {
            host.deploy_probe(json!({"edition": edition})).await;
            let sources = [json!({"text": "é"}), json!({"bytes": PIECE + 7, "type": "a/b"}), json!({"bytes": 0}), json!({"text": ""})];
            let ops = sources.into_iter().flat_map(|source| [put(source), read("$last", json!({}))]);
            let output = host.probe(ops.collect()).await;
            assert_eq!(output[0], json!({"$blob": output[0]["$blob"], "bytes": 2, "type": TEXT}));
            assert_eq!(download(&host, &output[0]).await, "é");
            assert_eq!(output[1], json!({"bytes": 2, "type": TEXT, "head": "c3a9", "tail": "c3a9"}));
            assert_eq!([&output[3], &output[5], &output[7]], [&summary(0..PIECE + 7, "a/b"), &summary(0..0, BINARY), &summary(0..0, TEXT)]);
        }
    }

    async fn a_range_excludes_its_end_and_must_cover_a_byte(host) {
        let size = 2 * PIECE + 5;
        let blob = upload(&host, size).await;
        let ranges = [json!([3, 4]), json!([PIECE - 9, 2 * PIECE + 1]), json!([PIECE]), json!([size - 2, GIB]), json!([size]), json!([7, 7])];
        let output = host.probe(ranges.map(|range| read(blob.clone(), json!({"range": range}))).into()).await;
        let (parts, refusals) = output.as_array().unwrap().split_at(4);
        assert_eq!(parts, [3..4, PIECE - 9..2 * PIECE + 1, PIECE..size, size - 2..size].map(|part| summary(part, BINARY)));
        assert_eq!(column(refusals, "error"), json!(["invalid-range", "invalid-range"]));
    }

    async fn bodies_copy_and_send_blobs_side_by_side(host) {
        let (origin, size) = (server().await, PIECE + 7);
        let [blob, empty] = [upload(&host, size).await, upload(&host, 0).await];
        for edition in [1, 2] {
            host.deploy_probe(json!({"edition": edition, "allow_http": [origin]})).await;
            let copies = host.probe(json!([all(vec![put(json!({"blob": blob, "type": "a/b"})); 10].into())])).await[0].take();
            let sends = copies.as_array().unwrap().iter().chain([&empty]).map(|blob| send(blob.clone(), format!("{origin}/describe")));
            let expected = [vec![described("a/b", size); 10], vec![described(BINARY, 0)]].concat();
            assert_eq!(host.probe(json!([all(sends.collect())])).await, json!([expected]));
        }
    }

    async fn a_reply_and_a_request_s_body_may_be_of_any_size_as_blobs(host) {
        let origin = server().await;
        host.deploy_probe(json!({"edition": 2, "allow_http": [origin]})).await;
        let fetch = put(json!({"url": format!("{origin}/bytes/{LARGE}"), "type": "text/csv"}));
        let output = host.probe(json!([fetch, send("$last", format!("{origin}/moved/307"))])).await;
        assert_eq!(output[1], described("text/csv", LARGE), "{output}");
    }

    async fn a_blob_follows_only_the_redirects_that_keep_a_body(host) {
        let (origin, blob) = (server().await, upload(&host, 1000).await);
        host.deploy_probe(json!({"edition": 2, "allow_http": [origin]})).await;
        let sends = [308, 303].map(|status| send(blob.clone(), format!("{origin}/moved/{status}")));
        assert_eq!(host.probe(sends.into()).await, json!([described(BINARY, 1000), "GET - - 0"]));
    }

    async fn a_missing_blob_and_another_namespace_s_fail_alike_and_for_good(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let missing = json!({"$blob": format!("blob_{}", "0".repeat(32)), "bytes": 1, "type": BINARY});
        for blob in [missing, upload(&host.with_header("stepwell-namespace", "other"), 1).await] {
            let ops = [read(blob.clone(), json!({})), put(json!({"blob": blob})), send(blob, mock.url("/"))];
            let output = host.probe(ops.map(|op| with(op, json!({"attempts": 2}))).into()).await;
            assert_eq!(errors(&output), json!(["blob-not-found", "blob-not-found", "blob-not-found"]));
        }
        assert_eq!(mock.connections(), 0);
    }

    async fn an_upload_that_times_out_or_loses_its_source_leaves_nothing(host) {
        let origin = server().await;
        for edition in [1, 2] {
            host.deploy_probe(json!({"edition": edition, "allow_http": [origin]})).await;
            let id = host.start(json!([put(json!({"url": format!("{origin}/stalls-after/{MIB}"), "timeout_ms": 10}))])).await;
            until("a piece is stored", async || (pieces(&host).await > 0).then_some(())).await;
            host.clock.advance(10);
            assert_eq!(errors(&host.output(&id).await), json!(["timeout"]));
            has_no_blob(&host).await;

            let output = host.probe(json!([put(json!({"url": format!("{origin}/breaks-after/{MIB}")}))])).await;
            assert_eq!(errors(&output), json!(["http-failed"]));
            has_no_blob(&host).await;
        }
    }

    async fn replay_reads_and_writes_no_blob_and_handler_code_reaches_none(host) {
        let from_handler_code = json!({"op": "fetch", "url": "http://blobs.stepwell.invalid/"});
        let ops = json!([put(json!({"bytes": 100})), read("$last", json!({})), from_handler_code, wait("go")]);
        let id = host.parked_on(ops.clone(), 3).await;
        let calls = || ["write_blob", "blob", "blob_piece"].map(|method| host.store.calls(method));
        assert_eq!(calls(), [1, 1, 1]);
        host.deploy_probe(json!({"config": {"ops": ops.to_string(), "more": json!([step(1)]).to_string()}})).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        assert_eq!((&output[1], &output[2]["error"]), (&summary(0..100, BINARY), &json!("http-denied")));
        assert_eq!(calls(), [1, 1, 1]);
    }
}

#[apply(on_each_store)]
async fn no_secret_is_filled_into_a_blob_or_its_type() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let secret = json!({"value": "hunter2", "origins": ["*"], "in_body": true});
    host.call("PUT", "/v1/secrets/key", secret.to_string()).await.expect(204);
    let (text, media_type) = ("{{secret:key}}", r#"a/b; c="{{secret:key}}""#);
    let output =
        host.probe(json!([put(json!({"text": text, "type": media_type})), send("$last", mock.url("/echo"))])).await;
    assert_eq!((&output[1], &mock.seen()[0].headers["content-type"]), (&json!(text), &media_type.parse().unwrap()));
}

#[apply(on_each_store)]
async fn a_store_that_stalls_uses_up_no_timeout() {
    let (host, origin) = (Inside::rust().await, server().await);
    let blob = upload(&host, 100).await;
    for edition in [1, 2] {
        host.deploy_probe(json!({"edition": edition, "allow_http": [origin]})).await;
        for (method, op) in [
            ("write_blob", put(json!({"bytes": 100}))),
            ("blob", read(blob.clone(), json!({}))),
            ("blob_piece", read(blob.clone(), json!({}))),
            ("blob_piece", send(blob.clone(), format!("{origin}/describe"))),
        ] {
            let held = host.store.hold_call(method);
            let id = host.start(json!([with(op, json!({"timeout_ms": 1000}))])).await;
            let held = held.await;
            host.clock.advance(5000);
            // The first 100 ms of a wait count as the transfer's own time.
            let deadline = host.clock.millis() + 900;
            until("the deadline moves", async || host.clock.has_alarm_at(deadline).then_some(())).await;
            drop(held);
            assert_eq!(errors(&host.output(&id).await), json!([null]), "{method}");
        }
    }
}

#[apply(on_each_store)]
async fn a_read_outlasts_an_outage_and_an_upload_loses_one_attempt() {
    let host = Inside::rust().await;
    let blob = upload(&host, 2 * PIECE).await;
    host.store.fail_call("blob", 0);
    host.store.fail_call("blob_piece", 1);
    assert_eq!(host.probe(json!([read(blob, json!({"range": [5]}))])).await[0], summary(5..2 * PIECE, BINARY));

    host.store.fail_call("write_blob", 1);
    let id = host.start(json!([put(json!({"bytes": 3 * PIECE, "attempts": 2, "delay_ms": 0}))])).await;
    assert_eq!(host.output(&id).await[0]["bytes"], 3 * PIECE);
    assert_eq!(host.entry(&id, "step.retrying", 1).await["error"]["code"], "unavailable");
    assert_eq!(pieces(&host).await, 2 + 3);
}

#[apply(on_each_store)]
async fn a_damaged_piece_fails_a_read_and_a_request_by_name() {
    let (host, origin) = (Inside::rust().await, server().await);
    host.deploy_probe(json!({"allow_http": [origin]})).await;
    let blob = upload(&host, 2 * PIECE).await;
    host.tamper("UPDATE blob_pieces SET checksum = 0 WHERE number = 1").await;
    let output = host.probe(json!([read(blob.clone(), json!({})), send(blob, format!("{origin}/describe"))])).await;
    assert_eq!(errors(&output), json!(["damaged", "damaged"]));
}

#[apply(on_each_store)]
async fn an_upload_has_no_effect_outside_so_a_neighbour_s_trap_costs_it_no_attempt() {
    let host = Inside::rust().await;
    host.deploy_probe(json!({"edition": 2})).await;
    let held = host.store.hold_call("write_blob");
    let traps = in_order(json!([wait("go"), {"op": "step", "do": "trap", "attempts": 1}]));
    let id = host.start(json!([all(json!([put(json!({"bytes": 3 * MIB})), traps]))])).await;
    let held = held.await;
    host.send(&id, "go", 0).await;
    host.entry(&id, "step.failed", 1).await;
    drop(held);
    let output = host.output(&id).await[0].take();
    assert_eq!((&output[0]["bytes"], &output[1][1]["error"]), (&json!(3 * MIB), &json!("trap")));
    let blobs = async || host.numbers("SELECT count(*) FROM blobs").await;
    until("the first upload is removed", async || (blobs().await == [1]).then_some(())).await;
}

#[apply(on_each_store)]
async fn rust_s_writer_stores_only_what_it_has_finished() {
    let host = Inside::rust().await;
    let output = host.output(&host.quirk("blob-writers", json!({"edition": 2})).await).await;
    assert_eq!(output, json!(["invalid-request", [206, "bytes 65532-65543/120000", "12"], "10922\n10923\n", "a/c"]));
    until("only the lines and their copy are left", async || (pieces(&host).await == 2).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_read_that_the_body_has_left_does_not_hold_up_its_timeout() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let settings = json!({"edition": 2, "allow_http": [mock.origin], "config": {"url": mock.url("/silent")}});
    let id = host.quirk("leaves-a-blob-half-read", settings).await;
    mock.has_seen(1).await;
    assert_eq!(host.as_time_passes(host.settled(&id, "failed")).await["error"]["code"], "timeout");
}

// The store plays no part.
#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_answers_early_gets_no_more_of_a_blob_once_the_step_is_over() {
    let host = Inside::on_sqlite(Setup::default()).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let id = host.quirk("leaves-a-blob-half-sent", json!({"allow_http": [url], "config": {"url": url}})).await;
    let (mut socket, _) = listener.accept().await.unwrap();
    socket.read_u8().await.unwrap();
    socket.write_all(b"HTTP/1.1 413 No\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    assert_eq!(host.output(&id).await, 413);
    let received = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.unwrap();
    assert!(received < 24 * MIB as u64, "{received}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_quota_is_retryable_and_a_bad_type_is_not() {
    let folder = Folder::new();
    let host = folder.serve_probe(&["--blob-quota", "1MiB"]).await;
    let twice = |more| with(put(more), json!({"attempts": 2, "delay_ms": 0}));
    let id = host.start(json!([twice(json!({"bytes": 8 * MIB})), twice(json!({"text": "x", "type": "csv"}))])).await;
    assert_eq!(errors(&host.output(&id).await), json!(["quota-exceeded", "invalid-request"]));
    let retries = host.entries(&id, "step.retrying").await;
    assert_eq!(column(&retries, "operation"), json!([1]));
}

/// The probes have the default limits on memory and processor time.
async fn a_gibibyte_passes_through_a_run(language: &str) {
    let (folder, origin) = (Folder::new(), server().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", &format!("probe-{language}"), json!({"edition": 2, "allow_http": [origin]})).await;
    let run = async |op: Value| {
        let id = host.start(json!([with(op, json!({"timeout_ms": 900_000}))])).await;
        while host.get(&format!("/v1/runs/{id}?wait=60s")).await.json()["status"] == "running" {}
        host.output(&id).await[0].take()
    };
    run(put(json!({"bytes": 1}))).await;
    let usual_mib = host.reset_peak_memory_mib();

    let blob = run(put(json!({"url": format!("{origin}/bytes/{GIB}")}))).await;
    assert_eq!(blob["bytes"], GIB, "{blob}");
    assert_eq!(run(read(blob.clone(), json!({}))).await, summary(0..GIB, BINARY));
    assert_eq!(run(send(blob, format!("{origin}/describe"))).await, described(BINARY, GIB));
    assert_eq!(run(put(json!({"bytes": GIB + 1}))).await["error"], "too-large");
    host.assert_peak_memory_grew_less_than(64, usual_mib);
}

mod a_gibibyte_passes_through_a_run {
    macro_rules! cases {
        ($($language:ident)*) => {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "it writes two gibibytes"]
            async fn $language() {
                super::a_gibibyte_passes_through_a_run(stringify!($language)).await;
            }
        )*};
    }
    cases!(rust typescript python);
}
