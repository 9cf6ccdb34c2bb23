//! Performs actions: the operations that reach children and other runs, or create a hook or a link.
//!
//! An action takes effect exactly once, because its write to another run commits together with its own entry.

use std::collections::HashSet;

use super::{Dependencies, Halt, Session};
use crate::engine::prepare::NewRunWrite;
use crate::engine::storage::Checked;
use crate::engine::types::NewRun;
use crate::journal::entry::{Addressed, ChildStarted, Entry, HookCreated, LinkCreated, Stamped, StateRead};
use crate::journal::family;
use crate::journal::machine::{Action, NewChild, PendingAction};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{ChildRow, Parent, RunHeader, RunKey};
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
                        self.record(Entry::CancelSent(Addressed { operation, name, run }));
                    }
                }
                Action::Send(event) => self.send_event(operation, name, event).await?,
                Action::Ask { event, deadline } => self.send_ask(operation, name, event, deadline).await?,
                Action::GetState { run } => {
                    let read = |key| async move { Ok(Json::of(&self.deps().storage.reader().state(key).await?)) };
                    if let Some(state) = self.read_of_run(operation, &run, read).await? {
                        self.record(Entry::StateRead(StateRead { operation, name, run, state }));
                    }
                }
                Action::CreateLink { run, ttl_ms } => {
                    let expires_at = self.deps().environment.now().plus_millis(ttl_ms);
                    let sign = |key| self.deps().storage.sign_link(key, expires_at);
                    if let Some(token) = self.read_of_run(operation, &run, sign).await? {
                        let url = token.url(&self.owner.executor.public_url);
                        self.record(Entry::LinkCreated(LinkCreated { operation, name, run, url }));
                    }
                }
                Action::CreateHook { event_type, key_header, once } => {
                    let hook_token: [u8; 24] = self.deps().environment.random(("hook", &self.header.id, operation));
                    let url = format!("{}/hooks/{}", self.owner.executor.public_url, hex::encode(hook_token));
                    self.record(Entry::HookCreated(HookCreated { operation, name, event_type, url, key_header, once }));
                }
            }
        }
        if children.is_empty() { Ok(()) } else { self.start_children(children).await }
    }

    /// Returns the result of `check`. If `check` fails, this refuses the operation with that error and returns `None`.
    /// A storage error refuses nothing, and is retried.
    pub(super) async fn check_or_refuse<T, F: Future<Output = Result<T, Error>>>(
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

    pub(super) fn refuse(&self, operation: Operation, failure: Failure) {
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

    /// Returns the settings that every run which this one starts has.
    pub(super) fn new_run(&self, id: &str) -> NewRun {
        NewRun {
            id: Some(id.into()),
            traceparent: self.telemetry.span().map(|span| span.to_string()),
            tracestate: self.telemetry.span().and_then(|span| span.tracestate()),
            ..NewRun::default()
        }
    }

    /// Finds a run that the handler has named, and reads something of it. It may be this run, whose last entries must then
    /// be in the store.
    async fn read_of_run<T, F: Future<Output = Result<T, Error>>>(
        &self,
        operation: Operation,
        id: &str,
        read: impl Fn(RunKey) -> F,
    ) -> Result<Option<T>, Halt> {
        if self.is_own_id(id) {
            self.owner.outbox.sync().await?;
        }
        let find = || async { read(self.deps().storage.find_latest(&self.header.namespace, id).await?.key).await };
        self.check_or_refuse(operation, find).await
    }

    fn record(&self, entry: Entry) {
        self.with_machine(|machine| machine.record(entry));
    }
}
