//! What a retry does to the machine: the operations that its source left unfinished begin afresh.

use std::collections::BTreeSet;

use super::{Kind, Machine};
use crate::journal::entry::{EntryKind, EntryWithdrawn, RunRetried};
use crate::model::Operation;
use crate::model::failure::Failure;

/// What the handler is waiting for at the end of a retry's copy.
#[derive(Debug, Default)]
pub struct Unfinished {
    /// The steps and calls.
    pub steps: BTreeSet<Operation>,
    /// Those of them that allow only one attempt and have had it, with their names.
    pub at_most_once: Vec<(Operation, String)>,
    pub awaited_children: BTreeSet<String>,
    /// Set if the handler waits for nothing, and fails.
    pub failure: Option<Failure>,
}

impl Machine {
    pub fn unfinished(&self) -> Unfinished {
        let mut unfinished = Unfinished::default();
        for (&operation, pending) in &self.pending {
            if let Kind::Step(step) = &pending.kind {
                unfinished.steps.insert(operation);
                let is_spent = step.is_at_most_once() && step.identity.is_some();
                unfinished.at_most_once.extend(is_spent.then(|| (operation, pending.name.clone())));
            } else if let Kind::Await(wait) = &pending.kind {
                unfinished.awaited_children.insert(wait.run.clone());
            }
        }
        unfinished
    }

    pub(super) fn apply_withdrawal(&mut self, withdrawn: &EntryWithdrawn) {
        if let Some(operation) = withdrawn.operation.filter(|_| withdrawn.of == EntryKind::StepFailed.as_str()) {
            self.ended.keep_place_of_withdrawn(operation);
        }
        // A child's end is no result. The handler gets it from a later entry.
        if withdrawn.of != EntryKind::ChildEnded.as_str() {
            self.logs.turns_before_withdrawal.get_or_insert(self.logs.turn + self.ended.len() as u64);
        }
    }

    pub(super) fn apply_retry(&mut self, retried: &RunRetried) {
        for (&operation, pending) in &mut self.pending {
            if let Kind::Step(step) = &mut pending.kind {
                // Its request may have got through, so the step keeps its key.
                if step.attempts > 0 {
                    step.identity.get_or_insert(self.identity);
                }
                step.reopen();
                self.calls.close(operation);
            }
        }
        self.identity = retried.identity;
        self.send_asks_again();
        self.exhausted.clear();
        self.ended.forget_withdrawn();
        self.tickets.notice_copy();
        self.mistakes.notice_resume();
        self.controls.forget_cancel();
        // What the source logged and reported from its failure on says nothing of the turns that come now.
        if let Some(turns) = self.logs.turns_before_withdrawal.take() {
            let last_turn = turns.max(self.logs.turn);
            self.logs.forget_turns_after(last_turn);
            self.reports.forget_turns_after(last_turn);
            self.labels.forget_turns_after(last_turn);
            self.state.forget_turns_after(last_turn);
        }
    }
}
