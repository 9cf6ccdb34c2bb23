use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bindings::stepwell::task::{context, operations};

use crate::runtime::Operation;
use crate::{
    Ask, Attempt, Call, Child, Continue, Failure, GetState, Hook, Link, Result, Step, Take, Wait, WorkerCall, json,
    listeners,
};

/// A handler's way to the host.
#[derive(Clone, Copy, Debug)]
pub struct Context(());

/// Which run this is.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Info {
    pub id: String,
    pub handler: String,
    pub namespace: String,
    /// The id of the run that started it.
    pub parent: Option<String>,
}

impl Context {
    pub(crate) fn new() -> Self {
        Self(())
    }

    /// Runs `body` until it succeeds or is out of attempts, and records the result. A finished step
    /// never runs again.
    ///
    /// The body may borrow from the handler. It runs inside the step's future, so it waits while that is not polled.
    pub fn step<'a, T>(self, name: impl Into<String>, body: impl AsyncFnMut(Attempt) -> Result<T> + 'a) -> Step<'a, T>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        Step::new(name.into(), body)
    }

    /// Has a worker perform the task of that name, with a step's retries, and gives its result. The run needs no memory
    /// meanwhile, and an attempt's timeout counts from when a worker claims it.
    ///
    /// A result that is no `T` gives the error `invalid-payload`, whose details are that result.
    pub fn call<T>(self, task: impl Into<String>, input: &(impl Serialize + ?Sized)) -> WorkerCall<T> {
        WorkerCall::new(task.into(), json::encode("the call's input", input))
    }

    /// Consumes the oldest event of that type, waiting for one if need be.
    ///
    /// A payload that is no `T` is consumed too, and gives the error `invalid-payload`.
    pub fn wait_for_event<T: DeserializeOwned>(self, event_type: impl Into<String>) -> Wait<T> {
        Wait::new(event_type.into())
    }

    /// Consumes the events of that type that have arrived, oldest first, and waits for no more.
    ///
    /// If one payload is no `T`, the whole batch gives the error `invalid-payload`. Take
    /// `serde_json::Value`s to judge each by itself.
    pub fn take_events<T: DeserializeOwned>(self, event_type: impl Into<String>) -> Take<T> {
        Take::new(event_type.into())
    }

    /// Sleeps durably: the run needs no memory meanwhile, and a restart does not prolong it.
    pub async fn sleep(self, name: impl AsRef<str>, duration: Duration) -> Result<()> {
        Operation::new(operations::sleep(name.as_ref(), millis(duration), &None))?.await.map(drop)
    }

    pub async fn sleep_until(self, name: impl AsRef<str>, time: SystemTime) -> Result<()> {
        let time = millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        Operation::new(operations::sleep_until(name.as_ref(), time, &None))?.await.map(drop)
    }

    /// Hands a message to the relays, once however often the handler replays.
    pub async fn publish(self, topic: impl AsRef<str>, payload: &(impl Serialize + ?Sized)) -> Result<()> {
        Operation::new(operations::publish(topic.as_ref(), &json::encode("the message", payload)?, &None))?
            .await
            .map(drop)
    }

    /// Starts a run of another handler, exactly once, and gives its output.
    ///
    /// It fails as the child does, or with `child-cancelled`. This run's end or cancel cancels it.
    pub fn child<T>(self, handler: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Child<T> {
        Child::new(handler.into(), json::encode("the child's input", input), true)
    }

    /// Like [`Self::child`], but gives its id, and does not wait for its end.
    pub fn start_child(self, handler: impl Into<String>, input: &(impl Serialize + ?Sized)) -> Child<String> {
        Child::new(handler.into(), json::encode("the child's input", input), false)
    }

    /// Gives a child's output. The operation's name is `child` by default.
    pub fn await_child<T>(self, id: impl Into<String>) -> Call<T> {
        let id = id.into();
        Call::new("child".into(), "the child's output", move |name, options| {
            Ok(operations::await_child(name, &id, options))
        })
    }

    /// Does not wait for the child to clean up. The operation's name is `child` by default.
    pub fn cancel_child(self, id: impl Into<String>) -> Call<()> {
        let id = id.into();
        Call::new("child".into(), "the result", move |name, options| Ok(operations::cancel_child(name, &id, options)))
    }

    /// Puts an event in a run's mailbox, exactly once. The operation's name is the event's type by default.
    pub fn send_event(
        self,
        run: impl Into<String>,
        event_type: impl Into<String>,
        payload: &(impl Serialize + ?Sized),
    ) -> Call<()> {
        let (run, event_type, payload) = (run.into(), event_type.into(), json::encode("the payload", payload));
        Call::new(event_type.clone(), "the result", move |name, options| {
            Ok(operations::send_event(name, &run, &event_type, &payload?, options))
        })
    }

    /// Sends an event to another run, and gives the reply of its [`Self::on_ask`], or fails with its refusal.
    ///
    /// It also fails with `run-ended` or `not-answered`. A reply that is no `T` gives the error `invalid-payload`.
    pub fn ask<T>(
        self,
        run: impl Into<String>,
        event_type: impl Into<String>,
        payload: &(impl Serialize + ?Sized),
    ) -> Ask<T> {
        Ask::new(run.into(), event_type.into(), json::encode("the payload", payload))
    }

    /// Answers the asks of that type in the background, one at a time, until the handler ends or finishes its asks.
    ///
    /// `answer` is handler code, so it may await operations. Its value is the reply, and a [`Failure`] is a refusal. Any
    /// other error through `?` blocks the run. A payload that is no `P` is refused with `invalid-payload`.
    ///
    /// The closure cannot borrow from the handler. Keep what both need in a [`Shared`](crate::Shared).
    pub fn on_ask<P, R>(
        self,
        event_type: impl Into<String>,
        answer: impl AsyncFnMut(P) -> Result<R> + 'static,
    ) -> Result<()>
    where
        P: DeserializeOwned + 'static,
        R: Serialize + 'static,
    {
        listeners::add(event_type.into(), answer)
    }

    /// Stops taking asks, and waits for the answers that are under way. Call it before returning or continuing as new.
    pub async fn finish_asks(self) -> Result<()> {
        listeners::finish().await
    }

    /// Publishes a value that others can read without waking the run. `None` or `()` removes it. Fails in a body.
    pub fn set_state(self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        context::set_state(key, Some(&json::encode("the state's value", value)?), &None).map_err(Failure::from_host)
    }

    /// Gives a run's state, as a struct or a map of its keys. The operation's name is `state` by default.
    pub fn get_state<T>(self, run: impl Into<String>) -> GetState<T> {
        GetState::new(run.into())
    }

    /// Gives a URL at which a browser can read a run's chunks and status, with no token.
    pub fn create_link(self, run: impl Into<String>) -> Link {
        Link::new(run.into())
    }

    /// Gives an unguessable URL. A POST to it becomes an event of that type.
    pub fn create_hook(self, event_type: impl Into<String>) -> Hook {
        Hook::new(event_type.into())
    }

    /// Starts the handler again from the top, with nothing to replay: `return ctx.continue_as_new(&state).await`.
    pub fn continue_as_new<T>(self, input: &(impl Serialize + ?Sized)) -> Continue<T> {
        Continue::new(json::encode("the input", input))
    }

    /// Says what the run is doing. It shows at once, also from a body.
    pub fn report_status(self, message: impl AsRef<str>) {
        context::report_status(message.as_ref(), &None).expect("a status is cut, never refused");
    }

    /// Says how far the run has come. Fails if `current` is above `total`.
    pub fn report_progress(self, stage: impl AsRef<str>, current: Option<u64>, total: Option<u64>) -> Result<()> {
        context::report_progress(stage.as_ref(), current, total, &None).map_err(Failure::from_host)
    }

    /// Adds to the run's sum of a metric. In a body, [`Attempt::report_usage`] also charges the step.
    pub fn report_usage(self, metric: &str, amount: f64) -> Result<()> {
        context::report_usage(metric, amount, &None).map_err(Failure::from_host)
    }

    /// Sets a label to find the run by, or with `None` removes it. Fails in a body.
    pub fn set_label(self, name: &str, value: Option<&str>) -> Result<()> {
        context::set_label(name, value, &None).map_err(Failure::from_host)
    }

    /// False if the run passed this point before the call was added. Put changed operations under it.
    pub fn patched(self, name: &str) -> Result<bool> {
        operations::patched(name).map_err(Failure::from_host)
    }

    pub fn info(self) -> Info {
        serde_json::from_str(&context::info()).expect("the host describes the run")
    }

    /// A setting that the run's version was deployed with.
    pub fn config(self, key: &str) -> Option<String> {
        context::config(key)
    }
}

/// Rounds up, so that no wait is shorter than was asked.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
