use crate::support::*;

in_every_setup! {
    async fn an_event_cuts_a_step_short_and_stays_in_the_mailbox(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let call = mock.step("/silent", json!({"interrupt_on": "steer", "usage": {"tokens": 3}}));
        let id = host.start(json!([call, wait("steer"), {"op": "step", "interrupt_on": "steer", "value": 2}])).await;
        mock.has_seen(1).await;
        host.send(&id, "other", 0).await;
        host.send(&id, "steer", "left").await;
        let run = host.settled(&id, "completed").await;
        let output = &run["output"];
        assert_eq!(json!([output[0]["error"], output[1], output[2]]), json!(["interrupted", {"payload": "left"}, 2]));
        assert_eq!(json!([mock.seen().len(), run["usage"]]), json!([1, {"tokens": 3.0}]));
        mock.has_no_open_connection().await;
    }

    async fn an_event_interrupts_a_back_off_and_steps_that_have_not_started(host) {
        let steerable = |fail| json!({"op": "step", "interrupt_on": "steer", "fail": fail, "usage": {"bodies": 1}});
        let all = json!({"op": "all", "ops": [steerable(0), step(3), steerable(0)]});
        let id = host.start(json!([steerable(1), all, wait("go")])).await;
        host.parked(&id, 1).await;
        host.send(&id, "steer", 0).await;
        assert_eq!(host.parked(&id, 5).await["waiting_on"].as_array().unwrap().len(), 1);
        host.send(&id, "go", 0).await;
        let run = host.settled(&id, "completed").await;
        assert_eq!(column(run["output"][1].as_array().unwrap(), "error"), json!(["interrupted", null, "interrupted"]));
        assert_eq!(json!([run["output"][0]["error"], run["usage"]]), json!(["interrupted", {"bodies": 1.0}]));
        assert_eq!(column(&host.list(&format!("/v1/runs/{id}/steps")).await, "operation"), json!([1, 2, 3, 4]));
    }

    async fn an_interrupt_lets_the_other_bodies_of_its_wave_finish(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let ops = [mock.step("/silent", json!({"interrupt_on": "steer"})), mock.step("/held", json!({}))];
        let id = host.start(json!([{"op": "all", "ops": ops}])).await;
        mock.has_seen(2).await;
        host.send(&id, "steer", 0).await;
        mock.release();
        let output = host.output(&id).await;
        assert_eq!(json!([output[0][0]["error"], output[0][1], mock.seen().len()]), json!(["interrupted", "1", 2]));
    }
}
