//! Summarizes a run's entries by step.

use std::collections::{BTreeMap, BTreeSet};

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

impl Step {
    fn outcome_bytes(&self) -> usize {
        self.result.as_str().len() + self.error.as_ref().map_or(0, Failure::text_bytes)
    }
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
    /// Those of them that count as calls in a [`Position`].
    calls: BTreeSet<Operation>,
    /// Where the earlier pages end, and where this one does.
    before: Position,
    last: Position,
    /// The places where this page could end instead, in order. Each has at least one step before it.
    earlier_ends: Vec<Position>,
    limit: usize,
    most_bytes: usize,
    /// The weight of all the entries so far, and the size of the listed steps' outcomes.
    read_bytes: u64,
    listed_bytes: usize,
    open: usize,
    /// Whether a listed step has failed since the last start of a step. Only such a failure can be withdrawn.
    may_reopen: bool,
    has_more: bool,
}

impl StepPage {
    pub fn new(after: Position, limit: usize, bytes: usize) -> Self {
        Self { before: after, last: after, limit, most_bytes: bytes, ..Self::default() }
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
        self.read_bytes += stamped.entry.weight();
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
        // Steps that overlap are all listed before any of their outcomes is known.
        while self.listed_bytes > self.most_bytes
            && let Some(end) = self.earlier_ends.pop()
        {
            self.end_at(end);
        }
    }

    /// Leaves the steps past `end` to the next page.
    fn end_at(&mut self, mut end: Position) {
        let is_past = |operation: &Operation, _: &mut Step| *operation > *end.mark(self.calls.contains(operation));
        for (_, step) in self.steps.extract_if(.., is_past) {
            self.listed_bytes -= step.outcome_bytes();
            self.open -= usize::from(step.ended_at.is_none());
        }
        self.last = end;
        self.has_more = true;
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
            if !self.steps.is_empty() {
                self.earlier_ends.push(self.last);
            }
            *self.last.mark(is_call) = operation;
            self.last.seq = seq;
        }
        self.open += 1;
        let (usage, result) = Default::default();
        let listed =
            Step { operation, name, queue, started_at: at, ended_at: None, attempts, usage, result, error: None };
        self.listed_bytes += listed.outcome_bytes();
        self.steps.insert(operation, listed);
        self.calls.extend(is_call.then_some(operation));
    }

    fn is_full(&self) -> bool {
        let has_read_enough = self.read_bytes >= self.most_bytes as u64 && !self.steps.is_empty();
        self.has_more || self.steps.len() >= self.limit || has_read_enough
    }

    fn change(&mut self, operation: Operation, change: impl FnOnce(&mut Step)) {
        if let Some(step) = self.steps.get_mut(&operation).filter(|step| step.ended_at.is_none()) {
            self.listed_bytes -= step.outcome_bytes();
            change(step);
            self.listed_bytes += step.outcome_bytes();
            self.open -= usize::from(step.ended_at.is_some());
        }
    }

    fn end_all(&mut self, at: Timestamp, error: &Failure) {
        for operation in Vec::from_iter(self.steps.keys().copied()) {
            self.change(operation, |listed| (listed.ended_at, listed.error) = (Some(at), Some(error.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::journal::entry::{Stamped, StepCompleted, StepFailed, StepStarted, ThrottleAwaited};

    const STEPS: Operation = 30;
    const PAGE_BYTES: usize = 10_000;

    /// Steps that all start before any ends. Those at a throttle count as calls, and start ahead of the others.
    fn overlapping_steps(random: &mut SmallRng) -> Vec<Stored> {
        let (throttled, plain): (Vec<_>, Vec<_>) = (1..=STEPS).partition(|_| random.random());
        let joins = throttled.into_iter().map(|operation| {
            let fields = serde_json::json!({"operation": operation, "name": "", "attempt": 1, "throttle": "t"});
            Entry::ThrottleAwaited(serde_json::from_value::<ThrottleAwaited>(fields).unwrap())
        });
        let starts = plain.into_iter().map(|operation| {
            Entry::StepStarted(StepStarted {
                operation,
                name: "".into(),
                attempt: 1,
                fingerprint: None,
                throttle: None,
            })
        });
        let mut ends = Vec::from_iter((1..=STEPS).map(|operation| {
            let (name, text) = (String::new(), "x".repeat(random.random_range(0..PAGE_BYTES * 5 / 4)));
            if random.random() {
                Entry::StepCompleted(StepCompleted {
                    operation,
                    name,
                    attempt: 1,
                    result: Json::of(&text),
                    ahead_of: None,
                })
            } else {
                let error = Failure::permanent("no", text);
                Entry::StepFailed(StepFailed { operation, name, attempt: 1, error, ahead_of: None })
            }
        }));
        ends.shuffle(random);
        let entries = (1..).zip(joins.chain(starts).chain(ends));
        entries.map(|(seq, entry)| Stored { seq, stamped: Stamped { at: Timestamp::default(), entry } }).collect()
    }

    #[test]
    fn pages_of_overlapping_steps_keep_to_their_size_and_have_each_step_once() {
        for seed in 0..50 {
            let journal = overlapping_steps(&mut SmallRng::seed_from_u64(seed));
            let mut listed = Vec::new();
            let mut next = Some(Position::default());
            while let Some(after) = next {
                let mut page = StepPage::new(after, 100, PAGE_BYTES);
                for stored in &journal[after.seq as usize..] {
                    if !page.is_complete() {
                        page.add(stored.clone());
                    }
                }
                let steps;
                (steps, next) = page.finish();
                let bytes: usize = steps.iter().map(Step::outcome_bytes).sum();
                assert!(steps.len() == 1 || (1..=PAGE_BYTES).contains(&bytes), "seed {seed}: {bytes} bytes");
                assert!(steps.iter().all(|step| step.ended_at.is_some()), "seed {seed}");
                listed.extend(steps.iter().map(|step| step.operation));
            }
            listed.sort();
            assert_eq!(listed, Vec::from_iter(1..=STEPS), "seed {seed}");
        }
    }
}
