//! Verbs and budgets, which take effect at a boundary between operations.

use std::sync::Arc;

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
pub(super) struct Controls {
    /// The run's facts as last read. They may be older than this machine's own entries.
    facts: Facts,
    has_observed_cancel: bool,
    cancelling: Option<RunCancelling>,
    held_until: Option<Timestamp>,
}

impl Controls {
    /// A fork does not inherit the cancel of its source.
    pub fn forget_cancel(&mut self) {
        self.cancelling = None;
    }
}

impl Machine {
    /// Tells the machine the run's facts, which hold its budget and any request to pause or cancel.
    pub fn set_controls(&mut self, facts: Facts) {
        self.controls.facts = facts;
        self.turns.note_news();
    }

    /// Has a run whose bodies take turns start nothing new before that time, so that it comes to rest.
    pub fn hold_back(&mut self, until: Option<Timestamp>) {
        self.controls.held_until = until;
    }

    pub(super) fn held_until(&self) -> Option<Timestamp> {
        self.controls.held_until.filter(|&until| until > self.now && self.takes_turns())
    }

    /// Whether the run is cancelled, and the handler has begun no operation through which it could learn of that.
    pub fn is_cancelled_with_nothing_begun(&self) -> bool {
        self.is_cancelled() && self.begun == self.earlier_operations
    }

    pub fn has_budget(&self) -> bool {
        !self.controls.facts.budget.is_empty()
    }

    pub fn is_cancelled(&self) -> bool {
        self.controls.facts.cancel.is_some()
    }

    pub(super) fn was_told_of_cancel(&self) -> bool {
        self.controls.cancelling.is_some()
    }

    /// When clean-up must be over.
    pub fn cancel_by(&self) -> Option<Timestamp> {
        let live = self.controls.cancelling.as_ref().filter(|_| self.replaying.is_none());
        live.map(|cancelling| cancelling.deadline).or(self.controls.facts.cancel_by)
    }

    /// Returns the changes that pause the run, if a pause was requested or the budget is spent. A cancel overrides
    /// both.
    pub fn pause(&self) -> Option<Changes> {
        let Facts { pausing, pause_reason, budget, cancel: None, .. } = &self.controls.facts else { return None };
        let mut changes = Changes::default();
        let at = self.now;
        let reason = if *pausing {
            changes.push(&Stamped { at, entry: observed(Verb::Pause, self.point()) });
            pause_reason.clone()
        } else {
            Some(overspent(self.usage(), budget)?)
        };
        changes.push(&Stamped { at, entry: Entry::RunPaused(RunPaused { reason }) });
        Some(changes)
    }

    /// Acts on a pause, a cancel or a hold, once the open attempts have ended and the handler has received the results
    /// that are in the journal.
    pub(super) fn obey_controls(&mut self) -> Option<Next> {
        let pause = self.pause();
        let has_verb = self.controls.cancelling.is_none() && (pause.is_some() || self.is_cancelled());
        if !has_verb && (self.held_until().is_none() || !self.can_arming_wait()) {
            return None;
        }
        // Nothing new starts meanwhile. Otherwise overlapping steps or sends could put the boundary off for ever.
        if let Some(next) = self.drain_attempts() {
            return Some(next);
        } else if !has_verb {
            return Some(Next::Idle(self.held_until()));
        }
        let Some(cancel) = self.controls.facts.cancel.clone() else {
            return pause.map(|changes| Next::Pause(changes.into()));
        };
        // Clean-up has to know of the work that workers have finished.
        if self.calls.ask_for_news().is_some() || self.calls.first_answer().is_some() {
            return self.settle();
        }
        self.observe_cancel();
        let deadline = self.now.plus_millis(cancel.grace_ms.unwrap_or(GRACE_MS));
        self.write(Entry::RunCancelling(RunCancelling { error: cancelled(cancel.reason.as_deref()), deadline }));
        self.deliver_step()
    }

    pub(super) fn apply_cancel(&mut self, cancelling: &RunCancelling, at: Timestamp) {
        let outcome = Arc::new(Outcome::Failed(cancelling.error.clone()));
        while let Some((&operation, _)) = self.pending.first_key_value() {
            self.finish(operation, outcome.clone(), at);
        }
        self.tickets = Default::default();
        self.controls.cancelling = Some(cancelling.clone());
    }

    /// Returns the closing entry if the run was cancelled.
    pub(super) fn end_cancelled(&mut self, outcome: &Result<Json, Failure>) -> Option<Entry> {
        let (mut error, was_told) = match &self.controls.cancelling {
            Some(cancelling) => (cancelling.error.clone(), true),
            None => (cancelled(self.controls.facts.cancel.as_ref()?.reason.as_deref()), false),
        };
        if !was_told {
            self.observe_cancel();
        }
        let other = outcome.as_ref().err().filter(|failure| failure.code != code::CANCELLED);
        if let Some(other) = other {
            let message = format!("{}; the handler failed with {}: {}", error.message, other.code, other.message);
            error = Failure::permanent(code::CANCELLED, message).with_stack(other.stack.clone());
        }
        let cleaned_up = was_told && other.is_none();
        let output = outcome.clone().ok();
        Some(Entry::RunCancelled(RunCancelled { cleaned_up, error, output }))
    }

    fn observe_cancel(&mut self) {
        if !std::mem::replace(&mut self.controls.has_observed_cancel, true) && !self.controls.facts.cancel_observed {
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
