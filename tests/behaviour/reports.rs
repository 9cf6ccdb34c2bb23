use crate::support::*;

fn status(message: &str) -> Value {
    json!({"op": "status", "message": message})
}

fn usage(tokens: u32) -> Value {
    json!({"op": "usage", "usage": {"tokens": tokens}})
}

in_every_setup! {
    async fn reports_and_messages_are_written_once_however_often_the_handler_replays(host) {
        let flaky = json!({"op": "step", "usage": {"tokens": 10, "cost": 0.25}, "fail": 1, "delay_ms": 0, "value": "paid"});
        let round = json!([status("a"), status("b"), usage(1), publish("news", 7), flaky, usage(2), wait("go")]);
        let id = host.start(json!([{"op": "repeat", "times": 2, "ops": round}, usage(100)])).await;
        for wait in [3, 6] {
            host.parked(&id, wait).await;
            host.send(&id, "go", 0).await;
        }
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["usage"], run["message"]]), json!([{"tokens": 146.0, "cost": 1.0}, "b"]));
        assert_eq!(column(&host.entries(&id, "status.reported").await, "message"), json!(["a", "b", "a", "b"]));
        assert_eq!(column(&host.entries(&id, "message.published").await, "payload"), json!([7, 7]));
        let steps = host.list(&format!("/v1/runs/{id}/steps?limit=1")).await;
        assert_eq!(column(&steps, "operation"), json!([2, 5]));
        assert_eq!(json!([steps[1]["attempts"], steps[1]["usage"], steps[1]["result"]]), json!([2, {"tokens": 20.0, "cost": 0.5}, "paid"]));
    }

    async fn reports_show_while_their_step_is_open(host) {
        let first = json!([status("copying"), {"op": "progress", "name": "rows", "current": 3, "total": 9}]);
        let id = host.start(json!([{"op": "step", "first": first, "usage": {"rows": 3}, "work_ms": 200_000}])).await;
        let run = until("the reports show", async || Some(host.run(&id).await).filter(|run| run["usage"]["rows"] == 3.0)).await;
        let progress = json!({"stage": "rows", "current": 3, "total": 9});
        assert_eq!(json!([run["status"], run["message"], run["progress"]]), json!(["running", "copying", progress]));
    }

    async fn the_last_of_a_flood_shows_although_no_more_come(host) {
        let first = json!([{"op": "repeat", "times": 150, "ops": [status("again")]}, status("last")]);
        let id = host.start(json!([{"op": "step", "first": first, "work_ms": 200_000, "timeout_ms": 1_000_000_000}])).await;
        until("it shows", async || {
            host.clock.advance(10);
            (host.run(&id).await["message"] == "last").then_some(())
        }).await;
    }

    async fn a_bad_report_is_an_error_at_the_call(host) {
        let large = json!({"op": "step", "emit": ["x".repeat(70_000)]});
        let ops = json!([{"op": "progress", "current": 3, "total": 2}, {"op": "usage", "usage": {"tokens": -1}}, large, publish("", 1)]);
        let errors = column(host.probe(ops).await.as_array().unwrap(), "error");
        assert_eq!(errors, json!(["invalid-option", "invalid-option", "too-large", "invalid-name"]));
    }

    async fn a_flood_of_reports_is_bounded_and_loses_no_usage(host) {
        let flood = json!({"op": "repeat", "times": 500, "ops": [status("again"), usage(1)]});
        let metrics: Value = (0..150).map(|number| (format!("m{number}"), json!(1))).collect();
        let ops = json!([flood, {"op": "step", "first": [flood, status("last")]}, {"op": "usage", "usage": metrics}]);
        let run = host.settled(&host.start(ops).await, "completed").await;
        assert_eq!(json!([run["usage"]["tokens"], run["usage"]["other"], run["message"]]), json!([1000.0, 51.0, "last"]));
        assert!(run["last_seq"].as_u64().unwrap() < 400, "{}", run["last_seq"]);
    }

    async fn a_run_over_its_budget_pauses_and_goes_on_with_a_higher_one(host) {
        let ops = json!([{"op": "repeat", "times": 4, "ops": [{"op": "step", "usage": {"tokens": 5}}]}]);
        let id = host.start_with(ops, json!({"budget": {"tokens": 10, "cost": 1}})).await;
        let run = host.reaches(&id, "paused").await;
        assert_eq!(json!([run["usage"], run["pause_reason"]]), json!([{"tokens": 15.0}, r#"it has used 15 of "tokens", and its budget is 10"#]));
        host.verb(&id, "resume", json!({"budget": {"tokens": -1}})).await.refused(422, "invalid-option");
        host.order(&id, "resume", json!({})).await;
        host.entry(&id, "run.paused", 2).await;
        host.order(&id, "resume", json!({"budget": {"tokens": 100}})).await;
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["usage"], run["budget"]]), json!([{"tokens": 20.0}, {"tokens": 100.0, "cost": 1.0}]));
    }

    async fn each_body_of_a_wave_has_its_own_usage_and_chunks(host) {
        let body = |tokens, fail| json!({"op": "step", "usage": {"tokens": tokens}, "emit": ["a", "b"], "fail": fail, "delay_ms": 0});
        let id = host.start(json!([wait("go"), {"op": "all", "ops": [body(1, 0), body(4, 1)]}])).await;
        let mut stream = host.stream(&id).await;
        host.send(&id, "go", 0).await;
        let seen = stream.until("run.completed").await;
        let of_third = seen.iter().filter(|seen| seen["operation"] == 3 && seen["kind"] != "usage.reported");
        let told: Vec<_> = of_third.map(|seen| format!("{} {}{}", seen["kind"].as_str().unwrap(), seen["attempt"], seen["chunk"].as_str().unwrap_or(""))).collect();
        let expected = "step.started 1, chunk 1a, chunk 1b, step.retrying 1, step.started 2, chunk 2a, chunk 2b, step.completed 2";
        assert_eq!(told.join(", "), expected);
        assert_eq!(column(&host.list(&format!("/v1/runs/{id}/steps")).await, "usage"), json!([{"tokens": 1.0}, {"tokens": 8.0}]));
    }
}
