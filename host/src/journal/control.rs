//! What each verb does to a run in each state.

use super::entry::{Control, Entry, RunResumed, Stamped, Verb};
use crate::model::error::{Code, Error};
use crate::model::rows::{Changes, RunRow, Status};
use crate::model::time::Timestamp;

/// The changes must expect the run's revision, so that of many resumes one wins.
pub fn resume(run: &RunRow, reason: Option<String>, now: Timestamp) -> Result<Changes, Error> {
    if run.status != Status::Blocked {
        let message = format!("the run is {}; only a paused or blocked run can be resumed", run.status.as_str());
        return Err(Error::new(Code::NotPaused, message));
    }
    let (mut changes, at) = (Changes::default(), now.max(run.updated_at));
    for entry in [
        Entry::ControlRequested(Control { verb: Verb::Resume, reason, point: None }),
        Entry::ControlObserved(Control { verb: Verb::Resume, reason: None, point: Some(run.status.as_str().into()) }),
        Entry::RunResumed(RunResumed {}),
    ] {
        changes.push(&Stamped { at, entry });
    }
    Ok(changes)
}
