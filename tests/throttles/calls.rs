//! Throttled calls, whose attempts start when a worker claims them.

use super::*;

parked_and_evicted! {
    async fn a_task_is_offered_in_its_turn_and_any_answer_frees_its_place(host) {
        one_place(&host, 2).await;
        let first = host.start(json!([at("api", call("t", json!({"input": 1})))])).await;
        let task = host.task("t").await;
        host.clock.advance(1);
        let second = host.start(json!([at("api", call("t", json!({"input": 2, "heartbeat_ms": 500})))])).await;
        settles(&host, "api", 1, 1).await;
        assert!(host.claim("default", json!({})).await.is_empty());
        let waits = [host.parked(&first, 1).await, host.parked(&second, 1).await].map(|run| run["waiting_on"][0].clone());
        assert_eq!(waits.map(|wait| wait["throttle"]["name"].clone()), [json!(null), json!("api")]);

        host.clock.advance(1);
        host.fail(&task, "down").await.has(204);
        assert_eq!(host.task("t").await["input"], 2);
        settles(&host, "api", 1, 1).await;
        // That worker has died.
        host.clock.advance(600);
        for input in [1, 2] {
            let task = host.perform("t", input).await;
            assert_eq!((&task["input"], &task["attempt"]), (&json!(input), &json!(2)));
        }
        assert_eq!([host.output(&first).await, host.output(&second).await], [json!([1]), json!([2])]);
        settles(&host, "api", 0, 0).await;
        host.is_consistent().await;
    }

    async fn a_pause_takes_back_the_turn_of_a_task_that_is_not_claimed(host) {
        one_place(&host, 2).await;
        let id = host.start(json!([at("api", call("t", json!({})))])).await;
        until("the task is offered", async || host.list("/v1/queues").await.pop()).await;
        host.parked(&id, 1).await;
        host.order(&id, "pause", json!({})).await;
        assert!(host.claim("default", json!({})).await.is_empty());
        assert_eq!(host.probe(json!([at("api", step(1))])).await, json!([1]));
        host.order(&id, "resume", json!({})).await;
        assert_eq!(host.perform("t", 2).await["attempt"], 1);
        assert_eq!(host.output(&id).await, json!([2]));
    }
}

#[apply(on_each_store)]
async fn tasks_do_not_pile_up_for_a_worker_that_starts_late_or_keep_steps_waiting() {
    let host = Inside::rust().await;
    one_place(&host, 2).await;
    host.set_throttle("api", json!({"rate": {"count": 10, "per_ms": 1000}})).await;
    host.start(json!([all(json!(vec![at("api", call("t", json!({}))); 20]))])).await;
    settles(&host, "api", 0, 20).await;
    host.clock.advance(60_000);
    let id = host.start(json!([at("api", step(1))])).await;
    assert_eq!(host.output(&id).await, json!([1]));
    // The rate counts the step's start from when a decision notices it, so that must come before the clock moves.
    settles(&host, "api", 0, 20).await;
    host.clock.advance(60_000);
    until("a task is offered", async || host.list("/v1/queues").await.pop()).await;
    assert_eq!(host.claim("default", json!({"limit": 100})).await.len(), 1);
}

#[apply(on_each_store)]
async fn a_change_also_applies_to_the_tasks_that_are_offered_and_not_claimed() {
    let host = Inside::rust().await;
    one_place(&host, 2).await;
    host.set_throttle("api", json!({"concurrency": 5})).await;
    let id = host.start(json!([all(json!(vec![at("api", call("t", json!({}))); 5]))])).await;
    settles(&host, "api", 0, 5).await;
    host.clock.advance(1);
    host.set_throttle("api", json!({"concurrency": 2})).await;
    let offered = async || host.numbers("SELECT count(*) FROM tickets WHERE state = 2").await;
    until("two are offered", async || (offered().await == [2]).then_some(())).await;
    host.call("DELETE", "/v1/throttles/api", "").await.has(204);
    assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "throttle-not-found");
    assert!(host.claim("default", json!({})).await.is_empty());
}
