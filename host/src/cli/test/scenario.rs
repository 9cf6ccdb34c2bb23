//! A scenario's file. `docs/testing.md` explains its keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::ask::Ask;
use super::blobs::{NamedBlob, references, with_handles};
use super::network::Kind;
use super::requests::{ExpectedRequest, is_for};
use super::stage::RUN;
use super::webhook::Webhook;
use crate::cli::input::{self, HumanDuration};
use crate::engine::types::TaskFailure;
use crate::model::json::Json;
use crate::model::rows::Status;
use crate::model::throttle::ThrottleLimits;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub input: Json,
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    /// Other projects or components, for children and other runs.
    #[serde(default)]
    pub handlers: Vec<PathBuf>,
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub asks: Vec<Ask>,
    /// With any of these, the scenario starts no run of its own.
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
    /// The id of a run that the webhooks start, which then is the scenario's run.
    run: Option<String>,
    #[serde(default)]
    pub replies: Vec<Reply>,
    #[serde(default)]
    pub tasks: BTreeMap<String, Answers>,
    /// The steps whose bodies do not run.
    #[serde(default)]
    pub steps: BTreeMap<String, Answers>,
    #[serde(default)]
    pub blobs: BTreeMap<String, NamedBlob>,
    /// A throttle that is not listed has no limit.
    #[serde(default)]
    pub throttles: BTreeMap<String, Limits>,
    /// How long the scenario continues after the last event, ask or webhook.
    #[serde(rename = "for")]
    pub length: Option<HumanDuration>,
    /// If the scenario has no run, it is `None` or has only `requests`.
    pub expect: Option<Expect>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// The delay since the previous event, or since the start.
    #[serde(default)]
    pub after: HumanDuration,
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    method: Option<String>,
    pub url: String,
    /// How long after its request the reply comes.
    #[serde(default)]
    pub after: HumanDuration,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "keep_null")]
    json: Option<Json>,
    text: Option<String>,
    /// The data of server-sent events.
    stream: Option<Vec<Json>>,
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenLimits")]
pub struct Limits(pub ThrottleLimits);

/// A throttle's limits, with the rate as the command line takes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "the limits of the throttle with that name, as `rate` or `concurrency`")]
struct WrittenLimits {
    rate: Option<String>,
    concurrency: Option<u32>,
}

impl TryFrom<WrittenLimits> for Limits {
    type Error = String;

    fn try_from(WrittenLimits { rate, concurrency }: WrittenLimits) -> Result<Self, String> {
        let rate = rate.map(|text| input::rate(&text).map_err(|remedy| format!("{text:?} is no rate; {remedy}")));
        let limits = ThrottleLimits { rate: rate.transpose()?, concurrency };
        limits.check().map(|()| Self(limits)).map_err(|error| error.message)
    }
}

/// The answers to one task or step. A task with none is taken by no worker.
pub struct Answers(pub Vec<Answer>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an answer such as {\"result\": 17} or {\"error\": \"declined\"}")]
pub struct Answer {
    #[serde(default, deserialize_with = "keep_null")]
    result: Option<Json>,
    #[serde(default, deserialize_with = "code_or_error")]
    error: Option<TaskError>,
    /// How long after its start, or its claim, the attempt ends.
    #[serde(default)]
    pub after: HumanDuration,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskError {
    code: String,
    message: Option<String>,
    retryable: Option<bool>,
    details: Option<Json>,
    pub retry_after_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    status: Option<Status>,
    #[serde(default, deserialize_with = "keep_null")]
    pub output: Option<Json>,
    /// A failure's code.
    pub error: Option<String>,
    pub messages: Option<Vec<Message>>,
    pub state: Option<BTreeMap<String, Json>>,
    pub requests: Option<Vec<ExpectedRequest>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub topic: String,
    pub payload: Json,
}

pub fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

fn code_or_error<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TaskError>, D::Error> {
    let json = Json::deserialize(deserializer)?;
    let code = serde_json::from_str(json.as_str()).map(|code| TaskError { code, ..TaskError::default() });
    code.or_else(|_| serde_json::from_str(json.as_str())).map(Some).map_err(within::<D>)
}

/// An untagged enum cannot hold raw JSON, and would hide what is wrong with an answer.
impl<'de> Deserialize<'de> for Answers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        let list = match json.as_str() {
            text if text.starts_with('[') => serde_json::from_str(text),
            text => serde_json::from_str(text).map(|answer| vec![answer]),
        };
        list.map(Self).map_err(within::<D>)
    }
}

/// Drops the position from the error of a nested parse, so that the file's own position is shown.
fn within<'de, D: Deserializer<'de>>(error: serde_json::Error) -> D::Error {
    D::Error::custom(without_position(&error))
}

pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message).into()
}

impl Scenario {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let scenario = Self::parse(&input::text(file)?, &file.with_file_name(""));
        scenario.with_context(|| format!("{} is not a valid scenario", file.display()))
    }

    pub(super) fn parse(text: &str, folder: &Path) -> anyhow::Result<Self> {
        let mut scenario: Self = serde_json::from_str(text)?;
        for reply in &scenario.replies {
            reply.response().with_context(|| format!("in the reply for {}", reply.url))?;
        }
        for (webhook, number) in scenario.webhooks.iter().zip(1..) {
            webhook.request().with_context(|| format!("in webhook {number}"))?;
        }
        scenario.check_run()?;
        for (ask, number) in scenario.asks.iter().zip(1..) {
            ensure!(ask.reply.is_none() || ask.error.is_none(), "give ask {number} only one of `reply` and `error`");
        }
        if let Some(expect) = &scenario.expect {
            if let Some(output) = &expect.output {
                output.check("the expected output")?;
            }
            Json::of(&expect.messages).check("the list of expected messages")?;
        }
        for ((kind, name), _, answer) in scenario.answers() {
            let is_clear = answer.result.is_some() != answer.error.is_some();
            ensure!(is_clear, "give each answer to {} either a `result` or an `error`", kind.line(name));
        }
        for (step, answers) in &scenario.steps {
            ensure!(!answers.0.is_empty(), "the step {step:?} has no answer; give it one, or leave it out of `steps`");
        }
        for (name, blob) in &mut scenario.blobs {
            blob.load(folder).with_context(|| format!("in the blob {name:?}"))?;
        }
        let events = scenario.events.iter().map(|event| &event.payload);
        let asks = scenario.asks.iter().map(|ask| &ask.payload);
        let results = scenario.answers().filter_map(|(.., answer)| answer.result.as_ref());
        for value in [&scenario.input].into_iter().chain(events).chain(asks).chain(results) {
            check_references(value, &scenario.blobs)?;
        }
        let replies = scenario.asks.iter_mut().filter_map(|ask| ask.reply.as_mut());
        for expected in scenario.expect.iter_mut().flat_map(Expect::values_mut).chain(replies) {
            check_references(expected, &scenario.blobs)?;
            *expected = with_handles(expected, |name| scenario.blobs[name].handle_by_digest());
        }
        Ok(scenario)
    }

    /// Refuses the keys that concern a run if the scenario has none.
    fn check_run(&self) -> anyhow::Result<()> {
        if self.webhooks.is_empty() {
            ensure!(self.run.is_none(), "`run` names a run that `webhooks` start; without those, leave it out");
        } else {
            ensure!(self.input.as_str() == "null", "a webhook handler's input is its request, so leave out `input`");
        }
        if self.has_run() {
            ensure!(self.expect.is_some(), "missing field `expect`");
        } else {
            ensure!(
                self.expect.as_ref().is_none_or(|expect| !expect.concerns_the_run())
                    && self.events.is_empty()
                    && self.asks.is_empty(),
                "with `webhooks`, give as `run` the id of the run that `expect`, `events` and `asks` are for, or leave \
                 those out"
            );
        }
        Ok(())
    }

    pub fn has_run(&self) -> bool {
        self.webhooks.is_empty() || self.run.is_some()
    }

    /// The id of the run that `expect`, `events` and `asks` are for.
    pub fn run_id(&self) -> &str {
        self.run.as_deref().unwrap_or(RUN)
    }

    /// Returns each answer with its task or step, and its number among those of that name.
    pub fn answers(&self) -> impl Iterator<Item = ((Kind, &str), usize, &Answer)> {
        let named = [(Kind::Task, &self.tasks), (Kind::Step, &self.steps)].into_iter();
        let named = named.flat_map(|(kind, all)| all.iter().map(move |(name, answers)| ((kind, &**name), answers)));
        named
            .flat_map(|(whose, answers)| answers.0.iter().zip(1..).map(move |(answer, number)| (whose, number, answer)))
    }
}

fn check_references(value: &Json, blobs: &BTreeMap<String, NamedBlob>) -> anyhow::Result<()> {
    value.check("a value")?;
    for name in references(value).into_values() {
        ensure!(blobs.contains_key(&name), "there is no blob {name:?}; add it to `blobs`");
    }
    Ok(())
}

impl Answer {
    pub fn outcome(&self) -> Result<Json, TaskError> {
        self.error.clone().map_or_else(|| Ok(self.result.clone().unwrap_or_default()), Err)
    }
}

impl TaskError {
    pub fn permanent(code: &str, message: String) -> Self {
        Self { code: code.into(), message: Some(message), retryable: Some(false), ..Self::default() }
    }
}

impl From<TaskError> for TaskFailure {
    fn from(TaskError { code, message, retryable, details, retry_after_ms }: TaskError) -> Self {
        let message = message.unwrap_or_else(|| "the test has the attempt fail".into());
        Self { retryable: retryable.unwrap_or(true), details, retry_after_ms, ..Self::new(code, message) }
    }
}

impl Expect {
    fn values_mut(&mut self) -> impl Iterator<Item = &mut Json> {
        let messages = self.messages.iter_mut().flatten().map(|message| &mut message.payload);
        let bodies = self.requests.iter_mut().flatten().filter_map(|request| request.json.as_mut());
        let state = self.state.iter_mut().flat_map(BTreeMap::values_mut);
        self.output.iter_mut().chain(messages).chain(state).chain(bodies)
    }

    /// An empty one expects the run to complete.
    fn concerns_the_run(&self) -> bool {
        let Self { status, output, error, messages, state, requests } = self;
        requests.is_none()
            || status.is_some()
            || output.is_some()
            || error.is_some()
            || messages.is_some()
            || state.is_some()
    }

    pub fn status(&self) -> Status {
        self.status.unwrap_or(if self.error.is_some() { Status::Failed } else { Status::Completed })
    }
}

impl Reply {
    pub fn matches(&self, method: &str, url: &str) -> bool {
        is_for((self.method.as_deref(), &self.url), method, url)
    }

    pub fn response(&self) -> anyhow::Result<http::Response<Bytes>> {
        let event = |data: &Json| {
            let text = serde_json::from_str(data.as_str()).unwrap_or_else(|_| data.as_str().replace(['\r', '\n'], " "));
            format!("data: {}\n\n", text.replace('\n', "\ndata: "))
        };
        let bodies = [
            self.json.as_ref().map(|json| ("application/json", json.as_str().to_owned())),
            self.text.clone().map(|text| ("text/plain; charset=utf-8", text)),
            self.stream.as_ref().map(|stream| ("text/event-stream", stream.iter().map(event).collect())),
        ];
        let mut bodies = bodies.into_iter().flatten();
        let (media_type, body) = bodies.next().unwrap_or(("text/plain", String::new()));
        ensure!(bodies.next().is_none(), "give only one of `json`, `text` and `stream`");
        let response = http::Response::builder().status(self.status.unwrap_or(200));
        let mut response =
            self.headers.iter().fold(response, |all, (name, value)| all.header(name, value)).body(body.into())?;
        response.headers_mut().entry("content-type").or_insert(media_type.try_into()?);
        Ok(response)
    }
}
