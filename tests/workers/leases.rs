//! Heartbeats and timeouts, on a clock that the test moves.

use super::*;

const HOUR_MS: u64 = 3_600_000;

parked_and_evicted! {
    async fn a_task_waits_safely_for_a_worker_and_its_timeout_counts_from_the_claim(host) {
        allow_calls(&host).await;
        let options = json!({"timeout_ms": 5000, "heartbeat_ms": 3000, "attempts": 1});
        let (prompt, slow) = (start_call(&host, "a", options.clone()).await, start_call(&host, "b", options).await);
        host.clock.advance(1000 * HOUR_MS);
        let tasks = [host.task("a").await, host.task("b").await];
        for step_ms in [2500, 2499] {
            host.clock.advance(step_ms);
            assert!(!host.beat(&tasks[0]).await && !host.beat(&tasks[1]).await);
        }
        host.complete(&tasks[0], "in time").await.has(204);
        host.clock.advance(2);
        assert_eq!(host.output(&prompt).await, json!(["in time"]));
        assert_eq!(errors(&host.output(&slow).await), json!(["timeout"]));
        assert_closed(&host, &tasks[1]).await;
    }

    async fn a_lapsed_lease_uses_one_attempt_and_its_late_answer_is_refused(host) {
        allow_calls(&host).await;
        let id = start_call(&host, "a", json!({"heartbeat_ms": 1000, "attempts": 2})).await;
        let first = host.task("a").await;
        host.clock.advance(1001);
        let second = host.task("a").await;
        assert_eq!(json!([second["attempt"], second["key"]]), json!([2, first["key"]]));
        assert_closed(&host, &first).await;
        assert!(!host.beat(&second).await);
        host.clock.advance(1001);
        assert_eq!(errors(&host.output(&id).await), json!(["interrupted"]));
        for task in [&first, &second] {
            assert_closed(&host, task).await;
        }
        assert_nothing_waits(&host).await;
    }
}

#[apply(on_each_store)]
async fn heartbeats_at_any_host_keep_a_lease_and_write_no_entry() {
    let host = calling_host().await;
    let other = host.beside(false).await;
    let options = json!({"heartbeat_ms": 1000, "attempts": 1});
    let (beating, silent) = (start_call(&host, "a", options.clone()).await, start_call(&host, "b", options).await);
    let task = host.task("a").await;
    let entries = host.kinds(&beating).await;
    for (round, at) in [&host, &other].repeat(5).into_iter().enumerate() {
        if round == 8 {
            host.task("b").await;
        }
        host.clock.advance(999);
        assert!(!at.beat(&task).await);
    }
    // The other lease shows that the host has looked for lapses at this time.
    assert_eq!(errors(&host.output(&silent).await), json!(["interrupted"]));
    assert_eq!(host.kinds(&beating).await, entries);
    other.complete(&task, "done").await.has(204);
    assert_eq!(host.output(&beating).await, json!(["done"]));
}

#[apply(on_each_store)]
async fn an_answer_that_meets_its_lapse_is_either_the_result_or_refused() {
    let host = calling_host().await;
    let other = host.beside(false).await;
    let id = start_call(&host, "a", json!({"heartbeat_ms": 1000, "attempts": 1})).await;
    let task = host.task("a").await;
    let held = other.store.hold_entry("call.answered");
    let lapse = async {
        let _guard = held.await;
        host.clock.advance(1001);
        host.output(&id).await
    };
    let (reply, output) = tokio::join!(other.complete(&task, "slow"), lapse);
    reply.refused(409, "task-closed");
    assert_eq!(errors(&output), json!(["interrupted"]));
    assert_eq!(host.entries(&id, "call.answered").await.len(), 1);
}

#[apply(on_each_store)]
async fn an_answer_that_one_host_has_refused_as_late_is_refused_by_every_host() {
    let host = calling_host().await;
    let id = start_call(&host, "a", json!({"heartbeat_ms": 1000, "attempts": 1})).await;
    let task = host.task("a").await;
    let ahead = host.ahead(0).await;
    ahead.clock.advance(1001);
    for at in [&ahead, &host] {
        at.complete(&task, "late").await.refused(409, "task-closed");
    }
    host.clock.advance(1001);
    assert_eq!(errors(&host.output(&id).await), json!(["interrupted"]));
}

#[apply(on_each_store)]
async fn a_call_with_a_bad_name_or_option_is_refused_and_makes_no_task() {
    let host = calling_host().await;
    let ops = json!([
        call("", json!({})),
        call("a", json!({"heartbeat_ms": 99})),
        call("a", json!({"attempts": 0})),
        call("a", json!({"queue": ""})),
        {"op": "step", "attempts": 1, "do": call("a", json!({}))},
    ]);
    let wanted = json!(["invalid-name", "invalid-option", "invalid-option", "invalid-name", "in-body"]);
    assert_eq!(errors(&host.probe(ops).await), wanted);
    assert_nothing_waits(&host).await;
}
