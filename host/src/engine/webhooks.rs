//! Serves a request to a webhook handler: starts a run for it, and makes the reply from that run's output.
//!
//! The caller is a stranger. So its errors say nothing of the handler, and the details go to the host's log.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::engine::catalog::Catalog;
use crate::engine::environment::Environment;
use crate::engine::execution::Executor;
use crate::engine::prepare::Preparer;
use crate::engine::queries::Queries;
use crate::engine::signals::{SettledWatch, Signals};
use crate::engine::storage::{Outbox, Storage};
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::{Telemetry, ThrottledLog, WebhookOutcome};
use crate::engine::types::NewRun;
use crate::journal::entry::Entry;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::{KIB, check_name, cut};
use crate::model::rows::{RunKey, Status};
use crate::model::time::Timestamp;
use crate::model::version::{HandlerId, Version};
use crate::model::web_reply::WebReply;
use crate::model::web_request::WebRequest;

/// How many requests may wait for their reply at once: at the host, and at one handler.
const HOST_REQUESTS: usize = 2048;
const HANDLER_REQUESTS: usize = 1024;
/// A request counts once more for each of these in its body. So one handler's requests hold at most half of the memory
/// that the API has for those of all.
const BYTES_PER_COUNT: usize = 32 * KIB;
/// A handler's requests add at most this many lines to the log in a minute.
const LINES_A_MINUTE: u32 = 20;

/// The other parts that webhooks need.
pub struct Dependencies {
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub signals: Arc<Signals>,
    pub telemetry: Arc<Telemetry>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub preparer: Arc<Preparer>,
    pub executor: Arc<Executor>,
    pub queries: Arc<Queries>,
}

pub struct Webhooks {
    timeout: Duration,
    requests: Arc<Semaphore>,
    /// It has an entry for each webhook handler that has been called.
    handlers: Mutex<HashMap<HandlerId, Arc<Traffic>>>,
    deps: Dependencies,
}

struct Traffic {
    requests: Arc<Semaphore>,
    log: Mutex<ThrottledLog>,
}

/// One request on its way.
struct Call<'a> {
    namespace: &'a str,
    handler: &'a str,
    traffic: Arc<Traffic>,
}

fn overloaded() -> Error {
    Error::new(Code::Overloaded, "the host has too many requests to webhook handlers at once; try again shortly")
}

fn unavailable() -> Error {
    Error::new(Code::Unavailable, "the host cannot serve the request now; try again")
}

impl Webhooks {
    pub fn new(timeout: Duration, deps: Dependencies) -> Self {
        Self { timeout, requests: Semaphore::new(HOST_REQUESTS).into(), handlers: Mutex::default(), deps }
    }

    /// Returns the handler's current version, if that serves webhooks. A stranger cannot tell other handlers from none.
    pub async fn find(&self, namespace: &str, handler: &str) -> Result<Arc<Version>, Error> {
        let message = "there is no such webhook handler; deploy one with `webhook = true` in its handler.toml";
        let unknown = || Error::new(Code::HandlerNotFound, message);
        check_name("", handler).map_err(|_| unknown())?;
        match self.deps.catalog.handlers.version(namespace, handler, None).await {
            Ok(version) if version.deployment.webhook => Ok(version),
            Ok(_) | Err(Error { code: Code::HandlerNotFound, .. }) => Err(unknown()),
            Err(_) => Err(unavailable()),
        }
    }

    /// `version` comes from [`Self::find`].
    pub async fn call(
        &self,
        namespace: &str,
        version: &Version,
        request: http::Request<&[u8]>,
    ) -> Result<http::Response<Vec<u8>>, Error> {
        let handler = &version.handler;
        let new = || Traffic {
            requests: Semaphore::new(HANDLER_REQUESTS).into(),
            log: ThrottledLog::with_burst(LINES_A_MINUTE).into(),
        };
        let traffic =
            self.handlers.lock().entry(HandlerId::of(namespace, handler)).or_insert_with(|| new().into()).clone();
        let call = Call { namespace, handler, traffic };
        let result = self.serve(&call, version.version, request).await;
        let outcome = match result.as_ref().map_err(|error| error.code) {
            Ok(_) => WebhookOutcome::Answered,
            Err(Code::WebhookFailed) => WebhookOutcome::Failed,
            Err(Code::WebhookTimeout) => WebhookOutcome::TimedOut,
            Err(_) => WebhookOutcome::Refused,
        };
        self.deps.telemetry.count_webhook(namespace, handler, outcome);
        result
    }

    async fn serve(
        &self,
        call: &Call<'_>,
        version: u32,
        request: http::Request<&[u8]>,
    ) -> Result<http::Response<Vec<u8>>, Error> {
        let Dependencies { environment, tasks, signals, telemetry, preparer, executor, .. } = &self.deps;
        let count = 1 + request.body().len() / BYTES_PER_COUNT;
        let _permits = [take(&call.traffic.requests, count)?, take(&self.requests, count)?];
        let deadline = self.deadline();
        let mut timeout = environment.clock().sleep_until(deadline);
        let ration = tokio::select! {
            biased;
            ration = executor.ration_for(HandlerId::of(call.namespace, call.handler)) => ration,
            () = &mut timeout => return Err(overloaded()),
            () = tasks.stopping() => return Err(unavailable()),
        };
        let input = WebRequest::new(&request).to_payload("the request, as the handler's input,")?;
        let new = NewRun { version: Some(version), ..NewRun::new(call.handler, input) };
        let write = preparer.prepare_run(call.namespace, &new, None, None).await.map_err(|_| unavailable())?;
        drop(new);
        let (run, id) = (write.run, write.header.id.clone());
        let watches = [signals.watch_until_settled(run), signals.watch_until_settled(run)];
        // The time in the queue does not count here, or a flood would get its own runs stored.
        let outbox = executor.launch_unsaved(write, ration, self.deadline())?;
        // The run may be stored after its caller has gone.
        let (created, counters) = (outbox.clone(), telemetry.counters(call.namespace, call.handler));
        tokio::spawn(async move { created.created().await.map(|()| counters.started.inc()) });

        let ending = tokio::select! {
            biased;
            ending = self.ending(run, watches, &outbox) => ending.map_err(|_| unavailable())?,
            () = timeout => {
                self.log(call, &id, "a webhook handler is too slow, and goes on", "its caller got 504");
                return Err(Error::webhook_timeout());
            }
        };
        let reply = ending.map_err(describe).and_then(|output| {
            WebReply::parse(&output)
                .map_err(|cause| format!("its output is no reply, since {cause}; return {{status, headers?, body?}}"))
        });
        match reply {
            Ok(WebReply { response, dropped }) => {
                if !dropped.is_empty() {
                    let cause = format!(
                        "{dropped:?} were dropped, since the reply has the console's origin; docs/webhooks.md lists the allowed ones"
                    );
                    self.log(call, &id, "a webhook handler may not set these headers", &cause);
                }
                Ok(response)
            }
            Err(cause) => {
                self.log(call, &id, "a webhook handler failed", &cause);
                Err(Error::webhook_failed())
            }
        }
    }

    /// Waits until the run has ended or is blocked, and whatever it has stored is on disk.
    ///
    /// A watch yields a signal only once. So a discarded run's report is awaited on a second watch, which still has that
    /// signal after the first has taken it for a cue to read the store.
    async fn ending(
        &self,
        run: RunKey,
        [mut watch, mut report]: [SettledWatch; 2],
        outbox: &Outbox,
    ) -> Result<Result<Json, Failure>, Error> {
        let Dependencies { storage, queries, .. } = &self.deps;
        loop {
            let last = tokio::select! {
                biased;
                last = queries.until_settled(run, &mut watch, self.timeout) => last,
                Err(_) = outbox.created() => {
                    // The owner of a run that is discarded says how it has ended. Any other has failed to store the run.
                    outbox.unsaved_until().ok_or_else(unavailable)?;
                    Some(report.wait().await.ok_or_else(unavailable)?)
                }
            };
            let last = last.map(|last| last.stamped.entry);
            if let Some(Entry::RunCompleted(completed)) = last {
                return Ok(Ok(completed.output));
            } else if let Some(Entry::RunFailed(failed)) = last {
                return Ok(Err(failed.error));
            }
            match storage.reader().run(run).await? {
                Some(row) if row.status == Status::Completed => {
                    return Ok(Ok(storage.output(&row).await??.unwrap_or_default()));
                }
                Some(row) if row.status.is_ended_or_blocked() => return row.error.map(Err).ok_or_else(unavailable),
                // The wait also ends at a poll of a shared store, which has no row for a run that is still unsaved.
                _ if !self.deps.tasks.is_stopping() => {}
                _ => return Err(unavailable()),
            }
        }
    }

    fn deadline(&self) -> Timestamp {
        self.deps.environment.now().plus_millis(self.timeout.as_millis() as u64)
    }

    fn log(&self, call: &Call, run: &str, what: &str, cause: &str) {
        let Call { namespace, handler, traffic, .. } = call;
        let _span = tracing::error_span!(parent: None, "webhook", namespace, handler, run).entered();
        traffic.log.lock().log(what, &cut(cause.into()), self.deps.environment.now());
    }
}

fn take(pool: &Arc<Semaphore>, count: usize) -> Result<OwnedSemaphorePermit, Error> {
    pool.clone().try_acquire_many_owned(count as u32).map_err(|_| overloaded())
}

fn describe(Failure { code, message, stack, .. }: Failure) -> String {
    format!("{code}: {message}{}", stack.map(|stack| format!("\n{stack}")).unwrap_or_default())
}
