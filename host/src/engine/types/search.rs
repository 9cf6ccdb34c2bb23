//! Filters for runs, and the counts of the runs that pass them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::rows::Status;

/// Which runs to list or count. Every condition that is set must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct RunFilter {
    #[param(inline)]
    pub status: Option<Status>,
    pub handler: Option<String>,
    pub version: Option<u32>,
    /// `NAME=VALUE`. A query may repeat it, and a run must then have all of those labels.
    pub label: Option<String>,
    /// Further labels that a run must have, each as `NAME=VALUE`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[param(ignore)]
    pub labels: Vec<String>,
    /// The code of a failed or blocked run's error.
    pub error_code: Option<String>,
    /// The id of a run, to list its children.
    pub parent: Option<String>,
    /// Only runs that were created at this time or later. A time is RFC 3339, a duration ago such as `2h`, or a day
    /// such as `2026-03-14` or `yesterday`, which may have a time of day. It is in UTC unless it has a zone.
    pub since: Option<String>,
    /// Only runs that were created before this time. A day means its start.
    pub until: Option<String>,
    /// Only runs that ended at this time or later.
    pub ended_since: Option<String>,
    /// Only runs that ended before this time.
    pub ended_until: Option<String>,
    /// Only runs whose id starts with exactly this text.
    pub id_prefix: Option<String>,
    /// Only runs that have been retried, or only those that have not.
    pub retried: Option<bool>,
    /// Only runs that have ended, or only those that are open.
    pub ended: Option<bool>,
    /// Only runs with a call whose task waits on this queue, and has no worker yet.
    pub queue: Option<String>,
    /// Only runs with an attempt that waits at this throttle.
    pub throttle: Option<String>,
}

impl RunFilter {
    pub(crate) fn has_times(&self) -> bool {
        [&self.since, &self.until, &self.ended_since, &self.ended_until].iter().any(|time| time.is_some())
    }
}

/// How many runs pass a filter.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunCounts {
    pub total: u64,
    /// The number of runs in each status that has any.
    pub statuses: BTreeMap<String, u64>,
    /// The errors of the failed, blocked and cancelled runs, most common first. There are at most 1,000.
    pub errors: Vec<ErrorCount>,
    /// The number of runs whose error did not fit in `errors`.
    pub other_errors: u64,
}

/// How many runs are in one status with one error code.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ErrorCount {
    pub status: Status,
    pub code: String,
    pub count: u64,
}
