//! Reads from an execution's entries which attempts were open, and in what order and at what times results came.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::network::{RunAttempt, Wave};
use super::runner::Execution;
use super::scenario::Scenario;
use crate::journal::entry::{Addressed, Entry, EntryKind, EventSent, Stamped};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::time::Timestamp;

/// Returns the attempt that an entry ends, with its failure if it has failed.
fn attempt_ended_by(entry: &Entry) -> Option<((Operation, u32), Option<&Failure>)> {
    if let Entry::StepCompleted(step) = entry {
        Some(((step.operation, step.attempt), None))
    } else if let Entry::StepRetrying(step) = entry {
        Some(((step.operation, step.attempt), Some(&step.error)))
    } else if let Entry::StepFailed(step) | Entry::StepExhausted(step) = entry {
        Some(((step.operation, step.attempt), Some(&step.error)))
    } else {
        None
    }
}

/// Returns the positions of the entries after which some of a wave's bodies have ended, and some have not.
pub fn span_of_wave((run, attempts): &Wave, execution: &Execution) -> Range<usize> {
    let mut ends = execution.entries.iter().zip(1..).filter_map(|((id, stamped), place)| {
        let (attempt, _) = attempt_ended_by(&stamped.entry)?;
        (id == run && attempts.contains(&attempt)).then_some(place)
    });
    ends.next().unwrap_or(0)..ends.last().unwrap_or(0)
}

/// Returns the positions of the entries after which no open attempt has reported usage. A crash after any other would
/// have that usage reported twice, as a real one does.
pub fn places_with_no_open_usage(entries: &[(String, Stamped)]) -> Vec<usize> {
    let mut reporters = BTreeSet::new();
    let places = entries.iter().zip(1..).filter(|((id, Stamped { entry, .. }), _)| {
        if let Entry::UsageReported(usage) = entry {
            reporters.extend(usage.operation.map(|operation| (id, operation)));
        } else if let Some(((operation, _), _)) = attempt_ended_by(entry) {
            reporters.remove(&(id, operation));
        } else if let Entry::OperationAbandoned(abandoned) = entry {
            reporters.remove(&(id, abandoned.operation));
        } else if entry.is_closing() || matches!(entry, Entry::RunContinued(_)) {
            reporters.retain(|(run, _)| *run != id);
        }
        reporters.is_empty()
    });
    places.map(|(_, place)| place).collect()
}

/// Returns the attempts whose bodies ran to their end. How far any other got is a matter of timing.
pub fn finished_attempts(execution: &Execution) -> BTreeSet<RunAttempt> {
    let finished = execution.entries.iter().filter_map(|(id, stamped)| {
        let (attempt, failure) = attempt_ended_by(&stamped.entry)?;
        let was_stopped = failure.is_some_and(|failure| [code::TIMEOUT, code::INTERRUPTED].contains(&&*failure.code));
        (!was_stopped).then(|| (id.clone(), attempt))
    });
    finished.collect()
}

/// Whether a crash after `crash_at` entries has changed the order or the times of results, as a real crash may. Correct
/// code can then act otherwise than in the first execution.
pub fn was_upset_by_crash(scenario: &Scenario, first: &Execution, rerun: &Execution, crash_at: usize) -> bool {
    let [before, after] = [first, rerun].map(timelines);
    if loses_time(scenario, &first.entries[..crash_at]) && before != after {
        return true;
    }
    before.iter().filter_map(|(id, before)| Some((before, after.get(id)?))).any(|(before, after)| {
        before.results.iter().zip(&after.results).any(|(before, after)| before.order != after.order)
            || before.senders.iter().zip(&after.senders).any(|(before, after)| before != after)
    })
}

/// Whether a crash has changed how a request, or a read of state, falls among the work of other runs. That is a race in
/// every edition.
pub fn has_changed_a_race(first: &Execution, rerun: &Execution) -> bool {
    let before = state_reads(first);
    let is_earlier_or_later = |(read, (run, state)): (&(&str, Operation), &(&str, Json))| {
        before.get(read).is_some_and(|(_, then)| !then.same_content(state)) && has_had_state(first, run, state)
    };
    rerun.seen.has_resent || state_reads(rerun).iter().any(is_earlier_or_later)
}

/// Returns the run that each read was of and the state that it found, by the reader and its operation.
fn state_reads(execution: &Execution) -> BTreeMap<(&str, Operation), (&str, Json)> {
    let reads = execution.entries.iter().filter_map(|(id, stamped)| {
        let Entry::StateRead(read) = &stamped.entry else { return None };
        Some(((&**id, read.operation), (&*read.run, execution.digests.in_json(&read.state))))
    });
    reads.collect()
}

fn has_had_state(execution: &Execution, run: &str, wanted: &Json) -> bool {
    let mut state = BTreeMap::new();
    execution.entries.iter().filter(|(id, _)| id == run).any(|(_, stamped)| {
        if let Entry::StateSet(set) = &stamped.entry {
            set.apply_to(&mut state);
        }
        execution.digests.in_json(&Json::of(&state)).same_content(wanted)
    })
}

/// Whether an attempt that is open after these entries has already taken some time, which it will take again, or
/// has to wait for another turn at a rate.
fn loses_time(scenario: &Scenario, entries: &[(String, Stamped)]) -> bool {
    let mut open = BTreeMap::new();
    for (id, Stamped { at, entry }) in entries {
        if let Entry::StepStarted(step) = entry {
            let limits = step.throttle.as_ref().and_then(|throttle| scenario.throttles.get(throttle));
            let is_paced = limits.is_some_and(|limits| limits.0.rate.is_some());
            open.insert((id, step.operation), (*at, is_paced));
        } else if let Entry::CallStarted(call) = entry {
            // A restart gives its lease more time.
            open.insert((id, call.operation), (*at, false));
        } else if let Some(((operation, _), _)) = attempt_ended_by(entry) {
            open.remove(&(id, operation));
        } else if let Entry::OperationAbandoned(abandoned) = entry {
            open.remove(&(id, abandoned.operation));
        }
    }
    entries.last().is_some_and(|(_, last)| open.values().any(|&(started, is_paced)| is_paced || started < last.at))
}

/// What reached one run's handler code from elsewhere.
#[derive(Default, PartialEq)]
struct Timeline<'a> {
    results: Vec<Arrival>,
    /// The runs that sent its events, in the mailbox's order.
    senders: Vec<Option<&'a str>>,
}

#[derive(PartialEq)]
struct Arrival {
    /// The operation, and the step whose result it overtakes.
    order: (Operation, Option<Operation>),
    kind: EntryKind,
    at: Timestamp,
}

fn timelines(execution: &Execution) -> BTreeMap<&str, Timeline<'_>> {
    let mut timelines = BTreeMap::<_, Timeline>::new();
    for (id, Stamped { at, entry }) in &execution.entries {
        let timeline = timelines.entry(&**id).or_default();
        if let Entry::EventReceived(event) = entry {
            timeline.senders.push(event.sender.as_deref());
        } else if let Some(order) = result_in(entry) {
            timeline.results.push(Arrival { order, kind: entry.kind(), at: *at });
        }
    }
    timelines
}

fn result_in(entry: &Entry) -> Option<(Operation, Option<Operation>)> {
    let operation = match entry {
        Entry::WaitElapsed(settled)
        | Entry::TakeEmpty(settled)
        | Entry::SleepElapsed(settled)
        | Entry::EventConsumed(settled)
        | Entry::ChildReturned(settled) => return Some((settled.operation, settled.ahead_of)),
        Entry::AskReturned(ask) => return Some((ask.operation, ask.ahead_of)),
        Entry::StepCompleted(step) => return Some((step.operation, step.ahead_of)),
        Entry::StepFailed(step) => return Some((step.operation, step.ahead_of)),
        Entry::OperationRefused(refused) => refused.operation,
        Entry::ChildStarted(child) => child.operation,
        Entry::CancelSent(Addressed { operation, .. }) | Entry::EventSent(EventSent { operation, .. }) => *operation,
        Entry::HookCreated(hook) => hook.operation,
        Entry::StateRead(read) => read.operation,
        Entry::LinkCreated(link) => link.operation,
        Entry::MessagePublished(message) => message.operation,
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
        | Entry::StepRetrying(_)
        | Entry::StepExhausted(_)
        | Entry::WaitStarted(_)
        | Entry::TakeStarted(_)
        | Entry::SleepStarted(_)
        | Entry::EventReceived(_)
        | Entry::OperationAbandoned(_)
        | Entry::OperationReopened(_)
        | Entry::PatchMarked(_)
        | Entry::ChildAwaited(_)
        | Entry::ChildEnded(_)
        | Entry::CallStarted(_)
        | Entry::CallAnswered(_)
        | Entry::StatusReported(_)
        | Entry::ProgressReported(_)
        | Entry::UsageReported(_)
        | Entry::HookClosed(_)
        | Entry::AskAnswered(_)
        | Entry::AskSent(_)
        | Entry::ReplyReceived(_)
        | Entry::StateSet(_)
        | Entry::LabelSet(_)
        | Entry::Log(_) => return None,
    };
    Some((operation, None))
}
