//! What a retry does with the children of a run, and with the ids by which handlers know each other.

use super::*;

fn awaiting(id: &str) -> Value {
    must(json!({"op": "await-child", "run": id}))
}

async fn retried_as(host: &Api, id: &str) -> Option<String> {
    host.run(id).await["retried_as"].as_str().map(String::from)
}

in_every_setup! {
    async fn the_child_that_failed_it_is_retried_with_it_at_any_depth(host) {
        let middle = json!([named("kept"), must(child("child", "leaf", json!([flaky("x")])))]);
        let id = failed(&host, json!([must(child("child", "middle", middle))])).await;
        let new = retry(&host, &id).await;
        assert_eq!(host.output(&new).await, json!([["kept", ["x"]]]));
        assert_eq!(host.entry(&new, "run.retried", 1).await.get("children"), None);
        let (middle, leaf) = (retried_as(&host, "middle").await.unwrap(), retried_as(&host, "leaf").await.unwrap());
        assert_eq!([host.run(&middle).await["parent"].take(), host.run(&leaf).await["parent"].take()], [new, middle]);
        assert_eq!(host.verb("leaf", "retry", json!({})).await.expect(200)["id"], json!(leaf));
        host.is_consistent().await;
    }
}

parked_and_evicted! {
    async fn each_child_goes_on_as_the_handler_would_have_found_it(host) {
        let detached = |id, ops| with(child("start-child", id, ops), json!({"detached": true}));
        let greeting = json!({"op": "send", "run": "cut-off", "type": "go", "payload": "hello"});
        let first = failed(&host, json!([
            flaky("so-that-the-old-run-is-a-retry-and-can-be-deleted"),
            child("start-child", "done", json!([step(1)])),
            child("start-child", "cut-off", json!([must(wait("go"))])),
            child("start-child", "broken", json!([flaky("y")])),
            detached("open", json!([wait("go")])),
            detached("ends-later", json!([wait("go")])),
            wait("go"),
            flaky("x"),
            must(greeting),
            all(json!(["done", "cut-off", "broken", "open", "ends-later"].map(awaiting))),
        ])).await;
        let id = retry(&host, &first).await;
        host.entry(&id, "child.ended", 2).await;
        host.parked("cut-off", 1).await;
        host.send(&id, "go", 0).await;
        host.settled(&id, "failed").await;
        host.send("ends-later", "go", 5).await;
        host.output("ends-later").await;

        let new = retry(&host, &id).await;
        for (child, is_retried) in [("done", false), ("cut-off", true), ("broken", true), ("open", false), ("ends-later", false)] {
            assert_eq!(retried_as(&host, child).await.is_some(), is_retried, "{child}");
        }
        // Nothing of the retry may depend on the old run.
        host.call("DELETE", &format!("/v1/runs/{id}"), "").await.has(204);
        host.send("open", "go", 4).await;
        let outputs = json!([[1], [{"payload": "hello"}], ["y"], [{"payload": 4}], [{"payload": 5}]]);
        assert_eq!(host.output(&new).await[9], outputs);
        host.is_consistent().await;
    }

    async fn a_child_that_was_retried_by_itself_is_not_retried_again(host) {
        let id = failed(&host, json!([must(child("child", "only", json!([flaky("x"), wait("go")])))])).await;
        let child = retry(&host, "only").await;
        let new = retry(&host, &id).await;
        host.send(&child, "go", 1).await;
        assert_eq!(host.output(&new).await, json!([["x", {"payload": 1}]]));
        assert_eq!((host.list("/v1/runs").await.len(), host.run(&child).await["parent"].take()), (4, json!(new)));
    }

    async fn a_child_that_has_cleaned_up_stops_the_whole_retry(host) {
        let careful = json!([with(wait("go"), json!({"on_failure": [named("release")]}))]);
        let ops = json!([child("start-child", "careful", careful), wait("go"), must(child("child", "broken", json!([flaky("x")])))]);
        let id = host.start(ops).await;
        host.entry(&id, "child.started", 1).await;
        host.parked("careful", 1).await;
        host.send(&id, "go", 0).await;
        host.settled(&id, "failed").await;
        let problem = host.verb(&id, "retry", json!({})).await.refused(409, "acted-after-failure");
        assert_mentions(problem["detail"].as_str().unwrap(), &[r#"in the child "careful": after it was cancelled"#, "release"]);
        assert_eq!(host.list("/v1/runs").await.len(), 3);
    }
}

#[apply(on_each_store)]
async fn the_first_id_reaches_the_latest_retry_and_stays_taken_until_that_is_deleted() {
    let host = Inside::rust().await;
    let delete = async |id: &str| host.call("DELETE", &format!("/v1/runs/{id}"), "").await;
    let send = |payload: u32| json!([{"op": "send", "run": "first", "type": "a", "payload": payload}]);
    host.start_with(json!([flaky("x"), wait("a"), flaky("y"), wait("a")]), json!({"id": "first"})).await;
    host.settled("first", "failed").await;
    let second = retry(&host, "first").await;
    assert_mentions(&delete("first").await.refused(409, "run-conflict")["detail"], &[&second, "wait for its end"]);
    assert_eq!(host.probe(send(1)).await, json!([null]));
    host.settled(&second, "failed").await;
    assert_mentions(&delete("first").await.refused(409, "run-conflict")["detail"], &[&second, "; delete the retry"]);

    let third = retry(&host, &second).await;
    delete(&second).await.has(204);
    assert_eq!(host.probe(send(2)).await, json!([null]));
    assert_eq!(host.output(&third).await, json!(["x", {"payload": 1}, "y", {"payload": 2}]));
    assert_mentions(&delete("first").await.refused(409, "run-conflict")["detail"], &[&third]);
    delete(&third).await.has(204);
    delete("first").await.has(204);
}

#[apply(on_each_store)]
async fn a_delete_that_a_retry_overtakes_is_refused() {
    let host = Inside::rust().await;
    let id = failed(&host, json!([flaky("x")])).await;
    let (slow, path) = (host.beside(false).await, format!("/v1/runs/{id}"));
    let sizing = slow.store.hold_call("segments");
    let (deleted, _) = tokio::join!(slow.call("DELETE", &path, ""), async {
        let _held = sizing.await;
        retry(&host, &id).await
    });
    deleted.refused(409, "run-conflict");
}

#[apply(on_each_store)]
async fn the_latest_version_also_mends_a_child() {
    let host = Inside::rust().await;
    host.change_to(json!([{"op": "fail"}])).await;
    let id = failed(&host, json!([must(child("child", "kid", Value::Null))])).await;
    host.change_to(json!([step(1)])).await;
    let problem = host.verb(&id, "retry", json!({"version": 3})).await.refused(409, "version-unfit");
    assert_mentions(problem["detail"].as_str().unwrap(), &[r#"in the child "kid""#, "--to current"]);
    let new = host.verb(&id, "retry", json!({"latest_version": true})).await.expect(201);
    assert_eq!(host.output(new["id"].as_str().unwrap()).await, json!([[1]]));
}

#[apply(on_each_store)]
async fn a_retry_s_child_knows_its_parent_by_the_first_id() {
    let host = Inside::rust().await;
    let id = failed(&host, json!([flaky("x"), child("child", "kid", json!([{"op": "parent"}]))])).await;
    let new = retry(&host, &id).await;
    assert_eq!(host.output(&new).await, json!(["x", [id]]));
    assert_eq!(host.run("kid").await["parent"], json!(new));
}

#[apply(on_each_store)]
async fn a_grandchild_whose_cancel_its_parent_has_awaited_is_retried() {
    let host = Inside::rust().await;
    let patient = with(wait("go"), json!({"on_failure": [awaiting("leaf")]}));
    let middle = json!([child("start-child", "leaf", json!([must(wait("go"))])), patient, awaiting("leaf")]);
    let id =
        host.start(json!([child("start-child", "middle", middle), wait("go"), flaky("x"), awaiting("middle")])).await;
    host.entry(&id, "child.started", 1).await;
    host.parked("middle", 2).await;
    host.parked("leaf", 1).await;
    host.send(&id, "go", 0).await;
    host.settled(&id, "failed").await;
    let new = retry(&host, &id).await;
    for child in ["middle", "leaf"] {
        host.send(&retried_as(&host, child).await.expect(child), "go", 1).await;
    }
    assert_eq!(host.output(&new).await[3][2], json!([{"payload": 1}]));
}

#[apply(on_each_store)]
async fn a_run_that_took_the_id_of_a_deleted_child_is_not_taken_for_it() {
    let host = Inside::rust().await;
    let parent_of = |id| json!([must(child("child", id, json!([flaky("x")])))]);
    for id in ["started", "forked", "child-of-another"] {
        let parent = failed(&host, parent_of(id)).await;
        let copy = host.verb(id, "fork", json!({"from": 1})).await.expect(201)["id"].as_str().unwrap().to_owned();
        host.call("DELETE", &format!("/v1/runs/{id}"), "").await.has(204);
        match id {
            "started" => drop(host.start_with(json!([flaky("x")]), json!({"id": id})).await),
            "forked" => host.verb(&copy, "fork", json!({"from": 1, "id": id})).await.has(201),
            _ => drop(failed(&host, parent_of(id)).await),
        }
        host.settled(id, "failed").await;
        host.output(&retry(&host, id).await).await;
        assert_mentions(&host.verb(&parent, "retry", json!({})).await.refused(410, "expired")["detail"], &[id]);
    }
}
