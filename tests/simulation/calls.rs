//! The checkers of invariants 14 to 16, which are about calls: first those for what a worker is told, as it is told, and
//! then those for a whole journal.

use std::collections::{BTreeMap, BTreeSet};

use stepwell::{Code, Task};

use super::checkers::{Checked, answers, number, require, unread};
use super::client::parse;
use super::ledger::{Ledger, Run, ends_a_copy, is_closing};
use super::program::options_of;
use super::workers::Job;
use super::world::ClockReading;
use crate::support::*;

/// An idempotency key and the number of an attempt.
type Attempt = (String, u64);

#[derive(Default)]
pub struct Tasks {
    pub jobs: Vec<Job>,
    /// The jobs whose answer was sent twice at once.
    pub doubled: Vec<Job>,
    handed_out: BTreeSet<Attempt>,
    /// For each heartbeat that renewed a lease: the earliest time of that renewal, and the latest.
    renewals: BTreeMap<Attempt, Vec<(u64, u64)>>,
    refused: Vec<Job>,
}

fn attempt_of(task: &Task) -> Attempt {
    (task.key.clone(), task.attempt.into())
}

fn kind(entry: &Value) -> &str {
    entry["kind"].as_str().unwrap()
}

/// Whether this entry leaves a run with no pending operation.
fn ends_everything(entry: &Value) -> bool {
    is_closing(entry) || ["run.cancelling", "run.continued"].contains(&kind(entry))
}

fn gives_up(entry: &Value) -> bool {
    ends_everything(entry) || kind(entry) == "operation.abandoned" || is_interrupted(entry)
}

impl Run {
    /// Returns the entry that closed the task of that `call.started`.
    fn end_of_task(&self, start: &Value) -> Option<&Value> {
        let mut later = self.entries[number(&start["seq"]) as usize..].iter();
        later.find(|entry| {
            (entry["operation"] == start["operation"] && kind(entry) != "throttle.left") || ends_everything(entry)
        })
    }

    /// Whether the entry is an answer or a reply that has crossed the write which gave its operation up. Nothing reads it.
    pub fn is_unwanted(&self, entry: &Value) -> bool {
        let earlier = &self.entries[..number(&entry["seq"]) as usize - 1];
        let last = || earlier.iter().rfind(|other| other["operation"] == entry["operation"] || ends_everything(other));
        ["call.answered", "reply.received"].contains(&kind(entry)) && last().is_some_and(gives_up)
    }

    fn is_paused(&self) -> bool {
        let mut verbs = self.entries.iter().rev().map(kind);
        verbs.find(|kind| ["run.paused", "run.resumed", "run.cancelling", "run.forked", "run.retried"].contains(kind))
            == Some("run.paused")
    }

    /// Called as a lease is committed.
    pub fn may_lease(&self, operation: u64, attempt: u32) -> Checked {
        let start =
            self.own("call.started").find(|start| start["operation"] == operation && start["attempt"] == attempt);
        let start = start.ok_or(format!("attempt {attempt} of call {operation} was leased, and has no start"))?;
        require!(self.end_of_task(start).is_none(), "a closed task was leased: {start}");
        require!(!self.is_paused(), "a task of a paused run was leased: {start}");
        Ok(())
    }
}

fn is_answer_of(entry: &Value, job: &Job) -> bool {
    kind(entry) == "call.answered" && ["result", "error"].iter().all(|&field| entry[field] == job.answer[field])
}

impl Ledger {
    fn start_of(&self, task: &Task) -> Option<(&Run, &Value)> {
        self.runs.values().filter(|run| run.id == task.run).find_map(|run| {
            let mut starts = run.own("call.started");
            Some((run, starts.find(|start| start["key"] == task.key && start["attempt"] == task.attempt)?))
        })
    }

    pub fn is_open(&self, task: &Task) -> bool {
        self.start_of(task).is_none_or(|(run, start)| run.end_of_task(start).is_none())
    }

    pub fn hand_out(&mut self, queue: &str, task: &Task) {
        self.note("task", format!("{} {} attempt {}", task.run, task.key, task.attempt));
        let told = json!([queue, task.task, parse::<Value>(json!(task.input))]);
        match self.start_of(task).map(|(_, start)| json!([start["queue"], start["name"], start["input"]])) {
            None => self.violate(1, format!("a task left before its start was on disk: {task:?}")),
            Some(started) if started != told => self.violate(14, format!("a worker got {told}, and not {started}")),
            Some(_) => {}
        }
        if !self.tasks.handed_out.insert(attempt_of(task)) {
            self.violate(14, format!("an attempt was handed out twice: {task:?}"));
        }
    }

    /// `was_open` says whether the task was open as the heartbeat was sent.
    pub fn heartbeat(
        &mut self,
        task: &Task,
        was_open: bool,
        is_cancelled: bool,
        sent: ClockReading,
        received: ClockReading,
    ) {
        self.note(if is_cancelled { "heartbeat-cancelled" } else { "heartbeat" }, &task.key);
        if !was_open && !is_cancelled {
            self.violate(15, format!("a heartbeat did not show that its task was closed: {task:?}"));
        }
        if !is_cancelled && sent.jumps == received.jumps {
            self.tasks.renewals.entry(attempt_of(task)).or_default().push((sent.millis, received.highest_millis));
        }
    }

    /// `refusal` is `None` if the answer was accepted.
    pub fn receipt(&mut self, job: &Job, refusal: Option<Code>) {
        self.note(refusal.map_or("answer-accepted", Code::as_str), format!("{} {}", job.task.key, job.answer));
        let is_recorded =
            self.start_of(&job.task).is_some_and(|(run, _)| run.entries.iter().any(|entry| is_answer_of(entry, job)));
        match refusal {
            None if !is_recorded => self.violate(1, format!("a worker was told that {} is on disk", job.answer)),
            Some(Code::TaskClosed) => self.tasks.refused.push(job.clone()),
            Some(Code::TaskNotFound) => {
                // Retention removes the tasks from before a continuation, and with them all that were closed unanswered.
                let (run, start) = self.start_of(&job.task).unwrap();
                let is_unanswered = run.end_of_task(start).is_some_and(|end| kind(end) != "call.answered");
                let may_be_removed = |at: &Value| is_unanswered || number(&at["seq"]) > number(&start["seq"]);
                if !run.is_deleted && !run.of_kind("run.continued").any(may_be_removed) {
                    self.violate(15, format!("a task's token is unknown: {:?}", job.task));
                }
            }
            None | Some(Code::Unavailable) => {}
            Some(code) => self.violate(15, format!("an answer was refused with {code:?}")),
        }
    }
}

pub fn attempts_share_a_key_and_are_bounded(run: &Run, ledger: &Ledger) -> Checked {
    let mut latest = BTreeMap::new();
    for start in run.own("call.started") {
        let attempt = number(&start["attempt"]);
        // A retry's attempts go on from the numbers of its source's, and so do those of a fork of that retry.
        let retried_at = run.of_kind("run.retried").next_back().map_or(0, |marker| number(&marker["seq"]));
        let earlier = run.of_kind("call.started").filter(|other| number(&other["seq"]) < retried_at);
        let spent = earlier
            .filter(|other| other["operation"] == start["operation"])
            .map(|other| number(&other["attempt"]))
            .max();
        require!(
            attempt <= spent.unwrap_or(0) + number(&options_of(start)["attempts"]),
            "a call has too many attempts: {start}"
        );
        if let Some(before) = latest.insert(number(&start["operation"]), start) {
            require!(before["key"] == start["key"], "a call changed its key: {start}");
            require!(number(&before["attempt"]) + 1 == attempt, "an attempt was skipped or repeated: {start}");
            let end = run.end_of_task(before).filter(|end| number(&end["seq"]) < number(&start["seq"]));
            require!(end.is_some_and(|end| end["error"]["retryable"] == true), "a call was retried unasked: {start}");
        }
        let others = ledger.runs.values().filter(|other| !other.is_hidden);
        let starts = others.flat_map(|other| other.own("call.started").map(move |start| (other, start)));
        for (other, rival) in starts.filter(|(_, rival)| rival["key"] == start["key"]) {
            // A simulated run's identity follows from its id, which a later run may have too.
            require!(
                ledger.first_id(other) == ledger.first_id(run) && rival["operation"] == start["operation"],
                "two calls share a key: {start}"
            );
        }
    }
    Ok(())
}

pub fn each_answer_is_the_outcome_of_its_attempt(run: &Run, ledger: &Ledger) -> Checked {
    let mut answered = BTreeSet::new();
    for answer in run.own("call.answered") {
        let attempt = (number(&answer["operation"]), number(&answer["attempt"]));
        require!(answered.insert(attempt), "an attempt has a second answer: {answer}");
        let is_among = |jobs: &[Job]| jobs.iter().any(|job| is_answer_of(answer, job));
        // One copy of an answer may cross the abandonment of its call, while the other finds the task closed.
        let has_crossed = run.is_unwanted(answer) && is_among(&ledger.tasks.doubled);
        require!(has_crossed || !is_among(&ledger.tasks.refused), "{answer} was refused");
        if run.is_unwanted(answer) {
            continue;
        }
        let start = run.own("call.started").find(|start| run.end_of_task(start) == Some(answer));
        let start = start.filter(|start| start["attempt"] == answer["attempt"]);
        let start = start.ok_or(format!("a task that was closed has got an answer: {answer}"))?;
        if answer["lapsed"] == true {
            lease_was_over(start, answer, &ledger.tasks)?;
        }
        let Some(next) = run.end_of_task(answer) else { continue };
        let is_copied = ["attempt", "result", "error"].iter().all(|&field| next[field] == answer[field]);
        require!(gives_up(next) || is_copied, "{answer} was followed by {next}");
    }
    for start in run.own("call.started") {
        let end = run.end_of_task(start).filter(|end| kind(end).starts_with("step."));
        require!(end.is_none_or(is_interrupted), "an attempt has ended with no answer: {end:?}");
    }
    Ok(())
}

/// Whether `interrupt_on` has ended a call. A lapsed lease has the same code, but no details.
fn is_interrupted(entry: &Value) -> bool {
    kind(entry) == "step.failed" && entry["error"]["code"] == "interrupted" && !entry["error"]["details"].is_null()
}

fn lease_was_over(start: &Value, lapse: &Value, tasks: &Tasks) -> Checked {
    let at = number(&lapse["at"]);
    let claimed_at = millis(&lapse["claimed_at"]);
    let renewals = tasks.renewals.get(&(start["key"].as_str().unwrap().into(), number(&start["attempt"])));
    let in_time = renewals.into_iter().flatten().filter(|&&(_, latest)| latest < at);
    let renewed_at = in_time.fold(claimed_at, |last, &(earliest, _)| last.max(earliest));
    let ends = (renewed_at + number(&start["heartbeat_ms"])).min(claimed_at + number(&start["timeout_ms"]));
    require!(at >= ends, "a lease that held until {ends} has lapsed: {lapse}");
    Ok(())
}

/// Whenever an answer, an event or a timer is taken, no answer that was ready earlier is left waiting. Nor, when an
/// answer is taken, is an earlier event or timer.
pub fn races_go_to_what_was_ready_first(run: &Run) -> Checked {
    // The latest entry of each operation that may still be pending.
    let mut pending: BTreeMap<u64, &Value> = BTreeMap::new();
    // Once a cancel has come, the handler still gets its answers, but no further event or timer.
    let mut is_cancelled = false;
    // What was copied is judged in the source, where no entry is withdrawn.
    let copied = run.entries.iter().rposition(ends_a_copy).unwrap_or(0);
    for (place, entry) in run.entries.iter().enumerate().skip(copied) {
        is_cancelled |= kind(entry) == "control.requested" && entry["verb"] == "cancel";
        if ends_everything(entry) || ends_a_copy(entry) {
            pending.clear();
            is_cancelled &= kind(entry) == "run.continued";
        }
        let is_aside = ["log", "usage.reported", "throttle.left"].contains(&kind(entry)) || run.is_unwanted(entry);
        let Some(operation) = entry["operation"].as_u64().filter(|_| !is_aside) else { continue };
        let Some(before) = pending.insert(operation, entry) else { continue };
        let ready_at = match (kind(before), kind(entry)) {
            ("call.answered", "step.completed" | "step.failed") if !is_interrupted(entry) => number(&before["at"]),
            ("sleep.started", "sleep.elapsed") | ("wait.started", "wait.elapsed") => deadline_of(before).unwrap(),
            ("wait.started", "event.consumed") => {
                let seq: usize = entry["events"][0]["id"].as_str().unwrap().parse().unwrap();
                number(&run.entries[seq - 1]["at"])
            }
            _ => continue,
        };
        let unread = unread(&run.entries[..place]).unwrap_or_default();
        for rival in pending.values().filter(|rival| [kind(before), kind(rival)].contains(&"call.answered")) {
            let event = unread.values().find(|event| kind(rival) == "wait.started" && answers(event, rival));
            let rival_at = match kind(rival) {
                "call.answered" => Some(number(&rival["at"])),
                "sleep.started" | "wait.started" if !is_cancelled => {
                    event.map(|event| number(&event["at"])).or(deadline_of(rival))
                }
                _ => None,
            };
            require!(rival_at.is_none_or(|at| at >= ready_at), "{entry} has overtaken {rival}");
        }
    }
    Ok(())
}

fn deadline_of(start: &Value) -> Option<u64> {
    Some(&start["deadline"]).filter(|deadline| !deadline.is_null()).map(millis)
}
