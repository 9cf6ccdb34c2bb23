//! The simulation's own record of what was committed, and the checks that cannot wait until the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use stepwell::Blob;
use stepwell::internal::{CommitResult, Due, Expect, Group, LeaseChange, RunKey, RunWrite, TaskKey, Write, records};

use super::blobs::handles_in;
use super::calls::Tasks;
use super::streams::Stream;
use super::throttles::Passes;
use super::webhooks::Webhooks;
use super::world::ClockReading;
use crate::support::*;

#[derive(Default)]
pub struct Ledger {
    pub runs: BTreeMap<RunKey, Run>,
    pub tasks: Tasks,
    pub passes: Passes,
    pub webhooks: Webhooks,
    /// The asks that others may repeat.
    pub keyed_asks: Vec<Value>,
    /// The URL of each hook for one use.
    pub once_hooks: Vec<String>,
    /// Whether any retry has been allowed to repeat a step of one attempt.
    pub allows_repeats: bool,
    /// The blobs that the latest entries name, until they have been looked for.
    pub newly_named: BTreeMap<String, Blob>,
    pub violations: Vec<String>,
    pub trace: Vec<String>,
    pub seen: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Run {
    pub id: String,
    pub entries: Vec<Value>,
    /// For each entry, the generation of the owner that wrote it. It is `None` for an outsider's entry.
    pub writers: Vec<Option<u64>>,
    /// The journal's lengths after the writes in which an owner showed that it knew all that outsiders had written.
    pub up_to_date_at: BTreeSet<u64>,
    pub requests: Vec<Request>,
    pub stream: Stream,
    pub trims: Vec<Trim>,
    pub is_deleted: bool,
    /// Whether it is a copy that has not been finished, or never will be.
    pub is_hidden: bool,
    pub retried_as: Option<String>,
    generation: u64,
    /// The host whose instance made the last claim.
    owner: Option<u64>,
    is_owned: bool,
}

/// Retention has removed the entries before `kept_from`, when the journal ended at `last_seq`.
pub struct Trim {
    pub kept_from: u64,
    pub last_seq: u64,
}

/// A request that has left the host.
pub struct Request {
    pub operation: u64,
    pub key: String,
    pub body: Value,
    /// The `seq` of its attempt's start.
    pub start: u64,
    /// How many entries were on disk as it left, and the time.
    pub journal_length: u64,
    pub at: u64,
}

pub fn decode(last_seq: u64, segment: &[u8]) -> impl Iterator<Item = Value> {
    records(last_seq, segment).unwrap().into_iter().map(|record| {
        let stamp = json!({"seq": record.seq, "at": record.at.millis(), "kind": record.kind_name});
        with(serde_json::from_str(record.fields.get()).unwrap(), stamp)
    })
}

impl Run {
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Value> {
        self.entries.iter().filter(move |entry| entry["kind"] == kind)
    }

    /// Leaves out the entries that a fork or a retry has copied from its source.
    pub fn own<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        let copied = self.entries.iter().rposition(ends_a_copy).unwrap_or(0);
        self.entries[copied..].iter().filter(move |entry| entry["kind"] == kind)
    }

    pub fn kept_from(&self) -> u64 {
        self.trims.iter().map(|trim| trim.kept_from).max().unwrap_or(1)
    }

    /// Whether the store no longer has this entry.
    pub fn has_lost(&self, entry: &Value) -> bool {
        self.is_deleted || entry["seq"].as_u64() < Some(self.kept_from())
    }

    pub fn has_ended(&self) -> bool {
        self.entries.last().is_some_and(is_closing)
    }
}

pub fn ends_a_copy(entry: &Value) -> bool {
    entry["kind"] == "run.forked" || entry["kind"] == "run.retried"
}

pub fn is_closing(entry: &Value) -> bool {
    ["run.completed", "run.failed", "run.cancelled"].iter().any(|&kind| entry["kind"] == kind)
}

impl Ledger {
    pub fn note(&mut self, what: &str, detail: impl Display) {
        *self.seen.entry(what.into()).or_default() += 1;
        self.trace.push(format!("{what} {detail}"));
    }

    pub fn violate(&mut self, invariant: u8, how: impl Display) {
        let violation = format!("invariant {invariant}: {how}");
        self.note("VIOLATION", &violation);
        self.violations.push(violation);
    }

    pub fn ids(&self) -> Vec<String> {
        self.runs.values().filter(|run| !run.is_hidden).map(|run| run.id.clone()).collect()
    }

    pub fn supersede_owners(&mut self) {
        for run in self.runs.values_mut().filter(|run| run.is_owned) {
            (run.generation, run.owner, run.is_owned) = (run.generation + 1, None, false);
        }
    }

    /// Returns the key and the generation of each run that this host is executing.
    pub fn owned_by(&self, host: u64) -> Vec<(RunKey, u64)> {
        let owned = self.runs.iter().filter(|(_, run)| run.is_owned && run.owner == Some(host));
        owned.map(|(&key, run)| (key, run.generation)).collect()
    }

    pub fn commit(&mut self, host: u64, group: &Group, result: &CommitResult, clock: ClockReading) {
        let CommitResult::Committed(ends) = result else { return self.note("conflict", format!("of host {host}")) };
        for (write, &end) in group.iter().zip(ends) {
            match write {
                Write::Run(write) => {
                    self.write(host, write, end);
                    self.follow_throttles(write.run, write.changes.entries() as usize, clock);
                    self.follow_replies(write.run, write.changes.entries() as usize);
                }
                Write::Hide { run, .. } | Write::Purge { run, .. } => {
                    assert!(self.runs[run].is_hidden, "no program's journal is large enough to be deleted in pieces");
                }
                Write::Delete { run, .. } if self.runs[run].is_hidden => {}
                Write::Retried { run, as_id, .. } => {
                    if self.runs.get_mut(run).unwrap().retried_as.replace(as_id.clone()).is_some() {
                        self.violate(20, format!("{} was retried twice", self.runs[run].id));
                    }
                }
                Write::Ticket { ticket, change, .. } => {
                    let what = format!("{change:?}").to_lowercase();
                    self.note(
                        &format!("ticket-{}", what.split([' ', '(']).next().unwrap()),
                        format!("{ticket:?} by host {host}"),
                    );
                }
                Write::Delete { run, generation, .. } => self.delete(host, *run, *generation, end),
                Write::Trim { run, kept_from, .. } => {
                    self.note("trim", format!("{write:?}"));
                    let run = self.runs.get_mut(run).unwrap();
                    run.trims.push(Trim { kept_from: *kept_from, last_seq: run.entries.len() as u64 });
                }
                Write::Lease { task, change } => {
                    self.lease(host, *task, change);
                    self.follow_throttled_lease(*task, change, clock);
                }
                Write::Line(_) | Write::MoveCursor { .. } | Write::FinishChore { .. } | Write::ForgetAsker { .. } => {}
            }
        }
    }

    fn write(&mut self, host: u64, write: &RunWrite, end: u64) {
        let changes = &write.changes;
        let mut run = match &write.expect {
            Expect::Absent(header) => {
                if self.runs.contains_key(&write.run) {
                    self.violate(2, format!("{} has the key of a deleted run", header.id));
                }
                Run { id: header.id.clone(), is_hidden: header.namespace.is_empty(), ..Run::default() }
            }
            Expect::Present { .. } => self.runs.remove(&write.run).unwrap(),
            // The write that gives a run its name also raises its generation.
            Expect::Hidden { id, .. } => {
                Run { id: id.clone(), is_hidden: false, generation: 1, ..self.runs.remove(&write.run).unwrap() }
            }
        };
        let is_stale = matches!(write.expect, Expect::Present { generation, .. } if generation != run.generation);
        if is_stale
            || (write.write_id.is_some() && !changes.claim && !changes.segments.is_empty() && run.owner != Some(host))
        {
            self.violate(7, format!("host {host} wrote to {} after it was superseded", run.id));
        }
        // The write that ends a run raises its generation too.
        let writer = write.write_id.map(|_| run.generation + u64::from(changes.claim && !run.is_owned));
        if changes.claim {
            (run.generation, run.owner) = (run.generation + 1, write.write_id.map(|_| host));
        }
        run.stream.add(run.entries.len() as u64, changes);
        for row in &changes.chunks {
            self.note("chunks", format!("{} {} {}", run.id, row.after, String::from_utf8_lossy(&row.bytes)));
        }
        for segment in &changes.segments {
            for entry in decode(run.entries.len() as u64 + segment.entries, &segment.bytes) {
                self.note(entry["kind"].as_str().unwrap(), format!("{} {entry}", run.id));
                if entry["lapsed"] == true {
                    self.note(&format!("lapse-{}", entry["error"]["code"].as_str().unwrap()), &run.id);
                }
                if entry["kind"] == "hook.created" && entry["once"] == true {
                    self.once_hooks.push(entry["url"].as_str().unwrap().into());
                }
                self.newly_named.extend(handles_in([&entry]));
                run.entries.push(entry);
                run.writers.push(writer);
            }
        }
        if write.write_id.is_some() && matches!(write.expect, Expect::Present { revision: Some(_), .. }) {
            run.up_to_date_at.insert(end);
        }
        if end != run.entries.len() as u64 || run.is_deleted {
            self.violate(2, format!("{} has a gap, or was written to after it was deleted", run.id));
        }
        run.is_owned = changes.state.map_or(run.is_owned, |(_, due)| due == Due::Owned);
        self.note("write", format!("{} by host {host}: {:?}, generation {}", run.id, changes.state, run.generation));
        self.runs.insert(write.run, run);
    }

    fn lease(&mut self, host: u64, task: TaskKey, change: &LeaseChange) {
        let what = match change {
            LeaseChange::Take(_) => {
                if let Err(how) = self.runs[&task.run].may_lease(task.operation, task.attempt) {
                    self.violate(14, how);
                }
                "lease-taken"
            }
            LeaseChange::Renew { .. } => "lease-renewed",
            LeaseChange::Return { .. } => "lease-returned",
        };
        self.note(what, format!("{task:?} by host {host}"));
    }

    fn delete(&mut self, host: u64, key: RunKey, generation: u64, end: u64) {
        let run = self.runs.remove(&key).unwrap();
        if generation != run.generation {
            self.violate(7, format!("host {host} deleted {} on a stale generation", run.id));
        }
        if end != run.entries.len() as u64 || !run.has_ended() {
            self.violate(2, format!("{} has a gap, or was deleted while open", run.id));
        }
        self.note("delete", format!("{} by host {host}: None, generation {}", run.id, run.generation));
        self.runs.insert(key, Run { is_deleted: true, ..run });
    }

    /// `told` has some fields of an entry.
    pub fn acknowledge(&mut self, id: &str, told: &Value) {
        self.note("acknowledged", format!("{id} {told}"));
        let mut entries = self.runs.values().filter(|run| run.id == id).flat_map(|run| &run.entries);
        if !entries.any(|entry| told.as_object().unwrap().iter().all(|(field, value)| entry[field] == *value)) {
            self.violate(1, format!("a caller was told of {told} in {id}, which is not on disk"));
        }
    }

    /// `attempt` is `None` if the host knew of no open attempt of that operation.
    pub fn request(&mut self, id: &str, (operation, key): (u64, &str), attempt: Option<u32>, body: Value, at: u64) {
        self.note("request", format!("{id} {operation} at {at} {body}"));
        let Some(attempt) = attempt else {
            return self.violate(12, format!("a request of operation {operation} left {id} outside its attempt"));
        };
        let run = self.runs.values_mut().filter(|run| run.id == id).min_by_key(|run| run.is_deleted);
        let is_backed = run.is_some_and(|run| {
            let starts = run.own("step.started").filter(|start| start["operation"] == operation);
            let start =
                starts.filter(|start| start["attempt"] == attempt).last().and_then(|start| start["seq"].as_u64());
            // Each body makes one request, so no start backs two.
            let start = start.filter(|&start| run.requests.iter().all(|earlier| earlier.start != start));
            let journal_length = run.entries.len() as u64;
            run.requests.push(Request {
                operation,
                key: key.into(),
                body,
                start: start.unwrap_or(0),
                journal_length,
                at,
            });
            start.is_some()
        });
        if !is_backed {
            self.violate(1, format!("a request of operation {operation} left {id} before its attempt was on disk"));
        }
    }
}
