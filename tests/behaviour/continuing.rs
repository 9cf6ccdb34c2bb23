use crate::support::*;

fn then(ops: Value) -> Value {
    json!({"op": "continue", "ops": ops})
}

in_every_setup! {
    async fn events_hooks_children_usage_and_numbers_carry_on(host) {
        let spends = json!({"op": "step", "usage": {"tokens": 2}});
        let second = json!([spends, wait("note"), wait("hooked"), {"op": "await-child", "run": "c"}]);
        let first = json!([spends, {"op": "hook", "type": "hooked"}, child("start-child", "c", json!([wait("go")])), wait("note"), then(second)]);
        let id = host.start(first).await;
        host.parked(&id, 4).await;
        host.order(&id, "pause", json!({})).await;
        host.send(&id, "note", 1).await;
        host.send(&id, "note", 2).await;
        host.order(&id, "resume", json!({})).await;
        host.parked(&id, 7).await;
        let url = host.entry(&id, "hook.created", 1).await["url"].take();
        host.post(url.as_str().unwrap(), "hello").await.expect(202);
        host.send("c", "go", 3).await;
        let run = host.settled(&id, "completed").await;
        let output = &run["output"];
        assert_eq!(json!([output[1], output[2]["payload"]["body"], output[3]]), json!([{"payload": 2}, "hello", [{"payload": 3}]]));
        assert_eq!(run["usage"], json!({"tokens": 4.0}));
        assert!(host.entry(&id, "run.continued", 1).await.get("seed").is_none());
    }

    async fn a_run_continues_on_its_own_version_or_on_the_latest(host) {
        let ops = json!([wait("go"), then(json!([wait("go"), {"op": "continue", "latest_version": true}]))]);
        let id = host.parked_on(ops, 1).await;
        host.change_to(json!([step("new")])).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.parked(&id, 2).await["version"], 2);
        host.send(&id, "go", 0).await;
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["version"], run["output"]]), json!([3, ["new"]]));
    }

    async fn continuing_is_refused_in_a_body_and_in_clean_up(host) {
        let id = host.start(json!([{"op": "step", "do": then(json!([])), "attempts": 1}, wait("go"), then(json!([]))])).await;
        host.parked(&id, 2).await;
        host.order(&id, "cancel", json!({})).await;
        assert_eq!(errors(&host.settled(&id, "cancelled").await["output"]), json!(["in-body", "cancelled", "cancelled"]));
    }
}
