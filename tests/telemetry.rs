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
    let traced = host.with_header("traceparent", &format!("00-{trace}-{caller}-01"));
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
    assert_eq!((first.status.as_ref().unwrap().code, &second.status), (2, &None));
    for (attempt, seen) in [first, second].into_iter().zip(mock.seen()) {
        assert_eq!(
            (&*attempt.name, &attempt.parent_span_id, hex::encode(&attempt.trace_id)),
            ("call", &run.span_id, trace.clone())
        );
        assert_eq!(seen.headers["traceparent"], format!("00-{trace}-{}-01", hex::encode(&attempt.span_id)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_can_be_json() {
    let folder = Folder::new();
    let mut host = folder.command(&["serve", "--listen", "127.0.0.1:0", "--log-format", "json"]).spawn().unwrap();
    let line = BufReader::new(host.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let line: Value = serde_json::from_str(&line).unwrap();
    assert!(line["level"].is_string() && line["message"].is_string(), "{line}");
}
