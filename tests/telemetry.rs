//! Metrics, traces and the host's own log.

use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[apply(on_each_store)]
async fn metrics_count_runs_and_attempts_under_bounded_labels() {
    let host = Inside::rust().await;
    host.probe(json!([{"op": "step", "fail": 2, "delay_ms": 0}])).await;
    let forced = host.start(json!([wait("go")])).await;
    host.send(&forced, "other", 0).await;
    host.order(&forced, "cancel", json!({"force": true})).await;
    let component = host.list("/v1/handlers").await[0]["deployment"]["component"].take();
    for number in 0..102 {
        host.post(&format!("/v1/handlers/h%22{number}/versions"), json!({"component": component})).await.expect(201);
        host.output(&host.start_handler(&format!("h\"{number}"), json!([])).await).await;
    }
    let text = host.get("/metrics").await.text;
    assert_mentions(
        &text,
        &[
            r#"stepwell_runs_started_total{namespace="default",handler="probe"} 2"#,
            r#"stepwell_runs_started_total{namespace="default",handler="h\"0"} 1"#,
            r#"stepwell_runs_started_total{namespace="",handler=""} 3"#,
            r#"stepwell_runs_ended_total{namespace="default",handler="probe",status="cancelled"} 1"#,
            r#"stepwell_attempts_total{namespace="default",handler="probe",status="failed"} 2"#,
            r#"stepwell_events_accepted_total{namespace="default",handler="probe"} 1"#,
            "stepwell_commit_seconds_bucket",
        ],
    );
    assert_eq!(text.matches("stepwell_runs_started_total{").count(), 101);
}

#[apply(on_each_store)]
async fn a_callers_trace_goes_through_the_run_and_its_attempts_to_their_requests() {
    let (collector, mock) = (Mock::new().await, Mock::new().await);
    let host = Inside::new(Setup { otlp_endpoint: Some(collector.url("")), max_parked: 0, ..Setup::default() }).await;
    host.deploy_probe(mock.allowed()).await;
    let (trace, caller) = ("ab".repeat(16), "cd".repeat(8));
    let traced =
        host.with_header("traceparent", &format!("00-{trace}-{caller}-03")).with_header("tracestate", "a=1, b=2");
    let id =
        traced.start(json!([wait("go"), mock.step("/echo", json!({"name": "call", "fail": 1, "delay_ms": 0}))])).await;
    host.parked(&id, 1).await;
    host.clock.advance(5000);
    host.send(&id, "go", 0).await;
    let spans = until("the spans arrive", async || {
        let batches =
            collector.seen().into_iter().flat_map(|seen| TracesData::decode(seen.bytes).unwrap().resource_spans);
        let spans: Vec<_> = batches.flat_map(|batch| batch.scope_spans).flat_map(|scope| scope.spans).collect();
        <[_; 3]>::try_from(spans).ok()
    })
    .await;
    let [first, second, run] = &spans;
    assert_eq!(
        (&*collector.seen()[0].target, &*run.name, hex::encode(&run.parent_span_id)),
        ("/v1/traces", "probe", caller)
    );
    assert_eq!(run.end_time_unix_nano - run.start_time_unix_nano, 5_000_000_000);
    assert_eq!([first, second].map(|span| span.status.as_ref().unwrap().code), [2, 0]);
    for (attempt, seen) in [first, second].into_iter().zip(mock.seen()) {
        assert_eq!(
            (&*attempt.name, &attempt.parent_span_id, hex::encode(&attempt.trace_id)),
            ("call", &run.span_id, trace.clone())
        );
        assert_eq!(seen.headers["traceparent"], format!("00-{trace}-{}-03", hex::encode(&attempt.span_id)));
        assert_eq!([seen.headers["tracestate"].to_str().unwrap(), &attempt.trace_state], ["a=1,b=2"; 2]);
    }
}

#[apply(on_each_store)]
async fn a_trace_s_state_reaches_children_and_continuations_and_no_other_trace() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    let call = mock.step("/echo", json!({}));
    let own = mock.step("/echo", json!({"headers": {"traceparent": "mine"}}));
    let ops = json!([child("child", "kid", json!([call])), {"op": "continue", "ops": [call, own]}]);
    host.with_header("traceparent", &parent).with_header("tracestate", "a=1").probe(ops).await;
    host.with_header("traceparent", &parent.to_uppercase()).with_header("tracestate", "a=1").probe(json!([call])).await;
    let states = mock.seen().into_iter().map(|seen| seen.headers.get("tracestate").is_some_and(|state| state == "a=1"));
    assert_eq!(Vec::from_iter(states), [true, true, false, false]);
    assert!(!mock.seen()[3].headers.contains_key("traceparent"));
}

/// Runs a handler in a host that lasts for one command, and returns the host's log.
async fn run_with(variables: &[(&str, &str)]) -> String {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let mut command = folder.command(&["run", "probe.wasm", "--input", "[]"]);
    let ran = Ran::of(command.envs(variables.iter().copied()).env("STEPWELL_LOG", "warn").spawn().unwrap()).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stderr
}

#[tokio::test(flavor = "multi_thread")]
async fn the_standard_variables_say_where_spans_go_and_what_goes_with_them() {
    let collector = Mock::new().await;
    run_with(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url("/unused")),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &collector.url("/own/path")),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north,service.name=overridden"),
        ("OTEL_SERVICE_NAME", "billing"),
    ])
    .await;
    let seen = collector.seen().remove(0);
    assert_eq!((&*seen.target, seen.headers["x-key"].to_str().unwrap()), ("/own/path", "a b"));
    let mut body = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&seen.bytes[..]), &mut body).unwrap();
    let resource = format!("{:?}", TracesData::decode(&body[..]).unwrap().resource_spans[0].resource);
    assert!(
        resource.contains("billing") && resource.contains("north") && !resource.contains("overridden"),
        "{resource}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_inherited_endpoint_can_be_switched_off_and_never_stops_the_host() {
    let collector = Mock::new().await;
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.origin);
    for off in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none"), ("OTEL_TRACES_SAMPLER", "always_off")]
    {
        run_with(&[endpoint, off]).await;
    }
    let log = run_with(&[(endpoint.0, &format!("localhost:{}", collector.port))]).await;
    assert_mentions(log, &["no traces are sent", endpoint.0]);
    assert_eq!(collector.count(), 0);
    assert_mentions(run_with(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).await, &["PROTOCOL is ignored"]);
    assert_eq!(collector.seen()[0].target, "/v1/traces");
    assert_mentions(&collector.seen()[0].body, &["service.name", "stepwell"]);
}

#[apply(on_each_store)]
async fn spans_are_sent_again_when_the_collector_is_busy() {
    let collector = Mock::new().await;
    collector.script(&[(503, ""), (429, "0")]);
    let host = Inside::new(Setup { otlp_endpoint: Some(collector.url("")), ..Setup::default() }).await;
    host.probe(json!([])).await;
    collector.has_seen(3).await;
    assert_eq!(collector.seen()[2].bytes, collector.seen()[0].bytes);
}

#[apply(on_each_store)]
async fn a_span_that_ends_while_the_host_is_stopping_is_sent() {
    let collector = Mock::new().await;
    let host = Inside::new(Setup { otlp_endpoint: Some(collector.url("")), ..Setup::default() }).await;
    let id = host.start(json!([{"op": "sleep", "ms": 1000}])).await;
    host.parked(&id, 1).await;
    let held = host.store.hold_entry("run.completed");
    host.clock.advance(1001);
    let held = held.await;
    let mut stop = Box::pin(host.host.stop());
    assert!(futures::FutureExt::now_or_never(&mut stop).is_none());
    drop(held);
    stop.await;
    assert_mentions(&collector.seen()[0].body, &[&id]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_can_be_json() {
    let folder = Folder::new();
    let mut host = folder.command(&["serve", "--listen", "127.0.0.1:0", "--log-format", "json"]).spawn().unwrap();
    let line = BufReader::new(host.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let line: Value = serde_json::from_str(&line).unwrap();
    assert!(line["level"].is_string() && line["message"].is_string(), "{line}");
}

#[apply(on_each_store)]
async fn a_fork_counts_as_a_started_run() {
    let host = Inside::rust().await;
    let id = host.start(json!([])).await;
    host.verb(&id, "fork", json!({"from": 1})).await.has(201);
    assert_eq!(host.metric(r#"runs_started_total{namespace="default",handler="probe"}"#).await, 2.0);
}
