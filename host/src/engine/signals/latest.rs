//! A value whose change wakes its receivers in the order in which they began to wait. A `watch` channel would wake them in
//! a random order, which no seed of the simulation could repeat.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::engine::per_run::Held;

#[derive(Default)]
pub struct Latest<T> {
    /// How often the value has been set, and the value.
    state: Mutex<(u64, T)>,
    changed: Notify,
}

impl<T> Latest<T> {
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        let mut state = self.state.lock();
        state.0 += 1;
        change(&mut state.1);
        drop(state);
        self.changed.notify_waiters();
    }
}

pub struct Receiver<T> {
    latest: Held<Latest<T>>,
    seen: u64,
}

impl<T: Clone> Receiver<T> {
    pub fn new(latest: Held<Latest<T>>) -> Self {
        let seen = latest.state.lock().0;
        Self { latest, seen }
    }

    /// Waits for an update since the last call, and returns the value.
    pub async fn changed(&mut self) -> T {
        loop {
            let changed = self.latest.changed.notified();
            {
                let state = self.latest.state.lock();
                if state.0 != self.seen {
                    self.seen = state.0;
                    return state.1.clone();
                }
            }
            changed.await;
        }
    }
}
