//! Steps: waves, attempts and retries.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Kind, Machine, Next};
use crate::journal::entry::{Entry, StepCompleted, StepFailed, StepRetrying, StepStarted};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{OPTIONS_BYTES, WAVE_BODIES, check_name};
use crate::model::options::parse_options_of_any_size;
use crate::model::time::Timestamp;
use crate::model::work::{Attempt, Completion, Gate, Work};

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
        }
    }
}

impl<Fingerprint> Policy<Fingerprint> {
    fn split(self) -> (Policy, Option<Fingerprint>) {
        let Self { attempts, delay_ms, backoff, timeout_ms, on_exhausted, fingerprint, interrupt_on } = self;
        (Policy { attempts, delay_ms, backoff, timeout_ms, on_exhausted, fingerprint: None, interrupt_on }, fingerprint)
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
    open: bool,
    alone: bool,
    pub due: Timestamp,
}

impl PendingStep {
    pub fn new(options: Option<&str>) -> Result<Self, Error> {
        // A step with options past the limit goes on only if release 1 has started it. Its fingerprint is then not
        // compared, since parsing it would take many times its size.
        let (policy, fingerprint) = if options.is_some_and(|text| text.len() > OPTIONS_BYTES) {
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

/// The open bodies, each with the time at which its attempt times out.
pub(super) type Wave = BTreeMap<Operation, Timestamp>;

/// How the machine treats an attempt that the journal leaves open, because its host died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LostAttempts {
    /// The attempt has failed, and counts towards the step's limit.
    Count,
    /// The attempt is made again at once, with the same number. A staged crash then changes no outcome.
    Repeat,
}

/// How a failed attempt is treated.
#[derive(Clone, Copy, PartialEq)]
enum Retry {
    Usual,
    Alone,
    /// No request left the host, and another body may have caused the fault, so the attempt does not count.
    AloneUncounted,
    /// The host is at fault, and no request has left. Also see [`LostAttempts::Repeat`].
    Uncounted,
}

impl Machine {
    pub fn in_wave(&self) -> bool {
        !self.wave.is_empty()
    }

    /// The longest timeout among the steps whose bodies are open.
    pub fn longest_open_timeout_ms(&self) -> Option<u64> {
        self.wave.keys().map(|&operation| self.step(operation).policy.timeout_ms).max()
    }

    /// When the first open attempt times out.
    pub fn wave_deadline(&self) -> Option<Timestamp> {
        self.wave.values().min().copied()
    }

    /// Extends the deadlines of the open attempts by the time that they spent waiting for the store.
    pub fn prolong_wave(&mut self, millis: u64) {
        for deadline in self.wave.values_mut() {
            *deadline = deadline.plus_millis(millis);
        }
    }

    /// Identifies the latest wave, for [`Self::let_request_leave`].
    pub fn wave_number(&self) -> u64 {
        self.waves
    }

    /// The open bodies, each with the number of its attempt.
    pub fn open_attempts(&self) -> impl ExactSizeIterator<Item = (Operation, u32)> {
        self.wave.keys().map(|&operation| (operation, self.step(operation).attempts))
    }

    /// Decides whether a request from that wave may leave the host, and remembers if one has.
    pub fn let_request_leave(&mut self, wave_number: u64) -> Gate {
        if !self.in_wave() || wave_number != self.waves {
            return Gate::WaveOver;
        }
        self.any_request_left = true;
        Gate::Open
    }

    pub(super) fn open_wave(&mut self) -> Option<Next> {
        assert!(self.ended.is_empty(), "replay relies on a wave opening only after every result was delivered");
        let mut due = self.due_steps.range(..=(self.now, Operation::MAX)).map(|&(_, operation)| operation);
        let mut members = vec![due.next()?];
        if !self.step(members[0]).alone {
            members.extend(due.filter(|&operation| !self.step(operation).alone).take(WAVE_BODIES - 1));
        }
        self.waves += 1;
        self.any_request_left = false;
        let attempts = members.into_iter().map(|operation| {
            let step = self.step(operation);
            let number = step.attempts + 1;
            let due = step.due;
            let deadline = self.now.plus_millis(step.policy.timeout_ms);
            self.due_steps.remove(&(due, operation));
            self.wave.insert(operation, deadline);
            self.start_attempt(operation);
            Attempt { operation, number, key: self.key_of(operation) }
        });
        Some(Next::Work(Work::Execute(attempts.collect())))
    }

    pub(super) fn key_of(&self, operation: Operation) -> String {
        format!("{:032x}-{operation}", u128::from_be_bytes(self.identity))
    }

    pub(super) fn start_attempt(&mut self, operation: Operation) {
        let name = self.pending[&operation].name.clone();
        let step = self.step(operation);
        let attempt = step.attempts + 1;
        let fingerprint = step.fingerprint.clone();
        self.write(Entry::StepStarted(StepStarted { operation, name, attempt, fingerprint }));
    }

    /// Records the outcome of a step's body.
    pub fn complete(&mut self, operation: Operation, outcome: Result<String, Failure>) -> Completion {
        if !self.wave.contains_key(&operation) {
            return Completion::NotOpen;
        }
        self.write_reports();
        match outcome.and_then(|text| Ok(Json::parse_named("the step's result", &text)?)) {
            Ok(result) => {
                let name = self.pending[&operation].name.clone();
                let attempt = self.step(operation).attempts;
                self.write(Entry::StepCompleted(StepCompleted { operation, name, attempt, result }));
            }
            Err(failure) => self.fail_attempt(operation, failure, Retry::Usual),
        }
        if self.wave.len() == 1 {
            self.end_log_of_wave();
        }
        self.wave.remove(&operation);
        Completion::Recorded
    }

    /// Fails the open attempts of an instance that is gone. `fault` is what ended the instance, or `None` for a
    /// timeout.
    pub fn break_wave(&mut self, fault: Option<Failure>) {
        self.write_reports();
        self.end_log_of_wave();
        let wave = std::mem::take(&mut self.wave);
        let several = wave.len() > 1;
        for (operation, deadline) in wave {
            let failure = match &fault {
                Some(fault) if !several => Failure { retryable: true, ..fault.clone() },
                Some(fault) => {
                    Failure::retryable(code::INTERRUPTED, format!("one of the open bodies failed: {}", fault.message))
                }
                None if deadline <= self.now => {
                    let limit = self.step(operation).policy.timeout_ms;
                    let message =
                        format!("the attempt took more than {limit} ms; if it needs longer, raise `timeout_ms`");
                    Failure::retryable(code::TIMEOUT, message)
                }
                None if self.cancel_by().is_some_and(|deadline| deadline <= self.now) => {
                    Failure::permanent(code::CANCELLED, "the time for clean-up is over")
                }
                None => Failure::retryable(code::INTERRUPTED, "another open body timed out"),
            };
            let retry = if several && !self.any_request_left && failure.retryable {
                Retry::AloneUncounted
            } else {
                Retry::Alone
            };
            self.fail_attempt(operation, failure, retry);
        }
    }

    /// Whether a request of the open wave has left the host.
    pub fn has_request_left(&self) -> bool {
        self.in_wave() && self.any_request_left
    }

    /// Fails the open attempts of an instance that the host had no means to keep. They count only if a request has left,
    /// since `attempts` bounds how often a body reaches outside.
    pub fn give_up_wave(&mut self, cause: &str) {
        if !self.in_wave() {
            return;
        }
        self.write_reports();
        self.end_log_of_wave();
        let retry = if self.any_request_left { Retry::Usual } else { Retry::Uncounted };
        for operation in std::mem::take(&mut self.wave).into_keys() {
            self.fail_attempt(operation, Failure::retryable(code::INTERRUPTED, cause), retry);
        }
    }

    /// Closes the attempts that the journal leaves open, which a host's death cut short.
    pub(super) fn close_lost_attempts(&mut self) {
        let open = self.pending.iter().filter(|(_, pending)| matches!(&pending.kind, Kind::Step(step) if step.open));
        for operation in open.map(|(&operation, _)| operation).collect::<Vec<_>>() {
            let message = "the host stopped during the attempt, which may or may not have had its effect";
            let retry = match self.lost_attempts {
                LostAttempts::Count => Retry::Usual,
                LostAttempts::Repeat => Retry::Uncounted,
            };
            self.fail_attempt(operation, Failure::retryable(code::INTERRUPTED, message), retry);
        }
    }

    /// A fork does not inherit an attempt that was open in its source. It makes that attempt afresh.
    pub(super) fn forget_open_attempts(&mut self) {
        for pending in self.pending.values_mut() {
            if let Kind::Step(step @ PendingStep { open: true, .. }) = &mut pending.kind {
                step.attempts = step.attempts.saturating_sub(1);
                step.open = false;
            }
        }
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

    fn fail_attempt(&mut self, operation: Operation, error: Failure, retry: Retry) {
        let step = self.step(operation);
        let name = self.pending[&operation].name.clone();
        let attempt = step.attempts;
        let counts = matches!(retry, Retry::Usual | Retry::Alone);
        if counts && (!error.retryable || attempt >= step.policy.attempts.saturating_add(step.attempts_before_resume)) {
            let blocks = error.retryable && step.policy.on_exhausted == OnExhausted::Block;
            let entry = if blocks { Entry::StepExhausted } else { Entry::StepFailed };
            return self.write(entry(StepFailed { operation, name, attempt, error }));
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
            self.due_steps.insert((self.step(operation).due, operation));
        }
    }

    /// A number from 0 to 1 that differs between runs, steps and attempts.
    fn jitter(&self, operation: Operation, attempt: u32) -> f64 {
        use rand::{RngExt, SeedableRng};
        let run = u128::from_be_bytes(self.identity) as u64;
        rand::rngs::SmallRng::seed_from_u64(run ^ (operation << 32) ^ u64::from(attempt)).random()
    }

    pub(super) fn apply_step_started(&mut self, entry: &StepStarted, at: Timestamp) {
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.attempts = entry.attempt;
            step.open = true;
        }
    }

    pub(super) fn apply_step_retrying(&mut self, entry: &StepRetrying, at: Timestamp) {
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.attempts = entry.attempt.saturating_sub(u32::from(entry.retry_at.is_none()));
            step.open = false;
            step.alone |= entry.alone;
            step.due = entry.retry_at.unwrap_or_default();
        }
    }

    pub(super) fn apply_step_exhausted(&mut self, entry: &StepFailed, at: Timestamp) {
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
