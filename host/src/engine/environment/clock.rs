//! The time that the engine records, and that its deadlines follow.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;

use crate::model::time::Timestamp;

#[async_trait]
pub trait Clock: Send + Sync + 'static {
    /// Returns the current time, which is never earlier than a time that was returned before.
    fn now(&self) -> Timestamp;
    async fn sleep_until(&self, time: Timestamp);
}

/// A clock that follows a source of time. If the source is set back, this clock stands still until the source catches
/// up.
pub struct SystemClock {
    latest: AtomicU64,
    read: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl SystemClock {
    /// `read` returns the time since 1970.
    pub fn reading(read: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self { latest: 0.into(), read: Box::new(read) }
    }
}

impl Default for SystemClock {
    fn default() -> Self {
        Self::reading(|| UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let now = (self.read)().as_millis() as u64;
        Timestamp::from_millis(self.latest.fetch_max(now, Ordering::Relaxed).max(now))
    }

    async fn sleep_until(&self, time: Timestamp) {
        while self.now() < time {
            tokio::time::sleep(time.since(self.now())).await;
        }
    }
}
