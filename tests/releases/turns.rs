//! What release 1 left behind, in edition 2, where bodies no longer run in waves.

use super::probes::{expected_outputs, outputs, thaw_runs};
use super::*;

fn release_1() -> PathBuf {
    root().join("tests/releases/1")
}

/// Deploys today's probe in edition 2. It ends each run with a race that a wave could not end within the hour.
async fn deploy_racing(host: &Api, language: &str) {
    let endless = json!({"op": "step", "work_ms": 3_600_000, "timeout_ms": 3_600_000});
    let more = json!([race(json!([endless, in_order(json!([named("a"), named("b")]))]))]);
    let settings = json!({"edition": 2, "config": {"more": more.to_string()}});
    host.deploy("probe", &format!("probe-{language}"), settings).await;
}

fn with_race_won(output: &Value) -> Value {
    output.as_array().unwrap().iter().cloned().chain([json!({"index": 1, "result": ["a", "b"]})]).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_run_in_rust_upgrades_to_edition_2_and_goes_on_without_waves() {
    let folder = thaw(&release_1(), StoreKind::Sqlite).await.0;
    let expected: Value = serde_json::from_str(&read(&folder.data(), "expected.json")).unwrap();
    let serving = folder.serve(&[]).await;
    let host = admitted(&serving);
    deploy_racing(&host, "rust").await;
    assert_eq!(host.upgrade(json!({"runs": ["waiting"]})).await["moved"], json!(["waiting"]));
    host.send("waiting", "go", "waiting").await;
    assert_eq!(host.output("waiting").await, with_race_won(&expected["ends"]["waiting"][1]));
}

async fn an_open_run_upgrades_to_edition_2_and_goes_on_without_waves(language: &str) {
    let probes = release_1().join("probes");
    let folder = thaw_runs(&probes, language).await;
    let serving = folder.serve(&[]).await;
    let host = admitted(&serving);
    deploy_racing(&host, language).await;
    assert_eq!(host.upgrade(json!({})).await["kept"], json!([]));
    let outputs = outputs(&host).await;
    for (id, expected) in expected_outputs(&probes, language).as_object().unwrap() {
        assert_eq!(outputs[id], with_race_won(expected), "{id}");
    }
}

/// A component from release 1 knows nothing of turns, so it gets waves in every edition.
async fn a_released_component_works_in_edition_2(language: &str) {
    let folder = match language {
        "rust" => thaw(&release_1(), StoreKind::Sqlite).await.0,
        _ => thaw_runs(&release_1().join("probes"), language).await,
    };
    let serving = folder.serve(&[]).await;
    let host = admitted(&serving);
    let component = host.list("/v1/handlers").await[0]["deployment"]["component"].take();
    host.post("/v1/handlers/probe/versions", json!({"component": component, "edition": 2})).await.has(201);

    let slow = with(named("slow"), json!({"work_ms": 50}));
    let late = json!({"op": "step", "name": "late", "work_ms": 3_600_000, "timeout_ms": 50, "attempts": 1});
    let racing = race(json!([slow, named("winner")]));
    let id =
        host.start(json!([all(json!([slow, in_order(json!([named("quick"), named("next")]))])), late, racing])).await;
    let output = host.output(&id).await;
    assert_eq!(
        json!([output[0], output[1]["error"], output[2]["index"]]),
        json!([["slow", ["quick", "next"]], "timeout", 1])
    );
    let completed = column(&host.entries(&id, "step.completed").await, "name");
    assert_eq!(completed, json!(["quick", "slow", "next", "winner", "slow"]));
}

in_each_language!(an_open_run_upgrades_to_edition_2_and_goes_on_without_waves: typescript, python);
in_each_language!(a_released_component_works_in_edition_2: rust, typescript, python);
