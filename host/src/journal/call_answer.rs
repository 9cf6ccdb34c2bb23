//! Whether a task accepts an answer, and what the end of a lease writes.

use super::entry::{CallAnswered, Entry, Stamped};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::rows::RunRow;
use crate::model::task::{TaskKey, TaskLease, TaskRow, TaskState};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// What ends a claimed task.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The worker's own.
    Given(Result<Json, Failure>),
    /// The host has found that the lease is over.
    Lapse,
}

pub enum Verdict {
    Decided(Result<(), Error>),
    /// The worker has answered before. Pass that entry to [`check_repeat`].
    Repeats(Seq),
}

/// The answers that go to one run in one commit, which must expect the run's revision.
pub struct AnswerBatch<'a> {
    run: &'a RunRow,
    now: Timestamp,
    entries: Vec<CallAnswered>,
}

impl<'a> AnswerBatch<'a> {
    pub fn new(run: &'a RunRow, now: Timestamp) -> Self {
        Self { run, now, entries: Vec::new() }
    }

    /// `task` must have been read after the run's row. `has_lapsed` says whether its lease was over when the answer came.
    pub fn offer(&mut self, task: &TaskRow, answer: &Answer, has_lapsed: bool) -> Verdict {
        let TaskKey { operation, attempt, .. } = task.key;
        let earlier = self.entries.iter().find(|entry| (entry.operation, entry.attempt) == (operation, attempt));
        let lease = task.lease.as_ref().filter(|_| task.state == TaskState::Claimed && earlier.is_none());
        let (lease, outcome) = match (answer, lease) {
            // A late answer records the lapse itself. Otherwise a repeat of it could still be accepted after the refusal,
            // by a host that gives the lease more time.
            (_, Some(lease)) if has_lapsed => (lease, Err(lapse(task, lease))),
            (Answer::Lapse, _) => return Verdict::Decided(Ok(())),
            (Answer::Given(outcome), Some(lease)) => (lease, outcome.clone()),
            (Answer::Given(outcome), _) => {
                return match (earlier, task.answer) {
                    (Some(earlier), _) if !earlier.lapsed => Verdict::Decided(check_repeat(earlier, outcome)),
                    (_, Some(seq)) if task.state == TaskState::Answered => Verdict::Repeats(seq),
                    _ if task.state == TaskState::Closed && task.answer.is_none() => Verdict::Decided(Err(closed(
                        "its run no longer waits for it, as after a cancel or a lost race",
                    ))),
                    _ => Verdict::Decided(Err(too_late())),
                };
            }
        };
        let (result, error) = outcome.map_or_else(|error| (None, Some(error)), |result| (Some(result), None));
        self.entries.push(CallAnswered {
            operation,
            name: task.name.clone(),
            attempt,
            result,
            error,
            lapsed: has_lapsed,
            throttled: task.is_throttled,
            worker: lease.worker.clone(),
            by: lease.by.clone(),
            claimed_at: lease.claimed_at,
        });
        Verdict::Decided(if has_lapsed && matches!(answer, Answer::Given(_)) { Err(too_late()) } else { Ok(()) })
    }

    /// Returns the accepted answers and their changes, or `None` if there are none.
    pub fn finish(self) -> Option<(Vec<CallAnswered>, Changes)> {
        let at = self.now.max(self.run.updated_at);
        let mut changes = Changes::default();
        for entry in &self.entries {
            changes.push(&Stamped { at, entry: Entry::CallAnswered(entry.clone()) });
        }
        changes.wake(self.run, self.now);
        (!self.entries.is_empty()).then_some((self.entries, changes))
    }
}

/// Accepts a second answer only if it says what the first did.
pub fn check_repeat(first: &CallAnswered, again: &Result<Json, Failure>) -> Result<(), Error> {
    let is_same = match (&first.error, again) {
        (None, Ok(result)) => first.result.clone().unwrap_or_default().same_content(result),
        (Some(error), Err(failure)) => (&error.code, &error.message) == (&failure.code, &failure.message),
        (None, Err(_)) | (Some(_), Ok(_)) => false,
    };
    if is_same { Ok(()) } else { Err(closed("it has another answer already, which stands")) }
}

fn closed(reason: &str) -> Error {
    Error::new(Code::TaskClosed, format!("the task is closed, so this answer was not recorded: {reason}"))
}

fn too_late() -> Error {
    closed("its lease has ended; send heartbeats more often, or raise the call's `heartbeat` or `timeout`")
}

fn lapse(task: &TaskRow, TaskLease { worker, claimed_at, ends, .. }: &TaskLease) -> Failure {
    if *ends >= claimed_at.plus_millis(task.terms.timeout_ms) {
        return Failure::timeout(task.terms.timeout_ms);
    }
    let message = format!(
        "the worker {worker:?} was silent for {} ms, so the attempt may or may not have had its effect; if the worker \
         was only busy, raise the call's `heartbeat`",
        task.terms.heartbeat_ms
    );
    Failure::retryable(code::INTERRUPTED, message)
}
