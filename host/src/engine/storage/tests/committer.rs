use futures::future::join_all;

use super::Fault::{AfterCommit, BeforeCommit};
use super::*;
use crate::engine::storage::committer::BATCH_WRITES;
use crate::model::limits::MIB;
use crate::model::writes::Segment;

#[tokio::test(start_paused = true)]
async fn the_writes_that_arrive_during_one_commit_share_the_next_up_to_a_limit() {
    let rig = Rig::new();
    let busy = rig.hold_disk();
    let owner = rig.new_run(1);
    owner.flush();
    idle().await;
    let runs = 2..2 + BATCH_WRITES as u64 + 3;
    let outsiders = join_all(runs.map(|run| rig.storage.commit(vec![creation(run, &run.to_string())])));
    let (results, ()) = tokio::join!(tokio::task::unconstrained(outsiders), async { drop(busy) });
    assert!(results.into_iter().all(|result| result.unwrap() == CommitResult::Committed(vec![1])));
    // The write that starts a batch does not count towards the limit.
    assert_eq!(rig.batches(), [1, 1 + BATCH_WRITES, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_takes_no_more_writes_once_it_is_large() {
    let rig = Rig::new();
    let owners = [1, 2, 3].map(|run| rig.new_run(run));
    for owner in &owners {
        owner.add(line(&"x".repeat(9 * MIB)));
        owner.flush();
    }
    owners[2].sync().await.unwrap();
    assert_eq!(rig.batches(), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_spares_the_rest_of_its_batch_and_is_not_reported_as_committed() {
    let rig = Rig::new();
    let writes = [creation(1, "same"), creation(2, "same"), creation(3, "other")];
    let results = join_all(writes.map(|write| rig.storage.commit(vec![write]))).await;
    let conflicts = Vec::from_iter(results.into_iter().map(|result| result.unwrap() == CommitResult::Conflict));
    assert_eq!((conflicts, rig.batches()), (vec![false, true, false], vec![3]));
    assert_eq!(*rig.reported.lock(), [(1, 1), (3, 1)]);
}

#[tokio::test(start_paused = true)]
async fn an_owner_s_write_is_stored_and_reported_once_whatever_its_failed_commits_did() {
    for (faults, commits) in
        [(&[BeforeCommit, BeforeCommit][..], 3), (&[AfterCommit], 1), (&[BeforeCommit, AfterCommit], 2)]
    {
        let rig = Rig::new();
        let outbox = rig.stored_run(1).await;
        rig.fail(faults);
        assert_eq!(outbox.commit_if(0, line("once")).await.unwrap(), Checked::Committed);
        assert_eq!(rig.journal(1).await, ["first", "once"]);
        assert_eq!((rig.batches().len(), rig.reported.lock().clone()), (commits, vec![(1, 2)]));
        assert_eq!((outbox.last_seq(), outbox.revision()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outsider_s_write_is_tried_once() {
    let rig = Rig::new();
    rig.fail(&[BeforeCommit]);
    assert!(rig.storage.commit(vec![creation(1, "1")]).await.is_err());
    tokio::time::sleep(10 * RETRY_DELAY).await;
    assert!(rig.batches() == [1] && rig.row(1).await.is_none() && rig.storage.outage().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_creation_failed_never_appears_later() {
    let rig = Rig::new();
    rig.fail(&[BeforeCommit]);
    assert!(matches!(rig.new_run(1).sync().await, Err(Lost::NotCreated(_))));
    tokio::time::sleep(10 * RETRY_DELAY).await;
    assert!(rig.batches() == [1] && rig.row(1).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_creation_that_seemed_to_fail_counts_even_if_another_host_has_claimed_the_run() {
    let rig = Rig::new();
    rig.fail(&[AfterCommit]);
    let outbox = rig.new_run(1);
    outbox.flush();
    idle().await;
    let expect = Expect::Present { generation: 1, revision: None };
    let claimed = RunWrite { run: 1, expect, write_id: Some(7), changes: claim(Timestamp::default()) };
    rig.store.commit(Arc::new(vec![vec![Write::Run(claimed)]])).await.unwrap();
    outbox.created().await.unwrap();
    assert_eq!(rig.row(1).await.unwrap().write_id, 7);
}

#[tokio::test(start_paused = true)]
async fn during_an_outage_an_owner_waits_and_outsiders_get_the_error() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    rig.fail(&[BeforeCommit; 100]);
    outbox.add(line("kept"));
    outbox.flush();
    idle().await;
    assert!(rig.storage.commit(vec![creation(2, "2")]).await.is_err());
    assert!(rig.storage.outage().is_some() && outbox.sync().now_or_never().is_none());

    rig.disk.faults.lock().clear();
    outbox.sync().await.unwrap();
    assert_eq!(rig.journal(1).await, ["first", "kept"]);
    assert!(rig.storage.outage().is_none());
}

#[tokio::test(start_paused = true)]
async fn closing_waits_for_the_last_write() {
    let rig = Rig::new();
    rig.new_run(1).flush();
    Arc::new(rig.storage).close_if_unused().await;
    assert_eq!(*rig.reported.lock(), [(1, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_error_fails_only_the_group_that_causes_it() {
    let rig = Rig::new();
    let mut owners = Vec::new();
    for run in 1..=8 {
        owners.push(rig.stored_run(run).await);
    }
    // A second segment that ends at the same entry breaks a unique index.
    let clash = || Changes { segments: vec![Segment { entries: 0, bytes: b"[]".into() }], ..Changes::default() };
    for (index, owner) in owners.iter().enumerate() {
        owner.add(if index == 2 { clash() } else { line("second") });
        owner.flush();
    }
    let outsider = rig.row(8).await.unwrap().write_if_unchanged(clash());
    assert!(matches!(rig.storage.commit(vec![outsider]).await, Err(StoreError::Lasting(_))));
    for (run, owner) in (1..).zip(&owners) {
        assert_eq!(matches!(owner.sync().await, Err(Lost::Refused(StoreError::Lasting(_)))), run == 3);
        assert_eq!(rig.journal(run).await.len(), if run == 3 { 1 } else { 2 });
    }
    assert!(rig.storage.outage().is_none());
}

#[tokio::test(start_paused = true)]
async fn the_writes_that_an_outage_has_held_up_are_sent_in_batches_of_the_usual_size() {
    let rig = Rig::new();
    let owners = join_all((1..=3 * BATCH_WRITES as u64).map(|run| rig.stored_run(run))).await;
    rig.fail(&[BeforeCommit; 10]);
    for owner in &owners {
        owner.add(line("second"));
        owner.flush();
    }
    while !rig.disk.faults.lock().is_empty() {
        idle().await;
    }
    rig.disk.batches.lock().clear();
    owners.last().unwrap().sync().await.unwrap();
    join_all(owners.iter().map(|owner| owner.sync())).await;
    assert_eq!(rig.batches(), [BATCH_WRITES; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_committer_that_panics_lets_its_writers_go_and_is_started_again() {
    let store = Arc::new(Sqlite::in_memory().unwrap());
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let storage = Storage::new(store, Arc::new(Cluster::new(None)), Arc::default(), move |_| {
        assert!(!is_first.swap(false, std::sync::atomic::Ordering::SeqCst), "on purpose");
    });
    let outbox = storage.outbox_for_new_run(1, header("1"));
    outbox.add(line("first"));
    assert!(matches!(outbox.sync().await, Err(Lost::NotCreated(StoreError::Passing(_)))));
    assert_eq!(storage.commit(vec![creation(2, "2")]).await, Ok(CommitResult::Committed(vec![1])));
}
