//! The runs that are in memory: those that execute, and a bounded cache of parked ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hashlink::LinkedHashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::mailbox::Parcel;
use crate::model::rows::RunKey;

/// How others get a resident run's attention.
#[derive(Default)]
pub struct Seat {
    poked: AtomicBool,
    pub evicted: CancellationToken,
    changed: Notify,
    parcel: Mutex<Option<Parcel>>,
}

impl Seat {
    /// Whether the store may have news since the last call.
    pub fn take_poke(&self) -> bool {
        self.poked.swap(false, SeqCst)
    }

    /// Gives true when it is poked, and false when it is evicted.
    pub async fn rest(&self) -> bool {
        while !self.evicted.is_cancelled() {
            if self.take_poke() {
                return true;
            }
            self.changed.notified().await;
        }
        false
    }

    pub fn take_parcel(&self) -> Option<Parcel> {
        self.parcel.lock().take()
    }

    fn poke(&self) {
        self.poked.store(true, SeqCst);
        self.changed.notify_one();
    }
}

pub enum Admission {
    Seated(Arc<Seat>),
    /// It is in memory already, and was poked.
    Resident,
    Full,
}

pub struct Residents {
    capacity: usize,
    max_parked: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seats: HashMap<RunKey, Arc<Seat>>,
    /// Oldest first.
    parked: LinkedHashSet<RunKey>,
    /// Evicted runs that have not left yet. Their places count as free.
    leaving: usize,
}

impl State {
    fn evict_oldest(&mut self) -> bool {
        self.parked.pop_front().inspect(|&run| self.evict(run)).is_some()
    }

    fn evict(&mut self, run: RunKey) {
        if let Some(seat) = self.seats.get(&run).filter(|seat| !seat.evicted.is_cancelled()) {
            seat.evicted.cancel();
            seat.changed.notify_one();
            self.leaving += 1;
        }
    }
}

impl Residents {
    pub fn new(capacity: usize, max_parked: usize) -> Self {
        Self { capacity, max_parked, state: Mutex::default() }
    }

    pub fn admit(&self, run: RunKey) -> Admission {
        let mut state = self.state.lock();
        if let Some(seat) = state.seats.get(&run) {
            seat.poke();
            return Admission::Resident;
        }
        if state.seats.len() - state.leaving >= self.capacity && !state.evict_oldest() {
            return Admission::Full;
        }
        Admission::Seated(state.seats.entry(run).or_default().clone())
    }

    /// Gives false if the run is not in memory.
    pub fn poke(&self, run: RunKey) -> bool {
        self.state.lock().seats.get(&run).inspect(|seat| seat.poke()).is_some()
    }

    /// Unparks a run to take the parcel. If it is not parked, or leaves first, the parcel is dropped.
    pub fn hand(&self, run: RunKey, parcel: impl FnOnce() -> Parcel) {
        let mut state = self.state.lock();
        if state.parked.remove(&run)
            && let Some(seat) = state.seats.get(&run)
        {
            *seat.parcel.lock() = Some(parcel());
            seat.poke();
        }
    }

    /// Drops the run's instance, whatever it is doing.
    pub fn dismiss(&self, run: RunKey) {
        let mut state = self.state.lock();
        state.parked.remove(&run);
        state.evict(run);
    }

    /// How many runs are executing, and how many are parked.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.seats.len().saturating_sub(state.parked.len() + state.leaving), state.parked.len())
    }

    pub fn park(&self, run: RunKey) {
        let mut state = self.state.lock();
        state.parked.insert(run);
        if state.parked.len() > self.max_parked {
            state.evict_oldest();
        }
    }

    /// Gives false if the run was evicted first.
    pub fn unpark(&self, run: RunKey) -> bool {
        self.state.lock().parked.remove(&run)
    }

    /// Gives whether a poke may have gone unanswered.
    pub fn leave(&self, run: RunKey) -> bool {
        let mut state = self.state.lock();
        state.parked.remove(&run);
        let Some(seat) = state.seats.remove(&run) else { return false };
        state.leaving -= usize::from(seat.evicted.is_cancelled());
        seat.take_parcel();
        seat.take_poke()
    }
}
