use crate::support::*;

in_every_setup! {
    async fn a_handler_that_fails_ends_its_run(host) {
        let id = host.start(json!([step(1), {"op": "fail"}])).await;
        let run = host.settled(&id, "failed").await;
        assert_eq!(json!([run["error"]["code"], run["output"], run["ended_at"].is_string()]), json!(["failed", null, true]));
        assert_eq!(host.journal(&id).await.pop().unwrap()["error"], run["error"]);
    }

    async fn a_trap_in_handler_code_blocks_the_run_and_loses_nothing(host) {
        let id = host.start(json!([step(1), {"op": "print", "text": "about to"}, {"op": "trap"}])).await;
        assert_eq!(host.settled(&id, "blocked").await["ended_at"], Value::Null);
        assert_eq!(host.logs(&id).await[0], "about to");
        host.send(&id, "kept", 1).await;
        host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.refused(409, "run-not-ended");
    }

    async fn a_call_that_only_other_code_can_mend_blocks_the_run(host) {
        for (case, code) in [("bad-option", "invalid-option"), ("stray-request", "http-denied")] {
            assert_eq!(host.settled(&host.quirk(case, json!({})).await, "blocked").await["error"]["code"], code);
        }
    }

    async fn an_output_that_is_too_large_fails_the_run(host) {
        let id = host.start(json!([{"op": "repeat", "times": 2, "ops": [{"op": "step", "size": 600_000}]}])).await;
        assert_eq!(host.settled(&id, "failed").await["error"]["code"], "too-large");
    }

    async fn a_run_keeps_the_config_of_its_version(host) {
        let ops = |value| json!({"config": {"ops": json!([wait("go"), step(value)]).to_string()}});
        host.deploy_probe(ops("old")).await;
        let old = host.start(Value::Null).await;
        host.parked(&old, 1).await;
        host.deploy_probe(ops("new")).await;
        for (id, value) in [(old, "old"), (host.start(Value::Null).await, "new")] {
            host.send(&id, "go", 0).await;
            assert_eq!(host.output(&id).await[1], value);
        }
    }
}
