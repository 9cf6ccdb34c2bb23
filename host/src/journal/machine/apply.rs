//! What each entry does to the machine.

use super::settle::Sleep;
use super::{Kind, Machine};
use crate::journal::crash_loop;
use crate::journal::entry::{Addressed, Entry, EventSent, Stamped};
use crate::model::Operation;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::Outcome;

impl Machine {
    /// Live code changes the machine by the same entries that replay reads, so the two agree.
    pub(super) fn write(&mut self, entry: Entry) {
        let stamped = Stamped { at: self.now, entry };
        self.apply(&stamped);
        self.out.push(stamped);
    }

    pub(super) fn apply(&mut self, stamped: &Stamped) {
        self.advance(stamped.at);
        self.weight += stamped.entry.weight();
        self.has_advanced |= self.tape.is_none() && crash_loop::is_advance(&stamped.entry);
        match &stamped.entry {
            Entry::StepStarted(_)
            | Entry::StepRetrying(_)
            | Entry::StepCompleted(_)
            | Entry::StepFailed(_)
            | Entry::StepExhausted(_) => {
                self.apply_step(stamped);
            }
            Entry::RunResumed(_) => self.renew_exhausted(),
            Entry::RunForked(forked) => {
                (self.identity, self.new_seed) = (forked.identity, Some(forked.seed));
                self.forget_open_attempts();
                self.orders.forget_cancel();
            }
            Entry::RunCancelling(cancelling) => self.apply_cancel(cancelling, stamped.at),
            Entry::MessagePublished(message) => {
                self.finish(message.operation, Outcome::Value(Json::default()), stamped.at)
            }
            Entry::StatusReported(_) | Entry::ProgressReported(_) | Entry::UsageReported(_) => {
                self.apply_report(&stamped.entry);
            }
            Entry::PatchMarked(patch) => drop(self.patches.entry(patch.name.clone()).or_insert(true)),
            Entry::WaitStarted(entry) => {
                if let Some(Kind::Wait(wait)) = self.mark_started(entry.operation, stamped.at) {
                    wait.deadline = entry.deadline;
                    wait.prompt = None;
                }
            }
            Entry::ChildAwaited(entry) => drop(self.mark_started(entry.operation, stamped.at)),
            Entry::ChildStarted(child) => {
                self.finish(child.operation, Outcome::Value(Json::of(&child.run)), stamped.at)
            }
            Entry::HookCreated(hook) => self.finish(hook.operation, Outcome::Value(Json::of(&hook.url)), stamped.at),
            Entry::CancelSent(Addressed { operation, .. }) | Entry::EventSent(EventSent { operation, .. }) => {
                self.finish(*operation, Outcome::Value(Json::default()), stamped.at);
            }
            Entry::OperationRefused(entry) => {
                self.finish(entry.operation, Outcome::Failed(entry.error.clone()), stamped.at)
            }
            Entry::TakeStarted(entry) => drop(self.mark_started(entry.operation, stamped.at)),
            Entry::SleepStarted(entry) => {
                if let Some(Kind::Sleep(sleep)) = self.mark_started(entry.operation, stamped.at) {
                    *sleep = Sleep::Until(entry.deadline);
                }
            }
            Entry::OperationAbandoned(entry) => {
                self.abandoned.remove(&entry.operation);
                // Only changed code still wants it. For that code it starts afresh.
                if let Some(pending) = self.pending.get_mut(&entry.operation) {
                    pending.started = None;
                }
            }
            Entry::Log(line) => self.logs.note(line),
            _ => {}
        }
    }

    pub(super) fn mark_started(&mut self, operation: Operation, at: Timestamp) -> Option<&mut Kind> {
        let pending = self.pending.get_mut(&operation)?;
        pending.started.get_or_insert(at);
        Some(&mut pending.kind)
    }
}
