//! Asking a run, and making a link to its stream.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::NewRun;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewAsk {
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
    /// Asking the same run with the same key again sends nothing, and waits for the first ask's answer.
    pub idempotency_key: Option<String>,
    /// If there is no run with the id, the host creates one from these settings, with the ask in its mailbox.
    pub start: Option<Box<NewRun>>,
}

impl NewAsk {
    pub fn new(event_type: impl Into<String>, payload: Json) -> Self {
        Self { event_type: event_type.into(), payload, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AskAnswer {
    /// The id of the ask's event.
    pub id: String,
    /// The handler's reply or its refusal. It is `None` if the time was up first.
    pub outcome: Option<Result<Json, Failure>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewLink {
    /// For how long the link works. By default an hour.
    #[schema(minimum = 1, maximum = 86_400_000)]
    pub ttl_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Link {
    /// Whoever has it can read the run's chunks and status.
    pub url: String,
    pub expires_at: Timestamp,
}
