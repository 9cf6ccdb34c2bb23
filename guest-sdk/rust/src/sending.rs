//! What one run does with another that need not be its child: sends, asks and links.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::bindings::stepwell::task::operations;
use crate::context::millis;
use crate::runs::value_of;
use crate::{Result, json};

/// The run that a send or an ask creates if no run has its id. That run is not a child.
#[derive(Clone, Debug)]
pub struct Start(Result<NewRun>);

#[derive(Clone, Debug, Default, Serialize)]
struct NewRun {
    handler: String,
    input: Box<RawValue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    budget: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency_limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<i32>,
}

impl Start {
    pub fn new(handler: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Self {
        let input = json::encode("the new run's input", input).and_then(|text| Ok(RawValue::from_string(text)?));
        Self(input.map(|input| NewRun { handler: handler.into(), input, ..NewRun::default() }))
    }

    pub fn label(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|run| run.labels.insert(name.into(), value.into()))
    }

    /// The run pauses once it has used more of that metric.
    pub fn budget(self, metric: impl Into<String>, most: f64) -> Self {
        self.with(|run| run.budget.insert(metric.into(), most))
    }

    /// The run queues while other open runs fill this key.
    pub fn concurrency_key(self, key: impl Into<String>) -> Self {
        self.with(|run| run.concurrency_key = Some(key.into()))
    }

    /// How many open runs may hold the key. By default 1.
    pub fn concurrency_limit(self, limit: u32) -> Self {
        self.with(|run| run.concurrency_limit = Some(limit))
    }

    /// From -1,000 to 1,000. Wherever the run queues, a higher priority goes first.
    pub fn priority(self, priority: i32) -> Self {
        self.with(|run| run.priority = Some(priority))
    }

    fn with<T>(mut self, change: impl FnOnce(&mut NewRun) -> T) -> Self {
        if let Ok(run) = &mut self.0 {
            change(run);
        }
        self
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
        let wire = Wire { start: start.map(|start| start.0).transpose()?, idempotency_key, timeout_ms };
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
