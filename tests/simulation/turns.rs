//! The checkers of invariants 11 to 13, which say how handler code and bodies take turns.

use std::collections::{BTreeMap, BTreeSet};

use super::checkers::{Checked, number, require, unread};
use super::ledger::{Run, ends_a_copy};
use super::program::options_of;
use crate::support::*;

const SETTLED: [&str; 6] =
    ["event.consumed", "wait.elapsed", "take.empty", "sleep.elapsed", "child.returned", "ask.returned"];
const ENDS_OF_ATTEMPTS: [&str; 5] =
    ["step.completed", "step.failed", "step.retrying", "step.exhausted", "operation.abandoned"];
const STARTS: [&str; 14] = [
    "ask.sent",
    "state.read",
    "link.created",
    "throttle.awaited",
    "step.started",
    "call.started",
    "wait.started",
    "take.started",
    "sleep.started",
    "message.published",
    "child.started",
    "child.awaited",
    "event.sent",
    "hook.created",
];

/// An attempt whose start and end one owner has written. Any other was lost in a crash, or ended with its run.
pub struct Attempt<'a> {
    start: &'a Value,
    end: &'a Value,
    edition: u64,
}

impl Attempt<'_> {
    fn is_open_at(&self, entry: &Value) -> bool {
        (number(&self.start["seq"]) + 1..number(&self.end["seq"])).contains(&number(&entry["seq"]))
    }
}

fn kind(entry: &Value) -> &str {
    entry["kind"].as_str().unwrap()
}

fn is_printed_by_handler(entry: &Value) -> bool {
    kind(entry) == "log" && !entry["position"].is_null()
}

pub fn attempts(run: &Run) -> Vec<Attempt<'_>> {
    let mut attempts = Vec::new();
    let mut open = BTreeMap::new();
    let mut edition = 1;
    for (entry, writer) in run.entries.iter().zip(&run.writers) {
        edition = entry["rules"].as_u64().unwrap_or(edition);
        let (Some(owner), Some(operation)) = (writer, entry["operation"].as_u64()) else { continue };
        if kind(entry) == "step.started" {
            open.insert((owner, operation), entry);
        } else if ENDS_OF_ATTEMPTS.contains(&kind(entry))
            && let Some(start) = open.remove(&(owner, operation))
        {
            attempts.push(Attempt { start, end: entry, edition });
        }
    }
    attempts
}

/// Names what has happened beside a running body, so that the test can tell that the checkers had something to judge.
pub fn overlaps<'a>(run: &'a Run, attempts: &'a [Attempt]) -> impl Iterator<Item = String> {
    let beside_a_body = |entry: &&Value| {
        attempts.iter().any(|other| other.edition > 1 && other.is_open_at(entry) && kind(other.end) == "step.completed")
    };
    let ends = attempts.iter().map(|attempt| attempt.end);
    let others =
        run.entries.iter().filter(|entry| SETTLED.contains(&kind(entry)) || kind(entry) == "control.requested");
    let entries = ends.chain(others).filter(beside_a_body);
    entries.map(|entry| format!("{}-beside-a-body", entry["error"]["code"].as_str().unwrap_or(kind(entry))))
}

/// The results that are written first and delivered later, so that another can go ahead of them.
const QUEUED: [&str; 10] = [
    "state.read",
    "link.created",
    "step.completed",
    "step.failed",
    "message.published",
    "child.started",
    "cancel.sent",
    "event.sent",
    "hook.created",
    "operation.refused",
];

/// Handler code prints an operation's name as it gets the result.
pub fn results_come_in_the_journals_order(run: &Run, attempts: &[Attempt]) -> Checked {
    // The results that handler code may still get, in the order in which it must get them.
    let mut ready: Vec<&Value> = Vec::new();
    let mut written = BTreeSet::new();
    let mut edition = 1;
    for entry in &run.entries {
        edition = entry["rules"].as_u64().unwrap_or(edition);
        // A fork may order its inherited results anew. So may a run of edition 1 after a pause or an upgrade: an event can
        // then overtake a step's result that an earlier instance had already got.
        if ends_a_copy(entry) || (edition == 1 && ["run.paused", "run.upgraded"].contains(&kind(entry))) {
            written.clear();
        }
        let is_settled = SETTLED.contains(&kind(entry));
        if is_settled || is_printed_by_handler(entry) {
            let wave = attempts.iter().find(|attempt| attempt.edition == 1 && attempt.is_open_at(entry));
            require!(wave.is_none(), "handler code ran at entry {}, in the middle of a wave", entry["seq"]);
        }
        if is_settled || QUEUED.contains(&kind(entry)) {
            let overtaken = ready.iter().position(|step| step["operation"] == entry["ahead_of"]);
            // The same can happen in edition 1 after a crash, if the owner had not heard of the event.
            if edition == 1 && overtaken.is_none() && !entry["ahead_of"].is_null() {
                written.clear();
            }
            ready.insert(overtaken.unwrap_or(ready.len()), entry);
            written.insert(entry["name"].as_str());
        } else if kind(entry) == "step.started" {
            // Replay takes a start to mean that every earlier result has been delivered.
            ready.clear();
        } else if is_printed_by_handler(entry) && written.contains(&entry["message"].as_str()) {
            let place = ready.iter().position(|result| result["name"] == entry["message"]);
            ready.drain(..=place.ok_or(format!("the result of {} came out of order", entry["message"]))?);
        }
    }
    Ok(())
}

pub fn no_request_outlives_its_attempt(run: &Run, attempts: &[Attempt]) -> Checked {
    for request in &run.requests {
        let Some(Attempt { end, .. }) = attempts.iter().find(|attempt| attempt.start["seq"] == request.start) else {
            continue;
        };
        // An entry's time shows when it was written, which may be long before it is on disk.
        let is_in_time = request.journal_length < number(&end["seq"]) && request.at <= number(&end["at"]);
        require!(is_in_time, "a request left at {}, after {end}", request.at);
    }
    Ok(())
}

/// From edition 2 on, an attempt fails only for a reason of its own, or because a trap took its instance down.
pub fn neighbours_lose_nothing(run: &Run, attempts: &[Attempt]) -> Checked {
    for Attempt { start, end, .. } in attempts.iter().filter(|attempt| attempt.edition > 1) {
        let options = options_of(start);
        let error = &end["error"];
        let at = number(&end["at"]);
        let before = &run.entries[..number(&end["seq"]) as usize];
        let is_justified = match error["code"].as_str() {
            None | Some("failed" | "http-500") => true,
            Some("http-failed") => error["message"].as_str().unwrap().contains("the connection broke"),
            // The store has failed under a blob, or the step before has given no handle.
            Some("unavailable" | "invalid-request") => options["op"].as_str().is_some_and(|op| op.ends_with("-blob")),
            Some("trap") => options["do"] == "trap",
            Some("timeout") => at >= number(&start["at"]) + options["timeout_ms"].as_u64().unwrap_or(0),
            Some("cancelled") => run.of_kind("run.cancelling").any(|cancel| millis(&cancel["deadline"]) <= at),
            Some("interrupted") if !error["details"].is_null() => {
                unread(before)?.values().any(|event| event["type"] == options["interrupt_on"])
            }
            Some("interrupted") => before.iter().any(|other| other["at"] == at && other["error"]["code"] == "trap"),
            Some(_) => false,
        };
        require!(is_justified, "an attempt was lost for no reason of its own: {end}");
    }
    Ok(())
}

/// An owner has certainly seen a verb once it has committed a write that expects the run's latest revision.
pub fn a_verb_holds_back_what_is_new(run: &Run) -> Checked {
    let mut is_requested = false;
    let mut is_held = false;
    let mut is_cleaning_up = false;
    for (entry, writer) in run.entries.iter().zip(&run.writers) {
        if ["run.paused", "run.cancelling"].contains(&kind(entry)) && writer.is_some() {
            require!(!is_left_open(run, entry), "{} came while an attempt was open", kind(entry));
        }
        match kind(entry) {
            "control.requested" => is_requested |= entry["verb"] != "resume" && !is_cleaning_up,
            "run.paused" => is_held = true,
            "run.resumed" | "run.forked" | "run.retried" | "run.cancelling" => {
                is_cleaning_up = kind(entry) == "run.cancelling";
                is_requested = false;
                is_held = false;
            }
            kind => require!(!(is_held && STARTS.contains(&kind)), "it went on after a pause or a cancel: {entry}"),
        }
        is_held |= is_requested && run.up_to_date_at.contains(&number(&entry["seq"]));
    }
    Ok(())
}

/// Whether the owner that wrote `entry` had started an attempt, and written no end for it.
fn is_left_open(run: &Run, entry: &Value) -> bool {
    let place = number(&entry["seq"]) as usize - 1;
    let mut open = BTreeSet::new();
    for (earlier, _) in run.entries[..place].iter().zip(&run.writers).filter(|(_, by)| **by == run.writers[place]) {
        if kind(earlier) == "step.started" {
            open.insert(number(&earlier["operation"]));
        } else if ENDS_OF_ATTEMPTS.contains(&kind(earlier)) {
            open.remove(&number(&earlier["operation"]));
        }
    }
    !open.is_empty()
}
