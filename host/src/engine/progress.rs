//! Measures how far the host's queues lag: how long the oldest chore and the oldest due run have been waiting.
//!
//! One loop reads the store, so that `/healthz`, which needs no token, costs no read.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::environment::Environment;
use crate::engine::storage::Storage;
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::{Lag, ThrottledLog};
use crate::model::time::Timestamp;
use crate::store;

/// A chore that has waited this long is logged. Due runs are not, since a backlog of them is normal under load.
const STUCK_CHORE: Duration = Duration::from_secs(60);

pub struct Progress {
    storage: Arc<Storage>,
    environment: Arc<dyn Environment>,
    latest: Mutex<WaitingSince>,
}

#[derive(Clone, Copy, Default)]
struct WaitingSince {
    chore: Option<Timestamp>,
    due_run: Option<Timestamp>,
}

impl Progress {
    pub fn new(storage: Arc<Storage>, environment: Arc<dyn Environment>) -> Self {
        Self { storage, environment, latest: Mutex::default() }
    }

    /// Returns the lag as of the latest reading, which is a poll period old at most while the store answers.
    pub fn lag(&self) -> Lag {
        let WaitingSince { chore, due_run } = *self.latest.lock();
        let age = |since: Option<Timestamp>| since.map_or(Duration::ZERO, |since| self.environment.now().since(since));
        Lag { oldest_chore: age(chore), oldest_due_run: age(due_run) }
    }

    pub async fn run(self: Arc<Self>, tasks: Arc<Tasks>) {
        let mut log = ThrottledLog::default();
        let rounds = async {
            loop {
                // The loops that do the work report a failing store.
                let _ = self.read(&mut log).await;
                tokio::time::sleep(self.environment.poll_period()).await;
            }
        };
        tasks.until_stopping(rounds).await;
    }

    async fn read(&self, log: &mut ThrottledLog) -> store::Result<()> {
        let reader = self.storage.reader();
        let chore = reader.chores(0, 1).await?.pop();
        let first_due = reader.first_due().await?.into_iter().map(|level| level.first).min();
        let now = self.environment.now();
        let earlier = *self.latest.lock();
        // A dead host's runs are due at the time 0, so their wait counts from the reading that first found them.
        let since = |due| if due == Timestamp::default() { earlier.due_run.unwrap_or(now) } else { due };
        let due_run = first_due.filter(|&due| due <= now).map(since);
        *self.latest.lock() = WaitingSince { chore: chore.as_ref().map(|chore| chore.added_at), due_run };

        if let Some(chore) = chore.filter(|chore| now.since(chore.added_at) >= STUCK_CHORE)
            && let Some(run) = self.storage.header_for_log(chore.run).await
        {
            let what = format!("a chore of the run {:?} in the namespace {:?} is stuck", run.id, run.namespace);
            log.log(&what, &format!("it has waited {} s", now.since(chore.added_at).as_secs()), now);
        }
        Ok(())
    }
}
