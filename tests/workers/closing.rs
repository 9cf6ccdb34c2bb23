//! What the verbs, and the handler's own moves, do to a task that is open.

use super::*;

fn plain(task: &str) -> Value {
    call(task, json!({}))
}

/// Starts a run in which `wrap` has a claimed call and a waiting one. Returns its id and the claimed task.
async fn with_open_tasks(host: &Api, more: Value, wrap: impl Fn(Value) -> Value) -> (String, Value) {
    allow_calls(host).await;
    let id = host.start(wrap(all(json!([call("claimed", more.clone()), call("waiting", more)])))).await;
    host.entry(&id, "call.started", 2).await;
    let task = host.task("claimed").await;
    assert!(!host.beat(&task).await);
    (id, task)
}

async fn assert_withdrawn(host: &Api, task: &Value) {
    assert_closed(host, task).await;
    assert_eq!(host.claim("default", json!({"tasks": ["waiting", "claimed"]})).await.len(), 0);
    assert_verified(host).await;
}

parked_and_evicted! {
    async fn a_cancel_reaches_the_worker_and_clean_up_may_call_again(host) {
        let (id, task) = with_open_tasks(&host, json!({}), |calls| json!([calls, plain("undo")])).await;
        host.order(&id, "cancel", json!({})).await;
        let undo = host.task("undo").await;
        assert_withdrawn(&host, &task).await;
        host.complete(&undo, "undone").await.has(204);
        let output = host.settled(&id, "cancelled").await["output"].take();
        assert_eq!(json!([errors(&output[0]), output[1]]), json!([["cancelled", "cancelled"], "undone"]));
    }

    async fn a_forced_cancel_reaches_the_worker(host) {
        let (id, task) = with_open_tasks(&host, json!({}), |calls| json!([calls])).await;
        host.order(&id, "cancel", json!({"force": true})).await;
        assert_withdrawn(&host, &task).await;
    }

    async fn a_lost_race_reaches_the_worker(host) {
        let racing = |calls| json!([race(json!([calls, wait("go")])), wait("end")]);
        let (id, task) = with_open_tasks(&host, json!({}), racing).await;
        host.send(&id, "go", 0).await;
        host.parked(&id, 4).await;
        assert_withdrawn(&host, &task).await;
    }

    async fn the_end_of_the_run_reaches_the_worker(host) {
        let failing = |calls| json!([race(json!([calls, in_order(json!([wait("go"), {"op": "fail"}]))]))]);
        let (id, task) = with_open_tasks(&host, json!({}), failing).await;
        host.send(&id, "go", 0).await;
        host.settled(&id, "failed").await;
        assert_withdrawn(&host, &task).await;
    }

    async fn an_interrupt_reaches_the_worker(host) {
        let ops = |calls| json!([calls, call("never", json!({"interrupt_on": "stop"})), wait("stop"), wait("end")]);
        let (id, task) = with_open_tasks(&host, json!({"interrupt_on": "stop"}), ops).await;
        host.send(&id, "stop", 1).await;
        host.parked(&id, 5).await;
        assert_withdrawn(&host, &task).await;
        assert_nothing_waits(&host).await;
        host.send(&id, "end", 0).await;
        let output = host.output(&id).await;
        assert_eq!(json!([errors(&output[0]), output[1]["error"], output[2]]), json!([["interrupted", "interrupted"], "interrupted", {"payload": 1}]));
    }

    async fn continuing_as_new_reaches_the_worker(host) {
        let continues = in_order(json!([wait("go"), {"op": "continue", "ops": [plain("next")]}]));
        let (id, task) = with_open_tasks(&host, json!({}), |calls| json!([all(json!([calls, continues]))])).await;
        host.send(&id, "go", 0).await;
        let next = host.task("next").await;
        assert_ne!(next["key"], task["key"]);
        assert_withdrawn(&host, &task).await;
        host.complete(&next, "new").await.has(204);
        assert_eq!(host.output(&id).await, json!(["new"]));
    }

    async fn a_pause_holds_back_a_waiting_task_and_lets_a_claimed_one_be_answered(host) {
        let (id, task) = with_open_tasks(&host, json!({}), |calls| json!([calls])).await;
        host.order(&id, "pause", json!({})).await;
        host.reaches(&id, "paused").await;
        assert_nothing_waits(&host).await;
        assert!(!host.beat(&task).await);
        host.complete(&task, 1).await.has(204);
        assert_eq!(host.run(&id).await["status"], "paused");
        assert_verified(&host).await;
        let waiting = long_poll(&host, json!({"worker": "patient"})).await;
        host.order(&id, "resume", json!({})).await;
        let second = waiting.await.unwrap().remove(0);
        assert_eq!(second["attempt"], 1);
        host.complete(&second, 2).await.has(204);
        assert_eq!(host.output(&id).await, json!([[1, 2]]));
    }

    async fn a_fork_makes_its_own_task_with_its_own_key(host) {
        allow_calls(&host).await;
        let id = host.start(json!([plain("done"), call("open", json!({"attempts": 1}))])).await;
        host.perform("done", "kept").await;
        let task = host.task("open").await;
        let from = host.parked(&id, 2).await["last_seq"].take();
        host.verb(&id, "fork", json!({"from": from, "id": "fork"})).await.has(201);
        let forked = host.task("open").await;
        assert_eq!(json!([forked["run"], forked["attempt"]]), json!(["fork", 1]));
        assert!(forked["key"] != task["key"] && forked["token"] != task["token"]);
        assert_nothing_waits(&host).await;
        assert_verified(&host).await;
        host.complete(&task, "source").await.has(204);
        assert!(!host.beat(&forked).await);
        host.complete(&forked, "fork").await.has(204);
        assert_eq!(json!([host.output(&id).await, host.output("fork").await]), json!([["kept", "source"], ["kept", "fork"]]));

        // A fork from any entry either has the answer or asks for its own.
        for from in 1..host.journal(&id).await.len() {
            let fork = format!("fork-{from}");
            host.verb(&id, "fork", json!({"from": from, "id": fork})).await.has(201);
            until("the fork ends", async || {
                for task in host.claim("default", json!({})).await {
                    assert_eq!(json!([task["run"], task["attempt"]]), json!([fork, 1]));
                    host.complete(&task, if task["task"] == "done" { "kept" } else { "source" }).await.has(204);
                }
                (host.run(&fork).await["status"] == "completed").then_some(())
            })
            .await;
            assert_eq!(host.output(&fork).await, json!(["kept", "source"]));
        }
        assert_verified(&host).await;
    }

    async fn an_upgrade_leaves_an_open_task_with_its_worker(host) {
        let deploy = async |edition: u32, ops: Value| {
            host.deploy_probe(with_queues(json!({"edition": edition, "config": {"ops": ops.to_string()}}))).await
        };
        deploy(1, json!([plain("a"), step("old")])).await;
        let id = host.start(Value::Null).await;
        let task = host.task("a").await;
        host.parked(&id, 1).await;
        for unfit in [plain("b"), named("a")] {
            deploy(2, json!([unfit])).await;
            assert_eq!(host.upgrade(json!({})).await["kept"][0]["code"], "diverged", "{unfit}");
        }
        deploy(2, json!([plain("a"), step("new")])).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        assert_nothing_waits(&host).await;
        assert!(!host.beat(&task).await);
        host.complete(&task, 1).await.has(204);
        assert_eq!(host.output(&id).await, json!([1, "new"]));
        assert_eq!(host.entries(&id, "call.started").await.len(), 1);
    }

    async fn a_blocked_run_keeps_its_answer_for_the_resume(host) {
        allow_calls(&host).await;
        let blocking = call("blocks", json!({"attempts": 1, "on_exhausted": "block"}));
        let id = host.start(json!([all(json!([plain("slow"), blocking]))])).await;
        let slow = host.task("slow").await;
        host.fail(&host.task("blocks").await, "down").await.has(204);
        host.settled(&id, "blocked").await;
        host.complete(&slow, 1).await.has(204);
        assert_eq!(host.run(&id).await["status"], "blocked");
        host.order(&id, "resume", json!({})).await;
        host.perform("blocks", 2).await;
        assert_eq!(host.output(&id).await, json!([[1, 2]]));
    }
}
