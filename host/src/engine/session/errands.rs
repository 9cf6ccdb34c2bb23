//! Does the operations that reach other runs. Each takes effect once, since it commits with its own entry.

use std::collections::HashSet;

use super::{Halt, Owner, Session};
use crate::engine::birth::Birth;
use crate::engine::types::NewRun;
use crate::journal::entry::{Addressed, ChildStarted, Entry, EventReceived, EventSent, HookCreated, Stamped};
use crate::journal::family;
use crate::journal::machine::{Action, NewChild, PendingAction};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::rows::{ChildRow, Parent, RunHeader};
use crate::model::writes::Changes;

impl Session {
    /// An errand that met a conflict stays pending, and the machine asks for it again.
    pub(super) async fn perform(&self, tasks: Vec<PendingAction>) -> Result<(), Halt> {
        let mut children = Vec::new();
        for PendingAction { operation, name, action } in tasks {
            match action {
                Action::StartChild(child) => children.push((operation, name, child)),
                Action::FindChild { run } => {
                    let child = self.own_child(operation, &run).await?;
                    child.inspect(|child| self.with(|machine| machine.await_child(operation, child)));
                }
                Action::CancelChild { run } => {
                    if self.own_child(operation, &run).await?.is_some() {
                        self.with(|machine| machine.record(Entry::CancelSent(Addressed { operation, name, run })));
                    }
                }
                Action::Send { run, event_type, payload } => {
                    let sender = Some(self.witness.header.id.clone());
                    let event =
                        EventReceived { event_type: event_type.clone(), payload, sender, ..EventReceived::default() };
                    self.send(EventSent { operation, name, run, event_type }, event).await?;
                }
                Action::CreateHook { event_type, key_header } => {
                    let token: [u8; 24] = self.owner.engine.draw(("hook", &self.witness.header.id, operation));
                    let url = format!("{}/hooks/{}", self.owner.engine.public_url, hex::encode(token));
                    let hook = HookCreated { operation, name, event_type, url, key_header };
                    self.with(|machine| machine.record(Entry::HookCreated(hook)));
                }
            }
        }
        if children.is_empty() { Ok(()) } else { self.start_children(children).await }
    }

    /// Gives `None` once it has refused the operation. A storage error is no refusal, and is waited out.
    async fn decide<T, F: Future<Output = Result<T, Error>>>(
        &self,
        operation: Operation,
        decide: impl Fn() -> F,
    ) -> Result<Option<T>, Halt> {
        let decided = self.owner.engine.patiently_or_refused(decide);
        Ok(decided.await?.map_err(|error| self.refuse(operation, error.into())).ok())
    }

    fn refuse(&self, operation: Operation, failure: Failure) {
        self.with(|machine| machine.refuse(operation, failure));
    }

    async fn own_child(&self, operation: Operation, id: &str) -> Result<Option<ChildRow>, Halt> {
        let foreign = || {
            Error::new(
                Code::RunNotFound,
                format!(
                    "{id:?} is not a child of this run, or was awaited and has expired; give an id that starting one gave"
                ),
            )
        };
        self.decide(operation, || async {
            self.owner.engine.store.child(self.owner.run, id).await?.ok_or_else(foreign)
        })
        .await
    }

    async fn start_children(&self, children: Vec<(Operation, String, NewChild)>) -> Result<(), Halt> {
        let Owner { engine, outbox, .. } = &self.owner;
        let has_key = children.iter().any(|(.., child)| child.concurrency_key.is_some());
        let ancestors = if has_key { engine.patiently(|| self.ancestors()).await? } else { Vec::new() };
        let (mut entries, mut writes, mut ids) = (Vec::new(), Vec::new(), HashSet::new());
        for (operation, name, child) in children {
            let id = child.id.clone().unwrap_or_else(|| self.with(|machine| machine.child_id(operation)));
            // A second with the same id is refused in the next round, when the first is there.
            if ids.insert(id.clone())
                && let Some(birth) = self.decide(operation, || self.conceive(&id, &child)).await?
                && family::check_child(&birth.header, &ancestors)
                    .map_err(|failure| self.refuse(operation, failure))
                    .is_ok()
            {
                let NewChild { handler, detached, .. } = child;
                entries.push(Entry::ChildStarted(ChildStarted {
                    operation,
                    name,
                    run: id,
                    key: birth.run,
                    handler,
                    detached,
                }));
                writes.push(birth.into_write());
            }
        }
        let entries: Vec<_> = entries.into_iter().map(|entry| Stamped { at: self.time(), entry }).collect();
        let mut changes = Changes::default();
        entries.iter().for_each(|entry| changes.push(entry));
        if !writes.is_empty() && outbox.commit_with(changes, writes).await? {
            engine.scheduler.expect(engine.clock.now());
            for stamped in entries {
                if let Entry::ChildStarted(child) = &stamped.entry {
                    engine.sight.metrics.of(&self.witness.header.namespace, &child.handler).started.inc();
                }
                self.with(|machine| machine.deliver(stamped));
            }
        }
        Ok(())
    }

    async fn conceive(&self, id: &str, child: &NewChild) -> Result<Birth, Error> {
        let (Owner { engine, run, .. }, own) = (&self.owner, &self.witness.header);
        let NewChild { handler, input, labels, budget, concurrency_key, concurrency_limit, .. } = child.clone();
        let (id, traceparent) = (Some(id.to_owned()), self.witness.span.map(|span| span.to_string()));
        let new = NewRun {
            handler,
            input,
            id,
            labels,
            budget,
            concurrency_key,
            concurrency_limit,
            traceparent,
            ..NewRun::default()
        };
        new.check()?;
        let depth = own.parent.as_ref().map_or(0, |parent| parent.depth) + 1;
        let birth =
            engine.conceive(&own.namespace, &new, Some(Parent { key: *run, id: own.id.clone(), depth }), None).await?;
        match engine.store.find_run(&own.namespace, &birth.header.id).await? {
            Some(_) => Err(Error::new(
                Code::RunConflict,
                format!("the run {:?} exists; give the child another id, or none", birth.header.id),
            )),
            None => Ok(birth),
        }
    }

    /// This run and the open ones above it.
    async fn ancestors(&self) -> crate::store::Result<Vec<RunHeader>> {
        let (mut headers, mut parent) = (vec![self.witness.header.clone()], self.witness.header.parent.clone());
        while let Some(Parent { key, .. }) = parent
            && let Some(row) = self.owner.engine.store.run(key).await?
        {
            parent = row.header.parent.clone();
            headers.extend((!row.status.has_ended()).then_some(row.header));
        }
        Ok(headers)
    }

    async fn send(&self, sent: EventSent, event: EventReceived) -> Result<(), Halt> {
        let (Owner { engine, run, outbox, .. }, own) = (&self.owner, &self.witness.header);
        let (operation, is_to_self) = (sent.operation, sent.run == own.id);
        if is_to_self {
            outbox.sync().await?;
        }
        let Some(target) = self.decide(operation, || engine.find(&own.namespace, &sent.run)).await? else {
            return Ok(());
        };
        let _turn = engine.take_turn(target.key).await;
        let offer = || async {
            let row = engine.find(&own.namespace, &sent.run).await?;
            let (mut verdicts, changes) = engine.offer(&row, std::slice::from_ref(&event)).await?;
            verdicts.remove(0).map(|_| (row, changes.expect("an event without a key is accepted or refused")))
        };
        let Some((row, received)) = self.decide(operation, offer).await? else { return Ok(()) };
        let (stamped, is_due) = (Stamped { at: self.time(), entry: Entry::EventSent(sent) }, received.state.is_some());
        let mut changes = Changes::of(&stamped);
        let is_committed = if row.key == *run {
            changes.append(received);
            outbox.commit_if(row.revision, changes).await?.is_some()
        } else {
            outbox.commit_with(changes, vec![row.write_if_unchanged(received)]).await?
        };
        if is_committed {
            engine.tell_of_events(&row, 1, is_due);
            self.with(|machine| machine.deliver(stamped));
        }
        Ok(())
    }
}
