//! Group commit, and a store that fails.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use stepwell::internal::{Changes, CommitResult, Expect, RunWrite, Write};

use crate::support::*;

#[apply(on_each_store)]
async fn no_reply_leaves_before_its_commit() {
    let host = Inside::rust().await;
    let (id, outsider) = (host.start(json!([wait("go")])).await, host.beside(false).await);
    host.parked(&id, 1).await;
    let ending = host.store.hold_entry("run.completed");
    let path = format!("/v1/runs/{id}?wait=90s");
    let mut result = Box::pin(host.get(&path));
    assert!((&mut result).now_or_never().is_none());
    host.send_ahead(&id, "go", 1).await;
    let ending = ending.await;
    assert_eq!(outsider.run(&id).await["output"], Value::Null);

    let mut started = Box::pin(host.start(json!([])));
    assert!((&mut result).now_or_never().is_none() && (&mut started).now_or_never().is_none());
    drop(ending);
    assert_eq!(result.await.json()["output"], json!([{"payload": 1}]));
    host.output(&started.await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_that_wait_for_one_commit_share_the_next() {
    // Only on SQLite does a start read nothing first, so that one poll takes it to the committer. The stores share that
    // code.
    let host = Inside::on_sqlite(Setup { execute: false, ..Setup::default() }).await;
    let first = host.store.hold(|_| true);
    let mut starts = Box::pin(futures::future::join_all((0..25).map(|_| host.start(json!([])))));
    assert!((&mut starts).now_or_never().is_none());
    drop(first.await);
    starts.await;
    assert!(host.store.commits() <= 2, "{}", host.store.commits());
}

#[apply(on_each_store)]
async fn a_handler_goes_on_while_the_disk_is_busy() {
    const TIMEOUT_MS: u64 = 7777;
    let host = Inside::rust().await;
    let last = json!({"op": "step", "work_ms": 200_000, "timeout_ms": TIMEOUT_MS, "attempts": 1});
    let ops = json!([{"op": "repeat", "times": 1000, "ops": [step(1)]}, last]);
    let first = host.store.hold(|_| true);
    let (id, ()) = tokio::join!(host.start(ops), async {
        let _first = first.await;
        // Nothing leaves the host before a commit, but the clock shows when the last step's timeout is set.
        let deadline = host.clock.millis() + TIMEOUT_MS;
        until("the handler reaches its last step", async || host.clock.has_alarm_at(deadline).then_some(())).await;
        assert_eq!(host.store.commits(), 0);
    });
    let run = until("the last step times out", async || {
        host.clock.advance(TIMEOUT_MS);
        Some(host.run(&id).await).filter(|run| run["status"] == "completed")
    })
    .await;
    assert_eq!(run["output"][0], json!(vec![1; 1000]));
    assert!(host.store.commits() < 10, "{}", host.store.commits());
}

#[apply(on_each_store)]
async fn results_are_kept_through_failed_commits_and_written_once() {
    use Fault::*;
    for faults in [&[BeforeCommit, BeforeCommit][..], &[AfterCommit], &[BeforeCommit, AfterCommit, AfterCommit]] {
        let host = Inside::rust().await;
        let id = host.start(json!([wait("go"), step(1), {"op": "step", "value": 2, "work_ms": 5}])).await;
        host.parked(&id, 1).await;
        let writing = host.store.hold_entry("step.completed");
        host.send_ahead(&id, "go", 0).await;
        let writing = writing.await;
        host.store.fail(faults);
        drop(writing);
        assert_eq!(host.output(&id).await, json!([{"payload": 0}, 1, 2]), "{faults:?}");
        assert_eq!(host.journal(&id).await.len(), 9, "{faults:?}");
    }
}

#[apply(on_each_store)]
async fn while_the_store_fails_requests_get_503_and_leave_nothing() {
    let host = Inside::rust().await;
    let id = host.start(json!([{"op": "sleep", "ms": 1}])).await;
    host.parked(&id, 1).await;
    host.store.fail(&[Fault::BeforeCommit; 10_000]);
    host.clock.advance(1);
    until("the host is unhealthy", async || (host.get("/healthz").await.status == 503).then_some(())).await;
    host.offer(&id, json!({"type": "go"})).await.refused(503, "unavailable");
    host.post("/v1/runs", json!({"handler": "probe", "input": []})).await.refused(503, "unavailable");
    host.store.mend();
    assert_eq!(host.output(&id).await, json!([null]));
    assert_eq!((host.list("/v1/runs").await.len(), host.consumed(&id).await), (1, json!([])));
    until("the host is healthy", async || (host.get("/healthz").await.status == 200).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_group_commits_whole_or_not_at_all_and_spares_the_rest_of_its_batch() {
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let ids = [host.start(json!([])).await, host.start(json!([])).await];
    let (a, b) = (host.row(&ids[0]).await.key, host.row(&ids[1]).await.key);
    let claim = |run, generation, revision| {
        let changes = Changes { claim: true, ..Changes::default() };
        Write::Run(RunWrite { run, expect: Expect::Present { generation, revision }, write_id: None, changes })
    };
    let batch = vec![
        vec![claim(a, 0, None), claim(b, 7, None)],
        vec![claim(a, 0, Some(0)), claim(b, 0, None)],
        vec![claim(a, 1, Some(0))],
    ];
    let verdicts = host.stored.commit(Arc::new(batch)).await.unwrap();
    assert_eq!(verdicts, [CommitResult::Conflict, CommitResult::Committed(vec![1, 1]), CommitResult::Conflict]);
    let (a, b) = (host.row(&ids[0]).await, host.row(&ids[1]).await);
    assert_eq!([a.generation, a.revision, b.generation, b.revision], [1, 1, 1, 0]);
}

/// A host polls for writes to its executing runs only if it shares its store. The runtime has one thread, so the
/// handler's short timers fire, and the handler runs, between one poll and the next.
#[tokio::test]
async fn a_run_whose_creation_outlasts_a_poll_goes_on() {
    let test = async {
        let host = Inside::new(Setup { poll_period: Some(Duration::from_millis(20)), ..Setup::default() }).await;
        let creating = host.store.hold_entry("run.created");
        let ops = json!([{"op": "repeat", "times": 300, "ops": [{"op": "step", "work_ms": 5}]}]);
        let (id, ()) = tokio::join!(host.start(ops), async {
            let _creating = creating.await;
            // Each poll tells the owner to read its row, which does not exist yet, and ends by asking for tokens.
            let polls = host.store.calls("has_tokens") + 4;
            until("the host polls", async || (host.store.calls("has_tokens") >= polls).then_some(())).await;
        });
        assert_eq!(host.output(&id).await[0].as_array().unwrap().len(), 300);
        // The first claim and the end each raise the generation. An owner that had given up would need another claim.
        assert_eq!(host.row(&id).await.generation, 2);
    };
    StoreKind::Postgres.run(Box::pin(test)).await;
}
