//! The state that a run publishes.

use crate::support::*;

fn set(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "state", "key": key, "value": value.into()})
}

fn get(run: &str) -> Value {
    json!({"op": "get_state", "run": run})
}

in_every_setup! {
    async fn state_is_written_once_carries_over_continuing_and_outlasts_the_run(host) {
        let next = json!({"op": "continue", "ops": [wait("go"), set("cart", Value::Null), set("paid", false)]});
        let ops = json!([set("plan", "free"), set("plan", "pro"), set("cart", json!([{"item": null}])), wait("go"), next]);
        let id = host.start(ops).await;
        for operation in [1, 2] {
            host.parked(&id, operation).await;
            assert_eq!(host.state(&id).await, json!({"plan": "pro", "cart": [{"item": null}]}));
            host.send(&id, "go", 0).await;
        }
        host.output(&id).await;
        assert_eq!(host.state(&id).await, json!({"plan": "pro", "paid": false}));
        assert_eq!(host.entries(&id, "state.set").await.len(), 4);
        host.is_consistent().await;
    }

    async fn bad_state_is_refused_at_the_call(host) {
        let in_body = json!({"op": "step", "do": set("a", 1), "attempts": 1});
        let id = host.start(json!([set("", 1), set("large", "x".repeat(256 * 1024)), in_body, set("fine", 1), wait("go")])).await;
        host.parked(&id, 2).await;
        host.send(&id, "go", 0).await;
        assert_eq!(errors(&host.output(&id).await), json!(["invalid-name", "too-large", "in-body", null, null]));
        assert_eq!(host.state(&id).await, json!({"fine": 1}));
    }

    async fn a_run_reads_another_s_state_and_replay_gives_what_it_read(host) {
        host.start_with(json!([set("plan", "free"), wait("go"), set("plan", "pro")]), json!({"id": "account"})).await;
        host.parked("account", 1).await;
        let id = host.start(json!([get("account"), wait("go"), get("account"), get("nobody")])).await;
        host.parked(&id, 2).await;
        host.send("account", "go", 0).await;
        host.output("account").await;
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        assert_eq!(json!([output[0], output[2], output[3]["error"]]), json!([{"plan": "free"}, {"plan": "pro"}, "run-not-found"]));
    }
}
