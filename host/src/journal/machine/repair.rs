//! Mistakes: the failures that only a change to the handler's code can mend.
//!
//! A handler that returns a mistake blocks its run instead of failing it. Most mistakes are refused calls, which leave
//! no entry, so fixed code never meets them again. But a mistake in a body, or in a child's options, is an operation's
//! result, and replay would hand it to the fixed code too. So if the handler returns such a failure again after a
//! resume, the machine writes `operation.reopened`, and the next instance tries that operation again.
//!
//! That is sound only while no entry depends on the failure. Replay delivers a result no sooner than a later entry
//! demands, so those are exactly the failures that are still undelivered at the journal's end.

use std::collections::BTreeMap;

use super::{Kind, Machine, Pending};
use crate::journal::entry::{Entry, OperationReopened};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::error::Code;
use crate::model::failure::{Failure, code};
use crate::model::json::without_blob_advice;
use crate::model::limits::PENDING_BYTES;
use crate::model::time::Timestamp;
use crate::model::work::{Delivery, Outcome};

#[derive(Debug, Default)]
pub(super) struct Mistakes {
    /// The codes that the handler last received with a mistake, each with the first rules under which that blocks a
    /// run. A code alone does not tell: `http-denied` may be a request from handler code, or an origin that is not
    /// allowed.
    received: BTreeMap<String, Rules>,
    /// The operations whose result is a mistake that the handler has not received.
    undelivered: BTreeMap<Operation, Failed>,
    /// The bytes of the payloads in `undelivered`.
    bytes: usize,
    /// The mistakes that were undelivered at the journal's end, until the machine writes an entry that replay needs.
    reopenable: Vec<Reopenable>,
}

#[derive(Debug)]
struct Failed {
    code: String,
    /// The operation as it was before it failed. Only replay keeps it.
    before: Option<Pending>,
    was_resumed: bool,
}

#[derive(Debug)]
struct Reopenable {
    entry: OperationReopened,
    code: String,
    was_resumed: bool,
}

/// Whether a failure with this code is a mistake wherever it comes from.
fn is_always_a_mistake(code: &str) -> bool {
    code == code::BUG || code == Code::InvalidOption.as_str()
}

impl Mistakes {
    pub fn notice_resume(&mut self) {
        for failed in self.undelivered.values_mut() {
            failed.was_resumed = true;
        }
    }

    pub fn notice_end_of_journal(&mut self) {
        let reopenable = self.undelivered.iter().filter_map(|(&operation, failed)| {
            let entry = OperationReopened { operation, name: failed.before.as_ref()?.name.clone() };
            Some(Reopenable { entry, code: failed.code.clone(), was_resumed: failed.was_resumed })
        });
        self.reopenable = reopenable.collect();
    }

    pub fn notice_entry(&mut self, entry: &Entry) {
        if !self.reopenable.is_empty() && entry.needed_by_replay() {
            self.reopenable.clear();
        }
    }

    pub fn notice_delivery(&mut self, delivery: &Delivery) {
        let Outcome::Failed(failure) = &delivery.outcome else { return };
        match self.take(delivery.operation) {
            Some(failed) => self.received.insert(failed.code, Rules::V1),
            None => self.received.remove(&failure.code),
        };
    }

    pub fn forget(&mut self, operation: Operation) {
        self.take(operation);
    }

    pub fn is_undelivered(&self, operation: Operation) -> bool {
        self.undelivered.contains_key(&operation)
    }

    pub fn can_reopen(&self, operation: Operation) -> bool {
        self.undelivered.get(&operation).is_some_and(|failed| failed.before.is_some())
    }

    fn take(&mut self, operation: Operation) -> Option<Failed> {
        let failed = self.undelivered.remove(&operation)?;
        self.bytes -= failed.before.as_ref().map_or(0, |pending| pending.kind.held_bytes());
        Some(failed)
    }
}

impl Machine {
    /// Returns the refusal of a request from handler code.
    pub fn refuse_request(&mut self) -> Failure {
        self.refuse_call(Failure::request_outside_a_body(), Rules::V1)
    }

    /// Returns `refusal`, having noted that it is a mistake under `rules` and all later ones.
    pub(super) fn refuse_call(&mut self, refusal: Failure, rules: Rules) -> Failure {
        // Replay skips bodies, so it would not repeat a call in one.
        if !self.in_body() {
            self.mistakes.received.insert(refusal.code.clone(), rules);
        }
        refusal
    }

    /// A refusal leaves no entry, so a replay makes its message anew, and handler code may have acted on that text. In
    /// edition 1 the message therefore stays as release 1 had it.
    pub(super) fn worded_for_edition(&self, refusal: Failure) -> Failure {
        match self.rules {
            Rules::V1 => Failure { message: without_blob_advice(refusal.message), ..refusal },
            Rules::V2 => refusal,
        }
    }

    /// Whether a handler that returns this failure blocks its run.
    pub(super) fn is_a_mistake(&self, failure: &Failure) -> bool {
        is_always_a_mistake(&failure.code)
            || self.mistakes.received.get(&failure.code).is_some_and(|&since| since <= self.rules)
    }

    pub(super) fn apply_step_failed(&mut self, operation: Operation, error: &Failure, at: Timestamp) {
        self.fail(operation, error, at, self.rules >= Rules::V2 && error.code == code::IN_BODY);
    }

    pub(super) fn apply_refusal(&mut self, operation: Operation, error: &Failure, at: Timestamp) {
        let is_new_mistake = [Code::InvalidName.as_str(), code::RESOURCE_LIMIT].contains(&&*error.code);
        self.fail(
            operation,
            error,
            at,
            error.code == code::QUEUE_DENIED || (self.rules >= Rules::V2 && is_new_mistake),
        );
    }

    /// Queues a failure that is in the journal. `is_mistake` says whether it is one in this place, under these rules.
    fn fail(&mut self, operation: Operation, error: &Failure, at: Timestamp, is_mistake: bool) {
        let Some(pending) = self.finish(operation, Outcome::Failed(error.clone()), at) else { return };
        if is_always_a_mistake(&error.code) || is_mistake {
            let bytes = self.mistakes.bytes + pending.kind.held_bytes();
            let before = (self.replaying.is_some() && bytes <= PENDING_BYTES).then_some(pending);
            if before.is_some() {
                self.mistakes.bytes = bytes;
            }
            self.mistakes
                .undelivered
                .insert(operation, Failed { code: error.code.clone(), before, was_resumed: false });
        }
    }

    /// Whether a resume would try again the operation from which the handler got this failure.
    pub fn resume_would_reopen(&self, failure: &Failure) -> bool {
        self.mistakes.reopenable.iter().any(|failed| failed.code == failure.code)
    }

    /// Reopens the operations that failed with this failure's code before the last resume. Returns how many there are.
    pub(super) fn reopen(&mut self, failure: &Failure) -> usize {
        let is_due = |failed: &mut Reopenable| failed.was_resumed && failed.code == failure.code;
        let due: Vec<_> = self.mistakes.reopenable.extract_if(.., is_due).collect();
        let count = due.len();
        for failed in due {
            self.write(Entry::OperationReopened(failed.entry));
        }
        count
    }

    pub(super) fn apply_reopened(&mut self, operation: Operation) {
        // The machine that writes the entry has already delivered the failure, and its instance has ended.
        let Some(mut pending) = self.mistakes.take(operation).and_then(|failed| failed.before) else { return };
        if let Kind::Step(step) = &mut pending.kind {
            step.reopen();
        }
        self.ended.remove(operation);
        self.held_bytes += pending.kind.held_bytes();
        self.prompt_bytes += pending.kind.prompt_bytes();
        self.pending.insert(operation, pending);
    }
}
