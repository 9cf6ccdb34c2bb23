use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bindings::Failure as Wire;

pub type Result<T> = std::result::Result<T, Failure>;

/// From a step's body it fails the attempt, and from the handler it fails the run.
///
/// `?` turns any other error into a retryable one, with the code `error`. In handler code such an
/// error blocks the run, as a panic does, which keeps it for fixed code.
#[derive(Clone, Debug)]
pub struct Failure(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    code: String,
    message: String,
    retryable: bool,
    extra: Extra,
    /// It was another error, which the handler has not made a failure of on purpose.
    is_unexpected: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Extra {
    details: Option<Box<RawValue>>,
    stack: Option<String>,
    retry_after_ms: Option<u64>,
}

impl Failure {
    /// Another attempt may succeed.
    pub fn retryable(code: impl Into<String>, message: impl fmt::Display) -> Self {
        Self::new(code.into(), message.to_string(), true)
    }

    /// Another attempt would not help, so none is made.
    pub fn permanent(code: impl Into<String>, message: impl fmt::Display) -> Self {
        Self::new(code.into(), message.to_string(), false)
    }

    fn new(code: String, message: String, retryable: bool) -> Self {
        Self(Box::new(Inner { code, message, retryable, extra: Extra::default(), is_unexpected: false }))
    }

    /// Blocks the run, if the handler returns it.
    pub(crate) fn bug(message: impl fmt::Display) -> Self {
        Self::permanent("bug", message)
    }

    /// Waits this long before the next attempt, in place of the step's back-off.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.extra.retry_after_ms = Some(crate::context::millis(delay));
        self
    }

    pub fn with_details(mut self, details: &(impl Serialize + ?Sized)) -> Self {
        let encoded = serde_json::value::to_raw_value(details);
        self.0.extra.details = encoded.or_else(|error| serde_json::value::to_raw_value(&error.to_string())).ok();
        self
    }

    pub fn code(&self) -> &str {
        &self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// The details, as JSON.
    pub fn details(&self) -> Option<&RawValue> {
        self.0.extra.details.as_deref()
    }

    /// Where a body failed, if the journal has that.
    pub fn stack(&self) -> Option<&str> {
        self.0.extra.stack.as_deref()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.0.extra.retry_after_ms.map(Duration::from_millis)
    }

    /// Whether it blocks the run if the handler returns it, wherever it came from.
    pub(crate) fn is_a_bug(&self) -> bool {
        self.0.is_unexpected || matches!(self.code(), "bug" | "invalid-option")
    }

    pub(crate) fn into_returned(self) -> Wire {
        if self.0.is_unexpected { Self::bug(self.message()) } else { self }.for_host()
    }

    pub(crate) fn from_host(Wire { code, message, retryable, extra }: Wire) -> Self {
        let extra = extra.and_then(|extra| serde_json::from_str(&extra).ok()).unwrap_or_default();
        Self(Box::new(Inner { code, message, retryable, extra, is_unexpected: false }))
    }

    pub(crate) fn for_host(self) -> Wire {
        let Inner { code, message, retryable, extra, .. } = *self.0;
        Wire { code, message, retryable, extra: serde_json::to_string(&extra).ok() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.code(), self.message())
    }
}

/// This is why `Failure` is not itself a `std::error::Error`: the two would overlap.
impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let mut failure =
            Self::retryable("error", causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")));
        failure.0.is_unexpected = true;
        failure
    }
}
