//! Replay: hands the journal's results back in order, and notices a divergence.

use std::collections::VecDeque;
use std::fmt;

use serde::Serialize;

use super::{Action, Kind, Machine, Next, Pending};
use crate::journal::entry::{Entry, OperationKind, Stored};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::work::Cue;
use crate::model::{Operation, Seq};

/// The page of the journal that is being replayed.
#[derive(Debug, Default)]
pub(super) struct Tape {
    entries: VecDeque<Stored>,
    is_last_page: bool,
}

/// What must be the same about an operation on every replay.
#[derive(Serialize)]
struct Shape<'a> {
    kind: OperationKind,
    name: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    event_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<&'a str>,
    /// For an await.
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<&'a str>,
}

impl<'a> Shape<'a> {
    /// Adding or removing a fingerprint is a free edit, and a refusal has no type.
    fn fits(&self, other: &Self) -> bool {
        (self.kind, self.name) == (other.kind, other.name)
            && self.event_type.zip(other.event_type).is_none_or(|(ours, theirs)| ours == theirs)
            && self.child.zip(other.child).is_none_or(|(ours, theirs)| ours == theirs)
            && self.fingerprint.zip(other.fingerprint).is_none_or(|(ours, theirs)| ours == theirs)
    }

    fn started_by(entry: &'a Entry) -> Option<(Operation, Self)> {
        let (operation, kind, name, event_type) = match entry {
            Entry::StepStarted(step) => (step.operation, OperationKind::Step, &step.name, None),
            Entry::WaitStarted(wait) => (wait.operation, OperationKind::Wait, &wait.name, Some(&*wait.event_type)),
            Entry::TakeStarted(take) => (take.operation, OperationKind::Take, &take.name, Some(&*take.event_type)),
            Entry::SleepStarted(sleep) => (sleep.operation, OperationKind::Sleep, &sleep.name, None),
            Entry::MessagePublished(message) => (message.operation, OperationKind::Publish, &message.topic, None),
            Entry::ChildStarted(child) => (child.operation, OperationKind::Child, &child.name, None),
            Entry::ChildAwaited(wait) => (wait.operation, OperationKind::Await, &wait.name, None),
            Entry::CancelSent(cancel) => (cancel.operation, OperationKind::Cancel, &cancel.name, None),
            Entry::EventSent(send) => (send.operation, OperationKind::Send, &send.name, Some(&*send.event_type)),
            Entry::HookCreated(hook) => (hook.operation, OperationKind::Hook, &hook.name, Some(&*hook.event_type)),
            Entry::OperationRefused(refused) => (refused.operation, refused.of, &refused.name, None),
            _ => return None,
        };
        let fingerprint = if let Entry::StepStarted(step) = entry { step.fingerprint.as_deref() } else { None };
        let child = if let Entry::ChildAwaited(wait) = entry { Some(&*wait.run) } else { None };
        Some((operation, Self { kind, name, event_type, fingerprint, child }))
    }

    fn of(pending: &'a Pending) -> Self {
        let (kind, event_type) = kind_of(&pending.kind);
        let fingerprint = if let Kind::Step(step) = &pending.kind { step.fingerprint.as_deref() } else { None };
        let child = if let Kind::Await(wait) = &pending.kind { Some(&*wait.run) } else { None };
        Self { kind, name: &pending.name, event_type, fingerprint, child }
    }
}

/// With the event type, if it has one.
pub(super) fn kind_of(kind: &Kind) -> (OperationKind, Option<&str>) {
    match kind {
        Kind::Step(_) => (OperationKind::Step, None),
        Kind::Wait(wait) => (OperationKind::Wait, Some(&wait.event_type)),
        Kind::Take(take) => (OperationKind::Take, Some(&take.event_type)),
        Kind::Sleep(_) => (OperationKind::Sleep, None),
        Kind::Publish(_) => (OperationKind::Publish, None),
        Kind::Await(_) => (OperationKind::Await, None),
        Kind::Action(action) => match &**action {
            Action::StartChild(_) => (OperationKind::Child, None),
            Action::FindChild { .. } => (OperationKind::Await, None),
            Action::CancelChild { .. } => (OperationKind::Cancel, None),
            Action::Send { event_type, .. } => (OperationKind::Send, Some(event_type)),
            Action::CreateHook { event_type, .. } => (OperationKind::Hook, Some(event_type)),
        },
    }
}

impl fmt::Display for Shape<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the {} {:?}", self.kind, self.name)?;
        self.fingerprint.map_or(Ok(()), |fingerprint| write!(formatter, " with the fingerprint {fingerprint}"))?;
        self.event_type.or(self.child).map_or(Ok(()), |event_type| write!(formatter, " for {event_type:?}"))
    }
}

impl Machine {
    /// Answers [`Next::NeedPage`].
    pub fn supply_page(&mut self, entries: Vec<Stored>, is_last_page: bool) {
        self.tape = Some(Tape { entries: entries.into(), is_last_page });
    }

    /// The first supplied entry that replay has not reached.
    pub fn upcoming(&self) -> Option<Seq> {
        Some(self.tape.as_ref()?.entries.front()?.seq)
    }

    pub fn is_replay_over(&self) -> bool {
        self.tape.as_ref().is_none_or(|tape| tape.is_last_page && tape.entries.is_empty())
    }

    /// Gives `None` once the journal is used up.
    pub(super) fn replay(&mut self) -> Option<Next> {
        loop {
            let tape = self.tape.as_ref()?;
            let Some(stored) = tape.entries.front() else {
                return if tape.is_last_page { self.go_live() } else { Some(Next::NeedPage) };
            };
            if self.follows_a_step_result(&stored.stamped.entry) {
                return self.deliver_step();
            }
            if let Err(divergence) = self.compare(stored, "began nothing more") {
                return Some(Next::Block(divergence));
            }
            let stamped = self.tape.as_mut()?.entries.pop_front()?.stamped;
            if let Some(delivery) = self.deliver(stamped) {
                return Some(Next::Cue(Cue::Finished(delivery)));
            }
        }
    }

    /// Takes in what `next` would pass over before it came to an operation's entry. Gives false if
    /// that needs another page.
    pub(super) fn replay_up_to_an_operation(&mut self) -> bool {
        let is_aside = |stored: &mut Stored| {
            let entry = &stored.stamped.entry;
            !entry.needed_by_replay()
                || matches!(entry, Entry::PatchMarked(_) | Entry::RunForked(_) | Entry::RunResumed(_))
        };
        while let Some(stored) = self.tape.as_mut().and_then(|tape| tape.entries.pop_front_if(is_aside)) {
            self.apply(&stored.stamped);
        }
        self.tape.as_ref().is_none_or(|tape| tape.is_last_page || !tape.entries.is_empty())
    }

    /// Reads what is left of the journal after the handler `did` its last.
    pub(super) fn replay_rest(&mut self, did: &str) -> Option<Next> {
        while let Some(stored) = self.tape.as_mut()?.entries.pop_front() {
            if let Err(divergence) = self.compare(&stored, did) {
                return Some(Next::Block(divergence));
            }
            self.apply(&stored.stamped);
            self.ended.clear();
        }
        if self.tape.as_ref()?.is_last_page { self.go_live() } else { Some(Next::NeedPage) }
    }

    /// A step's result is written when its body ends, and delivered later. This says whether the
    /// oldest undelivered one had been delivered by the time that `entry` was written.
    fn follows_a_step_result(&self, entry: &Entry) -> bool {
        let Some((_, result)) = self.ended.front() else { return false };
        match entry {
            // A wave opens, and a cancel is observed, only when nothing is left to deliver.
            Entry::StepStarted(_) | Entry::RunCancelling(_) => true,
            Entry::WaitElapsed(settled)
            | Entry::TakeEmpty(settled)
            | Entry::SleepElapsed(settled)
            | Entry::ChildReturned(settled)
            | Entry::EventConsumed(settled) => settled.ahead_of != Some(result.operation),
            Entry::OperationAbandoned(abandoned) => self.pending.contains_key(&abandoned.operation),
            other => Shape::started_by(other).is_some_and(|(operation, _)| operation > self.begun),
        }
    }

    /// `otherwise` says what the handler did, if it has not begun the entry's operation.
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
        self.tape = None;
        self.warned_of_size = self.is_past_half();
        self.write_held_lines();
        self.close_lost_attempts();
        None
    }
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
