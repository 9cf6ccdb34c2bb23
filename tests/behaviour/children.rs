use crate::support::*;

fn on(op: &str, run: &str) -> Value {
    json!({"op": op, "run": run})
}

in_every_setup! {
    async fn a_parent_gets_each_childs_output_or_failure_and_its_usage(host) {
        let spends = json!({"op": "step", "usage": {"tokens": 4}, "value": 1});
        let unnamed = json!({"op": "child", "handler": "probe", "input": [{"op": "parent"}, spends]});
        let all = json!({"op": "all", "ops": [unnamed, child("child", "b", json!([spends, {"op": "fail"}]))]});
        host.start_with(json!([all, on("await-child", "b"), wait("go")]), json!({"id": "p"})).await;
        host.parked("p", 6).await;
        host.call("DELETE", "/v1/runs/b", ()).await.expect(204);
        host.send("p", "go", 0).await;
        let (run, failure) = (host.settled("p", "completed").await, json!({"error": "failed", "message": "the probe was told to fail"}));
        assert_eq!(run["output"], json!([[["p", 1], failure], failure, {"payload": 0}]));
        assert_eq!((&run["usage"], column(&host.list("/v1/runs?parent=p").await, "parent")), (&json!({"tokens": 8.0}), json!(["p"])));
    }

    async fn what_cannot_be_done_to_another_run_is_a_failure_that_replays(host) {
        host.start_with(json!([]), json!({"id": "stranger"})).await;
        host.output("stranger").await;
        let send = |run| json!({"op": "send", "run": run, "type": "t"});
        let twins = json!({"op": "all", "ops": vec![child("start-child", "twin", json!([])); 2]});
        let ops = json!([
            {"op": "child", "handler": "nobody"}, child("child", "stranger", json!([])), child("child", "", json!([])),
            on("await-child", "stranger"), on("cancel-child", "stranger"), send("stranger"), send("nobody"), twins, wait("go"),
        ]);
        let id = host.start(ops).await;
        host.parked(&id, 10).await;
        host.deploy("nobody", "probe-rust", json!({})).await;
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        let codes = ["handler-not-found", "run-conflict", "invalid-name", "run-not-found", "run-not-found", "run-ended", "run-not-found"];
        assert_eq!(errors(&output).as_array().unwrap()[..7], codes);
        assert_eq!(json!([output[7][0], output[7][1]["error"]]), json!(["twin", "run-conflict"]));
    }

    async fn a_child_is_cancelled_by_its_parents_call_cancel_or_end_unless_it_is_detached(host) {
        let waits = |how, id| child(how, id, json!([wait("go")]));
        let free = with(waits("start-child", "free"), json!({"detached": true}));
        let ops = json!([
            waits("start-child", "called"), on("cancel-child", "called"), on("await-child", "called"), free,
            waits("child", "awaited"), waits("start-child", "undo"), wait("go"),
        ]);
        let id = host.start(ops).await;
        host.reaches("awaited", "waiting").await;
        host.order(&id, "cancel", json!({})).await;
        assert_eq!(host.settled("awaited", "cancelled").await["cleaned_up"], true);
        host.reaches("undo", "waiting").await;
        host.send(&id, "go", 0).await;
        let output = host.settled(&id, "cancelled").await["output"].take();
        assert_eq!(errors(&output), json!([null, null, "child-cancelled", null, "cancelled", null, null]));
        host.settled("undo", "cancelled").await;
        host.send("free", "go", 0).await;
        host.output("free").await;
        host.journal(&id).await;
    }

    async fn map_keeps_to_its_limit_and_its_order(host) {
        let ops = ["a", "b", "c"].map(|id| child("child", id, json!([wait("go")])));
        let id = host.start(json!([{"op": "map", "limit": 2, "ops": ops}])).await;
        tokio::join!(host.reaches("a", "waiting"), host.reaches("b", "waiting"), host.parked(&id, 4));
        host.get("/v1/runs/c").await.refused(404, "run-not-found");
        for child in ["b", "c", "a"] {
            host.reaches(child, "waiting").await;
            host.send(child, "go", child).await;
        }
        assert_eq!(host.output(&id).await, json!([(["a", "b", "c"].map(|id| json!([{"payload": id}])))]));
    }

    async fn a_child_that_loses_a_race_can_still_be_awaited(host) {
        let race = json!({"op": "race", "ops": [child("child", "slow", json!([wait("go")])), wait("first")]});
        let id = host.start(json!([race, on("await-child", "slow")])).await;
        assert_eq!(host.parked(&id, 3).await["waiting_on"][1]["child"], "slow");
        host.send(&id, "first", 1).await;
        assert_eq!(host.parked(&id, 4).await["waiting_on"].as_array().unwrap().len(), 1);
        host.send("slow", "go", 2).await;
        assert_eq!(host.output(&id).await, json!([{"index": 1, "result": {"payload": 1}}, [{"payload": 2}]]));
    }
}
