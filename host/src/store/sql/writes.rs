//! Turns a [`Write`] into statements: those that check it, and those that apply it.

use super::value::Value;
use super::{Statement, ask_writes, hold_writes, relay_writes, sql, task_writes, ticket_writes};
use crate::model::Seq;
use crate::model::relay::RelayRow;
use crate::model::rows::{ChildChange, Due, EventRow, HIDDEN, HookRow, HostNumber, RunHeader, RunKey, Status};
use crate::model::stream::Place;
use crate::model::task::{LeaseChange, TaskChange};
use crate::model::writes::{Changes, Expect, QueuePlace, RunWrite, Write};
use crate::store::{CommitResult, Group};

/// The queries that check what a write expects. Every check comes before any change, so a conflict has nothing to undo.
pub struct Checks<'a> {
    /// None of these queries may return a row.
    pub absent: Vec<Statement<'a>>,
    /// This query must return a row, which holds the end of the run's journal.
    pub present: Option<Statement<'a>>,
}

pub fn checks(write: &Write) -> Checks<'_> {
    match write {
        Write::Run(write) => run_checks(write),
        Write::Delete { run, generation, revision, .. }
        | Write::Hide { run, generation, revision }
        | Write::Retried { run, generation, revision, .. } => {
            Checks { absent: Vec::new(), present: Some(sql!(CHECK_RUN, *run, *generation, *revision)) }
        }
        Write::Lease { task, change } => {
            Checks { absent: Vec::new(), present: Some(task_writes::check_lease(*task, change)) }
        }
        &Write::Ticket { ticket, change, .. } => {
            Checks { absent: Vec::new(), present: Some(ticket_writes::check_move(ticket, change)) }
        }
        Write::Line(write) => ticket_writes::check_line(write),
        Write::Purge { .. }
        | Write::Trim { .. }
        | Write::MoveCursor { .. }
        | Write::FinishChore { .. }
        | Write::ForgetAsker { .. } => Checks { absent: Vec::new(), present: None },
    }
}

fn run_checks(RunWrite { run, expect, changes, .. }: &RunWrite) -> Checks<'_> {
    let header = expect.new_header();
    let key = header.and_then(|header| Some(&header.concurrency.as_ref()?.key));
    let slot = changes.slot.map(|slot| sql!(SLOT_TAKEN, *run, slot, header.map(|header| &header.namespace), key));
    let (id, present) = match expect {
        Expect::Absent(header) => (Some(sql!(RUN_TAKEN, *run, &header.namespace, &header.id)), None),
        Expect::Present { generation, revision } => (None, Some(sql!(CHECK_RUN, *run, *generation, *revision))),
        Expect::Hidden { generation, namespace, id } => {
            (Some(sql!(ID_TAKEN, namespace, id)), Some(sql!(CHECK_RUN, *run, *generation, Value::Null)))
        }
    };
    Checks { absent: slot.into_iter().chain(id).collect(), present }
}

/// Collects the statements that apply writes which have passed their checks.
pub struct Plan<'a> {
    pub statements: Vec<Statement<'a>>,
    pub relays: &'a [RelayRow],
    pub host: HostNumber,
}

impl<'a> Plan<'a> {
    /// Adds the statements of one group. `ends` has the end of each run's journal, or is `None` if a check has failed.
    pub fn apply_group(&mut self, group: &'a Group, ends: Option<Vec<Seq>>) -> CommitResult {
        let Some(ends) = ends else { return CommitResult::Conflict };
        assert_eq!(ends.len(), group.len(), "each write needs the end of its journal");
        CommitResult::Committed(group.iter().zip(ends).map(|(write, end)| self.apply(write, end)).collect())
    }

    /// `end` is the end of the run's journal before the write. Returns the end after it.
    fn apply(&mut self, write: &'a Write, end: Seq) -> Seq {
        match write {
            Write::Run(write) => return self.write_run(write, end),
            Write::Delete { run, at, .. } => {
                self.statements.extend(hold_writes::release(*run, None, *at));
                self.delete(*run);
            }
            Write::Hide { run, .. } => self.add(sql!(RENAME_RUN, *run, HIDDEN, Value::Text(run.to_string().into()))),
            Write::Purge { run, to, at } => {
                self.statements.extend([
                    sql!(PURGE_JOURNAL, *run, *to),
                    sql!(DELETE_CHUNKS, *run, Place::of_entry(to + 1).0),
                    sql!(PURGE_EVENTS, *run, *to),
                    sql!(PURGE_CHILDREN, *run, *to),
                    sql!(PURGE_TASKS, *run, *to),
                ]);
                self.statements.extend(hold_writes::release(*run, Some(*to), *at));
            }
            Write::Trim { run, kept_from, returned, at } => {
                self.trim(*run, *kept_from, returned);
                self.statements.extend(hold_writes::release_expired(*run, *kept_from, *at));
            }
            Write::MoveCursor { run, cursor } => self.statements.extend(relay_writes::move_cursor(*run, cursor)),
            Write::FinishChore { id, .. } => self.add(sql!(DELETE_CHORE, *id)),
            &Write::ForgetAsker { run, event, asker } => {
                self.add(sql!(FORGET_ASKER, run, event, asker.run, asker.operation));
            }
            Write::Lease { task, change } => {
                self.add(task_writes::change_lease(*task, change));
                if let LeaseChange::Return { .. } = change {
                    self.statements.extend(ticket_writes::return_ticket(task.run, task.operation));
                }
            }
            &Write::Ticket { ticket, change, at } => {
                self.statements.extend(ticket_writes::make_move(ticket, change, at))
            }
            Write::Line(write) => self.add(ticket_writes::change_line(write)),
            Write::Retried { run, as_id, .. } => self.add(sql!(SET_RETRIED, *run, as_id)),
        }
        end
    }

    fn write_run(&mut self, write: &'a RunWrite, end: Seq) -> Seq {
        let &RunWrite { run, ref changes, .. } = write;
        let mut last_seq = end;
        for segment in &changes.segments {
            last_seq += segment.entries;
            self.add(sql!(ADD_SEGMENT, run, last_seq, &segment.bytes[..]));
        }
        match &write.expect {
            Expect::Absent(header) => self.insert_run(write, header, last_seq),
            Expect::Present { revision, .. } => self.update_run(write, revision.is_some(), last_seq),
            Expect::Hidden { namespace, id, .. } => {
                self.add(sql!(RENAME_RUN, run, namespace, id));
                self.update_run(write, false, last_seq);
            }
        }
        self.change_waits(write);
        self.change_links(write, end);
        self.statements.extend(hold_writes::hold(run, end, changes));
        self.change_tasks(write, end);
        for change in &changes.tickets {
            self.statements.extend(ticket_writes::change_tickets(run, change, changes.at));
        }
        if let Some(seq) = changes.replay_from {
            self.add(sql!(SET_REPLAY_FROM, run, end + seq));
        }
        for (&name, value) in &changes.facts {
            match value {
                Some(value) => self.add(sql!(SET_FACT, run, name, value.as_str())),
                None => self.add(sql!(UNSET_FACT, run, name)),
            }
        }
        for (name, value) in &changes.labels {
            match value {
                Some(value) => self.add(sql!(SET_LABEL, run, name, value)),
                None => self.add(sql!(UNSET_LABEL, run, name)),
            }
        }
        for (key, value) in &changes.state_values {
            match value {
                Some(value) => self.add(sql!(SET_STATE_VALUE, run, key, value.as_str().as_bytes())),
                None => self.add(sql!(UNSET_STATE_VALUE, run, key)),
            }
        }
        for row in &changes.chunks {
            self.add(sql!(ADD_CHUNKS, run, Place::new(end + row.after, row.count).0, &row.bytes[..]));
        }
        for (metric, &amount) in &changes.usage {
            self.add(sql!(ADD_USAGE, run, metric, amount));
        }
        let is_news = !changes.is_all_copied() && !changes.is_only_chunks();
        for relay in self.relays.iter().filter(|relay| is_news && (relay.every_change || changes.publishes)) {
            self.add(sql!(ADD_TO_BACKLOG, &relay.name, run, end + changes.copied));
        }
        for event in &changes.received {
            assert!(
                (1..=last_seq - end).contains(&event.seq),
                "an event's number must count from the start of its write"
            );
            let seq = end + event.seq;
            let EventRow { event_type, bytes, accepted_at, key, wait, is_ask, .. } = event;
            self.add(sql!(ADD_EVENT, run, seq, event_type, *bytes, *accepted_at, key.as_ref(), *wait, *is_ask));
        }
        for &seq in &changes.consumed {
            self.add(sql!(CONSUME_EVENT, run, seq));
        }
        self.statements.extend(ask_writes::change_asks(write, end));
        last_seq
    }

    fn add(&mut self, statement: Statement<'a>) {
        self.statements.push(statement);
    }

    fn delete(&mut self, run: RunKey) {
        self.statements.extend(relay_writes::forget(self.relays, run, None));
        self.statements.extend([
            sql!(DELETE_JOURNAL, run),
            sql!(DELETE_EVENTS, run),
            sql!(DELETE_CHUNKS, run, Place::of_entry(Seq::MAX).0),
            sql!(DELETE_STATE_VALUES, run),
            sql!(DELETE_ASKERS, run),
            sql!(DELETE_HOOKS, run),
            sql!(DELETE_LABELS, run),
            sql!(DELETE_FACTS, run),
            sql!(DELETE_USAGE, run),
            sql!(DELETE_CHILDREN, run),
            sql!(DELETE_TASKS, run),
            sql!(CLOSE_WAITS, run),
            sql!(DELETE_RUN, run),
        ]);
    }

    fn trim(&mut self, run: RunKey, kept_from: Seq, returned: &'a [(String, Seq)]) {
        for (id, seq) in returned {
            self.add(sql!(TRIM_CHILD, run, id, *seq));
        }
        self.add(sql!(SET_KEPT_FROM, run, kept_from));
        self.statements.extend(relay_writes::forget(self.relays, run, Some(kept_from)));
        self.add(sql!(PURGE_TASKS, run, kept_from - 1));
        self.add(sql!(PURGE_UNANSWERED_TASKS, run));
        self.add(sql!(DELETE_CHUNKS, run, Place::of_entry(kept_from).0));
        self.add(sql!(TRIM_EVENTS, run, kept_from));
        self.add(sql!(TRIM_JOURNAL, run, kept_from));
    }

    /// Returns this host if the write is an owner's claim. An outsider's claim has no write id, and leaves the run's
    /// host as it is.
    fn claimant(&self, write: &RunWrite) -> Option<HostNumber> {
        (write.changes.claim && write.write_id.is_some()).then_some(self.host)
    }

    fn insert_run(&mut self, write: &'a RunWrite, header: &'a RunHeader, last_seq: Seq) {
        let run = write.run;
        let changes = &write.changes;
        let (status, due) = changes.state.unwrap_or((Status::Pending, Due::Never));
        let (unread_events, unread_bytes) = growth_of_mailbox(changes);
        let error = changes.error.as_ref();
        let parent = header.parent.as_ref();
        let concurrency = header.concurrency.as_ref();
        self.add(sql!(
            ADD_RUN,
            run,
            &header.namespace,
            &header.id,
            &header.handler,
            changes.version.unwrap_or(header.version),
            status.as_str(),
            due,
            changes.claim,
            write.write_id.unwrap_or(0),
            last_seq,
            header.created_at,
            changes.at,
            unread_events,
            unread_bytes,
            error.map(|error| &error.code),
            error.map(Value::encoded),
            status.has_ended(),
            parent.map(|parent| parent.key),
            parent.map(|parent| &parent.id),
            parent.map(|parent| parent.depth),
            concurrency.map(|concurrency| &concurrency.key),
            concurrency.map(|concurrency| concurrency.limit),
            changes.slot,
            self.claimant(write).unwrap_or(0),
            header.priority,
            header.start_at,
            changes.place,
            header.retry.as_ref().map(|retry| &retry.source),
            header.retry.as_ref().map(|retry| &retry.first_id)
        ));
        for (name, value) in &header.labels {
            self.add(sql!(ADD_LABEL, run, name, value));
        }
    }

    /// The state is set by a statement of its own, because an update that names an indexed column rewrites that index.
    fn update_run(&mut self, write: &'a RunWrite, raises_revision: bool, last_seq: Seq) {
        let run = write.run;
        let changes = &write.changes;
        let host = self.claimant(write);
        let (events, bytes) = growth_of_mailbox(changes);
        self.add(sql!(
            ADVANCE_RUN,
            run,
            changes.claim,
            raises_revision,
            write.write_id,
            last_seq,
            changes.at,
            events,
            bytes,
            host
        ));
        if let Some(version) = changes.version {
            self.add(sql!(SET_VERSION, run, version));
        }
        if let Some(slot) = changes.slot {
            self.add(sql!(SET_SLOT, run, slot));
        }
        if let Some(place) = changes.place {
            self.add(sql!(SET_PLACE, run, place));
        }
        let Some((status, due)) = changes.state else { return };
        if status.has_ended() {
            self.add(sql!(SET_ENDED, run));
            self.add(sql!(END_HOOKS, run));
        }
        let error = changes.error.as_ref();
        self.add(sql!(SET_STATE, run, status.as_str(), due, error.map(|error| &error.code), error.map(Value::encoded)));
    }

    fn change_waits(&mut self, &RunWrite { run, ref expect, ref changes, .. }: &'a RunWrite) {
        if changes.close_waits && !matches!(expect, Expect::Absent(_)) {
            self.add(sql!(CLOSE_WAITS, run));
        }
        for (&operation, wait) in &changes.waits {
            let Some(wait) = wait else {
                self.add(sql!(CLOSE_WAIT, run, operation));
                continue;
            };
            let awaited = wait.event_type.as_ref().or(wait.child.as_ref());
            let prompt = wait.prompt.as_ref().map(Value::encoded);
            self.add(sql!(OPEN_WAIT, run, operation, wait.kind.as_str(), &wait.name, awaited, wait.deadline, prompt));
        }
    }

    fn change_tasks(&mut self, RunWrite { run, expect, changes, .. }: &'a RunWrite, end: Seq) {
        // A new run has nothing to close until it has queued a task.
        let is_new = expect.new_header().is_some();
        let needed = changes
            .tasks
            .iter()
            .skip_while(|change| is_new && matches!(change, TaskChange::Close(_) | TaskChange::CloseAll));
        self.statements.extend(needed.map(|change| task_writes::change_task(*run, end, change)));
    }

    /// Changes children, hooks and chores. A short run that is created and ended in one write needs no statement here.
    fn change_links(&mut self, &RunWrite { run, ref expect, ref changes, .. }: &'a RunWrite, end: Seq) {
        let new = expect.new_header();
        for change in &changes.children {
            if let &ChildChange::Adopt(child) = change {
                self.add(sql!(ADOPT_CHILD, child, run));
            }
            self.add(match change {
                &ChildChange::Adopt(child) => sql!(FOLLOW_UP, child, changes.at),
                ChildChange::Started { id, key, detached } => {
                    sql!(PUT_CHILD, run, id, *key, *detached, Value::Null, Value::Null)
                }
                ChildChange::Ended { id, seq, at } => sql!(PUT_CHILD, run, id, 0u64, false, end + seq, *at),
                ChildChange::Cancel { id } => sql!(CANCEL_CHILD, run, id, changes.at),
                ChildChange::CancelAll if new.is_some() => continue,
                ChildChange::CancelAll => sql!(CANCEL_CHILDREN, run, changes.at),
            });
        }
        let has_ended = changes.state.is_some_and(|(status, _)| status.has_ended());
        for hook in changes.hooks.iter().filter(|hook| hook.once || !has_ended) {
            let HookRow { digest, operation, event_type, key_header, once, is_closed } = hook;
            self.add(sql!(ADD_HOOK, &digest[..], run, *operation, event_type, key_header.as_ref(), *once, *is_closed));
        }
        for &operation in &changes.closed_hooks {
            self.add(sql!(CLOSE_HOOK, run, operation));
        }
        if changes.follow_up && new.is_none_or(|header| header.concurrency.is_some()) {
            self.add(sql!(FOLLOW_UP, run, changes.at));
        }
    }
}

impl From<QueuePlace> for Value<'_> {
    fn from(place: QueuePlace) -> Self {
        if let QueuePlace::As(key) = place { key.into() } else { Self::Int(0) }
    }
}

fn growth_of_mailbox(changes: &Changes) -> (i64, i64) {
    let received_bytes: u64 = changes.received.iter().map(|event| event.bytes).sum();
    (
        changes.received.len() as i64 - changes.consumed.len() as i64,
        received_bytes as i64 - changes.consumed_bytes as i64,
    )
}
