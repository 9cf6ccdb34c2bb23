//! Answers a scenario's requests: at first from its replies, and in a rerun as they were answered then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::scenario::Scenario;
use crate::cli::terminal::brief;
use crate::engine::rehearsal::{Call, Network};
use crate::model::Operation;

/// A run, and attempts of its steps.
pub type Wave = (String, Vec<(Operation, u32)>);

#[derive(Clone)]
pub struct Exchange {
    run: String,
    attempts: Vec<(Operation, u32)>,
    /// The method and the URL.
    line: String,
    headers: BTreeMap<String, Vec<String>>,
    body: Bytes,
    /// Its place among the scenario's.
    reply: Option<usize>,
}

pub struct Canned {
    scenario: Arc<Scenario>,
    is_rerun: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The requests of the take without a crash.
    tape: Vec<Exchange>,
    /// The places on the tape of those made since the last crash, and of all that were made.
    used: BTreeSet<usize>,
    ever_used: BTreeSet<usize>,
    problems: Vec<String>,
    /// Their bodies drew random numbers, or got different replies to equal requests. Nothing says which got which, so
    /// after a crash that only some of them had ended before, the rest could not be given theirs again.
    uncuttable: BTreeSet<Wave>,
}

impl Canned {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, is_rerun: false, state: Mutex::default() }
    }

    pub fn for_rerun(&self) -> Self {
        let state = State { tape: self.state.lock().tape.clone(), ..State::default() };
        Self { scenario: self.scenario.clone(), is_rerun: true, state: Mutex::new(state) }
    }

    pub fn uncuttable(&self) -> BTreeSet<Wave> {
        self.state.lock().uncuttable.clone()
    }

    /// An attempt that was cut short makes its requests again.
    pub fn note_crash(&self) {
        self.state.lock().used.clear();
    }

    /// The first request that was wrong, or else the first that was missing.
    pub fn problem(&self) -> Option<String> {
        let State { tape, ever_used, problems, .. } = &*self.state.lock();
        let missing = if self.is_rerun {
            let left = (0..).zip(tape).find(|(place, _)| !ever_used.contains(place));
            left.map(|(_, exchange)| format!("it never made the request {}", exchange.line))
        } else {
            let mut replies = (0..).zip(&self.scenario.replies);
            let left = replies.find(|&(place, _)| tape.iter().all(|exchange| exchange.reply != Some(place)));
            left.map(|(place, reply)| format!("no request took reply {}, for {}", place + 1, reply.url))
        };
        problems.first().cloned().or(missing)
    }

    /// The first reply that fits and is unused, or else the last that fits.
    fn record(&self, made: Exchange, method: &str, url: &str) -> Result<usize, String> {
        let State { tape, uncuttable, .. } = &mut *self.state.lock();
        let fitting = self.scenario.replies.iter().enumerate().filter(|(_, reply)| reply.matches(method, url));
        let mut places = fitting.map(|(place, _)| place);
        let unused = places.clone().find(|&place| tape.iter().all(|earlier| earlier.reply != Some(place)));
        let reply = unused.or(places.next_back());
        let twins = tape.iter().filter(|earlier| {
            earlier.reply != reply && earlier.may_share_a_body_with(&made) && made.difference(earlier).is_none()
        });
        uncuttable.extend(twins.map(|earlier| (earlier.run.clone(), earlier.attempts.clone())));
        tape.push(Exchange { reply, ..made });
        reply.ok_or_else(|| format!("the scenario has no reply for {method} {url}; add one to `replies`"))
    }

    fn replay(&self, made: Exchange) -> Result<usize, String> {
        let State { tape, used, ever_used, .. } = &mut *self.state.lock();
        let mut of_this_attempt =
            (0..).zip(&*tape).filter(|(place, taped)| !used.contains(place) && taped.may_share_a_body_with(&made));
        let nearest = of_this_attempt.clone().next().map(|(_, taped)| taped);
        let Some((place, taped)) = of_this_attempt.find(|(_, taped)| made.difference(taped).is_none()) else {
            let difference = nearest.and_then(|taped| made.difference(taped));
            return Err(format!("the request {} {}", made.line, difference.unwrap_or("is new".into())));
        };
        used.insert(place);
        ever_used.insert(place);
        taped.reply.ok_or_else(|| "the scenario has no reply".into())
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
impl Network for Canned {
    fn note_draw(&self, run: &str, wave: &[(Operation, u32)]) {
        self.state.lock().uncuttable.insert((run.into(), wave.into()));
    }

    async fn answer(&self, Call { run, attempts, request }: Call<'_>) -> Result<http::Response<Bytes>, String> {
        let (method, url, mut headers) =
            (request.method().as_str(), request.uri().to_string(), BTreeMap::<_, Vec<_>>::new());
        for (name, value) in request.headers().iter().filter(|(name, _)| *name != http::header::CONTENT_LENGTH) {
            headers.entry(name.to_string()).or_default().push(String::from_utf8_lossy(value.as_bytes()).into());
        }
        let (line, body) = (format!("{method} {url}"), request.body().clone());
        let made = Exchange { run: run.into(), attempts, line, headers, body, reply: None };
        let place = if self.is_rerun { self.replay(made) } else { self.record(made, method, &url) };
        let place = place.inspect_err(|problem| self.state.lock().problems.push(problem.clone()))?;
        Ok(self.scenario.replies[place].response().expect("it was checked as it was read"))
    }
}
