//! Rates, across changes and restarts.

use super::*;

async fn completed(host: &Api) -> usize {
    host.list("/v1/runs?status=completed").await.len()
}

async fn has_passed(host: &Inside, passed: usize, waiting: u64) {
    until(&format!("{passed} pass"), async || (completed(host).await >= passed).then_some(())).await;
    settles(host, "api", 0, waiting).await;
    assert!(host.stored.due_lines(1).await.unwrap().iter().all(|(_, due)| due.millis() > host.clock.millis()));
    assert_eq!(completed(host).await, passed);
}

#[apply(on_each_store)]
async fn a_rate_has_no_burst_after_a_quiet_time_or_a_restart_and_changes_at_once() {
    let host = Inside::rust().await;
    host.set_throttle("api", json!({"rate": {"count": 10, "per_ms": 1000}})).await;
    host.clock.advance(3_600_000);
    for _ in 0..6 {
        host.start(json!([at("api", step(1))])).await;
    }
    has_passed(&host, 1, 5).await;
    host.clock.advance(99);
    has_passed(&host, 1, 5).await;
    host.clock.advance(1);
    has_passed(&host, 2, 4).await;

    host.host.stop().await;
    let host = host.beside(true).await;
    has_passed(&host, 2, 4).await;
    host.host.stop().await;
    host.clock.advance(3_600_000);
    let host = host.beside(true).await;
    has_passed(&host, 3, 3).await;

    host.set_throttle("api", json!({"rate": {"count": 1, "per_ms": 60_000}})).await;
    settles(&host, "api", 0, 3).await;
    host.clock.advance(30_000);
    until("the line is decided", async || {
        host.stored.due_lines(1).await.unwrap().pop().filter(|(_, due)| due.millis() > host.clock.millis())
    })
    .await;
    has_passed(&host, 3, 3).await;
    host.set_throttle("api", json!({"concurrency": 5})).await;
    until("all pass", async || (completed(&host).await == 6).then_some(())).await;
    host.clock.advance(1000);
    until("the line is forgotten", async || {
        (host.numbers("SELECT count(*) FROM throttle_lines").await == [0]).then_some(())
    })
    .await;
}

#[apply(on_each_store)]
async fn a_retry_counts_against_the_rate_and_a_busy_key_delays_no_other() {
    let host = Inside::rust().await;
    host.set_throttle("api", json!({"rate": {"count": 1, "per_ms": 60_000}})).await;
    let keyed =
        |key: &str, fail: u32| at("api", with(step(1), json!({"throttle_key": key, "fail": fail, "delay_ms": 0})));
    let flaky = host.start(json!([keyed("busy", 1)])).await;
    host.entry(&flaky, "throttle.awaited", 2).await;
    host.clock.advance(1);
    host.start(json!([all(json!(vec![keyed("busy", 0); 600]))])).await;
    for key in ["a", "b"] {
        assert_eq!(host.probe(json!([keyed(key, 0)])).await, json!([1]));
    }
    settles(&host, "api", 0, 601).await;
    host.clock.advance(60_000);
    assert_eq!(host.output(&flaky).await, json!([1]));
    settles(&host, "api", 0, 600).await;
}

#[apply(on_each_store)]
async fn a_run_that_waits_is_evicted_and_nothing_is_written_for_it() {
    let host =
        Inside::new(Setup { max_parked: 0, poll_period: Some(Duration::from_millis(5)), ..Setup::default() }).await;
    host.set_throttle("api", json!({"rate": {"count": 1, "per_ms": 60_000}})).await;
    for _ in 0..20 {
        host.start(json!([at("api", step(1))])).await;
    }
    has_passed(&host, 1, 19).await;
    let (commits, polls) = (host.store.commits(), host.store.calls("due_lines"));
    until("the host polls", async || (host.store.calls("due_lines") > polls + 5).then_some(())).await;
    assert_eq!(host.store.commits(), commits);
    assert_eq!(
        [host.metric(r#"instances{state="parked"}"#).await, host.metric(r#"instances{state="executing"}"#).await],
        [0.0; 2]
    );
}
