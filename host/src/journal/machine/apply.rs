//! What each entry does to the machine.

use super::settle::Sleep;
use super::throttle::attempt_ended_by;
use super::{Kind, Machine};
use crate::journal::crash_loop;
use crate::journal::entry::{Addressed, Entry, EventSent, Stamped, TakeStarted};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::Outcome;

impl Machine {
    /// Applies a new entry and queues it for the journal. A live machine changes by the same entries that replay reads,
    /// so the two agree.
    pub(super) fn write(&mut self, entry: Entry) {
        assert!(self.is_replay_over(), "the machine must not write while entries are left to replay");
        if let Some(operation) = attempt_ended_by(&entry) {
            self.leave_throttle(operation);
        }
        let stamped = Stamped { at: self.now, entry };
        self.apply(&stamped);
        self.out.push(stamped);
    }

    pub(super) fn apply(&mut self, stamped: &Stamped) {
        let at = stamped.at;
        self.advance(at);
        let weight = stamped.entry.weight();
        self.weight += weight;
        // Reading a result back would store an unsaved run, whose outbox is bounded anyway.
        let held_weight = if self.is_unsaved { 0 } else { weight };
        self.mistakes.notice_entry(&stamped.entry);
        self.has_advanced |= self.replaying.is_none() && crash_loop::is_advance(&stamped.entry);
        if let Some(operation) = attempt_ended_by(&stamped.entry) {
            self.tickets.forget(operation);
        }
        self.follow_once_hooks(&stamped.entry);
        match &stamped.entry {
            Entry::ThrottleAwaited(step) => {
                self.mark_started(step.operation, at);
                self.tickets.hold(step.operation, Some(&step.throttle), step.throttle_key.as_ref());
            }
            Entry::ThrottleLeft(left) => self.tickets.forget(left.operation),
            Entry::EntryWithdrawn(withdrawn) => self.apply_withdrawal(withdrawn),
            Entry::RunRetried(retried) => {
                self.change_rules(Some(retried.rules));
                self.apply_retry(retried);
            }
            Entry::StepStarted(step) => self.apply_step_started(step, at),
            Entry::CallStarted(call) => self.apply_call_started(call, at),
            Entry::StepRetrying(step) => self.apply_step_retrying(step, at),
            Entry::StepExhausted(step) => self.apply_step_exhausted(step, at),
            Entry::StepCompleted(step) => {
                self.succeed(step.operation, step.result.clone(), at);
                self.ended.place(step.operation, step.ahead_of, held_weight);
            }
            Entry::StepFailed(step) => {
                self.apply_step_failed(step.operation, &step.error, at);
                self.ended.place(step.operation, step.ahead_of, held_weight);
            }
            Entry::RunResumed(_) => {
                self.renew_exhausted();
                self.mistakes.notice_resume();
            }
            Entry::RunUpgraded(upgraded) => self.change_rules(upgraded.rules),
            Entry::RunForked(forked) => {
                self.change_rules(forked.rules);
                // The fork's source keeps its hooks.
                self.hooks = 0;
                self.mistakes.notice_resume();
                self.identity = forked.identity;
                self.new_seed = Some(forked.seed);
                self.forget_open_attempts();
                self.send_asks_again();
                self.tickets.notice_copy();
                self.controls.forget_cancel();
            }
            Entry::RunCancelling(cancelling) => self.apply_cancel(cancelling, at),
            Entry::MessagePublished(message) => self.succeed(message.operation, Json::default(), at),
            Entry::StatusReported(status) => self.apply_report(Some(&status.message), status.turn),
            Entry::ProgressReported(report) => self.apply_report(Some(&report.progress.stage), report.turn),
            Entry::UsageReported(usage) => self.apply_report(None, usage.turn),
            Entry::LabelSet(label) => self.labels.apply(label),
            Entry::StateSet(set) => self.state.apply(set),
            Entry::AskAnswered(answer) => self.answers.apply(answer),
            Entry::AskSent(ask) => self.apply_ask_sent(ask, at),
            Entry::StateRead(read) => {
                self.succeed(read.operation, read.state.clone(), at);
                self.ended.place(read.operation, None, held_weight);
            }
            Entry::LinkCreated(link) => self.succeed(link.operation, Json::of(&link.url), at),
            Entry::EventConsumed(settled) => {
                let kind = self.pending.get(&settled.operation).map(|pending| &pending.kind);
                self.answers.notice_consumed(&settled.events, matches!(kind, Some(Kind::Wait(wait)) if wait.answers));
            }
            Entry::PatchMarked(patch) => {
                self.patches.entry(patch.name.clone()).or_insert(true);
            }
            Entry::WaitStarted(entry) => {
                if let Some(Kind::Wait(wait)) = self.mark_started(entry.operation, at) {
                    wait.deadline = entry.deadline;
                    wait.prompt = None;
                }
            }
            Entry::ChildAwaited(Addressed { operation, .. }) | Entry::TakeStarted(TakeStarted { operation, .. }) => {
                self.mark_started(*operation, at);
            }
            Entry::ChildStarted(child) => self.succeed(child.operation, Json::of(&child.run), at),
            Entry::HookCreated(hook) => {
                self.hooks = self.hooks.saturating_add(1);
                self.succeed(hook.operation, Json::of(&hook.url), at);
            }
            Entry::CancelSent(Addressed { operation, .. }) | Entry::EventSent(EventSent { operation, .. }) => {
                self.succeed(*operation, Json::default(), at);
            }
            Entry::OperationRefused(entry) => self.apply_refusal(entry.operation, &entry.error, at),
            Entry::OperationReopened(entry) => self.apply_reopened(entry.operation),
            Entry::SleepStarted(entry) => {
                if let Some(Kind::Sleep(sleep)) = self.mark_started(entry.operation, at) {
                    *sleep = Sleep::Until(entry.deadline);
                }
            }
            Entry::OperationAbandoned(entry) => {
                self.abandoned.remove(&entry.operation);
                self.calls.close(entry.operation);
                // The operation is still pending only if the handler's code has changed. For that code, it starts
                // afresh.
                if let Some(pending) = self.pending.get_mut(&entry.operation) {
                    pending.started = None;
                }
                if let Some(ask) = self.pending_ask(entry.operation) {
                    ask.is_sent = false;
                }
            }
            Entry::Log(line) => self.logs.note(line),
            // `deliver` hands these results to the handler as they are written or replayed.
            Entry::WaitElapsed(_)
            | Entry::TakeEmpty(_)
            | Entry::SleepElapsed(_)
            | Entry::AskReturned(_)
            | Entry::ChildReturned(_) => {}
            // The machine learns of these from the run's row and indexes, or has no use for them.
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCompleted(_)
            | Entry::RunFailed(_)
            | Entry::RunCancelled(_)
            | Entry::RunPaused(_)
            | Entry::RunBlocked(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::EventReceived(_)
            | Entry::CallAnswered(_)
            | Entry::ReplyReceived(_)
            | Entry::HookClosed(_)
            | Entry::ChildEnded(_) => {}
        }
    }

    fn succeed(&mut self, operation: Operation, value: Json, at: Timestamp) {
        self.finish(operation, Outcome::Value(value), at);
    }

    fn change_rules(&mut self, number: Option<u32>) {
        if let Some(number) = number {
            self.rules = Rules::from_number(number).expect("an entry that changes to unknown rules cannot be decoded");
        }
    }

    pub(super) fn mark_started(&mut self, operation: Operation, at: Timestamp) -> Option<&mut Kind> {
        let pending = self.pending.get_mut(&operation)?;
        pending.started.get_or_insert(at);
        Some(&mut pending.kind)
    }
}
