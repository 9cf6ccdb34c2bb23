//! A schedule as callers see it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::schedule::NewSchedule;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Schedule {
    pub name: String,
    pub settings: NewSchedule,
    pub paused: bool,
    /// Whether a tick now would be skipped, because the overlap is `skip` and an earlier run is still open.
    #[serde(default)]
    #[schema(required)]
    pub skipping: bool,
    /// The times of the next three ticks.
    pub next_ticks: Vec<Timestamp>,
    /// The id of the last run that the schedule started.
    #[schema(required)]
    pub last_run: Option<String>,
    /// Says why the schedule does not tick as its settings suggest: it keeps an earlier release's reading of its cron
    /// line, or it cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}
