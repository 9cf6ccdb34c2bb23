//! Whatever blocks a run, a deploy of fixed code, an upgrade and a resume mend it.

use std::collections::BTreeSet;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use stepwell::internal::{Changes, Expect, RunWrite, Write};

use crate::support::*;

/// A case of the handler `mistakes`, and the code with which it blocks its run.
type Case = (&'static str, &'static str);

const IN_EVERY_LANGUAGE: [Case; 9] = [
    ("step-option", "invalid-option"),
    ("child-option", "invalid-option"),
    ("body-option", "invalid-option"),
    ("fingerprint", "invalid-option"),
    ("continuation", "too-large"),
    ("request", "http-denied"),
    ("call", "queue-denied"),
    ("throw", "bug"),
    ("exhausted", "exhausted"),
];
/// In edition 1 these fail their run.
const FROM_EDITION_2: [Case; 4] =
    [("message", "too-large"), ("name", "invalid-name"), ("child-id", "invalid-name"), ("nesting", "in-body")];
/// The host finds these with no part for an SDK to play. [`block_in_the_host`] stages them.
const IN_THE_HOST: [Case; 8] = [
    ("trap", "trap"),
    ("spin", "cpu-limit"),
    ("alloc", "memory-limit"),
    ("hoard-resources", "resource-limit"),
    ("operations", "run-limit"),
    ("diverge", "diverged"),
    ("wait", "crash-loop"),
    ("none", "damaged"),
];

async fn deploy(host: &Inside, settings: Value) {
    host.deploy("mistakes", &format!("mistakes-{}", host.setup.language), settings).await;
}

fn with_bug(settings: Value) -> Value {
    with(settings, json!({"config": {"bug": "yes"}}))
}

async fn start_all(host: &Inside, cases: &[Case], status: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for (case, code) in cases {
        let id = host.start_handler("mistakes", json!(case)).await;
        assert_eq!(host.settled(&id, status).await["error"]["code"], *code, "{case}");
        ids.push(id);
    }
    ids
}

async fn mend(host: &Inside, ids: &[String], settings: Value) {
    deploy(host, settings).await;
    let upgraded = host.post("/v1/handlers/mistakes/upgrade", json!({})).await.expect(200);
    assert_eq!(upgraded["kept"], json!([]));
    for id in ids {
        assert!(host.order(id, "resume", json!({})).await);
        assert_eq!(host.output(id).await, "mended");
        let starts = host.entries(id, "step.started").await;
        assert_eq!(starts.iter().filter(|start| start["operation"] == 1).count(), 1, "a finished step ran again");
    }
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
}

in_every_setup! {
    async fn fixed_code_mends_a_mistake(host) {
        deploy(&host, with_bug(json!({}))).await;
        let ids = start_all(&host, &IN_EVERY_LANGUAGE, "blocked").await;
        // The same code blocks the run again, and does not loop.
        for (id, (case, code)) in ids.iter().zip(IN_EVERY_LANGUAGE) {
            host.order(id, "resume", json!({})).await;
            assert_eq!(host.entry(id, "run.blocked", 2).await["error"]["code"], code, "{case}");
        }
        tokio::join!(mend(&host, &ids, with_queues(json!({}))), host.perform("task", Value::Null));
        let steps = host.list(&format!("/v1/runs/{}/steps", ids[2])).await;
        assert_eq!(json!([steps[1]["attempts"], steps[1]["error"]]), json!([3, null]));
    }

    async fn edition_2_blocks_for_every_refused_call(host) {
        deploy(&host, with_bug(json!({}))).await;
        start_all(&host, &FROM_EDITION_2, "failed").await;
        deploy(&host, with_bug(json!({"edition": 2}))).await;
        let ids = start_all(&host, &FROM_EDITION_2, "blocked").await;
        mend(&host, &ids, json!({"edition": 2})).await;
    }
}

async fn block_in_the_host(host: &Inside, (case, code): Case) -> String {
    match code {
        "resource-limit" => drop(host.deploy("mistakes", "quirks-rust", json!({})).await),
        "damaged" => {
            let digest = hex::encode(Sha256::digest("no component"));
            host.stored.put_component("default", &digest, "no component".into()).await.unwrap();
            host.post("/v1/handlers/mistakes/versions", json!({"component": digest})).await.has(201);
        }
        "cpu-limit" => deploy(host, with_bug(json!({"cpu_ms": 200}))).await,
        _ => deploy(host, json!({"memory_mib": 16, "cpu_ms": 300_000, "config": {"bug": case}})).await,
    }
    let id = host.start_handler("mistakes", json!(case)).await;
    if ["diverged", "crash-loop"].contains(&code) {
        host.reaches(&id, "waiting").await;
        if code == "crash-loop" {
            let row = host.row(&id).await;
            let mut changes = Changes::default();
            changes.count_deaths(6);
            let expect = Expect::Present { generation: row.generation, revision: None };
            let write = Write::Run(RunWrite { run: row.key, expect, write_id: None, changes });
            host.stored.commit(Arc::new(vec![vec![write]])).await.unwrap();
        }
        host.send(&id, "go", 0).await;
    }
    assert_eq!(host.settled(&id, "blocked").await["error"]["code"], code);
    id
}

#[apply(on_each_store)]
async fn fixed_code_mends_what_the_host_finds() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    let mut ids = Vec::new();
    for case in IN_THE_HOST {
        ids.push(block_in_the_host(&host, case).await);
    }
    mend(&host, &ids, json!({})).await;
}

#[test]
fn every_code_that_blocks_has_a_case() {
    let page = std::fs::read_to_string(root().join("docs/errors.md")).unwrap();
    let mut documented = BTreeSet::new();
    let mut blocks = false;
    for row in page.lines().filter(|row| row.starts_with("| `")) {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let effect = cells.get(3).unwrap_or(&"").to_lowercase();
        blocks = effect.contains("blocks the run") || (blocks && effect == "the same");
        documented.extend(cells[1].split('`').skip(1).step_by(2).filter(|_| blocks));
    }
    assert!(documented.contains("bug") && documented.contains("memory-limit"), "{documented:?}");
    let cases = IN_EVERY_LANGUAGE.iter().chain(&FROM_EDITION_2).chain(&IN_THE_HOST);
    // An operator mends this one with no new code, as `throttles` tests.
    let tested: BTreeSet<&str> = cases.map(|&(_, code)| code).chain(["throttle-not-found"]).collect();
    assert_eq!(Vec::from_iter(documented.difference(&tested)), [&""; 0], "these codes need a case");
}

#[apply(on_each_store)]
async fn an_upgrade_keeps_a_run_whose_new_code_would_stop_catching_a_mistake() {
    let host = Inside::rust().await;
    let bad = json!({"op": "progress", "current": 5, "total": 3});
    let both = json!({"op": "all", "ops": [{"op": "sleep", "ms": 3_600_000}, {"op": "step", "do": bad}]});
    let ops = json!([{"op": "step", "name": "first"}, both]).to_string();
    host.deploy("mistakes", "probe-rust", json!({"config": {"ops": ops}})).await;
    let id = host.start_handler("mistakes", Value::Null).await;
    host.parked(&id, 2).await;
    host.deploy("mistakes", "mistakes-rust", json!({"config": {"case": "sleep-beside-a-mistake"}})).await;
    let upgraded = host.post("/v1/handlers/mistakes/upgrade", json!({})).await.expect(200);
    assert_eq!(column(upgraded["kept"].as_array().unwrap(), "code"), json!(["invalid-option"]));
}
