//! Hands waiting tasks to workers.
//!
//! The store lets only one claim of a task commit. To save conflicts, the claims at one queue on this host take turns to
//! pick their tasks, and pass over those that others are committing.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::token::token_for;
use super::{Dependencies, Queues};
use crate::engine::types::{Caller, Claim, Task};
use crate::model::error::{Code, Error};
use crate::model::limits::{CLAIM_NAMES, CLAIM_TASKS, MIB, check_name, check_queue_name};
use crate::model::task::{LeaseChange, Offer, TaskKey, TaskLease, Worker};
use crate::model::throttle::{TicketKey, TicketMove};
use crate::model::token::digest_of;
use crate::model::writes::Write;
use crate::store::{self, CommitResult};

/// A claim takes no further task once its inputs are larger than this.
const CLAIM_BYTES: u64 = 4 * MIB as u64;
/// The name of a worker that has given none, and has no API token.
const UNNAMED: &str = "unnamed";

/// A namespace, and a queue's name.
type QueueKey = (Arc<str>, String);
/// The tasks that a worker takes, or `None` for all.
type Names = Option<Vec<String>>;

#[derive(Default)]
pub(super) struct ClaimsByQueue {
    /// The queues that have a claim in progress.
    by_queue: Mutex<HashMap<QueueKey, Weak<QueueClaims>>>,
    /// Counts the leases that this host has drawn a token for.
    draws: AtomicU64,
}

#[derive(Default)]
struct QueueClaims {
    /// For each list of names: the count of the queue's signals at which nothing was left for it, and when that was. So
    /// a signal costs one read, however many workers wait.
    exhausted: tokio::sync::Mutex<HashMap<Names, (u64, Instant)>>,
    picked: Mutex<HashSet<TaskKey>>,
}

/// Tasks that other claims pass over, until this is dropped.
struct Picked {
    claims: Arc<QueueClaims>,
    offers: Vec<Offer>,
}

impl Drop for Picked {
    fn drop(&mut self) {
        let mut picked = self.claims.picked.lock();
        for offer in &self.offers {
            picked.remove(&offer.key);
        }
    }
}

/// A lease that is not committed yet.
struct NewLease {
    task: TaskKey,
    lease: TaskLease,
    is_throttled: bool,
}

struct Request<'a> {
    caller: &'a Caller,
    queue: &'a str,
    worker: Worker,
    limit: usize,
}

impl<'a> Request<'a> {
    fn new(caller: &'a Caller, queue: &'a str, Claim { tasks, limit, worker }: Claim) -> Result<Self, Error> {
        check_queue_name(queue)?;
        let name = worker.or_else(|| caller.token_name.clone()).unwrap_or_else(|| UNNAMED.into());
        check_name("the worker's name", &name)?;
        let limit = limit.unwrap_or(1) as usize;
        if !(1..=CLAIM_TASKS).contains(&limit) {
            return Err(Error::new(Code::InvalidOption, format!("give `limit` a value from 1 to {CLAIM_TASKS}")));
        }
        if tasks.as_ref().is_some_and(|names| !(1..=CLAIM_NAMES).contains(&names.len())) {
            let message = format!("give `tasks` 1 to {CLAIM_NAMES} names, or leave it out to take every task");
            return Err(Error::new(Code::InvalidOption, message));
        }
        tasks.iter().flatten().try_for_each(|task| check_name("a name in `tasks`", task))?;
        let tasks = tasks.map(|names| Vec::from_iter(BTreeSet::from_iter(names)));
        Ok(Self { caller, queue, worker: Worker { name, tasks }, limit })
    }
}

impl ClaimsByQueue {
    fn of(&self, namespace: &Arc<str>, queue: &str) -> Arc<QueueClaims> {
        let mut by_queue = self.by_queue.lock();
        let key = (namespace.clone(), queue.to_owned());
        by_queue.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            by_queue.retain(|_, claims| claims.strong_count() > 0);
            let claims = Arc::default();
            by_queue.insert(key, Arc::downgrade(&claims));
            claims
        })
    }
}

impl Queues {
    /// Leases the first waiting tasks, by priority and then by age. If there are none, it waits for up to `wait`.
    pub async fn claim(
        self: &Arc<Self>,
        caller: &Caller,
        queue: &str,
        claim: Claim,
        wait: Duration,
    ) -> Result<Vec<Task>, Error> {
        let request = Request::new(caller, queue, claim)?;
        let Dependencies { environment, tasks, signals, .. } = &self.deps;
        if tasks.is_stopping() {
            return Err(Error::new(Code::Unavailable, "the host is stopping; claim again, here or from another"));
        }
        let start = Instant::now();
        let claims = self.claims.of(&caller.namespace, queue);
        let signal = signals.of_queue(queue);
        let mut is_first_try = true;
        loop {
            let pause = wait.saturating_sub(start.elapsed()).min(environment.poll_period());
            self.note_claim(&caller.namespace, queue, &request.worker, pause).await;
            let signals_so_far = signal.count();
            let picked = self.pick(&claims, &request, signals_so_far, std::mem::take(&mut is_first_try)).await?;
            if !picked.offers.is_empty() {
                match self.lease(picked, &request).await? {
                    // Other hosts have claimed those tasks, or their runs have closed them.
                    none if none.is_empty() => is_first_try = true,
                    leased => return Ok(leased),
                }
            } else if pause.is_zero()
                || tasks.until_stopping(tokio::time::timeout(pause, signal.rises_past(signals_so_far))).await.is_none()
            {
                return Ok(Vec::new());
            }
        }
    }

    /// With `must_read`, it does not rely on signals. That of another host's commit may still be on its way.
    async fn pick(
        &self,
        claims: &Arc<QueueClaims>,
        request: &Request<'_>,
        signals: u64,
        must_read: bool,
    ) -> store::Result<Picked> {
        let mut picked = Picked { claims: claims.clone(), offers: Vec::new() };
        let mut exhausted = claims.exhausted.lock().await;
        exhausted.retain(|_, (at, since)| *at >= signals && since.elapsed() < self.deps.environment.poll_period());
        if !must_read && exhausted.contains_key(&request.worker.tasks) {
            return Ok(picked);
        }
        let began = Instant::now();
        let taken = claims.picked.lock().clone();
        let wanted = request.limit + taken.len();
        let mut offers = self.read_offers(request, wanted).await?;
        let is_all = offers.len() < wanted;
        offers.retain(|offer| !taken.contains(&offer.key));
        let mut bytes = 0;
        let has_room = |offer: &&Offer| {
            bytes += offer.input_bytes;
            bytes - offer.input_bytes < CLAIM_BYTES
        };
        let count = offers.iter().take(request.limit).take_while(has_room).count();
        if is_all && count == offers.len() {
            exhausted.insert(request.worker.tasks.clone(), (signals, began));
        }
        offers.truncate(count);
        claims.picked.lock().extend(offers.iter().map(|offer| offer.key));
        picked.offers = offers;
        Ok(picked)
    }

    /// Returns the first tasks that the worker takes.
    async fn read_offers(
        &self,
        Request { caller, queue, worker, .. }: &Request<'_>,
        limit: usize,
    ) -> store::Result<Vec<Offer>> {
        let store = self.deps.storage.queues();
        // A worker usually takes all of its queue's tasks, and one read is then enough.
        let mut offers = store.offers(&caller.namespace, queue, None, limit).await?;
        let may_have_more = offers.len() == limit;
        offers.retain(|offer| worker.takes(&offer.name));
        if may_have_more && offers.len() < limit {
            offers.clear();
            for name in worker.tasks.iter().flatten() {
                offers.extend(store.offers(&caller.namespace, queue, Some(name), limit).await?);
                offers.sort_by_key(|offer| (Reverse(offer.priority), offer.queued_at, offer.key));
                offers.truncate(limit);
            }
        }
        Ok(offers)
    }

    /// Returns those of the picked tasks that were still waiting.
    async fn lease(self: &Arc<Self>, mut picked: Picked, request: &Request<'_>) -> Result<Vec<Task>, Error> {
        let store = self.deps.storage.queues();
        let large = picked.offers.iter_mut().filter(|offer| offer.input.is_none());
        try_join_all(large.map(async |offer| store.task_input(offer.key).await.map(|input| offer.input = input)))
            .await?;
        let offers = picked.offers.iter().filter_map(|offer| self.draw_up(offer, request));
        let (tasks, writes): (Vec<_>, Vec<_>) = offers.unzip();
        let (queues, (reply, replied)) = (self.clone(), oneshot::channel());
        // This is a task of its own, so that the tasks go back into their queue if the worker hangs up meanwhile.
        self.deps.tasks.spawn(async move {
            let leased = queues.commit_leases(tasks, writes).await;
            drop(picked);
            if let Err(Ok(unsent)) = reply.send(leased) {
                let returns = unsent.iter().map(|(task, key)| {
                    let change = LeaseChange::Return { digest: digest_of(&task.token) };
                    queues.deps.storage.commit(vec![Write::Lease { task: *key, change }])
                });
                join_all(returns).await;
            }
        });
        let leased =
            replied.await.map_err(|_| Error::new(Code::Unavailable, "the host has stopped; claim again"))??;
        if let Some(heartbeat_ms) = leased.iter().map(|(task, _)| task.heartbeat_ms).min() {
            self.note_work(&request.caller.namespace, request.queue, &request.worker.name, heartbeat_ms);
        }
        Ok(leased.into_iter().map(|(task, _)| task).collect())
    }

    /// Returns `None` if the task was closed before its input was read.
    fn draw_up(&self, offer: &Offer, request: &Request) -> Option<(Task, NewLease)> {
        let environment = &self.deps.environment;
        let now = environment.now();
        let random = environment.random(("task token", offer.key, now, self.claims.draws.fetch_add(1, Relaxed)));
        let task = Task {
            token: token_for(offer.key, random),
            task: offer.name.clone(),
            input: offer.input.clone()?,
            run: offer.run_id.clone(),
            attempt: offer.key.attempt,
            key: offer.idempotency_key.clone(),
            heartbeat_ms: offer.terms.heartbeat_ms,
            timeout_ms: offer.terms.timeout_ms,
        };
        let lease = TaskLease {
            digest: digest_of(&task.token),
            worker: request.worker.name.clone(),
            by: request.caller.token_name.clone(),
            claimed_at: now,
            ends: offer.terms.lease_ends(now, now),
        };
        Some((task, NewLease { task: offer.key, lease, is_throttled: offer.is_throttled }))
    }

    /// Each lease commits by itself, so one conflict costs no other task. An error counts only if no lease was taken.
    async fn commit_leases(&self, tasks: Vec<Task>, leases: Vec<NewLease>) -> store::Result<Vec<(Task, TaskKey)>> {
        let commits = leases.into_iter().map(async |NewLease { task, lease, is_throttled }| {
            let ends = lease.ends;
            let ticket = TicketKey { run: task.run, operation: task.operation };
            let start =
                is_throttled.then_some(Write::Ticket { ticket, change: TicketMove::Start, at: lease.claimed_at });
            let result = self.commit_lease(task, LeaseChange::Take(lease), ends, start).await;
            self.leases.expect_end(ends);
            Ok((result? != CommitResult::Conflict).then_some(task))
        });
        let mut error = None;
        let mut leased = Vec::new();
        for (task, result) in tasks.into_iter().zip(join_all(commits).await) {
            match result {
                Ok(key) => leased.extend(key.map(|key| (task, key))),
                Err(failed) => error = Some(failed),
            }
        }
        error.filter(|_| leased.is_empty()).map_or(Ok(leased), Err)
    }
}
