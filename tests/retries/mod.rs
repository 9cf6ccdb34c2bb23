//! Retrying a failed run.

mod children;
mod cli;

use std::time::Duration;

use crate::support::*;

async fn failed(host: &Api, ops: Value) -> String {
    let id = host.start(ops).await;
    host.settled(&id, "failed").await;
    id
}

async fn retry(host: &Api, id: &str) -> String {
    host.verb(id, "retry", json!({})).await.expect(201)["id"].as_str().unwrap().into()
}

/// Returns the names of the attempts that a retry has started itself.
async fn started_anew(host: &Api, id: &str) -> Value {
    let journal = host.journal(id).await;
    let own = &journal[journal.iter().rposition(|entry| entry["kind"] == "run.retried").unwrap()..];
    own.iter().filter(|entry| entry["kind"] == "step.started").map(|entry| entry["name"].clone()).collect()
}

fn keys(mock: &Mock) -> Vec<String> {
    mock.seen().iter().map(|seen| seen.headers["idempotency-key"].to_str().unwrap().into()).collect()
}

in_every_setup! {
    async fn the_failed_step_gets_fresh_attempts_under_its_key_and_no_other_repeats(host) {
        let mock = Mock::new().await;
        host.deploy_probe(with(mock.allowed(), json!({"edition": 2}))).await;
        let post = |name: &str| must(mock.step("/echo", json!({"name": name, "value": name, "attempts": 2, "delay_ms": 0})));
        mock.script(&[(200, "reserved"), (503, ""), (503, ""), (503, ""), (503, ""), (503, "")]);
        let first = failed(&host, json!([{"op": "id"}, note(), post("reserve"), note(), post("charge"), note(), post("ship")])).await;
        let before = host.journal(&first).await;
        let second = retry(&host, &first).await;
        host.settled(&second, "failed").await;
        let third = retry(&host, &second).await;
        let output = host.output(&third).await;

        assert_eq!(output[0], json!(first));
        assert_eq!(notes(&output), notes(&host.logs(&third).await));
        let keys = keys(&mock);
        let identity = |place: usize| keys[place].split('-').next().unwrap();
        assert_eq!((keys.len(), &keys[1..7]), (8, &vec![keys[1].clone(); 6][..]));
        assert!(identity(0) == identity(1) && identity(7) != identity(1), "{keys:?}");
        assert_eq!(column(&host.list(&format!("/v1/runs/{third}/steps")).await, "attempts"), json!([1, 6, 1]));
        let runs = [host.run(&first).await, host.run(&second).await, host.run(&third).await];
        assert_eq!(column(&runs, "retried_as"), json!([second, third, null]));
        assert_eq!(column(&runs, "retry_of"), json!([null, first, second]));
        assert_eq!(host.journal(&first).await, before);
        host.is_consistent().await;
    }

    async fn steps_beside_the_failed_one_keep_their_results_or_are_made_again(host) {
        host.deploy_probe(json!({"edition": 2})).await;
        let slow = must(with(named("slow"), json!({"fail": 1, "delay_ms": 0, "attempts": 2})));
        let id = failed(&host, json!([all(json!([named("done"), flaky("a"), flaky("b"), slow]))])).await;
        let id = retry(&host, &id).await;
        assert_eq!(host.output(&id).await, json!([["done", "a", "b", "slow"]]));
        let anew = started_anew(&host, &id).await;
        assert_eq!(anew.as_array().unwrap()[..2], ["a", "b"]);
        let steps = host.list(&format!("/v1/runs/{id}/steps")).await;
        assert_eq!(column(&steps, "result"), json!(["done", "a", "b", "slow"]));
    }

    async fn a_run_that_acted_after_its_failure_is_refused(host) {
        let undone = with(flaky("ship"), json!({"on_failure": [{"op": "sleep", "ms": 0}, named("refund"), publish("sorry", 1)]}));
        let id = failed(&host, json!([named("charge"), undone])).await;
        for path in ["retry?dry_run=true", "retry"] {
            let problem = host.verb(&id, path, json!({})).await.refused(409, "acted-after-failure");
            assert_mentions(problem["detail"].as_str().unwrap(), &[r#"after "ship" failed"#, r#"the step "refund", the publish "sorry""#, "fork"]);
        }
        assert_eq!(host.list("/v1/runs").await.len(), 1);
    }
}

parked_and_evicted! {
    async fn it_has_the_old_run_s_labels_events_hooks_key_and_priority(host) {
        let label = json!({"op": "label", "label": "stage", "value": "paid"});
        let ops = json!([{"op": "hook", "type": "paid"}, label, wait("go"), flaky("x"), wait("early"), wait("paid")]);
        let old = host.start_with(ops, json!({"labels": {"shop": "a"}, "concurrency_key": "k", "priority": 4})).await;
        let early = json!({"type": "early", "payload": 1, "idempotency_key": "once"});
        host.offer(&old, &early).await.has(201);
        host.send(&old, "go", 0).await;
        host.settled(&old, "failed").await;
        let holder = host.start_with(json!([wait("go")]), json!({"concurrency_key": "k"})).await;

        let new = retry(&host, &old).await;
        let run = host.run(&new).await;
        assert_eq!((&run["status"], &run["concurrency_key"], &run["priority"]), (&json!("pending"), &json!("k"), &json!(4)));
        assert_eq!(run["labels"], json!({"shop": "a", "stage": "paid"}));
        assert_mentions(host.offer(&old, json!({"type": "a"})).await.refused(409, "run-ended"), &[&new]);
        assert_eq!(host.offer(&new, &early).await.json()["accepted"], false);
        let url = host.entry(&old, "hook.created", 1).await["url"].as_str().unwrap().to_owned();
        assert!(host.post(&url[url.find("/hooks/").unwrap()..], "now").await.status < 300);
        host.is_consistent().await;
        host.send(&holder, "go", 0).await;
        let output = host.output(&new).await;
        assert_eq!((&output[4]["payload"], &output[5]["payload"]["body"]), (&json!(1), &json!("now")));
    }

    async fn a_failure_that_the_handler_dealt_with_stands_and_one_that_it_only_waited_after_does_not(host) {
        let caught = with(named("primary"), json!({"fail": 1, "permanent": true}));
        let patient = with(flaky("x"), json!({"on_failure": [{"op": "print", "text": "giving up"}, wait("note")]}));
        let id = host.start(json!([caught, named("fallback"), patient, {"op": "print", "text": "on"}, wait("note")])).await;
        host.send(&id, "note", 7).await;
        host.settled(&id, "failed").await;
        let id = retry(&host, &id).await;
        let output = host.output(&id).await;
        assert_eq!((errors(&output), &output[4]), (json!(["failed", null, null, null, null]), &json!({"payload": 7})));
        assert_eq!((started_anew(&host, &id).await, host.logs(&id).await), (json!(["x"]), json!(["giving up", "on"])));
        host.is_consistent().await;
    }

    async fn the_answer_to_a_withdrawn_wait_does_not_answer_the_wait_that_gets_its_number(host) {
        let id = host.start(json!([with(flaky("x"), json!({"on_failure": [wait("approval")]})), wait("approval")])).await;
        host.parked(&id, 2).await;
        host.offer(&id, json!({"type": "approval", "payload": "give up", "wait": 2})).await.expect(201);
        host.settled(&id, "failed").await;
        let id = retry(&host, &id).await;
        host.parked(&id, 2).await;
        host.send(&id, "approval", "ship").await;
        assert_eq!(host.output(&id).await[1], json!({"payload": "ship"}));
        host.is_consistent().await;
    }

    async fn a_call_keeps_its_key_and_a_result_that_the_handler_never_got_is_kept(host) {
        host.deploy_probe(with_queues(json!({"edition": 2}))).await;
        let calls = ["answered", "failing", "unclaimed"].map(|task| must(call(task, json!({"attempts": 2}))));
        let id = host.start(json!([{"op": "map", "limit": 3, "ops": calls}])).await;
        let (answered, failing) = (host.task("answered").await, host.task("failing").await);
        host.parked(&id, 1).await;
        host.order(&id, "pause", json!({})).await;
        let error = json!({"code": "down", "message": "", "retryable": false});
        for answer in [json!({"token": failing["token"], "error": error}), json!({"token": answered["token"], "result": 1})] {
            host.post("/v1/tasks/answers", json!({"items": [answer]})).await.has(200);
            host.clock.advance(1);
        }
        host.order(&id, "resume", json!({})).await;
        host.settled(&id, "failed").await;

        let id = retry(&host, &id).await;
        let again = host.perform("failing", 2).await;
        assert_eq!((&again["key"], &again["attempt"], &again["run"]), (&failing["key"], &json!(2), &json!(id)));
        host.perform("unclaimed", 3).await;
        assert_eq!(host.output(&id).await, json!([[1, 2, 3]]));
        host.is_consistent().await;
    }
}

#[apply(on_each_store)]
async fn a_step_of_one_attempt_needs_the_flag() {
    let host = Inside::rust().await;
    let once = |op| with(op, json!({"attempts": 1}));
    let id = failed(&host, json!([once(named("done")), once(flaky("pay"))])).await;
    assert_mentions(host.verb(&id, "retry", json!({})).await.refused(409, "at-most-once"), &["pay", "--allow-repeat"]);
    let new = host.verb(&id, "retry", json!({"allow_repeat": true})).await.expect(201);
    assert_eq!(host.output(new["id"].as_str().unwrap()).await, json!(["done", "pay"]));

    let longest = "a".repeat(256);
    let id = host.start_with(json!([flaky("first"), once(named("later"))]), json!({"id": longest})).await;
    host.settled(&id, "failed").await;
    assert_eq!(host.output(&retry(&host, &id).await).await, json!(["first", "later"]));
}

#[apply(on_each_store)]
async fn a_newer_version_must_fit_and_can_mend_the_handler_s_own_failure() {
    let host = Inside::rust().await;
    host.change_to(json!([named("a"), {"op": "fail"}])).await;
    let id = failed(&host, Value::Null).await;
    host.change_to(json!([named("other")])).await;
    host.change_to(json!([named("a"), named("b")])).await;
    assert_mentions(
        host.verb(&id, "retry", json!({"version": 3})).await.refused(409, "version-unfit"),
        &["version 3", "other"],
    );
    assert_mentions(host.verb(&id, "retry", json!({})).await.refused(409, "version-unfit"), &["would fail again"]);
    host.verb(&id, "retry", json!({"version": 9})).await.refused(404, "version-not-found");
    host.verb(&id, "retry?dry_run=true", json!({"version": 4})).await.has(204);
    assert_eq!(host.run(&id).await["retried_as"], json!(null));
    let new = host.verb(&id, "retry", json!({"version": 4})).await.expect(201)["id"].as_str().unwrap().to_owned();
    assert_eq!((host.output(&new).await, started_anew(&host, &new).await), (json!(["a", "b"]), json!(["b"])));
    assert_mentions(host.verb(&new, "retry", json!({})).await.refused(409, "run-not-failed"), &["fork"]);
}

#[apply(on_each_store)]
async fn two_hosts_that_retry_at_once_make_one_run_even_of_a_long_journal() {
    let host = Inside::rust().await;
    let large = json!({"op": "repeat", "times": 5, "ops": [{"op": "step", "size": 600_000}]});
    let ops = json!([{"op": "hook", "type": "h"}, large, {"op": "continue", "ops": [flaky("x"), wait("h")]}]);
    let id = failed(&host, ops).await;
    let slow = host.beside(false).await;
    let last_write = slow.store.hold_entry("run.retried");
    let (late, first) = tokio::join!(slow.verb(&id, "retry", json!({})), async {
        let _held = last_write.await;
        retry(&host, &id).await
    });
    assert_eq!(late.expect(200)["id"], json!(first));
    assert_eq!(host.numbers("SELECT count(*) FROM runs").await, [2]);
    assert_eq!(host.numbers("SELECT count(*) FROM hooks").await, [1]);
    host.parked(&first, 8).await;
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn a_retry_whose_commit_has_an_unknown_fate_can_be_repeated() {
    let host = Inside::new(Setup { poll_period: Some(Duration::from_millis(20)), ..Setup::default() }).await;
    for (fault, status) in [(Fault::BeforeCommit, 201), (Fault::AfterCommit, 200)] {
        let id = failed(&host, json!([flaky("x")])).await;
        let caller = host.beside(false).await;
        caller.store.fail(&[fault]);
        caller.verb(&id, "retry", json!({})).await.refused(503, "unavailable");
        let new = caller.verb(&id, "retry", json!({})).await.expect(status);
        assert_eq!(host.output(new["id"].as_str().unwrap()).await, json!(["x"]));
    }
    assert_eq!(host.list("/v1/runs").await.len(), 4);
}

#[apply(on_each_store)]
async fn a_fork_keeps_the_failures_that_it_has_copied_and_its_source_keeps_the_children() {
    let host = Inside::rust().await;
    let once = with(flaky("pay"), json!({"attempts": 1}));
    for (op, last_copied) in [(once, "step.failed"), (must(child("child", "kid", json!([flaky("x")]))), "child.ended")]
    {
        let source = failed(&host, json!([op])).await;
        let from = host.entry(&source, last_copied, 1).await["seq"].take();
        let fork =
            host.verb(&source, "fork", json!({"from": from})).await.expect(201)["id"].as_str().unwrap().to_owned();
        host.settled(&fork, "failed").await;
        let new = host.verb(&source, "retry", json!({"allow_repeat": true})).await.expect(201);
        host.verb(&fork, "retry", json!({})).await.refused(409, "version-unfit");
        host.output(new["id"].as_str().unwrap()).await;
    }
}

#[apply(on_each_store)]
async fn an_event_that_overtook_a_withdrawn_failure_still_wins_its_race() {
    let host = Inside::rust().await;
    let mock = Mock::new().await;
    host.deploy_probe(with(mock.allowed(), json!({"edition": 1}))).await;
    let failing = with(flaky("a"), json!({"first": [mock.held_fetch("a")]}));
    let id = host.start(json!([all(json!([failing, race(json!([mock.held("b", json!({})), wait("go")]))]))])).await;
    mock.is_holding(&["a", "b"]).await;
    host.send(&id, "go", 1).await;
    host.clock.advance(1);
    mock.let_through("a");
    host.entry(&id, "step.failed", 1).await;
    mock.let_through("b");
    host.settled(&id, "failed").await;
    assert_eq!(host.entry(&id, "event.consumed", 1).await["ahead_of"], 1);
    assert_eq!(host.output(&retry(&host, &id).await).await, json!([["a", {"index": 1, "result": {"payload": 1}}]]));
}
