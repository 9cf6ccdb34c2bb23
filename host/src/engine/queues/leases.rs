//! Renews leases, and ends those whose time is up.
//!
//! A worker cannot renew its lease while the host or its store is away. So after such a time, every lease gets its whole
//! length again, and an outage costs no attempt.

use std::collections::{HashMap, hash_map};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Dependencies, Queues};
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::ThrottledLog;
use crate::engine::types::Heartbeat;
use crate::model::error::{Code, Error};
use crate::model::task::{LeaseChange, TaskKey, TaskRow, TaskState};
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::{self, CommitResult};

const PAGE_LEASES: usize = 256;
const USUAL_COMMIT: Duration = Duration::from_millis(20);

pub(super) struct Leases {
    /// Since when workers have been able to reach the store through this host.
    reachable_since: Mutex<Timestamp>,
    /// The leases whose latest change is being committed, or was slow to commit.
    held_up: Mutex<HashMap<TaskKey, HeldUp>>,
    next_sweep: Mutex<Timestamp>,
    sooner: Notify,
}

#[derive(Clone, Copy, PartialEq)]
struct HeldUp {
    /// The end that the change gives the lease.
    ends: Timestamp,
    from: Timestamp,
    to: Option<Timestamp>,
}

impl HeldUp {
    fn lapses_at(self, now: Timestamp) -> Timestamp {
        self.ends.plus_millis(self.to.unwrap_or(now).since(self.from).as_millis() as u64)
    }
}

/// Ends a [`HeldUp`], also if the worker hangs up during the commit.
struct Committing<'a> {
    queues: &'a Queues,
    task: TaskKey,
    held_up: HeldUp,
}

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        let now = self.queues.deps.environment.now();
        let mut leases = self.queues.leases.held_up.lock();
        if let hash_map::Entry::Occupied(mut entry) = leases.entry(self.task)
            && *entry.get() == self.held_up
        {
            if now.since(self.held_up.from) < USUAL_COMMIT {
                entry.remove();
            } else {
                entry.get_mut().to = Some(now);
            }
        }
    }
}

impl Leases {
    pub fn new(now: Timestamp) -> Self {
        Self {
            reachable_since: Mutex::new(now),
            held_up: Mutex::default(),
            next_sweep: Mutex::new(Timestamp::MAX),
            sooner: Notify::new(),
        }
    }

    /// Has the sweep look at the leases no later than that.
    pub fn expect_end(&self, time: Timestamp) {
        let mut next_sweep = self.next_sweep.lock();
        if time < *next_sweep {
            *next_sweep = time;
            self.sooner.notify_one();
        }
    }
}

impl Queues {
    pub async fn heartbeat(self: &Arc<Self>, namespace: &str, token: &str) -> Result<Heartbeat, Error> {
        self.noting_outage(self.renew(namespace, token).await).map(|is_renewed| Heartbeat { cancelled: !is_renewed })
    }

    async fn renew(self: &Arc<Self>, namespace: &str, token: &str) -> Result<bool, Error> {
        let task = self.find_task(namespace, token).await?;
        let now = self.deps.environment.now();
        let Some(lease) = task.lease.as_ref().filter(|_| self.lapses_at(&task, now) > now) else { return Ok(false) };
        let ends = task.terms.lease_ends(lease.claimed_at, now);
        let result = self.commit_lease(task.key, LeaseChange::Renew { digest: lease.digest, ends }, ends, None).await?;
        self.note_work(namespace, &task.queue, &lease.worker, task.terms.heartbeat_ms);
        Ok(result != CommitResult::Conflict)
    }

    /// Commits a change after which the lease `ends` at that time. The worker gets back the time that a slow commit takes.
    pub(super) async fn commit_lease(
        &self,
        task: TaskKey,
        change: LeaseChange,
        ends: Timestamp,
        beside: Option<Write>,
    ) -> store::Result<CommitResult> {
        let held_up = HeldUp { ends, from: self.deps.environment.now(), to: None };
        self.leases.held_up.lock().insert(task, held_up);
        let _committing = Committing { queues: self, task, held_up };
        self.deps.storage.commit([Write::Lease { task, change }].into_iter().chain(beside).collect()).await
    }

    /// When the task's lease is over. For a task that is not claimed, that is long past.
    pub(super) fn lapses_at(&self, task: &TaskRow, now: Timestamp) -> Timestamp {
        let Some(lease) = task.lease.as_ref().filter(|_| task.state == TaskState::Claimed) else {
            return Timestamp::default();
        };
        let length_ms = task.terms.heartbeat_ms.min(task.terms.timeout_ms);
        let renewed_at = Timestamp::from_millis(lease.ends.millis().saturating_sub(length_ms));
        let paused = self.deps.environment.clock().paused_between(renewed_at, now);
        let after_outage = self.leases.reachable_since.lock().plus_millis(length_ms);
        let held_up = self.leases.held_up.lock().get(&task.key).map(|held_up| held_up.lapses_at(now));
        lease.ends.plus_millis(paused.as_millis() as u64).max(after_outage).max(held_up.unwrap_or_default())
    }

    fn noting_outage<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if result.as_ref().is_err_and(|error| error.code == Code::Unavailable) || self.deps.storage.outage().is_some() {
            *self.leases.reachable_since.lock() = self.deps.environment.now();
        }
        result
    }

    /// Fails the attempts whose lease is over, until the host stops. Every host does that, since only one can succeed.
    pub async fn run_sweeps(self: Arc<Self>, tasks: Arc<Tasks>) {
        let Dependencies { environment, .. } = &self.deps;
        let log = Mutex::new(ThrottledLog::default());
        let round = || async {
            *self.leases.next_sweep.lock() = Timestamp::MAX;
            if let Err(error) = self.sweep().await {
                log.lock().log("leases that are over have to wait", &error.message, environment.now());
            }
            self.forget_absent_workers().await;
            let until_next_end = async {
                loop {
                    let next_sweep = *self.leases.next_sweep.lock();
                    tokio::select! {
                        biased;
                        () = self.leases.sooner.notified() => {}
                        () = environment.clock().sleep_until(next_sweep), if next_sweep < Timestamp::MAX => return,
                    }
                }
            };
            let _ = tokio::time::timeout(environment.poll_period(), until_next_end).await;
        };
        while tasks.until_stopping(round()).await.is_some() {}
    }

    async fn sweep(self: &Arc<Self>) -> Result<(), Error> {
        let mut after = Default::default();
        let mut outcome = Ok(());
        // Most sweeps find no lease that is over, so the first page is short.
        let mut limit = 1;
        loop {
            let page = self.noting_outage(self.deps.storage.queues().leases(after, limit).await.map_err(Into::into))?;
            let now = self.deps.environment.now();
            self.leases.held_up.lock().retain(|_, held_up| held_up.to.is_none() || held_up.lapses_at(now) > now);
            let (lapsed, open): (Vec<_>, Vec<_>) = page.iter().partition(|task| self.lapses_at(task, now) <= now);
            if let Some(next_end) = open.iter().map(|task| self.lapses_at(task, now)).min() {
                self.leases.expect_end(next_end);
            }
            // One damaged run must not keep the leases of the others open.
            let results = join_all(lapsed.iter().map(|task| self.end_lease(task.key))).await;
            outcome = outcome.and(results.into_iter().collect());
            let last = page.get(limit - 1).and_then(|task| Some((task.lease.as_ref()?.ends, task.key)));
            let Some((ends, key)) = last else { return outcome };
            if ends > now {
                // A later lease may be shorter than this one, and so lapse sooner after an outage.
                self.leases.expect_end(ends);
                return outcome;
            }
            (after, limit) = ((ends, key.run, key.operation), PAGE_LEASES);
        }
    }
}
