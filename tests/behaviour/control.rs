use crate::support::*;

in_every_setup! {
    async fn a_cancel_fails_what_is_pending_once_and_clean_up_replays(host) {
        let retrying = json!({"op": "step", "fail": 1});
        let all = json!({"op": "all", "ops": [wait("go"), {"op": "sleep", "ms": 9000}, retrying]});
        let id = host.start(json!([all, named("undo"), wait("confirm")])).await;
        host.parked(&id, 3).await;
        assert!(host.order(&id, "cancel", json!({"reason": "sold out"})).await);
        assert_eq!(column(host.parked(&id, 5).await["waiting_on"].as_array().unwrap(), "type"), json!(["confirm"]));
        assert!(!host.order(&id, "cancel", json!({})).await);
        host.send(&id, "go", 0).await;
        host.send(&id, "confirm", 1).await;
        let (run, failure) = (host.settled(&id, "cancelled").await, json!({"error": "cancelled", "message": "the run was cancelled: sold out"}));
        assert_eq!(run["output"], json!([[failure, failure, failure], "undo", {"payload": 1}]));
        assert_eq!(json!([run["cleaned_up"], run["error"]["code"], host.consumed(&id).await]), json!([true, "cancelled", [false, true]]));
    }

    async fn a_verb_lets_an_open_body_finish_and_the_handler_have_its_result(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let held = mock.step("/held", json!({}));
        let id = host.start(json!([held, {"op": "print", "text": "got it"}, held, named("next"), named("undo")])).await;
        mock.has_seen(1).await;
        assert!(host.order(&id, "pause", json!({})).await);
        mock.release();
        host.reaches(&id, "paused").await;
        let kinds = ["run.created", "step.started", "control.requested", "step.completed", "log", "control.observed", "run.paused"];
        assert_eq!(host.kinds(&id).await, json!(kinds));
        assert_eq!(host.entry(&id, "control.observed", 1).await["point"], r#"at operation 2, "step""#);
        host.order(&id, "resume", json!({})).await;
        mock.has_seen(2).await;
        assert!(host.order(&id, "cancel", json!({})).await);
        mock.release();
        let output = host.settled(&id, "cancelled").await["output"].take();
        assert_eq!(json!([output[2], output[3]["error"], output[4]]), json!(["1", "cancelled", "undo"]));
    }

    async fn overlapping_operations_that_never_wait_still_come_to_a_boundary(host) {
        let spends = json!({"op": "repeat", "times": 50, "ops": [{"op": "usage", "usage": {"n": 1}}, publish("t", 0)]});
        let id = host.start_with(json!([{"op": "all", "ops": [spends, spends]}]), json!({"budget": {"n": 10}})).await;
        host.reaches(&id, "paused").await;
        assert_eq!(host.entries(&id, "message.published").await.len(), 10);
        host.order(&id, "cancel", json!({})).await;
        assert_eq!(host.settled(&id, "cancelled").await["usage"], json!({"n": 100.0}));
    }

    async fn a_paused_run_takes_events_and_its_deadlines_run(host) {
        let id = host.start(json!([{"op": "all", "ops": [timed_wait("early", 1000), timed_wait("late", 1000)]}])).await;
        host.parked(&id, 2).await;
        host.order(&id, "pause", json!({})).await;
        host.send(&id, "early", 1).await;
        host.clock.advance(2000);
        host.send(&id, "late", 2).await;
        assert_eq!(host.run(&id).await["status"], "paused");
        host.order(&id, "resume", json!({})).await;
        assert_eq!(host.output(&id).await, json!([[{"payload": 1}, null]]));
    }

    async fn a_paused_run_cleans_up_without_a_resume_and_a_failure_shows(host) {
        let id = host.start(json!([wait("go"), {"op": "fail", "message": "no refund"}])).await;
        host.parked(&id, 1).await;
        host.order(&id, "pause", json!({})).await;
        host.order(&id, "cancel", json!({})).await;
        let run = host.settled(&id, "cancelled").await;
        assert_eq!(run["cleaned_up"], false);
        assert_mentions(&run["error"]["message"], &["no refund"]);
    }
}
