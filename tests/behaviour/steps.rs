use crate::support::*;

in_every_setup! {
    async fn a_finished_step_never_runs_again(host) {
        let id = host.start(json!([step("a"), wait("go"), step("b"), wait("go")])).await;
        for operation in [2, 4] {
            host.parked(&id, operation).await;
            host.send(&id, "go", operation).await;
        }
        assert_eq!(host.output(&id).await, json!(["a", {"payload": 2}, "b", {"payload": 4}]));
        assert_eq!(column(&host.entries(&id, "step.started").await, "operation"), json!([1, 3]));
    }

    async fn a_failed_attempt_is_retried_after_its_back_off(host) {
        let id = host.start(json!([{"op": "step", "value": 1, "fail": 2}])).await;
        for (attempt, delay) in [(1, 1000), (2, 2000)] {
            let due = millis(&host.entry(&id, "step.retrying", attempt).await["retry_at"]);
            assert!((delay..=delay * 6 / 5).contains(&(due - host.clock.millis())));
            assert_eq!(host.parked(&id, 1).await["waiting_on"][0]["kind"], "retry");
            host.clock.advance(due - host.clock.millis());
        }
        assert_eq!(host.output(&id).await, json!([1]));
        assert_eq!(column(&host.entries(&id, "step.started").await, "attempt"), json!([1, 2, 3]));
    }

    async fn out_of_attempts_the_handler_gets_the_failure(host) {
        let output = host.probe(json!([{"op": "step", "fail": 9, "delay_ms": 0}, step(2)])).await;
        assert_eq!(output, json!([{"error": "failed", "message": "attempt 5 was told to fail"}, 2]));
    }

    async fn a_permanent_failure_is_not_retried(host) {
        let output = host.probe(json!([{"op": "step", "fail": 9, "permanent": true}])).await;
        assert_eq!(output[0]["message"], "attempt 1 was told to fail");
    }

    async fn a_result_that_is_too_large_fails_the_step_for_good(host) {
        let largest = json!({"op": "race", "ops": [{"op": "step", "size": MIB - 2}]});
        let id = host.start(json!([{"op": "step", "size": MIB - 1}, largest, wait("go")])).await;
        host.parked(&id, 3).await;
        let failed = host.entry(&id, "step.failed", 1).await;
        assert_eq!((&failed["error"]["code"], &failed["attempt"]), (&json!("too-large"), &json!(1)));
        assert_mentions(&failed["error"]["message"], &["1048577", "1048576"]);
        assert_eq!(host.entry(&id, "step.completed", 1).await["operation"], 2);
    }

    async fn an_attempt_that_runs_out_of_time_fails(host) {
        let slow = json!({"op": "step", "work_ms": 3_600_000, "timeout_ms": 50, "attempts": 2, "delay_ms": 0});
        let id = host.start(json!([step(1), slow, step(3)])).await;
        for started in [2, 3] {
            host.entry(&id, "step.started", started).await;
            host.clock.advance(50);
        }
        let output = host.output(&id).await;
        assert_eq!(json!([output[0], output[1]["error"], output[2]]), json!([1, "timeout", 3]));
        assert_eq!(column(&host.entries(&id, "step.started").await, "attempt"), json!([1, 1, 2, 1]));
    }

    async fn a_trap_in_a_body_fails_that_attempt_alone(host) {
        let bad = json!({"op": "step", "name": "bad", "do": {"op": "trap"}, "attempts": 2, "delay_ms": 0});
        let innocent = json!({"op": "step", "value": 1, "attempts": 1, "work_ms": 20});
        let id = host.start(json!([{"op": "all", "ops": [innocent, bad]}])).await;
        let output = host.output(&id).await;
        assert_eq!(json!([output[0][0], output[0][1]["error"]]), json!([1, "trap"]));
        assert_eq!(host.entry(&id, "step.failed", 1).await["attempt"], 2);
    }

    async fn an_operation_in_a_body_is_refused(host) {
        let output = host.probe(json!([{"op": "step", "attempts": 1, "do": {"op": "sleep", "ms": 1}}, step(2)])).await;
        assert_eq!(json!([output[0]["error"], output[1]]), json!(["in-body", 2]));
    }

    async fn a_bad_name_or_option_is_refused_and_writes_nothing(host) {
        let ops = json!([
            {"op": "step", "name": ""}, {"op": "sleep", "ms": 1, "name": "n".repeat(257)}, wait("a\nb"),
            {"op": "step", "attempts": 0}, {"op": "take", "type": "a", "limit": 1001},
        ]);
        let id = host.start(ops).await;
        let codes = column(host.output(&id).await.as_array().unwrap(), "error");
        assert_eq!(codes, json!(["invalid-name", "invalid-name", "invalid-name", "invalid-option", "invalid-option"]));
        assert_eq!(column(&host.journal(&id).await, "kind"), json!(["run.created", "run.completed"]));
    }
}
