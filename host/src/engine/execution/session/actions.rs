//! Performs actions: the operations that start, await or cancel a child, send an event, or create a hook.
//!
//! An action takes effect exactly once, because its write to another run commits together with its own entry.

use std::collections::HashSet;

use super::{Dependencies, Halt, Owner, Session};
use crate::engine::prepare::{NewRunWrite, PreparedEvents};
use crate::engine::storage::Checked;
use crate::engine::types::NewRun;
use crate::journal::entry::{Addressed, ChildStarted, Entry, EventReceived, EventSent, HookCreated, Stamped};
use crate::journal::family;
use crate::journal::machine::{Action, NewChild, PendingAction};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::rows::{ChildRow, Parent, RunHeader};
use crate::model::writes::Changes;
use crate::store;

impl Session {
    /// An action that meets a conflict stays pending, and the machine asks for it again.
    pub(super) async fn perform(&self, actions: Vec<PendingAction>) -> Result<(), Halt> {
        let mut children = Vec::new();
        for PendingAction { operation, name, action } in actions {
            match action {
                Action::StartChild(child) => children.push((operation, name, child)),
                Action::FindChild { run } => {
                    if let Some(child) = self.find_child(operation, &run).await? {
                        match self.deps().storage.retry(|| self.check_await(&child)).await? {
                            Ok(()) => self.with_machine(|machine| machine.await_child(operation, &child)),
                            Err(deadlock) => self.refuse(operation, deadlock),
                        }
                    }
                }
                Action::CancelChild { run } => {
                    if self.find_child(operation, &run).await?.is_some() {
                        self.with_machine(|machine| {
                            machine.record(Entry::CancelSent(Addressed { operation, name, run }))
                        });
                    }
                }
                Action::Send { run, event_type, payload } => {
                    let sender = Some(self.header.id.clone());
                    let event =
                        EventReceived { event_type: event_type.clone(), payload, sender, ..EventReceived::default() };
                    self.send_event(EventSent { operation, name, run, event_type }, event).await?;
                }
                Action::CreateHook { event_type, key_header } => {
                    let hook_token: [u8; 24] = self.deps().environment.random(("hook", &self.header.id, operation));
                    let url = format!("{}/hooks/{}", self.owner.executor.public_url, hex::encode(hook_token));
                    let hook = HookCreated { operation, name, event_type, url, key_header };
                    self.with_machine(|machine| machine.record(Entry::HookCreated(hook)));
                }
            }
        }
        if children.is_empty() { Ok(()) } else { self.start_children(children).await }
    }

    /// Returns the result of `check`. If `check` fails, this refuses the operation with that error and returns `None`.
    /// A storage error refuses nothing, and is retried.
    async fn check_or_refuse<T, F: Future<Output = Result<T, Error>>>(
        &self,
        operation: Operation,
        check: impl Fn() -> F,
    ) -> Result<Option<T>, Halt> {
        match self.deps().storage.retry_while_unavailable(check).await? {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.refuse(operation, error.into());
                Ok(None)
            }
        }
    }

    fn refuse(&self, operation: Operation, failure: Failure) {
        self.with_machine(|machine| machine.refuse(operation, failure));
    }

    async fn find_child(&self, operation: Operation, id: &str) -> Result<Option<ChildRow>, Halt> {
        let not_a_child = || {
            let message = format!(
                "{id:?} is not a child of this run, or was awaited and has expired; give an id that starting one gave"
            );
            Error::new(Code::RunNotFound, message)
        };
        let find = || async { self.deps().storage.reader().child(self.owner.run, id).await?.ok_or_else(not_a_child) };
        self.check_or_refuse(operation, find).await
    }

    /// A detached child may be queued for a key that its own ancestors fill. An await of that child would never end.
    async fn check_await(&self, child: &ChildRow) -> store::Result<Result<(), Failure>> {
        let may_hold_a_key = self.header.concurrency.is_some() || self.header.parent.is_some();
        if may_hold_a_key
            && child.ended.is_none()
            && let Some(row) = self.deps().storage.reader().run(child.key).await?
            && row.is_queued()
            && !row.status.has_ended()
        {
            return Ok(family::check_key(&row.header, &self.open_ancestors().await?));
        }
        Ok(Ok(()))
    }

    async fn start_children(&self, children: Vec<(Operation, String, NewChild)>) -> Result<(), Halt> {
        let Dependencies { storage, environment, telemetry, .. } = self.deps();
        let has_key = children.iter().any(|(.., child)| child.concurrency_key.is_some());
        let ancestors = if has_key { storage.retry(|| self.open_ancestors()).await? } else { Vec::new() };
        let mut entries = Vec::new();
        let mut writes = Vec::new();
        let mut ids = HashSet::new();
        for (operation, name, child) in children {
            let id = child.id.clone().unwrap_or_else(|| self.with_machine(|machine| machine.child_id(operation)));
            // A second child with the same id stays pending. It is refused in the next round, when the first exists.
            if !ids.insert(id.clone()) {
                continue;
            }
            let Some(new) = self.check_or_refuse(operation, || self.prepare_child(&id, &child)).await? else {
                continue;
            };
            if let Err(failure) = family::check_child(&new.header, child.detached, &ancestors) {
                self.refuse(operation, failure);
                continue;
            }
            let NewChild { handler, detached, .. } = child;
            entries.push(Entry::ChildStarted(ChildStarted {
                operation,
                name,
                run: id,
                key: new.run,
                handler,
                detached,
            }));
            writes.push(new.into_write());
        }
        let entries: Vec<_> = entries.into_iter().map(|entry| Stamped { at: self.time(), entry }).collect();
        let mut changes = Changes::default();
        for entry in &entries {
            changes.push(entry);
        }
        if !writes.is_empty()
            && self.owner.outbox.commit_with(changes, writes).await?.map_err(Halt::damaged)? == Checked::Committed
        {
            self.owner.executor.expect_due(environment.now());
            for stamped in entries {
                if let Entry::ChildStarted(child) = &stamped.entry {
                    telemetry.counters(&self.header.namespace, &child.handler).started.inc();
                }
                self.with_machine(|machine| machine.deliver(stamped));
            }
        }
        Ok(())
    }

    async fn prepare_child(&self, id: &str, child: &NewChild) -> Result<NewRunWrite, Error> {
        let Dependencies { storage, preparer, .. } = self.deps();
        let NewChild { handler, input, labels, budget, concurrency_key, concurrency_limit, .. } = child.clone();
        let new = NewRun {
            handler,
            input,
            id: Some(id.into()),
            labels,
            budget,
            concurrency_key,
            concurrency_limit,
            priority: child.priority.unwrap_or(self.header.priority),
            traceparent: self.telemetry.span().map(|span| span.to_string()),
            tracestate: self.telemetry.span().and_then(|span| span.tracestate()),
            ..NewRun::default()
        };
        new.check()?;
        let parent = (self.owner.run, &*self.header);
        let write = preparer.prepare_run(&self.header.namespace, &new, Some(parent), None).await?;
        if storage.reader().find_run(&self.header.namespace, id).await?.is_some() {
            return Err(Error::new(
                Code::RunConflict,
                format!("the run {id:?} exists; give the child another id, or none"),
            ));
        }
        Ok(write)
    }

    /// Returns this run and its ancestors that have not ended, nearest first.
    async fn open_ancestors(&self) -> store::Result<Vec<RunHeader>> {
        let mut headers = vec![RunHeader::clone(&self.header)];
        let mut parent = self.header.parent.clone();
        while let Some(Parent { key, .. }) = parent
            && let Some(row) = self.deps().storage.reader().run(key).await?
        {
            parent = row.header.parent.clone();
            if !row.status.has_ended() {
                headers.push(row.header);
            }
        }
        Ok(headers)
    }

    async fn send_event(&self, sent: EventSent, event: EventReceived) -> Result<(), Halt> {
        let Owner { executor, run, outbox, .. } = &self.owner;
        let Dependencies { storage, preparer, telemetry, .. } = self.deps();
        let operation = sent.operation;
        // The target is read from the store, so a run that sends to itself must first be there in full.
        if sent.run == self.header.id || sent.run == self.header.first_id() {
            outbox.sync().await?;
        }
        let find_target = || storage.find_latest(&self.header.namespace, &sent.run);
        let Some(target) = self.check_or_refuse(operation, find_target).await? else { return Ok(()) };
        let mut lock = storage.write_lock(target.key).await;
        let prepare = || async {
            let row = find_target().await?;
            let PreparedEvents { mut decisions, changes } =
                preparer.prepare_events(&row, std::slice::from_ref(&event)).await?;
            decisions.remove(0)?;
            Ok((row, changes.expect("an event without an idempotency key is either accepted or refused")))
        };
        while let Some((row, received)) = self.check_or_refuse(operation, &prepare).await? {
            let is_due = received.state.is_some();
            let stamped = Stamped { at: self.time(), entry: Entry::EventSent(sent.clone()) };
            let mut changes = Changes::of(&stamped);
            let result = if row.key == *run {
                changes.append(received);
                outbox.commit_if(row.revision, changes).await?
            } else {
                match outbox.commit_with(changes, vec![row.write_if_unchanged(received)]).await? {
                    Ok(checked) => checked,
                    Err(error) => {
                        let cause = format!("the store refuses an event for the run {:?} ({error})", sent.run);
                        self.refuse(operation, Failure::damaged(cause));
                        break;
                    }
                }
            };
            if result == Checked::Committed {
                telemetry.counters(&row.header.namespace, &row.header.handler).events.inc();
                executor.events_committed(&row, is_due);
                self.with_machine(|machine| machine.deliver(stamped));
                break;
            }
            // This fails if the conflict was over this run, which then has another owner.
            outbox.sync().await?;
            lock.lost_race();
        }
        Ok(())
    }
}
