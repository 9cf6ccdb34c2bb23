//! The time that the engine records, and that its deadlines follow.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::model::time::Timestamp;

/// How often a clock that notices pauses is read, at the least.
const BEAT_MS: u64 = 100;
/// A longer gap between two readings is a pause.
const LONGEST_GAP_MS: u64 = 3 * BEAT_MS;
const REMEMBERED_PAUSES: usize = 1024;

#[async_trait]
pub trait Clock: Send + Sync + 'static {
    /// Returns the current time, which is never earlier than a time that was returned before.
    fn now(&self) -> Timestamp;
    async fn sleep_until(&self, time: Timestamp);

    /// Returns for how long, between two times that the clock has shown, the whole process did not run.
    fn paused_between(&self, _from: Timestamp, _to: Timestamp) -> Duration {
        Duration::ZERO
    }
}

/// A clock that follows a source of time. If the source is set back, this clock stands still until the source catches
/// up.
pub struct SystemClock {
    latest: AtomicU64,
    read: Box<dyn Fn() -> Duration + Send + Sync>,
    /// The start and the end of the latest pauses. It is `None` if the clock does not notice pauses.
    pauses: Option<Mutex<VecDeque<(Timestamp, Timestamp)>>>,
}

impl SystemClock {
    /// `read` returns the time since 1970.
    pub fn reading(read: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self { latest: 0.into(), read: Box::new(read), pauses: None }
    }

    /// Starts a thread that keeps reading the clock. A gap between readings then shows that the process was stopped or
    /// starved, or that the source jumped forward.
    pub(crate) fn noticing_pauses(self) -> std::io::Result<Arc<Self>> {
        self.now();
        let clock = Arc::new(Self { pauses: Some(Mutex::default()), ..self });
        let weak = Arc::downgrade(&clock);
        std::thread::Builder::new().name("clock".into()).spawn(move || {
            while weak.upgrade().map(|clock| clock.now()).is_some() {
                std::thread::sleep(Duration::from_millis(BEAT_MS));
            }
        })?;
        Ok(clock)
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
        if let Some(pauses) = &self.pauses
            && now > self.latest.load(Ordering::Relaxed) + LONGEST_GAP_MS
        {
            // The lock is taken first, so that whoever sees the later time also finds the pause.
            let mut pauses = pauses.lock();
            let before = self.latest.fetch_max(now, Ordering::SeqCst);
            if now > before + LONGEST_GAP_MS {
                if pauses.len() == REMEMBERED_PAUSES {
                    pauses.pop_front();
                }
                pauses.push_back((Timestamp::from_millis(before + BEAT_MS), Timestamp::from_millis(now)));
            }
        }
        Timestamp::from_millis(self.latest.fetch_max(now, Ordering::Relaxed).max(now))
    }

    async fn sleep_until(&self, time: Timestamp) {
        while self.now() < time {
            tokio::time::sleep(time.since(self.now())).await;
        }
    }

    fn paused_between(&self, from: Timestamp, to: Timestamp) -> Duration {
        let Some(pauses) = &self.pauses else { return Duration::ZERO };
        pauses.lock().iter().map(|&(start, end)| end.min(to).since(start.max(from))).sum()
    }
}
