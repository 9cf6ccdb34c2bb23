//! What replay compares: an operation as the journal has it, and as the handler began it.

use std::fmt;

use serde::Serialize;

use super::{Action, Kind, Pending};
use crate::journal::entry::{CallStarted, Entry, OperationKind, StepStarted, ThrottleAwaited};
use crate::model::Operation;

/// What must be the same about an operation on every replay.
#[derive(Serialize)]
pub(super) struct Shape<'a> {
    kind: OperationKind,
    name: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    event_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<&'a str>,
    /// The child that an await names.
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<&'a str>,
}

impl<'a> Shape<'a> {
    /// Compares the optional parts only where both sides have them. Code may add or remove a fingerprint, and a refusal
    /// records no event type.
    pub fn fits(&self, other: &Self) -> bool {
        (self.kind, self.name) == (other.kind, other.name)
            && self.event_type.zip(other.event_type).is_none_or(|(ours, theirs)| ours == theirs)
            && self.child.zip(other.child).is_none_or(|(ours, theirs)| ours == theirs)
            && self.fingerprint.zip(other.fingerprint).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Returns the operation that the entry starts, if it starts one. Replay checks no other entry for divergence.
    pub fn started_by(entry: &'a Entry) -> Option<(Operation, Self)> {
        let (operation, kind, name, event_type) = match entry {
            Entry::StepStarted(step) => (step.operation, OperationKind::Step, &step.name, None),
            Entry::ThrottleAwaited(step) => (step.operation, OperationKind::Step, &step.name, None),
            Entry::CallStarted(call) => (call.operation, OperationKind::Call, &call.name, None),
            Entry::WaitStarted(wait) => (wait.operation, OperationKind::Wait, &wait.name, Some(&*wait.event_type)),
            Entry::TakeStarted(take) => (take.operation, OperationKind::Take, &take.name, Some(&*take.event_type)),
            Entry::SleepStarted(sleep) => (sleep.operation, OperationKind::Sleep, &sleep.name, None),
            Entry::MessagePublished(message) => (message.operation, OperationKind::Publish, &message.topic, None),
            Entry::ChildStarted(child) => (child.operation, OperationKind::Child, &child.name, None),
            Entry::ChildAwaited(wait) => (wait.operation, OperationKind::Await, &wait.name, None),
            Entry::CancelSent(cancel) => (cancel.operation, OperationKind::Cancel, &cancel.name, None),
            Entry::EventSent(send) => (send.operation, OperationKind::Send, &send.name, Some(&*send.event_type)),
            Entry::HookCreated(hook) => (hook.operation, OperationKind::Hook, &hook.name, Some(&*hook.event_type)),
            Entry::AskSent(ask) => (ask.operation, OperationKind::Ask, &ask.name, Some(&*ask.event_type)),
            Entry::StateRead(read) => (read.operation, OperationKind::State, &read.name, None),
            Entry::LinkCreated(link) => (link.operation, OperationKind::Link, &link.name, None),
            Entry::OperationRefused(refused) => (refused.operation, refused.of, &refused.name, None),
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCompleted(_)
            | Entry::RunFailed(_)
            | Entry::RunCancelling(_)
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
            | Entry::StepCompleted(_)
            | Entry::StepFailed(_)
            | Entry::StepExhausted(_)
            | Entry::WaitElapsed(_)
            | Entry::TakeEmpty(_)
            | Entry::SleepElapsed(_)
            | Entry::EventReceived(_)
            | Entry::EventConsumed(_)
            | Entry::OperationAbandoned(_)
            | Entry::PatchMarked(_)
            | Entry::OperationReopened(_)
            | Entry::ChildEnded(_)
            | Entry::CallAnswered(_)
            | Entry::ChildReturned(_)
            | Entry::StatusReported(_)
            | Entry::ProgressReported(_)
            | Entry::UsageReported(_)
            | Entry::LabelSet(_)
            | Entry::HookClosed(_)
            | Entry::AskAnswered(_)
            | Entry::ReplyReceived(_)
            | Entry::AskReturned(_)
            | Entry::StateSet(_)
            | Entry::Log(_) => return None,
        };
        let fingerprint = if let Entry::StepStarted(StepStarted { fingerprint, .. })
        | Entry::ThrottleAwaited(ThrottleAwaited { fingerprint, .. })
        | Entry::CallStarted(CallStarted { fingerprint, .. }) = entry
        {
            fingerprint.as_deref()
        } else {
            None
        };
        let child = if let Entry::ChildAwaited(wait) = entry { Some(&*wait.run) } else { None };
        Some((operation, Self { kind, name, event_type, fingerprint, child }))
    }

    pub fn of(pending: &'a Pending) -> Self {
        let (kind, event_type) = kind_of(&pending.kind);
        let fingerprint = if let Kind::Step(step) = &pending.kind { step.fingerprint.as_deref() } else { None };
        let child = if let Kind::Await(wait) = &pending.kind { Some(&*wait.run) } else { None };
        Self { kind, name: &pending.name, event_type, fingerprint, child }
    }
}

pub(super) fn operation_started_by(entry: &Entry) -> Option<Operation> {
    Shape::started_by(entry).map(|(operation, _)| operation)
}

/// Returns the number, the kind and the name of the operation that the entry starts, if it starts one.
pub fn describe_start(entry: &Entry) -> Option<(Operation, OperationKind, &str)> {
    Shape::started_by(entry).map(|(operation, shape)| (operation, shape.kind, shape.name))
}

/// Returns the stored kind of a pending operation, and its event type if it has one.
pub(super) fn kind_of(kind: &Kind) -> (OperationKind, Option<&str>) {
    match kind {
        Kind::Step(_) if kind.is_call() => (OperationKind::Call, None),
        Kind::Step(_) => (OperationKind::Step, None),
        Kind::Wait(wait) => (OperationKind::Wait, Some(&wait.event_type)),
        Kind::Take(take) => (OperationKind::Take, Some(&take.event_type)),
        Kind::Sleep(_) => (OperationKind::Sleep, None),
        Kind::Publish(_) => (OperationKind::Publish, None),
        Kind::Await(_) => (OperationKind::Await, None),
        Kind::Ask(ask) => (OperationKind::Ask, Some(&ask.event.event_type)),
        Kind::Action(action) => match &**action {
            Action::StartChild(_) => (OperationKind::Child, None),
            Action::FindChild { .. } => (OperationKind::Await, None),
            Action::CancelChild { .. } => (OperationKind::Cancel, None),
            Action::Send(event) => (OperationKind::Send, Some(&event.event_type)),
            Action::Ask { event, .. } => (OperationKind::Ask, Some(&event.event_type)),
            Action::GetState { .. } => (OperationKind::State, None),
            Action::CreateLink { .. } => (OperationKind::Link, None),
            Action::CreateHook { event_type, .. } => (OperationKind::Hook, Some(event_type)),
        },
    }
}

impl fmt::Display for Shape<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the {} {:?}", self.kind, self.name)?;
        if let Some(fingerprint) = self.fingerprint {
            write!(formatter, " with the fingerprint {fingerprint}")?;
        }
        if let Some(subject) = self.event_type.or(self.child) {
            write!(formatter, " for {subject:?}")?;
        }
        Ok(())
    }
}
