//! Replays a journal with every effect shut off: no body runs, and nothing is written.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::engine::storage::Page;
use crate::journal::entry::{Entry, RunRetried, RunUpgraded, Stamped, Stored};
use crate::journal::machine::{Ending, LostAttempts, Machine, Next, Patched, ResultRead, Unfinished};
use crate::journal::replay_start::ReplayStart;
use crate::journal::retry::withdrawn;
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::secret::OpenSecret;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::version::Version;
use crate::model::work::{AttemptId, Completion, Gate, Report, Request, Side, Stream, Work};
use crate::model::{Operation, Seq};
use crate::sandbox::{
    self, BlobUpload, CheckedRequest, Exit, Halted, Launch, OpenBlob, Program, ResponseBody, Sandbox, SystemRandom,
};

/// Reads the page of a journal that follows an entry.
pub type Pages = Box<dyn Fn(Seq) -> BoxFuture<'static, Result<Page, Error>> + Send + Sync>;
pub type Printer = Box<dyn Fn(Stream, String) + Send + Sync>;

/// A run's journal, and the version to replay it on.
pub struct DryReplay {
    pub namespace: String,
    pub id: String,
    pub version: Arc<Version>,
    pub pages: Pages,
    pub replay_from: Seq,
    pub last_seq: Seq,
    pub now: Timestamp,
    /// Receives what handler code prints, and in between the lines of bodies, which come from the journal.
    pub printer: Option<Printer>,
    /// If set, the journal is replayed as a retry would have it, without these entries.
    pub withdrawn: Option<BTreeSet<Seq>>,
}

pub enum DryReplayResult {
    /// The code reached the journal's end, and would continue from there.
    Continues,
    /// The code reached the journal's end and returned. This would be the closing entry.
    Ends(Box<Stamped>),
    /// The code returned a mistake that it got from the journal. A resume would try that operation again.
    Repairable(Failure),
    /// The code diverged from the journal, trapped, or exceeded a limit.
    Unfit(Failure),
}

/// Where the code has left its journal.
#[derive(Deserialize)]
pub(super) struct Divergence {
    pub seq: Seq,
    pub operation: Operation,
    difference: String,
}

impl Divergence {
    pub fn of(failure: &Failure) -> Option<Self> {
        serde_json::from_str(failure.details.as_ref().filter(|_| failure.code == code::DIVERGED)?.as_str()).ok()
    }
}

/// Says why the code does not fit, in words that are the same for all runs with that difference.
pub(super) fn reason(failure: &Failure) -> String {
    match Divergence::of(failure) {
        Some(Divergence { operation, difference, .. }) => format!("at operation {operation} {difference}"),
        None => failure.message.clone(),
    }
}

/// Serves the instance of a dry replay.
struct DrySession {
    replay_start: ReplayStart,
    replay: DryReplay,
    state: Mutex<State>,
}

struct State {
    machine: Machine,
    read_to: Seq,
    /// The lines of bodies that have been read and not printed yet.
    body_lines: VecDeque<(Seq, Stream, String)>,
    /// Set when the session halts the instance.
    result: Option<Result<DryReplayResult, Error>>,
}

impl DryReplay {
    /// Gives the machine the entries up to `read_to`. The journal's end is followed by the entry that an upgrade or a
    /// retry would write, so that the code is judged under its own edition from there on.
    fn supply_page(&self, machine: &mut Machine, mut entries: Vec<Stored>, read_to: Seq) {
        let is_last_page = read_to >= self.last_seq;
        for Stored { seq, stamped } in &mut entries {
            if self.withdrawn.as_ref().is_some_and(|seqs| seqs.contains(seq)) {
                stamped.entry = Entry::EntryWithdrawn(withdrawn(&stamped.entry));
            }
        }
        if is_last_page {
            let (version, rules) = (self.version.version, self.version.deployment.edition);
            let entry = if self.withdrawn.is_some() {
                let (source, identity, children) = Default::default();
                Entry::RunRetried(RunRetried { source, by: None, version, rules, identity, children })
            } else {
                Entry::RunUpgraded(RunUpgraded { from: version, to: version, rules: Some(rules), by: None })
            };
            let stamped = Stamped { at: Timestamp::default(), entry };
            entries.push(Stored { seq: self.last_seq.saturating_add(1), stamped });
        }
        machine.supply_page(entries, is_last_page);
    }

    /// Also returns what the handler is left waiting for. An error means that the journal could not be read, or is a
    /// shortage.
    pub(super) async fn run(
        self,
        sandbox: &Sandbox,
        program: &Program,
    ) -> Result<(DryReplayResult, Unfinished), Error> {
        let start = (self.pages)(self.replay_from - 1).await?.replay_start()?;
        // What becomes of a lost attempt is decided after the journal's end, where a dry replay stops.
        let mut machine = Machine::new(&start, LostAttempts::Count);
        machine.allow_queues(self.version.deployment.allow_queues.clone());
        self.supply_page(&mut machine, Vec::new(), start.seq);
        let state = State { machine, read_to: start.seq, body_lines: VecDeque::new(), result: None };
        let session = Arc::new(DrySession { replay_start: start.clone(), replay: self, state: Mutex::new(state) });
        let launch = Launch {
            session: session.clone(),
            version: session.replay.version.clone(),
            namespace: session.replay.namespace.clone(),
            id: session.replay.id.clone(),
            parent: start.parent,
            input: start.input,
            seed: start.seed,
            body_random: Box::new(SystemRandom),
            created_at: start.at,
        };
        let (exit, _) = sandbox.run(program, launch).await;
        let result = Self::judge(&session, exit).await?;
        Ok((result, session.with_machine(|machine| machine.unfinished())))
    }

    async fn judge(session: &DrySession, exit: Exit) -> Result<DryReplayResult, Error> {
        match exit {
            Exit::Halted => session.state.lock().result.take().expect("a dry replay halts with a result"),
            Exit::Short(shortage) => Err(shortage),
            Exit::Spent => unreachable!("a dry replay makes no request"),
            Exit::Fault(failure) => Ok(DryReplayResult::Unfit(failure)),
            Exit::Returned(returned) => loop {
                match session.with_machine(|machine| machine.end(&returned)) {
                    Ending::NeedPage => session.read_page().await?,
                    Ending::Close(entry) => return Ok(DryReplayResult::Ends(entry.into())),
                    Ending::Reopened => return Ok(DryReplayResult::Continues),
                    Ending::Block(failure) if session.with_machine(|machine| machine.resume_would_reopen(&failure)) => {
                        return Ok(DryReplayResult::Repairable(failure));
                    }
                    Ending::Block(failure) => return Ok(DryReplayResult::Unfit(failure)),
                }
            },
        }
    }
}

impl DrySession {
    fn with_machine<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let State { machine, body_lines, .. } = &mut *self.state.lock();
        let value = act(machine);
        drop(machine.drain());
        let upcoming = machine.upcoming().unwrap_or(Seq::MAX);
        while let Some((_, stream, line)) = body_lines.pop_front_if(|(seq, ..)| *seq < upcoming) {
            sandbox::Session::log(self, stream, line);
        }
        value
    }

    fn halt(&self, result: Result<DryReplayResult, Error>) -> Halted {
        self.state.lock().result = Some(result);
        Halted
    }

    async fn read_page(&self) -> Result<(), Error> {
        let after = self.state.lock().read_to;
        tokio::task::coop::consume_budget().await;
        let page = (self.replay.pages)(after).await?;
        let mut entries = page.for_replay()?;
        let mut state = self.state.lock();
        // The run may have continued as new since its row was read, and the entries after that belong to another
        // replay.
        entries.retain(|stored| stored.seq <= self.replay.last_seq);
        for stored in entries.iter().filter(|_| self.replay.printer.is_some()) {
            if let Entry::Log(line) = &stored.stamped.entry
                && line.position.is_none()
            {
                state.body_lines.push_back((stored.seq, line.stream, line.message.clone()));
            }
        }
        state.read_to = page.last_seq();
        self.replay.supply_page(&mut state.machine, entries, page.last_seq());
        Ok(())
    }

    async fn read_back(&self, mut read: ResultRead) -> Result<(), Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            let page = (self.replay.pages)(read.after).await?;
            if let Some(result) = page.answer_to(&read)? {
                self.with_machine(|machine| machine.supply_result(result));
                return Ok(());
            }
            read.after = page.last_seq();
        }
    }
}

#[async_trait]
impl sandbox::Session for DrySession {
    fn begin(&self, name: String, request: Request) -> Result<Operation, Failure> {
        self.with_machine(|machine| machine.begin(name, request))
    }

    fn abandon(&self, operation: Operation) {
        self.with_machine(|machine| machine.abandon(operation));
    }

    async fn patched(&self, name: &str) -> Result<Result<bool, Failure>, Halted> {
        loop {
            match self.with_machine(|machine| machine.patched(name)) {
                Ok(Patched::Answer(answer)) => return Ok(Ok(answer)),
                Ok(Patched::NeedPage) => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
    }

    async fn continue_as_new(&self, input: &str, options: Option<String>) -> Result<Failure, Halted> {
        let continuation = match self.with_machine(|machine| machine.check_continuation(input, options)) {
            Ok(continuation) => continuation,
            Err(refusal) => return Ok(refusal),
        };
        let Self { replay_start, replay: DryReplay { version, .. }, .. } = self;
        loop {
            match self.with_machine(|machine| machine.continue_as_new(&continuation, replay_start, version, [0; 32])) {
                Ending::NeedPage => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
                Ending::Close(_) | Ending::Reopened => return Err(self.halt(Ok(DryReplayResult::Continues))),
                Ending::Block(divergence) => return Err(self.halt(Ok(DryReplayResult::Unfit(divergence)))),
            }
        }
    }

    async fn next(&self) -> Result<Result<Work, Failure>, Halted> {
        loop {
            match self.with_machine(Machine::next) {
                Next::NeedPage => self.read_page().await.map_err(|error| self.halt(Err(error)))?,
                Next::NeedResult(read) => self.read_back(read).await.map_err(|error| self.halt(Err(error)))?,
                Next::Work(result @ Work::Finished(_)) => return Ok(Ok(result)),
                Next::Refuse(failure) => return Ok(Err(failure)),
                Next::Block(failure) if failure.code == code::DIVERGED => {
                    return Err(self.halt(Ok(DryReplayResult::Unfit(failure))));
                }
                // The machine asks for these only after it has replayed the whole journal.
                Next::Work(Work::Execute(_) | Work::Bodies { .. })
                | Next::AskAgain
                | Next::NeedMail(_)
                | Next::NeedCallAnswers(_)
                | Next::NeedCallAnswer(_)
                | Next::NeedReplies(_)
                | Next::NeedTickets
                | Next::StartThrottled(_)
                | Next::Propose(_)
                | Next::Perform(_)
                | Next::Idle(_)
                | Next::Pause(_)
                | Next::Block(_) => return Err(self.halt(Ok(DryReplayResult::Continues))),
            }
        }
    }

    /// The two differ only in how bodies run, and here none does.
    async fn next_turn(&self) -> Result<Result<Work, Failure>, Halted> {
        self.next().await
    }

    fn enter(&self, _: Side) {}

    async fn news(&self) {}

    fn complete(&self, _: Operation, _: Result<String, Failure>) -> Completion {
        Completion::NotOpen
    }

    async fn keep_pace(&self) -> Result<(), Halted> {
        Ok(())
    }

    fn log(&self, stream: Stream, line: String) {
        if let Some(print) = &self.replay.printer {
            print(stream, line);
        }
    }

    fn refuse_request(&self) -> Failure {
        self.with_machine(Machine::refuse_request)
    }

    fn warn_about_request(&self, _: String) {}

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
        self.with_machine(|machine| machine.emit(chunk, options))
    }

    fn span(&self, _: Option<AttemptId>) -> Option<SpanId> {
        None
    }

    fn now(&self) -> Timestamp {
        self.replay.now
    }

    async fn sleep_until(&self, time: Timestamp) -> Result<(), Halted> {
        let is_asleep = time > self.replay.now
            && self.with_machine(|machine| {
                machine.replay_up_to_an_operation();
                machine.is_replay_over()
            });
        if is_asleep { Err(self.halt(Ok(DryReplayResult::Continues))) } else { Ok(()) }
    }

    fn gate(self: Arc<Self>, _: Option<AttemptId>) -> BoxFuture<'static, Gate> {
        Box::pin(async { Gate::StepOver })
    }

    async fn send(&self, _: Option<AttemptId>, _: CheckedRequest) -> Result<http::Response<ResponseBody>, Failure> {
        unreachable!("the gate of a dry replay never opens")
    }

    async fn secret(&self, _: &str) -> Result<Option<OpenSecret>, Failure> {
        Ok(None)
    }

    async fn put_blob(&self, _: Option<AttemptId>, _: BlobUpload<'_>) -> Result<Blob, Error> {
        Err(no_blobs())
    }

    async fn open_blob(
        self: Arc<Self>,
        _: Option<AttemptId>,
        _: &str,
        _: Option<ByteRange>,
    ) -> Result<OpenBlob, Error> {
        Err(no_blobs())
    }
}

fn no_blobs() -> Error {
    Error::new(Code::Forbidden, "only a body reaches blobs, and this replay runs none")
}
