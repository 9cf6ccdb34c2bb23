//! The history of runs, as callers use it. `naive.rs` checks its counts among many runs.

use stepwell::Timestamp;

use super::*;

fn figures([started, completed, failed, cancelled]: [u64; 4], durations_ms: Option<(u64, u64)>) -> Value {
    let (median_ms, p95_ms) = durations_ms.unzip();
    json!({"started": started, "completed": completed, "failed": failed, "cancelled": cancelled,
        "median_ms": median_ms, "p95_ms": p95_ms})
}

#[apply(on_each_store)]
async fn a_run_counts_where_it_began_and_where_it_ended() {
    let host = Inside::rust().await;
    host.deploy("other", "probe-rust", json!({})).await;
    for id in ["early", "open"] {
        start(&host, id, json!([wait("go")]), json!({})).await;
        host.parked(id, 1).await;
    }
    host.clock.advance(HOUR);
    let since = host.clock.millis();
    start(&host, "failing", json!([wait("go"), {"op": "fail"}]), json!({})).await;
    let cancelled = host.start_handler("other", json!([wait("go")])).await;
    tokio::join!(host.parked("failing", 1), host.parked(&cancelled, 1));
    host.clock.advance(1234);
    for (id, status) in [("failing", "failed"), ("early", "completed")] {
        host.send(id, "go", 1).await;
        host.settled(id, status).await;
    }
    host.clock.advance(2 * HOUR - 1234);
    host.order(&cancelled, "cancel", json!({"force": true})).await;

    let history = host.get("/v1/run-history?since=2h").await.expect(200);
    let of_other = figures([1, 0, 0, 1], Some((2 * HOUR, 2 * HOUR)));
    let expected = json!({
        "since": Timestamp::from_millis(since),
        "until": Timestamp::from_millis(since + 2 * HOUR),
        "period_ms": HOUR,
        "total": figures([2, 1, 1, 1], Some((HOUR, 2 * HOUR))),
        "periods": [
            figures([2, 1, 1, 0], Some((1200, HOUR))),
            figures([0; 4], None),
            figures([0, 0, 0, 1], Some((2 * HOUR, 2 * HOUR))),
        ],
        "handlers": {"other": of_other, "probe": figures([1, 1, 1, 0], Some((1200, HOUR)))},
    });
    assert_eq!(history, expected);
    for (period, at) in history["periods"].as_array().unwrap().iter().zip(0..) {
        let [from, to] = [at, at + 1].map(|hours| Timestamp::from_millis(since + hours * HOUR));
        let count =
            async |query: String| host.get(&format!("/v1/run-counts?{query}")).await.expect(200)["total"].take();
        assert_eq!(period["started"], count(format!("since={from}&until={to}")).await);
        for status in ["completed", "failed", "cancelled"] {
            assert_eq!(period[status], count(format!("status={status}&ended_since={from}&ended_until={to}")).await);
        }
    }

    let filtered = host.get("/v1/run-history?since=2h&handler=other").await.expect(200);
    assert_eq!((&filtered["total"], &filtered["handlers"]), (&of_other, &json!({"other": of_other})));
    let elsewhere = host.with_header("stepwell-namespace", "other").get("/v1/run-history").await.expect(200);
    assert_eq!((&elsewhere["total"], &elsewhere["handlers"]), (&figures([0; 4], None), &json!({})));
    let by_default = host.host.run_history(stepwell::HistoryFilter::default()).await.unwrap();
    assert_eq!((by_default.periods.len(), by_default.total.started), (25, 4));
}

#[apply(on_each_store)]
async fn a_history_that_cannot_be_made_is_refused_with_the_remedy() {
    let host = Inside::rust().await;
    for (query, remedy) in [
        ("since=soon", "1h30m"),
        ("since=tomorrow", "give an earlier time"),
        ("period_ms=0", "give at least 1"),
        ("since=1000s&period_ms=1000", "`period_ms` of at least 1001"),
        ("status=failed", "is unknown"),
    ] {
        let refusal = host.get(&format!("/v1/run-history?{query}")).await.refused(400, "invalid-request");
        assert_mentions(&refusal["detail"], &[remedy]);
    }
    for (query, periods) in [("since=1000s&period_ms=1001", 1000), (&format!("since=now&period_ms={}", u64::MAX), 1)] {
        let history = host.get(&format!("/v1/run-history?{query}")).await.expect(200);
        assert_eq!(history["periods"].as_array().unwrap().len(), periods);
    }
}
