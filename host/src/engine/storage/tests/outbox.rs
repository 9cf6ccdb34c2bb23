use tokio::sync::oneshot;

use super::*;
use crate::engine::storage::outbox::{FLUSH_BYTES, FULL_BYTES};
use crate::model::rows::{Due, Status};

fn hand_off(outbox: &Outbox, revision: u64) -> oneshot::Receiver<store::Result<()>> {
    let (answer, answered) = oneshot::channel();
    outbox.add_handoff(Handoff { revision, answer }, line("event"));
    answered
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_until_it_is_wanted_and_then_all_of_it_in_one_commit() {
    let rig = Rig::new();
    let outbox = rig.new_run(1);
    outbox.add(line("second"));
    let mut created = Box::pin(outbox.created());
    idle().await;
    assert!((&mut created).now_or_never().is_none() && outbox.is_new() && rig.batches().is_empty());

    outbox.sync().await.unwrap();
    created.await.unwrap();
    assert_eq!((rig.journal(1).await, rig.batches()), (vec!["first".into(), "second".into()], vec![1]));
    assert_eq!((outbox.last_seq(), outbox.generation(), outbox.is_new(), outbox.is_running()), (2, 1, false, true));
}

#[tokio::test(start_paused = true)]
async fn one_write_is_in_flight_at_a_time_and_a_sync_waits_for_its_own_additions() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    let busy = rig.hold_disk();
    for text in ["a", "b", "c"] {
        outbox.add(line(text));
        outbox.flush();
        idle().await;
    }
    let mut synced = Box::pin(outbox.sync());
    assert!((&mut synced).now_or_never().is_none());
    drop(busy);
    synced.await.unwrap();
    assert_eq!(rig.journal(1).await, ["first", "a", "b", "c"]);
    assert_eq!((rig.batches(), rig.reported.lock().clone()), (vec![1, 1], vec![(1, 2), (1, 4)]));
}

#[tokio::test(start_paused = true)]
async fn much_data_starts_a_write_and_too_much_makes_the_handler_wait() {
    for (bytes, commits, waits) in [(1, 0, false), (FLUSH_BYTES, 1, false), (FULL_BYTES, 1, true)] {
        let rig = Rig::new();
        let outbox = rig.stored_run(1).await;
        let _busy = rig.hold_disk();
        outbox.add(line(&"x".repeat(bytes)));
        assert_eq!(outbox.backpressure().now_or_never().is_none(), waits, "{bytes}");
        idle().await;
        assert_eq!(rig.batches().len(), commits, "{bytes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_conflict_drops_the_conditional_changes_and_keeps_the_earlier_ones() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    rig.write_as_outsider(1, line("outsider")).await;
    outbox.add(line("earlier"));
    assert_eq!(outbox.commit_if(0, line("stale")).await.unwrap(), Checked::Conflict);

    let parked = Changes { state: Some((Status::Waiting, Due::Never)), ..line("fresh") };
    assert_eq!(outbox.commit_if(1, parked).await.unwrap(), Checked::Committed);
    assert_eq!(rig.journal(1).await, ["first", "outsider", "earlier", "fresh"]);
    assert_eq!((outbox.revision(), rig.row(1).await.unwrap().revision, outbox.is_running()), (2, 2, false));
}

#[tokio::test(start_paused = true)]
async fn a_superseded_owner_writes_nothing_more() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    rig.write_as_outsider(1, claim(Timestamp::default())).await;
    outbox.add(line("late"));
    assert!(matches!(outbox.sync().await, Err(Lost::Superseded)));
    assert!(matches!(outbox.commit_if(1, line("later")).await, Err(Lost::Superseded)));
    assert!(matches!(outbox.backpressure().await, Err(Lost::Superseded)));
    assert_eq!(rig.journal(1).await, ["first"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_whose_id_is_taken_is_lost() {
    let rig = Rig::new();
    rig.storage.commit(vec![creation(9, "1")]).await.unwrap();
    let outbox = rig.new_run(1);
    assert!(matches!(outbox.commit_if(0, line("end")).await, Err(Lost::Superseded)));
    assert!(matches!(outbox.created().await, Err(Lost::Superseded)) && rig.row(1).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_write_to_another_run_commits_with_the_owner_s_entry_or_not_at_all() {
    let rig = Rig::new();
    let outbox = rig.new_run(1);
    assert_eq!(outbox.commit_with(line("taken"), vec![creation(2, "1")]).await.unwrap(), Ok(Checked::Conflict));
    assert_eq!(outbox.commit_with(line("started"), vec![creation(3, "child")]).await.unwrap(), Ok(Checked::Committed));
    assert_eq!(rig.journal(1).await, ["first", "started"]);
    assert!(rig.row(2).await.is_none() && rig.row(3).await.is_some() && !outbox.is_self_contained());
}

#[tokio::test(start_paused = true)]
async fn only_a_run_that_its_owner_created_and_gave_no_facts_is_self_contained() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    assert!(outbox.is_self_contained());
    assert!(!rig.storage.outbox_for_stored_run(1, 1).is_self_contained());
    let mut fact = Changes::default();
    fact.count_deaths(1);
    outbox.add(fact);
    outbox.sync().await.unwrap();
    assert!(!outbox.is_self_contained());
}

#[tokio::test(start_paused = true)]
async fn handed_events_share_a_commit_with_the_end_and_only_then_is_their_sender_told() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    let mut answer = hand_off(&outbox, 0);
    idle().await;
    assert!(answer.try_recv().is_err());
    // The owner already counts the handoff's own rise of the revision.
    assert_eq!(outbox.commit_if(1, line("end")).await.unwrap(), Checked::Committed);
    answer.try_recv().unwrap().unwrap();
    assert_eq!((rig.batches(), outbox.revision(), rig.row(1).await.unwrap().revision), (vec![1], 1, 1));
    assert_eq!(rig.journal(1).await, ["first", "event", "end"]);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_has_read_handed_events_loses_the_run_if_they_conflict() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    let answer = hand_off(&outbox, 0);
    rig.write_as_outsider(1, line("outsider")).await;
    assert!(matches!(outbox.commit_if(1, line("end")).await, Err(Lost::Superseded)));
    assert!(answer.await.is_err());
    assert_eq!(rig.journal(1).await, ["first", "outsider"]);
}

#[tokio::test(start_paused = true)]
async fn the_sender_of_handed_events_gets_a_commit_s_error_and_the_events_are_still_written_once() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    rig.fail(&[Fault::BeforeCommit]);
    let answer = hand_off(&outbox, 0);
    outbox.sync().await.unwrap();
    assert!(answer.await.unwrap().is_err());
    assert_eq!(rig.journal(1).await, ["first", "event"]);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_stops_waiting_for_a_conditional_write_may_add_again() {
    let rig = Rig::new();
    let outbox = rig.stored_run(1).await;
    let busy = rig.hold_disk();
    assert!(outbox.commit_if(7, line("stale")).now_or_never().is_none());
    idle().await;
    outbox.add(line("later"));
    drop(busy);
    outbox.sync().await.unwrap();
    assert_eq!(rig.journal(1).await, ["first", "later"]);
}

#[tokio::test(start_paused = true)]
#[should_panic = "adds nothing while it waits"]
async fn adding_during_a_conditional_write_is_a_bug() {
    let outbox = Rig::new().new_run(1);
    let mut waiting = Box::pin(outbox.commit_if(0, line("end")));
    assert!((&mut waiting).now_or_never().is_none());
    outbox.add(line("out of order"));
}

#[tokio::test(start_paused = true)]
#[should_panic = "whose outbox is empty"]
async fn handing_events_to_an_outbox_that_is_not_empty_is_a_bug() {
    drop(hand_off(&Rig::new().new_run(1), 0));
}
