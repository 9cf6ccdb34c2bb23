//! Finds the due runs in the store's index, and wakes them as room allows.
//!
//! This loop alone would get every run done. Every other call of [`Executor::wake`] only makes a run start sooner.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::due_runs::{DueRuns, Queue};
use super::residents::Admission;
use super::{Dependencies, Executor, driver};
use crate::model::rows::{DueLevel, HEAD_START_MS, RunKey};
use crate::model::time::Timestamp;
use crate::model::version::HandlerId;
use crate::store;

/// While runs wait for room, this many of a handler's woken runs may go ahead before its oldest due run is admitted.
const WOKEN_IN_A_ROW: u32 = 3;
/// How many runs of one handler a pass leaves to other hosts before it stops looking.
const MOST_LEFT_TO_OTHERS: usize = 512;

#[derive(Default)]
pub struct Dispatcher {
    /// The time of the next pass, in milliseconds.
    next_pass: AtomicU64,
    is_saturated: AtomicBool,
    changed: Notify,
    /// How many woken runs of each handler have gone ahead since its oldest due run was last admitted.
    gone_ahead: Mutex<HashMap<HandlerId, u32>>,
}

/// A due run could not be admitted to memory.
pub struct NoRoom;

/// Whether waking a run took up room.
enum Room {
    Taken,
    NotNeeded,
}

impl Dispatcher {
    pub fn expect_due(&self, time: Timestamp) {
        if self.next_pass.fetch_min(time.millis(), SeqCst) > time.millis() {
            self.changed.notify_one();
        }
    }

    /// Whether some due run is waiting for room.
    pub fn is_saturated(&self) -> bool {
        self.is_saturated.load(SeqCst)
    }

    /// Says that a run has parked or left, so that another could be admitted.
    pub fn room_freed(&self) {
        if self.is_saturated() {
            self.changed.notify_one();
        }
    }

    fn queue_in_turn(&self, handler: HandlerId) -> Queue {
        if self.gone_ahead.lock().get(&handler) < Some(&WOKEN_IN_A_ROW) { Queue::Woken } else { Queue::All }
    }

    fn admitted_from(&self, handler: HandlerId, queue: Queue) {
        let mut gone_ahead = self.gone_ahead.lock();
        match queue {
            Queue::Woken => *gone_ahead.entry(handler).or_default() += 1,
            Queue::All => drop(gone_ahead.remove(&handler)),
        }
    }
}

impl Executor {
    /// Has a run that may be due look at its row. If there is no room for the run, the dispatcher wakes it later.
    pub(super) fn wake(self: &Arc<Self>, run: RunKey, handler: HandlerId) {
        let _ = self.try_wake(run, handler);
    }

    fn try_wake(self: &Arc<Self>, run: RunKey, handler: HandlerId) -> Result<Room, NoRoom> {
        if !self.is_executing() {
            return Ok(Room::NotNeeded);
        }
        match self.residents.admit(run, handler) {
            Admission::Admitted(resident) => {
                driver::resume(self.clone(), run, resident);
                Ok(Room::Taken)
            }
            Admission::AlreadyResident => Ok(Room::NotNeeded),
            Admission::Full => {
                // Room may have been freed just before the flag was set, so the dispatcher must make one more pass.
                if !self.dispatcher.is_saturated.swap(true, SeqCst) {
                    self.dispatcher.changed.notify_one();
                }
                Err(NoRoom)
            }
        }
    }

    pub(super) async fn dispatch(self: Arc<Self>) {
        let Dependencies { environment, tasks, .. } = &self.deps;
        loop {
            self.dispatcher.next_pass.store(u64::MAX, SeqCst);
            self.adjust_limit(environment.now());
            let next = self.wake_due().await.unwrap_or_else(|error| {
                tracing::warn!("cannot look for due runs: {error}");
                Timestamp::MAX
            });
            self.dispatcher.next_pass.fetch_min(next.millis(), SeqCst);
            tokio::select! {
                biased;
                () = tasks.stopping() => return,
                () = self.dispatcher.changed.notified() => {}
                () = environment.clock().sleep_until(next), if next < Timestamp::MAX => {}
                () = tokio::time::sleep(environment.poll_period()) => {}
            }
        }
    }

    /// Makes one pass, and returns the time at which the next run is due.
    async fn wake_due(self: &Arc<Self>) -> store::Result<Timestamp> {
        let mut levels = self.deps.storage.reader().first_due().await?;
        let now = self.deps.environment.now();
        let later = levels.extract_if(.., |level| level.first > now);
        let mut next = later.map(|level| level.first).min().unwrap_or(Timestamp::MAX);
        let mut full = HashSet::new();
        for level in self.in_turn(levels) {
            // Room that is freed during the pass must not go to a lower priority.
            if !full.contains(&handler_of(&level)) {
                match self.wake_level(&level, now).await? {
                    Ok(later) => next = next.min(later),
                    Err(NoRoom) => drop(full.insert(handler_of(&level))),
                }
            }
        }
        if full.is_empty() {
            self.dispatcher.is_saturated.store(false, SeqCst);
        }
        Ok(next)
    }

    /// The handlers with the fewest executing runs go first. Priority then reorders the turns of each namespace among
    /// themselves, so that no namespace can use it to get ahead of another.
    fn in_turn(&self, mut levels: Vec<DueLevel>) -> Vec<DueLevel> {
        levels.sort_by_cached_key(|level| (self.residents.executing_of(handler_of(level)), level.first));
        let mut turns = Vec::from_iter(0..levels.len());
        turns.sort_by_key(|&turn| &levels[turn].namespace);
        levels.sort_by_cached_key(|level| (level.namespace.clone(), Reverse(level.priority)));
        let mut placed = Vec::from_iter(turns.into_iter().zip(levels));
        placed.sort_by_key(|&(turn, _)| turn);
        placed.into_iter().map(|(_, level)| level).collect()
    }

    /// Wakes the due runs of one level, and returns the time at which its next run is due.
    async fn wake_level(
        self: &Arc<Self>,
        level: &DueLevel,
        now: Timestamp,
    ) -> store::Result<Result<Timestamp, NoRoom>> {
        let handler = handler_of(level);
        let mut due = DueRuns::new(self.deps.storage.reader(), level, now);
        // The order matters only if some runs will have to wait, and keeping it costs one more read.
        let is_contended = self.dispatcher.is_saturated() || due.is_backlog().await?;
        let mut left_to_others = Vec::new();
        let mut next = loop {
            let queue = if is_contended { self.dispatcher.queue_in_turn(handler) } else { Queue::All };
            let Some(run) = due.next(queue).await? else { break due.next_time() };
            if self.deps.cluster.is_preferred_for(run.key, run.last_host) {
                match self.try_wake(run.key, handler) {
                    Ok(Room::Taken) => self.dispatcher.admitted_from(handler, run.queue),
                    Ok(Room::NotNeeded) => {}
                    Err(no_room) => return Ok(Err(no_room)),
                }
            } else {
                left_to_others.push((run.since.plus_millis(HEAD_START_MS), run.key));
                if left_to_others.len() >= MOST_LEFT_TO_OTHERS {
                    break now.plus_millis(HEAD_START_MS);
                }
            }
        };
        // The preferred hosts work from the front of this list, so starting at the back avoids conflicts with them.
        for (time, run) in left_to_others.into_iter().rev() {
            if time > now {
                next = next.min(time);
            } else if let Err(no_room) = self.try_wake(run, handler) {
                return Ok(Err(no_room));
            }
        }
        Ok(Ok(next))
    }
}

fn handler_of(level: &DueLevel) -> HandlerId {
    HandlerId::of(&level.namespace, &level.handler)
}
