//! When a run may be claimed, and what a claim writes.

use crate::model::rows::{Due, RunRow, Status};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

pub fn is_due(run: &RunRow, now: Timestamp) -> bool {
    matches!(run.due, Due::At(time) if time <= now)
}

/// Returns the changes that make their writer the run's owner. They raise the generation, and add no entry.
pub fn claim(now: Timestamp) -> Changes {
    Changes { claim: true, ..Changes::state(Status::Running, Due::Owned, now) }
}
