//! Calls: steps whose attempts a worker makes.
//!
//! A call is a [`PendingStep`], and shares a step's retries and results. Only the attempt differs. It is a task in the
//! store, so it needs no instance, survives a crash, and ends with an answer that an outsider writes to the journal.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::arm::START_BYTES;
use super::mailbox::{Ready, TieBreak};
use super::step::Retry;
use super::step_options::PendingStep;
use super::{Kind, Machine, Next};
use crate::journal::entry::{CallAnswered, CallStarted, Entry};
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{PENDING_BYTES, check_queue_name};
use crate::model::options::parse_options;
use crate::model::task::AnswerRow;
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};

const DEFAULT_QUEUE: &str = "default";
const DEFAULT_HEARTBEAT_MS: u64 = 30_000;
/// Each heartbeat is a commit.
const LEAST_HEARTBEAT_MS: u64 = 100;

#[derive(Debug)]
pub(super) struct Call {
    queue: String,
    input: Json,
    heartbeat_ms: u64,
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    allowed_queues: Vec<String>,
    /// The armed calls that have no open attempt, and the steps that need a ticket, each with the time of its next attempt.
    due: BTreeSet<(Timestamp, Operation)>,
    open: BTreeMap<Operation, OpenCall>,
    /// The open attempts that a fork has copied. Their tasks stay with its source.
    inherited: BTreeSet<Operation>,
    answered: BTreeSet<(Ready, Operation)>,
    /// The machine knows of every answer up to this entry.
    known_to: Seq,
    may_have_news: bool,
    /// The size of each input. It counts until the handler has the result, which is the same point on every replay.
    inputs: BTreeMap<Operation, usize>,
    input_bytes: usize,
}

#[derive(Debug)]
struct OpenCall {
    /// The attempt's start follows this entry.
    after: Seq,
    answer: Option<Ready>,
}

impl PendingStep {
    pub fn of_call(input: &str, options: Option<String>) -> Result<Self, Error> {
        let input = Json::parse_named("the call's input", input)?;
        let mut options: BTreeMap<String, Box<RawValue>> = parse_options(options)?;
        let queue = take_option(&mut options, "queue")?.unwrap_or_else(|| DEFAULT_QUEUE.to_owned());
        check_queue_name(&queue)?;
        let heartbeat_ms = take_option(&mut options, "heartbeat_ms")?.unwrap_or(DEFAULT_HEARTBEAT_MS);
        if heartbeat_ms < LEAST_HEARTBEAT_MS {
            let message = format!("invalid options: `heartbeat_ms` must be at least {LEAST_HEARTBEAT_MS}");
            return Err(Error::new(Code::InvalidOption, message));
        }
        let mut step = Self::new(Some(Json::of(&options).as_str()))?;
        step.call = Some(Call { queue, input, heartbeat_ms }.into());
        Ok(step)
    }
}

fn take_option<T: serde::de::DeserializeOwned>(
    options: &mut BTreeMap<String, Box<RawValue>>,
    key: &str,
) -> Result<Option<T>, Error> {
    let Some(value) = options.remove(key) else { return Ok(None) };
    serde_json::from_str(value.get())
        .map_err(|error| Error::new(Code::InvalidOption, format!("invalid options: in `{key}`, {error}")))
}

impl Calls {
    /// Counts the input of a call that is about to be begun.
    pub fn admit(&mut self, operation: Operation, call: &Call) -> Result<(), Failure> {
        let bytes = call.input.as_str().len();
        if self.input_bytes + bytes > PENDING_BYTES {
            let message = format!(
                "a run's pending calls may have {PENDING_BYTES} bytes of input; await some before beginning more, or \
                 pass blobs"
            );
            return Err(Failure::permanent(code::TOO_MANY_PENDING, message));
        }
        self.input_bytes += bytes;
        self.inputs.insert(operation, bytes);
        Ok(())
    }

    /// Says that the handler has received the operation's result, or has abandoned it.
    pub fn release_input(&mut self, operation: Operation) {
        self.input_bytes -= self.inputs.remove(&operation).unwrap_or(0);
    }

    pub fn schedule(&mut self, operation: Operation, due: Timestamp) {
        if !self.open.contains_key(&operation) {
            self.due.insert((due, operation));
        }
    }

    pub fn leave(&mut self, operation: Operation, due: Timestamp) {
        self.due.remove(&(due, operation));
        self.close(operation);
    }

    /// Forgets the operation's open attempt, if it is a call that has one.
    pub fn close(&mut self, operation: Operation) {
        self.inherited.remove(&operation);
        if let Some(OpenCall { answer: Some(ready), .. }) = self.open.remove(&operation) {
            self.answered.remove(&(ready, operation));
        }
    }

    pub fn next_due(&self, after: Timestamp) -> Option<Timestamp> {
        self.due.range((after.plus_millis(1), 0)..).next().map(|&(at, _)| at)
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_answered(&self, operation: Operation) -> bool {
        self.open.get(&operation).is_some_and(|call| call.answer.is_some())
    }

    pub fn first_answer(&self) -> Option<(Ready, Operation)> {
        self.answered.first().copied()
    }

    /// Asks for the answers that the machine may not know of.
    pub fn ask_for_news(&self) -> Option<Next> {
        (self.may_have_news && self.has_open()).then_some(Next::NeedCallAnswers(self.known_to))
    }

    /// Replay reads no answer, so those of the attempts that it leaves open have to be looked up.
    pub fn notice_end_of_journal(&mut self, journal_reaches: Seq) {
        self.known_to = self.open.values().map(|call| call.after).min().unwrap_or(journal_reaches);
        self.may_have_news = self.has_open();
    }

    pub fn notice_fork(&mut self) {
        self.inherited = self.open.keys().copied().collect();
    }
}

impl Machine {
    /// Tells the machine which queues the run's version may call.
    pub fn allow_queues(&mut self, queues: Vec<String>) {
        self.calls.allowed_queues = queues;
    }

    pub fn awaits_a_call_answer(&self) -> bool {
        self.calls.has_open()
    }

    /// Says that an outsider has written to the run, and so may have answered a call.
    pub fn expect_call_answers(&mut self) {
        self.calls.may_have_news |= self.calls.has_open();
    }

    /// Answers [`Next::NeedCallAnswers`].
    pub fn supply_call_answers(&mut self, answers: &[AnswerRow]) {
        self.calls.may_have_news = false;
        self.notice_call_answers(answers);
        // A fork keeps the answers that it has copied, and makes the other attempts afresh.
        for operation in std::mem::take(&mut self.calls.inherited) {
            if self.calls.open[&operation].answer.is_none()
                && let Some(Kind::Step(step)) = self.pending.get_mut(&operation).map(|pending| &mut pending.kind)
            {
                step.attempts = step.attempts.saturating_sub(1);
                self.calls.close(operation);
                if operation <= self.armed {
                    self.schedule_attempt(operation);
                }
            }
        }
    }

    /// Tells the machine of the answers that follow those it was told of before, in the journal's order.
    pub fn notice_call_answers(&mut self, answers: &[AnswerRow]) {
        if self.replaying.is_some() || self.calls.may_have_news {
            return;
        }
        for &AnswerRow { operation, attempt, seq, at } in answers {
            self.advance(at);
            self.calls.known_to = seq;
            // An answer may cross the abandonment of its call.
            if self.calls.open.contains_key(&operation) && self.step(operation).attempts == attempt {
                let ready = Ready(at, TieBreak::Event(seq));
                self.calls.open.entry(operation).and_modify(|call| call.answer = Some(ready));
                self.calls.answered.insert((ready, operation));
            }
        }
    }

    /// Answers [`Next::NeedCallAnswer`].
    pub fn supply_call_answer(&mut self, CallAnswered { operation, result, error, .. }: CallAnswered) {
        assert!(self.calls.open.contains_key(&operation), "the machine must have asked for the answer");
        match error {
            Some(failure) => self.fail_attempt(operation, failure, Retry::Usual),
            None => self.write_step_result(operation, result.unwrap_or_default()),
        }
    }

    /// For a call whose result is being written: the step's result that it overtakes. An answer is read only when it is
    /// the first thing to have become ready.
    pub(super) fn overtaken_by(&self, operation: Operation) -> Option<Operation> {
        self.ended.first().filter(|_| self.calls.open.contains_key(&operation)).map(|(first, _)| first)
    }

    /// Queues a slice of the attempts that are due, for a worker or at a throttle. Returns `None` once all are queued.
    pub(super) fn start_due_calls(&mut self) -> Option<Next> {
        // A failure among those results can be withdrawn for a repair only while no entry follows it.
        if self.ended.is_first_replayed() {
            return None;
        }
        let mut bytes = 0;
        let mut from = (Timestamp::default(), 0);
        while let Some(&(due, operation)) = self.calls.due.range(from..).next().filter(|(due, _)| *due <= self.now) {
            if bytes >= self.slice_bytes {
                return Some(Next::AskAgain);
            }
            from = (due, operation + 1);
            let pending = &self.pending[&operation];
            // Such a call is about to fail, unless a wait takes the event first.
            match pending.kind.interrupt_on().map(|event_type| self.mailbox.has_unread(event_type)) {
                Some(Ok(true)) => continue,
                Some(Err(read)) => return Some(Next::NeedMail(read)),
                Some(Ok(false)) | None => {}
            }
            if !pending.kind.is_call() {
                bytes += START_BYTES + pending.name.len();
                self.join_throttle(operation);
                continue;
            }
            let Call { queue, input, .. } = self.call(operation);
            bytes += START_BYTES + pending.name.len() + queue.len() + input.as_str().len();
            if self.calls.allowed_queues.contains(queue) {
                self.start_call(operation);
            } else {
                let allowed = &self.calls.allowed_queues;
                let message = format!(
                    "this version may not call the queue {queue:?}, and allows {allowed:?}; add it to `allow_queues` in \
                     handler.toml, or deploy with `--allow-queue`"
                );
                self.write_refusal(operation, Failure::permanent(code::QUEUE_DENIED, message));
            }
        }
        None
    }

    pub(super) fn start_call(&mut self, operation: Operation) {
        let step = self.step(operation);
        let call = self.call(operation);
        let started = CallStarted {
            operation,
            name: self.pending[&operation].name.clone(),
            attempt: step.attempts + 1,
            queue: call.queue.clone(),
            input: call.input.clone(),
            key: self.key_of(operation),
            heartbeat_ms: call.heartbeat_ms,
            timeout_ms: step.timeout_ms(),
            fingerprint: step.fingerprint.clone(),
            interrupt_on: step.interrupt_on().map(String::from),
            throttle: step.throttling().map(|own| own.throttle.clone()),
            throttle_key: step.throttling().and_then(|own| own.key.clone()),
        };
        self.calls.due.remove(&(step.due, operation));
        self.write(Entry::CallStarted(started));
    }

    pub(super) fn apply_call_started(&mut self, entry: &CallStarted, at: Timestamp) {
        self.tickets.hold(entry.operation, entry.throttle.as_ref(), entry.throttle_key.as_ref());
        if let Some(Kind::Step(step)) = self.mark_started(entry.operation, at) {
            step.attempts = entry.attempt;
            self.calls.close(entry.operation);
            self.calls.open.insert(entry.operation, OpenCall { after: self.ended.journal_reaches(), answer: None });
        }
    }

    fn call(&self, operation: Operation) -> &Call {
        self.step(operation).call.as_ref().expect("only calls are queued")
    }
}
