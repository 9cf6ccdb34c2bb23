//! Children, hooks, and continuing as new.

use std::future::{Ready, ready};
use std::marker::PhantomData;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::Failure as Wire;
use crate::bindings::stepwell::task::operations::{self, Outcome};
use crate::new_run::{RunOptions, run_option_builders};
use crate::runtime::Operation;
use crate::sending::SendOptions;
use crate::{Failure, Result, Start, json};

/// A child that starts when it is awaited. See [`Context::child`](crate::Context::child).
#[must_use = "a child does not start until it is awaited"]
pub struct Child<T> {
    name: String,
    handler: String,
    input: Result<String>,
    options: Options,
    /// Or else the child's id is the output.
    awaits: bool,
    output: PhantomData<fn() -> T>,
}

type Begun = std::result::Result<u64, Wire>;
type Begin = Box<dyn FnOnce(&str, &Option<String>) -> Result<Begun>>;

#[derive(Default, Serialize)]
struct Options {
    id: Option<String>,
    detached: bool,
    #[serde(flatten)]
    run: RunOptions,
}

impl<T> Child<T> {
    pub(crate) fn new(handler: String, input: Result<String>, awaits: bool) -> Self {
        Self { name: handler.clone(), handler, input, awaits, options: Options::default(), output: PhantomData }
    }

    /// The operation's name in the journal. By default the handler's.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// By default one is made up. An id that is taken gives the error `run-conflict`.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.options.id = Some(id.into());
        self
    }

    /// The child goes on when this run ends or is cancelled.
    pub fn detached(mut self) -> Self {
        self.options.detached = true;
        self
    }

    run_option_builders!(options.run);
}

impl<T: DeserializeOwned + 'static> IntoFuture for Child<T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let options = Some(json::encode("the options", &self.options)?);
            let started = operations::start_child(&self.name, &self.handler, &self.input?, &options);
            if !self.awaits {
                return value_of("the child's id", started).await;
            }
            let id: String = value_of("the child's id", started).await?;
            value_of("the child's output", operations::await_child(&self.name, &id, &None)).await
        })
    }
}

/// An await or a cancel of a child, or a send. It begins when it is awaited.
#[must_use = "an operation does nothing until it is awaited"]
pub struct Call<T> {
    name: String,
    /// Names the output in an error.
    what: &'static str,
    begin: Begin,
    options: SendOptions,
    output: PhantomData<fn() -> T>,
}

impl<T> Call<T> {
    pub(crate) fn new(
        name: String,
        what: &'static str,
        begin: impl FnOnce(&str, &Option<String>) -> Result<Begun> + 'static,
    ) -> Self {
        Self { name, what, begin: Box::new(begin), options: SendOptions::default(), output: PhantomData }
    }

    /// The operation's name in the journal.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

/// These options are those of a [send](crate::Context::send_event). Any other operation fails with `invalid-option`.
impl Call<()> {
    /// Creates the run if there is none with that id.
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = Some(start);
        self
    }

    /// The event is dropped if the run has accepted one with this key and the same content.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.options.idempotency_key = Some(key.into());
        self
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Call<T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { value_of(self.what, (self.begin)(&self.name, &self.options.encode()?)?).await })
    }
}

/// A hook that is made when it is awaited. See [`Context::create_hook`](crate::Context::create_hook).
#[must_use = "a hook is not made until it is awaited"]
pub struct Hook {
    name: String,
    event_type: String,
    key_header: Option<String>,
    once: bool,
}

impl Hook {
    pub(crate) fn new(event_type: String) -> Self {
        Self { name: event_type.clone(), event_type, key_header: None, once: false }
    }

    /// The operation's name in the journal. By default the events' type.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// A header that is the same on a redelivery, which is then dropped.
    pub fn key_header(self, header: impl Into<String>) -> Self {
        Self { key_header: Some(header.into()), ..self }
    }

    /// The hook answers 410 after its first use, or once the next wait for its type has ended.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }
}

impl IntoFuture for Hook {
    type Output = Result<String>;
    type IntoFuture = LocalBoxFuture<'static, Result<String>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut options = serde_json::json!({ "key_header": self.key_header });
            if self.once {
                options["once"] = true.into();
            }
            value_of("the hook", operations::create_hook(&self.name, &self.event_type, &Some(options.to_string())))
                .await
        })
    }
}

/// Awaiting it gives only a refusal. See [`Context::continue_as_new`](crate::Context::continue_as_new).
#[must_use = "the run does not continue as new until this is awaited"]
pub struct Continue<T> {
    input: Result<String>,
    latest_version: bool,
    output: PhantomData<fn() -> T>,
}

impl<T> Continue<T> {
    pub(crate) fn new(input: Result<String>) -> Self {
        Self { input, latest_version: false, output: PhantomData }
    }

    /// Goes on with the handler's current version.
    pub fn latest_version(self) -> Self {
        Self { latest_version: true, ..self }
    }
}

impl<T> IntoFuture for Continue<T> {
    type Output = Result<T>;
    type IntoFuture = Ready<Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let options = Some(format!(r#"{{"latest_version":{}}}"#, self.latest_version));
        ready(self.input.and_then(|input| Err(Failure::from_host(operations::continue_as_new(&input, &options)))))
    }
}

/// `what` names the value in an error.
pub(crate) async fn value_of<T: DeserializeOwned>(what: &str, begun: Begun) -> Result<T> {
    let Outcome::Value(text) = Operation::new(begun)?.await? else { unreachable!("only a wait or take gives events") };
    serde_json::from_str(&text).map_err(|error| {
        Failure::permanent("invalid-payload", format!("{what} does not fit the handler's type: {error}"))
    })
}
