//! Sending and listing events, and the inbox.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ExpectedRun, NewRun};
use crate::model::json::Json;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewEvent {
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
    /// Sending the same key to the same run again returns the first receipt.
    pub idempotency_key: Option<String>,
    /// The `operation` of the one wait that this event may answer.
    pub wait: Option<u64>,
    /// If there is no run with the id, the host creates one from these settings, with the event in its mailbox.
    pub start: Option<Box<NewRun>>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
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
    /// The id of the run that sent the event, if a run did.
    #[schema(required)]
    pub sender: Option<String>,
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
    /// An answer can give this as `expect.created_at`, so that it reaches no later run with the same id.
    #[serde(default)]
    #[schema(required)]
    pub run_created_at: Timestamp,
    pub handler: String,
    pub wait: u64,
    pub name: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub prompt: Json,
    #[schema(required)]
    pub deadline: Option<Timestamp>,
}
