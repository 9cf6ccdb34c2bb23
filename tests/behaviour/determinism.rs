use crate::support::*;

fn entropy() -> Value {
    json!({"op": "entropy"})
}

in_every_setup! {
    async fn replay_sees_the_clock_and_random_numbers_that_live_code_saw(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let drawing_body = json!({"op": "step", "do": entropy()});
        let ops = json!([entropy(), entropy(), drawing_body, entropy(), {"op": "echo", "url": mock.url("/")}, wait("go"), entropy()]);
        let (began, id) = (host.clock.millis(), host.start(ops).await);
        host.parked(&id, 3).await;
        host.clock.advance(5000);
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        let output = output.as_array().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&mock.seen()[0].body).unwrap(), json!(output[..4]));
        assert_eq!(json!([output[0]["now"], output[3]["now"], output[6]["now"]]), json!([began, began, began + 5000]));

        let other_run = host.probe(json!([entropy(), {"op": "step", "do": entropy()}])).await;
        let draws = [&output[0], &output[1], &output[2], &output[3], &output[6], &other_run[0], &other_run[1]];
        assert_eq!(std::collections::BTreeSet::from(draws.map(|draw| draw["random"].to_string())).len(), 7);
    }

    async fn handler_code_reads_the_latest_result_s_time_and_a_body_the_real_one(host) {
        let began = host.clock.millis();
        let outsider = host.beside(false).await;
        host.host.stop().await;
        let id = outsider.start(json!([entropy(), {"op": "step", "do": entropy()}])).await;
        host.clock.advance(777);
        let output = host.beside(true).await.output(&id).await;
        assert_eq!(column(output.as_array().unwrap(), "now"), json!([began, began + 777]));
    }

    async fn a_line_is_logged_once_however_often_it_is_replayed(host) {
        let print = |text: &str| json!({"op": "print", "text": text});
        let first_half = json!({"op": "repeat", "times": 1, "ops": [wait("a"), print("between")]});
        let ops = json!([print("start"), {"op": "step", "do": print("body")}, {"op": "all", "ops": [first_half, wait("b")]}, print("end")]);
        let id = host.start(ops).await;
        host.parked(&id, 3).await;
        host.send(&id, "a", 0).await;
        host.entry(&id, "log", 3).await;
        host.send(&id, "b", 0).await;
        host.output(&id).await;
        assert_eq!(host.logs(&id).await, json!(["start", "body", "between", "end"]));
    }

    async fn logs_past_their_bounds_are_cut_or_dropped_and_counted(host) {
        let flood = json!({"op": "repeat", "times": 1500, "ops": [{"op": "print", "text": "again"}]});
        let id = host.start(json!([flood, step(1), {"op": "print", "text": "x".repeat(20_000)}, wait("go")])).await;
        host.parked(&id, 2).await;
        host.send(&id, "go", 0).await;
        host.output(&id).await;
        let logs = host.logs(&id).await;
        assert_eq!(logs.as_array().unwrap().len(), 1002);
        assert_mentions(&logs[1000], &["500 log lines were dropped"]);
        assert_mentions(&logs[1001], &["x… [cut from 20000 bytes]"]);
    }

    async fn a_limit_fails_the_attempt_in_a_body_and_blocks_the_run_in_handler_code(host) {
        for (op, settings, parts) in [
            ("spin", json!({"cpu_ms": 400}), ["cpu-limit", "400 ms", "`cpu_ms`"]),
            ("alloc", json!({"memory_mib": 64}), ["memory-limit", "64 MiB", "`memory_mib`"]),
        ] {
            host.deploy_probe(settings).await;
            let id = host.start(json!([{"op": "step", "do": {"op": op}, "attempts": 1}, {"op": op}])).await;
            assert_mentions(&host.settled(&id, "blocked").await["error"], &parts);
            assert_mentions(&host.entry(&id, "step.failed", 1).await["error"], &parts);
        }
    }
}
