//! `expect`, which makes a request change nothing unless things are still as its caller saw them.

use crate::support::*;

fn assert_changed(reply: Reply, parts: &[&str]) {
    assert_mentions(reply.refused(409, "changed")["detail"].as_str().unwrap(), parts);
}

async fn put_throttle(host: &Api, concurrency: u32, updated_at: &Value) -> Reply {
    let body = json!({"concurrency": concurrency, "expect": {"updated_at": updated_at}});
    host.call("PUT", "/v1/throttles/api", body.to_string()).await
}

async fn current_version(host: &Api) -> Value {
    host.list("/v1/handlers").await[0]["version"].take()
}

#[apply(on_each_store)]
async fn a_verb_applies_only_to_a_run_in_the_expected_status() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go")])).await;
    for (verb, status) in [("pause", "waiting"), ("resume", "paused"), ("cancel", "waiting")] {
        let run = host.reaches(&id, status).await;
        let refused = host.verb(&id, verb, json!({"expect": {"status": "blocked"}})).await;
        assert_changed(refused, &[&format!("is now {status}, not blocked")]);
        assert_eq!(host.run(&id).await["last_seq"], run["last_seq"]);
        assert!(host.order(&id, verb, json!({"expect": {"status": status, "created_at": run["created_at"]}})).await);
    }
    // Without `expect`, this would be a repeat that succeeds.
    host.settled(&id, "cancelled").await;
    assert_changed(host.verb(&id, "cancel", json!({"expect": {"status": "waiting"}})).await, &["is now cancelled"]);
}

#[apply(on_each_store)]
async fn a_verb_is_refused_if_the_run_parks_or_blocks_just_before_its_write() {
    let host = Inside::rust().await;
    let outsider = host.beside(false).await;
    for (last, entry, status) in
        [(wait("go"), "wait.started", "waiting"), (json!({"op": "trap"}), "run.blocked", "blocked")]
    {
        // The request passes the gate, so the run is stored as running before it goes on.
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let id = host.start(json!([mock.held("first", json!({})), last])).await;
        mock.is_holding(&["first"]).await;
        let (stopping, cancelling) = (host.store.hold_entry(entry), outsider.store.hold_entry("control.requested"));
        let cancel = outsider.verb(&id, "cancel", json!({"force": true, "expect": {"status": "running"}}));
        let (reply, ()) = tokio::join!(cancel, async {
            let _cancelling = cancelling.await;
            mock.let_through("first");
            drop(stopping.await);
            host.reaches(&id, status).await;
        });
        assert_changed(reply, &[&format!("is now {status}")]);
        assert_eq!(host.run(&id).await["status"], status);
    }
}

#[apply(on_each_store)]
async fn nothing_reaches_a_later_run_that_has_the_same_id() {
    let host = Inside::rust().await;
    let outsider = host.beside(false).await;
    let ask = async || {
        host.start_with(json!([{"op": "wait", "type": "go", "prompt": "?"}]), json!({"id": "a"})).await;
        let created_at = host.parked("a", 1).await["created_at"].take();
        assert_eq!(host.list("/v1/inbox").await[0]["run_created_at"], created_at);
        json!({"expect": {"created_at": created_at}})
    };
    let answer = |expect: &Value| with(json!({"type": "go", "payload": 1, "wait": 1}), expect.clone());
    let first = ask().await;

    // The run is replaced after the event has passed its check.
    let sending = outsider.store.hold_entry("event.received");
    let (reply, second) = tokio::join!(outsider.offer("a", answer(&first)), async {
        let _sending = sending.await;
        host.order("a", "cancel", json!({"force": true})).await;
        host.call("DELETE", "/v1/runs/a", ()).await.has(204);
        host.clock.advance(1);
        ask().await
    });
    reply.refused(404, "run-not-found");

    let created_at = second["expect"]["created_at"].as_str().unwrap();
    assert_changed(host.offer("a", answer(&first)).await, &[created_at]);
    for verb in ["pause", "resume", "cancel"] {
        assert_changed(host.verb("a", verb, first.clone()).await, &[created_at]);
    }
    assert_eq!(host.kinds("a").await, json!(["run.created", "wait.started"]));
    host.offer("a", answer(&second)).await.has(201);
    assert_eq!(host.output("a").await, json!([{"payload": 1}]));
}

#[apply(on_each_store)]
async fn an_upgrade_and_a_rollback_need_the_expected_version() {
    let host = Inside::rust().await;
    let id = host.parked_on(json!([wait("go")]), 1).await;
    host.change_to(json!([wait("go"), step(1)])).await;
    let post = async |verb, version: u32| {
        host.post(&format!("/v1/handlers/probe/{verb}"), json!({"expect": {"version": version}})).await
    };
    for verb in ["upgrade", "rollback"] {
        assert_changed(post(verb, 2).await, &["is now 3, not 2"]);
    }
    assert_eq!((host.run(&id).await["version"].take(), current_version(&host).await), (json!(2), json!(3)));
    assert_eq!(post("upgrade", 3).await.expect(200)["moved"], json!([id]));
    assert_eq!(post("rollback", 3).await.expect(200)["version"], 2);
    // A repeat does not go back a second version.
    assert_changed(post("rollback", 3).await, &["is now 2, not 3"]);
}

#[apply(on_each_store)]
async fn a_rollback_does_not_undo_another_host_s_deploy() {
    let host = Inside::rust().await;
    host.change_to(json!([step(2)])).await;
    let other = host.beside(false).await;
    let writing = host.store.hold_call("set_current_version_if");
    let (reply, ()) =
        tokio::join!(host.post("/v1/handlers/probe/rollback", json!({"expect": {"version": 2}})), async {
            let _writing = writing.await;
            other.change_to(json!([step(3)])).await;
        });
    assert_changed(reply, &["is now 3, not 2"]);
    assert_eq!(current_version(&host).await, 3);
}

#[apply(on_each_store)]
async fn a_throttle_is_set_only_if_it_is_as_expected() {
    let host = Inside::rust().await;
    assert_changed(put_throttle(&host, 1, &json!("2027-01-01T00:00:00Z")).await, &["there is no throttle"]);
    let first = put_throttle(&host, 1, &Value::Null).await.expect(200)["updated_at"].take();
    assert_changed(put_throttle(&host, 2, &Value::Null).await, &["exists now", first.as_str().unwrap()]);

    // The clock stands still, so both writes and the one before them fall in the same millisecond.
    let writing = host.store.hold_call("put_throttle_if");
    let (loser, winner) = tokio::join!(put_throttle(&host, 3, &first), async {
        let _writing = writing.await;
        put_throttle(&host, 4, &first).await.expect(200)
    });
    assert_changed(loser, &[winner["updated_at"].as_str().unwrap()]);
    assert_eq!(column(&host.list("/v1/throttles").await, "concurrency"), json!([4]));
}

#[apply(on_each_store)]
async fn an_expectation_that_cannot_be_checked_is_refused() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go")])).await;
    let events = format!("/v1/runs/{id}/events");
    for (method, path, body, cause) in [
        ("POST", &*events, json!({"type": "go", "expect": {"status": "waiting"}}), "`expect.status`"),
        ("POST", &events, json!({"type": "go", "expect": {}, "start": {"handler": "probe"}}), "`start`"),
        ("POST", &events, json!({"type": "go", "expect": {"version": 1}}), "unknown field `version`"),
        ("POST", "/v1/handlers/probe/rollback", json!({"expect": {}}), "missing field `version`"),
        ("PUT", "/v1/throttles/api", json!({"concurrency": 1, "expect": {}}), "missing field `updated_at`"),
    ] {
        assert_mentions(host.call(method, path, body.to_string()).await.refused(400, "invalid-request"), &[cause]);
    }
}

#[apply(on_each_store)]
async fn only_the_expected_run_is_retried_or_forked() {
    let host = Inside::rust().await;
    let id = host.start(json!([{"op": "step", "fail": 1, "permanent": true, "on_failure": []}])).await;
    let created_at = host.settled(&id, "failed").await["created_at"].take();
    for (verb, body) in [("retry", json!({})), ("retry?dry_run=true", json!({})), ("fork", json!({"from": 1}))] {
        let another = with(body, json!({"expect": {"created_at": "2020-01-01T00:00:00Z"}}));
        assert_changed(host.verb(&id, verb, another).await, &["is now one created at"]);
    }
    assert_eq!(host.list("/v1/runs").await.len(), 1);
    for (verb, body) in [("retry", json!({})), ("fork", json!({"from": 1}))] {
        host.verb(&id, verb, with(body, json!({"expect": {"created_at": created_at}}))).await;
    }
    assert_eq!(host.list("/v1/runs").await.len(), 3);
}
