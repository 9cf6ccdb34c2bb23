//! Stands in for the workers of a test, and answers each task as the outside says.
//!
//! Like a real worker it outlives a crash of the host, and then carries on with the tasks that it has claimed. It claims
//! only while the host is idle, so that no crash falls between a claim and its reply, which would cost an attempt.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::outside::{Canned, Outside};
use crate::engine::Host;
use crate::engine::environment::Clock;
use crate::engine::types::{Claim, Task};
use crate::journal::entry::CallStarted;
use crate::model::error::Code;
use crate::model::rows::RunKey;
use crate::model::throttle::TicketKey;
use crate::model::time::Timestamp;

pub struct ScriptedWorker {
    outside: Arc<dyn Outside>,
    state: Mutex<State>,
    may_claim: Notify,
}

#[derive(Default)]
struct State {
    /// The queue and the name of each task that has been queued and not yet asked for, oldest first.
    queued: VecDeque<(String, String)>,
    /// Likewise for the tasks that a throttle has yet to let through.
    throttled: BTreeMap<TicketKey, (String, String)>,
    /// The tasks that have no answer yet, by their numbers.
    claimed: BTreeMap<usize, Claimed>,
    is_listening: bool,
}

#[derive(Clone)]
struct Claimed {
    token: String,
    heartbeat_ms: u64,
    canned: Canned,
    due: Timestamp,
}

impl ScriptedWorker {
    pub fn new(outside: Arc<dyn Outside>) -> Self {
        Self { outside, state: Mutex::default(), may_claim: Notify::new() }
    }

    /// Says that the start of an attempt is on disk.
    pub fn note_start(&self, run: RunKey, call: &CallStarted) {
        if self.outside.has_worker_for(&call.name) {
            let (state, task) = (&mut *self.state.lock(), (call.queue.clone(), call.name.clone()));
            if call.throttle.is_some() {
                state.throttled.insert(TicketKey { run, operation: call.operation }, task);
            } else {
                state.queued.push_back(task);
            }
        }
    }

    pub fn note_grant(&self, ticket: TicketKey) {
        let state = &mut *self.state.lock();
        state.queued.extend(state.throttled.get(&ticket).cloned());
    }

    /// Says that the host is idle. Returns whether the worker has something to do now.
    pub fn note_idle(&self) -> bool {
        let state = &mut *self.state.lock();
        let claims = state.is_listening && !state.queued.is_empty();
        if claims {
            state.is_listening = false;
            self.may_claim.notify_one();
        }
        claims
    }

    pub fn note_crash(&self) {
        self.state.lock().is_listening = false;
    }

    /// Works for one host, until that is dropped.
    pub async fn work(&self, host: &Host, clock: &dyn Clock) -> anyhow::Result<Infallible> {
        let inherited = self.state.lock().claimed.clone();
        let perform = |(number, claimed)| self.perform(host, clock, number, claimed);
        let mut performing = FuturesUnordered::from_iter(inherited.into_iter().map(perform));
        loop {
            self.state.lock().is_listening = true;
            tokio::select! {
                biased;
                () = self.may_claim.notified() => performing.extend(self.claim(host, clock).await?.into_iter().map(perform)),
                Some(performed) = performing.next() => performed?,
            }
        }
    }

    async fn claim(&self, host: &Host, clock: &dyn Clock) -> anyhow::Result<Vec<(usize, Claimed)>> {
        let queued = std::mem::take(&mut self.state.lock().queued);
        let mut claimed = Vec::new();
        for (queue, name) in queued {
            let claim = Claim { tasks: Some(vec![name]), ..Claim::default() };
            for task in host.claim_tasks(&queue, claim, Duration::ZERO).await? {
                claimed.push(self.accept(task, clock.now()));
            }
        }
        self.state.lock().claimed.extend(claimed.clone());
        Ok(claimed)
    }

    fn accept(&self, task: Task, now: Timestamp) -> (usize, Claimed) {
        let canned = self.outside.accept(&task);
        let due = now.plus_millis(canned.after.as_millis() as u64);
        (canned.number, Claimed { token: task.token, heartbeat_ms: task.heartbeat_ms, canned, due })
    }

    async fn perform(&self, host: &Host, clock: &dyn Clock, number: usize, task: Claimed) -> anyhow::Result<()> {
        if self.beat_until_due(host, clock, &task).await? {
            let answered = match self.outside.release(&task.canned).await? {
                Ok(result) => host.complete_task(&task.token, result).await,
                Err(error) => host.fail_task(&task.token, error.into()).await,
            };
            answered.or_else(|error| if error.code == Code::TaskClosed { Ok(()) } else { Err(error) })?;
        }
        self.state.lock().claimed.remove(&number);
        Ok(())
    }

    /// Returns whether the task is still wanted.
    async fn beat_until_due(&self, host: &Host, clock: &dyn Clock, task: &Claimed) -> anyhow::Result<bool> {
        while clock.now() < task.due {
            if host.heartbeat_task(&task.token).await?.cancelled {
                return Ok(false);
            }
            // No time is lost on the way here, so a beat may come just before its lease ends.
            clock.sleep_until(task.due.min(clock.now().plus_millis(task.heartbeat_ms - 10))).await;
        }
        Ok(true)
    }
}
