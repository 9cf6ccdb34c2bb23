//! What callers give to a [`Host`](super::Host) and get from it. HTTP uses the same shapes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use super::paging::{List, Paging};
use crate::model::facts::Progress;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{Status, Wait};
use crate::model::schedule::NewSchedule;
use crate::model::time::Timestamp;
use crate::model::token::{Role, Token};
use crate::model::version::{Deployment, Version};
use crate::model::work::Chunk;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRun {
    pub handler: String,
    #[serde(default)]
    pub input: Json,
    /// Starting the same id again gives the first run. By default an id is made up.
    pub id: Option<String>,
    /// By default the handler's current one.
    pub version: Option<u32>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The run pauses once its usage of a metric is above this.
    #[serde(default)]
    pub budget: BTreeMap<String, f64>,
    /// At most `concurrency_limit` open runs of the namespace hold this key.
    pub concurrency_key: Option<String>,
    /// By default 1.
    pub concurrency_limit: Option<u32>,
    /// By default `queue`.
    pub on_busy: Option<OnBusy>,
    /// The W3C trace context that the run's span belongs to. In HTTP it is the header of that name.
    #[serde(skip)]
    pub traceparent: Option<String>,
}

/// What becomes of a new run whose concurrency key is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnBusy {
    /// It is `pending` until its turn comes.
    Queue,
    Reject,
}

impl NewRun {
    pub fn new(handler: impl Into<String>, input: Json) -> Self {
        Self { handler: handler.into(), input, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    pub id: String,
    pub handler: String,
    pub version: u32,
    pub status: Status,
    pub input: Json,
    /// `null` until the handler has returned.
    pub output: Json,
    /// Why the run failed, is blocked or was cancelled.
    pub error: Option<Failure>,
    /// The first 100 of its open waits, sleeps, back-offs and awaits.
    pub waiting_on: Vec<Wait>,
    /// The sum of each metric that the run has reported.
    pub usage: BTreeMap<String, f64>,
    pub budget: BTreeMap<String, f64>,
    /// The last status line that it reported.
    pub message: Option<String>,
    pub progress: Option<Progress>,
    /// Why it is paused, if that is known.
    pub pause_reason: Option<String>,
    /// While it cleans up after a cancel: when that must be over.
    pub cancel_deadline: Option<Timestamp>,
    /// For a cancelled run: whether its clean-up finished.
    pub cleaned_up: Option<bool>,
    pub labels: BTreeMap<String, String>,
    /// The id of the run that started it.
    pub parent: Option<String>,
    pub concurrency_key: Option<String>,
    /// The `seq` of its journal's last entry.
    pub last_seq: u64,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

/// Something that was asked for, and whether this call made it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Created<T> {
    pub value: T,
    pub is_new: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct RunFilter {
    #[param(inline)]
    pub status: Option<Status>,
    pub handler: Option<String>,
    pub version: Option<u32>,
    /// `NAME=VALUE`.
    pub label: Option<String>,
    /// The code of a failed or blocked run's error.
    pub error_code: Option<String>,
    /// The id of the run that started them.
    pub parent: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewEvent {
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
    /// Sending the same key to the same run again gives the first receipt.
    pub idempotency_key: Option<String>,
    /// The `operation` of the one wait that this event may answer.
    pub wait: Option<u64>,
    /// If there is no run with the id, one is created from this, with the event in its mailbox.
    pub start: Option<Box<NewRun>>,
}

impl NewEvent {
    pub fn new(event_type: impl Into<String>, payload: Json) -> Self {
        Self { event_type: event_type.into(), payload, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Receipt {
    pub id: String,
    /// False if an earlier event had the same idempotency key.
    pub accepted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    pub id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub payload: Json,
    pub accepted_at: Timestamp,
    pub consumed: bool,
    /// The run that sent it, if one did.
    pub sender: Option<String>,
}

/// An entry of a journal. Its other fields depend on its kind, and later releases add kinds.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    pub kind: String,
    #[serde(flatten)]
    pub fields: BTreeMap<String, Json>,
}

/// A version, and who is on it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct VersionUse {
    #[serde(flatten)]
    pub version: Version,
    /// Whether new runs get it.
    pub current: bool,
    pub open_runs: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Upgrade {
    /// The version to move to. By default the current one.
    pub to: Option<u32>,
    /// Only these runs, at most 1,000. By default every open one.
    pub runs: Option<Vec<String>>,
    /// Says what would happen, and moves nothing.
    pub dry_run: bool,
    /// For a dry run: code that is not deployed, in place of `to`.
    pub deployment: Option<Deployment>,
    /// The `next` of the call before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rollback {
    /// By default the version that the current one replaced.
    pub to: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Upgraded {
    pub moved: Vec<String>,
    pub kept: Vec<Kept>,
    /// If there are more runs, the cursor to call again with.
    pub next: Option<String>,
}

/// A run that an upgrade left where it was.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Kept {
    pub run: String,
    /// `diverged`, `busy`, or that of the new code's fault.
    pub code: String,
    /// The first difference, in words that are the same for all runs that have it.
    pub reason: String,
    /// For a divergence: `seq`, `operation`, `journal` and `handler`.
    pub details: Option<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fork {
    /// The `seq` of the last entry to keep.
    pub from: u64,
    /// By default the source's.
    pub version: Option<u32>,
    /// The new run's id. By default one is made up.
    pub id: Option<String>,
}

impl Fork {
    pub fn new(from: u64) -> Self {
        Self { from, version: None, id: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resume {
    /// Why, for the journal.
    pub reason: Option<String>,
    /// Replaces these metrics of the run's budget.
    pub budget: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Pause {
    /// Why, for the journal.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cancel {
    /// Why, for the journal and the handler.
    pub reason: Option<String>,
    /// Ends the run at once, with no clean-up.
    pub force: bool,
    /// How long clean-up may take. By default five minutes.
    pub grace_ms: Option<u64>,
}

/// What became of a verb.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Recorded {
    /// False if the verb was a repeat, or came after the end.
    pub recorded: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct InboxFilter {
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub handler: Option<String>,
    pub run: Option<String>,
}

/// An open wait that has a prompt. To answer it, send the run an event with this `type` and `wait`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Question {
    pub run: String,
    pub handler: String,
    pub wait: u64,
    pub name: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub prompt: Json,
    pub deadline: Option<Timestamp>,
}

/// What someone who watches a run gets next.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    Entry(Entry),
    Chunk(Chunk),
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Schedule {
    pub name: String,
    pub settings: NewSchedule,
    pub paused: bool,
    /// Its next three ticks.
    pub next_ticks: Vec<Timestamp>,
    /// The id of the last run that it started.
    pub last_run: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    /// What the journal calls it. No name is used twice in a namespace.
    pub name: String,
    pub role: Role,
}

impl NewToken {
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role }
    }
}

/// It has no `Debug`, so that its value cannot end up in a log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedToken {
    #[serde(flatten)]
    pub token: Token,
    /// What callers send. Only its digest is kept, so it is never given again.
    #[serde(rename = "token")]
    pub value: String,
}

/// What one call of `verify` found.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Verified {
    pub runs: u64,
    /// How many of them kept changing, so that their journals were checked and their indexes were not.
    pub busy: u64,
    pub faults: Vec<Fault>,
    /// If there are more runs, the cursor to call again with.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fault {
    /// The namespace and the run that it is in, unless it is in the database or a component.
    pub namespace: Option<String>,
    pub run: Option<String>,
    pub message: String,
}
