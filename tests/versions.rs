//! Deploys, rollbacks, and the compiled code of versions.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn open_runs_stay_on_their_version_across_a_deploy_a_rollback_and_a_restart() {
    let folder = Folder::new();
    let (host, mut ids) = (folder.serve(&[]).await, Vec::new());
    for name in ["one", "two"] {
        host.deploy_ops("rust", json!([wait("go"), named(name)])).await;
        ids.push(host.start(Value::Null).await);
    }
    assert_mentions(folder.run(&["rollback", "probe"]).await.ok(), &["get version 1", "leaves 1 open run"]);
    host.sigkill().await;

    let host = folder.serve(&[]).await;
    ids.push(host.start(Value::Null).await);
    let versions = host.list("/v1/handlers/probe/versions").await;
    assert_eq!(json!([column(&versions, "current"), column(&versions, "open_runs")]), json!([[false, true], [1, 2]]));
    for (id, name) in ids.iter().zip(["one", "two", "one"]) {
        host.send(id, "go", 0).await;
        assert_eq!(host.output(id).await[1], name);
    }
    folder.run(&["rollback", "probe"]).await.fails_with(&["no version before 1"]);
    assert_eq!(host.deploy_ops("rust", json!([])).await["version"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_deploy_changes_nothing() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let before = host.list("/v1/handlers/probe/versions").await;
    let whole = std::fs::read(component("probe-rust")).unwrap();
    folder.write("probe.wasm", &whole[..whole.len() / 2]);
    folder.run(&["deploy", "probe.wasm"]).await.fails_with(&["invalid-component"]);
    folder.write("probe.wasm", &whole);
    folder.run(&["deploy", "probe.wasm", "--memory-mib", "0"]).await.fails_with(&["memory_mib"]);
    assert_eq!(host.list("/v1/handlers/probe/versions").await, before);
    assert_eq!(host.probe(json!([step(1)])).await, json!([1]));
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn compiled_code_that_no_version_in_use_needs_leaves_memory() {
    let folder = Folder::new();
    let host = folder.serve(&["--max-parked", "0"]).await;
    let digest = host.deploy("probe", "bench-wait-rust", json!({})).await["deployment"]["component"].take();
    let id = host.start(Value::Null).await;
    host.parked(&id, 1).await;
    host.sigkill().await;

    // Code that comes from the cache is mapped under its file's name.
    let host = folder.serve(&["--max-parked", "0"]).await;
    let maps = format!("/proc/{}/maps", host.child.id().unwrap());
    let is_loaded = || std::fs::read_to_string(&maps).unwrap().contains(digest.as_str().unwrap());
    host.parked(&host.start(Value::Null).await, 1).await;
    assert!(is_loaded());
    host.deploy("probe", "probe-rust", json!({})).await;
    until("the old code is unloaded", async || (!is_loaded()).then_some(())).await;
    host.send(&id, "go", 7).await;
    assert_eq!(host.output(&id).await, 7);
}
