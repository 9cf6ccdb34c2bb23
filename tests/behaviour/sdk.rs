use crate::support::*;

in_every_setup! {
    async fn a_handler_knows_its_run_and_config(host) {
        let id = host.quirk("info", json!({"config": {"colour": "teal"}})).await;
        assert_eq!(host.output(&id).await, json!([id, "quirks", "default", "teal", null]));
    }

    async fn reading_what_a_body_wrote_diverges_on_replay(host) {
        let id = host.quirk("reads-what-a-body-wrote", json!({})).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 1).await;
        if host.setup.max_parked > 0 {
            return assert_eq!(host.output(&id).await, 1);
        }
        let error = host.settled(&id, "blocked").await["error"].take();
        assert_eq!(json!([error["code"], error["details"]["seq"], error["details"]["handler"]["name"]]), json!(["diverged", 4, "replayed"]));
        assert_eq!(host.consumed(&id).await, json!([false]));
    }

    async fn a_wait_behind_a_left_over_one_logs_a_warning_that_names_race(host) {
        let id = host.quirk("left-over-wait", json!({})).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 1).await;
        host.send(&id, "go", 2).await;
        assert_eq!(host.output(&id).await, 2);
        let [warning] = &host.entries(&id, "log").await[..] else { panic!("not one warning") };
        assert_mentions(&warning["message"], &["`race`", "operation 1"]);
    }

    async fn operations_that_are_pending_at_the_end_are_abandoned_with_a_warning(host) {
        let id = host.quirk("leaks-a-wait", json!({})).await;
        assert_eq!(host.settled(&id, "completed").await["waiting_on"], json!([]));
        assert_mentions(host.logs(&id).await, &["1 pending operations"]);
    }

    async fn waiting_for_nothing_blocks_the_run(host) {
        let id = host.quirk("waits-for-nothing", json!({})).await;
        assert_mentions(&host.settled(&id, "blocked").await["error"]["message"], &["no operation is pending"]);
    }

    async fn an_answer_that_waits_for_itself_or_has_another_error_blocks_the_run(host) {
        let first = host.quirk("answers-wrongly", json!({})).await;
        let second = host.start_handler("quirks", json!("answers-wrongly")).await;
        for (id, event_type, code) in [(first, "finish", "invalid-option"), (second, "parse", "bug")] {
            host.send(&id, event_type, "seven").await;
            assert_eq!(host.settled(&id, "blocked").await["error"]["code"], code);
        }
    }

    async fn two_bodies_that_nothing_can_wake_fail_at_once(host) {
        assert_eq!(host.output(&host.quirk_of_edition_2("two-stuck-bodies").await).await, json!(["error", "error"]));
    }

    async fn a_reply_that_is_dropped_or_refused_does_not_count_as_an_open_request(host) {
        let mock = Mock::new().await;
        for (edition, path, code) in [(1, "/echo", "ok"), (2, "/echo", "ok"), (2, "/status/404", "http-404"), (1, "/status/307", "http-307")] {
            let settings = with(mock.allowed(), json!({"edition": edition, "config": {"url": mock.url(path)}}));
            assert_eq!(host.output(&host.quirk("unread-replies", settings).await).await, json!({code: 300}));
        }
    }

    async fn the_headers_of_a_connection_are_left_out(host) {
        let mock = Mock::new().await;
        let names = [
            "Connection", "http2-settings", "keep-alive", "proxy-authenticate", "Proxy-Authorization", "proxy-connection",
            "transfer-encoding", "upgrade",
        ];
        let headers = Value::from_iter(names.into_iter().chain(["host", "x-more"]).map(|name| (name, "mine")));
        let requests = json!([{"url": mock.url("/"), "headers": headers}]).to_string();
        let id = host.quirk("exchanges", with(mock.allowed(), json!({"config": {"requests": requests}}))).await;
        assert_eq!(host.output(&id).await[0]["status"], 200);
        let seen = &mock.seen()[0].headers;
        assert_eq!(Vec::from_iter(seen.keys().filter(|name| seen[*name] == "mine")), ["x-more"]);
    }

    async fn nan_is_refused(host) {
        assert_mentions(host.output(&host.quirk("nan", json!({})).await).await, &["invalid-json", if host.setup.language == "python" { "nan" } else { "NaN" }]);
    }

    async fn a_long_failure_is_cut_and_marked(host) {
        let error = host.settled(&host.quirk("long-failure", json!({})).await, "failed").await["error"].take();
        for (field, mark) in [("message", "[cut from 100000 bytes]"), ("details", "[cut from 50002 bytes]")] {
            let text = error[field].as_str().unwrap();
            assert!(text.len() <= 16 * 1024 && text.ends_with(mark));
        }
    }

    async fn an_error_may_say_when_to_retry(host) {
        let run = host.parked(&host.quirk("retry-after", json!({})).await, 1).await;
        assert_eq!(millis(&run["waiting_on"][0]["deadline"]), host.clock.millis() + 3_600_000);
    }

    async fn a_key_is_the_same_on_every_attempt_and_on_no_other_step(host) {
        host.output(&host.quirk("keys", json!({})).await).await;
        let mut keys = std::collections::BTreeSet::new();
        for _ in 0..2 {
            host.post("/v1/runs", json!({"handler": "quirks", "input": "keys", "id": "reused"})).await.expect(201);
            let second_attempts = host.output("reused").await;
            let first_attempts = column(&host.entries("reused", "step.retrying").await, "error");
            assert_eq!(column(first_attempts.as_array().unwrap(), "message"), second_attempts);
            keys.extend(second_attempts.as_array().unwrap().iter().map(Value::to_string));
            host.call("DELETE", "/v1/runs/reused", ()).await.expect(204);
        }
        assert_eq!(keys.len(), 4);
    }

    async fn sleep_until_ends_at_that_time(host) {
        let id = host.quirk("sleep-until", json!({})).await;
        assert_eq!(host.parked(&id, 2).await["waiting_on"][0]["deadline"], "2100-01-01T00:00:00.000Z");
        host.clock.advance(4_102_444_800_000 - host.clock.millis());
        assert_eq!(host.output(&id).await, 4_102_444_800u64);
    }

    async fn nothing_leaks_with_each_step(host) {
        let settings = json!({"config": {"steps": "3000", "size": "40"}, "memory_mib": if host.setup.language == "rust" { 4 } else { 112 }});
        assert_eq!(host.output(&host.quirk("kibibytes", settings).await).await, 3000);
    }
}
