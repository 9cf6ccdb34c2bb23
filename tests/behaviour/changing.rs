use crate::support::*;

in_every_setup! {
    async fn an_upgraded_run_keeps_its_results_timers_and_events_and_goes_on_in_new_code(host) {
        let id = host.parked_on(json!([step("old"), timed_wait("go", 500)]), 2).await;
        host.send(&id, "early", 1).await;
        host.clock.advance(400);
        host.change_to(json!([step("new"), timed_wait("go", 9000), wait("early"), step("added")])).await;
        assert_eq!(host.upgrade(json!({})).await, json!({"moved": [id], "kept": [], "next": null}));
        host.clock.advance(101);
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["version"], run["output"]]), json!([3, ["old", null, {"payload": 1}, "added"]]));
    }

    async fn patched_is_false_where_older_code_has_passed_and_the_same_on_every_replay(host) {
        let old = host.parked_on(json!([named("a"), wait("go")]), 2).await;
        let patch = |name| json!({"op": "patched", "name": name, "ops": [named("new")], "else": []});
        let new = host.parked_on(json!([named("a"), patch("before"), wait("go"), patch("after"), wait("end"), patch("before")]), 3).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([old]));
        for (id, last_wait, before, marks) in [(old, 4, json!([false]), json!(["after"])), (new, 5, json!([true, "new"]), json!(["before", "after"]))] {
            host.send(&id, "go", 0).await;
            host.parked(&id, last_wait).await;
            host.send(&id, "end", 0).await;
            let output = host.output(&id).await;
            assert_eq!(json!([output[1], output[3], output[5]]), json!([before, [true, "new"], before]));
            assert_eq!(column(&host.entries(&id, "patch.marked").await, "name"), marks);
        }
    }

    async fn a_fingerprint_tells_steps_of_one_name_apart(host) {
        let ops = |fingerprint: Value| json!([{"op": "step", "fingerprint": fingerprint}, wait("go")]);
        let id = host.parked_on(ops(json!({"a": 1, "b": 2})), 2).await;
        host.change_to(ops(json!({"a": 1, "b": 3}))).await;
        assert_mentions(&host.upgrade(json!({})).await["kept"][0]["reason"], &["fingerprint", ":2}", ":3}"]);
        host.change_to(json!([{"op": "step"}, wait("go")])).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
    }

    async fn a_blocked_run_is_repaired_and_no_finished_step_runs_again(host) {
        host.change_to(json!([named("charge"), {"op": "trap"}])).await;
        let id = host.start(Value::Null).await;
        host.settled(&id, "blocked").await;
        host.change_to(json!([named("charge"), named("ship")])).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        assert_eq!(host.run(&id).await["status"], "blocked");
        assert_eq!(host.verb(&id, "resume", json!({})).await.expect(200), json!({"recorded": true}));
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["output"], run["error"]]), json!([["charge", "ship"], null]));
        assert_eq!(column(&host.entries(&id, "step.started").await, "name"), json!(["charge", "ship"]));
    }

    async fn an_exhausted_step_may_block_the_run_and_a_resume_gives_it_as_many_attempts_again(host) {
        let id = host.start(json!([{"op": "step", "value": 1, "fail": 4, "attempts": 2, "delay_ms": 0, "on_exhausted": "block"}])).await;
        for attempts in [2, 4] {
            assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "exhausted");
            assert_eq!(host.entries(&id, "step.started").await.len(), attempts);
            host.verb(&id, "resume", json!({})).await.expect(200);
        }
        assert_eq!(host.output(&id).await, json!([1]));
    }

    async fn a_fork_has_its_source_s_past_and_its_own_future(host) {
        let (mock, entropy) = (Mock::new().await, json!({"op": "entropy"}));
        host.deploy_probe(mock.allowed()).await;
        let post = mock.step("/", json!({}));
        let id = host.start(json!([post, entropy, wait("go"), entropy, post])).await;
        let from = host.parked(&id, 2).await["last_seq"].take();
        host.send(&id, "go", "source").await;
        let (source, journal) = (host.output(&id).await, host.journal(&id).await);

        host.verb(&id, "fork", json!({"from": from, "id": "fork"})).await.expect(201);
        host.send("fork", "go", "fork").await;
        let fork = host.output("fork").await;
        assert_eq!(json!([fork[1], fork[2]]), json!([source[1], {"payload": "fork"}]));
        assert_ne!(fork[3]["random"], source[3]["random"]);
        let keys = std::collections::HashSet::<_>::from_iter(mock.seen().into_iter().map(|seen| seen.headers["idempotency-key"].clone()));
        assert_eq!((mock.seen().len(), keys.len()), (3, 3));
        assert_eq!(host.journal(&id).await, journal);
    }
}
