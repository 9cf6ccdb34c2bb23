//! Steps: their options, attempts and retries.

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::call::Call;
use super::{Kind, Machine, Next};
use crate::journal::entry::{Entry, StepCompleted, StepFailed, StepRetrying, StepStarted};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{OPEN_ATTEMPTS, OPTIONS_BYTES, check_name, check_throttle_name};
use crate::model::options::parse_options_of_any_size;
use crate::model::throttle::Throttling;
use crate::model::time::Timestamp;
use crate::model::work::{Attempt, Completion, Side, Work};

const LONGEST_DELAY_MS: u64 = 24 * 60 * 60 * 1000;
/// The longest delay after a failure that asks for a retry at once.
const RETRY_AT_ONCE_MS: u64 = 1000;
/// A delay grows by up to this share, so that runs which failed together do not retry together.
const JITTER: f64 = 0.2;
/// A longer fingerprint is kept as its digest.
const FINGERPRINT_BYTES: usize = 256;

/// A step's options. `Fingerprint` is the type that the fingerprint is read into.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Policy<Fingerprint = ()> {
    attempts: u32,
    delay_ms: u64,
    backoff: f64,
    timeout_ms: u64,
    on_exhausted: OnExhausted,
    fingerprint: Option<Fingerprint>,
    interrupt_on: Option<String>,
    throttle: Option<String>,
    throttle_key: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnExhausted {
    Fail,
    Block,
}

impl<Fingerprint> Default for Policy<Fingerprint> {
    fn default() -> Self {
        Self {
            attempts: 5,
            delay_ms: 1000,
            backoff: 2.0,
            timeout_ms: 5 * 60 * 1000,
            on_exhausted: OnExhausted::Fail,
            fingerprint: None,
            interrupt_on: None,
            throttle: None,
            throttle_key: None,
        }
    }
}

impl<Fingerprint> Policy<Fingerprint> {
    fn split(self) -> (Policy, Option<Fingerprint>) {
        let Self {
            attempts,
            delay_ms,
            backoff,
            timeout_ms,
            on_exhausted,
            fingerprint,
            interrupt_on,
            throttle,
            throttle_key,
        } = self;
        (
            Policy {
                attempts,
                delay_ms,
                backoff,
                timeout_ms,
                on_exhausted,
                fingerprint: None,
                interrupt_on,
                throttle,
                throttle_key,
            },
            fingerprint,
        )
    }
}

#[derive(Debug)]
pub(super) struct PendingStep {
    policy: Policy,
    /// The attempts that count, an open one included.
    pub attempts: u32,
    /// How many of `attempts` came before the last resume, which renews the step's allowance.
    attempts_before_resume: u32,
    pub fingerprint: Option<String>,
    /// Whether the journal has the start of an attempt, and not its end.
    pub open: bool,
    alone: bool,
    pub due: Timestamp,
    /// Set if a worker makes the attempts. Those are never `open`, since no instance holds them.
    pub call: Option<Box<Call>>,
    throttling: Option<Box<Throttling>>,
    /// What its key derives from, if it made an attempt in the source of a retry.
    pub identity: Option<[u8; 16]>,
}

impl PendingStep {
    pub fn new(options: Option<&str>) -> Result<Self, Error> {
        // A step with options past the limit goes on only if release 1 has started it. Its fingerprint is then not
        // compared, since parsing it would take many times its size.
        let (mut policy, fingerprint) = if options.is_some_and(|text| text.len() > OPTIONS_BYTES) {
            (parse_options_of_any_size::<Policy<&RawValue>>(options)?.split().0, None)
        } else {
            parse_options_of_any_size::<Policy<serde_json::Value>>(options)?.split()
        };
        if policy.attempts == 0 || policy.timeout_ms == 0 || policy.backoff < 1.0 {
            let message = "invalid options: `attempts`, `timeout_ms` and `backoff` must each be at least 1";
            return Err(Error::new(Code::InvalidOption, message));
        }
        if let Some(event_type) = &policy.interrupt_on {
            check_name("the type in `interrupt_on`", event_type)?;
        }
        let throttling = match (policy.throttle.take(), policy.throttle_key.take()) {
            (Some(throttle), key) => {
                check_throttle_name(&throttle)?;
                key.iter().try_for_each(|key| check_name("the throttle's key", key))?;
                Some(Throttling { throttle, key }.into())
            }
            (None, Some(_)) => {
                return Err(Error::new(Code::InvalidOption, "invalid options: `throttle_key` needs a `throttle`"));
            }
            (None, None) => None,
        };
        let fingerprint = fingerprint.map(|mut value| {
            value.sort_all_objects();
            match value.to_string() {
                text if text.len() > FINGERPRINT_BYTES => format!("sha256:{}", hex::encode(Sha256::digest(text))),
                text => text,
            }
        });
        Ok(Self {
            policy,
            attempts: 0,
            attempts_before_resume: 0,
            fingerprint,
            open: false,
            alone: false,
            due: Timestamp::default(),
            call: None,
            throttling,
            identity: None,
        })
    }

    /// Makes a step that has failed due at once, with as many attempts as it had at first.
    pub fn reopen(&mut self) {
        self.attempts_before_resume = self.attempts;
        self.open = false;
        self.due = Timestamp::default();
    }

    pub fn interrupt_on(&self) -> Option<&str> {
        self.policy.interrupt_on.as_deref()
    }

    pub fn timeout_ms(&self) -> u64 {
        self.policy.timeout_ms
    }

    pub fn throttling(&self) -> Option<&Throttling> {
        self.throttling.as_deref()
    }

    pub fn is_at_most_once(&self) -> bool {
        self.policy.attempts == 1
    }

    pub fn is_alone(&self) -> bool {
        self.alone
    }

    /// Returns the delay before the next attempt. `jitter` is a number from 0 to 1.
    fn delay_ms(&self, failure: &Failure, jitter: f64) -> u64 {
        let grown = self.policy.delay_ms as f64
            * self.policy.backoff.powf(f64::from(self.attempts.saturating_sub(self.attempts_before_resume + 1)));
        let backoff_ms = (grown * (1.0 + JITTER * jitter)) as u64;
        // A wait of zero, or a date that has passed, would use up all attempts at once.
        let delay_ms = match failure.retry_after_ms {
            None => backoff_ms,
            Some(0) => backoff_ms.min(RETRY_AT_ONCE_MS),
            Some(asked_ms) => asked_ms,
        };
        delay_ms.min(LONGEST_DELAY_MS)
    }
}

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
        self.unarmed.has_waited = self.armed < self.begun;
        let attempts = steps.into_iter().map(|operation| {
            let step = self.step(operation);
            let (number, due, timeout_ms) = (step.attempts + 1, step.due, step.policy.timeout_ms);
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
                step.attempts_before_resume = step.attempts;
            }
        }
    }

    pub(super) fn fail_attempt(&mut self, operation: Operation, error: Failure, retry: Retry) {
        let step = self.step(operation);
        let name = self.pending[&operation].name.clone();
        let attempt = step.attempts;
        let counts = matches!(retry, Retry::Usual | Retry::Alone);
        let is_last = self.is_unsaved || attempt >= step.policy.attempts.saturating_add(step.attempts_before_resume);
        if counts && (!error.retryable || is_last) {
            let blocks = !self.is_unsaved && error.retryable && step.policy.on_exhausted == OnExhausted::Block;
            let entry = if blocks { Entry::StepExhausted } else { Entry::StepFailed };
            let ahead_of = self.overtaken_by(operation).filter(|_| !blocks);
            return self.write(entry(StepFailed { operation, name, attempt, error, ahead_of }));
        }
        let retry_at = counts.then(|| self.now.plus_millis(step.delay_ms(&error, self.jitter(operation, attempt))));
        let alone = matches!(retry, Retry::Alone | Retry::AloneUncounted);
        let interrupt_on = step.policy.interrupt_on.clone();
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

    /// A number from 0 to 1 that differs between runs, steps and attempts.
    fn jitter(&self, operation: Operation, attempt: u32) -> f64 {
        use rand::{RngExt, SeedableRng};
        let run = u128::from_be_bytes(self.identity) as u64;
        rand::rngs::SmallRng::seed_from_u64(run ^ (operation << 32) ^ u64::from(attempt)).random()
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
