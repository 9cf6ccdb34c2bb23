//! Steps: an attempt, and the future that runs a step's body.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::attempts::{self, Progress};
use crate::bindings::stepwell::task::context;
use crate::bindings::stepwell::task::operations::{self, Outcome};
use crate::options::{Options, option_builders};
use crate::runtime::Operation;
use crate::side::Side;
use crate::turns::Running;
use crate::{Failure, Result, json, reactor, wave};

/// The host's default for `attempts`.
const ATTEMPTS: u32 = 5;

/// One try at a step's body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Counts from 1.
    pub number: u32,
    /// The same on every attempt of this step, and on no other. Send it as an idempotency key.
    pub key: String,
    operation: u64,
}

impl Attempt {
    /// Reads a secret that names this handler as a reader, to sign something with. To send one,
    /// write `{{secret:NAME}}` in a header instead.
    pub fn secret(&self, name: &str) -> Result<String> {
        context::secret(name).map_err(Failure::from_host)
    }

    /// Adds to the step's and the run's sum of a metric, even if this attempt then fails.
    pub fn report_usage(&self, metric: &str, amount: f64) -> Result<()> {
        context::report_usage(metric, amount, &self.whose()?).map_err(Failure::from_host)
    }

    /// Sends a piece of live output, such as a model's tokens, to whoever watches the run. Replay never reads it.
    pub fn emit(&self, chunk: &(impl Serialize + ?Sized)) -> Result<()> {
        context::emit(&json::encode("the chunk", chunk)?, &self.whose()?).map_err(Failure::from_host)
    }

    /// A body may be dropped after its step's next attempt has opened, and must not speak for that one.
    fn whose(&self) -> Result<Option<String>> {
        if Side::current() == Side::Nobody {
            return Err(Failure::permanent("interrupted", "the attempt has ended, so it can report nothing more"));
        }
        Ok(Some(format!(r#"{{"operation":{}}}"#, self.operation)))
    }

    /// Pauses this body, and lets everything else go on. It counts against the timeout.
    pub async fn sleep(&self, duration: Duration) {
        let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
        reactor::ready(wasip2::clocks::monotonic_clock::subscribe_duration(nanos)).await;
    }
}

/// A step that begins when it is awaited. See [`Context::step`](crate::Context::step).
#[must_use = "a step does nothing until it is awaited"]
pub struct Step<'a, T> {
    name: String,
    options: Options,
    body: Box<dyn Body + 'a>,
    result: PhantomData<fn() -> T>,
}

impl<'a, T: Serialize + 'a> Step<'a, T> {
    pub(crate) fn new(name: String, body: impl AsyncFnMut(Attempt) -> Result<T> + 'a) -> Self {
        let body = Box::new(Typed(body, PhantomData));
        Self { name, options: Options::default(), body, result: PhantomData }
    }

    option_builders!();
}

impl<'a, T: DeserializeOwned + 'a> IntoFuture for Step<'a, T> {
    type Output = Result<T>;
    type IntoFuture = LocalBoxFuture<'a, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { name, mut options, mut body, .. } = self;
        Box::pin(async move {
            let mut earlier = Progress::default();
            let outcome = loop {
                let operation = Operation::new(operations::step(&name, &options.encode()?))?;
                let number = operation.number;
                let outcome = run_attempts(operation, &mut *body, &earlier).await;
                // A step that was put off begins again here, with its key and the attempts that it has left.
                let Some(progress) = outcome.as_ref().err().and_then(|failure| Progress::of(number, failure)) else {
                    break outcome?;
                };
                progress.may_resume().await;
                if progress.attempts > 0 {
                    options.attempts =
                        Some(options.attempts.unwrap_or(ATTEMPTS).saturating_sub(progress.attempts).max(1));
                    earlier.attempts += progress.attempts;
                    earlier.key = earlier.key.or(progress.key);
                }
            };
            let Outcome::Value(text) = outcome else { unreachable!("a step gives a value") };
            // Decoding even a fresh result means that live code gets just what replay will.
            serde_json::from_str(&text).map_err(|error| {
                Failure::bug(format!("the result of the step {name:?} does not fit its type: {error}"))
            })
        })
    }
}

/// Runs the body for each attempt that the host asks for, until the operation has its result.
async fn run_attempts(mut operation: Operation, body: &mut dyn Body, earlier: &Progress) -> Result<Outcome> {
    loop {
        let next = poll_fn(|context| match attempts::claim(operation.number) {
            Some(claimed) => Either::Left(claimed).into(),
            None => operation.poll_unpin(context).map(Either::Right),
        });
        let attempt = match next.await {
            Either::Left(claimed) => claimed,
            Either::Right(outcome) => return outcome,
        };
        let key = earlier.key.clone().unwrap_or(attempt.idempotency_key);
        let attempt = Attempt { number: earlier.attempts + attempt.number, key, operation: attempt.operation };
        if wave::is_open() {
            wave::run_body(operation.number, body.attempt(attempt)).await;
        } else {
            Running::new(operation.number, body.attempt(attempt)).await;
        }
    }
}

trait Body {
    fn attempt(&mut self, attempt: Attempt) -> LocalBoxFuture<'_, Result<String>>;
}

struct Typed<F, T>(F, PhantomData<fn() -> T>);

impl<F: AsyncFnMut(Attempt) -> Result<T>, T: Serialize> Body for Typed<F, T> {
    fn attempt(&mut self, attempt: Attempt) -> LocalBoxFuture<'_, Result<String>> {
        Box::pin(async move { json::encode("the step's result", &(self.0)(attempt).await?) })
    }
}
