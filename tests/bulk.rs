//! Verbs on all the runs that pass some filters.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn filters_pick_the_runs_and_a_dry_run_changes_none() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    for (id, team) in [("a", "x"), ("b", "x"), ("c", "y")] {
        host.start_with(json!([wait("go")]), json!({"id": id, "labels": {"team": team}})).await;
    }
    host.start_with(json!([{"op": "trap"}]), json!({"id": "d", "labels": {"team": "x"}})).await;
    host.settled("d", "blocked").await;
    assert_eq!(folder.run(&["cancel", "--label", "team=x", "--dry-run"]).await.ok(), "d\nb\na\n");
    assert_eq!(folder.run(&["pause", "--handler", "probe"]).await.ok(), "c\nb\na\n");
    folder.run(&["cancel", "--label", "team=x"]).await.fails_with(&["d: a blocked run", "took effect on 2 runs"]);
    tokio::join!(host.settled("a", "cancelled"), host.settled("b", "cancelled"));
    assert_eq!(folder.run(&["resume", "--status", "paused", "--json"]).await.json()["changed"], json!(["c"]));
    assert_eq!(folder.run(&["delete", "--status", "cancelled"]).await.ok(), "b\na\n");
    assert_eq!(column(&host.list("/v1/runs").await, "id"), json!(["d", "c"]));
    for words in [
        &["delete"][..],
        &["delete", "--dry-run"],
        &["cancel", "c", "--dry-run"],
        &["cancel", "c", "--handler", "probe"],
    ] {
        assert_eq!(folder.run(words).await.code, Some(2), "{words:?}");
    }
}
