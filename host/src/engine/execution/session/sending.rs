//! Sends an event or an ask to another run, and creates that run if need be.
//!
//! The event commits together with the sender's own entry, so it is sent exactly once.

use super::{Dependencies, Halt, Owner, Session};
use crate::engine::prepare::{NewRunWrite, PreparedEvents};
use crate::engine::storage::{Checked, WriteLock};
use crate::engine::types::NewRun;
use crate::journal::accept::Acceptance;
use crate::journal::entry::{AskSent, Entry, EventReceived, EventSent, Stamped};
use crate::journal::machine::{Outgoing, Start};
use crate::model::Operation;
use crate::model::ask::{Asker, NewAsker};
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// What an event does to the run that it is for.
enum Receiver {
    New(Box<NewRunWrite>),
    /// The changes are empty if the event repeats a stored one, and nobody waits for its outcome.
    Stored(Box<RunRow>, Box<Changes>),
}

impl Session {
    pub(super) async fn send_event(&self, operation: Operation, name: String, event: Outgoing) -> Result<(), Halt> {
        let sent = EventSent { operation, name, run: event.run.clone(), event_type: event.event_type.clone() };
        self.send(operation, Entry::EventSent(sent), event).await
    }

    pub(super) async fn send_ask(
        &self,
        operation: Operation,
        name: String,
        event: Outgoing,
        deadline: Option<Timestamp>,
    ) -> Result<(), Halt> {
        if self.is_own_id(&event.run) {
            let message = "a run cannot ask itself, since its answer may wait for the code that asks; call that code";
            self.refuse(operation, Failure::permanent(code::DEADLOCK, message));
            return Ok(());
        }
        let idempotency_key = event.idempotency_key.clone().expect("the machine gives every ask a key");
        let sent = AskSent {
            operation,
            name,
            run: event.run.clone(),
            event_type: event.event_type.clone(),
            idempotency_key,
            deadline,
        };
        self.send(operation, Entry::AskSent(sent), event).await
    }

    pub(super) fn is_own_id(&self, id: &str) -> bool {
        id == self.header.id || id == self.header.first_id()
    }

    /// `entry` is the sender's own. After a conflict over a new run's id, the operation stays pending.
    async fn send(&self, operation: Operation, entry: Entry, event: Outgoing) -> Result<(), Halt> {
        let Owner { executor, run, outbox, .. } = &self.owner;
        let Dependencies { storage, telemetry, environment, .. } = self.deps();
        // The receiver is read from the store, so a run that sends to itself must first be there in full.
        if self.is_own_id(&event.run) {
            outbox.sync().await?;
        }
        let asker = matches!(entry, Entry::AskSent(_)).then_some(Asker { run: *run, operation });
        let mut lock: Option<WriteLock> = None;
        if let Ok(row) =
            storage.retry_while_unavailable(|| storage.find_latest(&self.header.namespace, &event.run)).await?
        {
            lock = Some(storage.write_lock(row.key).await);
        }
        while let Some(receiver) = self.check_or_refuse(operation, || self.prepare_receiver(&event, asker)).await? {
            let stamped = Stamped { at: self.time(), entry: entry.clone() };
            let mut changes = Changes::of(&stamped);
            let (header, stored, result) = match receiver {
                Receiver::Stored(_, received) if *received == Changes::default() => {
                    self.with_machine(|machine| machine.record(entry));
                    return Ok(());
                }
                Receiver::Stored(row, received) => {
                    let facts = (received.entries(), received.state.is_some());
                    let result = if row.key == *run {
                        changes.append(*received);
                        Ok(outbox.commit_if(row.revision, changes).await?)
                    } else {
                        outbox.commit_with(changes, vec![row.write_if_unchanged(*received)]).await?
                    };
                    (row.header.clone(), Some((row, facts)), result)
                }
                Receiver::New(new) => {
                    (new.header.clone(), None, outbox.commit_with(changes, vec![new.into_write()]).await?)
                }
            };
            match result {
                Ok(Checked::Committed) => {
                    let counters = telemetry.counters(&header.namespace, &header.handler);
                    if let Some((row, (events, is_due))) = stored {
                        counters.events.inc_by(events);
                        executor.events_committed(&row, is_due);
                    } else {
                        counters.events.inc();
                        counters.started.inc();
                        executor.expect_due(environment.now());
                    }
                    self.with_machine(|machine| machine.deliver(stamped));
                    return Ok(());
                }
                Ok(Checked::Conflict) => {
                    // This fails if the conflict was over this run, which then has another owner.
                    outbox.sync().await?;
                    let Some(lock) = &mut lock else { return Ok(()) };
                    lock.lost_race();
                }
                Err(error) => {
                    let cause = format!("the store refuses an event for the run {:?} ({error})", event.run);
                    self.refuse(operation, Failure::damaged(cause));
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn prepare_receiver(&self, outgoing: &Outgoing, asker: Option<Asker>) -> Result<Receiver, Error> {
        let Dependencies { storage, preparer, environment, .. } = self.deps();
        let event = EventReceived {
            event_type: outgoing.event_type.clone(),
            payload: outgoing.payload.clone(),
            idempotency_key: outgoing.idempotency_key.clone(),
            ask: asker.is_some(),
            sender: Some(self.header.id.clone()),
            ..EventReceived::default()
        };
        let askers = |repeats| Vec::from_iter(asker.map(|asker| NewAsker { repeats, asker, at: environment.now() }));
        let new = outgoing.start.as_deref().map(|start| self.new_receiver(&outgoing.run, start)).transpose()?;
        match (storage.find_latest(&self.header.namespace, &outgoing.run).await, new) {
            (Err(Error { code: Code::RunNotFound, .. }), Some(new)) => {
                let mut write = preparer.prepare_run(&self.header.namespace, &new, None, None).await?;
                write.changes.push(&Stamped { at: write.header.created_at, entry: Entry::EventReceived(event) });
                write.changes.askers = askers(None);
                Ok(Receiver::New(write.into()))
            }
            (found, _) => {
                let row = found?;
                let PreparedEvents { mut decisions, changes } = preparer.prepare_events(&row, &[event]).await?;
                let repeats = if let Acceptance::Repeat(seq) = decisions.remove(0)? { Some(seq) } else { None };
                let changes = Changes { askers: askers(repeats), ..changes.unwrap_or_default() };
                Ok(Receiver::Stored(row.into(), changes.into()))
            }
        }
    }

    fn new_receiver(&self, id: &str, start: &Start) -> Result<NewRun, Error> {
        let Start { handler, input, labels, budget, concurrency_key, concurrency_limit, priority } = start.clone();
        let priority = priority.unwrap_or(0);
        let new =
            NewRun { handler, input, labels, budget, concurrency_key, concurrency_limit, priority, ..self.new_run(id) };
        new.check().map(|()| new)
    }
}
