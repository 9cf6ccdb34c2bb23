//! The calls that the sandbox makes on a run, on its guest's behalf.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Dependencies, Session};
use crate::engine::environment::{SecretLookup, StepRequest};
use crate::engine::storage::GaveUp;
use crate::journal::machine::{Machine, Patched};
use crate::model::Operation;
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::work::{AttemptId, Completion, Gate, Report, Request, Side, Stream, Work};
use crate::sandbox::{self, BlobUpload, CheckedRequest, Halted, OpenBlob, ResponseBody};

/// An instance that waits for memory looks for it this often, and this many times.
const MEMORY_POLL: Duration = Duration::from_millis(250);
const MEMORY_POLLS: u32 = 120;

impl Session {
    async fn wave_or_result(&self) -> Result<Result<Work, Failure>, Halted> {
        self.next_for_guest(Machine::next).await.map_err(|reason| self.halt(reason))
    }

    async fn turn(&self) -> Result<Result<Work, Failure>, Halted> {
        // Pinned here, since each future that it was moved into would hold a copy.
        let next = pin!(self.next_for_guest(Machine::next_turn));
        // While attempts are open the run does not park, so it waits only for the store.
        let is_busy = {
            let mut machine = self.machine.lock();
            machine.expect_next_turn();
            machine.has_open_attempts()
        };
        let _wait = is_busy.then(|| self.brief_waits.begin());
        if is_busy { self.as_store_time(next).await } else { next.await }.map_err(|reason| self.halt(reason))
    }

    /// The attempts that may have made a request. In a wave the guest does not say which one did.
    fn senders(&self, attempt: Option<AttemptId>) -> Vec<AttemptId> {
        let machine = self.machine.lock();
        if machine.takes_turns() { Vec::from_iter(attempt) } else { machine.open_attempts().collect() }
    }
}

#[async_trait]
impl sandbox::Session for Session {
    fn begin(&self, name: String, request: Request) -> Result<Operation, Failure> {
        self.machine.lock().begin(name, request)
    }

    fn abandon(&self, operation: Operation) {
        self.machine.lock().abandon(operation);
    }

    async fn patched(&self, name: &str) -> Result<Result<bool, Failure>, Halted> {
        loop {
            match self.with_machine(|machine| machine.patched(name)) {
                Ok(Patched::Answer(answer)) => return Ok(Ok(answer)),
                Ok(Patched::NeedPage) => self.read_page().await.map_err(|reason| self.halt(reason))?,
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
    }

    async fn continue_as_new(&self, input: &str, options: Option<String>) -> Result<Failure, Halted> {
        match self.with_machine(|machine| machine.check_continuation(input, options)) {
            Err(refusal) => Ok(refusal),
            Ok(continuation) => {
                *self.halt.lock() = self.write_continuation(continuation).await;
                Err(Halted)
            }
        }
    }

    async fn next(&self) -> Result<Result<Work, Failure>, Halted> {
        match &self.stand_ins {
            None => self.wave_or_result().await,
            Some(stand_ins) => Box::pin(stand_ins.filter(self, || self.wave_or_result())).await,
        }
    }

    async fn next_turn(&self) -> Result<Result<Work, Failure>, Halted> {
        match &self.stand_ins {
            None => self.turn().await,
            Some(stand_ins) => Box::pin(stand_ins.filter(self, || self.turn())).await,
        }
    }

    fn enter(&self, side: Side) {
        self.machine.lock().enter(side);
    }

    async fn news(&self) {
        match &self.stand_ins {
            None => self.news_for_guest().await,
            Some(stand_ins) => Box::pin(stand_ins.news(self)).await,
        }
    }

    fn complete(&self, operation: Operation, outcome: Result<String, Failure>) -> Completion {
        let last_seq = self.owner.outbox.last_seq();
        self.with_machine(|machine| {
            machine.notice_journal_reaches(last_seq);
            if machine.takes_turns() {
                self.refund_store_time(machine);
            }
            machine.complete(operation, outcome)
        })
    }

    async fn keep_pace(&self) -> Result<(), Halted> {
        self.as_store_time(self.owner.outbox.backpressure()).await.map_err(|lost| self.halt(lost))
    }

    fn log(&self, stream: Stream, line: String) {
        self.with_machine(|machine| machine.log(stream, line));
    }

    fn refuse_request(&self) -> Failure {
        self.machine.lock().refuse_request()
    }

    fn warn_about_request(&self, message: String) {
        self.with_machine(|machine| machine.warn_about_request(message));
    }

    fn report(&self, report: Report) -> Result<(), Error> {
        self.with_machine(|machine| machine.report(report))
    }

    fn set_label(&self, name: String, value: Option<String>) -> Result<(), Failure> {
        self.with_machine(|machine| machine.set_label(name, value))
    }

    fn set_state(&self, key: String, value: Option<&str>) -> Result<(), Failure> {
        self.with_machine(|machine| machine.set_state(key, value))
    }

    fn answer(&self, event: &str, outcome: Result<String, Failure>) -> Result<(), Failure> {
        self.with_machine(|machine| machine.answer_ask(event, outcome))
    }

    async fn emit(&self, chunk: &str, options: Option<String>) -> Result<(), Error> {
        self.with_machine(|machine| machine.emit(chunk, options))?;
        // If the run is lost, the guest's next call for work says so.
        let _ = self.as_store_time(self.owner.outbox.backpressure()).await;
        Ok(())
    }

    fn span(&self, attempt: Option<AttemptId>) -> Option<SpanId> {
        let run = self.telemetry.span()?;
        // If nothing says which attempt made the request, it belongs to the run's span.
        Some(if let [(operation, number)] = self.senders(attempt)[..] {
            run.of_attempt(operation, number)
        } else {
            run.clone()
        })
    }

    fn gate(self: Arc<Self>, attempt: Option<AttemptId>) -> BoxFuture<'static, Gate> {
        let starts = self.machine.lock().starts();
        Box::pin(async move { self.pass_gate(attempt, starts).await })
    }

    async fn wait_for_host(&self, attempt: Option<AttemptId>, wait: BoxFuture<'_, ()>) {
        self.as_store_time_of(attempt, wait).await;
    }

    async fn outlast_attempts(&self, start: Timestamp) {
        let Some(timeout_ms) = self.machine.lock().longest_open_timeout_ms() else {
            return std::future::pending().await;
        };
        let clock = self.deps().environment.clock();
        loop {
            let now = clock.now();
            let end = start.plus_millis(timeout_ms).plus_millis(clock.paused_between(start, now).as_millis() as u64);
            if end <= now {
                return;
            }
            clock.sleep_until(end).await;
        }
    }

    async fn send(
        &self,
        attempt: Option<AttemptId>,
        checked: CheckedRequest,
    ) -> Result<http::Response<ResponseBody>, Failure> {
        let attempts = self.senders(attempt);
        self.deps().environment.send(StepRequest { run: &self.header.id, attempts, checked }).await
    }

    async fn secret(&self, name: &str) -> SecretLookup {
        let Dependencies { storage, catalog, environment, .. } = self.deps();
        let stored = async {
            let _wait = self.brief_waits.begin();
            let read = storage.retry(|| catalog.secrets.open(&self.header.namespace, name));
            self.as_store_time(read).await.unwrap_or_else(|gave_up| {
                Err(match gave_up {
                    GaveUp::Stopping => {
                        Failure::retryable(code::INTERRUPTED, "the host stopped while its store was failing")
                    }
                    GaveUp::Lasting(cause) => {
                        Failure::retryable(code::DAMAGED, format!("{cause}; set the secret {name:?} again"))
                    }
                })
            })
        };
        environment.secret(&self.header, name, stored.boxed()).await
    }

    async fn put_blob(&self, attempt: Option<AttemptId>, upload: BlobUpload<'_>) -> Result<Blob, Error> {
        self.write_blob(attempt, upload).await
    }

    async fn open_blob(
        self: Arc<Self>,
        attempt: Option<AttemptId>,
        id: &str,
        range: Option<ByteRange>,
    ) -> Result<OpenBlob, Error> {
        self.read_blob(attempt, id, range).await
    }

    async fn preempted(&self, next_slice: BoxFuture<'_, ()>) {
        let _wait = self.brief_waits.begin();
        next_slice.await;
    }

    /// Giving up an instance frees memory and costs nothing, unless a request has left: then it costs the attempts.
    /// The wait has an end, because all the instances that hold the memory may be waiting too.
    async fn wait_for_memory(&self, shortage: &Error, waits: u32) -> bool {
        if waits >= MEMORY_POLLS || !self.machine.lock().has_request_left() {
            return false;
        }
        self.owner.executor.relieve(shortage);
        self.as_store_time(tokio::time::sleep(MEMORY_POLL)).await;
        true
    }

    fn now(&self) -> Timestamp {
        self.time()
    }

    async fn sleep_until(&self, time: Timestamp) -> Result<(), Halted> {
        self.sleep(time).await.map_err(|reason| self.halt(reason))
    }
}
