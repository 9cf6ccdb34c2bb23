//! The statements that create a run, or append to its journal and update its indexes.

use super::{Plan, asks, holds, tasks, tickets};
use crate::model::rows::{ChildChange, Due, EventRow, HookRow, HostNumber, RunHeader, Status};
use crate::model::task::TaskChange;
use crate::model::writes::{Changes, Expect, QueuePlace, RunWrite};
use crate::store::rules::statement;
use crate::store::statement::value::Relative::{Entry, Place};
use crate::store::statement::value::Value;

impl<'a> Plan<'a> {
    pub(super) fn write_run(&mut self, write: &'a RunWrite) {
        let &RunWrite { run, ref changes, .. } = write;
        let mut entries = 0;
        for segment in &changes.segments {
            entries += segment.entries;
            self.add(statement!(ADD_SEGMENT, run, Entry(entries), &segment.bytes[..]));
        }
        match &write.expect {
            Expect::Absent(header) => self.insert_run(write, header, entries),
            Expect::Present { revision, .. } => self.update_run(write, revision.is_some(), entries),
            Expect::Hidden { namespace, id, .. } => {
                self.add(statement!(RENAME_RUN, run, namespace, id));
                self.update_run(write, false, entries);
            }
        }
        self.change_waits(write);
        self.change_links(write);
        self.statements.extend(holds::hold(run, changes));
        self.change_tasks(write);
        for change in &changes.tickets {
            self.statements.extend(tickets::change_tickets(run, change, changes.at));
        }
        if let Some(seq) = changes.replay_from {
            self.add(statement!(SET_REPLAY_FROM, run, Entry(seq)));
        }
        for (&name, value) in &changes.facts {
            match value {
                Some(value) => self.add(statement!(SET_FACT, run, name, value.as_str())),
                None => self.add(statement!(UNSET_FACT, run, name)),
            }
        }
        for (name, value) in &changes.labels {
            match value {
                Some(value) => self.add(statement!(SET_LABEL, run, name, value)),
                None => self.add(statement!(UNSET_LABEL, run, name)),
            }
        }
        for (key, value) in &changes.state_values {
            match value {
                Some(value) => self.add(statement!(SET_STATE_VALUE, run, key, value.as_str().as_bytes())),
                None => self.add(statement!(UNSET_STATE_VALUE, run, key)),
            }
        }
        for row in &changes.chunks {
            self.add(statement!(ADD_CHUNKS, run, Place(row.after, row.count), &row.bytes[..]));
        }
        for (metric, &amount) in &changes.usage {
            self.add(statement!(ADD_USAGE, run, metric, amount));
        }
        let is_news = !changes.is_all_copied() && !changes.is_only_chunks();
        for relay in self.relays.iter().filter(|relay| is_news && (relay.every_change || changes.publishes)) {
            self.add(statement!(ADD_TO_BACKLOG, &relay.name, run, Entry(changes.copied)));
        }
        for event in &changes.received {
            assert!((1..=entries).contains(&event.seq), "an event's number must count from the start of its write");
            let seq = Entry(event.seq);
            let EventRow { event_type, bytes, accepted_at, key, wait, is_ask, .. } = event;
            self.add(statement!(ADD_EVENT, run, seq, event_type, *bytes, *accepted_at, key.as_ref(), *wait, *is_ask));
        }
        for &seq in &changes.consumed {
            self.add(statement!(CONSUME_EVENT, run, seq));
        }
        self.statements.extend(asks::change_asks(write));
    }

    /// Returns this host if the write is an owner's claim. An outsider's claim has no write id, and leaves the run's
    /// host as it is.
    fn claimant(&self, write: &RunWrite) -> Option<HostNumber> {
        (write.changes.claim && write.write_id.is_some()).then_some(self.host)
    }

    fn insert_run(&mut self, write: &'a RunWrite, header: &'a RunHeader, entries: u64) {
        let run = write.run;
        let changes = &write.changes;
        let (status, due) = changes.state.unwrap_or((Status::Pending, Due::Never));
        let (unread_events, unread_bytes) = growth_of_mailbox(changes);
        let error = changes.error.as_ref();
        let parent = header.parent.as_ref();
        let concurrency = header.concurrency.as_ref();
        self.add(statement!(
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
            Entry(entries),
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
            self.add(statement!(ADD_LABEL, run, name, value));
        }
    }

    /// The state is set by a statement of its own, because an update that names an indexed column rewrites that index.
    fn update_run(&mut self, write: &'a RunWrite, raises_revision: bool, entries: u64) {
        let run = write.run;
        let changes = &write.changes;
        let host = self.claimant(write);
        let (events, bytes) = growth_of_mailbox(changes);
        self.add(statement!(
            ADVANCE_RUN,
            run,
            changes.claim,
            raises_revision,
            write.write_id,
            Entry(entries),
            changes.at,
            events,
            bytes,
            host
        ));
        if let Some(version) = changes.version {
            self.add(statement!(SET_VERSION, run, version));
        }
        if let Some(slot) = changes.slot {
            self.add(statement!(SET_SLOT, run, slot));
        }
        if let Some(place) = changes.place {
            self.add(statement!(SET_PLACE, run, place));
        }
        let Some((status, due)) = changes.state else { return };
        if status.has_ended() {
            self.add(statement!(SET_ENDED, run));
            self.add(statement!(END_HOOKS, run));
        }
        let error = changes.error.as_ref();
        self.add(statement!(
            SET_STATUS,
            run,
            status.as_str(),
            due,
            error.map(|error| &error.code),
            error.map(Value::encoded)
        ));
    }

    fn change_waits(&mut self, &RunWrite { run, ref expect, ref changes, .. }: &'a RunWrite) {
        if changes.close_waits && !matches!(expect, Expect::Absent(_)) {
            self.add(statement!(CLOSE_WAITS, run));
        }
        for (&operation, wait) in &changes.waits {
            let Some(wait) = wait else {
                self.add(statement!(CLOSE_WAIT, run, operation));
                continue;
            };
            let awaited = wait.event_type.as_ref().or(wait.child.as_ref());
            let prompt = wait.prompt.as_ref().map(Value::encoded);
            self.add(statement!(
                OPEN_WAIT,
                run,
                operation,
                wait.kind.as_str(),
                &wait.name,
                awaited,
                wait.deadline,
                prompt
            ));
        }
    }

    fn change_tasks(&mut self, RunWrite { run, expect, changes, .. }: &'a RunWrite) {
        // A new run has nothing to close until it has queued a task.
        let is_new = expect.new_header().is_some();
        let needed = changes
            .tasks
            .iter()
            .skip_while(|change| is_new && matches!(change, TaskChange::Close(_) | TaskChange::CloseAll));
        self.statements.extend(needed.map(|change| tasks::change_task(*run, change)));
    }

    /// Changes children, hooks and chores. A short run that is created and ended in one write needs no statement here.
    fn change_links(&mut self, &RunWrite { run, ref expect, ref changes, .. }: &'a RunWrite) {
        let new = expect.new_header();
        for change in &changes.children {
            if let &ChildChange::Adopt(child) = change {
                self.add(statement!(ADOPT_CHILD, child, run));
            }
            self.add(match change {
                &ChildChange::Adopt(child) => statement!(FOLLOW_UP, child, changes.at),
                ChildChange::Started { id, key, detached } => {
                    statement!(PUT_CHILD, run, id, *key, *detached, Value::Null, Value::Null)
                }
                ChildChange::Ended { id, seq, at } => statement!(PUT_CHILD, run, id, 0u64, false, Entry(*seq), *at),
                ChildChange::Cancel { id } => statement!(CANCEL_CHILD, run, id, changes.at),
                ChildChange::CancelAll if new.is_some() => continue,
                ChildChange::CancelAll => statement!(CANCEL_CHILDREN, run, changes.at),
            });
        }
        let has_ended = changes.state.is_some_and(|(status, _)| status.has_ended());
        for hook in changes.hooks.iter().filter(|hook| hook.once || !has_ended) {
            let HookRow { digest, operation, event_type, key_header, once, is_closed } = hook;
            self.add(statement!(
                ADD_HOOK,
                &digest[..],
                run,
                *operation,
                event_type,
                key_header.as_ref(),
                *once,
                *is_closed
            ));
        }
        for &operation in &changes.closed_hooks {
            self.add(statement!(CLOSE_HOOK, run, operation));
        }
        if changes.follow_up && new.is_none_or(|header| header.concurrency.is_some()) {
            self.add(statement!(FOLLOW_UP, run, changes.at));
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
