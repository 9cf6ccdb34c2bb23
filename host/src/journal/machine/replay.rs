//! Replay: hands the journal's results back in order, and notices a divergence.

use std::collections::VecDeque;

use super::shape::{Shape, operation_started_by};
use super::{Machine, Next};
use crate::journal::entry::{Entry, OperationReopened, StepCompleted, StepFailed, Stored};
use crate::journal::rules::Rules;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::work::Work;
use crate::model::{Operation, Seq};

/// The page of the journal that is being replayed.
#[derive(Debug, Default)]
pub(super) struct ReplayPage {
    entries: VecDeque<Stored>,
    is_last_page: bool,
}

impl Machine {
    /// Answers [`Next::NeedPage`].
    pub fn supply_page(&mut self, entries: Vec<Stored>, is_last_page: bool) {
        assert!(self.needs_page(), "a page may be supplied only when the one before is used up, and was not the last");
        self.replaying = Some(ReplayPage { entries: entries.into(), is_last_page });
    }

    /// The first supplied entry that replay has not reached.
    pub fn upcoming(&self) -> Option<Seq> {
        Some(self.replaying.as_ref()?.entries.front()?.seq)
    }

    pub(super) fn needs_page(&self) -> bool {
        self.replaying.as_ref().is_some_and(|page| !page.is_last_page && page.entries.is_empty())
    }

    pub fn is_replay_over(&self) -> bool {
        self.replaying.as_ref().is_none_or(|page| page.is_last_page && page.entries.is_empty())
    }

    /// Replays until there is something to tell the caller. Returns `None` once the journal is used up.
    pub(super) fn replay(&mut self) -> Option<Next> {
        loop {
            let page = self.replaying.as_ref()?;
            let Some(stored) = page.entries.front() else {
                return if page.is_last_page { self.go_live() } else { Some(Next::NeedPage) };
            };
            if self.follows_a_step_result(&stored.stamped.entry) {
                return self.deliver_step();
            }
            if let Err(divergence) = self.compare(stored, "began nothing more") {
                return Some(Next::Block(divergence));
            }
            if let Entry::OperationReopened(reopened) = &stored.stamped.entry
                && !self.mistakes.can_reopen(reopened.operation)
            {
                return Some(Next::Block(missed_reopening(stored.seq, reopened)));
            }
            let Stored { seq, stamped } = self.replaying.as_mut()?.entries.pop_front()?;
            self.notice_journal_reaches(seq - 1);
            if let Some(delivery) = self.deliver(stamped) {
                return Some(Next::Work(Work::Finished(delivery)));
            }
        }
    }

    /// Applies the entries that `next` would pass over before it reached an operation's entry.
    pub fn replay_up_to_an_operation(&mut self) {
        while let Some(stored) =
            self.replaying.as_mut().and_then(|page| page.entries.pop_front_if(|next| is_passed_over(next, self.rules)))
        {
            self.notice_journal_reaches(stored.seq - 1);
            self.apply(&stored.stamped);
        }
    }

    /// Replays the rest of the journal after the handler has ended. `did` says how it ended, for the message of a
    /// divergence.
    pub(super) fn replay_rest(&mut self, did: &str) -> Option<Next> {
        while let Some(stored) = self.replaying.as_mut()?.entries.pop_front() {
            if let Err(divergence) = self.compare(&stored, did) {
                return Some(Next::Block(divergence));
            }
            self.apply(&stored.stamped);
            self.ended.clear();
        }
        if self.replaying.as_ref()?.is_last_page { self.go_live() } else { Some(Next::NeedPage) }
    }

    /// A step's result is written when its body ends, and delivered later. This returns whether the live run had
    /// delivered the oldest result in `ended` before it wrote `entry`.
    fn follows_a_step_result(&self, entry: &Entry) -> bool {
        if self.ended.is_empty() {
            return false;
        }
        match entry {
            // An attempt opens, and a cancel is observed, only when nothing is left to deliver.
            Entry::StepStarted(_) | Entry::RunCancelling(_) => true,
            Entry::WaitElapsed(settled)
            | Entry::TakeEmpty(settled)
            | Entry::SleepElapsed(settled)
            | Entry::ChildReturned(settled)
            | Entry::EventConsumed(settled) => settled.ahead_of.is_none_or(|step| !self.ended.starts_at(step)),
            Entry::AskReturned(returned) => returned.ahead_of.is_none_or(|step| !self.ended.starts_at(step)),
            Entry::StepCompleted(StepCompleted { ahead_of, .. }) | Entry::StepFailed(StepFailed { ahead_of, .. }) => {
                ahead_of.is_some_and(|overtaken| !self.ended.starts_at(overtaken))
            }
            Entry::OperationAbandoned(abandoned) => self.pending.contains_key(&abandoned.operation),
            // The handler can have begun a further operation only after it got a result.
            Entry::WaitStarted(_)
            | Entry::ThrottleAwaited(_)
            | Entry::CallStarted(_)
            | Entry::TakeStarted(_)
            | Entry::SleepStarted(_)
            | Entry::MessagePublished(_)
            | Entry::ChildStarted(_)
            | Entry::ChildAwaited(_)
            | Entry::CancelSent(_)
            | Entry::EventSent(_)
            | Entry::HookCreated(_)
            | Entry::AskSent(_)
            | Entry::StateRead(_)
            | Entry::LinkCreated(_)
            | Entry::OperationRefused(_) => operation_started_by(entry).is_some_and(|operation| operation > self.begun),
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCompleted(_)
            | Entry::RunFailed(_)
            | Entry::RunCancelled(_)
            | Entry::RunPaused(_)
            | Entry::RunBlocked(_)
            | Entry::RunResumed(_)
            | Entry::RunUpgraded(_)
            | Entry::RunForked(_)
            | Entry::RunRetried(_)
            | Entry::EntryWithdrawn(_)
            | Entry::ThrottleLeft(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::StepRetrying(_)
            | Entry::StepExhausted(_)
            | Entry::EventReceived(_)
            | Entry::PatchMarked(_)
            | Entry::OperationReopened(_)
            | Entry::ChildEnded(_)
            | Entry::CallAnswered(_)
            | Entry::StatusReported(_)
            | Entry::ProgressReported(_)
            | Entry::UsageReported(_)
            | Entry::LabelSet(_)
            | Entry::HookClosed(_)
            | Entry::AskAnswered(_)
            | Entry::ReplyReceived(_)
            | Entry::StateSet(_)
            | Entry::Log(_) => false,
        }
    }

    /// Checks that the handler began the operation that the entry starts. If it has not, `otherwise` says what it did
    /// instead.
    fn compare(&self, stored: &Stored, otherwise: &str) -> Result<(), Failure> {
        let Some((operation, journal)) = Shape::started_by(&stored.stamped.entry) else { return Ok(()) };
        match self.pending.get(&operation).map(Shape::of) {
            Some(handler) if !handler.fits(&journal) => {
                Err(divergence(stored.seq, operation, &journal, &format!("began {handler}"), Some(&handler)))
            }
            None if operation > self.begun => Err(divergence(stored.seq, operation, &journal, otherwise, None)),
            _ => Ok(()),
        }
    }

    fn go_live(&mut self) -> Option<Next> {
        self.replaying = None;
        self.warned_of_size = self.is_past_half();
        self.ended.mark_replayed();
        self.write_held_lines();
        self.close_lost_attempts();
        self.review_tickets();
        self.calls.notice_end_of_journal(self.ended.journal_reaches());
        self.mistakes.notice_end_of_journal();
        self.arm_started();
        None
    }
}

/// Whether the entry says nothing of what handler code has done.
fn is_passed_over(stored: &Stored, rules: Rules) -> bool {
    let entry = &stored.stamped.entry;
    let is_marker = matches!(
        entry,
        Entry::PatchMarked(_)
            | Entry::RunForked(_)
            | Entry::RunRetried(_)
            | Entry::EntryWithdrawn(_)
            | Entry::ThrottleLeft(_)
            | Entry::RunResumed(_)
            | Entry::RunUpgraded(_)
    );
    let ends_an_attempt = matches!(
        entry,
        Entry::StepCompleted(StepCompleted { ahead_of: None, .. })
            | Entry::StepFailed(StepFailed { ahead_of: None, .. })
            | Entry::StepRetrying(_)
            | Entry::StepExhausted(_)
    );
    !entry.needed_by_replay() || is_marker || (ends_an_attempt && rules >= Rules::V2)
}

fn missed_reopening(seq: Seq, OperationReopened { operation, name }: &OperationReopened) -> Failure {
    let message = format!(
        "replay diverged at operation {operation} (entry {seq}): the journal tries {name:?} again, but the handler is \
         no longer waiting for it. Nothing is lost. Deploy code that awaits it, upgrade the run and resume it."
    );
    Failure::permanent(code::DIVERGED, message)
}

fn divergence(seq: Seq, operation: Operation, journal: &Shape, did: &str, handler: Option<&Shape>) -> Failure {
    let difference = format!("the journal has {journal}, but the handler {did}");
    let message = format!(
        "replay diverged at operation {operation} (entry {seq}): {difference}. Nothing is lost. Handler code must \
         begin the same operations on every replay: have it depend only on its input and results, never on what a \
         step body wrote to memory. Then deploy the fix, upgrade the run and resume it."
    );
    let details = serde_json::json!({
        "seq": seq, "operation": operation, "journal": journal, "handler": handler, "difference": difference,
    });
    Failure::permanent(code::DIVERGED, message).with_details(Some(Json::of(&details)))
}
