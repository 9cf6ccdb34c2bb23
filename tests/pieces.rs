//! A large journal is forked and deleted in pieces, and its run still appears and vanishes at once.

use std::time::Duration;

use crate::support::*;

const LEFT_BEHIND: &str = "SELECT count(*) FROM runs WHERE namespace = '' UNION ALL
                           SELECT count(*) FROM journal WHERE run NOT IN (SELECT key FROM runs) UNION ALL
                           SELECT count(*) FROM events WHERE run NOT IN (SELECT key FROM runs)";

async fn host() -> Inside {
    Inside::new(Setup { poll_period: Some(Duration::from_millis(50)), ..Setup::default() }).await
}

/// Starts a run of 12 MiB. Its waits, events, children and usage begin in one piece and are settled in another.
async fn large_run(host: &Inside) -> Value {
    let bulk = json!({"op": "repeat", "times": 8, "ops": [{"op": "step", "size": MIB / 2, "usage": {"tokens": 1}}]});
    let early =
        json!([wait("first"), {"op": "hook", "type": "h"}, child("child", "kid", json!([step(7)])), publish("t", 1)]);
    let ops = json!([
        {"op": "repeat", "times": 1, "ops": early}, bulk, {"op": "all", "ops": [wait("middle"), bulk]}, bulk, wait("last"),
        wait("unread"), {"op": "continue", "ops": []},
    ]);
    host.start_with(ops, json!({"id": "source", "labels": {"team": "a"}})).await;
    for event_type in ["unread", "middle", "first"] {
        host.send("source", event_type, 1).await;
    }
    let is_at_last = |run: &Value| run["status"] == "waiting" && run["waiting_on"][0]["type"] == "last";
    until("it waits for the last event", async || Some(host.run("source").await).filter(is_at_last)).await
}

/// Holds the second piece of the next fork.
fn second_piece(host: &Inside) -> impl Future<Output = tokio::sync::oneshot::Sender<()>> + use<> {
    host.store.hold(|write| write.changes.is_all_copied() && write.expect.new_header().is_none())
}

#[apply(on_each_store)]
async fn a_large_fork_appears_whole_after_commits_of_bounded_size() {
    let host = host().await;
    let source = large_run(&host).await;
    host.store.take_largest_commit();
    let held = second_piece(&host);
    let midway = async {
        let _held = held.await;
        host.get("/v1/runs/copy").await.refused(404, "run-not-found");
        assert_eq!(column(&host.list("/v1/runs").await, "id"), json!(["kid", "source"]));
        assert_eq!(host.get("/v1/verify").await.expect(200)["runs"], 2);
    };
    let (forked, ()) =
        tokio::join!(host.verb("source", "fork", json!({"from": source["last_seq"], "id": "copy"})), midway);
    let forked = forked.expect(201);
    assert!((MIB..3 * MIB).contains(&host.store.take_largest_commit()));
    for field in ["usage", "waiting_on", "labels"] {
        assert_eq!(forked[field], source[field], "{field}");
    }
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
    host.send("copy", "last", 1).await;
    host.output("copy").await;
    assert_eq!(host.run("source").await["status"], "waiting");
}

#[apply(on_each_store)]
async fn a_large_fork_that_loses_its_id_or_its_caller_leaves_nothing() {
    let host = host().await;
    let fork = json!({"from": large_run(&host).await["last_seq"], "id": "copy"});
    let other = host.beside(false).await;
    let held = second_piece(&host);
    let take_the_id = async {
        let _held = held.await;
        other.start_with(json!([]), json!({"id": "copy"})).await;
    };
    tokio::join!(host.verb("source", "fork", fork.clone()), take_the_id).0.refused(409, "run-conflict");
    assert_eq!(host.numbers(LEFT_BEHIND).await, [0, 0, 0]);

    let held = second_piece(&host);
    tokio::select! {
        _ = host.verb("source", "fork", with(fork, json!({"id": "dropped"}))) => panic!("the fork was not held"),
        _ = held => {}
    }
    let sweeps = host.store.calls("runs");
    until("maintenance has looked twice", async || (host.store.calls("runs") > sweeps + 1).then_some(())).await;
    assert_eq!(host.numbers(LEFT_BEHIND).await, [1, 0, 0], "a fork that may still be copying is left alone");
    host.clock.advance(5 * 60 * 1000);
    until("it is removed", async || (host.numbers(LEFT_BEHIND).await == [0, 0, 0]).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_large_run_vanishes_at_once_and_is_removed_in_pieces_even_if_the_delete_is_cut_short() {
    let host = host().await;
    let fork = json!({"from": large_run(&host).await["last_seq"], "id": "copy"});
    host.verb("source", "fork", fork).await.has(201);
    for id in ["source", "copy"] {
        host.order(id, "cancel", json!({"force": true})).await;
    }
    let commits = host.store.commits();
    host.call("DELETE", "/v1/runs/copy", "").await.has(204);
    assert!(host.store.commits() - commits > 8);
    assert_eq!(host.numbers(LEFT_BEHIND).await, [0, 0, 0]);

    // This is all that a delete has done if its host dies after the first commit.
    let row = host.row("source").await;
    let hide = stepwell::internal::Write::Hide { run: row.key, generation: row.generation, revision: row.revision };
    host.stored.commit(vec![vec![hide]].into()).await.unwrap();
    host.get("/v1/runs/source").await.refused(404, "run-not-found");
    host.output(&host.start_with(json!([]), json!({"id": "source"})).await).await;
    until("it is removed", async || (host.numbers(LEFT_BEHIND).await == [0, 0, 0]).then_some(())).await;
}
