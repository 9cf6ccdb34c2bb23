//! The kinds of entry. Their names and fields are a stored format, and the API shows them.

mod operation;
mod run;

use serde::Serialize;

pub use self::operation::*;
pub use self::run::*;
use crate::model::Seq;
use crate::model::failure::Failure;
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
                match self { $(Self::$variant(_) => $needed),* }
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
    ControlRequested(Control) = "control.requested", replay: false;
    ControlObserved(Control) = "control.observed", replay: false;
    StepStarted(StepStarted) = "step.started", replay: true;
    StepRetrying(StepRetrying) = "step.retrying", replay: true;
    StepCompleted(StepCompleted) = "step.completed", replay: true;
    StepFailed(StepFailed) = "step.failed", replay: true;
    StepExhausted(StepFailed) = "step.exhausted", replay: true;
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
    ChildStarted(ChildStarted) = "child.started", replay: true;
    ChildAwaited(Addressed) = "child.awaited", replay: true;
    ChildEnded(ChildEnded) = "child.ended", replay: false;
    ChildReturned(Settled) = "child.returned", replay: true;
    CancelSent(Addressed) = "cancel.sent", replay: true;
    EventSent(EventSent) = "event.sent", replay: true;
    HookCreated(HookCreated) = "hook.created", replay: true;
    MessagePublished(MessagePublished) = "message.published", replay: true;
    StatusReported(StatusReported) = "status.reported", replay: false;
    ProgressReported(ProgressReported) = "progress.reported", replay: false;
    UsageReported(UsageReported) = "usage.reported", replay: false;
    Log(Log) = "log", replay: false;
}

/// An entry with its time.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamped {
    pub at: Timestamp,
    pub entry: Entry,
}

/// An entry as the store gave it back.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub seq: Seq,
    pub stamped: Stamped,
}

impl Entry {
    pub fn is_closing(&self) -> bool {
        matches!(self, Self::RunCompleted(_) | Self::RunFailed(_) | Self::RunCancelled(_))
    }

    /// What the entry adds to its run's size limit: the text that the handler chose or received.
    pub fn weight(&self) -> u64 {
        let failure = |error: &Failure| {
            error.message.len()
                + error.stack.as_ref().map_or(0, String::len)
                + error.details.as_ref().map_or(0, |details| details.as_str().len())
        };
        // Every attempt weighs something, or endless retries would never reach the limit.
        const ATTEMPT: usize = 128;
        let bytes = match self {
            Self::StepStarted(step) => ATTEMPT + step.name.len(),
            Self::StepCompleted(step) => step.result.as_str().len(),
            Self::StepRetrying(step) => failure(&step.error),
            Self::StepFailed(step) | Self::StepExhausted(step) => failure(&step.error),
            Self::WaitStarted(wait) => wait.prompt.as_ref().map_or(0, |prompt| prompt.as_str().len()),
            Self::EventConsumed(settled) => settled.events.iter().map(|event| event.payload.as_str().len()).sum(),
            Self::MessagePublished(message) => message.payload.as_str().len(),
            Self::UsageReported(usage) => ATTEMPT + usage.metric.len(),
            Self::ChildReturned(child) => {
                child.output.as_ref().map_or(0, |output| output.as_str().len())
                    + child.error.as_ref().map_or(0, failure)
            }
            _ => 0,
        };
        bytes as u64
    }
}
