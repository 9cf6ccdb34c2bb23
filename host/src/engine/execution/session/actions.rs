//! Performs actions: the operations that reach children and other runs, or create a hook or a link.
//!
//! An action takes effect exactly once, because its write to another run commits together with its own entry.

use super::{Halt, Session};
use crate::engine::types::NewRun;
use crate::journal::entry::{Addressed, Entry, HookCreated, LinkCreated, StateRead};
use crate::journal::machine::{Action, PendingAction};
use crate::model::Operation;
use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::RunKey;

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
