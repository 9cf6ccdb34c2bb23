//! Rebuilds a run's indexes from its journal, a page at a time, and reports where the stored ones differ.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, RunCreated};
use super::segment::{Record, Unreadable};
use crate::model::facts::{Facts, Usage};
use crate::model::json::Json;
use crate::model::rows::{ChildChange, ChildRow, Due, EventRow, HookRow, RunRow, Status, Wait};
use crate::model::task::{AnswerRow, TaskChange, TaskRow, TaskState};
use crate::model::throttle::{Ticket, TicketChange};
use crate::model::writes::{Changes, Segment};
use crate::model::{Operation, Seq};

pub struct Rebuild {
    /// The changes of all entries so far, without the entries' bytes.
    changes: Changes,
    /// The first entry, with its labels kept up to date.
    created: Option<RunCreated>,
    /// The size of each unread event.
    unread: BTreeMap<Seq, u64>,
    /// The attempt and the queue of each open task.
    tasks: BTreeMap<Operation, (u32, String)>,
    tickets: BTreeSet<Operation>,
    pub state: BTreeMap<String, Json>,
    rules: Option<u32>,
    kept_from: Seq,
    has_ended: bool,
}

impl Rebuild {
    /// `unread` are the unread events before `kept_from`.
    pub fn new(kept_from: Seq, unread: BTreeMap<Seq, u64>) -> Self {
        let changes = Changes { segments: vec![blank(kept_from - 1)], ..Changes::default() };
        Self {
            changes,
            created: None,
            unread,
            tasks: BTreeMap::new(),
            tickets: BTreeSet::new(),
            state: BTreeMap::new(),
            rules: None,
            kept_from,
            has_ended: false,
        }
    }

    /// Applies the next entries, and returns the rows of the events that they received, all marked as unread.
    pub fn take_in(&mut self, records: &[Record]) -> Result<Vec<EventRow>, Unreadable> {
        let mut received = Vec::new();
        for record in records {
            let fault = |cause: &str| Unreadable { seq: record.seq, cause: cause.into() };
            if self.has_ended {
                return Err(fault("it follows the closing entry"));
            }
            if let Some(stored) = record.decode()? {
                if let Entry::EventConsumed(settled) = &stored.stamped.entry {
                    for event in &settled.events {
                        let seq = event.id.parse().map_err(|_| fault("it consumes an event with no number"))?;
                        if self.unread.remove(&seq).is_none() && seq >= self.kept_from {
                            return Err(fault("it consumes an event that is not unread"));
                        }
                    }
                }
                self.changes.push(&stored.stamped);
                self.follow_tasks(&stored.stamped.entry);
                self.follow_tickets(&stored.stamped.entry);
                self.rules = stored.stamped.entry.rules().or(self.rules);
                self.has_ended = stored.stamped.entry.is_closing();
                if let (Entry::LabelSet(label), Some(created)) = (&stored.stamped.entry, &mut self.created) {
                    label.apply_to(&mut created.labels);
                }
                if let Entry::StateSet(set) = &stored.stamped.entry {
                    set.apply_to(&mut self.state);
                } else if let Entry::RunContinued(continued) = stored.stamped.entry {
                    self.state = continued.state;
                } else if let Entry::RunCreated(created) = stored.stamped.entry {
                    self.created = Some(created);
                }
            }
            self.unread.extend(self.changes.received.iter().map(|event| (event.seq, event.bytes)));
            received.append(&mut self.changes.received);
            self.changes.segments = vec![blank(record.seq)];
        }
        self.changes.consumed.clear();
        self.changes.holds.clear();
        self.changes.labels.clear();
        self.changes.state_values.clear();
        self.changes.replies.clear();
        self.changes.waits.retain(|_, wait| wait.is_some());
        Ok(received)
    }

    /// Takes the asks that the entries so far have answered: each event, with the entry of its answer.
    pub fn take_answers(&mut self) -> Vec<(Seq, Seq)> {
        std::mem::take(&mut self.changes.answers)
    }

    fn follow_tasks(&mut self, entry: &Entry) {
        if let Entry::RunForked(_) | Entry::RunRetried(_) = entry {
            self.tasks.clear();
        }
        for change in self.changes.tasks.drain(..) {
            match change {
                TaskChange::Queue(task) => drop(self.tasks.insert(task.operation, (task.attempt, task.queue))),
                TaskChange::Answer { answer, .. }
                    if self.tasks.get(&answer.operation).is_none_or(|(attempt, _)| *attempt != answer.attempt) => {}
                TaskChange::Answer { answer: AnswerRow { operation, .. }, .. } | TaskChange::Close(operation) => {
                    self.tasks.remove(&operation);
                }
                TaskChange::CloseAll => self.tasks.clear(),
                TaskChange::CopyAnswer(_) | TaskChange::Hold | TaskChange::Release => {}
            }
        }
    }

    fn follow_tickets(&mut self, entry: &Entry) {
        if entry.is_closing() || matches!(entry, Entry::RunForked(_) | Entry::RunRetried(_)) {
            self.tickets.clear();
        }
        for change in self.changes.tickets.drain(..) {
            match change {
                TicketChange::Join { operation, .. } => drop(self.tickets.insert(operation)),
                TicketChange::Leave(operation) => drop(self.tickets.remove(&operation)),
                TicketChange::LeaveAll => self.tickets.clear(),
                TicketChange::SetAside | TicketChange::Rejoin => {}
            }
        }
    }

    pub fn has_tickets(&self, tickets: &[Ticket]) -> bool {
        tickets.iter().map(|ticket| &ticket.key.operation).eq(&self.tickets)
    }

    /// Whether these are the run's open tasks, and none is held back without a pause.
    pub fn has_tasks(&self, row: &RunRow, tasks: &[TaskRow]) -> bool {
        let is_paused = row.status == Status::Paused || row.facts.cancel.is_some();
        let rebuilt = self.tasks.iter().map(|(&operation, (attempt, queue))| (operation, *attempt, queue));
        tasks.iter().map(|task| (task.key.operation, task.key.attempt, &task.queue)).eq(rebuilt)
            && (is_paused || tasks.iter().all(|task| task.state != TaskState::Held))
    }

    pub fn unread(&self) -> impl Iterator<Item = Seq> {
        self.unread.keys().copied()
    }

    /// Whether the run's latest rules are those of that edition. The entry that recorded them may have expired.
    pub fn fits_edition(&self, edition: u32) -> bool {
        self.rules.is_none_or(|rules| rules == edition)
    }

    pub fn hooks(&self) -> &[HookRow] {
        if self.has_ended { &[] } else { &self.changes.hooks }
    }

    /// Returns the rows of the run's children, by id. The row of an ended child has the key 0.
    pub fn children(&self) -> BTreeMap<&str, ChildRow> {
        let rows = self.changes.children.iter().filter_map(|change| match change {
            ChildChange::Started { id, key, .. } => Some((id, *key, None)),
            ChildChange::Ended { id, seq, at } => Some((id, 0, Some((*seq, *at)))),
            ChildChange::Cancel { .. } | ChildChange::CancelAll | ChildChange::Adopt(_) => None,
        });
        rows.map(|(id, key, ended)| (&**id, ChildRow { id: id.clone(), key, ended })).collect()
    }

    /// Names the parts of the row and its waits that disagree with the journal.
    pub fn differences(&self, row: &RunRow, waits: &[Wait]) -> Vec<&'static str> {
        let Changes { state, error, version, replay_from, slot, usage, .. } = &self.changes;
        let is_whole = self.kept_from == 1;
        let is_status_right = match state.map(|(status, _)| status) {
            Some(status) if status.has_ended() => row.status == status && row.error == *error,
            // A cancel takes a run out of `paused` or `blocked` with no entry that says so, and the entry that set the
            // status may have expired.
            _ if row.facts.cancel.is_some() || !is_whole => !row.status.has_ended(),
            Some(status @ (Status::Paused | Status::Blocked)) => row.status == status,
            _ => matches!(row.status, Status::Pending | Status::Running | Status::Waiting),
        };
        let version = version.or(self.created.as_ref().map(|created| created.version));
        let is_start_kept = row.replay_from >= self.kept_from;
        let mut checks = vec![
            ("status", is_status_right),
            ("due time", will_be_claimed(row, waits)),
            ("version", version.is_none_or(|version| version == row.header.version)),
            ("start of replay", !is_start_kept || replay_from.unwrap_or(1) == row.replay_from),
            ("waits", self.changes.waits.values().flatten().eq(waits)),
            (
                "mailbox size",
                (row.unread_events, row.unread_bytes) == (self.unread.len() as u64, self.unread.values().sum()),
            ),
        ];
        // These depend on all entries, so they cannot be checked once some have expired.
        if is_whole {
            let header = self.created.as_ref().map(|created| (&created.handler, &created.labels));
            checks.extend([
                ("handler or labels", header == Some((&row.header.handler, &row.header.labels))),
                (
                    "facts",
                    self.facts().is_some_and(|facts| facts == Facts { deaths: 0, streamed: None, ..row.facts.clone() }),
                ),
                ("usage", is_near(usage, &row.usage)),
                ("slot", *slot == row.slot),
            ]);
        }
        checks.into_iter().filter_map(|(part, is_right)| (!is_right).then_some(part)).collect()
    }

    fn facts(&self) -> Option<Facts> {
        let set: BTreeMap<_, _> = self.changes.facts.iter().filter(|(_, value)| value.is_some()).collect();
        serde_json::from_str(Json::of(&set).as_str()).ok()
    }
}

fn will_be_claimed(row: &RunRow, waits: &[Wait]) -> bool {
    match (row.status, row.due) {
        (Status::Waiting, Due::Never) => waits.iter().all(|wait| wait.deadline.is_none()),
        (Status::Pending, Due::Never) => row.is_queued() && !row.joins_queue_later,
        (Status::Running, due) => due != Due::Never,
        _ => true,
    }
}

/// Returns a placeholder for that many entries, so that later entries get the right sequence numbers.
fn blank(entries: u64) -> Segment {
    Segment { entries, bytes: Vec::new() }
}

/// The last digits of a sum depend on how its terms were grouped into commits.
fn is_near(left: &Usage, right: &Usage) -> bool {
    left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(l, r)| (l - r).abs() <= l.abs() * 1e-9)
}
