//! The kinds of entry. Their names and fields are a stored format, and the API shows them.

mod ask;
mod operation;
mod run;
mod weight;

use serde::Serialize;

pub use self::ask::*;
pub use self::operation::*;
pub use self::run::*;
use crate::model::Seq;

use crate::model::time::Timestamp;

macro_rules! entries {
    ($($variant:ident($fields:ty) = $kind:literal, replay: $needed:literal;)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Entry { $($variant($fields)),* }

        /// An entry's kind, without its fields.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EntryKind { $($variant),* }

        impl EntryKind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that is stored, and that the API shows.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $kind),* }
            }

            /// Returns `None` for a name that this release does not know.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($kind => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl Entry {
            pub fn kind(&self) -> EntryKind {
                match self { $(Self::$variant(_) => EntryKind::$variant),* }
            }

            /// Whether replay would go wrong if it skipped this entry.
            pub fn needed_by_replay(&self) -> bool {
                self.rules().is_some() || match self { $(Self::$variant(_) => $needed),* }
            }

            pub fn decode(kind: EntryKind, fields: &str) -> serde_json::Result<Self> {
                match kind { $(EntryKind::$variant => serde_json::from_str(fields).map(Self::$variant)),* }
            }
        }
    };
}

entries! {
    RunCreated(RunCreated) = "run.created", replay: true;
    RunAdmitted(RunAdmitted) = "run.admitted", replay: false;
    RunContinued(RunContinued) = "run.continued", replay: true;
    RunCompleted(RunCompleted) = "run.completed", replay: false;
    RunFailed(RunStopped) = "run.failed", replay: false;
    RunCancelling(RunCancelling) = "run.cancelling", replay: true;
    RunCancelled(RunCancelled) = "run.cancelled", replay: false;
    RunPaused(RunPaused) = "run.paused", replay: false;
    RunBlocked(RunStopped) = "run.blocked", replay: false;
    RunResumed(RunResumed) = "run.resumed", replay: true;
    RunUpgraded(RunUpgraded) = "run.upgraded", replay: false;
    RunForked(RunForked) = "run.forked", replay: true;
    RunRetried(RunRetried) = "run.retried", replay: true;
    EntryWithdrawn(EntryWithdrawn) = "entry.withdrawn", replay: true;
    ControlRequested(Control) = "control.requested", replay: false;
    ControlObserved(Control) = "control.observed", replay: false;
    StepStarted(StepStarted) = "step.started", replay: true;
    StepRetrying(StepRetrying) = "step.retrying", replay: true;
    StepCompleted(StepCompleted) = "step.completed", replay: true;
    StepFailed(StepFailed) = "step.failed", replay: true;
    StepExhausted(StepFailed) = "step.exhausted", replay: true;
    ThrottleAwaited(ThrottleAwaited) = "throttle.awaited", replay: true;
    ThrottleLeft(ThrottleLeft) = "throttle.left", replay: true;
    CallStarted(CallStarted) = "call.started", replay: true;
    CallAnswered(CallAnswered) = "call.answered", replay: false;
    WaitStarted(WaitStarted) = "wait.started", replay: true;
    WaitElapsed(Settled) = "wait.elapsed", replay: true;
    TakeStarted(TakeStarted) = "take.started", replay: true;
    TakeEmpty(Settled) = "take.empty", replay: true;
    SleepStarted(SleepStarted) = "sleep.started", replay: true;
    SleepElapsed(Settled) = "sleep.elapsed", replay: true;
    EventReceived(EventReceived) = "event.received", replay: false;
    EventConsumed(Settled) = "event.consumed", replay: true;
    OperationAbandoned(OperationAbandoned) = "operation.abandoned", replay: true;
    PatchMarked(PatchMarked) = "patch.marked", replay: true;
    OperationRefused(OperationRefused) = "operation.refused", replay: true;
    OperationReopened(OperationReopened) = "operation.reopened", replay: true;
    ChildStarted(ChildStarted) = "child.started", replay: true;
    ChildAwaited(Addressed) = "child.awaited", replay: true;
    ChildEnded(ChildEnded) = "child.ended", replay: false;
    ChildReturned(Settled) = "child.returned", replay: true;
    CancelSent(Addressed) = "cancel.sent", replay: true;
    EventSent(EventSent) = "event.sent", replay: true;
    HookCreated(HookCreated) = "hook.created", replay: true;
    HookClosed(HookClosed) = "hook.closed", replay: false;
    AskAnswered(AskAnswered) = "ask.answered", replay: false;
    AskSent(AskSent) = "ask.sent", replay: true;
    ReplyReceived(ReplyReceived) = "reply.received", replay: false;
    AskReturned(AskReturned) = "ask.returned", replay: true;
    StateRead(StateRead) = "state.read", replay: true;
    LinkCreated(LinkCreated) = "link.created", replay: true;
    MessagePublished(MessagePublished) = "message.published", replay: true;
    StatusReported(StatusReported) = "status.reported", replay: false;
    ProgressReported(ProgressReported) = "progress.reported", replay: false;
    UsageReported(UsageReported) = "usage.reported", replay: false;
    LabelSet(LabelSet) = "label.set", replay: false;
    StateSet(StateSet) = "state.set", replay: false;
    Log(Log) = "log", replay: false;
}

/// An entry with its time.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamped {
    pub at: Timestamp,
    pub entry: Entry,
}

/// An entry that was read from the store.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub seq: Seq,
    pub stamped: Stamped,
}

impl Entry {
    /// Whether the machine can count on from this entry's attempt or operations with no overflow. Only an edited entry
    /// fails this.
    pub fn has_room_to_count(&self) -> bool {
        if let Self::StepStarted(StepStarted { attempt, .. })
        | Self::StepRetrying(StepRetrying { attempt, .. })
        | Self::StepExhausted(StepFailed { attempt, .. })
        | Self::StepFailed(StepFailed { attempt, .. })
        | Self::CallStarted(CallStarted { attempt, .. }) = self
        {
            i32::try_from(*attempt).is_ok()
        } else if let Self::RunContinued(continued) = self {
            i64::try_from(continued.operations).is_ok()
        } else {
            true
        }
    }

    /// The number of the rules that apply from this entry on, if the entry sets them.
    pub fn rules(&self) -> Option<u32> {
        if let Self::RunCreated(RunCreated { rules, .. })
        | Self::RunContinued(RunContinued { rules, .. })
        | Self::RunRetried(RunRetried { rules, .. }) = self
        {
            Some(*rules)
        } else if let Self::RunUpgraded(RunUpgraded { rules, .. }) | Self::RunForked(RunForked { rules, .. }) = self {
            *rules
        } else {
            None
        }
    }

    /// Whether storing the entry is itself an effect, or the run cannot go on until it is stored.
    pub fn must_be_stored(&self) -> bool {
        matches!(
            self,
            Self::MessagePublished(_) | Self::CallStarted(_) | Self::ThrottleAwaited(_) | Self::RunContinued(_)
        )
    }

    pub fn is_closing(&self) -> bool {
        matches!(self, Self::RunCompleted(_) | Self::RunFailed(_) | Self::RunCancelled(_))
    }
}
