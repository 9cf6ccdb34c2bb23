//! Answers a scenario's requests: from its `replies` in the first execution, and as they were answered then in each
//! rerun. A task, or a step that the scenario replaces, is matched with an answer in the same way, and counts as a
//! request here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::blobs::{BlobDigests, Uploads};
use super::order::{HeldReplies, Order, Release};
use super::outside::{self, Canned, Outside, check_request_count};
use super::scenario::{Scenario, TaskError};
use crate::cli::terminal::brief;
use crate::engine::Host;
use crate::engine::environment::{SimulatedNetwork, StandIn, StepRequest, StepStart};
use crate::engine::types::Task;
use crate::model::Operation;
use crate::model::json::Json;
use crate::model::throttle::ThrottleLimits;

/// A run's id, and the attempts that were open together.
pub type Wave = (String, Vec<(Operation, u32)>);
/// A run's id, a step, and the number of its attempt.
pub type RunAttempt = (String, (Operation, u32));

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Request,
    Task,
    Step,
}

impl Kind {
    /// The words for the task or the step of that name.
    pub fn line(self, name: &str) -> String {
        format!("the {} {name:?}", if self == Self::Task { "task" } else { "step" })
    }
}

#[derive(Clone)]
pub struct Exchange {
    pub run: String,
    pub attempts: Vec<(Operation, u32)>,
    /// The method and the URL, or the words that name a task or a step.
    pub line: String,
    pub kind: Kind,
    pub headers: BTreeMap<String, Vec<String>>,
    pub body: Bytes,
    /// Whether another request was waiting for its reply when this one was made.
    is_concurrent: bool,
    /// The index of the scenario's reply that answered it. The answers to tasks and steps are counted after the replies.
    reply: Option<usize>,
}

pub struct ScriptedNetwork {
    scenario: Arc<Scenario>,
    purpose: Purpose,
    /// The requests of the first execution. It is empty during that execution.
    recorded: Vec<Exchange>,
    held: HeldReplies,
    /// In edition 1 only the answers to tasks are held.
    holds_replies: bool,
    /// It is set when the execution begins.
    blobs: OnceLock<(Arc<BlobDigests>, Arc<Uploads>)>,
    /// The host that is up. Its runs go on while it is still starting.
    host: watch::Sender<Option<Host>>,
    /// Each request that waits for its reply has a clone.
    waiting: Arc<()>,
    state: Mutex<State>,
}

enum Purpose {
    First,
    /// The requests must be those of the first execution. If `checked` is set, that goes only for those attempts.
    Crash {
        checked: Option<Arc<BTreeSet<RunAttempt>>>,
    },
    /// The requests may differ from those of the first execution.
    OtherOrder,
}

#[derive(Default)]
struct State {
    made: Vec<Exchange>,
    /// Indexes into `recorded`: the requests that were repeated since the last crash, and those that were ever
    /// repeated.
    used: BTreeSet<usize>,
    ever_used: BTreeSet<usize>,
    problems: Vec<String>,
    has_guessed: bool,
    /// Whether an attempt has made too many requests. None is answered from then on.
    is_flooded: bool,
    /// Waves whose bodies drew random numbers, or got different replies to equal requests. The host cannot tell which
    /// body got which. After a crash in the middle of such a wave, the remaining bodies could not get the same values
    /// again.
    unrepeatable_waves: BTreeSet<Wave>,
}

impl ScriptedNetwork {
    pub fn new(scenario: Arc<Scenario>, order: Order, holds_replies: bool) -> Self {
        Self {
            scenario,
            purpose: Purpose::First,
            recorded: Vec::new(),
            held: HeldReplies::new(order),
            holds_replies,
            blobs: OnceLock::new(),
            host: watch::Sender::default(),
            waiting: Arc::default(),
            state: Mutex::default(),
        }
    }

    pub fn for_crash(&self, checked: Option<Arc<BTreeSet<RunAttempt>>>) -> Self {
        self.for_rerun(Purpose::Crash { checked }, Order::default())
    }

    pub fn for_order(&self, order: Order) -> Self {
        self.for_rerun(Purpose::OtherOrder, order)
    }

    fn for_rerun(&self, purpose: Purpose, order: Order) -> Self {
        Self { purpose, recorded: self.requests(), ..Self::new(self.scenario.clone(), order, self.holds_replies) }
    }

    pub fn note_start(&self, digests: Arc<BlobDigests>, uploads: Arc<Uploads>) {
        assert!(self.blobs.set((digests, uploads)).is_ok(), "a network serves one execution");
    }

    fn digests(&self) -> &BlobDigests {
        &self.blobs.get().expect("requests come after the start").0
    }

    pub fn requests(&self) -> Vec<Exchange> {
        self.state.lock().made.clone()
    }

    /// Whether the replies come in the order of their requests.
    pub fn is_in_order(&self) -> bool {
        matches!(self.purpose, Purpose::First)
    }

    pub fn releases(&self) -> Vec<Release> {
        self.held.releases()
    }

    /// Whether a request may have got a reply that the scenario meant for another.
    pub fn has_guessed(&self) -> bool {
        self.state.lock().has_guessed
    }

    pub fn unrepeatable_waves(&self) -> BTreeSet<Wave> {
        self.state.lock().unrepeatable_waves.clone()
    }

    /// Records an attempt of a call or of a step, and picks its answer.
    fn canned_answer(&self, (kind, name): (Kind, &str), run: &str, attempt: (Operation, u32), input: &str) -> Canned {
        let made = Exchange {
            run: run.into(),
            attempts: vec![attempt],
            line: kind.line(name),
            kind,
            headers: BTreeMap::new(),
            body: self.digests().in_text(input).into(),
            is_concurrent: Arc::strong_count(&self.waiting) > 1,
            reply: None,
        };
        let replies = self.scenario.replies.len();
        let answers = Vec::from_iter(self.scenario.answers());
        let fitting = (0..answers.len()).filter(|&place| answers[place].0 == (kind, name)).map(|place| replies + place);
        let (number, place) = self.record(made, &Vec::from_iter(fitting));
        let (outcome, after) = match place.map(|place| answers[place - replies].2) {
            Ok(answer) => (answer.outcome(), answer.after.0),
            Err(problem) => (Err(TaskError::permanent("not-found", problem)), Duration::ZERO),
        };
        Canned { number, outcome, after, _waiting: self.waiting.clone() }
    }

    /// Describes the first request that was wrong, or else the first that was missing.
    pub fn problem(&self) -> Option<String> {
        let State { made, ever_used, problems, .. } = &*self.state.lock();
        let missing = if let Purpose::Crash { .. } = self.purpose {
            let mut recorded = (0..).zip(&self.recorded);
            let left = recorded.find(|(place, exchange)| !ever_used.contains(place) && self.is_checked(exchange));
            left.map(|(_, exchange)| format!("it never made the request {}", exchange.line))
        } else {
            let replies = (1..).zip(&self.scenario.replies);
            let replies = replies.map(|(number, reply)| format!("no request took reply {number}, for {}", reply.url));
            let answers = self.scenario.answers().map(|((kind, name), number, _)| {
                let taker = if kind == Kind::Task { "call" } else { "attempt" };
                format!("no {taker} took answer {number} of {}", kind.line(name))
            });
            let mut unused = (0..).zip(replies.chain(answers));
            unused
                .find(|&(place, _)| made.iter().all(|exchange| exchange.reply != Some(place)))
                .map(|(_, problem)| problem)
        };
        problems.first().cloned().or(missing)
    }

    fn is_checked(&self, exchange: &Exchange) -> bool {
        // A call or a step is in the journal, so it is compared there.
        if exchange.kind != Kind::Request && matches!(self.purpose, Purpose::Crash { .. }) {
            return false;
        }
        let Purpose::Crash { checked: Some(checked) } = &self.purpose else { return true };
        exchange.attempts.iter().any(|&attempt| checked.contains(&(exchange.run.clone(), attempt)))
    }

    /// Records a request, and returns its number and the index of its reply. `fitting` has the replies that match it.
    fn record(&self, request: Exchange, fitting: &[usize]) -> (usize, Result<usize, String>) {
        let state = &mut *self.state.lock();
        let reply = match self.purpose {
            Purpose::First => state.unused_reply(&request, fitting),
            Purpose::Crash { .. } => self.repeated_reply(state, &request),
            Purpose::OtherOrder => self.likeliest_reply(state, &request, fitting),
        };
        let reply = reply.or(fitting.last().copied());
        let answer = reply.ok_or_else(|| match request.kind == Kind::Task {
            true => format!(
                "the scenario has no answer for {}; add one to `tasks`, such as {{\"result\": null}}",
                request.line
            ),
            false => format!("the scenario has no reply for {}; add one to `replies`", request.line),
        });
        state.problems.extend(answer.clone().err().filter(|_| self.is_checked(&request)));
        state.made.push(Exchange { reply, ..request });
        (state.made.len() - 1, answer)
    }

    /// A request that differs is a problem, but it still gets a reply. A failure would change the order of results, and
    /// the problem would then be put down to that.
    fn repeated_reply(&self, state: &mut State, request: &Exchange) -> Option<usize> {
        let mut of_this_attempt = (0..)
            .zip(&self.recorded)
            .filter(|(place, earlier)| !state.used.contains(place) && earlier.may_share_a_body_with(request));
        let nearest = of_this_attempt.clone().next().map(|(_, earlier)| earlier);
        let Some((place, earlier)) = of_this_attempt.find(|(_, earlier)| request.difference(earlier).is_none()) else {
            if self.is_checked(request) {
                let difference = nearest.and_then(|earlier| request.difference(earlier));
                state.problems.push(format!("the request {} {}", request.line, difference.unwrap_or("is new".into())));
            }
            return nearest?.reply;
        };
        state.used.insert(place);
        state.ever_used.insert(place);
        earlier.reply
    }

    /// The scenario lists its replies for the first execution's order. In another order, a request must get what the
    /// same request got then, though its step may have another number now.
    fn likeliest_reply(&self, state: &mut State, request: &Exchange, fitting: &[usize]) -> Option<usize> {
        let is_reordered = self.releases().iter().any(|release| release.choice > 0);
        let mut alike: Vec<_> = (0..)
            .zip(&self.recorded)
            .filter(|(place, earlier)| !state.used.contains(place) && earlier.line == request.line)
            .collect();
        let number = |exchange: &Exchange| exchange.attempts.first().map(|&(_, number)| number);
        narrow(&mut alike, |earlier| number(earlier) == number(request));
        narrow(&mut alike, |earlier| earlier.body == request.body);
        let Some(&(place, first)) = alike.first() else {
            state.has_guessed |= fitting.len() > 1;
            return None;
        };
        // Equal requests that follow one another, as in polling, keep their order.
        let may_have_swapped = request.is_concurrent || alike.iter().any(|(_, earlier)| earlier.is_concurrent);
        let replies_differ = alike.iter().any(|(_, earlier)| earlier.reply != first.reply);
        state.has_guessed |= is_reordered && may_have_swapped && replies_differ;
        state.used.insert(place);
        first.reply
    }
}

/// Keeps the exchanges that pass the test, unless none does.
fn narrow(exchanges: &mut Vec<(usize, &Exchange)>, passes: impl Fn(&Exchange) -> bool) {
    if exchanges.iter().any(|(_, exchange)| passes(exchange)) {
        exchanges.retain(|(_, exchange)| passes(exchange));
    }
}

impl State {
    fn admits(&mut self, request: &Exchange) -> bool {
        let earlier = self.made.iter().filter(|made| made.attempts == request.attempts && made.run == request.run);
        if !self.is_flooded
            && let Err(problem) = check_request_count(earlier.count(), &request.line)
        {
            self.problems.push(problem.to_string());
            self.is_flooded = true;
        }
        !self.is_flooded
    }

    /// Picks the first reply that fits and is unused, or else the last that fits.
    fn unused_reply(&mut self, request: &Exchange, fitting: &[usize]) -> Option<usize> {
        let unused = fitting.iter().find(|&&place| self.made.iter().all(|earlier| earlier.reply != Some(place)));
        let reply = unused.or(fitting.last()).copied();
        let equal_requests = self.made.iter().filter(|earlier| {
            earlier.reply != reply && earlier.may_share_a_body_with(request) && request.difference(earlier).is_none()
        });
        self.unrepeatable_waves.extend(equal_requests.map(|earlier| (earlier.run.clone(), earlier.attempts.clone())));
        reply
    }
}

impl Exchange {
    /// The requests of work that has outlived its attempt have no attempt, and count as one body's.
    fn may_share_a_body_with(&self, other: &Self) -> bool {
        self.run == other.run
            && (self.line == other.line || [self.kind, other.kind] == [Kind::Request; 2])
            && (self.attempts == other.attempts || self.attempts.iter().any(|open| other.attempts.contains(open)))
    }

    fn difference(&self, before: &Self) -> Option<String> {
        let text = |exchange: &Self| brief(&String::from_utf8_lossy(&exchange.body));
        let mut names = self.headers.keys().chain(before.headers.keys());
        if self.line != before.line {
            Some(format!("came in place of {}", before.line))
        } else if let Some(name) = names.find(|&name| self.headers.get(name) != before.headers.get(name)) {
            let [now, then] =
                [self, before].map(|exchange| exchange.headers.get(name).cloned().unwrap_or_default().join(", "));
            Some(format!("had the header {name} as {now:?}, not {then:?}"))
        } else {
            (self.body != before.body).then(|| format!("had the body {}, not {}", text(self), text(before)))
        }
    }
}

#[async_trait]
impl Outside for ScriptedNetwork {
    fn limits_of(&self, throttle: &str) -> Option<ThrottleLimits> {
        self.scenario.throttles.get(throttle).map(|limits| limits.0)
    }

    fn has_worker_for(&self, task: &str) -> bool {
        self.scenario.tasks.get(task).is_none_or(|answers| !answers.0.is_empty())
    }

    fn accept(&self, task: &Task) -> Canned {
        let operation = task.key.rsplit('-').next().and_then(|number| number.parse().ok());
        let attempt = (operation.expect("a key ends in its operation's number"), task.attempt);
        self.canned_answer((Kind::Task, &task.task), &task.run, attempt, task.input.as_str())
    }

    async fn release(&self, canned: &Canned) -> anyhow::Result<Result<Json, TaskError>> {
        if self.holds_replies || self.state.lock().made[canned.number].kind == Kind::Task {
            self.held.hold(canned.number).await;
        }
        let Ok(result) = &canned.outcome else { return Ok(canned.outcome.clone()) };
        let host = self.host.subscribe().wait_for(Option::is_some).await?.clone().expect("it has been awaited");
        let (_, uploads) = self.blobs.get().expect("attempts come after the start");
        uploads.resolve(&host, &self.scenario.blobs, result).await.map(Ok)
    }

    fn note_host(&self, host: &Host) {
        self.host.send_replace(Some(host.clone()));
    }

    fn note_idle(&self) {
        self.held.release_one();
    }

    /// Allows the recorded requests again, since an attempt that a crash cut short repeats them.
    fn note_crash(&self) {
        self.host.send_replace(None);
        self.state.lock().used.clear();
    }
}

#[async_trait]
impl SimulatedNetwork for ScriptedNetwork {
    fn stand_in(self: Arc<Self>, StepStart { run, name, attempt }: StepStart<'_>) -> Option<StandIn> {
        self.scenario.steps.get(name)?;
        let canned = self.canned_answer((Kind::Step, name), run, (attempt.operation, attempt.number), "");
        Some(outside::stand_in(self, canned))
    }

    fn note_draw(&self, run: &str, wave: &[(Operation, u32)]) {
        self.state.lock().unrepeatable_waves.insert((run.into(), wave.into()));
    }

    async fn answer(
        &self,
        StepRequest { run, attempts, checked }: StepRequest<'_>,
    ) -> Result<http::Response<Bytes>, String> {
        let request = checked.request;
        let method = request.method().as_str();
        let url = request.uri().to_string();
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in request.headers().iter().filter(|(name, _)| *name != http::header::CONTENT_LENGTH) {
            let value = self.digests().in_text(&String::from_utf8_lossy(value.as_bytes()));
            headers.entry(name.to_string()).or_default().push(value);
        }
        let line = self.digests().in_text(&format!("{method} {url}"));
        let body = self.digests().in_bytes(request.body());
        let is_concurrent = Arc::strong_count(&self.waiting) > 1;
        let _waiting = self.waiting.clone();
        let made = Exchange {
            run: run.into(),
            attempts,
            line,
            kind: Kind::Request,
            headers,
            body,
            is_concurrent,
            reply: None,
        };
        // An error would not end a loop that catches it.
        if !self.state.lock().admits(&made) {
            std::future::pending().await
        }
        let replies = &self.scenario.replies;
        let fitting: Vec<_> = (0..replies.len()).filter(|&place| replies[place].matches(method, &url)).collect();
        let (number, place) = self.record(made, &fitting);
        let place = place?;
        if !replies[place].after.0.is_zero() {
            tokio::time::sleep(replies[place].after.0).await;
        }
        if self.holds_replies {
            self.held.hold(number).await;
        }
        Ok(replies[place].response().expect("it was checked as it was read"))
    }
}
