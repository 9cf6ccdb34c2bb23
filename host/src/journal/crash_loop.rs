//! Finds the run that keeps killing its host. Every run that was executing at a death is a suspect until it makes
//! headway. After a few deaths suspects execute one at a time, so only the guilty one is there at the next.

use super::entry::{Entry, StepFailed, StepRetrying};
use crate::model::failure::{Failure, code};
use crate::model::rows::{RunRow, Status};

pub const ALONE_FROM: u32 = 3;
/// More than a step's default attempts, so that those run out first.
const BLOCKED_AT: u32 = 6;

/// For a run that is due. A host that stops in good order leaves none `running`.
pub fn deaths(run: &RunRow) -> u32 {
    run.facts.deaths + u32::from(run.status == Status::Running)
}

pub fn check(deaths: u32) -> Result<(), Failure> {
    if deaths < BLOCKED_AT {
        return Ok(());
    }
    let message = format!(
        "the host died {deaths} times in a row while it executed this run, which got no further. If the host ran \
         out of memory, give it more, or deploy with a lower `memory_mib` and upgrade the run. Then resume it."
    );
    Err(Failure::permanent(code::CRASH_LOOP, message))
}

/// Whether the entry shows that the run has got past the point at which a host died.
pub fn is_advance(entry: &Entry) -> bool {
    match entry {
        Entry::StepRetrying(StepRetrying { error, .. }) | Entry::StepFailed(StepFailed { error, .. }) => {
            error.code != code::INTERRUPTED || !error.retryable
        }
        Entry::StepCompleted(_)
        | Entry::EventConsumed(_)
        | Entry::WaitElapsed(_)
        | Entry::SleepElapsed(_)
        | Entry::ChildReturned(_)
        | Entry::ChildStarted(_)
        | Entry::EventSent(_)
        | Entry::MessagePublished(_) => true,
        _ => false,
    }
}
