//! The runs that are in memory: those that execute, and a bounded cache of parked ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hashlink::LinkedHashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::rows::RunKey;

/// How others get a resident run's attention.
#[derive(Default)]
pub struct Seat {
    poked: AtomicBool,
    evicted: AtomicBool,
    changed: Notify,
}

impl Seat {
    /// Whether the store may have news since the last call.
    pub fn take_poke(&self) -> bool {
        self.poked.swap(false, SeqCst)
    }

    /// For a parked run. Gives true when it is poked, and false when it is evicted.
    pub async fn rest(&self) -> bool {
        while !self.evicted.load(SeqCst) {
            if self.take_poke() {
                return true;
            }
            self.changed.notified().await;
        }
        false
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
        let Some(run) = self.parked.pop_front() else { return false };
        let seat = &self.seats[&run];
        seat.evicted.store(true, SeqCst);
        seat.changed.notify_one();
        self.leaving += 1;
        true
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
        state.leaving -= usize::from(seat.evicted.load(SeqCst));
        seat.take_poke()
    }
}
