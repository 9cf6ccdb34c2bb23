//! Verbs and budgets, which take effect at a boundary between operations.

use super::{Machine, Next};
use crate::journal::control::{cancelled, observed};
use crate::journal::entry::{Entry, RunCancelled, RunCancelling, RunPaused, Stamped, Verb};
use crate::model::facts::{Facts, overspent};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::Outcome;
use crate::model::writes::Changes;

const GRACE_MS: u64 = 5 * 60 * 1000;

#[derive(Debug, Default)]
pub(super) struct Orders {
    /// As last read, which may be before this machine's own entries were written.
    facts: Facts,
    has_observed_cancel: bool,
    cancelling: Option<RunCancelling>,
}

impl Orders {
    /// A source's cancel is not its fork's.
    pub fn forget_cancel(&mut self) {
        self.cancelling = None;
    }
}

impl Machine {
    /// Tells what others have asked of the run.
    pub fn set_controls(&mut self, facts: Facts) {
        self.orders.facts = facts;
    }

    /// Whether a cancel has found nothing to fail since the beginning.
    pub fn is_cancelled_with_nothing_begun(&self) -> bool {
        self.is_cancelled() && self.begun == self.carried
    }

    pub fn has_budget(&self) -> bool {
        !self.orders.facts.budget.is_empty()
    }

    pub fn is_cancelled(&self) -> bool {
        self.orders.facts.cancel.is_some()
    }

    pub(super) fn was_told_of_cancel(&self) -> bool {
        self.orders.cancelling.is_some()
    }

    /// When clean-up must be over.
    pub fn cancel_by(&self) -> Option<Timestamp> {
        let live = self.orders.cancelling.as_ref().filter(|_| self.tape.is_none());
        live.map(|cancelling| cancelling.deadline).or(self.orders.facts.cancel_by)
    }

    /// What pauses the run here, if a verb or its budget says so.
    pub fn pause(&self) -> Option<Changes> {
        let Facts { pausing, pause_reason, budget, cancel: None, .. } = &self.orders.facts else { return None };
        let (mut changes, at) = (Changes::default(), self.now);
        let reason = if *pausing {
            changes.push(&Stamped { at, entry: observed(Verb::Pause, self.point()) });
            pause_reason.clone()
        } else {
            Some(overspent(self.usage(), budget)?)
        };
        changes.push(&Stamped { at, entry: Entry::RunPaused(RunPaused { reason }) });
        Some(changes)
    }

    /// The handler first gets the results that are in the journal.
    pub(super) fn follow_orders(&mut self) -> Option<Next> {
        let pause = self.pause();
        if self.orders.cancelling.is_some() || (pause.is_none() && !self.is_cancelled()) {
            return None;
        } else if !self.ended.is_empty() {
            // Nothing new starts meanwhile, or overlapping sends would keep the boundary from ever coming.
            return self.settle();
        }
        let Some(cancel) = self.orders.facts.cancel.clone() else {
            return pause.map(|changes| Next::Pause(changes.into()));
        };
        self.observe_cancel();
        let deadline = self.now.plus_millis(cancel.grace_ms.unwrap_or(GRACE_MS));
        self.write(Entry::RunCancelling(RunCancelling { error: cancelled(cancel.reason.as_deref()), deadline }));
        self.deliver_step()
    }

    pub(super) fn apply_cancel(&mut self, cancelling: &RunCancelling, at: Timestamp) {
        while let Some((&operation, _)) = self.pending.first_key_value() {
            self.finish(operation, Outcome::Failed(cancelling.error.clone()), at);
        }
        self.orders.cancelling = Some(cancelling.clone());
    }

    /// The closing entry, if the run was cancelled.
    pub(super) fn end_cancelled(&mut self, outcome: &Result<Json, Failure>) -> Option<Entry> {
        let (mut error, was_told) = match &self.orders.cancelling {
            Some(cancelling) => (cancelling.error.clone(), true),
            None => (cancelled(self.orders.facts.cancel.as_ref()?.reason.as_deref()), false),
        };
        if !was_told {
            self.observe_cancel();
        }
        let other = outcome.as_ref().err().filter(|failure| failure.code != code::CANCELLED);
        if let Some(other) = other {
            let message = format!("{}; the handler failed with {}: {}", error.message, other.code, other.message);
            error = Failure::permanent(code::CANCELLED, message).with_stack(other.stack.clone());
        }
        let (cleaned_up, output) = (was_told && other.is_none(), outcome.clone().ok());
        Some(Entry::RunCancelled(RunCancelled { cleaned_up, error, output }))
    }

    fn observe_cancel(&mut self) {
        if !std::mem::replace(&mut self.orders.has_observed_cancel, true) && !self.orders.facts.cancel_observed {
            self.write(observed(Verb::Cancel, self.point()));
        }
    }

    fn point(&self) -> String {
        match self.pending.first_key_value() {
            Some((operation, pending)) => format!("at operation {operation}, {:?}", pending.name),
            None => format!("after operation {}", self.begun),
        }
    }
}
