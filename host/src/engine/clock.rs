//! The engine's one source of time, which tests replace.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;

use crate::model::time::Timestamp;

#[async_trait]
pub trait Clock: Send + Sync + 'static {
    /// Never goes back.
    fn now(&self) -> Timestamp;
    async fn sleep_until(&self, time: Timestamp);
}

#[derive(Default)]
pub struct SystemClock {
    latest: AtomicU64,
}

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        Timestamp::from_millis(self.latest.fetch_max(now, Ordering::Relaxed).max(now))
    }

    async fn sleep_until(&self, time: Timestamp) {
        while self.now() < time {
            tokio::time::sleep(time.since(self.now())).await;
        }
    }
}
