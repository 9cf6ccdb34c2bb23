//! Puts a journal's entry into one line of words.

use serde::Deserialize;

use super::describe::share;
use super::terminal::brief;
use crate::journal::entry::EntryKind;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::work::Event;

/// The fields of an entry that are worth a line. An unknown kind just has few of them.
#[derive(Default, Deserialize)]
pub struct Line {
    pub seq: u64,
    at: Timestamp,
    #[serde(rename = "kind")]
    kind_name: String,
    pub operation: Option<u64>,
    #[serde(alias = "topic", alias = "metric", alias = "stage")]
    pub name: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    attempt: Option<u32>,
    #[serde(alias = "payload", alias = "output", alias = "reply", alias = "state")]
    result: Option<Json>,
    #[serde(default)]
    events: Vec<Event>,
    error: Option<Failure>,
    #[serde(alias = "retry_at")]
    deadline: Option<Timestamp>,
    pub message: Option<String>,
    /// A label's text, or a value of the state.
    value: Option<Json>,
    /// It is text only in some kinds.
    key: Option<Json>,
    amount: Option<f64>,
    pub current: Option<u64>,
    pub total: Option<u64>,
    to: Option<u32>,
    rules: Option<u32>,
    source: Option<String>,
    run: Option<String>,
    url: Option<String>,
    /// The id of the ask that this answers.
    event: Option<String>,
    #[serde(default)]
    ask: bool,
    #[serde(default)]
    answers: bool,
    #[serde(default)]
    dropped: bool,
    #[serde(default)]
    once: bool,
    queue: Option<String>,
    worker: Option<String>,
    throttle: Option<String>,
    throttle_key: Option<String>,
    of: Option<String>,
    verb: Option<String>,
    reason: Option<String>,
}

impl Line {
    /// Parses an entry. If that fails, only its number, time and kind are kept, since a later release may use a field's
    /// name for something else.
    pub fn read(entry: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Bare {
            seq: u64,
            at: Timestamp,
            kind: String,
        }
        let bare = |Bare { seq, at, kind }| Self { seq, at, kind_name: kind, ..Self::default() };
        let mut line: Self = serde_json::from_str(entry).or_else(|_| serde_json::from_str(entry).map(bare))?;
        if line.kind() == Some(EntryKind::StateSet) {
            line.name = line.key.as_ref().map(Json::words);
        }
        Ok(line)
    }

    /// Returns `None` for a kind that only a later release knows.
    pub fn kind(&self) -> Option<EntryKind> {
        EntryKind::parse(&self.kind_name)
    }

    fn detail(&self) -> String {
        let parts = [
            self.attempt.filter(|&attempt| attempt > 1).map(|attempt| format!("attempt {attempt}")),
            self.run.clone(),
            self.url.clone(),
            self.event.as_ref().map(|event| format!("ask {event}")),
            self.ask.then(|| "an ask".into()),
            self.answers.then(|| "for an ask".into()),
            self.dropped.then(|| "dropped".into()),
            self.once.then(|| "for one use".into()),
            self.queue.as_ref().map(|queue| format!("queue {queue}")),
            self.throttle.as_ref().map(|throttle| format!("throttle {throttle}")),
            self.throttle_key.as_ref().map(|key| format!("key {key}")),
            self.of.clone().filter(|_| self.kind() == Some(EntryKind::EntryWithdrawn)),
            self.worker.as_ref().map(|worker| format!("worker {worker}")),
            self.event_type.as_ref().map(|event_type| format!("type {event_type}")),
            self.result.as_ref().map(|result| brief(result.as_str())),
            match &self.events[..] {
                [] => None,
                [event] => Some(brief(event.payload.as_str())),
                events => Some(format!("{} events", events.len())),
            },
            self.error.as_ref().map(|error| brief(&format!("{}: {}", error.code, error.message))),
            self.deadline.map(|deadline| format!("until {deadline}")),
            self.message.as_deref().map(brief),
            self.to.map(|version| format!("to version {version}")),
            self.source.as_ref().map(|source| format!("from {source}")),
            self.rules
                .filter(|_| self.to.is_some() || self.source.is_some())
                .map(|edition| format!("edition {edition}")),
            self.assignment(),
            self.amount.map(|amount| amount.to_string()),
            share(self.current, self.total),
            self.verb.clone(),
            self.reason.as_deref().map(brief),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn assignment(&self) -> Option<String> {
        let is_label = self.kind() == Some(EntryKind::LabelSet);
        (is_label || self.kind() == Some(EntryKind::StateSet)).then(|| match &self.value {
            Some(text) if is_label => format!("= {}", text.words()),
            Some(value) => format!("= {}", brief(value.as_str())),
            None => "removed".into(),
        })
    }

    pub fn as_row(&self) -> Vec<String> {
        vec![
            self.seq.to_string(),
            self.at.to_string(),
            self.kind_name.clone(),
            self.name.clone().unwrap_or_default(),
            self.detail(),
        ]
    }

    /// Describes the entry to someone who follows the run. Returns `None` for the run's start and end, which the
    /// command reports in its own words.
    pub fn as_update(&self) -> Option<String> {
        let Some(kind) = self.kind() else { return Some(self.summary()) };
        match kind {
            EntryKind::RunCreated
            | EntryKind::RunCompleted
            | EntryKind::RunFailed
            | EntryKind::RunBlocked
            | EntryKind::RunCancelled
            | EntryKind::ThrottleLeft => None,
            EntryKind::Log if let Some(message) = &self.message => Some(format!("  | {message}")),
            EntryKind::RunAdmitted
            | EntryKind::RunContinued
            | EntryKind::RunCancelling
            | EntryKind::RunPaused
            | EntryKind::RunResumed
            | EntryKind::RunUpgraded
            | EntryKind::RunForked
            | EntryKind::RunRetried
            | EntryKind::EntryWithdrawn
            | EntryKind::ThrottleAwaited
            | EntryKind::ControlRequested
            | EntryKind::ControlObserved
            | EntryKind::StepStarted
            | EntryKind::StepRetrying
            | EntryKind::StepCompleted
            | EntryKind::StepFailed
            | EntryKind::StepExhausted
            | EntryKind::WaitStarted
            | EntryKind::WaitElapsed
            | EntryKind::TakeStarted
            | EntryKind::TakeEmpty
            | EntryKind::SleepStarted
            | EntryKind::SleepElapsed
            | EntryKind::EventReceived
            | EntryKind::EventConsumed
            | EntryKind::OperationAbandoned
            | EntryKind::PatchMarked
            | EntryKind::OperationRefused
            | EntryKind::OperationReopened
            | EntryKind::ChildStarted
            | EntryKind::ChildAwaited
            | EntryKind::ChildEnded
            | EntryKind::CallStarted
            | EntryKind::CallAnswered
            | EntryKind::ChildReturned
            | EntryKind::CancelSent
            | EntryKind::EventSent
            | EntryKind::HookCreated
            | EntryKind::MessagePublished
            | EntryKind::StatusReported
            | EntryKind::ProgressReported
            | EntryKind::UsageReported
            | EntryKind::HookClosed
            | EntryKind::AskAnswered
            | EntryKind::AskSent
            | EntryKind::ReplyReceived
            | EntryKind::AskReturned
            | EntryKind::StateRead
            | EntryKind::LinkCreated
            | EntryKind::StateSet
            | EntryKind::LabelSet
            | EntryKind::Log => Some(self.summary()),
        }
    }

    fn summary(&self) -> String {
        let words = self.name.iter().cloned().chain([self.detail()]).collect::<Vec<_>>().join("  ");
        format!("  {:<17} {words}", self.kind_name).trim_end().into()
    }
}
