//! Starts a run's children, and finds the child that an await or a cancel names.

use std::collections::HashSet;

use super::{Dependencies, Halt, Session};
use crate::engine::prepare::NewRunWrite;
use crate::engine::storage::Checked;
use crate::engine::types::NewRun;
use crate::journal::entry::{ChildStarted, Entry, Stamped};
use crate::journal::family;
use crate::journal::machine::NewChild;
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::rows::{ChildRow, Parent, RunHeader};
use crate::model::writes::Changes;
use crate::store;

impl Session {
    pub(super) async fn find_child(&self, operation: Operation, id: &str) -> Result<Option<ChildRow>, Halt> {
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
    pub(super) async fn check_await(&self, child: &ChildRow) -> store::Result<Result<(), Failure>> {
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

    pub(super) async fn start_children(&self, children: Vec<(Operation, String, NewChild)>) -> Result<(), Halt> {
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
            labels,
            budget,
            concurrency_key,
            concurrency_limit,
            priority: child.priority.unwrap_or(self.header.priority),
            ..self.new_run(id)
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
}
