//! Records which workers are present, so that any host can list them. No decision about a task depends on it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Queues;
use crate::model::task::{Worker, WorkerRow};
use crate::model::time::Timestamp;

/// A worker counts as present for at least this long after it is next expected.
const MARGIN_MS: u64 = 3000;
/// The store gets this much more, so that it is written to only this often.
const RESERVE_MS: u64 = 10_000;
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
    pub(super) async fn note_claim(self: &Arc<Self>, namespace: &str, queue: &str, worker: &Worker, pause: Duration) {
        let needed = self.deps.environment.now().plus_millis(pause.as_millis() as u64).plus_millis(MARGIN_MS);
        let key = (namespace.to_owned(), queue.to_owned(), worker.name.clone());
        let present_until = needed.plus_millis(RESERVE_MS);
        let (worker, is_news) = {
            let mut stored = self.presence.stored.lock();
            let stored = stored.entry(key.clone()).or_default();
            let is_news = stored.until <= self.deps.environment.now() || stored.worker.as_ref() != Some(worker);
            // Workers that share a name are listed as one, with all their tasks.
            let listed = stored.worker.as_ref().filter(|_| stored.until >= needed);
            let merged = listed.map_or_else(|| worker.clone(), |listed| merge(listed, worker));
            if listed == Some(&merged) {
                return;
            }
            *stored = Stored { until: present_until, worker: Some(merged.clone()) };
            (merged, is_news)
        };
        let row = WorkerRow { namespace: namespace.into(), queue: queue.into(), worker, present_until };
        let queues = self.clone();
        let write = self.deps.tasks.spawn(async move {
            if queues.deps.storage.queues().put_worker(&row).await.is_err() {
                queues.presence.stored.lock().remove(&key);
            }
        });
        // A new worker is listed by the time that its claim returns. A later claim waits for nothing.
        if is_news {
            let _ = write.await;
        }
    }

    /// Says that a worker has a task. It may be too busy to claim, but it will send a heartbeat.
    pub(super) fn note_work(self: &Arc<Self>, namespace: &str, queue: &str, worker: &str, heartbeat_ms: u64) {
        let needed = self.deps.environment.now().plus_millis(heartbeat_ms / 2).plus_millis(MARGIN_MS);
        let key = (namespace.to_owned(), queue.to_owned(), worker.to_owned());
        let until = needed.plus_millis(RESERVE_MS);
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

fn merge(listed: &Worker, other: &Worker) -> Worker {
    let both = listed.tasks.as_ref().zip(other.tasks.as_ref());
    let tasks =
        both.map(|(listed, other)| BTreeSet::from_iter(listed.iter().chain(other)).into_iter().cloned().collect());
    Worker { name: other.name.clone(), tasks }
}
