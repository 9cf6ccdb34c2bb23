//! Summarizes a run's entries by step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, EntryWithdrawn, Stored};
use crate::model::facts::{self, Usage};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::AttemptId;
use crate::model::{Operation, Seq};

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Step {
    pub operation: u64,
    pub name: String,
    /// Only a call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub started_at: Timestamp,
    #[schema(required)]
    pub ended_at: Option<Timestamp>,
    pub attempts: u32,
    /// Of all its attempts.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub usage: Usage,
    /// `null` until it has completed.
    pub result: Json,
    /// The last failure, unless a later attempt completed.
    #[schema(required)]
    pub error: Option<Failure>,
}

enum Start {
    Step,
    Throttled,
    /// With its queue.
    Call(String),
}

/// How far a list of steps has got. A call starts ahead of steps with lower numbers, so each kind has its own mark. A step
/// joins a throttle's line when a call would start, so it counts as one.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The first entry of the last operation that raised a mark.
    pub seq: Seq,
    pub last_step: Operation,
    pub last_call: Operation,
}

impl Position {
    fn mark(&mut self, is_call: bool) -> &mut Operation {
        if is_call { &mut self.last_call } else { &mut self.last_step }
    }
}

/// One page of steps: the next ones by number, which is nearly the order in which they first start.
#[derive(Default)]
pub struct StepPage {
    steps: BTreeMap<Operation, Step>,
    /// Where the earlier pages end, and where this one does.
    before: Position,
    last: Position,
    limit: usize,
    bytes_left: u64,
    open: usize,
    /// Whether a listed step has failed since the last start of a step. Only such a failure can be withdrawn.
    may_reopen: bool,
    has_more: bool,
}

impl StepPage {
    pub fn new(after: Position, limit: usize, bytes: usize) -> Self {
        Self { before: after, last: after, limit, bytes_left: bytes as u64, ..Self::default() }
    }

    /// Whether no later entry could change the page.
    pub fn is_complete(&self) -> bool {
        self.has_more && self.open == 0 && !self.may_reopen
    }

    /// Returns the steps, and where the next page starts if there is one.
    pub fn finish(self) -> (Vec<Step>, Option<Position>) {
        (self.steps.into_values().collect(), self.has_more.then_some(self.last))
    }

    pub fn add(&mut self, Stored { seq, stamped }: Stored) {
        let at = stamped.at;
        self.bytes_left = self.bytes_left.saturating_sub(stamped.entry.weight());
        self.may_reopen &= !matches!(stamped.entry, Entry::StepStarted(_));
        match stamped.entry {
            Entry::StepStarted(step) if step.throttle.is_some() => {
                self.change(step.operation, |listed| listed.attempts = step.attempt);
            }
            Entry::StepStarted(step) => self.start(seq, at, (step.operation, step.attempt), step.name, Start::Step),
            Entry::ThrottleAwaited(step) if self.steps.contains_key(&step.operation) => {}
            Entry::ThrottleAwaited(step) => self.start(seq, at, (step.operation, 0), step.name, Start::Throttled),
            Entry::CallStarted(call) => {
                self.start(seq, at, (call.operation, call.attempt), call.name, Start::Call(call.queue))
            }
            Entry::EntryWithdrawn(EntryWithdrawn { operation: Some(operation), error: Some(error), .. }) => {
                self.change(operation, |listed| listed.error = Some(error));
            }
            Entry::UsageReported(usage) if let Some(operation) = usage.operation => {
                self.change(operation, |listed| facts::add(&mut listed.usage, &usage.metric, usage.amount));
            }
            Entry::StepRetrying(step) => self.change(step.operation, |listed| listed.error = Some(step.error)),
            Entry::StepExhausted(step) => self.change(step.operation, |listed| listed.error = Some(step.error)),
            Entry::StepCompleted(step) => self.change(step.operation, |listed| {
                listed.ended_at = Some(at);
                listed.result = step.result;
                listed.error = None;
            }),
            Entry::OperationReopened(reopened) => {
                let ended_at = self.steps.get_mut(&reopened.operation).and_then(|listed| listed.ended_at.take());
                self.open += usize::from(ended_at.is_some());
            }
            Entry::StepFailed(step) => {
                self.may_reopen |= self.steps.contains_key(&step.operation);
                self.change(step.operation, |listed| (listed.ended_at, listed.error) = (Some(at), Some(step.error)));
            }
            // An upgrade has taken away the queue of a call that was retrying.
            Entry::OperationRefused(call) => {
                self.may_reopen |= self.steps.contains_key(&call.operation);
                self.change(call.operation, |listed| (listed.ended_at, listed.error) = (Some(at), Some(call.error)));
            }
            Entry::OperationAbandoned(step) => self.change(step.operation, |listed| {
                listed.ended_at = Some(at);
                // Without an error, the step would look as if it had returned `null`.
                let message = "the handler stopped awaiting the step, for example because it lost a race";
                listed.error.get_or_insert_with(|| Failure::permanent(code::ABANDONED, message));
            }),
            Entry::RunCancelling(run) => self.end_all(at, &run.error),
            Entry::RunCancelled(run) => self.end_all(at, &run.error),
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCompleted(_)
            | Entry::RunFailed(_)
            | Entry::RunPaused(_)
            | Entry::RunBlocked(_)
            | Entry::RunResumed(_)
            | Entry::RunUpgraded(_)
            | Entry::RunForked(_)
            | Entry::RunRetried(_)
            | Entry::EntryWithdrawn(_)
            | Entry::ThrottleLeft(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::WaitStarted(_)
            | Entry::WaitElapsed(_)
            | Entry::TakeStarted(_)
            | Entry::TakeEmpty(_)
            | Entry::SleepStarted(_)
            | Entry::SleepElapsed(_)
            | Entry::EventReceived(_)
            | Entry::EventConsumed(_)
            | Entry::PatchMarked(_)
            | Entry::ChildStarted(_)
            | Entry::ChildAwaited(_)
            | Entry::ChildEnded(_)
            | Entry::CallAnswered(_)
            | Entry::ChildReturned(_)
            | Entry::CancelSent(_)
            | Entry::EventSent(_)
            | Entry::HookCreated(_)
            | Entry::MessagePublished(_)
            | Entry::StatusReported(_)
            | Entry::ProgressReported(_)
            | Entry::UsageReported(_)
            | Entry::LabelSet(_)
            | Entry::HookClosed(_)
            | Entry::AskAnswered(_)
            | Entry::AskSent(_)
            | Entry::ReplyReceived(_)
            | Entry::AskReturned(_)
            | Entry::StateRead(_)
            | Entry::LinkCreated(_)
            | Entry::StateSet(_)
            | Entry::Log(_) => {}
        }
    }

    fn start(&mut self, seq: Seq, at: Timestamp, (operation, attempts): AttemptId, name: String, start: Start) {
        let is_call = !matches!(start, Start::Step);
        let queue = if let Start::Call(queue) = start { Some(queue) } else { None };
        if operation <= *self.before.mark(is_call) || self.steps.contains_key(&operation) {
            return self.change(operation, |listed| listed.attempts = attempts);
        } else if operation > *self.last.mark(is_call) && self.is_full() {
            self.has_more = true;
            return;
        } else if operation > *self.last.mark(is_call) {
            *self.last.mark(is_call) = operation;
            self.last.seq = seq;
        }
        self.open += 1;
        let (usage, result) = Default::default();
        let listed =
            Step { operation, name, queue, started_at: at, ended_at: None, attempts, usage, result, error: None };
        self.steps.insert(operation, listed);
    }

    fn is_full(&self) -> bool {
        self.steps.len() >= self.limit || (self.bytes_left == 0 && !self.steps.is_empty())
    }

    fn change(&mut self, operation: Operation, change: impl FnOnce(&mut Step)) {
        if let Some(step) = self.steps.get_mut(&operation).filter(|step| step.ended_at.is_none()) {
            change(step);
            self.open -= usize::from(step.ended_at.is_some());
        }
    }

    fn end_all(&mut self, at: Timestamp, error: &Failure) {
        for step in self.steps.values_mut().filter(|step| step.ended_at.is_none()) {
            step.ended_at = Some(at);
            step.error = Some(error.clone());
        }
        self.open = 0;
    }
}
