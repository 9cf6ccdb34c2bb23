//! One checker for each invariant of `docs/guarantees.md` that the end of a seed can show. They read entries as
//! JSON, and share no code with the engine. The ledger checks 1 and 7 as things happen, `verify` checks 10, and the
//! checkers from 11 on are in the files of their features.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use stepwell::Status;
use stepwell::internal::{RunReader, RunRow, Sqlite};

use super::ledger::{Ledger, Run, decode, is_closing};
use super::program::options_of;
use super::{asks, calls, hooks, retries, streams, turns, webhooks};
use crate::support::*;

pub type Checked = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($otherwise:tt)*) => {
        match $holds {
            true => {}
            false => return Err(format!($($otherwise)*)),
        }
    };
}
pub(super) use require;

pub fn judge(ledger: &mut Ledger, store: &Sqlite) {
    let mut found = Vec::new();
    let mut overlaps = Vec::new();
    for (&key, run) in ledger.runs.iter().filter(|(_, run)| !run.is_hidden) {
        let row = store.run(key).now_or_never().unwrap().unwrap();
        let attempts = turns::attempts(run);
        overlaps.extend(turns::overlaps(run, &attempts).chain(asks::cases(run)).chain(hooks::cases(run)));
        if run.own("run.retried").any(|retried| !retried["children"].is_null()) {
            overlaps.push("child-retried".into());
        }
        let checks = [
            (2, journal_is_whole_and_unchanged(run, row.as_ref(), store)),
            (3, each_event_is_consumed_once_in_order(run)),
            (4, no_wait_times_out_past_an_event(run)),
            (5, replay_repeats_what_was_seen(run)),
            (6, attempts_are_bounded(run)),
            (8, row.map_or(Ok(()), |row| it_ended_or_waits_for_something_possible(run, &row, ledger, store))),
            (9, each_thing_takes_effect_once(run, ledger)),
            (11, turns::results_come_in_the_journals_order(run, &attempts)),
            (12, turns::no_request_outlives_its_attempt(run, &attempts)),
            (12, turns::neighbours_lose_nothing(run, &attempts)),
            (13, turns::a_verb_holds_back_what_is_new(run)),
            (14, calls::attempts_share_a_key_and_are_bounded(run, ledger)),
            (15, calls::each_answer_is_the_outcome_of_its_attempt(run, ledger)),
            (16, calls::races_go_to_what_was_ready_first(run)),
            (20, retries::a_retry_loses_nothing_and_repeats_nothing(run, ledger)),
            (21, asks::each_ask_has_one_outcome(run)),
            (21, asks::each_asker_gets_the_outcome(run, ledger)),
            (22, streams::chunks_lie_within_their_attempts(run)),
            (23, webhooks::only_an_effect_stores_a_run(run, ledger)),
            (24, hooks::only_the_first_wait_to_end_gets_the_event(run)),
        ];
        found.extend(
            checks
                .into_iter()
                .filter_map(|(number, checked)| Some((number, format!("{}: {}", run.id, checked.err()?)))),
        );
    }
    overlaps.into_iter().for_each(|what| *ledger.seen.entry(what).or_default() += 1);
    found.into_iter().for_each(|(invariant, how)| ledger.violate(invariant, how));
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn journal_is_whole_and_unchanged(run: &Run, row: Option<&RunRow>, store: &Sqlite) -> Checked {
    require!(!run.entries.iter().rev().skip(1).any(is_closing), "an entry follows its end");
    require!(row.is_none() == run.is_deleted, "it is gone, or was not deleted");
    let Some(row) = row else { return Ok(()) };
    let mut stored = Vec::new();
    loop {
        let after = row.kept_from - 1 + stored.len() as u64;
        let segments = store.segments(row.key, after, usize::MAX).now_or_never().unwrap().unwrap();
        if segments.is_empty() {
            break;
        }
        stored.extend(segments.iter().flat_map(|segment| decode(segment.last_seq, &segment.bytes)));
    }
    require!(stored == run.entries[row.kept_from as usize - 1..], "the store has other entries than were committed");
    require!(row.kept_from <= row.replay_from, "entries that replay needs have expired");
    require!(row.status.has_ended() == run.has_ended(), "its status is {:?}", row.status);
    Ok(())
}

/// The events that are unread after these entries, by `seq`. It leaves out those that a hook's closing has put beyond reach.
pub fn unread(entries: &[Value]) -> Result<BTreeMap<u64, &Value>, String> {
    let mut unread = BTreeMap::new();
    let mut closed_hooks = Vec::new();
    for entry in entries {
        if entry["kind"] == "event.received" {
            unread.insert(number(&entry["seq"]), entry);
        } else if entry["kind"] == "hook.closed" {
            closed_hooks.push(&entry["hook"]);
        }
        if !entry["hook"].is_null() {
            unread.retain(|_, event| !closed_hooks.contains(&&event["hook"]) || !event["wait"].is_null());
        }
        for event in entry["events"].as_array().into_iter().flatten() {
            let seq: u64 = event["id"].as_str().unwrap().parse().unwrap();
            let received: &Value = unread.remove(&seq).ok_or(format!("event {seq} is consumed, but was not unread"))?;
            require!(
                (&received["type"], &received["payload"]) == (&event["type"], &event["payload"]),
                "event {seq} changed"
            );
            let mut earlier = unread.range(..seq).map(|(_, earlier)| earlier);
            match &received["wait"] {
                Value::Null => require!(
                    !earlier.any(|earlier| earlier["type"] == event["type"] && earlier["wait"].is_null()),
                    "event {seq} overtook another"
                ),
                wait => require!(*wait == entry["operation"], "event {seq} answered another wait"),
            }
        }
    }
    Ok(unread)
}

fn each_event_is_consumed_once_in_order(run: &Run) -> Checked {
    unread(&run.entries)?;
    let mut served = BTreeSet::new();
    let mut results = ["event.consumed", "wait.elapsed", "take.empty"].into_iter().flat_map(|kind| run.of_kind(kind));
    require!(results.all(|result| served.insert(number(&result["operation"]))), "an operation has two results");
    Ok(())
}

pub fn answers(event: &Value, wait: &Value) -> bool {
    event["type"] == wait["type"] && (event["wait"].is_null() || event["wait"] == wait["operation"])
}

fn no_wait_times_out_past_an_event(run: &Run) -> Checked {
    for elapsed in run.of_kind("wait.elapsed") {
        let wait = run.of_kind("wait.started").rfind(|wait| wait["operation"] == elapsed["operation"]).unwrap();
        let (deadline, (before, after)) =
            (millis(&wait["deadline"]), run.entries.split_at(number(&elapsed["seq"]) as usize));
        require!(number(&elapsed["at"]) > deadline, "wait {} timed out early", wait["operation"]);
        let later = after.iter().filter(|entry| entry["kind"] == "event.received");
        let mut events = unread(before).unwrap_or_default().into_values().chain(later);
        let missed = events.find(|event| answers(event, wait) && number(&event["at"]) <= deadline);
        require!(missed.is_none(), "wait {} timed out past {missed:?}", wait["operation"]);
    }
    Ok(())
}

/// Each request carries the results so far, with the clock and the random numbers, of whichever instance made it.
fn replay_repeats_what_was_seen(run: &Run) -> Checked {
    for blocked in run.of_kind("run.blocked") {
        require!(blocked["error"]["code"] == "crash-loop", "it was blocked by {}", blocked["error"]);
    }
    let part = |operation: u64| run.of_kind("run.continued").filter(|at| number(&at["operations"]) < operation).count();
    let output = run
        .entries
        .last()
        .filter(|last| is_closing(last))
        .map(|last| (u64::MAX, &last["output"]))
        .filter(|(_, output)| output.is_array());
    let seen: Vec<_> = run.requests.iter().map(|request| (request.operation, &request.body)).chain(output).collect();
    for &(first, earlier) in &seen {
        for &(_, later) in seen.iter().filter(|(second, _)| part(*second) == part(first)) {
            let mut pairs = earlier.as_array().unwrap().iter().zip(later.as_array().unwrap());
            require!(pairs.all(|(earlier, later)| earlier == later), "one instance saw {earlier}, and another {later}");
        }
    }
    Ok(())
}

fn attempts_are_bounded(run: &Run) -> Checked {
    let mut finished = BTreeSet::new();
    for entry in &run.entries {
        match (entry["kind"].as_str().unwrap(), entry["operation"].as_u64()) {
            ("step.completed" | "step.failed", Some(step)) => {
                require!(finished.insert(step), "step {step} finished twice")
            }
            ("step.started", Some(step)) => {
                require!(!finished.contains(&step), "step {step} ran again");
                let made = run.requests.iter().filter(|request| request.operation == step).count() as u64;
                let allowed = options_of(entry)["attempts"].as_u64().unwrap_or(0);
                require!(made <= allowed, "step {step} made {made} requests in {allowed} attempts");
            }
            _ => {}
        }
    }
    Ok(())
}

fn it_ended_or_waits_for_something_possible(run: &Run, row: &RunRow, ledger: &Ledger, store: &Sqlite) -> Checked {
    let is_cancelled = |run: &Run| run.own("control.requested").any(|request| request["verb"] == "cancel");
    let child_of = |started: &Value| &ledger.runs[&number(&started["key"])];
    let taken_over = run.own("run.retried").flat_map(|retried| retried["children"].as_array()).flatten();
    for started in run.own("child.started").chain(taken_over) {
        let (child, is_known) = (child_of(started), run.own("child.ended").any(|ended| ended["run"] == started["run"]));
        match run.has_ended() {
            true => require!(
                started["detached"] == true || child.has_ended() || is_cancelled(child),
                "{} is an orphan",
                child.id
            ),
            false => require!(child.has_ended() == is_known, "it has not heard of the end of {}", child.id),
        }
    }
    let pauses = run.own("control.requested").last().is_some_and(|request| request["verb"] == "pause");
    match row.status {
        Status::Completed | Status::Failed | Status::Cancelled | Status::Blocked => return Ok(()),
        Status::Paused => return if pauses { Ok(()) } else { Err("it is paused unasked".into()) },
        _ if pauses || is_cancelled(run) => return Err("it has not followed a verb".into()),
        Status::Pending if row.is_queued() => {
            let (held, _) = store
                .key_use("default", &row.header.concurrency.as_ref().unwrap().key)
                .now_or_never()
                .unwrap()
                .unwrap();
            require!(!held.is_empty(), "it queues for a key that is free");
            return Ok(());
        }
        status => require!(status == Status::Waiting, "it is still {status:?}"),
    }
    let (mut last_entries, unread) = (BTreeMap::new(), unread(&run.entries).unwrap_or_default());
    for entry in run
        .entries
        .iter()
        .filter(|entry| !["log", "usage.reported", "entry.withdrawn"].iter().any(|&kind| entry["kind"] == kind))
    {
        entry["operation"]
            .as_u64()
            .filter(|_| !run.is_unwanted(entry))
            .map(|operation| last_entries.insert(operation, entry));
        (entry["kind"] == "run.cancelling").then(|| last_entries.clear());
    }
    let mut is_waiting = false;
    for (operation, entry) in last_entries {
        is_waiting |= match entry["kind"].as_str().unwrap() {
            "wait.started" if entry["deadline"].is_null() && !unread.values().any(|event| answers(event, entry)) => {
                true
            }
            "child.awaited" if !run.of_kind("child.ended").any(|ended| ended["run"] == entry["run"]) => true,
            "ask.sent" if entry["deadline"].is_null() => true,
            "ask.sent" | "reply.received" | "wait.started" | "child.awaited" | "take.started" | "sleep.started"
            | "step.started" | "step.retrying" | "call.started" | "call.answered" | "throttle.awaited" => {
                return Err(format!("operation {operation} could go on"));
            }
            _ => false,
        };
    }
    require!(is_waiting, "it waits for nothing");
    Ok(())
}

fn each_thing_takes_effect_once(run: &Run, ledger: &Ledger) -> Checked {
    let is_once = |kind: &str, field: &str| {
        let mut seen = BTreeSet::new();
        run.own(kind)
            .filter(|entry| !entry[field].is_null() && entry["sender"].is_null() && entry["ask"].is_null())
            .all(|entry| seen.insert(entry[field].to_string()))
    };
    let unique = [
        ("event.received", "payload"),
        ("control.requested", "reason"),
        ("run.cancelling", "kind"),
        ("run.admitted", "kind"),
    ];
    let by_operation = ["child.started", "event.sent", "message.published"].map(|kind| (kind, "operation"));
    for (kind, field) in unique.into_iter().chain(by_operation).chain([("child.ended", "run")]) {
        require!(is_once(kind, field), "it has {kind} twice with one {field}");
    }
    for verb in ["pause", "resume", "cancel"] {
        let count = |kind| run.own(kind).filter(|entry| entry["verb"] == verb).count();
        require!(count("control.observed") <= count("control.requested"), "it observed a {verb} twice");
    }
    let with_id = |id: &Value| ledger.runs.values().filter(|other| other.id == *id).collect::<Vec<_>>();
    let (own_id, created) = (json!(run.id), run.own("run.created").next());
    for other in ledger.runs.values().map(|other| ledger.first_id(other)) {
        let sent =
            with_id(&own_id).into_iter().flat_map(|run| run.own("event.sent")).filter(|sent| sent["run"] == other);
        let known_as_other = ledger.runs.values().filter(|run| !run.is_hidden && ledger.first_id(run) == other);
        let received = known_as_other.flat_map(|run| run.own("event.received"));
        // A send with a key may repeat another, and every ask has one. The checkers of 21 count those.
        let sent = sent.filter(|sent| sent["name"] != webhooks::KEYED_SEND);
        let received = received.filter(|event| event["idempotency_key"].is_null());
        require!(
            sent.count() == received.filter(|event| event["sender"] == own_id).count(),
            "{other} got other events than it sent"
        );
    }
    if let Some(parent) = created.map(|created| &created["parent"]).filter(|parent| !parent.is_null()) {
        let parents = ledger.runs.values().filter(|run| !run.is_hidden && ledger.first_id(run) == parent);
        let starts = parents.flat_map(|parent| parent.own("child.started"));
        require!(
            starts.filter(|start| start["run"] == own_id).count() == with_id(&own_id).len(),
            "its parent did not start it once"
        );
    }
    Ok(())
}
