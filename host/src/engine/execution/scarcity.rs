//! What the host does when it is short of memory, address space or files: it keeps fewer runs in memory, and tries the
//! run that met the shortage again later. While no more shortages occur, it gradually admits more again.

use hashlink::LruCache;
use parking_lot::Mutex;

use super::Executor;
use super::owner::{Halt, Owner};
use crate::engine::telemetry::ThrottledLog;
use crate::model::error::Error;
use crate::model::rows::{Due, RunKey, Status};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// The limit on residents rises once in this time.
const RAISE_EVERY_MS: u64 = 1000;
/// A run's delay doubles with each shortage in a row, so that a run that can never fit disturbs the others little.
const FIRST_DELAY_MS: u64 = 50;
const LONGEST_DELAY_MS: u64 = 30_000;
const DELAYED_RUNS: usize = 10_000;

pub struct Scarcity(Mutex<State>);

struct State {
    shortages: u64,
    limit_changed_at: Timestamp,
    /// The latest delay of each run that has met a shortage, and when that delay began.
    delays: LruCache<RunKey, (u64, Timestamp)>,
    log: ThrottledLog,
}

impl Default for Scarcity {
    fn default() -> Self {
        Self(Mutex::new(State {
            shortages: 0,
            limit_changed_at: Timestamp::default(),
            delays: LruCache::new(DELAYED_RUNS),
            log: ThrottledLog::default(),
        }))
    }
}

impl Scarcity {
    fn next_delay_ms(&self, run: RunKey, now: Timestamp) -> u64 {
        let delays = &mut self.0.lock().delays;
        let recent = delays.get(&run).filter(|(_, began)| now < began.plus_millis(2 * LONGEST_DELAY_MS));
        let delay_ms = recent.map_or(FIRST_DELAY_MS, |(delay_ms, _)| LONGEST_DELAY_MS.min(2 * delay_ms));
        delays.insert(run, (delay_ms, now));
        delay_ms
    }
}

impl Executor {
    /// Returns how often the host has been short of memory, address space or files.
    pub fn shortages(&self) -> u64 {
        self.scarcity.0.lock().shortages
    }

    /// Returns how many runs may be in memory now. After a shortage that is less than `max_instances`.
    pub fn instance_limit(&self) -> usize {
        self.residents.limit()
    }

    /// Evicts parked runs and admits fewer, and logs why.
    pub(super) fn relieve(&self, shortage: &Error) {
        self.residents.lower_limit();
        self.scarcity.0.lock().limit_changed_at = self.deps.environment.now();
        self.note_shortage(shortage);
    }

    fn note_shortage(&self, shortage: &Error) {
        self.deps.environment.sandbox().take_shortage();
        let now = self.deps.environment.now();
        let what = format!("at most {} runs stay in memory for now", self.instance_limit());
        let mut state = self.scarcity.0.lock();
        state.shortages += 1;
        state.log.log(&what, &shortage.message, now);
    }

    /// Raises the limit on residents if it is time to. It also answers a shortage that no run has met, such as an
    /// upload's or an upgrade's.
    pub(super) fn adjust_limit(&self, now: Timestamp) {
        if let Some(shortage) = self.deps.environment.sandbox().take_shortage() {
            return self.relieve(&shortage);
        }
        let mut state = self.scarcity.0.lock();
        if state.limit_changed_at.plus_millis(RAISE_EVERY_MS) <= now {
            state.limit_changed_at = now;
            self.residents.raise_limit();
        }
    }
}

/// Leaves a run that has met a shortage in the store, due again after a delay. Its instance must be gone.
pub async fn postpone(owner: &Owner, shortage: &Error) -> Halt {
    let Owner { executor, run, outbox, .. } = owner;
    executor.evict(*run);
    let now = owner.deps().environment.now();
    let delay_ms = executor.scarcity.next_delay_ms(*run, now);
    // A run at the longest delay may never fit. Making room for it at every try would keep all others in single file.
    if delay_ms < LONGEST_DELAY_MS {
        executor.relieve(shortage);
    } else {
        executor.note_shortage(shortage);
    }
    if outbox.discard_if_unsaved() {
        return Halt::Release;
    }
    let later = now.plus_millis(delay_ms);
    outbox.add(Changes::state(Status::Pending, Due::At(later), now));
    if let Err(lost) = outbox.sync().await {
        return lost.into();
    }
    executor.expect_due(later);
    Halt::Release
}
