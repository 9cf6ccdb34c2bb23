//! What a token with the role `deploy` can do, and what it learns of runs.

use stepwell::internal::{Auth, router};

use super::{bearing, create};
use crate::support::*;

/// Each part of a run that an upgrade could quote has this word in it.
const PRIVATE: &str = "private";

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_of_a_pipeline_work_and_print_nothing_of_a_run() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let host = folder.serve(&["--token", "sesame"]).await;
    let (owner, token) = (bearing(&host, "sesame"), create(&folder, "ci", "deploy", "default").await);
    let pipeline = async |words: &[&str]| {
        let ran = folder.run(&[words, &["--url", &host.url, "--token", token.trim()]].concat()).await;
        assert!(!ran.stdout.contains(PRIVATE) && !ran.stderr.contains(PRIVATE), "{ran:?}");
        ran
    };
    let ops = |ops: Value| format!("ops={ops}");

    pipeline(&["deploy", "probe.wasm", "--config", &ops(json!([named("old"), wait("go")]))]).await.ok();
    owner.start_with(Value::Null, json!({"id": "private-kept"})).await;
    owner.start_with(json!([step(1), wait("go")]), json!({"id": "private-moved"})).await;
    for id in ["private-kept", "private-moved"] {
        owner.parked(id, 2).await;
    }
    let changed = ops(json!([named("new"), wait("go")]));
    let tried = pipeline(&["upgrade", "./probe.wasm", "--dry-run", "--config", &changed]).await;
    assert_mentions(tried.stdout, &["Would move 1 run, and keep 1."]);
    assert_mentions(pipeline(&["deploy", "probe.wasm", "--config", &changed]).await.ok(), &["leaves 2 open runs"]);
    let upgraded = pipeline(&["upgrade", "probe"]).await;
    assert_eq!(upgraded.code, Some(1));
    assert_mentions(upgraded.stdout, &["Moved 1 run, and kept 1.", "1 run (diverged)", "the role `operate`"]);
    assert_eq!(owner.entry("private-moved", "run.upgraded", 1).await["by"], "ci");
    assert_mentions(pipeline(&["rollback", "probe"]).await.ok(), &["get version 1"]);
    assert_mentions(pipeline(&["handlers"]).await.ok(), &["probe"]);
    pipeline(&["runs"]).await.fails_with(&["forbidden", "`read`"]);
}

#[apply(on_each_store)]
async fn an_upgrade_gives_counts_and_codes_and_nothing_else() {
    let host = Inside::rust().await;
    let fingerprinted = json!({"op": "step", "name": "private-name", "fingerprint": "private-argument"});
    host.change_to(json!([fingerprinted, wait("go")])).await;
    host.start_with(Value::Null, json!({"id": "private-id"})).await;
    host.parked("private-id", 2).await;
    host.change_to(json!([step(1)])).await;
    host.change_to(json!([{"op": "print", "text": "private-output"}, {"op": "trap"}])).await;
    let token = host.post("/v1/tokens", json!({"name": "ci", "role": "deploy"})).await.expect(201)["token"].take();
    let auth = Auth { token: Some("sesame".into()), ..Auth::default() };
    let api = Api::of(router(host.host.clone(), auth));
    let (owner, deployer) = (bearing(&api, "sesame"), bearing(&api, token.as_str().unwrap()));

    for to in [3, 4] {
        let (whole, blind) = (owner.upgrade(json!({"to": to})).await, deployer.upgrade(json!({"to": to})).await);
        assert_mentions(&whole, &["private-id"]);
        assert!(!blind.to_string().contains(PRIVATE), "{blind}");
        let kept = json!([{"run": "", "code": whole["kept"][0]["code"], "reason": blind["kept"][0]["reason"], "details": null}]);
        assert_eq!(blind["kept"], kept);
    }
    let naming = async |id: &str| deployer.post("/v1/handlers/probe/upgrade", json!({"runs": [id]})).await;
    assert_eq!(naming("private-id").await.refused(403, "forbidden"), naming("none").await.refused(403, "forbidden"));
    deployer.post("/v1/handlers/probe/upgrade", json!({"to": 9})).await.refused(404, "version-not-found");

    host.tamper("INSERT INTO facts SELECT key, 'deaths', '\"private-fact\"' FROM runs").await;
    assert_mentions(owner.post("/v1/handlers/probe/upgrade", "{}").await.text, &["private-fact"]);
    let failed = deployer.post("/v1/handlers/probe/upgrade", "{}").await;
    assert!(failed.status >= 500 && !failed.text.contains(PRIVATE), "{failed:?}");
}
