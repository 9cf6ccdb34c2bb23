use crate::support::*;

fn take(event_type: &str) -> Value {
    json!({"op": "take", "type": event_type})
}

in_every_setup! {
    async fn an_event_may_come_before_its_wait(host) {
        let id = host.start(json!([wait("first"), wait("second")])).await;
        host.send(&id, "second", 2).await;
        host.send(&id, "first", 1).await;
        assert_eq!(host.output(&id).await, json!([{"payload": 1}, {"payload": 2}]));
    }

    async fn types_match_exactly(host) {
        let id = host.start(json!([wait("go")])).await;
        for event_type in ["Go", "go ", "g%", "go"] {
            host.send(&id, event_type, event_type).await;
        }
        assert_eq!(host.output(&id).await, json!([{"payload": "go"}]));
    }

    async fn each_type_is_first_in_first_out_and_each_event_is_consumed_once(host) {
        let id = host.start(json!([{"op": "repeat", "times": 40, "ops": [wait("n")]}])).await;
        for number in 0..40 {
            host.send(&id, "n", number).await;
        }
        assert_eq!(column(host.output(&id).await[0].as_array().unwrap(), "payload"), json!(Vec::from_iter(0..40)));
        assert_eq!(host.entries(&id, "event.consumed").await.len(), 40);
    }

    async fn a_wait_times_out_and_a_later_event_stays_in_the_mailbox(host) {
        let id = host.start(json!([timed_wait("a", 100), wait("go"), take("a")])).await;
        host.parked(&id, 1).await;
        host.clock.advance(101);
        host.send(&id, "a", "late").await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, json!([null, {"payload": 0}, ["late"]]));
    }

    async fn event_at_the_deadline_wins(host) {
        let id = host.start(json!([timed_wait("a", 100)])).await;
        host.parked(&id, 1).await;
        host.clock.advance(100);
        host.send(&id, "a", "just in time").await;
        assert_eq!(host.output(&id).await, json!([{"payload": "just in time"}]));
    }

    async fn a_deadline_is_judged_by_acceptance_however_late_the_run_is_resumed(host) {
        let id = host.start(json!([{"op": "all", "ops": [timed_wait("a", 100), timed_wait("b", 100)]}])).await;
        host.parked(&id, 2).await;
        host.host.stop().await;
        for (delay, event_type) in [(100, "a"), (1, "b")] {
            host.clock.advance(delay);
            host.send(&id, event_type, event_type).await;
        }
        host.clock.advance(1_000_000);
        assert_eq!(host.beside(true).await.output(&id).await, json!([[{"payload": "a"}, null]]));
        assert_eq!(host.consumed(&id).await, json!([true, false]));
    }

    async fn a_timed_wait_keeps_its_first_deadline(host) {
        let id = host.start(json!([{"op": "all", "ops": [timed_wait("a", 100), {"op": "repeat", "times": 1, "ops": [wait("b"), wait("b")]}]}])).await;
        host.parked(&id, 2).await;
        host.clock.advance(60);
        host.send(&id, "b", 1).await;
        host.parked(&id, 3).await;
        host.clock.advance(41);
        assert_eq!(host.entry(&id, "wait.elapsed", 1).await["operation"], 1);
    }

    async fn a_wait_without_a_timeout_has_no_timer_and_other_types_do_not_wake_it(host) {
        let id = host.start(json!([wait("go")])).await;
        host.parked(&id, 1).await;
        host.send(&id, "other", 1).await;
        let row = host.row(&id).await;
        assert_eq!((row.due, row.generation), (stepwell::internal::Due::Never, 1));
    }

    async fn a_take_gives_a_hundred_by_default_and_never_waits(host) {
        let id = host.start(json!([wait("go"), take("n"), {"op": "take", "type": "n", "limit": 3}, take("n"), take("n")])).await;
        for number in 0..105 {
            host.send(&id, "n", number).await;
        }
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, json!([{"payload": 0}, Vec::from_iter(0..100), [100, 101, 102], [103, 104], []]));
    }

    async fn a_take_stops_short_of_a_mebibyte_and_any_event_fits_a_batch_of_one(host) {
        let id = host.start(json!([wait("go"), {"op": "repeat", "times": 3, "ops": [take("big")]}, wait("end")])).await;
        for bytes in [400_000, 400_000, 400_000, MIB - 2] {
            host.send(&id, "big", "x".repeat(bytes)).await;
        }
        host.send(&id, "go", 0).await;
        host.parked(&id, 5).await;
        let batches = host.entries(&id, "event.consumed").await;
        assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch["events"].as_array().unwrap().len())), [1, 2, 1, 1]);
    }

    async fn an_idempotency_key_gives_the_first_receipt_even_after_the_end(host) {
        let (id, other) = (host.start(json!([wait("go")])).await, host.start(json!([wait("go")])).await);
        let event = |payload: &str| format!(r#"{{"type": "go", "idempotency_key": "k", "payload": {payload}}}"#);
        let first = host.offer(&id, event(r#"{"a":1,"b":[2]}"#)).await.expect(201);
        host.output(&id).await;
        let again = host.offer(&id, event(r#"{ "b": [ 2 ], "a": 1 }"#)).await.expect(200);
        assert_eq!((&first["accepted"], again), (&json!(true), json!({"id": first["id"], "accepted": false})));
        host.offer(&id, event("2")).await.refused(409, "idempotency-conflict");
        host.offer(&other, event("2")).await.expect(201);
        assert_eq!(host.consumed(&id).await, json!([true]));
    }

    async fn a_run_may_end_with_events_unread_and_takes_no_more(host) {
        let id = host.start(json!([wait("go")])).await;
        host.send(&id, "spare", 1).await;
        host.send(&id, "go", 2).await;
        host.output(&id).await;
        host.offer(&id, json!({"type": "go"})).await.refused(409, "run-ended");
        assert_eq!(host.consumed(&id).await, json!([false, true]));
    }

    async fn a_late_or_double_answer_never_answers_the_next_question(host) {
        let ask = json!({"op": "wait", "type": "approval", "timeout_ms": 100, "prompt": {"ship": "lamp"}});
        let id = host.start(json!([ask, ask, ask])).await;
        let answer = async |wait: u64| host.offer(&id, json!({"type": "approval", "payload": wait, "wait": wait})).await;
        assert_eq!(host.parked(&id, 1).await["waiting_on"][0]["prompt"], ask["prompt"]);
        answer(1).await.expect(201);
        answer(1).await.refused(409, "wait-closed");
        host.parked(&id, 2).await;
        host.clock.advance(101);
        answer(2).await.refused(409, "wait-closed");
        host.parked(&id, 3).await;
        answer(3).await.expect(201);
        assert_eq!(host.output(&id).await, json!([{"payload": 1}, null, {"payload": 3}]));
    }

    async fn an_answer_goes_to_the_wait_that_it_names(host) {
        let id = host.start(json!([{"op": "all", "ops": [wait("a"), wait("a"), wait("a")]}])).await;
        host.parked(&id, 3).await;
        host.host.stop().await;
        host.offer(&id, json!({"type": "a", "payload": "named", "wait": 2})).await.expect(201);
        host.send(&id, "a", "first").await;
        for answered in [1, 2] {
            host.offer(&id, json!({"type": "a", "wait": answered})).await.refused(409, "wait-closed");
        }
        host.send(&id, "a", "second").await;
        let output = host.beside(true).await.output(&id).await;
        assert_eq!(column(output[0].as_array().unwrap(), "payload"), json!(["first", "named", "second"]));
    }
}
