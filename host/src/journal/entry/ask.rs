//! The fields of the entries that are about asks: in the run that is asked, and in a run that asks.

use serde::{Deserialize, Serialize};

use crate::model::Operation;
use crate::model::ask::AskOutcome;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskAnswered {
    /// The id of the ask's event.
    pub event: String,
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// Whether the host wrote this in the handler's place, because the handler will never answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

impl From<AskAnswered> for AskOutcome {
    fn from(AskAnswered { reply, error, dropped, .. }: AskAnswered) -> Self {
        match error {
            Some(error) if dropped => Self::Unanswered(Error::new(Code::NotAnswered, error.message)),
            Some(error) => Self::Refused(error),
            None => Self::Replied(reply.unwrap_or_default()),
        }
    }
}

/// A fork and a retry write it again for an ask that was open in their source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskSent {
    pub operation: Operation,
    pub name: String,
    pub run: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub idempotency_key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// The outcome of an ask, in the journal of the run that asked. The owner copies it into `ask.returned` when the handler
/// is ready for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyReceived {
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl ReplyReceived {
    pub fn new(operation: Operation, outcome: AskOutcome) -> Self {
        let (reply, error) = match outcome {
            AskOutcome::Replied(reply) => (Some(reply), None),
            AskOutcome::Refused(refusal) => (None, Some(Failure { retryable: false, ..refusal })),
            AskOutcome::Unanswered(error) => (None, Some(error.into())),
        };
        Self { operation, reply, error }
    }
}

/// The result of an ask: a copy of `reply.received`, or a timeout. It is written as it is delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskReturned {
    pub operation: Operation,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// As in [`Settled`](super::Settled).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_of: Option<Operation>,
}
