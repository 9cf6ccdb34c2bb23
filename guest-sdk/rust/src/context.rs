use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bindings::stepwell::task::{context, operations};
use crate::runtime::Operation;
use crate::{Attempt, Error, Result, Step, Take, Wait};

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
}

impl Context {
    pub(crate) fn new() -> Self {
        Self(())
    }

    /// Runs `body` until it succeeds or is out of attempts, and records the result. A finished step
    /// never runs again.
    ///
    /// The body may borrow from the handler. So do not leak the step's future, as `mem::forget` does.
    pub fn step<'a, T>(self, name: impl Into<String>, body: impl AsyncFnMut(Attempt) -> Result<T> + 'a) -> Step<'a, T>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        Step::new(name.into(), body)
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
        Operation::new(operations::sleep(name.as_ref(), millis(duration)))?.await.map(drop)
    }

    pub async fn sleep_until(self, name: impl AsRef<str>, time: SystemTime) -> Result<()> {
        let time = millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        Operation::new(operations::sleep_until(name.as_ref(), time))?.await.map(drop)
    }

    /// False if the run passed this point before the call was added. Put changed operations under it.
    pub fn patched(self, name: &str) -> Result<bool> {
        operations::patched(name).map_err(Error::from_host)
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
