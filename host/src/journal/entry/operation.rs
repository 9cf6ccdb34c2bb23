//! The fields of the entries that are about operations, events and reports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Operation;
use crate::model::facts::{Progress, Usage};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{RunKey, Status};
use crate::model::time::Timestamp;
use crate::model::work::{Event, Stream};

/// The kinds of operation that a handler can begin. `operation.refused` and a divergence's details store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OperationKind {
    Step,
    Call,
    Wait,
    Take,
    Sleep,
    Publish,
    /// Starts a child.
    Child,
    /// Awaits a child.
    Await,
    /// Cancels a child.
    Cancel,
    Send,
    Hook,
    Ask,
    /// Reads a run's state.
    State,
    Link,
}

impl fmt::Display for OperationKind {
    /// Writes the stored name.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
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
    /// The throttle that has let the attempt through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle: Option<String>,
}

/// The next attempt of a step waits for its turn at a throttle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThrottleAwaited {
    pub operation: Operation,
    pub name: String,
    pub throttle: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupt_on: Option<String>,
}

/// An attempt gives up its place at a throttle, or its wait for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThrottleLeft {
    pub operation: Operation,
    pub throttle: String,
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
    /// Whether each later attempt runs with no other beside it.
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
    /// Only for a call: as in [`Settled`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_of: Option<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFailed {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    pub error: Failure,
    /// Only for a call: as in [`Settled`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_of: Option<Operation>,
}

/// Queues an attempt of a call. The attempt ends as a step's does, with one of that step's entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallStarted {
    pub operation: Operation,
    /// The task's name.
    pub name: String,
    pub attempt: u32,
    pub queue: String,
    pub input: Json,
    /// The idempotency key.
    pub key: String,
    pub heartbeat_ms: u64,
    pub timeout_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupt_on: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle_key: Option<String>,
}

/// The outcome of a call's attempt. The run's owner copies it when the handler is ready for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallAnswered {
    pub operation: Operation,
    pub name: String,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// Whether the host wrote this in the worker's place, because the lease was over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lapsed: bool,
    /// Whether the attempt held a place at a throttle, which this entry frees.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub throttled: bool,
    pub worker: String,
    /// The name of the token that claimed the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub claimed_at: Timestamp,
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
    /// Whether the handler will answer the event, if that is an ask.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answers: bool,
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

/// The result of a wait, take, sleep or await. It is written as it is delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub operation: Operation,
    pub name: String,
    /// Copied from `event.received`, so that replay never has to look back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// Copied from `child.ended`, as are `output` and `error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// The step that this result overtakes. That step's result is earlier in the journal, but became ready later, so it
    /// is delivered later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_of: Option<Operation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventReceived {
    #[serde(rename = "type")]
    pub event_type: String,
    pub payload: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Operation>,
    /// Whether its sender waits for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// The operation of the hook that it came through, if that hook is for one use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Operation>,
    /// The run that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The name of the token that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationAbandoned {
    pub operation: Operation,
    pub name: String,
}

/// Withdraws the failure of an operation, which is then pending again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationReopened {
    pub operation: Operation,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub stream: Stream,
    pub message: String,
    /// The step whose body wrote it. In a wave, that is known only if no other was open.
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
    pub progress: Progress,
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

/// An operation that the host refused after it had given it a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationRefused {
    pub operation: Operation,
    pub name: String,
    pub of: OperationKind,
    pub error: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildStarted {
    pub operation: Operation,
    pub name: String,
    pub run: String,
    pub key: RunKey,
    pub handler: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detached: bool,
}

/// An operation on a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addressed {
    pub operation: Operation,
    pub name: String,
    pub run: String,
}

/// A child's outcome, in its parent's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildEnded {
    pub run: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventSent {
    pub operation: Operation,
    pub name: String,
    pub run: String,
    #[serde(rename = "type")]
    pub event_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookCreated {
    pub operation: Operation,
    pub name: String,
    #[serde(rename = "type")]
    pub event_type: String,
    /// The last segment of its path is the hook token.
    pub url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_header: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
}

/// A wait for the type of a hook for one use has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookClosed {
    /// The operation that created the hook.
    pub hook: Operation,
    #[serde(rename = "type")]
    pub event_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateRead {
    pub operation: Operation,
    pub name: String,
    pub run: String,
    pub state: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkCreated {
    pub operation: Operation,
    pub name: String,
    pub run: String,
    pub url: String,
}
