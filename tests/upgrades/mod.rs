//! Upgrades: what the dry replay catches, and what may happen between the dry replay and the move.

mod editions;
mod repair;

use crate::support::*;

/// Upgrades from a second host, and does `meanwhile` after the first dry replay and before its move.
async fn upgrade_around(host: &Inside, meanwhile: impl Future<Output = ()>) -> Value {
    let outsider = host.beside(false).await;
    let moving = outsider.store.hold_entry("run.upgraded");
    let interlude = async {
        let _moving = moving.await;
        meanwhile.await;
    };
    tokio::join!(outsider.upgrade(json!({})), interlude).0
}

parked_and_evicted! {
    async fn an_inserted_removed_renamed_or_reordered_operation_keeps_the_run(host) {
        let (a, b, go) = (named("a"), named("b"), wait("go"));
        let id = host.parked_on(json!([a, b, go]), 3).await;
        let journal = host.journal(&id).await;
        for (ops, reason) in [
            (json!([a, named("x"), b, go]), r#"at operation 2 the journal has the step "b", but the handler began the step "x""#),
            (json!([a, go]), r#"at operation 2 the journal has the step "b", but the handler began the wait "wait" for "go""#),
            (json!([b, a, go]), r#"at operation 1 the journal has the step "a", but the handler began the step "b""#),
            (json!([a, b, wait("Go")]), r#"at operation 3 the journal has the wait "wait" for "go", but the handler began the wait "wait" for "Go""#),
            (json!([a, b]), r#"at operation 3 the journal has the wait "wait" for "go", but the handler returned"#),
        ] {
            host.change_to(ops).await;
            let report = host.upgrade(json!({})).await;
            let kept = &report["kept"][0];
            assert_eq!(json!([report["moved"], kept["run"], kept["code"], kept["reason"]]), json!([[], id, "diverged", reason]));
        }
        assert_eq!(host.journal(&id).await, journal);
        host.send(&id, "go", 1).await;
        assert_eq!(host.output(&id).await, json!(["a", "b", {"payload": 1}]));
    }

    async fn an_event_between_the_dry_replay_and_the_move_is_replayed_too(host) {
        let id = host.parked_on(json!([wait("go"), named("old"), wait("end")]), 1).await;
        host.change_to(json!([wait("go"), named("new"), wait("end")])).await;
        let report = upgrade_around(&host, async {
            host.send(&id, "go", 1).await;
            host.parked(&id, 3).await;
        });
        assert_eq!(report.await["kept"][0]["code"], "diverged");
        host.send(&id, "end", 2).await;
        assert_eq!(host.output(&id).await[1], "old");
    }

    async fn an_unread_event_between_the_dry_replay_and_the_move_goes_along(host) {
        let id = host.parked_on(json!([wait("go")]), 1).await;
        host.change_to(json!([wait("go"), wait("other")])).await;
        assert_eq!(upgrade_around(&host, host.send(&id, "other", 2)).await["moved"], json!([id]));
        host.send(&id, "go", 1).await;
        assert_eq!(host.output(&id).await, json!([{"payload": 1}, {"payload": 2}]));
    }

    async fn a_timer_between_the_dry_replay_and_the_move_is_replayed_too(host) {
        let sleep = json!({"op": "sleep", "ms": 50});
        let id = host.parked_on(json!([sleep, named("old"), wait("end")]), 1).await;
        host.change_to(json!([sleep, named("new"), wait("end")])).await;
        let report = upgrade_around(&host, async {
            host.clock.advance(50);
            host.parked(&id, 3).await;
        });
        assert_eq!(report.await["kept"][0]["details"]["operation"], 2);
    }

    async fn a_step_that_finishes_between_the_dry_replay_and_the_move_ends_the_run_on_its_old_version(host) {
        let retried = json!({"op": "step", "value": "old", "fail": 1, "delay_ms": 50});
        let id = host.parked_on(json!([retried]), 1).await;
        host.change_to(json!([step("new"), named("more")])).await;
        let report = upgrade_around(&host, async {
            host.clock.advance(60);
            host.output(&id).await;
        });
        assert_eq!(report.await, json!({"moved": [], "kept": [], "next": null}));
        assert_eq!(json!([host.run(&id).await["version"], host.output(&id).await]), json!([2, ["old"]]));
    }

    async fn a_run_with_an_open_attempt_is_kept_and_the_attempt_goes_on(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        let ops = json!([mock.step("/together/2", json!({"attempts": 1}))]);
        let id = host.start(ops.clone()).await;
        mock.has_seen(1).await;
        host.deploy_probe(json!({"allow_http": [mock.origin], "cpu_ms": 9000})).await;
        assert_eq!(host.upgrade(json!({})).await["kept"][0]["code"], "busy");
        assert_eq!(mock.seen().len(), 1);
        host.probe(ops).await;
        assert_eq!(host.output(&id).await, json!(["1"]));
    }

    async fn two_upgrades_at_once_move_a_run_once(host) {
        let id = host.parked_on(json!([wait("go")]), 1).await;
        host.change_to(json!([wait("go"), named("new")])).await;
        let slower = upgrade_around(&host, async { assert_eq!(host.upgrade(json!({})).await["moved"], json!([id])) });
        assert_eq!(slower.await["moved"], json!([]));
        assert_eq!(host.entries(&id, "run.upgraded").await.len(), 1);
    }

    async fn code_that_traps_or_spins_in_the_dry_replay_keeps_the_run(host) {
        let id = host.parked_on(json!([named("a"), wait("go")]), 2).await;
        for (op, code) in [("trap", "trap"), ("spin", "cpu-limit")] {
            let ops = json!([named("a"), {"op": op}]).to_string();
            host.deploy_probe(json!({"config": {"ops": ops}, "cpu_ms": 100})).await;
            assert_eq!(host.upgrade(json!({})).await["kept"][0]["code"], code);
        }
        host.send(&id, "go", 1).await;
        host.output(&id).await;
    }

    async fn a_waiting_run_moves_from_rust_to_python(host) {
        let id = host.parked_on(json!([step("from rust"), wait("go")]), 2).await;
        host.deploy_ops("python", json!([step(0), wait("go"), step("from python")])).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        host.send(&id, "go", 1).await;
        assert_eq!(host.output(&id).await, json!(["from rust", {"payload": 1}, "from python"]));
    }

    async fn a_fork_from_any_entry_reaches_the_end(host) {
        let ops = json!([named("a"), {"op": "step", "fail": 1, "delay_ms": 0}, wait("go"), named("b")]);
        let id = host.parked_on(ops, 3).await;
        host.send(&id, "go", 1).await;
        let (output, entries) = (host.output(&id).await, host.journal(&id).await.len());
        for from in 1..=entries {
            let fork = format!("fork-{from}");
            host.verb(&id, "fork", json!({"from": from, "id": fork})).await.expect(201);
            host.offer(&fork, json!({"type": "go", "payload": 1})).await;
            assert_eq!(host.output(&fork).await, output, "{fork}");
        }
        host.change_to(json!([named("a"), named("other")])).await;
        host.verb(&id, "fork", json!({"from": 3, "version": 3, "id": "newer"})).await.expect(201);
        assert_eq!(host.output("newer").await, json!(["a", "other"]));
        host.verb(&id, "fork", json!({"from": entries + 1})).await.refused(400, "invalid-request");
        host.verb(&id, "fork", json!({"from": 1, "version": 9})).await.refused(404, "version-not-found");
        host.verb(&id, "fork", json!({"from": 1, "id": "newer"})).await.refused(409, "run-conflict");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sigkill_in_the_middle_of_an_upgrade_leaves_each_run_on_one_version() {
    const RUNS: usize = 1100;
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.deploy_ops("rust", json!([named("a"), wait("go")])).await;
    let mut ids = Vec::new();
    for _ in 0..RUNS / 50 {
        ids.extend(futures::future::join_all((0..50).map(|_| host.start(Value::Null))).await);
    }
    host.deploy_ops("rust", json!([named("a"), wait("go"), named("new")])).await;
    let behind = async |host: &Api| host.list("/v1/handlers/probe/versions").await[1]["open_runs"].as_u64().unwrap();
    // One call takes at most 1,000 runs, so the kill comes before the last has moved.
    let api = Api::clone(&host);
    let call = tokio::spawn(async move { api.upgrade(json!({})).await });
    until("a run has moved", async || (behind(&host).await < RUNS as u64).then_some(())).await;
    call.abort();
    host.sigkill().await;

    let host = folder.serve(&[]).await;
    assert!((100..RUNS as u64).contains(&behind(&host).await));
    assert_mentions(folder.run(&["upgrade", "probe"]).await.ok(), &["and kept 0."]);
    for ids in ids.chunks(50) {
        futures::future::join_all(ids.iter().map(async |id| {
            host.send(id, "go", 1).await;
            assert_eq!(host.output(id).await[2], "new");
            assert_eq!(host.entries(id, "run.upgraded").await.len(), 1);
        }))
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_of_code_that_is_not_deployed_gates_a_deploy() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let host = folder.serve(&[]).await;
    host.deploy_ops("rust", json!([named("a"), wait("go")])).await;
    for _ in 0..2 {
        host.parked(&host.start(Value::Null).await, 2).await;
    }
    let [unfit, fit] =
        [json!([named("b")]), json!([named("a"), wait("go"), named("c")])].map(|ops| format!("ops={ops}"));
    let ran = folder.run(&["upgrade", "probe", "probe.wasm", "--dry-run", "--config", &unfit]).await;
    assert_eq!(ran.code, Some(1));
    assert_mentions(ran.stdout, &["Would move 0 runs, and keep 2.", "2 runs (diverged): at operation 1"]);
    assert_mentions(
        folder.run(&["upgrade", "probe.wasm", "--dry-run", "--config", &fit]).await.ok(),
        &["Would move 2"],
    );
    assert_eq!(host.list("/v1/handlers/probe/versions").await.len(), 1);

    let deployed = folder.run(&["deploy", "probe.wasm", "--config", &unfit]).await.ok();
    assert_mentions(deployed, &["leaves 2 open runs", "stepwell upgrade probe"]);
    assert_mentions(folder.run(&["deploy", "probe.wasm", "--config", &fit, "--upgrade"]).await.ok(), &["Moved 2 runs"]);
    let listed = folder.run(&["handlers", "--json"]).await.json();
    assert_eq!(column(listed["items"].as_array().unwrap(), "open_runs"), json!([2, 0, 0]));
}
