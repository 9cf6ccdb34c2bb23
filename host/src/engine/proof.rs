//! Replays a journal with every effect shut off: no body runs, and nothing is written.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::reader::Page;
use crate::journal::entry::{Entry, Stamped};
use crate::journal::machine::{Ending, Machine, Next};
use crate::journal::replay_start::ReplayStart;
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::secret::OpenSecret;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::version::Version;
use crate::model::work::{Cue, Report, Request, Stream};
use crate::model::{Operation, Seq};
use crate::sandbox::{self, Exit, Halted, Launch, Program, Sandbox};

/// Gives the page of a journal that follows an entry.
pub type Pages = Box<dyn Fn(Seq) -> BoxFuture<'static, Result<Page, Error>> + Send + Sync>;
pub type Printer = Box<dyn Fn(Stream, String) + Send + Sync>;

/// A run, and the version to try it on.
pub struct Trial {
    pub namespace: String,
    pub id: String,
    pub version: Arc<Version>,
    pub pages: Pages,
    pub replay_from: Seq,
    pub last_seq: Seq,
    pub now: Timestamp,
    /// Gets what handler code prints, and in between the lines that the journal has from bodies.
    pub printer: Option<Printer>,
}

pub enum Finding {
    /// The code came to the journal's end, and would go on from there.
    GoesOn,
    /// The code came to the journal's end and returned. This would be the closing entry.
    Ends(Box<Stamped>),
    /// A divergence, or a fault of the code.
    Unfit(Failure),
}

struct Proof {
    beginning: ReplayStart,
    trial: Trial,
    state: Mutex<State>,
}

struct State {
    machine: Machine,
    read_to: Seq,
    body_lines: VecDeque<(Seq, Stream, String)>,
    verdict: Option<Result<Finding, Error>>,
}

impl Trial {
    /// An error means that the journal could not be read.
    pub(super) async fn run(self, sandbox: &Sandbox, program: &Program) -> Result<Finding, Error> {
        let beginning = (self.pages)(self.replay_from - 1).await?.beginning()?;
        let mut machine = Machine::new(&beginning, crate::journal::machine::LostAttempts::Count);
        machine.supply_page(Vec::new(), beginning.seq >= self.last_seq);
        let (namespace, id, version) = (self.namespace.clone(), self.id.clone(), self.version.clone());
        let state = State { machine, read_to: beginning.seq, body_lines: VecDeque::new(), verdict: None };
        let proof = Arc::new(Proof { beginning: beginning.clone(), trial: self, state: Mutex::new(state) });
        let (session, ReplayStart { parent, input, seed, at: created_at, .. }) = (proof.clone(), beginning);
        let (exit, _) =
            sandbox.run(program, Launch { session, version, namespace, id, parent, input, seed, created_at }).await;
        match exit {
            Exit::Halted => proof.state.lock().verdict.take().expect("a proof halts with a verdict"),
            Exit::Spent => unreachable!("a proof makes no request"),
            Exit::Fault(failure) => Ok(Finding::Unfit(failure)),
            Exit::Returned(returned) => loop {
                match proof.with(|machine| machine.end(&returned)) {
                    Ending::NeedPage => proof.read_page().await?,
                    Ending::Close(entry) => return Ok(Finding::Ends(entry.into())),
                    Ending::Block(failure) => return Ok(Finding::Unfit(failure)),
                }
            },
        }
    }
}

impl Proof {
    fn with<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let State { machine, body_lines, .. } = &mut *self.state.lock();
        let value = act(machine);
        machine.drain().for_each(drop);
        let upcoming = machine.upcoming().unwrap_or(Seq::MAX);
        while let Some((_, stream, line)) = body_lines.pop_front_if(|(seq, ..)| *seq < upcoming) {
            sandbox::Session::log(self, stream, line);
        }
        value
    }

    fn halt(&self, verdict: Result<Finding, Error>) -> Halted {
        self.state.lock().verdict = Some(verdict);
        Halted
    }

    async fn read_page(&self) -> Result<(), Error> {
        let after = self.state.lock().read_to;
        tokio::task::coop::consume_budget().await;
        let page = (self.trial.pages)(after).await?;
        let (mut entries, mut state) = (page.for_replay()?, self.state.lock());
        // The run may have continued as new since, and what follows that is not for this replay.
        entries.retain(|stored| stored.seq <= self.trial.last_seq);
        for stored in entries.iter().filter(|_| self.trial.printer.is_some()) {
            if let Entry::Log(line) = &stored.stamped.entry
                && line.position.is_none()
            {
                state.body_lines.push_back((stored.seq, line.stream, line.message.clone()));
            }
        }
        state.read_to = page.last_seq();
        state.machine.supply_page(entries, page.last_seq() >= self.trial.last_seq);
        Ok(())
    }
}

#[async_trait]
impl sandbox::Session for Proof {
    fn begin(&self, name: String, request: Request) -> Result<Operation, Failure> {
        self.with(|machine| machine.begin(name, request))
    }

    fn abandon(&self, operation: Operation) {
        self.with(|machine| machine.abandon(operation));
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
                None => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
            }
        }
    }

    async fn continue_as_new(&self, input: &str, options: Option<String>) -> Result<Failure, Halted> {
        let sequel = match self.with(|machine| machine.check_continuation(input, options)) {
            Ok(sequel) => sequel,
            Err(refusal) => return Ok(refusal),
        };
        loop {
            match self.with(|machine| machine.continue_as_new(&sequel, &self.beginning, 0, [0; 32])) {
                Ending::NeedPage => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
                Ending::Close(_) => return Err(self.halt(Ok(Finding::GoesOn))),
                Ending::Block(divergence) => return Err(self.halt(Ok(Finding::Unfit(divergence)))),
            }
        }
    }

    async fn next(&self) -> Result<Result<Cue, Failure>, Halted> {
        loop {
            match self.with(Machine::next) {
                Next::NeedPage => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
                Next::Cue(result @ Cue::Finished(_)) => return Ok(Ok(result)),
                Next::Refuse(failure) => return Ok(Err(failure)),
                Next::Block(failure) if failure.code == code::DIVERGED => {
                    return Err(self.halt(Ok(Finding::Unfit(failure))));
                }
                _ => return Err(self.halt(Ok(Finding::GoesOn))),
            }
        }
    }

    async fn complete(&self, _: Operation, _: Result<String, Failure>) -> Result<bool, Halted> {
        Ok(false)
    }

    fn log(&self, stream: Stream, line: String) {
        if let Some(print) = &self.trial.printer {
            print(stream, line);
        }
    }

    fn report(&self, report: Report) -> Result<(), Error> {
        self.with(|machine| machine.report(report))
    }

    async fn emit(&self, chunk: &str, options: Option<String>) -> Result<(), Error> {
        self.with(|machine| machine.chunk(chunk, options)).map(drop)
    }

    fn span(&self) -> Option<SpanId> {
        None
    }

    fn now(&self) -> Timestamp {
        self.trial.now
    }

    async fn sleep_until(&self, time: Timestamp) -> Result<(), Halted> {
        let is_asleep = time > self.trial.now && self.with(|machine| machine.is_replay_over());
        if is_asleep { Err(self.halt(Ok(Finding::GoesOn))) } else { Ok(()) }
    }

    fn gate(self: Arc<Self>) -> BoxFuture<'static, bool> {
        Box::pin(async { false })
    }

    async fn secret(&self, _: &str) -> Result<Option<OpenSecret>, Failure> {
        Ok(None)
    }
}
