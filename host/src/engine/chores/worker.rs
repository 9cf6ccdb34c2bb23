//! The loop that finds chores in the store, does each lane's batches in a task of their own, and removes what is done.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Chores;
use super::lanes::{Batch, Job, Lane, Lanes};
use crate::engine::cluster::Duty;
use crate::engine::signals::Signal;
use crate::engine::storage::RETRY_DELAY;
use crate::engine::tasks::{Tasks, catch_panic};
use crate::engine::telemetry::ThrottledLog;
use crate::model::error::{Code, Error};
use crate::model::rows::RunKey;
use crate::model::writes::Write;
use crate::store;

const PAGE: usize = 512;
const BATCHES_AT_ONCE: usize = 256;
/// Bounds the worker's memory, at some 15 MiB. Later chores wait in the store.
const MOST_KNOWN: usize = 250_000;
/// A chore that damage keeps from being done stays in the store, and is tried this often in case of a repair.
const DAMAGED_RETRY_POLLS: u32 = 60;

/// What became of a batch.
struct Report {
    lane: Lane,
    done: Vec<u64>,
    /// The chores that met a passing error, and those that met a lasting one.
    delayed: Vec<u64>,
    damaged: Vec<u64>,
}

struct Worker {
    chores: Arc<Chores>,
    lanes: Lanes,
    batches: JoinSet<Report>,
    /// Each yields the ids of failed chores when it is time to try those again.
    retries: FuturesUnordered<BoxFuture<'static, Vec<u64>>>,
    /// The last chore that was read, and when the table is next read from its start.
    read_to: u64,
    next_full_read: Instant,
    errors: ThrottledLog,
}

impl Chores {
    /// Does chores, whenever this host holds the duty, until the host stops.
    pub async fn run(self: Arc<Self>, tasks: Arc<Tasks>) {
        let mut worker = Worker {
            chores: self,
            lanes: Lanes::default(),
            batches: JoinSet::new(),
            retries: FuturesUnordered::new(),
            read_to: 0,
            next_full_read: Instant::now(),
            errors: ThrottledLog::default(),
        };
        tasks.with_grace(worker.run(&tasks)).await;
    }

    async fn work_off(self: Arc<Self>, Batch { lane, chores }: Batch) -> Report {
        let mut report = Report { lane, done: Vec::new(), delayed: Vec::new(), damaged: Vec::new() };
        if !self.cluster.holds(Duty::Chores) {
            // The store still has these chores, for the host that now holds the duty.
            report.done = chores.into_iter().map(|job| job.id).collect();
            return report;
        }
        let results = catch_panic(self.do_batch(report.lane.kind, &chores)).await;
        let results = results.unwrap_or_else(|panic| vec![Err(Error::new(Code::Damaged, panic)); chores.len()]);
        let mut finished = Vec::new();
        for (Job { id, run, .. }, result) in chores.into_iter().zip(results) {
            match result {
                Ok(()) => {
                    finished.push(Write::FinishChore { run, id });
                    report.done.push(id);
                }
                Err(Error { code: Code::Unavailable, .. }) => report.delayed.push(id),
                Err(error) => {
                    // The chores of one batch tend to fail for one reason.
                    if report.damaged.is_empty() {
                        self.log_damage(run, &error).await;
                    }
                    report.damaged.push(id);
                }
            }
        }
        if !finished.is_empty() && self.storage.commit(finished).await.is_err() {
            report.delayed.append(&mut report.done);
        }
        report
    }

    async fn log_damage(&self, run: RunKey, error: &Error) {
        let header = self.storage.header_for_log(run).await;
        let (namespace, run) = header.as_ref().map(|header| (&header.namespace, &header.id)).unzip();
        tracing::error!(namespace, run, "the end, the cancel or an answer of a run cannot be passed on: {error}");
    }
}

impl Worker {
    async fn run(&mut self, tasks: &Tasks) {
        let mut signal = self.chores.signals.listen(Signal::Chores);
        let poll_period = self.chores.environment.poll_period();
        let mut next_read = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = tasks.stopping() => break,
                Some(report) = self.batches.join_next() => {
                    self.take_report(report.expect("a batch catches its panics"));
                    continue;
                }
                Some(ids) = self.retries.next() => {
                    self.lanes.release(&ids);
                    self.read_to = 0;
                }
                _ = signal.changed() => {}
                () = tokio::time::sleep_until(next_read) => {}
            }
            signal.mark_unchanged();
            next_read = Instant::now() + poll_period;
            if let Err(error) = self.read().await {
                self.errors.log("cannot look for chores", &error.to_string(), self.chores.environment.now());
                next_read = Instant::now() + RETRY_DELAY;
            }
        }
        // A host that lasts for one command must leave no chore behind. After an error, the next host does them.
        let _ = self.read().await;
        while let Some(report) = self.batches.join_next().await {
            self.take_report(report.expect("a batch catches its panics"));
        }
    }

    /// Adds the store's new chores to their lanes.
    async fn read(&mut self) -> store::Result<()> {
        // On a shared store a chore can commit after one with a greater id, so only a read from the start is sure to find
        // it. While many chores are known such a read is costly, and is made once in each poll period.
        if self.lanes.len() < PAGE || self.next_full_read <= Instant::now() {
            self.read_to = 0;
            self.next_full_read = Instant::now() + self.chores.environment.poll_period();
        }
        while self.chores.cluster.holds(Duty::Chores) && self.lanes.len() < MOST_KNOWN {
            let page = self.chores.storage.reader().chores(self.read_to, PAGE).await?;
            let is_last = page.len() < PAGE;
            for chore in page {
                self.read_to = chore.id;
                self.lanes.add(chore);
            }
            self.start_batches();
            if is_last {
                break;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn start_batches(&mut self) {
        while self.batches.len() < BATCHES_AT_ONCE
            && let Some(batch) = self.lanes.next_batch()
        {
            self.batches.spawn(self.chores.clone().work_off(batch));
        }
    }

    fn take_report(&mut self, Report { lane, done, delayed, damaged }: Report) {
        self.lanes.finish(lane);
        self.lanes.release(&done);
        self.retry_after(RETRY_DELAY, delayed);
        self.retry_after(DAMAGED_RETRY_POLLS * self.chores.environment.poll_period(), damaged);
        self.start_batches();
    }

    fn retry_after(&mut self, delay: Duration, ids: Vec<u64>) {
        if !ids.is_empty() {
            self.retries.push(tokio::time::sleep(delay).map(|()| ids).boxed());
        }
    }
}
