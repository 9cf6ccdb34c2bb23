//! Editions: how a version states one, and how a run moves between them.

use stepwell::Version;

use crate::support::*;

async fn deploy(host: &Api, edition: u32, ops: &Value) {
    host.deploy("probe", "probe-rust", json!({"edition": edition, "config": {"ops": ops.to_string()}})).await;
}

/// Returns the kind and the rules of each entry that records rules.
async fn rules(host: &Api, id: &str) -> Value {
    let entries = host.journal(id).await.into_iter().filter(|entry| !entry["rules"].is_null());
    entries.map(|entry| json!([entry["kind"], entry["rules"]])).collect()
}

async fn faults(host: &Api) -> Value {
    host.get("/v1/verify").await.expect(200)["faults"].take()
}

/// Operations whose last blocks a run of edition 2, and fails one of edition 1.
fn with_oversized_output(mut ops: Vec<Value>) -> Value {
    ops.push(json!({"op": "repeat", "times": 2, "ops": [{"op": "step", "size": 600_000}]}));
    ops.into()
}

parked_and_evicted! {
    async fn an_upgrade_records_a_change_of_edition_in_either_direction(host) {
        let ops = with_oversized_output(vec![wait("go"), wait("go")]);
        deploy(&host, 1, &ops).await;
        let ids = [host.start(Value::Null).await, host.start(Value::Null).await];
        for id in &ids {
            host.parked(id, 1).await;
        }
        deploy(&host, 2, &ops).await;
        host.upgrade(json!({})).await;
        for id in &ids {
            host.send(id, "go", 0).await;
            host.parked(id, 2).await;
        }
        host.upgrade(json!({"to": 2, "runs": [ids[1]]})).await;
        for (id, status) in ids.iter().zip(["blocked", "failed"]) {
            host.send(id, "go", 0).await;
            assert_eq!(host.settled(id, status).await["error"]["code"], "too-large");
        }
        assert_eq!(rules(&host, &ids[1]).await, json!([["run.created", 1], ["run.upgraded", 2], ["run.upgraded", 1]]));
        assert_eq!(faults(&host).await, json!([]));
    }

    async fn a_dry_replay_judges_the_new_code_under_its_own_edition(host) {
        let ops = with_oversized_output(Vec::new());
        deploy(&host, 2, &ops).await;
        let id = host.start(Value::Null).await;
        host.settled(&id, "blocked").await;
        for (edition, moved) in [(1, json!([id])), (2, json!([]))] {
            deploy(&host, edition, &ops).await;
            assert_eq!(host.upgrade(json!({"dry_run": true})).await["moved"], moved);
        }
    }

    async fn a_fork_and_a_continuation_take_the_edition_of_their_version(host) {
        let ops = with_oversized_output(vec![wait("go")]);
        deploy(&host, 1, &ops).await;
        let source = host.start(Value::Null).await;
        let continuing = host.start(json!([wait("go"), {"op": "continue", "latest_version": true}])).await;
        host.parked(&source, 1).await;
        deploy(&host, 2, &ops).await;
        host.verb(&source, "fork", json!({"from": 2, "version": 3, "id": "up"})).await.has(201);
        host.verb("up", "fork", json!({"from": 3, "version": 2, "id": "down"})).await.has(201);
        host.send(&continuing, "go", 0).await;
        for (id, status) in [("up", "blocked"), ("down", "failed"), (&continuing, "blocked")] {
            host.send(id, "go", 0).await;
            host.settled(id, status).await;
        }
        assert_eq!(rules(&host, "down").await, json!([["run.created", 1], ["run.forked", 2], ["run.forked", 1]]));
        assert_eq!(rules(&host, &continuing).await, json!([["run.created", 1], ["run.continued", 2]]));
        assert_eq!(faults(&host).await, json!([]));
    }
}

#[apply(on_each_store)]
async fn edition_2_limits_hooks_across_continuations_and_edition_1_keeps_them_all() {
    let host = Inside::rust().await;
    let hook = json!({"op": "hook", "type": "t"});
    let ops = json!([{"op": "repeat", "times": 9_999, "ops": [hook]}, {"op": "continue", "ops": [hook, hook]}]);
    for (edition, last) in [(1, Value::Null), (2, json!("resource-limit"))] {
        deploy(&host, edition, &ops).await;
        assert_eq!(errors(&host.probe(Value::Null).await), json!([null, last]));
    }
}

#[apply(on_each_store)]
async fn verify_reports_rules_that_are_not_those_of_the_version() {
    let host = Inside::rust().await;
    let id = host.parked_on(json!([wait("go")]), 1).await;
    host.append_raw(&id, json!([0, "run.upgraded", 1, {"from": 2, "to": 2, "rules": 2}])).await;
    assert_mentions(faults(&host).await, &["differs from its journal in its edition"]);
}

#[apply(on_each_store)]
async fn an_unknown_edition_is_refused_by_name() {
    let host = Inside::rust().await;
    let mut current: Version = serde_json::from_value(host.list("/v1/handlers").await.remove(0)).unwrap();
    assert_eq!(current.deployment.edition, 1);
    for edition in [0, 99] {
        let deployment = json!({"component": current.deployment.component, "edition": edition});
        let refusal = host.post("/v1/handlers/probe/versions", deployment).await.refused(422, "invalid-option");
        assert_mentions(&refusal["detail"], &[&format!("no edition {edition}")]);
    }
    // A newer host may have deployed one.
    current.version = 2;
    current.deployment.edition = 99;
    host.stored.add_version("default", &current).await.unwrap();
    assert_eq!(host.list("/v1/handlers/probe/versions").await[0]["deployment"]["edition"], 99);
    let refusal = host.post("/v1/handlers/probe/upgrade", json!({"to": 2})).await.refused(422, "invalid-option");
    assert_mentions(&refusal["detail"], &["no edition 99"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stored_version_may_have_fields_that_a_caller_may_not_send() {
    let folder = Folder::new();
    folder.serve_probe(&[]).await.sigkill().await;
    let edit = "UPDATE versions SET deployment = CAST(json_set(CAST(deployment AS TEXT), '$.later', 1) AS BLOB)";
    assert_eq!(folder.database().execute(edit, []).unwrap(), 1);
    let host = folder.serve(&[]).await;
    assert_eq!(host.probe(json!([step(1)])).await, json!([1]));
    let deployment = with(host.list("/v1/handlers").await[0]["deployment"].take(), json!({"later": 1}));
    host.post("/v1/handlers/probe/versions", deployment).await.refused(400, "invalid-request");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_deploys_shows_and_replays_an_edition() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let id = host.start(with_oversized_output(vec![wait("go")])).await;
    host.parked(&id, 1).await;
    folder.copy("probe-rust", "probe");
    folder.run(&["deploy", "probe.wasm", "--edition", "99"]).await.fails_with(&["no edition 99"]);
    folder.run(&["deploy", "probe.wasm", "--edition", "2", "--upgrade"]).await.ok();
    let table = folder.run(&["handlers"]).await.ok();
    let column = table.find("EDITION").unwrap();
    assert_eq!(Vec::from_iter(table.lines().map(|row| &row[column..=column])), ["E", "2", "1"]);
    assert_mentions(folder.run(&["show", &id]).await.ok(), &["to version 2, edition 2"]);

    // Under the rules that the run began with, it would fail, and so would fit its journal.
    host.send(&id, "go", 0).await;
    host.settled(&id, "blocked").await;
    folder.run(&["export", &id, "run.tar.gz"]).await.ok();
    folder.run(&["replay", "run.tar.gz"]).await.fails_with(&["too-large"]);
}
