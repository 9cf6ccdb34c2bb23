//! What one run does with another that need not be its child: sends, asks, reads of its state, and links.

use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::bindings::stepwell::task::operations;
use crate::context::millis;
use crate::new_run::{RunOptions, run_option_builders};
use crate::runs::value_of;
use crate::{Result, json};

/// The run that a send or an ask creates if no run has its id. That run is not a child.
#[derive(Clone, Debug)]
pub struct Start {
    handler: String,
    input: Result<Box<RawValue>>,
    options: RunOptions,
}

#[derive(Serialize)]
struct NewRun {
    handler: String,
    input: Box<RawValue>,
    #[serde(flatten)]
    options: RunOptions,
}

impl Start {
    pub fn new(handler: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Self {
        let input = json::encode("the new run's input", input).and_then(|text| Ok(RawValue::from_string(text)?));
        Self { handler: handler.into(), input, options: RunOptions::default() }
    }

    run_option_builders!(options);

    fn into_new_run(self) -> Result<NewRun> {
        Ok(NewRun { handler: self.handler, input: self.input?, options: self.options })
    }
}

/// The options of a send or an ask.
#[derive(Default)]
pub struct SendOptions {
    pub start: Option<Start>,
    pub idempotency_key: Option<String>,
    /// Only an ask has this option.
    timeout_ms: Option<u64>,
}

impl SendOptions {
    pub fn encode(self) -> Result<Option<String>> {
        #[derive(Serialize)]
        struct Wire {
            #[serde(skip_serializing_if = "Option::is_none")]
            start: Option<NewRun>,
            #[serde(skip_serializing_if = "Option::is_none")]
            idempotency_key: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            timeout_ms: Option<u64>,
        }
        let Self { start, idempotency_key, timeout_ms } = self;
        let wire = Wire { start: start.map(Start::into_new_run).transpose()?, idempotency_key, timeout_ms };
        Ok(Some(json::encode("the options", &wire)?).filter(|options| options != "{}"))
    }
}

/// An ask that is sent when it is awaited. See [`Context::ask`](crate::Context::ask).
#[must_use = "an ask is not sent until it is awaited"]
pub struct Ask<T> {
    name: String,
    run: String,
    event_type: String,
    payload: Result<String>,
    options: SendOptions,
    reply: PhantomData<fn() -> T>,
}

impl<T> Ask<T> {
    pub(crate) fn new(run: String, event_type: String, payload: Result<String>) -> Self {
        Self { name: event_type.clone(), run, event_type, payload, options: SendOptions::default(), reply: PhantomData }
    }

    /// The operation's name in the journal. By default the ask's type.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Creates the run if there is none with that id.
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = Some(start);
        self
    }

    /// An ask that repeats an earlier one's key and content gets that one's outcome, and is not answered again.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.options.idempotency_key = Some(key.into());
        self
    }

    /// The ask fails with `timeout` after this long, though the other run may still answer it. By default it has no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout_ms = Some(millis(timeout));
        self
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Ask<T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { name, run, event_type, payload, options, .. } = self;
        Box::pin(async move {
            value_of("the reply", operations::ask(&name, &run, &event_type, &payload?, &options.encode()?)).await
        })
    }
}

/// A read of a run's state, which begins when it is awaited. See [`Context::get_state`](crate::Context::get_state).
#[must_use = "the state is not read until this is awaited"]
pub struct GetState<T> {
    name: String,
    run: String,
    output: PhantomData<fn() -> T>,
}

impl<T> GetState<T> {
    pub(crate) fn new(run: String) -> Self {
        Self { name: "state".into(), run, output: PhantomData }
    }

    /// The operation's name in the journal. By default `state`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for GetState<T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { value_of("the run's state", operations::get_state(&self.name, &self.run, &None)).await })
    }
}

/// A link that is made when it is awaited. See [`Context::create_link`](crate::Context::create_link).
#[must_use = "a link is not made until it is awaited"]
pub struct Link {
    name: String,
    run: String,
    ttl: Option<Duration>,
}

impl Link {
    pub(crate) fn new(run: String) -> Self {
        Self { name: "link".into(), run, ttl: None }
    }

    /// The operation's name in the journal. By default `link`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// How long the link works. By default an hour, and at most a day.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }
}

impl IntoFuture for Link {
    type Output = Result<String>;
    type IntoFuture = LocalBoxFuture<'static, Result<String>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let options = self.ttl.map(|ttl| format!(r#"{{"ttl_ms":{}}}"#, millis(ttl)));
            value_of("the link", operations::create_link(&self.name, &self.run, &options)).await
        })
    }
}
