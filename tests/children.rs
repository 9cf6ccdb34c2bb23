//! Runs that act on each other, against faults and races. `behaviour/` has what a handler sees of that.

use crate::support::*;

#[apply(on_each_store)]
async fn a_start_or_a_send_whose_commit_fails_takes_effect_once() {
    for fault in [Fault::BeforeCommit, Fault::AfterCommit] {
        let host = Inside::rust().await;
        let start = json!({"op": "start-child", "handler": "probe", "input": []});
        host.start_with(json!([wait("done"), {"op": "take", "type": "note"}]), json!({"id": "to"})).await;
        let id = host
            .start(json!([wait("go"), start, wait("go"), {"op": "send", "run": "to", "type": "note", "payload": 1}]))
            .await;
        for (wait, kind) in [(1, "child.started"), (3, "event.sent")] {
            host.parked(&id, wait).await;
            let held = host.store.hold_entry(kind);
            host.send_ahead(&id, "go", 0).await;
            let held = held.await;
            host.store.fail(&[fault]);
            drop(held);
            host.entry(&id, "child.ended", 1).await;
        }
        host.output(&id).await;
        host.send("to", "done", 0).await;
        assert_eq!(
            (host.output("to").await[1].take(), host.list(&format!("/v1/runs?parent={id}")).await.len()),
            (json!([1]), 1)
        );
    }
}

#[apply(on_each_store)]
async fn a_run_that_was_forced_to_end_starts_no_child() {
    let host = Inside::rust().await;
    let (other, held) = (host.beside(false).await, host.store.hold_entry("child.started"));
    let id = host.start(json!([child("child", "c", json!([]))])).await;
    let held = held.await;
    other.order(&id, "cancel", json!({"force": true})).await;
    drop(held);
    host.host.stop().await;
    assert_eq!(column(&other.list("/v1/runs").await, "id"), json!([id]));
}

#[apply(on_each_store)]
async fn a_childs_end_reaches_its_parent_although_no_host_saw_it_and_it_was_deleted() {
    let host = Inside::rust().await;
    let ops = ["kept", "deleted"].map(|id| child("child", id, json!([wait("go")])));
    let id = host.start(json!([{"op": "all", "ops": ops}])).await;
    host.parked(&id, 4).await;
    host.host.stop().await;
    let idle = host.beside(false).await;
    for child in ["kept", "deleted"] {
        idle.order(child, "cancel", json!({"force": true})).await;
    }
    idle.call("DELETE", "/v1/runs/deleted", ()).await.expect(204);
    assert_eq!(errors(&host.beside(true).await.output(&id).await[0]), json!(["child-cancelled", "child-cancelled"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn children_start_and_return_once_across_sigkills() {
    let folder = Folder::new();
    let mut host = folder.serve_probe(&[]).await;
    let ops: Vec<_> =
        (0..300).map(|number| json!({"op": "child", "handler": "probe", "input": [step(number)]})).collect();
    host.start_with(json!([{"op": "map", "limit": 5, "ops": ops}]), json!({"id": "p"})).await;
    for entries in [100, 300, 500, 700] {
        until("the parent goes on", async || (host.run("p").await["last_seq"].as_u64() > Some(entries)).then_some(()))
            .await;
        host.sigkill().await;
        host = folder.serve(&[]).await;
    }
    assert_eq!(host.output("p").await[0], (0..300).map(|number| json!([number])).collect::<Value>());
    assert_eq!((host.list("/v1/runs?parent=p").await.len(), host.entries("p", "child.ended").await.len()), (300, 300));
}

parked_and_evicted! {
    async fn a_childs_usage_takes_its_parent_over_its_budget(host) {
        let spends = child("child", "c", json!([{"op": "usage", "usage": {"tokens": 6}}]));
        let id = host.start_with(json!([{"op": "usage", "usage": {"tokens": 6}}, spends, step(1)]), json!({"budget": {"tokens": 10}})).await;
        assert_eq!(host.reaches(&id, "paused").await["usage"], json!({"tokens": 12.0}));
        assert_eq!(host.entries(&id, "step.started").await, [] as [Value; 0]);
    }

    async fn children_nest_32_deep_in_a_pool_that_holds_fewer(host) {
        host.change_to(json!([{"op": "child", "handler": "probe"}])).await;
        let output = host.probe(Value::Null).await;
        assert_eq!(output.pointer(&format!("{}/error", "/0".repeat(33))), Some(&json!("resource-limit")));
    }

    async fn a_blocked_child_gets_its_parents_cancel_when_it_is_resumed(host) {
        let stuck = json!({"op": "step", "fail": 1, "attempts": 1, "on_exhausted": "block"});
        let id = host.start(json!([child("child", "c", json!([stuck]))])).await;
        host.reaches("c", "blocked").await;
        host.order(&id, "cancel", json!({"force": true})).await;
        host.entry("c", "control.requested", 1).await;
        host.order("c", "resume", json!({})).await;
        assert_eq!(errors(&host.reaches("c", "cancelled").await["output"]), json!(["cancelled"]));
    }

    async fn a_fork_has_its_sources_outcomes_but_not_its_open_children(host) {
        let awaits = |run| json!({"op": "await-child", "run": run});
        let ops = json!([child("child", "done", json!([])), child("child", "open", json!([wait("go")])), awaits("done")]);
        let id = host.start(ops).await;
        let entries = host.parked(&id, 4).await["last_seq"].take();
        let fork = host.verb(&id, "fork", json!({"from": entries})).await.expect(201);
        let output = host.output(fork["id"].as_str().unwrap()).await;
        assert_eq!(json!([output[0], output[1]["error"], output[2]]), json!([[], "run-not-found", []]));
        host.send("open", "go", 0).await;
        assert_eq!(host.output(&id).await[1], json!([{"payload": 0}]));
    }

    async fn no_event_is_lost_while_a_run_continues_as_new(host) {
        host.change_to(json!([wait("n"), wait("n"), {"op": "continue"}])).await;
        let id = host.start(Value::Null).await;
        for number in 0..200 {
            host.send(&id, "n", number).await;
        }
        host.parked(&id, 201).await;
        let consumed = host.entries(&id, "event.consumed").await;
        assert_eq!(consumed.iter().map(|entry| entry["events"][0]["payload"].clone()).collect::<Value>(), (0..200).collect::<Value>());
    }

    async fn a_run_that_only_ever_continues_can_be_paused_and_cancelled(host) {
        host.change_to(json!([{"op": "continue"}])).await;
        let id = host.start(Value::Null).await;
        host.order(&id, "pause", json!({})).await;
        host.reaches(&id, "paused").await;
        host.order(&id, "cancel", json!({})).await;
        host.settled(&id, "cancelled").await;
    }

    async fn awaiting_another_child_is_a_divergence(host) {
        let ops = |awaited| json!([child("start-child", "a", json!([wait("go")])), {"op": "await-child", "run": awaited}]);
        let id = host.parked_on(ops("a"), 2).await;
        host.change_to(ops("b")).await;
        assert_mentions(host.upgrade(json!({"runs": [id]})).await["kept"][0]["reason"].as_str().unwrap(), &[r#"for "a""#, r#"for "b""#]);
    }

    async fn a_cancel_that_was_not_yet_observed_carries_on(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let id = host.start(json!([mock.step("/held", json!({})), {"op": "continue", "ops": [step(1), step(2)]}])).await;
        mock.has_seen(1).await;
        host.order(&id, "cancel", json!({})).await;
        mock.release();
        assert_eq!(errors(&host.settled(&id, "cancelled").await["output"]), json!(["cancelled", null]));
    }

    async fn a_run_that_has_continued_is_upgraded_forked_and_replayed_from_there(host) {
        let id = host.parked_on(json!([named("old"), {"op": "continue", "ops": [child("child", "c", json!([])), wait("go")]}]), 4).await;
        host.change_to(json!([named("new")])).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        let fork = host.verb(&id, "fork", json!({"from": host.run(&id).await["last_seq"]})).await.expect(201);
        for id in [&id, fork["id"].as_str().unwrap()] {
            host.send(id, "go", 1).await;
            assert_eq!(host.output(id).await, json!([[], {"payload": 1}]));
        }
        let mut file = std::fs::File::create(host.folder.path().join("run.tar.gz")).unwrap();
        std::io::copy(&mut host.host.export(&id).await.unwrap(), &mut file).unwrap();
        assert_eq!(host.folder.run(&["replay", "run.tar.gz", "--json"]).await.json()["output"], json!([[], {"payload": 1}]));
    }
}

#[apply(on_each_store)]
async fn two_runs_that_flood_each_other_both_finish() {
    let host = Inside::rust().await;
    for (id, other) in [("a", "b"), ("b", "a")] {
        let round = json!([{"op": "send", "run": other, "type": "n"}, {"op": "take", "type": "none"}]);
        let ops = json!([wait("go"), {"op": "repeat", "times": 200, "ops": round}, {"op": "repeat", "times": 200, "ops": [wait("n")]}]);
        host.start_with(ops, json!({"id": id})).await;
    }
    tokio::join!(host.send("a", "go", 0), host.send("b", "go", 0));
    for id in ["a", "b"] {
        assert_eq!(host.output(id).await[2].as_array().unwrap().len(), 200);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn show_draws_the_tree() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let ops = json!([
        child("child", "a", json!([child("child", "a1", json!([{"op": "fail"}]))])),
        child("child", "b", json!([]))
    ]);
    host.output(&host.start_with(ops, json!({"id": "p"})).await).await;
    let tree =
        "p  probe  completed\n├─ a  probe  completed\n│  └─ a1  probe  failed (failed)\n└─ b  probe  completed\n";
    assert_mentions(folder.run(&["show", "p"]).await.ok(), &[tree]);
}
