//! Why the host refused a request.

macro_rules! codes {
    ($($variant:ident $text:literal $status:literal,)*) => {
        /// The stable name of an [`Error`]. `docs/errors.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Code { $($variant),* }

        impl Code {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            /// The HTTP status of a response with this code.
            pub fn http_status(self) -> u16 {
                match self { $(Self::$variant => $status),* }
            }
        }
    };
}

codes! {
    InvalidJson "invalid-json" 400,
    InvalidRequest "invalid-request" 400,
    Unauthorized "unauthorized" 401,
    Forbidden "forbidden" 403,
    NotFound "not-found" 404,
    RunNotFound "run-not-found" 404,
    HandlerNotFound "handler-not-found" 404,
    VersionNotFound "version-not-found" 404,
    ComponentNotFound "component-not-found" 404,
    SecretNotFound "secret-not-found" 404,
    RelayNotFound "relay-not-found" 404,
    ScheduleNotFound "schedule-not-found" 404,
    HookNotFound "hook-not-found" 404,
    LinkNotFound "link-not-found" 404,
    TokenNotFound "token-not-found" 404,
    ThrottleNotFound "throttle-not-found" 404,
    BlobNotFound "blob-not-found" 404,
    TaskNotFound "task-not-found" 404,
    MethodNotAllowed "method-not-allowed" 405,
    TooSlow "too-slow" 408,
    RunConflict "run-conflict" 409,
    RunEnded "run-ended" 409,
    RunNotEnded "run-not-ended" 409,
    RunNotFailed "run-not-failed" 409,
    ActedAfterFailure "acted-after-failure" 409,
    AtMostOnce "at-most-once" 409,
    VersionUnfit "version-unfit" 409,
    IdempotencyConflict "idempotency-conflict" 409,
    WaitClosed "wait-closed" 409,
    NotAnswered "not-answered" 409,
    TaskClosed "task-closed" 409,
    NotPaused "not-paused" 409,
    NeedsForce "needs-force" 409,
    RelayInUse "relay-in-use" 409,
    KeyBusy "key-busy" 409,
    TokenConflict "token-conflict" 409,
    Changed "changed" 409,
    Expired "expired" 410,
    HookClosed "hook-closed" 410,
    TooLarge "too-large" 413,
    QuotaExceeded "quota-exceeded" 413,
    InvalidRange "invalid-range" 416,
    TooDeep "too-deep" 422,
    InvalidName "invalid-name" 422,
    InvalidOption "invalid-option" 422,
    InvalidComponent "invalid-component" 422,
    MailboxFull "mailbox-full" 429,
    Damaged "damaged" 500,
    Misconfigured "misconfigured" 500,
    WebhookFailed "webhook-failed" 500,
    TooNew "too-new" 501,
    Unavailable "unavailable" 503,
    Overloaded "overloaded" 503,
    WebhookTimeout "webhook-timeout" 504,
}

/// A refusal. The message names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The limit that was exceeded, if there was one.
    pub limit: Option<u64>,
    /// The size that exceeded the limit, in the limit's unit.
    pub size: Option<u64>,
}

impl Error {
    pub(crate) fn webhook_failed() -> Self {
        Self::new(Code::WebhookFailed, "the handler failed")
    }

    pub(crate) fn webhook_timeout() -> Self {
        Self::new(Code::WebhookTimeout, "the handler has not replied in time, and may still act on the request")
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), limit: None, size: None }
    }

    pub(crate) fn with_sizes(self, limit: u64, size: u64) -> Self {
        Self { limit: Some(limit), size: Some(size), ..self }
    }

    /// Refuses a request whose `expect` does not hold. `difference` says how things are now.
    pub(crate) fn changed(difference: &str) -> Self {
        Self::new(Code::Changed, format!("{difference}; nothing was done, so read it again and decide again"))
    }

    pub(crate) fn too_large(what: &str, limit: usize, size: usize, remedy: &str) -> Self {
        let message = format!("{what} is {size} bytes, and the limit is {limit}; {remedy}");
        Self::new(Code::TooLarge, message).with_sizes(limit as u64, size as u64)
    }
}
