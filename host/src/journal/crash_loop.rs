//! Crash-loop detection, which finds the run that keeps killing its host.
//!
//! Every run that was executing when a host died is a suspect until it advances. From then on its row says whether it
//! computes or only waits, as for a reply, and a death counts against it only while it computes. After a few deaths
//! the suspects compute one at a time, so that the next death counts only against the run that causes it. They
//! also let a new host live for a while first, so that a host that keeps dying young for another reason blames none.

use super::entry::{Entry, StepFailed, StepRetrying};
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunRow, Status};

pub const ALONE_FROM: u32 = 3;
/// The number of deaths that blocks a run. It is more than a step's default attempts, so that those run out first.
const BLOCKED_AT: u32 = 6;

/// Counts the deaths that a due run has been through. A host that stops cleanly leaves no run `running`, so that status
/// means one more death.
pub fn deaths(run: &RunRow) -> u32 {
    assert!(matches!(run.due, Due::At(_)), "a run that a live host is executing would count as a death");
    run.facts.deaths + u32::from(run.status == Status::Running)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Computing,
    Waiting,
}

/// Returns the count to store for a suspect that is `running`. A death adds one, so a suspect that waits stores one
/// less than it has, and comes out of a death as it went in.
pub fn stored_count(deaths: u32, activity: Activity) -> u32 {
    deaths - u32::from(activity == Activity::Waiting)
}

/// Returns for how long a host must have been up before it lets a run with this many deaths compute. A run that has enough
/// to be blocked will not compute.
pub fn least_uptime_ms(deaths: u32) -> u64 {
    if (ALONE_FROM..BLOCKED_AT).contains(&deaths) { u64::from(deaths - ALONE_FROM + 1) * 1000 } else { 0 }
}

pub fn check(deaths: u32) -> Result<(), Failure> {
    if deaths < BLOCKED_AT {
        return Ok(());
    }
    let message = format!(
        "the host died {deaths} times while this run was computing, and the run got no further. If the host ran \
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
        | Entry::AskSent(_)
        | Entry::AskReturned(_)
        | Entry::MessagePublished(_) => true,
        Entry::RunCreated(_)
        | Entry::RunAdmitted(_)
        | Entry::RunContinued(_)
        | Entry::RunCompleted(_)
        | Entry::RunFailed(_)
        | Entry::RunCancelling(_)
        | Entry::RunCancelled(_)
        | Entry::RunPaused(_)
        | Entry::RunBlocked(_)
        | Entry::RunResumed(_)
        | Entry::RunUpgraded(_)
        | Entry::RunForked(_)
        | Entry::RunRetried(_)
        | Entry::EntryWithdrawn(_)
        | Entry::ThrottleAwaited(_)
        | Entry::ThrottleLeft(_)
        | Entry::ControlRequested(_)
        | Entry::ControlObserved(_)
        | Entry::StepStarted(_)
        | Entry::StepExhausted(_)
        | Entry::WaitStarted(_)
        | Entry::TakeStarted(_)
        | Entry::TakeEmpty(_)
        | Entry::SleepStarted(_)
        | Entry::EventReceived(_)
        | Entry::OperationAbandoned(_)
        | Entry::PatchMarked(_)
        | Entry::OperationReopened(_)
        | Entry::OperationRefused(_)
        | Entry::ChildAwaited(_)
        | Entry::ChildEnded(_)
        | Entry::CallStarted(_)
        | Entry::CallAnswered(_)
        | Entry::CancelSent(_)
        | Entry::HookCreated(_)
        | Entry::StatusReported(_)
        | Entry::ProgressReported(_)
        | Entry::UsageReported(_)
        | Entry::LabelSet(_)
        | Entry::HookClosed(_)
        | Entry::AskAnswered(_)
        | Entry::ReplyReceived(_)
        | Entry::StateRead(_)
        | Entry::LinkCreated(_)
        | Entry::StateSet(_)
        | Entry::Log(_) => false,
    }
}
