//! The residents alone: no instance and no store.

use futures::FutureExt;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::*;
use crate::model::rows::{Due, RunHeader, RunRow, Status};
use crate::model::time::Timestamp;

const ORDERS: HandlerId = HandlerId(1);
const AGENTS: HandlerId = HandlerId(2);

fn admitted(residents: &Residents, run: RunKey, handler: HandlerId) -> Arc<ResidentHandle> {
    let Admission::Admitted(handle) = residents.admit(run, handler) else { panic!("run {run} was not admitted") };
    handle
}

fn parked(residents: &Residents, run: RunKey) -> Arc<ResidentHandle> {
    let handle = admitted(residents, run, ORDERS);
    residents.park(run);
    handle
}

/// Offers events to a run, and returns the channel on which their sender waits.
fn hand_off(residents: &Residents, run: RunKey) -> oneshot::Receiver<crate::store::Result<()>> {
    let header = RunHeader {
        namespace: "default".into(),
        id: "run".into(),
        handler: "orders".into(),
        version: 1,
        labels: Default::default(),
        created_at: Timestamp::default(),
        parent: None,
        concurrency: None,
        priority: 0,
        start_at: None,
        retry: None,
    };
    let row = RunRow {
        key: run,
        header,
        status: Status::Waiting,
        due: Due::Never,
        generation: 1,
        revision: 1,
        write_id: 0,
        last_seq: 2,
        updated_at: Timestamp::default(),
        unread_events: 0,
        unread_bytes: 0,
        error: None,
        facts: Default::default(),
        usage: Default::default(),
        slot: None,
        joins_queue_later: false,
        retried_as: None,
        replay_from: 1,
        kept_from: 1,
        host: 0,
    };
    let (answer, answered) = oneshot::channel();
    residents.hand_off(run, || EventHandoff {
        row,
        changes: Default::default(),
        handed: Handed::Events(Vec::new()),
        answer,
    });
    answered
}

#[test]
fn a_busy_handler_takes_eight_ninths_of_the_instances_and_another_still_finds_room() {
    let residents = Residents::new(90, 0);
    let taken = (0..).take_while(|&run| matches!(residents.admit(run, ORDERS), Admission::Admitted(_))).count();
    assert_eq!((taken, residents.executing_of(ORDERS)), (80, 80));
    admitted(&residents, 1000, AGENTS);

    assert_eq!([0, 1, 1000].map(|run| residents.leave(run)), [Departure::Clean, Departure::Clean, Departure::Clean]);
    admitted(&residents, 2000, ORDERS);
    assert_eq!((residents.executing_of(ORDERS), residents.executing_of(AGENTS)), (79, 0));
}

#[test]
fn an_executing_run_is_never_evicted_to_make_room() {
    let residents = Residents::new(1, 1);
    let executing = admitted(&residents, 1, ORDERS);
    assert!(matches!(residents.admit(2, AGENTS), Admission::Full));
    assert!(!executing.is_evicted());
}

#[test]
fn the_oldest_parked_run_makes_room_for_a_new_one() {
    let residents = Residents::new(2, 2);
    let [first, second] = [1, 2].map(|run| parked(&residents, run));
    // Waking and parking again makes the first run the newer of the two.
    assert_eq!(residents.unpark(1), Unparked::Executing);
    residents.park(1);
    admitted(&residents, 3, ORDERS);
    assert_eq!((first.idle().now_or_never(), second.idle().now_or_never()), (None, Some(Woken::Evicted)));
    assert_eq!(residents.counts(), (1, 1));
}

#[test]
fn a_lowered_limit_evicts_half_of_the_parked_runs_and_rises_again_to_the_capacity() {
    let residents = Residents::new(6, 6);
    residents.lower_limit();
    assert_eq!(residents.limit(), 6);
    let handles = [1, 2, 3].map(|run| parked(&residents, run));
    admitted(&residents, 4, ORDERS);
    residents.lower_limit();
    assert_eq!(handles.map(|handle| handle.is_evicted()), [true, true, false]);

    admitted(&residents, 5, ORDERS);
    assert_eq!(residents.counts(), (2, 0));
    assert!(matches!(residents.admit(6, AGENTS), Admission::Full));
    let limits = [(); 5].map(|()| {
        residents.raise_limit();
        residents.limit()
    });
    assert_eq!(limits, [3, 4, 5, 6, 6]);
}

#[test]
fn no_more_runs_stay_parked_than_allowed() {
    for (max_parked, evicted) in [(0, [true, true, true]), (2, [true, false, false])] {
        let residents = Residents::new(10, max_parked);
        assert_eq!([1, 2, 3].map(|run| parked(&residents, run)).map(|handle| handle.is_evicted()), evicted);
        assert_eq!(residents.counts(), (0, max_parked));
    }
}

#[test]
fn an_evicted_run_frees_its_instance_at_once_and_can_neither_park_nor_wake() {
    let residents = Residents::new(1, 1);
    admitted(&residents, 1, ORDERS);
    residents.evict(1);
    residents.park(1);
    assert_eq!((residents.counts(), residents.unpark(1)), ((0, 0), Unparked::Refused));
    admitted(&residents, 2, ORDERS);
}

#[test]
fn a_parked_run_does_not_wake_past_its_handler_s_share() {
    let residents = Residents::new(9, 9);
    parked(&residents, 0);
    for run in 1..=8 {
        admitted(&residents, run, ORDERS);
    }
    assert_eq!(residents.unpark(0), Unparked::Refused);
    assert_eq!(hand_off(&residents, 0).try_recv().unwrap_err(), TryRecvError::Closed);
    residents.leave(1);
    assert_eq!(residents.unpark(0), Unparked::Executing);
}

#[test]
fn a_change_is_seen_by_the_owner_or_else_reported_as_the_owner_leaves() {
    let residents = Residents::new(4, 4);
    let seen = parked(&residents, 1);
    let mut idle = Box::pin(seen.idle());
    assert_eq!((&mut idle).now_or_never(), None);
    assert_eq!(residents.mark_changed(1), Presence::Resident);
    assert_eq!((idle.now_or_never(), residents.leave(1)), (Some(Woken::Changed), Departure::Clean));
    assert_eq!(residents.mark_changed(1), Presence::Absent);

    // A run that is evicted and has not left yet cannot be admitted again, so the wake-up must not be lost.
    admitted(&residents, 2, ORDERS);
    residents.evict(2);
    assert!(matches!(residents.admit(2, ORDERS), Admission::AlreadyResident));
    assert_eq!(residents.leave(2), Departure::MissedChange);
}

#[test]
fn a_poll_marks_the_executing_runs_and_leaves_the_parked_ones_asleep() {
    let residents = Residents::new(4, 4);
    let handles = [parked(&residents, 1), admitted(&residents, 2, ORDERS)];
    assert_eq!(residents.mark_executing_changed(), BTreeSet::from([2]));
    assert_eq!(handles.map(|handle| handle.take_changed()), [false, true]);
}

#[test]
fn events_are_handed_only_to_a_parked_run_and_go_back_to_their_sender_if_it_leaves() {
    let residents = Residents::new(4, 4);
    admitted(&residents, 1, ORDERS);
    for executing_or_absent in [1, 9] {
        assert_eq!(hand_off(&residents, executing_or_absent).try_recv().unwrap_err(), TryRecvError::Closed);
    }

    let handle = parked(&residents, 2);
    let mut answer = hand_off(&residents, 2);
    assert_eq!((residents.counts(), handle.idle().now_or_never()), ((2, 0), Some(Woken::Changed)));
    assert_eq!(answer.try_recv().unwrap_err(), TryRecvError::Empty);
    residents.leave(2);
    assert_eq!(answer.try_recv().unwrap_err(), TryRecvError::Closed);
}
