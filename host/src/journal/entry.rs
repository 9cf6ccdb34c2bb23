//! The kinds of entry. Their names and fields are a stored format, and the API shows them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::facts::{Stage, Usage};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::{Event, Stream};
use crate::model::{Operation, Seq};

/// The version of the replay rules that new runs follow.
pub const RULES: u32 = 1;

macro_rules! entries {
    ($($variant:ident($fields:ty) = $kind:literal, replay: $needed:literal;)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Entry { $($variant($fields)),* }

        impl Entry {
            pub const KINDS: &[&str] = &[$($kind),*];

            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind),* }
            }

            /// Whether replay would go wrong if it skipped this entry.
            pub fn needed_by_replay(&self) -> bool {
                match self { $(Self::$variant(_) => $needed),* }
            }

            /// Gives `None` for a kind that this release does not know.
            pub fn decode(kind: &str, fields: &str) -> serde_json::Result<Option<Self>> {
                Ok(match kind {
                    $($kind => Some(Self::$variant(serde_json::from_str(fields)?)),)*
                    _ => None,
                })
            }
        }
    };
}

entries! {
    RunCreated(RunCreated) = "run.created", replay: true;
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCreated {
    pub handler: String,
    pub version: u32,
    pub input: Json,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    pub rules: u32,
    /// Random, so that no other run has it, even after a restore. Step keys derive from it.
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    /// Keys the random numbers of handler code. The API never shows it.
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCompleted {
    pub output: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStopped {
    pub error: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResumed {
    /// The whole budget, if the resume changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunPaused {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Every operation that is pending here fails with `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCancelling {
    pub error: Failure,
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCancelled {
    pub cleaned_up: bool,
    pub error: Failure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunUpgraded {
    pub from: u32,
    pub to: u32,
}

/// What comes before it is a copy of the source's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunForked {
    pub source: String,
    pub version: u32,
    /// From here on, these two replace the source's.
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub verb: Verb,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Where the run was when it took notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Pause,
    Resume,
    Cancel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PatchMarked {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepStarted {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRetrying {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    pub error: Failure,
    /// Absent if the attempt did not count: it is then made again at once, with the same number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// Later attempts get a wave to themselves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupt_on: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepCompleted {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    pub result: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFailed {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    pub error: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitStarted {
    pub operation: Operation,
    pub name: String,
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakeStarted {
    pub operation: Operation,
    pub name: String,
    #[serde(rename = "type")]
    pub event_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SleepStarted {
    pub operation: Operation,
    pub name: String,
    pub deadline: Timestamp,
}

/// The result of a wait, take or sleep. It is written as it is delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub operation: Operation,
    pub name: String,
    /// Copied from `event.received`, so that replay never has to look back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// A step whose result is earlier in the journal but was ready later, and is delivered later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_of: Option<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventReceived {
    #[serde(rename = "type")]
    pub event_type: String,
    pub payload: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationAbandoned {
    pub operation: Operation,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub stream: Stream,
    pub message: String,
    /// The step whose body wrote it, if that was the only one open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// For handler code: how many results it had received, and how many lines it had written since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<(u64, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessagePublished {
    pub operation: Operation,
    pub topic: String,
    pub payload: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusReported {
    pub message: String,
    /// For handler code: how many results it had received.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgressReported {
    #[serde(flatten)]
    pub progress: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageReported {
    pub metric: String,
    pub amount: f64,
    /// The step that it is charged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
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
            _ => 0,
        };
        bytes as u64
    }
}
