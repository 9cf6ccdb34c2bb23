//! Opens and ends the attempts of steps.

use super::step_options::{PendingStep, jitter};
use super::{Kind, Machine, Next};
use crate::journal::entry::{Entry, StepCompleted, StepFailed, StepRetrying, StepStarted};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::OPEN_ATTEMPTS;
use crate::model::time::Timestamp;
use crate::model::work::{Attempt, Completion, Side, Work};

/// How a failed attempt is treated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    Usual,
    Alone,
    /// No request left the host, and another body may have caused the fault, so the attempt does not count.
    AloneUncounted,
    /// The body is not at fault, and no request has left. Also see [`super::LostAttempts::Repeat`].
    Uncounted,
}

impl Machine {
    /// Returns the due steps that may start now.
    fn startable(&self) -> Vec<Operation> {
        let is_alone = |operation: &Operation| self.step(*operation).alone;
        let mut due = self.due_steps.range(..=(self.now, Operation::MAX)).map(|&(_, operation)| operation).peekable();
        let Some(&first) = due.peek().filter(|_| self.held_until().is_none()) else { return Vec::new() };
        if self.open.is_empty() {
            return if is_alone(&first) {
                vec![first]
            } else if self.takes_turns()
                && let Some(alone) = due.clone().take(OPEN_ATTEMPTS).find(is_alone)
            {
                vec![alone]
            } else {
                due.filter(|operation| !is_alone(operation)).take(OPEN_ATTEMPTS).collect()
            };
        }
        // A step that must run alone holds back the others, or the run might never be empty for it.
        let steps = Vec::from_iter(due.take(OPEN_ATTEMPTS - self.open.len()));
        if steps.iter().copied().chain(self.open.steps().take(1)).any(|step| is_alone(&step)) {
            Vec::new()
        } else {
            steps
        }
    }

    pub(super) fn can_start_a_step(&self) -> bool {
        !self.startable().is_empty()
    }

    pub(super) fn open_due_attempts(&mut self) -> Option<Next> {
        assert!(self.ended.is_empty(), "replay relies on attempts opening only after every result was delivered");
        let steps = Some(self.startable()).filter(|steps| !steps.is_empty())?;
        if steps.iter().any(|&step| self.tickets.is_granted(step)) {
            return Some(self.propose_start(steps));
        }
        Some(Next::Work(self.open_steps(steps, Self::start_attempt)))
    }

    /// `start` applies the first entry of a step's attempt.
    pub(super) fn open_steps(&mut self, steps: Vec<Operation>, mut start: impl FnMut(&mut Self, Operation)) -> Work {
        self.open.count_start();
        self.unarmed.is_urgent = self.armed < self.begun;
        let attempts = steps.into_iter().map(|operation| {
            let step = self.step(operation);
            let (number, due, timeout_ms) = (step.attempts + 1, step.due, step.timeout_ms());
            self.due_steps.remove(&(due, operation));
            self.open.insert(operation, self.now, timeout_ms);
            start(self, operation);
            self.streams.notice_start(operation, number);
            Attempt { operation, number, key: self.key_of(operation) }
        });
        let attempts = attempts.collect();
        self.run_bodies(attempts)
    }

    /// The name of an operation that is pending.
    pub fn name_of(&self, operation: Operation) -> &str {
        &self.pending[&operation].name
    }

    pub(super) fn key_of(&self, operation: Operation) -> String {
        let own = if let Kind::Step(step) = &self.pending[&operation].kind { step.identity } else { None };
        format!("{:032x}-{operation}", u128::from_be_bytes(own.unwrap_or(self.identity)))
    }

    pub(super) fn start_attempt(&mut self, operation: Operation) {
        if self.step(operation).call.is_some() {
            return self.start_call(operation);
        }
        self.write(self.start_of_step(operation));
    }

    pub(super) fn start_of_step(&self, operation: Operation) -> Entry {
        let name = self.pending[&operation].name.clone();
        let step = self.step(operation);
        let attempt = step.attempts + 1;
        let fingerprint = step.fingerprint.clone();
        let throttle = step.throttling().filter(|_| self.tickets.is_granted(operation)).map(|own| own.throttle.clone());
        Entry::StepStarted(StepStarted { operation, name, attempt, fingerprint, throttle })
    }

    /// Records the outcome of a step's body. Call [`Self::extend_deadlines`] first.
    pub fn complete(&mut self, operation: Operation, mut outcome: Result<String, Failure>) -> Completion {
        if !self.open.contains(operation) {
            return Completion::NotOpen;
        }
        // A body that has computed past its deadline has given the host no earlier chance to stop it.
        if self.takes_turns() && self.is_overdue(operation) {
            outcome = Err(self.timeout_of(operation));
        }
        let outcome = outcome.and_then(|text| Ok(Json::parse_named("the step's result", &text)?));
        let completion = if outcome.is_ok() { Completion::Succeeded } else { Completion::Failed };
        self.end_attempt(operation, |machine| match outcome {
            Ok(result) => machine.write_step_result(operation, result),
            Err(failure) => machine.fail_attempt(operation, failure, Retry::Usual),
        });
        completion
    }

    pub(super) fn write_step_result(&mut self, operation: Operation, result: Json) {
        let name = self.pending[&operation].name.clone();
        let (attempt, ahead_of) = (self.step(operation).attempts, self.overtaken_by(operation));
        self.write(Entry::StepCompleted(StepCompleted { operation, name, attempt, result, ahead_of }));
    }

    /// Closes an open attempt, whose last entry `write_end` writes.
    pub(super) fn end_attempt(&mut self, operation: Operation, write_end: impl FnOnce(&mut Self)) {
        self.write_request_warnings();
        self.write_reports_of_bodies();
        write_end(self);
        self.open.remove(operation);
        self.turns.note_news();
        if self.takes_turns() || self.open.is_empty() {
            self.renew_allowance_of_bodies();
        }
        if !self.takes_turns() && self.open.is_empty() {
            self.turns.resume(Side::Handler);
        }
    }

    pub(super) fn end_attempts(&mut self, write_end: impl Fn(&mut Self, Operation)) {
        for operation in Vec::from_iter(self.open.steps()) {
            self.end_attempt(operation, |machine| write_end(machine, operation));
        }
    }

    /// A fork does not inherit an attempt that was open in its source. It makes that attempt afresh.
    pub(super) fn forget_open_attempts(&mut self) {
        for pending in self.pending.values_mut() {
            if let Kind::Step(step) = &mut pending.kind {
                step.attempts = step.attempts.saturating_sub(std::mem::take(&mut step.open).into());
                step.identity = None;
            }
        }
        self.calls.notice_fork();
        self.renew_exhausted();
    }

    pub(super) fn check_exhausted(&self) -> Result<(), Failure> {
        let Some((operation, last)) = self.exhausted.first_key_value() else { return Ok(()) };
        let message = format!(
            "the step {:?} is out of attempts, and the last failed with {}: {}. Mend the cause, and resume the run.",
            self.pending[operation].name, last.code, last.message
        );
        Err(Failure::permanent(code::EXHAUSTED, message).with_stack(last.stack.clone()))
    }

    pub(super) fn renew_exhausted(&mut self) {
        for operation in std::mem::take(&mut self.exhausted).into_keys() {
            if let Some(Kind::Step(step)) = self.pending.get_mut(&operation).map(|pending| &mut pending.kind) {
                step.renew_attempts();
            }
        }
    }

    pub(super) fn fail_attempt(&mut self, operation: Operation, error: Failure, retry: Retry) {
        let step = self.step(operation);
        let name = self.pending[&operation].name.clone();
        let attempt = step.attempts;
        let counts = matches!(retry, Retry::Usual | Retry::Alone);
        let is_last = self.is_unsaved || step.is_out_of_attempts();
        if counts && (!error.retryable || is_last) {
            let blocks = !self.is_unsaved && error.retryable && step.blocks_when_exhausted();
            let entry = if blocks { Entry::StepExhausted } else { Entry::StepFailed };
            let ahead_of = self.overtaken_by(operation).filter(|_| !blocks);
            return self.write(entry(StepFailed { operation, name, attempt, error, ahead_of }));
        }
        let retry_at =
            counts.then(|| self.now.plus_millis(step.delay_ms(&error, jitter(self.identity, operation, attempt))));
        let alone = matches!(retry, Retry::Alone | Retry::AloneUncounted);
        let interrupt_on = step.interrupt_on().map(String::from);
        self.write(Entry::StepRetrying(StepRetrying {
            operation,
            name,
            attempt,
            error,
            retry_at,
            alone,
            interrupt_on,
        }));
        if operation <= self.armed {
            self.schedule_attempt(operation);
        }
    }

    pub(super) fn schedule_attempt(&mut self, operation: Operation) {
        let step = self.step(operation);
        if step.call.is_some() || self.needs_throttle(operation) {
            self.calls.schedule(operation, step.due);
        } else {
            self.due_steps.insert((step.due, operation));
        }
    }

    pub(super) fn apply_step_started(&mut self, entry: &StepStarted, at: Timestamp) {
        self.tickets.use_grant(entry.operation);
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.attempts = entry.attempt;
            step.open = true;
        }
    }

    pub(super) fn apply_step_retrying(&mut self, entry: &StepRetrying, at: Timestamp) {
        self.calls.close(entry.operation);
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.attempts = entry.attempt.saturating_sub(u32::from(entry.retry_at.is_none()));
            step.open = false;
            step.alone |= entry.alone;
            step.due = entry.retry_at.unwrap_or_default();
        }
    }

    pub(super) fn apply_step_exhausted(&mut self, entry: &StepFailed, at: Timestamp) {
        self.calls.close(entry.operation);
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.open = false;
            self.exhausted.insert(entry.operation, entry.error.clone());
        }
    }

    pub(super) fn step(&self, operation: Operation) -> &PendingStep {
        let Kind::Step(step) = &self.pending[&operation].kind else { unreachable!("only steps are due or open") };
        step
    }
}
