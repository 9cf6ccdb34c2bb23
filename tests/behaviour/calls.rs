//! Calls, in both editions. `tests/workers` has the worker's side.

use crate::support::*;

fn plain(task: &str) -> Value {
    call(task, json!({}))
}

in_every_setup! {
    async fn a_call_gives_its_workers_result_or_failure(host) {
        for edition in [1, 2] {
            host.deploy_probe(with_queues(json!({"edition": edition}))).await;
            let options = json!({"input": "$last", "queue": "other", "heartbeat_ms": 700, "timeout_ms": 9000});
            let denied = call("denied", json!({"queue": "secret"}));
            let id = host.start(json!([step("é"), call("save", options), call("pay", json!({"attempts": 2})), denied])).await;
            host.parked(&id, 2).await;
            let task = host.claim("other", json!({})).await.remove(0);
            assert_eq!(json!([task["task"], task["input"], task["heartbeat_ms"], task["timeout_ms"]]), json!(["save", "é", 700, 9000]));
            host.complete(&task, json!({"id": 7})).await.has(204);
            for code in ["busy", "declined"] {
                host.fail(&host.task("pay").await, code).await.has(204);
            }
            let output = host.output(&id).await;
            assert_eq!(json!([output[1], output[2]]), json!([{"id": 7}, {"error": "declined", "message": "it went wrong"}]));
            assert_eq!(output[3]["error"], "queue-denied");
        }
    }

    async fn calls_fan_out_and_each_branch_goes_on_with_its_own_answer(host) {
        for edition in [1, 2] {
            host.deploy_probe(with_queues(json!({"edition": edition}))).await;
            let branch = |task: &str| in_order(json!([plain(task), plain(&format!("after-{task}"))]));
            let id = host.start(json!([all(json!([branch("a"), branch("b"), branch("c")]))])).await;
            let tasks = [host.task("a").await, host.task("b").await, host.task("c").await];
            for (task, name) in tasks.iter().zip(["a", "b", "c"]).rev() {
                host.complete(task, name).await.has(204);
                host.perform(&format!("after-{name}"), 0).await;
            }
            assert_eq!(host.output(&id).await, json!([[["a", 0], ["b", 0], ["c", 0]]]));
        }
    }

    async fn a_race_with_a_call_goes_to_what_was_ready_first(host) {
        for edition in [1, 2] {
            host.deploy_probe(with_queues(json!({"edition": edition}))).await;
            for winner in 0..3 {
                let racing = race(json!([plain("a"), wait("go"), {"op": "sleep", "ms": if winner == 2 { 5 } else { 25 }}]));
                let id = host.start(json!([racing])).await;
                host.parked(&id, 3).await;
                let task = host.task("a").await;
                // All three become ready during a pause, so only their times can decide.
                host.order(&id, "pause", json!({})).await;
                for is_answer in [winner != 1, winner == 1] {
                    host.clock.advance(10);
                    if is_answer {
                        host.complete(&task, 1).await.has(204);
                    } else {
                        host.send(&id, "go", 1).await;
                    }
                }
                host.clock.advance(10);
                host.order(&id, "resume", json!({})).await;
                assert_eq!(host.output(&id).await[0]["index"], winner, "edition {edition}");
            }
        }
    }

    async fn a_call_and_a_step_can_each_win_a_race_against_the_other(host) {
        let mock = Mock::new().await;
        for edition in [1, 2] {
            host.deploy_probe(with_queues(with(mock.allowed(), json!({"edition": edition})))).await;
            let [quick, slow] = ["quick", "slow"].map(|name| format!("{name}{edition}"));
            let races = [&quick, &slow].map(|name| race(json!([plain(name), mock.held(name, json!({}))])));
            let id = host.start(json!(races)).await;
            let loser = host.task(&quick).await;
            mock.let_through(&quick);
            let winner = host.task(&slow).await;
            assert!(host.beat(&loser).await);
            mock.is_holding(&[&slow]).await;
            host.complete(&winner, "worker").await.has(204);
            if edition == 1 {
                // A race waits for the whole wave.
                host.clock.advance(1);
                mock.let_through(&slow);
            }
            assert_eq!(host.output(&id).await, json!([{"index": 1, "result": quick}, {"index": 0, "result": "worker"}]));
        }
    }
}
