//! Records which workers are present, so that any host can list them. No decision about a task depends on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Queues;
use crate::model::task::{Worker, WorkerRow};
use crate::model::time::Timestamp;
use crate::store;

/// A worker counts as present for at least this long after it is next expected. The store gets twice as much, so that it
/// is written to only this often.
const MARGIN_MS: u64 = 5000;
/// Absent workers are removed this often.
const TIDY_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Presence {
    /// What this host has stored, by namespace, queue and worker.
    stored: Mutex<HashMap<(String, String, String), Stored>>,
    tidied_at: Mutex<Timestamp>,
}

#[derive(Default)]
struct Stored {
    until: Timestamp,
    /// `None` if this host has seen only heartbeats.
    worker: Option<Worker>,
}

impl Queues {
    /// Says that a worker waits for tasks, and will be heard from again after `pause`.
    pub(super) async fn note_claim(
        &self,
        namespace: &str,
        queue: &str,
        worker: &Worker,
        pause: Duration,
    ) -> store::Result<()> {
        let needed = self.deps.environment.now().plus_millis(pause.as_millis() as u64).plus_millis(MARGIN_MS);
        let key = (namespace.to_owned(), queue.to_owned(), worker.name.clone());
        let is_known = |stored: &Stored| stored.until >= needed && stored.worker.as_ref() == Some(worker);
        if self.presence.stored.lock().get(&key).is_some_and(is_known) {
            return Ok(());
        }
        let until = needed.plus_millis(MARGIN_MS);
        let row = WorkerRow {
            namespace: namespace.into(),
            queue: queue.into(),
            worker: worker.clone(),
            present_until: until,
        };
        self.deps.storage.queues().put_worker(&row).await?;
        self.presence.stored.lock().insert(key, Stored { until, worker: Some(row.worker) });
        Ok(())
    }

    /// Says that a worker has a task. It may be too busy to claim, but it will send a heartbeat.
    pub(super) fn note_work(self: &Arc<Self>, namespace: &str, queue: &str, worker: &str, heartbeat_ms: u64) {
        let needed = self.deps.environment.now().plus_millis(heartbeat_ms / 2).plus_millis(MARGIN_MS);
        let key = (namespace.to_owned(), queue.to_owned(), worker.to_owned());
        let until = needed.plus_millis(MARGIN_MS);
        match self.presence.stored.lock().entry(key.clone()).or_default() {
            stored if stored.until >= needed => return,
            stored => stored.until = until,
        }
        let queues = self.clone();
        // The task is the worker's already, so it should neither wait for this write nor be lost if that fails.
        self.deps
            .tasks
            .spawn(async move { queues.deps.storage.queues().keep_worker(&key.0, &key.1, &key.2, until).await });
    }

    pub(super) async fn forget_absent_workers(&self) {
        let now = self.deps.environment.now();
        if self.presence.stored.lock().is_empty() || now < self.presence.tidied_at.lock().plus_millis(TIDY_MS) {
            return;
        }
        *self.presence.tidied_at.lock() = now;
        // A late heartbeat can still bring back a worker that has been absent for less than this.
        let absent_since = Timestamp::from_millis(now.millis().saturating_sub(TIDY_MS));
        if self.deps.storage.queues().forget_workers(absent_since).await.is_ok() {
            self.presence.stored.lock().retain(|_, stored| stored.until >= absent_since);
        }
    }
}
