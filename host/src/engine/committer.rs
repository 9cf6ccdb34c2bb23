//! Group commit: whatever asked to be written during one sync shares the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::outbox::{Flight, Outbox};
use super::sight::Sight;
use crate::model::limits::MIB;
use crate::model::writes::Expect;
use crate::store::{CommitResult, Group, Result, Store, StoreError};

/// These bound a transaction, and with it the write-ahead log and the wait of whoever is next.
const BATCH_WRITES: usize = 512;
const BATCH_BYTES: usize = 8 * MIB;

/// The pause before a store that failed is tried again.
pub const RETRY_DELAY: Duration = Duration::from_millis(100);

enum Job {
    Owner(Arc<Outbox>),
    Outside(Group, oneshot::Sender<Result<CommitResult>>),
}

enum Waiter {
    Owner(Box<Flight>),
    Outside(oneshot::Sender<Result<CommitResult>>),
}

#[derive(Clone)]
pub struct Committer {
    /// Bounded by its callers: an outbox is here at most once, and an outside writer waits.
    jobs: mpsc::UnboundedSender<Job>,
    failure: Arc<Mutex<Option<StoreError>>>,
}

impl Committer {
    /// The future ends when every clone is gone.
    pub fn new(store: Arc<dyn Store>, sight: Arc<Sight>) -> (Self, impl Future<Output = ()>) {
        let (jobs, queue) = mpsc::unbounded_channel();
        let failure = Arc::<Mutex<_>>::default();
        (Self { jobs, failure: failure.clone() }, Worker { store, sight, queue, failure, unknown: Vec::new() }.run())
    }

    pub fn collect_from(&self, outbox: Arc<Outbox>) {
        let _ = self.jobs.send(Job::Owner(outbox));
    }

    /// For a writer that is not the run's owner. It is tried once.
    pub async fn commit(&self, group: Group) -> Result<CommitResult> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Job::Outside(group, answer));
        answered.await.unwrap_or_else(|_| Err(StoreError("the host has stopped".into())))
    }

    /// The error of the last commit, if it failed and an owner is still held up by that.
    pub fn failure(&self) -> Option<StoreError> {
        self.failure.lock().clone()
    }
}

struct Worker {
    store: Arc<dyn Store>,
    sight: Arc<Sight>,
    queue: mpsc::UnboundedReceiver<Job>,
    failure: Arc<Mutex<Option<StoreError>>>,
    /// Owners' writes whose commit failed, and so may or may not have taken place. Each is the first of its group.
    unknown: Vec<(Flight, Group)>,
}

#[derive(Default)]
struct Batch {
    waiters: Vec<Waiter>,
    groups: Vec<Group>,
    bytes: usize,
    writes: usize,
}

impl Batch {
    fn push(&mut self, waiter: Waiter, group: Group) {
        self.bytes += group.iter().map(|write| write.bytes()).sum::<usize>();
        self.writes += group.len();
        self.waiters.push(waiter);
        self.groups.push(group);
    }

    fn push_job(&mut self, job: Job) {
        match job {
            Job::Owner(outbox) => {
                let (flight, group) = outbox.take();
                self.push(Waiter::Owner(flight.into()), group);
            }
            Job::Outside(group, answer) => self.push(Waiter::Outside(answer), group),
        }
    }
}

impl Worker {
    async fn run(mut self) {
        loop {
            let mut batch = Batch::default();
            if self.unknown.is_empty() {
                self.failure.lock().take().inspect(|_| tracing::info!("no write is held up any more"));
                let Some(job) = self.queue.recv().await else { return };
                batch.push_job(job);
            } else {
                tokio::time::sleep(RETRY_DELAY).await;
                self.resolve_unknown(&mut batch).await;
            }
            // Writes that are tried again do not count, or they could keep new ones from their answer.
            let (writes, bytes) = (batch.writes + BATCH_WRITES, batch.bytes + BATCH_BYTES);
            while batch.writes < writes
                && batch.bytes < bytes
                && let Ok(job) = self.queue.try_recv()
            {
                batch.push_job(job);
            }
            if !batch.groups.is_empty() {
                self.commit(batch).await;
            }
        }
    }

    async fn commit(&mut self, batch: Batch) {
        let (groups, began) = (Arc::new(batch.groups), Instant::now());
        match self.store.commit(groups.clone()).await {
            Ok(verdicts) => {
                self.sight.metrics.commit_seconds.observe(began.elapsed().as_secs_f64());
                self.sight.announce(groups.iter().zip(&verdicts).flat_map(|(group, verdict)| {
                    let ends = if let CommitResult::Committed(ends) = verdict { &ends[..] } else { &[] };
                    group.iter().zip(ends.iter().copied())
                }));
                for (waiter, verdict) in batch.waiters.into_iter().zip(verdicts) {
                    match (waiter, verdict) {
                        (Waiter::Owner(flight), CommitResult::Committed(ends)) => flight.committed(ends[0]),
                        (Waiter::Owner(flight), CommitResult::Conflict) => flight.conflicted(),
                        (Waiter::Outside(answer), verdict) => drop(answer.send(Ok(verdict))),
                    }
                }
            }
            Err(error) => {
                if self.failure.lock().replace(error.clone()).is_none() {
                    tracing::error!("a commit failed, so runs wait until the store is back: {error}");
                }
                for (waiter, group) in batch.waiters.into_iter().zip(Arc::unwrap_or_clone(groups)) {
                    match waiter {
                        Waiter::Owner(mut flight) => {
                            flight.failed(&error);
                            self.unknown.push((*flight, group));
                        }
                        Waiter::Outside(answer) => drop(answer.send(Err(error.clone()))),
                    }
                }
            }
        }
    }

    /// Reads before writing again, since writing twice would double the entries.
    async fn resolve_unknown(&mut self, batch: &mut Batch) {
        // A server may still be working on a commit whose connection was cut.
        if self.store.peers().is_some() && self.store.commit(Arc::default()).await.is_err() {
            return;
        }
        for (flight, group) in std::mem::take(&mut self.unknown) {
            let write = group[0].as_run().expect("an owner's group starts with its own write");
            match self.store.run(write.run).await {
                // Another host may have claimed a new run already, and left its own token.
                Ok(Some(run))
                    if Some(run.write_id) == write.write_id
                        || matches!(&write.expect, Expect::Absent(header) if header.digest() == run.header.digest()) =>
                {
                    self.sight.announce(group.iter().zip([run.last_seq].into_iter().chain(std::iter::repeat(0))));
                    flight.committed(run.last_seq);
                }
                // Its caller is told that it failed, so it must not appear later.
                Ok(_) if matches!(write.expect, Expect::Absent(_)) => {
                    flight.not_created(self.failure.lock().clone().expect("a failure made the write unknown"));
                }
                Ok(_) => batch.push(Waiter::Owner(flight.into()), group),
                Err(_) => self.unknown.push((flight, group)),
            }
        }
    }
}
