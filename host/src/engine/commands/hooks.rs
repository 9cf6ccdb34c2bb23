//! Turns a request to a hook into an event.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Amended, Commands, Dependencies};
use crate::engine::prepare::PreparedEvents;
use crate::journal::entry::EventReceived;
use crate::model::error::{Code, Error};
use crate::model::limits::PENDING_OPERATIONS;
use crate::model::rows::{HookRow, RunKey};
use crate::model::token::digest_of;
use crate::model::web_request::WebRequest;

fn unknown() -> Error {
    Error::new(Code::HookNotFound, "there is no such hook, or its run has ended")
}

fn closed() -> Error {
    Error::new(Code::HookClosed, "the hook was for one use, and has been used or is no longer waited for")
}

impl Commands {
    pub async fn find_hook(&self, hook_token: &str) -> Result<(RunKey, HookRow), Error> {
        let (run, hook) = self.deps.storage.reader().hook(digest_of(hook_token)).await?.ok_or_else(unknown)?;
        if hook.is_closed { Err(closed()) } else { Ok((run, hook)) }
    }

    pub async fn call_hook(self: &Arc<Self>, hook_token: &str, request: http::Request<&[u8]>) -> Result<(), Error> {
        let (run, hook) = self.find_hook(hook_token).await?;
        let mut request = WebRequest::new(&request);
        request.method = None;
        let payload = request.to_payload("the request, as an event,")?;
        let event = EventReceived { event_type: hook.event_type, payload, ..EventReceived::default() };
        if hook.once {
            return self.call_once(run, hook_token, EventReceived { hook: Some(hook.operation), ..event }).await;
        }
        let key = hook.key_header.and_then(|name| request.headers.get(&name)).filter(|key| !key.is_empty());
        let idempotency_key = key.map(|key| format!("hook-{}-{}", hook.operation, hex::encode(Sha256::digest(key))));
        match self.enqueue(run, EventReceived { idempotency_key, ..event }).await {
            // A redelivery has the same key, and may differ in other headers, such as its time.
            Err(error) if error.code == Code::IdempotencyConflict => Ok(()),
            Err(error) if matches!(error.code, Code::RunEnded | Code::RunNotFound) => Err(unknown()),
            posted => posted.map(drop),
        }
    }

    /// The event names the wait that it is for, if that has started, so that no later wait can get it.
    async fn call_once(self: &Arc<Self>, run: RunKey, hook_token: &str, event: EventReceived) -> Result<(), Error> {
        let Dependencies { storage, preparer, telemetry, .. } = &self.deps;
        let mut lock = storage.write_lock(run).await;
        loop {
            let row = storage.reader().run(run).await?.ok_or_else(unknown)?;
            let waits = storage.reader().waits(run, Some(&event.event_type), PENDING_OPERATIONS).await?;
            let wait = waits.iter().find(|wait| wait.kind.consumes_an_event()).map(|wait| wait.operation);
            // A hook closes before a later wait starts. So if it is still open now, that wait is no later one.
            self.find_hook(hook_token).await?;
            let event = EventReceived { wait, ..event.clone() };
            let PreparedEvents { mut decisions, changes } = preparer.prepare_events(&row, &[event]).await?;
            let is_late = |error: &Error| matches!(error.code, Code::WaitClosed | Code::RunEnded);
            decisions.remove(0).map_err(|error| if is_late(&error) { closed() } else { error })?;
            let changes = changes.expect("an event without an idempotency key is either accepted or refused");
            if self.amend(&row, changes).await? == Amended::Committed {
                telemetry.counters(&row.header.namespace, &row.header.handler).events.inc();
                return Ok(());
            }
            lock.lost_race();
        }
    }
}
