//! Decides which runs are in memory: those that are executing, and a bounded cache of parked ones.

mod handle;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hashlink::LinkedHashSet;
use parking_lot::Mutex;

pub use self::handle::{EventHandoff, Handed, ResidentHandle, Woken};
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;
use crate::model::version::HandlerId;

/// A handler may execute this many runs for each instance that is free. So a busy handler takes eight ninths of the
/// instances at most, and another handler still finds room.
const EXECUTING_PER_FREE: usize = 8;

pub enum Admission {
    Admitted(Arc<ResidentHandle>),
    /// The run's owner has been told to read its row again.
    AlreadyResident,
    Full,
}

#[derive(Debug, PartialEq)]
pub enum Presence {
    Resident,
    Absent,
}

#[derive(Debug, PartialEq)]
pub enum Unparked {
    Executing,
    /// The run was evicted first, or its handler already has its share of the instances.
    Refused,
}

#[derive(Debug, PartialEq)]
pub enum Departure {
    Clean,
    /// The run was marked as changed after its owner last looked, so the run must be woken again.
    MissedChange,
}

pub struct Residents {
    max_parked: usize,
    state: Mutex<State>,
}

/// A resident is parked, executing or evicted. An evicted one keeps its handle until its owner has left, and its
/// instance already counts as free.
#[derive(Default)]
struct State {
    capacity: usize,
    /// How many runs may be executing or parked. It is below `capacity` for a while after a shortage.
    limit: usize,
    handles: HashMap<RunKey, Arc<ResidentHandle>>,
    /// The run that parked first comes first.
    parked: LinkedHashSet<RunKey>,
    executing: BTreeSet<RunKey>,
    executing_by_handler: HashMap<HandlerId, usize>,
}

impl State {
    fn executing_of(&self, handler: HandlerId) -> usize {
        self.executing_by_handler.get(&handler).copied().unwrap_or(0)
    }

    fn has_room_for(&self, handler: HandlerId) -> bool {
        self.executing_of(handler) < EXECUTING_PER_FREE * self.limit.saturating_sub(self.executing.len())
    }

    fn execute(&mut self, run: RunKey, handler: HandlerId) {
        let is_new = self.executing.insert(run);
        assert!(is_new, "a run is counted as executing only once");
        *self.executing_by_handler.entry(handler).or_default() += 1;
        assert!(self.executing.len() + self.parked.len() <= self.capacity, "the residents fit the instances");
    }

    /// Leaves the run neither parked nor executing.
    fn unlist(&mut self, run: RunKey) -> Option<Arc<ResidentHandle>> {
        let handle = self.handles.get(&run)?.clone();
        self.parked.remove(&run);
        if self.executing.remove(&run) {
            self.executing_by_handler.entry(handle.handler).and_modify(|count| *count -= 1);
        }
        Some(handle)
    }

    fn unpark(&mut self, run: RunKey) -> Option<Arc<ResidentHandle>> {
        let handle = self.handles.get(&run).filter(|handle| self.has_room_for(handle.handler))?.clone();
        if !self.parked.remove(&run) {
            return None;
        }
        self.execute(run, handle.handler);
        Some(handle)
    }

    fn evict_oldest_parked(&mut self) {
        if let Some(&run) = self.parked.front() {
            self.evict(run);
        }
    }

    fn evict(&mut self, run: RunKey) {
        if let Some(handle) = self.unlist(run) {
            handle.evict();
        }
    }
}

impl Residents {
    pub fn new(capacity: usize, max_parked: usize) -> Self {
        Self { max_parked, state: Mutex::new(State { capacity, limit: capacity, ..State::default() }) }
    }

    /// Makes a run an executing resident. If every instance is in use, the oldest parked run is evicted.
    pub fn admit(&self, run: RunKey, handler: HandlerId) -> Admission {
        let mut state = self.state.lock();
        if let Some(handle) = state.handles.get(&run) {
            handle.mark_changed();
            return Admission::AlreadyResident;
        }
        if !state.has_room_for(handler) {
            return Admission::Full;
        }
        if state.executing.len() + state.parked.len() >= state.limit {
            state.evict_oldest_parked();
        }
        let handle = Arc::new(ResidentHandle::new(handler));
        state.handles.insert(run, handle.clone());
        state.execute(run, handler);
        Admission::Admitted(handle)
    }

    /// Tells a run's owner that the run's row may have changed.
    pub fn mark_changed(&self, run: RunKey) -> Presence {
        let state = self.state.lock();
        let Some(handle) = state.handles.get(&run) else { return Presence::Absent };
        handle.mark_changed();
        Presence::Resident
    }

    pub fn hold_back(&self, run: RunKey, until: Timestamp) {
        if let Some(handle) = self.state.lock().handles.get(&run) {
            *handle.held_until.lock() = Some(until);
        }
    }

    /// Marks every executing run as changed, and returns those runs.
    pub fn mark_executing_changed(&self) -> BTreeSet<RunKey> {
        let state = self.state.lock();
        for run in &state.executing {
            state.handles[run].mark_changed();
        }
        state.executing.clone()
    }

    /// Unparks a run and hands it events. The handoff is dropped if the run cannot be unparked, or leaves without
    /// taking it.
    pub fn hand_off(&self, run: RunKey, handoff: impl FnOnce() -> EventHandoff) {
        let mut state = self.state.lock();
        if let Some(handle) = state.unpark(run) {
            handle.hand_off(handoff());
        }
    }

    pub fn evict(&self, run: RunKey) {
        self.state.lock().evict(run);
    }

    /// Returns how many runs are executing, and how many are parked.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.executing.len(), state.parked.len())
    }

    pub fn limit(&self) -> usize {
        self.state.lock().limit
    }

    /// Evicts the older half of the parked runs, and admits no more runs than then remain. With no resident at all, it was
    /// not their number that caused the shortage, so the limit stays.
    pub fn lower_limit(&self) {
        let mut state = self.state.lock();
        if state.executing.is_empty() && state.parked.is_empty() {
            return;
        }
        for _ in 0..state.parked.len().div_ceil(2) {
            state.evict_oldest_parked();
        }
        state.limit = state.limit.min(state.executing.len() + state.parked.len()).max(1);
    }

    /// Admits a quarter more runs, up to the capacity.
    pub fn raise_limit(&self) {
        let mut state = self.state.lock();
        state.limit = state.capacity.min(state.limit + state.limit.div_ceil(4));
    }

    /// Returns how many of a handler's runs are executing.
    pub fn executing_of(&self, handler: HandlerId) -> usize {
        self.state.lock().executing_of(handler)
    }

    /// Counts a run as parked. If too many are parked then, the oldest is evicted.
    pub fn park(&self, run: RunKey) {
        let mut state = self.state.lock();
        let handle = state.unlist(run).expect("only a resident parks");
        if !handle.is_evicted() {
            state.parked.insert(run);
        }
        if state.parked.len() > self.max_parked || state.executing.len() + state.parked.len() > state.limit {
            state.evict_oldest_parked();
        }
    }

    pub fn unpark(&self, run: RunKey) -> Unparked {
        if self.state.lock().unpark(run).is_some() { Unparked::Executing } else { Unparked::Refused }
    }

    /// Forgets a run whose owner has finished.
    pub fn leave(&self, run: RunKey) -> Departure {
        let mut state = self.state.lock();
        let handle = state.unlist(run).expect("only a resident leaves");
        state.handles.remove(&run);
        // Dropping a handoff tells its sender to write the events itself.
        drop(handle.take_handoff());
        if handle.take_changed() { Departure::MissedChange } else { Departure::Clean }
    }
}
