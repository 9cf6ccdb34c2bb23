//! The calls that a guest makes on its run.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Owner, Session};
use crate::engine::rehearsal::Call;
use crate::engine::sight::News;
use crate::model::Operation;
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::secret::OpenSecret;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::work::{Cue, Report, Request, Stream};
use crate::sandbox::{self, Halted};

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
            match self
                .with(|machine| machine.patched(name))
                .map(
                    |patched| {
                        if let crate::journal::machine::Patched::Answer(answer) = patched { Some(answer) } else { None }
                    },
                )
                .transpose()
            {
                Some(answer) => return Ok(answer),
                None => self.read_page().await.map_err(|halt| self.halted(halt))?,
            }
        }
    }

    async fn continue_as_new(&self, input: &str, options: Option<String>) -> Result<Failure, Halted> {
        match self.with(|machine| machine.check_continuation(input, options)) {
            Err(refusal) => Ok(refusal),
            Ok(sequel) => {
                *self.halt.lock() = self.start_over(sequel).await;
                Err(Halted)
            }
        }
    }

    async fn next(&self) -> Result<Result<Cue, Failure>, Halted> {
        self.progress().await.map_err(|halt| self.halted(halt))
    }

    async fn complete(&self, operation: Operation, outcome: Result<String, Failure>) -> Result<bool, Halted> {
        let was_open =
            self.with(|machine| machine.complete(operation, outcome)) == crate::model::work::Completion::Recorded;
        let mut room = pin!(self.owner.outbox.room());
        // Nearly always there is room, and counting a wait would slow every step.
        let room = if let Some(room) = room.as_mut().now_or_never() { room } else { self.for_the_store(room).await };
        room.map_err(|lost| self.halted(lost))?;
        Ok(was_open)
    }

    fn log(&self, stream: Stream, line: String) {
        self.with(|machine| machine.log(stream, line));
    }

    fn report(&self, report: Report) -> Result<(), Error> {
        self.with(|machine| machine.report(report))
    }

    async fn emit(&self, chunk: &str, options: Option<String>) -> Result<(), Error> {
        let Owner { engine, run, outbox, .. } = &self.owner;
        let (chunk, wave) = self.with(|machine| (machine.chunk(chunk, options), machine.wave_number()));
        let (chunk, is_watched_elsewhere) = (chunk?, engine.sight.is_watched_elsewhere(*run));
        if !is_watched_elsewhere && engine.sight.feeds.peek(*run).is_none() {
            return Ok(());
        }
        // A chunk leaves the host, so its attempt must be on disk.
        if self.seen.lock().synced_wave == wave || self.for_the_store(outbox.sync()).await.is_ok() {
            self.seen.lock().synced_wave = wave;
            let news = News::Chunk(*run, outbox.last_seq(), chunk);
            is_watched_elsewhere.then(|| engine.sight.tell(&news));
            engine.sight.take_in(news);
        }
        Ok(())
    }

    fn span(&self) -> Option<SpanId> {
        let (run, machine) = (self.witness.span?, self.machine.lock());
        // Nothing says which of several bodies made a request.
        let mut open = machine.open_attempts();
        Some(
            open.next()
                .filter(|_| open.len() == 0)
                .map_or(run, |(operation, attempt)| run.of_attempt(operation, attempt)),
        )
    }

    fn gate(self: Arc<Self>) -> BoxFuture<'static, bool> {
        let wave = self.machine.lock().wave_number();
        Box::pin(async move {
            self.for_the_store(self.sync_and_own()).await.is_ok()
                && self.machine.lock().let_request_leave(wave) == crate::model::work::Gate::Open
        })
    }

    async fn secret(&self, name: &str) -> Result<Option<OpenSecret>, Failure> {
        let (engine, namespace) = (&self.owner.engine, &self.witness.header.namespace);
        if engine.rehearsal.is_some() {
            return Ok(Some(OpenSecret::stand_in(name, &self.witness.header.handler)));
        }
        let sealed = self.for_the_store(engine.patiently(|| engine.store.secret(namespace, name))).await;
        let sealed = sealed
            .map_err(|_| Failure::retryable(code::INTERRUPTED, "the host stopped while its store was failing"))?;
        sealed.map(|sealed| engine.vault.open(namespace, sealed)).transpose()
    }

    fn note_draw(&self, wave: &[(Operation, u32)]) {
        self.owner
            .engine
            .rehearsal
            .iter()
            .for_each(|rehearsal| rehearsal.network.note_draw(&self.witness.header.id, wave));
    }

    async fn canned_reply(&self, request: &http::Request<Bytes>) -> Option<Result<http::Response<Bytes>, Failure>> {
        let network = &self.owner.engine.rehearsal.as_ref()?.network;
        let call =
            Call { run: &self.witness.header.id, attempts: self.machine.lock().open_attempts().collect(), request };
        Some(network.answer(call).await.map_err(|cause| Failure::retryable(code::HTTP_FAILED, cause)))
    }

    fn now(&self) -> Timestamp {
        self.time()
    }

    async fn sleep_until(&self, time: Timestamp) -> Result<(), Halted> {
        self.sleep(time).await.map_err(|halt| self.halted(halt))
    }
}
