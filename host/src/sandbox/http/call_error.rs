//! Why a request got no reply, and the failure that a handler sees for it.

use super::blob_body::Unreadable;
use super::connector::ConnectError;
use super::{denied, failed};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::origin::Origin;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Exchange(#[from] hyper::Error),
    #[error("no connection was made within the request's own timeout")]
    ConnectTimeout,
    #[error("no reply came within the request's own timeout")]
    ReplyTimeout,
    #[error("it took longer than its step's timeout")]
    Overdue,
    #[error("its step is over")]
    StepOver,
    #[error("a proxy would echo its own password in the reply to TRACE; use another method")]
    Trace,
}

impl CallError {
    /// Whether no connection was made, so that the server has seen nothing of the request.
    pub fn is_connect(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::ConnectTimeout)
    }

    pub(super) fn into_failure(self, origin: &Origin) -> Failure {
        if let Self::Exchange(error) = &self
            && let Some(Unreadable(failure)) = std::error::Error::source(error).and_then(|cause| cause.downcast_ref())
        {
            return failure.clone();
        }
        // A client library needs the cause to choose among its own types of error.
        let cause = match self {
            Self::Connect(ConnectError::NotPublic) => {
                return denied(format!(
                    "{origin} is at a loopback, private or link-local address, which a wildcard never reaches; to allow \
                     it, deploy with `--allow-http {origin}`"
                ));
            }
            Self::Trace => return denied(format!("the request to {origin} was not sent, since {self}")),
            Self::StepOver => return failed(format!("the request to {origin} was not sent, since {self}")),
            Self::Overdue => {
                return Failure::retryable(code::TIMEOUT, format!("the request to {origin} failed: {self}"));
            }
            Self::Connect(ConnectError::Proxy(_)) => Some("proxy"),
            Self::Connect(_) => Some("connect"),
            Self::ConnectTimeout => Some("connect-timeout"),
            Self::ReplyTimeout => Some("reply-timeout"),
            Self::Exchange(_) => None,
        };
        let root = anyhow::Error::new(self).root_cause().to_string();
        let advice = if root.contains("UnknownIssuer") { "; to trust its authority, serve with --ca-file" } else { "" };
        let message = format!("the request to {origin} failed: {root}{advice}");
        failed(message).with_details(cause.map(|cause| Json::of(&serde_json::json!({ "cause": cause }))))
    }
}
