//! How many runs started and ended over time, and how long they took.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::time::Timestamp;

/// Which runs a history covers, and how it divides the time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct HistoryFilter {
    /// The start of the first period, written as a time in the filters of runs is. By default `24h`.
    pub since: Option<String>,
    /// The length of each period. By default an hour. There may be at most 1,000 periods.
    pub period_ms: Option<u64>,
    /// Only runs of this handler.
    pub handler: Option<String>,
}

/// Figures for the runs of consecutive periods.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunHistory {
    pub since: Timestamp,
    /// The host's time when it was asked.
    pub until: Timestamp,
    pub period_ms: u64,
    /// The figures of all periods together.
    pub total: RunFigures,
    /// The first period starts at `since`, and the last contains `until`.
    pub periods: Vec<RunFigures>,
    /// The figures of all periods together, for each handler that has a run in them.
    pub handlers: BTreeMap<String, RunFigures>,
}

/// The runs that were created within some time, and those that ended within it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunFigures {
    pub started: u64,
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// The median time from creation to end, rounded down to two significant digits. It is `null` if no run ended.
    #[schema(required)]
    pub median_ms: Option<u64>,
    /// The 95th percentile of the same times.
    #[schema(required)]
    pub p95_ms: Option<u64>,
}
