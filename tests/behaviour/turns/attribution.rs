//! Each log line, report, chunk and span belongs to the attempt that made it.

use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;

use super::*;

fn traced(host: &Api) -> Api {
    host.with_header("traceparent", &format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)))
}

/// Returns the id of the span that the first request of this name carried.
fn span_of(mock: &Mock, name: &str) -> String {
    mock.requests_of(name)[0].headers["traceparent"].to_str().unwrap().split('-').nth(2).unwrap().into()
}

in_every_setup! {
    async fn interleaved_bodies_each_own_their_lines_usage_chunks_and_requests(host) {
        let mock = edition_2(&host).await;
        let body = |name: &str, tokens: u32| {
            // The `usage` operation names no step, so the host must know whose code is running.
            let first = json!([mock.held_fetch(&format!("{name}-first")), print(name), {"op": "usage", "usage": {"tokens": tokens}}]);
            mock.held(name, json!({"first": first, "usage": {"calls": 1}, "emit": [name]}))
        };
        let between = in_order(json!([wait("go"), print("handler"), {"op": "usage", "usage": {"tokens": 100}}]));
        let id = traced(&host).start(json!([all(json!([body("a", 1), body("b", 10), between]))])).await;
        let mut stream = host.stream(&id).await;
        mock.is_holding(&["a-first", "b-first"]).await;
        mock.let_through("b-first");
        mock.is_holding(&["b"]).await;
        host.send(&id, "go", 0).await;
        host.entry(&id, "log", 2).await;
        for name in ["a-first", "a", "b"] {
            mock.let_through(name);
        }

        let seen = stream.until("run.completed").await;
        let owners = |kind: &str, text: &str| -> Value {
            seen.iter().filter(|seen| seen["kind"] == kind).map(|seen| json!([seen[text], seen["operation"]])).collect()
        };
        assert_eq!(owners("log", "message"), json!([["b", 2], ["handler", null], ["a", 1]]));
        assert_eq!(owners("chunk", "chunk"), json!([["b", 2], ["a", 1]]));
        let usage = column(&host.list(&format!("/v1/runs/{id}/steps")).await, "usage");
        assert_eq!(usage, json!([{"calls": 1.0, "tokens": 1.0}, {"calls": 1.0, "tokens": 10.0}]));
        assert_eq!(host.run(&id).await["usage"]["tokens"], 111.0);
        let [a_first, a, b_first, b] = ["a-first", "a", "b-first", "b"].map(|name| span_of(&mock, name));
        assert!(a_first == a && b_first == b && a != b, "{a_first} {a} {b_first} {b}");
    }
}

#[apply(on_each_store)]
async fn the_attempt_that_lost_a_race_ends_in_traces_metrics_and_the_list_of_steps() {
    let collector = Mock::new().await;
    let host = Inside::new(Setup { otlp_endpoint: Some(collector.url("")), ..Setup::default() }).await;
    let mock = edition_2(&host).await;
    let racers = json!([mock.held("loser", json!({})), mock.held("winner", json!({})), wait("never")]);
    let id = traced(&host).start(json!([race(racers), wait("end")])).await;
    mock.is_holding(&["loser", "winner"]).await;
    host.clock.advance(700);
    mock.let_through("winner");
    host.parked(&id, 4).await;

    let spans = until("the spans arrive", async || {
        let batches =
            collector.seen().into_iter().flat_map(|seen| TracesData::decode(seen.bytes).unwrap().resource_spans);
        let spans: Vec<_> = batches.flat_map(|batch| batch.scope_spans).flat_map(|scope| scope.spans).collect();
        <[_; 2]>::try_from(spans).ok()
    })
    .await;
    for (span, name) in spans.iter().zip(["winner", "loser"]) {
        assert_eq!((&*span.name, hex::encode(&span.span_id)), (name, span_of(&mock, name)));
        assert_eq!(span.end_time_unix_nano - span.start_time_unix_nano, 700_000_000);
    }
    assert_eq!(host.metric(r#"attempts_total{namespace="default",handler="probe",status="cancelled"}"#).await, 1.0);
    let loser = host.list(&format!("/v1/runs/{id}/steps")).await.remove(0);
    assert_eq!(json!([millis(&loser["ended_at"]), loser["error"]["code"]]), json!([host.clock.millis(), "abandoned"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_does_not_show_a_loser_as_a_step_that_returned_null() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let ops = json!([race(json!([{"op": "step", "name": "loser", "work_ms": 3_600_000}, named("winner")]))]);
    let ran = folder.run(&["run", "probe.wasm", "--edition", "2", "--id", "a", "--input", &ops.to_string()]).await;
    assert_mentions(&ran.stderr, &["operation.abandoned loser"]);
    let shown = folder.run(&["show", "a"]).await.ok();
    assert_mentions(shown.lines().find(|row| row.starts_with("loser")).unwrap(), &["abandoned: "]);
}
