//! Results and failures, and the retries and repairs that follow.

use super::*;

parked_and_evicted! {
    async fn a_result_is_recorded_once_however_often_it_is_sent(host) {
        allow_calls(&host).await;
        let id = host.start(json!([call("save", json!({"input": {"n": 1}})), wait("go")])).await;
        host.parked(&id, 1).await;
        let task = host.claim("default", json!({"worker": "ada"})).await.remove(0);
        for reply in futures::future::join_all((0..4).map(|_| host.complete(&task, "saved"))).await {
            reply.has(204);
        }
        host.parked(&id, 2).await;
        host.complete(&task, "saved").await.has(204);
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], "saved");
        host.complete(&task, "saved").await.has(204);
        assert!(host.beat(&task).await);

        let journal = host.journal(&id).await;
        assert_eq!(column(&journal[1..5], "kind"), json!(["call.started", "call.answered", "step.completed", "wait.started"]));
        assert_eq!(json!([journal[1]["input"], journal[1]["queue"], journal[2]["worker"]]), json!([{"n": 1}, "default", "ada"]));
        assert_eq!(host.entries(&id, "call.answered").await.len(), 1);
        let steps = host.list(&format!("/v1/runs/{id}/steps")).await;
        assert_eq!(json!([steps[0]["name"], steps[0]["attempts"], steps[0]["result"]]), json!(["save", 1, "saved"]));

        host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
        host.tell(&task, "heartbeat", json!({})).await.refused(404, "task-not-found");
        host.complete(&task, "saved").await.refused(404, "task-not-found");
    }

    async fn a_failed_attempt_is_retried_after_its_back_off_with_the_same_key(host) {
        allow_calls(&host).await;
        let id = start_call(&host, "a", json!({"input": [7], "delay_ms": 1000})).await;
        let mut tasks = vec![host.task("a").await];
        for (attempt, (more, delays)) in (1..).zip([(json!({}), 1000..=1200), (json!({}), 2000..=2400), (json!({"retry_after_ms": 77}), 77..=77)]) {
            let failure = with(json!({"code": "busy", "message": "later"}), more);
            for _ in 0..2 {
                host.tell(&tasks[attempt - 1], "fail", failure.clone()).await.has(204);
            }
            let delay = millis(&host.entry(&id, "step.retrying", attempt).await["retry_at"]) - host.clock.millis();
            assert!(delays.contains(&delay), "{delay}");
            assert_nothing_waits(&host).await;
            host.clock.advance(delay);
            tasks.push(host.task("a").await);
        }
        assert_eq!(column(&tasks, "attempt"), json!([1, 2, 3, 4]));
        assert!(tasks.iter().all(|task| task["key"] == tasks[0]["key"] && task["input"] == json!([7])));
        host.tell(&tasks[0], "fail", json!({"code": "busy", "message": "later"})).await.has(204);
        host.complete(&tasks[3], "done").await.has(204);
        assert_eq!(host.output(&id).await, json!(["done"]));
        assert_eq!(host.entries(&id, "call.answered").await.len(), 4);
    }

    async fn a_call_that_is_out_of_attempts_may_block_its_run_until_a_resume(host) {
        allow_calls(&host).await;
        let id = start_call(&host, "a", json!({"attempts": 2, "on_exhausted": "block"})).await;
        let mut tasks = Vec::new();
        for round in 1..=2 {
            for _ in 0..2 {
                tasks.push(host.task("a").await);
                host.fail(tasks.last().unwrap(), "down").await.has(204);
            }
            let blocked = host.entry(&id, "run.blocked", round).await;
            assert_mentions(&blocked["error"], &["exhausted", "down"]);
            assert_nothing_waits(&host).await;
            host.order(&id, "resume", json!({})).await;
        }
        tasks.push(host.perform("a", "up").await);
        assert_eq!(host.output(&id).await, json!(["up"]));
        assert_eq!(column(&tasks, "attempt"), json!([1, 2, 3, 4, 5]));
        assert!(tasks.iter().all(|task| task["key"] == tasks[0]["key"]));
    }
}

#[apply(on_each_store)]
async fn a_permanent_failure_is_not_retried_and_keeps_what_the_worker_said() {
    let host = calling_host().await;
    let id = start_call(&host, "a", json!({"on_exhausted": "block"})).await;
    let failure =
        json!({"code": "declined", "message": "no", "retryable": false, "details": {"left": 3}, "stack": "at pay"});
    host.tell(&host.task("a").await, "fail", failure.clone()).await.has(204);
    assert_eq!(host.output(&id).await, json!([{"error": "declined", "message": "no"}]));
    assert_eq!(host.entry(&id, "step.failed", 1).await["error"], failure);
}

#[apply(on_each_store)]
async fn the_first_answer_stands_against_a_different_one() {
    let host = calling_host().await;
    let id = start_call(&host, "a", json!({})).await;
    let task = host.perform("a", "first").await;
    assert_closed(&host, &task).await;
    assert_eq!(host.output(&id).await, json!(["first"]));
    assert_eq!(host.entries(&id, "call.answered").await.len(), 1);
}

#[apply(on_each_store)]
async fn each_answer_of_a_batch_has_its_own_fate() {
    let host = calling_host().await;
    let once = |task| call(task, json!({"attempts": 1}));
    let id = host.start(json!([all(json!([once("a"), once("b")]))])).await;
    let (lone, cancelled) = (start_call(&host, "c", json!({})).await, start_call(&host, "d", json!({})).await);
    let mut tokens = Vec::new();
    for name in ["a", "b", "c", "d"] {
        tokens.push(host.task(name).await["token"].take());
    }
    host.order(&cancelled, "cancel", json!({"force": true})).await;
    let items = json!([
        {"token": tokens[0], "result": null},
        {"token": tokens[3], "result": 4},
        {"token": tokens[1], "error": {"code": "no", "message": "never"}},
        {"token": "nonsense", "result": 5},
        {"token": tokens[0], "result": null},
        {"token": tokens[2], "result": 3},
    ]);
    for _ in 0..2 {
        let reply = host.post("/v1/tasks/answers", json!({"items": items})).await.expect(200);
        let codes =
            Vec::from_iter(reply["items"].as_array().unwrap().iter().map(|item| item["error"]["code"].as_str()));
        assert!(matches!(codes[..], [None, Some("task-closed"), None, Some(_), None, None]), "{reply}");
    }
    assert_eq!(host.output(&id).await, json!([[null, {"error": "no", "message": "never"}]]));
    assert_eq!(host.output(&lone).await, json!([3]));
    assert_eq!(host.entries(&id, "call.answered").await.len(), 2);
}

#[apply(on_each_store)]
async fn an_answer_whose_commit_fails_can_be_sent_again() {
    let host = calling_host().await;
    for fault in [Fault::BeforeCommit, Fault::AfterCommit] {
        let id = start_call(&host, "a", json!({"attempts": 1})).await;
        let task = host.task("a").await;
        host.store.fail(&[fault]);
        until("the answer is accepted", async || {
            let reply = host.complete(&task, 1).await;
            assert!([204, 503].contains(&reply.status), "{reply:?}");
            (reply.status == 204).then_some(())
        })
        .await;
        assert_eq!(host.output(&id).await, json!([1]));
        assert_eq!(host.entries(&id, "call.answered").await.len(), 1);
    }
}

#[apply(on_each_store)]
async fn a_bad_answer_is_refused_and_leaves_the_task_open() {
    let host = calling_host().await;
    let id = host.start(json!([call("a", json!({})), wait("go")])).await;
    let task = host.task("a").await;
    let problem = host.complete(&task, "x".repeat(MIB - 1)).await.refused(413, "too-large");
    assert_mentions(&problem["detail"], &["blob"]);
    let deep = (0..130).fold(json!(1), |inner, _| json!([inner]));
    let item = json!({"token": task["token"], "result": 1});
    let failure = json!({"code": "a", "message": "b"});
    let mut replies = Vec::new();
    for (verb, body) in [
        ("complete", json!({"result": deep})),
        ("complete", json!({"output": 1})),
        ("fail", json!({"message": "no code"})),
        ("fail", json!({"code": "", "message": "an empty code"})),
        ("fail", json!({"code": "c".repeat(5000), "message": "a long code"})),
        ("fail", json!({"code": "a", "message": "b", "retryable": "yes"})),
    ] {
        replies.push(host.tell(&task, verb, body).await);
    }
    replies.push(host.post("/v1/tasks/answers", json!({"items": vec![item.clone(); 1001]})).await);
    for reply in replies {
        assert!([400, 413, 422].contains(&reply.status), "{reply:?}");
    }
    let reply = host.post("/v1/tasks/answers", json!({"items": [with(item, json!({"error": failure}))]})).await;
    assert!(reply.status == 400 || reply.expect(200)["items"][0]["error"].is_object(), "{reply:?}");

    assert!(!host.beat(&task).await);
    host.complete(&task, "x".repeat(MIB - 2)).await.has(204);
    host.parked(&id, 2).await;
    assert_eq!(host.entry(&id, "step.completed", 1).await["result"].as_str().unwrap().len(), MIB - 2);
}

#[apply(on_each_store)]
async fn an_altered_token_answers_nothing() {
    let host = calling_host().await;
    let id = host.start(json!([all(json!([call("a", json!({})), call("b", json!({}))]))])).await;
    let task = host.task("a").await;
    let token = task["token"].as_str().unwrap();
    let mut altered = vec!["x".to_owned(), token[1..].into(), token[..token.len() - 1].into(), format!("{token}0")];
    altered.extend((0..token.len()).map(|place| {
        let other = if &token[place..=place] == "2" { "1" } else { "2" };
        [&token[..place], other, &token[place + 1..]].concat()
    }));
    for token in altered {
        let reply = host.complete(&json!({"token": token}), "altered").await;
        assert!([404, 409].contains(&reply.status), "{token}: {reply:?}");
    }
    host.complete(&task, 1).await.has(204);
    host.perform("b", 2).await;
    assert_eq!(host.output(&id).await, json!([[1, 2]]));
}
