use crate::support::*;

fn sleep(ms: u64) -> Value {
    json!({"op": "sleep", "ms": ms})
}

in_every_setup! {
    async fn a_sleep_ends_at_its_deadline(host) {
        let id = host.start(json!([sleep(604_800_000)])).await;
        let deadline = millis(&host.parked(&id, 1).await["waiting_on"][0]["deadline"]);
        assert_eq!(deadline, host.clock.millis() + 604_800_000);
        host.clock.advance(604_800_000);
        assert_eq!(millis(&host.settled(&id, "completed").await["ended_at"]), deadline);
    }

    async fn bodies_run_side_by_side_and_handler_code_waits_for_the_whole_wave(host) {
        let slow = json!({"op": "step", "name": "slow", "value": 1, "work_ms": 100});
        let quick = json!({"op": "repeat", "times": 1, "ops": [{"op": "step", "name": "quick"}, {"op": "print", "text": "after"}]});
        let id = host.start(json!([{"op": "all", "ops": [slow, quick]}])).await;
        assert_eq!(host.output(&id).await, json!([[1, [null, null]]]));
        let journal = &host.journal(&id).await[1..6];
        assert_eq!(column(journal, "kind"), json!(["step.started", "step.started", "step.completed", "step.completed", "log"]));
        assert_eq!(column(&journal[..4], "name"), json!(["slow", "quick", "quick", "slow"]));
    }

    async fn the_step_that_ended_first_wins_on_replay_too(host) {
        let id = host.start(json!([race(json!([{"op": "step", "work_ms": 100}, step("quick")])), wait("go")])).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], json!({"index": 1, "result": "quick"}));
    }

    async fn a_step_in_back_off_has_left_its_wave(host) {
        let id = host.start(json!([race(json!([{"op": "step", "fail": 1}, step(2)])), wait("go")])).await;
        assert_eq!(host.parked(&id, 3).await["waiting_on"].as_array().unwrap().len(), 1);
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], json!({"index": 1, "result": 2}));
    }

    async fn the_loser_of_a_race_consumes_nothing_and_keeps_no_timer(host) {
        let id = host.start(json!([race(json!([wait("a"), sleep(10), wait("b")])), wait("a")])).await;
        host.parked(&id, 3).await;
        host.send(&id, "b", 1).await;
        host.parked(&id, 4).await;
        assert_eq!(host.row(&id).await.due, stepwell::internal::Due::Never);
        host.send(&id, "a", 2).await;
        assert_eq!(host.output(&id).await, json!([{"index": 2, "result": {"payload": 1}}, {"payload": 2}]));
        assert_eq!(host.logs(&id).await, json!([]));
    }

    async fn of_buffered_events_the_earliest_wins(host) {
        let id = host.start(json!([wait("go"), race(json!([sleep(0), step(0), wait("a"), wait("b")]))])).await;
        for event_type in ["b", "a", "go"] {
            host.send(&id, event_type, event_type).await;
        }
        assert_eq!(host.output(&id).await[1], json!({"index": 3, "result": {"payload": "b"}}));
        assert_eq!(host.consumed(&id).await, json!([true, false, true]));
        assert!(host.entries(&id, "step.started").await.is_empty());
    }

    async fn of_timers_the_earliest_wins_and_then_the_lowest_number(host) {
        let id = host.start(json!([race(json!([sleep(30), sleep(20), sleep(20)]))])).await;
        host.parked(&id, 3).await;
        host.clock.advance(1000);
        assert_eq!(host.output(&id).await[0]["index"], 1);
    }
}
