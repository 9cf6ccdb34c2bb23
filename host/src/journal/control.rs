//! What each verb does to a run in each state. `docs/control.md` has the table.
//!
//! The caller must commit the changes on condition of the run's revision, so that only one of several concurrent verbs
//! wins. A result of `None` means that the verb has nothing to change.

use super::entry::{Control, Entry, RunCancelled, RunPaused, RunResumed, Stamped, Verb};
use crate::model::error::{Code, Error};
use crate::model::facts::{Usage, check_budget};
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunRow, Status};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// Who asked for a verb, and why. `by` is the name of an API token.
#[derive(Clone, Debug, Default)]
pub struct Requester {
    pub reason: Option<String>,
    pub by: Option<String>,
}

pub fn pause(run: &RunRow, requester: &Requester, now: Timestamp) -> Option<Changes> {
    if run.status.is_ended_or_blocked()
        || run.status == Status::Paused
        || run.facts.pausing
        || run.facts.cancel.is_some()
    {
        return None;
    }
    let request = Control::of(Verb::Pause, requester);
    let reason = requester.reason.clone();
    Some(match run.due {
        Due::Owned => requested(run, request, now),
        Due::Never | Due::At(_) => at_once(run, request, Some(Entry::RunPaused(RunPaused { reason })), now),
    })
}

/// Each metric in `raised` replaces that metric of the run's budget.
pub fn resume(run: &RunRow, requester: &Requester, raised: &Usage, now: Timestamp) -> Result<Changes, Error> {
    if !matches!(run.status, Status::Paused | Status::Blocked) {
        let message = format!("the run is {}; only a paused or blocked run can be resumed", run.status.as_str());
        return Err(Error::new(Code::NotPaused, message));
    }
    let budget: Usage = run.facts.budget.clone().into_iter().chain(raised.clone()).collect();
    check_budget(&budget)?;
    let resumed = Entry::RunResumed(RunResumed { budget: (!raised.is_empty()).then_some(budget) });
    let mut changes = at_once(run, Control::of(Verb::Resume, requester), Some(resumed), now);
    if run.is_queued() && !run.joins_queue_later {
        changes.state = Some((Status::Pending, Due::Never));
    } else if run.header.starts_after(now) {
        changes.state = Some((Status::Pending, Due::At(run.header.not_before())));
    }
    Ok(changes)
}

pub fn cancel(
    run: &RunRow,
    requester: &Requester,
    force: bool,
    grace_ms: Option<u64>,
    now: Timestamp,
) -> Result<Option<Changes>, Error> {
    let has_begun = has_begun(run, now);
    // A retry that queues for its key has its source's work to undo, and may not execute.
    let cleaned_up = !has_begun && run.header.retry.is_none();
    let error = cancelled(requester.reason.as_deref());
    let closing = Entry::RunCancelled(RunCancelled { cleaned_up, error, output: None });
    let request = Control { force, grace_ms, ..Control::of(Verb::Cancel, requester) };
    if run.status.has_ended() {
        Ok(None)
    } else if force || !has_begun {
        Ok(Some(at_once(run, request, Some(closing), now)))
    } else if run.status == Status::Blocked {
        let message = "a blocked run cannot clean up; cancel it with `force` (--force), or repair and resume it first";
        Err(Error::new(Code::NeedsForce, message))
    } else if run.facts.cancel.is_some() {
        Ok(None)
    } else if run.due == Due::Owned {
        Ok(Some(requested(run, request, now)))
    } else {
        Ok(Some(Changes { state: Some((Status::Pending, Due::At(now))), ..at_once(run, request, None, now) }))
    }
}

/// Cancels a child for its parent, which is never refused. A blocked child sees the cancel when it is resumed.
pub fn cancel_child(run: &RunRow, now: Timestamp) -> Option<Changes> {
    let requester = Requester { reason: Some("its parent has no more use for it".into()), by: None };
    cancel(run, &requester, false, None, now).unwrap_or_else(|_| {
        run.facts.cancel.is_none().then(|| requested(run, Control::of(Verb::Cancel, &requester), now))
    })
}

fn has_begun(run: &RunRow, now: Timestamp) -> bool {
    (run.generation > 0 || run.header.retry.is_some()) && !run.is_queued() && !run.header.starts_after(now)
}

/// Returns the closing entry for a cancelled run whose time for clean-up is over.
pub fn expired(run: &RunRow, now: Timestamp) -> Option<Stamped> {
    let deadline = run.facts.cancel_by.filter(|&deadline| deadline <= now)?;
    let mut error = cancelled(run.facts.cancel.as_ref().and_then(|cancel| cancel.reason.as_deref()));
    error.message += &format!("; its clean-up had not finished by {deadline}");
    let entry = Entry::RunCancelled(RunCancelled { cleaned_up: false, error, output: None });
    Some(Stamped { at: now.max(run.updated_at), entry })
}

/// The SDKs tell this failure from a handler's own `cancelled` by the start of its message, so that must never change.
pub fn cancelled(reason: Option<&str>) -> Failure {
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    Failure::permanent(code::CANCELLED, format!("the run was cancelled{reason}"))
}

pub fn observed(verb: Verb, point: String) -> Entry {
    Entry::ControlObserved(Control { point: Some(point), ..Control::of(verb, &Requester::default()) })
}

impl Control {
    fn of(verb: Verb, Requester { reason, by }: &Requester) -> Self {
        Self { verb, reason: reason.clone(), by: by.clone(), point: None, force: false, grace_ms: None }
    }
}

/// Records only the request. The run's owner acts on it at the next boundary between operations.
fn requested(run: &RunRow, request: Control, now: Timestamp) -> Changes {
    Changes::of(&Stamped { at: now.max(run.updated_at), entry: Entry::ControlRequested(request) })
}

/// Records the request and its effect together. The write also claims the run, which supersedes an instance that is
/// parked, or has woken and not yet written.
fn at_once(run: &RunRow, request: Control, effect: Option<Entry>, now: Timestamp) -> Changes {
    let observed = observed(request.verb, run.status.as_str().into());
    let mut changes = Changes { claim: true, ..requested(run, request, now) };
    for entry in [observed].into_iter().chain(effect) {
        changes.push(&Stamped { at: changes.at, entry });
    }
    changes
}
