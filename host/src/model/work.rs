//! What a guest asks for, and what it gets back. These types mirror `wit/task.wit`.

use serde::{Deserialize, Serialize};

use super::Operation;
use super::facts::Progress;
use super::failure::Failure;
use super::json::Json;
use super::time::Timestamp;

/// An operation as the guest states it, not yet checked.
#[derive(Clone, Debug)]
pub enum Request {
    Step { options: Option<String> },
    Call { input: String, options: Option<String> },
    Wait { event_type: String, timeout_ms: Option<u64>, options: Option<String> },
    Take { event_type: String, limit: Option<u32>, options: Option<String> },
    Sleep { duration_ms: u64 },
    SleepUntil { time: Timestamp },
    Publish { payload: String },
    StartChild { handler: String, input: String, options: Option<String> },
    AwaitChild { run: String },
    CancelChild { run: String },
    Send { run: String, event_type: String, payload: String, options: Option<String> },
    Ask { run: String, event_type: String, payload: String, options: Option<String> },
    GetState { run: String },
    CreateLink { run: String, options: Option<String> },
    CreateHook { event_type: String, options: Option<String> },
}

/// What a guest says about its work, not yet checked.
#[derive(Clone, Debug)]
pub enum Report {
    Status(String),
    Progress(Progress),
    Usage { metric: String, amount: f64, options: Option<String> },
}

/// A piece of a body's live output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename = "chunk")]
#[non_exhaustive]
pub struct Chunk {
    /// Pass it to `Host::watch` to continue after this chunk. In HTTP it is the id of the event.
    #[serde(skip)]
    pub id: u64,
    #[schema(value_type = u64)]
    pub operation: Operation,
    /// The step's name.
    pub name: String,
    /// A higher one replaces the output of the attempts before.
    pub attempt: u32,
    /// Counts an attempt's chunks from 0.
    pub position: u64,
    pub chunk: Json,
}

/// The answer to the guest's `next` or `next-turn`.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Finished(Delivery),
    /// A wave of bodies to run.
    Execute(Vec<Attempt>),
    /// A turn for the bodies.
    Bodies {
        stop: Vec<Stopped>,
        start: Vec<Attempt>,
    },
}

/// Whose code a guest runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    Handler,
    /// The step that the guest has entered, whose attempt may have ended.
    Body(Operation),
}

impl Side {
    /// The bodies' side, with no step entered. No operation has this number.
    pub const NOBODY: Self = Self::Body(0);
}

/// An attempt that the host has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Stopped {
    pub operation: Operation,
    pub reason: Failure,
}

/// A step's operation, and the number of one of its attempts.
pub type AttemptId = (Operation, u32);

/// A result, with the time that handler code reads from then on.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub operation: Operation,
    pub outcome: Outcome,
    pub at: Timestamp,
    /// A fork's own random seed. It comes with the first result that is delivered after `run.forked`.
    pub seed: Option<[u8; 32]>,
}

impl Delivery {
    pub fn new(operation: Operation, outcome: Outcome, at: Timestamp) -> Self {
        Self { operation, outcome, at, seed: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Value(Json),
    Events(Vec<Event>),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub payload: Json,
    pub accepted_at: Timestamp,
    /// Whether its sender waits for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub operation: Operation,
    pub number: u32,
    pub key: String,
}

/// What became of a guest's call to `complete`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Succeeded,
    Failed,
    /// The operation has no open body, so nothing was recorded.
    NotOpen,
}

/// Whether a body's request may leave the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// The attempt that made the request has ended, so the request must not be sent.
    StepOver,
}

/// Where a log line came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
    /// A warning from the host about the run.
    Host,
}
