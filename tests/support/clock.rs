use std::collections::BTreeSet;

use parking_lot::Mutex;
use stepwell::Timestamp;
use stepwell::internal::Clock;
use tokio::sync::watch;

/// A clock that stands still until a test moves it.
pub struct ManualClock {
    now: watch::Sender<Timestamp>,
    alarms: Mutex<BTreeSet<u64>>,
}

impl ManualClock {
    pub fn new() -> Self {
        Self { now: watch::Sender::new(Timestamp::from_millis(1_800_000_000_000)), alarms: Mutex::default() }
    }

    pub fn advance(&self, millis: u64) {
        self.now.send_modify(|now| *now = now.plus_millis(millis));
    }

    pub fn millis(&self) -> u64 {
        self.now().millis()
    }

    /// Whether a host has ever begun to sleep until this time.
    pub fn has_alarm_at(&self, millis: u64) -> bool {
        self.alarms.lock().contains(&millis)
    }
}

#[async_trait::async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.now.borrow()
    }

    async fn sleep_until(&self, time: Timestamp) {
        self.alarms.lock().insert(time.millis());
        self.now.subscribe().wait_for(|now| *now >= time).await.unwrap();
    }
}
