//! What went wrong in an operation or a run.

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::json::Json;
use super::limits::{self, TEXT_BYTES};

/// The codes of the failures that the host itself creates. A refused argument has an [`Error`]'s code.
pub mod code {
    pub const ABANDONED: &str = "abandoned";
    pub const BUG: &str = "bug";
    pub const BUSY: &str = "busy";
    pub const CANCELLED: &str = "cancelled";
    pub const CHILD_CANCELLED: &str = "child-cancelled";
    pub const CPU_LIMIT: &str = "cpu-limit";
    pub const CRASH_LOOP: &str = "crash-loop";
    pub const DAMAGED: &str = "damaged";
    pub const DEADLOCK: &str = "deadlock";
    pub const DIVERGED: &str = "diverged";
    pub const EXHAUSTED: &str = "exhausted";
    pub const HTTP_DENIED: &str = "http-denied";
    pub const HTTP_FAILED: &str = "http-failed";
    pub const IN_BODY: &str = "in-body";
    pub const INTERRUPTED: &str = "interrupted";
    pub const MEMORY_LIMIT: &str = "memory-limit";
    pub const NOTHING_PENDING: &str = "nothing-pending";
    pub const QUEUE_DENIED: &str = "queue-denied";
    pub const RESOURCE_LIMIT: &str = "resource-limit";
    pub const RUN_LIMIT: &str = "run-limit";
    pub const SECRET_DENIED: &str = "secret-denied";
    pub const TIMEOUT: &str = "timeout";
    pub const TOO_MANY_PENDING: &str = "too-many-pending";
    pub const TRAP: &str = "trap";
}

/// Why an operation failed, or a run failed or is blocked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Failure {
    pub code: String,
    pub message: String,
    pub retryable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl Failure {
    pub(crate) fn permanent(code: &str, message: impl Into<String>) -> Self {
        let message = limits::cut(message.into());
        Self { code: code.into(), message, retryable: false, details: None, stack: None, retry_after_ms: None }
    }

    pub(crate) fn retryable(code: &str, message: impl Into<String>) -> Self {
        Self { retryable: true, ..Self::permanent(code, message) }
    }

    pub(crate) fn timeout(limit_ms: u64) -> Self {
        let message = format!("the attempt took more than {limit_ms} ms; if it needs longer, raise `timeout_ms`");
        Self::retryable(code::TIMEOUT, message)
    }

    pub(crate) fn damaged(error: impl std::fmt::Display) -> Self {
        Self::permanent(code::DAMAGED, format!("{error}; upgrade stepwell, or restore a backup"))
    }

    pub(crate) fn request_outside_a_body() -> Self {
        Self::permanent(
            code::HTTP_DENIED,
            "handler code cannot make a request, since replay would repeat it; make it inside a step",
        )
    }

    /// Attaches details. If they exceed the limits, the start of their text is kept as a string, so that the failure
    /// can still be recorded.
    /// The size of its message, stack and details.
    pub(crate) fn text_bytes(&self) -> usize {
        self.message.len()
            + self.stack.as_ref().map_or(0, String::len)
            + self.details.as_ref().map_or(0, |details| details.as_str().len())
    }

    pub(crate) fn with_details(self, details: Option<Json>) -> Self {
        let details = details.map(|details| match details.as_str() {
            text if text.len() > TEXT_BYTES || details.check("").is_err() => Json::of(&limits::cut(text.into())),
            _ => details,
        });
        Self { details, ..self }
    }

    pub(crate) fn with_stack(self, stack: Option<String>) -> Self {
        Self { stack: stack.map(limits::cut), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::permanent(error.code.as_str(), error.message)
    }
}
