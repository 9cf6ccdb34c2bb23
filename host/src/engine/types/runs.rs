//! Starting, reading, forking and retrying runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ExpectedRun, RequestedVerb};
use crate::model::error::{Code, Error};
use crate::model::facts::{Progress, check_budget};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::{CONCURRENCY, LABELS, PRIORITY, check_label_name, check_name};
use crate::model::rows::{Status, Wait};
use crate::model::time::Timestamp;
use crate::model::work::Chunk;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRun {
    pub handler: String,
    #[serde(default)]
    pub input: Json,
    /// Starting the same id again returns the first run. By default the host generates an id.
    pub id: Option<String>,
    /// By default the handler's current version.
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
    /// From -1000 to 1000. A run with a higher one goes first wherever it queues.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub priority: i32,
    /// The run is `pending` until this time. A time in the past starts it at once.
    #[serde(default, deserialize_with = "in_any_offset", skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Timestamp>,
    /// The W3C trace context that the run's span belongs to. In HTTP it is the header of that name.
    #[serde(skip)]
    pub traceparent: Option<String>,
    /// The header that goes with `traceparent`. The run's requests carry it on.
    #[serde(skip)]
    pub tracestate: Option<String>,
}

fn is_zero(priority: &i32) -> bool {
    *priority == 0
}

/// The host writes its own times in UTC, but a caller's may have any offset.
fn in_any_offset<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let parse = |text: String| match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(Timestamp::from_millis(time.as_millisecond().try_into().unwrap_or(0))),
        Err(_) => Err(serde::de::Error::custom(format!(
            "`start_at` is {text:?}; give an RFC 3339 time with its offset, such as 2030-01-31T09:00:00Z"
        ))),
    };
    Option::deserialize(deserializer)?.map(parse).transpose()
}

impl NewRun {
    pub fn new(handler: impl Into<String>, input: Json) -> Self {
        Self { handler: handler.into(), input, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let invalid = |message: String| Error::new(Code::InvalidOption, message);
        check_name("the handler's name", &self.handler)?;
        if let Some(id) = &self.id {
            check_name("the run's id", id)?;
        }
        self.input.check("the input")?;
        check_budget(&self.budget)?;
        match &self.concurrency_key {
            Some(key) => check_name("the concurrency key", key)?,
            None if self.concurrency_limit.is_none() && self.on_busy.is_none() => {}
            None => return Err(invalid("`concurrency_limit` and `on_busy` need a `concurrency_key`".into())),
        }
        if let Some(limit) = self.concurrency_limit.filter(|limit| !(1..=CONCURRENCY).contains(limit)) {
            let message = format!("`concurrency_limit` is {limit}; give it 1 to {CONCURRENCY}");
            return Err(invalid(message).with_sizes(CONCURRENCY.into(), limit.into()));
        }
        if !(-PRIORITY..=PRIORITY).contains(&self.priority) {
            return Err(invalid(format!("`priority` is {}; give it -{PRIORITY} to {PRIORITY}", self.priority)));
        }
        if self.start_at.is_some() && self.on_busy == Some(OnBusy::Reject) {
            let message =
                "a run with `start_at` asks for its key only at that time, so it cannot be rejected now; let it queue";
            return Err(invalid(message.into()));
        }
        if self.labels.len() > LABELS {
            let message = format!("the run has {} labels, and the limit is {LABELS}; give fewer", self.labels.len());
            return Err(invalid(message).with_sizes(LABELS as u64, self.labels.len() as u64));
        }
        self.labels.iter().try_for_each(|(name, value)| {
            check_label_name(name)?;
            check_name("a label's value", value)
        })
    }
}

/// What happens to a new run whose concurrency key is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnBusy {
    /// The run is `pending` until a slot is free for it.
    Queue,
    Reject,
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
    #[schema(required)]
    pub error: Option<Failure>,
    /// The first 100 of its open waits, sleeps, back-offs and awaits.
    pub waiting_on: Vec<Wait>,
    /// The sum of each metric that the run has reported.
    pub usage: BTreeMap<String, f64>,
    pub budget: BTreeMap<String, f64>,
    /// The last status line that the run reported.
    #[schema(required)]
    pub message: Option<String>,
    #[schema(required)]
    pub progress: Option<Progress>,
    /// A pause that is not yet in effect, or a cancel of a run that has not yet ended.
    #[serde(default)]
    #[schema(required)]
    pub requested: Option<RequestedVerb>,
    /// Why the run is paused, if that is known.
    #[schema(required)]
    pub pause_reason: Option<String>,
    /// The time by which a cancelled run must finish its clean-up.
    #[schema(required)]
    pub cancel_deadline: Option<Timestamp>,
    /// For a cancelled run: whether its clean-up finished.
    #[schema(required)]
    pub cleaned_up: Option<bool>,
    pub labels: BTreeMap<String, String>,
    /// The id of the run that started this one.
    #[schema(required)]
    pub parent: Option<String>,
    #[schema(required)]
    pub concurrency_key: Option<String>,
    #[serde(default)]
    #[schema(required)]
    pub priority: i32,
    /// The time before which the run does not start, if it was given one.
    #[schema(required)]
    pub start_at: Option<Timestamp>,
    /// The id of the failed run that this one continues.
    #[schema(required)]
    pub retry_of: Option<String>,
    /// The id of the run that continues this one.
    #[schema(required)]
    pub retried_as: Option<String>,
    /// The `seq` of the journal's last entry.
    pub last_seq: u64,
    pub created_at: Timestamp,
    #[schema(required)]
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fork {
    /// The `seq` of the last entry to keep.
    pub from: u64,
    /// By default the source's version.
    pub version: Option<u32>,
    /// The new run's id. By default the host generates one.
    pub id: Option<String>,
    /// The host answers `changed`, and starts nothing, unless this is true of the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
}

impl Fork {
    pub fn new(from: u64) -> Self {
        Self { from, version: None, id: None, expect: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Retry {
    /// By default the failed run's version. It does not apply to the children that are retried with the run.
    pub version: Option<u32>,
    /// Moves the run, unless `version` is given, and those children to the current versions of their handlers.
    #[serde(default)]
    pub latest_version: bool,
    /// Lets a step or a call with `attempts: 1` run again, although its attempt may have had its effect.
    #[serde(default)]
    pub allow_repeat: bool,
    /// The host answers `changed`, and starts nothing, unless this is true of the failed run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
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

/// One item of a run's stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    Entry(Entry),
    Chunk(Chunk),
}
