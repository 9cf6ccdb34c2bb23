//! Measures how long a wave waits for the store, and adds that time to its attempts' deadlines.
//!
//! Otherwise a full disk or a database outage would make steps time out.

use super::Session;
use crate::model::time::Timestamp;

/// A wave that is still waiting for the store at its deadline gets at least this much more time.
const LEAST_EXTENSION_MS: u64 = 100;

#[derive(Default)]
pub struct StoreTime {
    wave: u64,
    waiters: usize,
    counted_to: Timestamp,
    owed_ms: u64,
}

#[derive(PartialEq)]
pub enum Deadline {
    Extended,
    Stands,
}

struct Waiter<'a>(&'a Session);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.update_store_time(|time| time.waiters -= 1);
    }
}

impl Session {
    /// Awaits `wait`, and counts the time that it takes as the store's.
    pub(super) async fn as_store_time<T>(&self, wait: impl Future<Output = T>) -> T {
        self.update_store_time(|time| time.waiters += 1);
        let _waiter = Waiter(self);
        wait.await
    }

    /// Moves the wave's deadlines on by the time that the wave has waited for the store.
    pub fn refund_store_time(&self) -> Deadline {
        let owed_ms = self.update_store_time(|time| {
            let least = if time.waiters > 0 { LEAST_EXTENSION_MS } else { 0 };
            std::mem::take(&mut time.owed_ms).max(least)
        });
        self.with_machine(|machine| machine.prolong_wave(owed_ms));
        if owed_ms > 0 { Deadline::Extended } else { Deadline::Stands }
    }

    /// Counts the time since the last update, and then calls `update`.
    fn update_store_time<T>(&self, update: impl FnOnce(&mut StoreTime) -> T) -> T {
        let wave = self.machine.lock().wave_number();
        let now = self.deps().environment.now();
        let mut time = self.store_time.lock();
        if std::mem::replace(&mut time.wave, wave) != wave {
            time.owed_ms = 0;
        } else if time.waiters > 0 {
            time.owed_ms += now.since(time.counted_to).as_millis() as u64;
        }
        time.counted_to = now;
        update(&mut time)
    }
}
