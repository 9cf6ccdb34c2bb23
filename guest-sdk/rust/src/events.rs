//! Reading the run's mailbox.

use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::stepwell::task::operations::{self, Outcome};
use crate::context::millis;
use crate::runtime::Operation;
use crate::{Failure, Result, json};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event<T> {
    /// Unique within the run.
    pub id: String,
    pub payload: T,
    pub accepted_at: SystemTime,
}

/// A wait that begins when it is awaited. See [`Context::wait_for_event`](crate::Context::wait_for_event).
#[must_use = "a wait does nothing until it is awaited"]
pub struct Wait<T> {
    name: String,
    event_type: String,
    options: Option<Result<String>>,
    payload: PhantomData<fn() -> T>,
}

/// A [`Wait`] that gives `None` if its time runs out.
#[must_use = "a wait does nothing until it is awaited"]
pub struct TimedWait<T>(Wait<T>, Duration);

/// A take that begins when it is awaited. See [`Context::take_events`](crate::Context::take_events).
#[must_use = "a take does nothing until it is awaited"]
pub struct Take<T> {
    name: String,
    event_type: String,
    limit: Option<u32>,
    payload: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Wait<T> {
    pub(crate) fn new(event_type: String) -> Self {
        Self { name: event_type.clone(), event_type, options: None, payload: PhantomData }
    }

    /// The operation's name in the journal. By default the event's type.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Tells people what is being asked.
    pub fn prompt(self, prompt: &(impl Serialize + ?Sized)) -> Self {
        Self {
            options: Some(json::encode("the prompt", prompt).map(|prompt| format!(r#"{{"prompt":{prompt}}}"#))),
            ..self
        }
    }

    /// An event that is accepted within this time wins, however late the run wakes.
    pub fn timeout(self, timeout: Duration) -> TimedWait<T> {
        TimedWait(self, timeout)
    }

    async fn receive(self, timeout: Option<Duration>) -> Result<Option<Event<T>>> {
        let options = self.options.transpose()?;
        let begun = operations::wait_for_event(&self.name, &self.event_type, timeout.map(millis), &options);
        Ok(decode(Operation::new(begun)?.await?)?.pop())
    }
}

impl<T: DeserializeOwned> TimedWait<T> {
    /// See [`Wait::name`].
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(self.0.name(name), self.1)
    }

    /// See [`Wait::prompt`].
    pub fn prompt(self, prompt: &(impl Serialize + ?Sized)) -> Self {
        Self(self.0.prompt(prompt), self.1)
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Wait<T> {
    type Output = Result<Event<T>>;
    type IntoFuture = LocalBoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.receive(None).await?.expect("a wait without a timeout gives an event")) })
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for TimedWait<T> {
    type Output = Result<Option<Event<T>>>;
    type IntoFuture = LocalBoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.receive(Some(self.1)))
    }
}

impl<T> Take<T> {
    pub(crate) fn new(event_type: String) -> Self {
        Self { name: event_type.clone(), event_type, limit: None, payload: PhantomData }
    }

    /// The operation's name in the journal. By default the events' type.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The most events to take: 1 to 1,000, by default 100. A batch also stops short of 1 MiB.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Take<T> {
    type Output = Result<Vec<Event<T>>>;
    type IntoFuture = LocalBoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            decode(Operation::new(operations::take_events(&self.name, &self.event_type, self.limit, &None))?.await?)
        })
    }
}

pub(crate) fn unfit(event: &operations::Event, error: &serde_json::Error) -> Failure {
    let message = format!("event {} of type {:?} does not fit the handler's type: {error}", event.id, event.event_type);
    Failure::permanent("invalid-payload", message)
}

/// The events are consumed by now, so the error's details carry all of their payloads.
fn decode<T: DeserializeOwned>(outcome: Outcome) -> Result<Vec<Event<T>>> {
    let Outcome::Events(events) = outcome else { unreachable!("a wait or take gives events") };
    let decode = |event: &operations::Event| {
        let payload = serde_json::from_str(&event.payload).map_err(|error| {
            let raw = |event: &operations::Event| serde_json::value::RawValue::from_string(event.payload.clone()).ok();
            unfit(event, &error).with_details(&events.iter().map(raw).collect::<Vec<_>>())
        })?;
        Ok(Event {
            id: event.id.clone(),
            payload,
            accepted_at: SystemTime::UNIX_EPOCH + Duration::from_millis(event.accepted_at),
        })
    };
    events.iter().map(decode).collect()
}
