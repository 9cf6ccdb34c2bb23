//! Calls to workers.

use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::bindings::stepwell::task::operations::{self, Outcome};
use crate::context::millis;
use crate::options::{Options, option_builders};
use crate::runtime::Operation;
use crate::{Failure, Result};

/// A call to a worker, which begins when it is awaited. See [`Context::call`](crate::Context::call).
#[must_use = "a call does nothing until it is awaited"]
pub struct WorkerCall<T> {
    task: String,
    input: Result<String>,
    options: Options,
    result: PhantomData<fn() -> T>,
}

impl<T> WorkerCall<T> {
    pub(crate) fn new(task: String, input: Result<String>) -> Self {
        Self { task, input, options: Options::default(), result: PhantomData }
    }

    /// The queue that gets the task, which must be in the version's `allow_queues`. By default `default`.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.options.queue = Some(queue.into());
        self
    }

    /// An attempt fails if its worker is silent for this long. By default 30 seconds.
    pub fn heartbeat(mut self, limit: Duration) -> Self {
        self.options.heartbeat_ms = Some(millis(limit));
        self
    }

    option_builders!();
}

impl<T: DeserializeOwned + 'static> IntoFuture for WorkerCall<T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { task, input, options, .. } = self;
        Box::pin(async move {
            let operation = Operation::new(operations::call(&task, &input?, &options.encode()?))?;
            let Outcome::Value(text) = operation.await? else { unreachable!("a call gives a value") };
            serde_json::from_str(&text).map_err(|error| {
                let message = format!("the result of the task {task:?} does not fit the handler's type: {error}");
                Failure::permanent("invalid-payload", message).with_details(&RawValue::from_string(text.clone()).ok())
            })
        })
    }
}
