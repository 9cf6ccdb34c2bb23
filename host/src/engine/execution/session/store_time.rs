//! Measures how long a wave is held up by the host, and adds that time to its attempts' deadlines. A wave may wait for
//! the store, for memory or for a suspect's turn, and the whole process may be paused.
//!
//! Otherwise a full disk, a database outage or a frozen machine would make steps time out.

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
    pauses_counted_to: Timestamp,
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

    /// Says that a wave has just opened. Earlier pauses do not concern it.
    pub(super) fn count_pauses_from_now(&self) {
        let opened_at = self.machine.lock().advance(Timestamp::default());
        self.store_time.lock().pauses_counted_to = opened_at;
    }

    /// Moves the wave's deadlines on by the time for which the wave has been held up.
    pub fn refund_store_time(&self) -> Deadline {
        let clock = self.deps().environment.clock();
        let owed_ms = self.update_store_time(|time| {
            let from = std::mem::replace(&mut time.pauses_counted_to, time.counted_to);
            time.owed_ms += clock.paused_between(from, time.counted_to).as_millis() as u64;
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
