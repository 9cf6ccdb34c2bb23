//! The runs that are in memory: those that execute, and a bounded cache of parked ones.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hashlink::LinkedHashSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::mailbox::Parcel;
use crate::model::rows::RunKey;
use crate::model::version::HandlerId;

/// A handler executes at most this many runs for each place that is free. So alone it gets eight ninths of them, and
/// another still finds room.
const SHARE_TO_FREE: usize = 8;

/// How others get a resident run's attention.
pub struct Seat {
    pub handler: HandlerId,
    poked: AtomicBool,
    pub evicted: CancellationToken,
    changed: Notify,
    parcel: Mutex<Option<Parcel>>,
    /// Set while the run is suspected of killing a host, with the right to be the one that executes, if it needs that.
    pub suspicion: Mutex<Option<Option<OwnedMutexGuard<()>>>>,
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
    max_parked: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    capacity: usize,
    seats: HashMap<RunKey, Arc<Seat>>,
    /// Oldest first.
    parked: LinkedHashSet<RunKey>,
    /// The others, but for those that are evicted and have not left yet, whose places count as free.
    executing: HashSet<RunKey>,
    by_handler: HashMap<HandlerId, usize>,
}

impl State {
    fn share(&self, handler: HandlerId) -> usize {
        self.by_handler.get(&handler).copied().unwrap_or(0)
    }

    fn has_room_for(&self, handler: HandlerId) -> bool {
        self.share(handler) < SHARE_TO_FREE * (self.capacity - self.executing.len())
    }

    fn execute(&mut self, run: RunKey, handler: HandlerId) {
        self.executing.insert(run);
        *self.by_handler.entry(handler).or_default() += 1;
    }

    /// It is then neither parked nor executing.
    fn unlist(&mut self, run: RunKey) -> Option<Arc<Seat>> {
        let seat = self.seats.get(&run)?.clone();
        self.parked.remove(&run);
        if self.executing.remove(&run) {
            self.by_handler.entry(seat.handler).and_modify(|share| *share -= 1);
        }
        Some(seat)
    }

    fn unpark(&mut self, run: RunKey) -> Option<Arc<Seat>> {
        let seat = self.seats.get(&run).filter(|seat| self.has_room_for(seat.handler))?.clone();
        self.parked.remove(&run).then(|| self.execute(run, seat.handler)).map(|()| seat)
    }

    fn evict_oldest(&mut self) {
        self.parked.front().copied().into_iter().for_each(|run| self.evict(run));
    }

    fn evict(&mut self, run: RunKey) {
        if let Some(seat) = self.unlist(run) {
            seat.evicted.cancel();
            seat.changed.notify_one();
        }
    }
}

impl Residents {
    pub fn new(capacity: usize, max_parked: usize) -> Self {
        Self { max_parked, state: Mutex::new(State { capacity, ..State::default() }) }
    }

    pub fn admit(&self, run: RunKey, handler: HandlerId) -> Admission {
        let mut state = self.state.lock();
        if let Some(seat) = state.seats.get(&run) {
            seat.poke();
            return Admission::Resident;
        } else if !state.has_room_for(handler) {
            return Admission::Full;
        } else if state.executing.len() + state.parked.len() >= state.capacity {
            state.evict_oldest();
        }
        let seat = Arc::new(Seat {
            handler,
            poked: false.into(),
            evicted: CancellationToken::new(),
            changed: Notify::new(),
            parcel: Mutex::default(),
            suspicion: Mutex::default(),
        });
        state.seats.insert(run, seat.clone());
        state.execute(run, handler);
        Admission::Seated(seat)
    }

    /// Gives false if the run is not in memory.
    pub fn poke(&self, run: RunKey) -> bool {
        self.state.lock().seats.get(&run).inspect(|seat| seat.poke()).is_some()
    }

    /// Gives their keys.
    pub fn poke_executing(&self) -> HashSet<RunKey> {
        let state = self.state.lock();
        state.executing.iter().for_each(|run| state.seats[run].poke());
        state.executing.clone()
    }

    /// Unparks a run to take the parcel. If it is not parked, or leaves first, the parcel is dropped.
    pub fn hand(&self, run: RunKey, parcel: impl FnOnce() -> Parcel) {
        let mut state = self.state.lock();
        if let Some(seat) = state.unpark(run) {
            *seat.parcel.lock() = Some(parcel());
            seat.poke();
        }
    }

    /// Drops the run's instance, whatever it is doing.
    pub fn dismiss(&self, run: RunKey) {
        self.state.lock().evict(run);
    }

    /// How many runs are executing, and how many are parked.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.executing.len(), state.parked.len())
    }

    /// How many of a handler's runs are executing.
    pub fn share(&self, handler: HandlerId) -> usize {
        self.state.lock().share(handler)
    }

    pub fn park(&self, run: RunKey) {
        let mut state = self.state.lock();
        if state.unlist(run).is_some_and(|seat| !seat.evicted.is_cancelled()) {
            state.parked.insert(run);
        }
        if state.parked.len() > self.max_parked {
            state.evict_oldest();
        }
    }

    /// Gives false if the run was evicted first, or its handler has its share already.
    pub fn unpark(&self, run: RunKey) -> bool {
        self.state.lock().unpark(run).is_some()
    }

    /// Gives whether a poke may have gone unanswered.
    pub fn leave(&self, run: RunKey) -> bool {
        let mut state = self.state.lock();
        let Some(seat) = state.unlist(run) else { return false };
        state.seats.remove(&run);
        seat.take_parcel();
        seat.take_poke()
    }
}
