//! Does what a test tells its host to do. Each action ends with the host idle, and has no second effect when it is
//! repeated after a crash.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::explain;
use super::protocol::{Action, Binary, Failed, Peer, Response};
use super::stubs::Stubs;
use crate::api::Problem;
use crate::cli::test::judge::{MOST_ENTRIES, last_log_lines, messages_of};
use crate::cli::test::scenario::Limits;
use crate::cli::test::stage::{Called, Cast, DAY, Fate, Live, PATIENCE_DAYS, RUN, Stage, TICK};
use crate::cli::test::timeline::places_with_no_open_usage;
use crate::engine::environment::Environment;
use crate::engine::types::{NewAsk, NewBlob, NewEvent, NewRun, Update};
use crate::engine::{Host, Options};
use crate::journal::entry::{Entry, EntryKind};
use crate::model::Operation;
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::rows::Status;
use crate::model::time::Timestamp;
use crate::model::web_reply::WebReply;
use crate::store::sqlite::Sqlite;

/// A run that never rests would otherwise fill the memory while a test waits for its end.
const MOST_ENTRIES_OF_A_TEST: usize = 100_000;

pub struct Test {
    stage: Stage,
    stubs: Arc<Stubs>,
    handler: String,
    crash_at: Option<usize>,
    actions: usize,
    /// How many runs the test has started without naming them.
    unnamed_runs: usize,
    is_given_up: bool,
}

/// What a helper learns when a test ends.
#[derive(Serialize)]
pub struct Closed {
    /// The value of `crash_at` for each rerun.
    crashes: Vec<usize>,
    /// Why the test cannot be repeated with crashes, if it cannot.
    too_large: Option<String>,
    /// It fails a test whose own assertions have passed.
    problem: Option<String>,
    /// What may explain a failure of the test.
    notes: Vec<String>,
}

/// An action, with what must stay the same when it is repeated.
struct Turn<'a> {
    live: &'a Live,
    number: usize,
    began: Timestamp,
    /// How many entries there were then.
    earlier_entries: usize,
    handler: &'a str,
    run_id: &'a str,
    is_repeat: bool,
}

impl Test {
    pub fn new(
        cast: Cast,
        peer: Arc<Peer>,
        throttles: BTreeMap<String, Limits>,
        crash_at: Option<usize>,
    ) -> anyhow::Result<Self> {
        let store = Arc::new(Sqlite::in_memory()?);
        let stubs = Arc::new(Stubs::new(peer, throttles));
        let handler = cast.handlers[0].name.clone();
        let stage = Stage::new(cast, store, stubs.clone(), Fate { crash_at, most: MOST_ENTRIES_OF_A_TEST });
        Ok(Self { stage, stubs, handler, crash_at, actions: 0, unnamed_runs: 0, is_given_up: false })
    }

    pub fn perform(&mut self, action: &Action) -> anyhow::Result<Json> {
        self.actions += 1;
        self.unnamed_runs += usize::from(matches!(action, Action::Start { id: None, .. }));
        let run_id = &if self.unnamed_runs > 1 { format!("{RUN}-{}", self.unnamed_runs) } else { RUN.into() };
        let (number, began, handler, is_repeat) = (self.actions, self.stage.now(), &*self.handler, Cell::new(false));
        let (stubs, earlier_entries) = (&self.stubs, self.stage.record.entries.lock().len());
        let act = async |live: &Live| {
            let turn =
                Turn { live, number, began, earlier_entries, handler, run_id, is_repeat: is_repeat.replace(true) };
            tokio::select! {
                biased;
                reason = stubs.aborted.wait() => Err(anyhow!("{reason}")),
                done = turn.perform(action) => done,
            }
        };
        let done = if self.is_given_up { None } else { self.stage.perform(act)? };
        self.is_given_up = done.is_none();
        done.with_context(|| {
            format!(
                "the test has written {MOST_ENTRIES_OF_A_TEST} entries; if a run never ends, skip a shorter time and \
                 read its state"
            )
        })
    }

    pub fn close(self) -> Closed {
        let entries = self.stage.record.entries.lock();
        let mut notes = explain::stopped_runs(&entries);
        notes.extend(last_log_lines(&entries));
        notes.extend(self.crash_at.and_then(|place| explain::crash(&entries, place)));
        Closed {
            crashes: places_with_no_open_usage(&entries[..entries.len().min(MOST_ENTRIES)]),
            too_large: (entries.len() > MOST_ENTRIES).then(|| {
                format!(
                    "the test writes {} entries, and `crashes` allows {MOST_ENTRIES}; make it smaller",
                    entries.len()
                )
            }),
            problem: self.stubs.aborted.get().cloned().or_else(|| explain::divergence(&entries)),
            notes,
        }
    }
}

impl Turn<'_> {
    async fn perform(&self, action: &Action) -> anyhow::Result<Json> {
        let host = &self.live.host;
        // A host that has just started may have runs to pick up.
        if self.is_repeat {
            tokio::time::sleep(TICK).await;
        }
        let key = |given: &Option<String>| given.clone().or_else(|| Some(format!("test-action-{}", self.number)));
        let done = match action {
            Action::Start { input, id, handler, labels, budget } => {
                let new = NewRun {
                    id: Some(id.as_deref().unwrap_or(self.run_id).into()),
                    labels: labels.clone().unwrap_or_default(),
                    budget: budget.clone().unwrap_or_default(),
                    ..NewRun::new(handler.as_deref().unwrap_or(self.handler), input.clone())
                };
                Json::of(&host.start(new, Duration::ZERO).await?.value.id)
            }
            Action::Send { run, event_type, payload, idempotency_key, wait } => {
                let new = NewEvent::new(event_type, payload.clone());
                Json::of(&host.send(run, NewEvent { idempotency_key: key(idempotency_key), wait: *wait, ..new }).await?)
            }
            Action::Ask { run, event_type, payload, idempotency_key, timeout } => {
                let new = NewAsk { idempotency_key: key(idempotency_key), ..NewAsk::new(event_type, payload.clone()) };
                self.ask(run, new, timeout.map(|timeout| timeout.0)).await?
            }
            Action::Webhook { handler, method, query, headers, body } => {
                let head = http::Request::builder().method(&**method).uri(format!("/?{query}"));
                let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
                let handler = handler.as_deref().unwrap_or(self.handler);
                Json::of(&self.call_webhook(handler, head.body(body.0.to_vec())?).await?)
            }
            Action::Skip(duration) => {
                tokio::time::sleep(self.left_of(duration.0)).await;
                Json::default()
            }
            Action::Cancel(run, cancel) => self.once(run, host.cancel(run, cancel.clone())).await?,
            Action::Resume(run, resume) => self.once(run, host.resume(run, resume.clone())).await?,
            Action::Output(run) => self.output(run).await?,
            Action::Chunks(run) => return chunks(host, run).await,
            Action::Read(run) => return Ok(Json::of(&host.get_run(run, Duration::ZERO).await?)),
            Action::State(run) => return Ok(Json::of(&host.state(run).await?)),
            Action::Messages(run) => {
                host.get_run(run, Duration::ZERO).await?;
                return Ok(Json::of(&messages_of(run, &self.live.record.entries.lock())));
            }
            Action::PutBlob(data, media_type) => {
                let new = NewBlob { media_type: Some(media_type.clone()), ..NewBlob::default() };
                return Ok(Json::of(&host.put_blob(new, futures::stream::iter([Ok(data.0.clone())])).await?));
            }
            Action::GetBlob(id) => {
                let pieces: Vec<_> = host.get_blob(id, None).await?.body.try_collect().await?;
                return Ok(Json::of(&Binary(pieces.concat().into())));
            }
        };
        tokio::time::sleep(TICK).await;
        Ok(done)
    }

    /// Returns how much is left of a time that counts from the action's start.
    fn left_of(&self, duration: Duration) -> Duration {
        self.began.plus_millis(duration.as_millis() as u64).since(self.live.environment.now())
    }

    /// Performs a verb, which has no idempotency key, unless a host has recorded it before crashing.
    async fn once<T>(&self, run: &str, verb: impl Future<Output = Result<T, Error>>) -> Result<Json, Error> {
        let is_verb =
            |entry: &Entry| matches!(entry, Entry::ControlRequested(_) | Entry::RunResumed(_) | Entry::RunCancelled(_));
        let is_done = self.live.record.entries.lock()[self.earlier_entries..]
            .iter()
            .any(|(id, stamped)| id == run && is_verb(&stamped.entry));
        if !is_done {
            verb.await?;
        }
        Ok(Json::default())
    }

    /// Returns a failure once the host is idle, as any action leaves it.
    async fn fail<T>(&self, failure: Failure) -> anyhow::Result<T> {
        tokio::time::sleep(TICK).await;
        bail!(Failed(failure))
    }

    async fn ask(&self, run: &str, new: NewAsk, timeout: Option<Duration>) -> anyhow::Result<Json> {
        let host = &self.live.host;
        let event_type = new.event_type.clone();
        match host.ask(run, new, self.left_of(timeout.unwrap_or(PATIENCE_DAYS * DAY))).await?.outcome {
            Some(Ok(reply)) => Ok(reply),
            Some(Err(refusal)) => self.fail(refusal).await,
            None => {
                let limit = timeout
                    .map_or(format!("{PATIENCE_DAYS} days"), |limit| humantime::format_duration(limit).to_string());
                let message =
                    format!("the ask {event_type:?} has no answer after {limit}. {}", explain::stuck(host, run).await?);
                if timeout.is_some() {
                    self.fail(Failure::permanent(code::TIMEOUT, message)).await
                } else {
                    bail!(message)
                }
            }
        }
    }

    async fn output(&self, id: &str) -> anyhow::Result<Json> {
        let host = &self.live.host;
        let run = host.get_run(id, self.left_of(PATIENCE_DAYS * DAY)).await?;
        match run.error {
            _ if run.status == Status::Completed => Ok(run.output),
            Some(error) if run.status.is_ended_or_blocked() => {
                self.fail(Failure { message: explain::stop(id, run.status, &error), ..error }).await
            }
            _ => bail!("there is no output after {PATIENCE_DAYS} days. {}", explain::stuck(host, id).await?),
        }
    }

    async fn call_webhook(&self, handler: &str, request: http::Request<Vec<u8>>) -> anyhow::Result<Response> {
        let result = match self.live.call_webhook(self.number, handler, request).await? {
            Called::Answered { result, .. } => result,
            // A real caller would lose the response. The test gets it, so that the same assertions hold in each rerun.
            Called::CutOff(id) => {
                let run = self.live.host.get_run(&id, self.left_of(Options::new("").webhook_timeout)).await?;
                match WebReply::parse(&run.output) {
                    Ok(reply) => Ok(reply.response),
                    Err(_) if run.status.is_ended_or_blocked() => Err(Error::webhook_failed()),
                    Err(_) => Err(Error::webhook_timeout()),
                }
            }
        };
        Ok(result.map(Response::from).unwrap_or_else(|error| {
            let problem = Problem::from(error);
            let headers = vec![("content-type".into(), "application/problem+json".into())];
            Response { status: problem.status, headers, body: Binary(Json::of(&problem).as_str().to_owned().into()) }
        }))
    }
}

/// Returns what a page would show by now: the chunks of each step's latest attempt.
async fn chunks(host: &Host, run: &str) -> anyhow::Result<Json> {
    let mut updates = pin!(host.watch(run, 0).await?.take_until(tokio::time::sleep(TICK)));
    let mut chunks = Vec::new();
    let mut starts = BTreeMap::new();
    while let Some(update) = updates.try_next().await? {
        match update {
            Update::Chunk(chunk) => chunks.push(chunk),
            Update::Entry(entry) if entry.kind == EntryKind::StepStarted.as_str() => {
                starts.insert(entry.fields["operation"].decode::<Operation>()?, chunks.len());
            }
            Update::Entry(_) => {}
        }
    }
    let latest = chunks.iter().enumerate().filter(|(place, chunk)| starts.get(&chunk.operation) <= Some(place));
    Ok(Json::of(&Vec::from_iter(latest.map(|(_, chunk)| &chunk.chunk))))
}
