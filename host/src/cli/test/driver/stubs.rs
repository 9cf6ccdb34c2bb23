//! Has the test's own functions answer the steps, tasks and requests of a simulated host.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;

use super::protocol::{Binary, Peer, Question, Response, pairs};
use crate::cli::input::HumanDuration;
use crate::cli::test::outside::{self, Canned, Outside, check_request_count};
use crate::cli::test::scenario::{Limits, TaskError};
use crate::cli::test::stage::DAY;
use crate::engine::environment::{SimulatedNetwork, StandIn, StepRequest, StepStart};
use crate::engine::types::Task;
use crate::model::json::Json;
use crate::model::throttle::ThrottleLimits;
use crate::model::work::AttemptId;

pub struct Stubs {
    peer: Arc<Peer>,
    throttles: BTreeMap<String, Limits>,
    attempts: AtomicUsize,
    /// An attempt that a crash has cut short is made again, and gets the same answers without a second call of a stub.
    /// So a test's assertions on its requests hold in each rerun.
    steps: Mutex<BTreeMap<(String, AttemptId), Option<Canned>>>,
    requests: Mutex<Requests>,
    /// Why the test cannot go on, once that is so.
    pub aborted: SetOnce<String>,
}

/// A request's run and attempts. A repeated attempt gets its replies in order, since its requests may hold the time.
/// The work that outlives an attempt is not repeated in order, so its requests also have their URL here.
type RequestKey = (String, Vec<AttemptId>, Option<String>);

#[derive(Default)]
struct Requests {
    replies: BTreeMap<RequestKey, Vec<Reply>>,
    /// How many of each key's replies the host that is up has had.
    taken: BTreeMap<RequestKey, usize>,
}

#[derive(Clone, Deserialize)]
struct Reply {
    response: Option<Response>,
    after: HumanDuration,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    result: Json,
    error: Option<TaskError>,
    retry_after: Option<HumanDuration>,
    after: HumanDuration,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answered<T> {
    Answer(T),
    Abort,
}

impl Stubs {
    pub fn new(peer: Arc<Peer>, throttles: BTreeMap<String, Limits>) -> Self {
        let (attempts, steps, requests) = Default::default();
        Self { peer, throttles, attempts, steps, requests, aborted: SetOnce::new() }
    }

    /// Returns `None` if the test is aborted.
    fn ask<T: DeserializeOwned>(&self, question: &Question) -> Option<T> {
        if self.aborted.initialized() {
            return None;
        }
        self.peer.send(question);
        self.or_abort(self.peer.receive().context("a stub's answer cannot be used").and_then(
            |answered| match answered {
                Answered::Answer(answer) => Ok(answer),
                Answered::Abort => Err(anyhow!("a stub has failed")),
            },
        ))
    }

    fn or_abort<T>(&self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.aborted.set(format!("{error:#}"))).ok()
    }

    fn canned_answer(&self, answer: Option<Answer>) -> Canned {
        let (outcome, after) = match answer {
            Some(Answer { result, error: None, after, .. }) => (Ok(result), after.0),
            Some(Answer { error: Some(mut error), retry_after, after, .. }) => {
                error.retry_after_ms = retry_after.map(|delay| delay.0.as_millis() as u64);
                (Err(error), after.0)
            }
            // Time stands still once a test is aborted, so no run fails for that reason and hides the real one.
            None => (Ok(Json::default()), DAY),
        };
        Canned { number: self.attempts.fetch_add(1, Relaxed), outcome, after, _waiting: Arc::default() }
    }

    fn reply_to(&self, StepRequest { run, attempts, checked }: StepRequest<'_>) -> Option<Reply> {
        let request = checked.request;
        let (method, url, body) = (request.method().as_str(), &request.uri().to_string(), request.body());
        let stray_url = attempts.is_empty().then(|| url.clone());
        let key = (run.into(), attempts, stray_url);
        let Requests { replies, taken } = &mut *self.requests.lock();
        let (replies, taken) = (replies.entry(key.clone()).or_default(), taken.entry(key).or_default());
        self.or_abort(check_request_count(*taken, &format!("{method} {url}")))?;
        if *taken == replies.len() {
            let headers = pairs(request.headers());
            replies.push(self.ask(&Question::Request { run, method, url, headers, body: Binary(body.clone()) })?);
        }
        *taken += 1;
        Some(replies[*taken - 1].clone())
    }
}

#[async_trait]
impl SimulatedNetwork for Stubs {
    async fn answer(&self, request: StepRequest<'_>) -> Result<http::Response<Bytes>, String> {
        let Some(Reply { response, after }) = self.reply_to(request) else { return pending().await };
        if !after.0.is_zero() {
            tokio::time::sleep(after.0).await;
        }
        let Response { status, headers, body } = response.ok_or("the test has broken the connection")?;
        let head = headers.into_iter().fold(http::Response::builder(), |head, (name, value)| head.header(name, value));
        let built = head.status(status).body(body.0).context("a stub's response cannot be used");
        let Some(response) = self.or_abort(built) else { return pending().await };
        Ok(response)
    }

    fn stand_in(self: Arc<Self>, StepStart { run, name, attempt }: StepStart<'_>) -> Option<StandIn> {
        let ask = || match self.ask(&Question::Step { name, run, attempt: attempt.number, key: &attempt.key }) {
            Some(None) => None,
            answer => Some(self.canned_answer(answer.flatten())),
        };
        let key = (format!("{run} {name}"), (attempt.operation, attempt.number));
        let canned = self.steps.lock().entry(key).or_insert_with(ask).clone()?;
        Some(outside::stand_in(self, canned))
    }
}

impl Outside for Stubs {
    fn limits_of(&self, throttle: &str) -> Option<ThrottleLimits> {
        self.throttles.get(throttle).map(|limits| limits.0)
    }

    fn accept(&self, Task { task, run, attempt, key, input, .. }: &Task) -> Canned {
        self.canned_answer(self.ask(&Question::Task { name: task, run, attempt: *attempt, key, input }))
    }

    fn note_crash(&self) {
        self.requests.lock().taken.clear();
    }
}
