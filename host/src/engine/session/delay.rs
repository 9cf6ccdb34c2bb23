//! The time that a wave spends waiting for the store. It is no part of an attempt's, or a full disk would fail steps.

use super::Session;
use crate::model::time::Timestamp;

/// How much longer a wave gets, at least, if it is still waiting when its time is up.
const RESPITE_MS: u64 = 100;

#[derive(Default)]
pub struct Delay {
    wave: u64,
    waiters: usize,
    counted_to: Timestamp,
    owed_ms: u64,
}

struct Waiter<'a>(&'a Session);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.delay(|delay| delay.waiters -= 1);
    }
}

impl Session {
    pub(super) async fn for_the_store<T>(&self, wait: impl Future<Output = T>) -> T {
        self.delay(|delay| delay.waiters += 1);
        let _waiter = Waiter(self);
        wait.await
    }

    /// Moves the wave's deadlines on by what it is owed. Gives false if that is nothing.
    pub fn make_up_for_the_store(&self) -> bool {
        let owed_ms =
            self.delay(|delay| std::mem::take(&mut delay.owed_ms).max(RESPITE_MS * u64::from(delay.waiters > 0)));
        self.with(|machine| machine.prolong_wave(owed_ms));
        owed_ms > 0
    }

    fn delay<T>(&self, act: impl FnOnce(&mut Delay) -> T) -> T {
        let (wave, now) = (self.machine.lock().wave_number(), self.owner.engine.clock.now());
        let mut delay = self.delay.lock();
        if std::mem::replace(&mut delay.wave, wave) != wave {
            delay.owed_ms = 0;
        } else if delay.waiters > 0 {
            delay.owed_ms += now.since(delay.counted_to).as_millis() as u64;
        }
        delay.counted_to = now;
        act(&mut delay)
    }
}
