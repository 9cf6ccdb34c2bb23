//! Answers a scenario's requests: from its `replies` in the first execution, and as they were answered then in each
//! rerun.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::scenario::Scenario;
use crate::cli::terminal::brief;
use crate::engine::environment::{SimulatedNetwork, StepRequest};
use crate::model::Operation;

/// A run's id, and the attempts that were open together.
pub type Wave = (String, Vec<(Operation, u32)>);

#[derive(Clone)]
pub struct Exchange {
    run: String,
    attempts: Vec<(Operation, u32)>,
    /// The method and the URL.
    line: String,
    headers: BTreeMap<String, Vec<String>>,
    body: Bytes,
    /// The index of the scenario's reply that answered it.
    reply: Option<usize>,
}

pub struct ScriptedNetwork {
    scenario: Arc<Scenario>,
    is_rerun: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The requests of the first execution, which has no crash.
    recorded: Vec<Exchange>,
    /// Indexes into `recorded`: the requests that were repeated since the last crash, and those that were ever
    /// repeated.
    used: BTreeSet<usize>,
    ever_used: BTreeSet<usize>,
    problems: Vec<String>,
    /// Waves whose bodies drew random numbers, or got different replies to equal requests. The host cannot tell which
    /// body got which. After a crash in the middle of such a wave, the remaining bodies could not get the same values
    /// again.
    unrepeatable_waves: BTreeSet<Wave>,
}

impl ScriptedNetwork {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, is_rerun: false, state: Mutex::default() }
    }

    pub fn for_rerun(&self) -> Self {
        let state = State { recorded: self.state.lock().recorded.clone(), ..State::default() };
        Self { scenario: self.scenario.clone(), is_rerun: true, state: Mutex::new(state) }
    }

    pub fn unrepeatable_waves(&self) -> BTreeSet<Wave> {
        self.state.lock().unrepeatable_waves.clone()
    }

    /// Allows the recorded requests again, since an attempt that a crash cut short repeats them.
    pub fn note_crash(&self) {
        self.state.lock().used.clear();
    }

    /// Describes the first request that was wrong, or else the first that was missing.
    pub fn problem(&self) -> Option<String> {
        let State { recorded, ever_used, problems, .. } = &*self.state.lock();
        let missing = if self.is_rerun {
            let left = (0..).zip(recorded).find(|(place, _)| !ever_used.contains(place));
            left.map(|(_, exchange)| format!("it never made the request {}", exchange.line))
        } else {
            let mut replies = (0..).zip(&self.scenario.replies);
            let left = replies.find(|&(place, _)| recorded.iter().all(|exchange| exchange.reply != Some(place)));
            left.map(|(place, reply)| format!("no request took reply {}, for {}", place + 1, reply.url))
        };
        problems.first().cloned().or(missing)
    }

    /// Records a request, and picks its reply: the first that fits and is unused, or else the last that fits.
    fn record(&self, made: Exchange, method: &str, url: &str) -> Result<usize, String> {
        let State { recorded, unrepeatable_waves, .. } = &mut *self.state.lock();
        let fitting = self.scenario.replies.iter().enumerate().filter(|(_, reply)| reply.matches(method, url));
        let mut places = fitting.map(|(place, _)| place);
        let unused = places.clone().find(|&place| recorded.iter().all(|earlier| earlier.reply != Some(place)));
        let reply = unused.or(places.next_back());
        let equal_requests = recorded.iter().filter(|earlier| {
            earlier.reply != reply && earlier.may_share_a_body_with(&made) && made.difference(earlier).is_none()
        });
        unrepeatable_waves.extend(equal_requests.map(|earlier| (earlier.run.clone(), earlier.attempts.clone())));
        recorded.push(Exchange { reply, ..made });
        reply.ok_or_else(|| format!("the scenario has no reply for {method} {url}; add one to `replies`"))
    }

    fn replay(&self, made: Exchange) -> Result<usize, String> {
        let State { recorded, used, ever_used, .. } = &mut *self.state.lock();
        let mut of_this_attempt = (0..)
            .zip(&*recorded)
            .filter(|(place, earlier)| !used.contains(place) && earlier.may_share_a_body_with(&made));
        let nearest = of_this_attempt.clone().next().map(|(_, earlier)| earlier);
        let Some((place, earlier)) = of_this_attempt.find(|(_, earlier)| made.difference(earlier).is_none()) else {
            let difference = nearest.and_then(|earlier| made.difference(earlier));
            return Err(format!("the request {} {}", made.line, difference.unwrap_or("is new".into())));
        };
        used.insert(place);
        ever_used.insert(place);
        earlier.reply.ok_or_else(|| "the scenario has no reply".into())
    }
}

impl Exchange {
    fn may_share_a_body_with(&self, other: &Self) -> bool {
        self.run == other.run && self.attempts.iter().any(|open| other.attempts.contains(open))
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
impl SimulatedNetwork for ScriptedNetwork {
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
            headers.entry(name.to_string()).or_default().push(String::from_utf8_lossy(value.as_bytes()).into());
        }
        let line = format!("{method} {url}");
        let body = request.body().clone();
        let made = Exchange { run: run.into(), attempts, line, headers, body, reply: None };
        let place = if self.is_rerun { self.replay(made) } else { self.record(made, method, &url) };
        let place = place.inspect_err(|problem| self.state.lock().problems.push(problem.clone()))?;
        Ok(self.scenario.replies[place].response().expect("it was checked as it was read"))
    }
}
