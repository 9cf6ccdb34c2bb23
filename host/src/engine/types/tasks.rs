//! What workers send and get, and the state of a queue.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::check_name;
use crate::model::task::Worker;
use crate::model::time::Timestamp;

/// A worker's request for tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Claim {
    /// The names of the tasks that the worker takes. By default it takes all.
    pub tasks: Option<Vec<String>>,
    /// The most tasks to return.
    #[schema(minimum = 1, maximum = 1000, default = 1)]
    pub limit: Option<u32>,
    /// The name under which the worker is listed and journaled. By default it is that of its API token.
    pub worker: Option<String>,
}

/// One attempt of a call, which a worker has claimed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Task {
    /// The task token, which names this lease in heartbeats and in the answer.
    pub token: String,
    /// The task's name.
    pub task: String,
    pub input: Json,
    /// The id of the run that has called.
    pub run: String,
    /// It counts from 1.
    pub attempt: u32,
    /// An idempotency key, which is the same on every attempt of one call.
    pub key: String,
    /// The lease lapses this long after the claim, or after the last heartbeat.
    pub heartbeat_ms: u64,
    /// The attempt times out this long after the claim.
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Heartbeat {
    /// Whether the task is closed, for any reason. The worker should then stop, since its answer would be refused.
    pub cancelled: bool,
}

/// Why a worker's attempt has failed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskFailure {
    pub code: String,
    pub message: String,
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub retryable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// Replaces the call's back-off before the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

fn yes() -> bool {
    true
}

impl TaskFailure {
    /// Returns a failure that is retryable.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        let (code, message) = (code.into(), message.into());
        Self { code, message, retryable: true, details: None, stack: None, retry_after_ms: None }
    }

    /// Checks the code, and cuts texts that are too long, as for a step's failure.
    pub(crate) fn checked(self) -> Result<Failure, Error> {
        let Self { code, message, retryable, details, stack, retry_after_ms } = self;
        check_name("the failure's code", &code)?;
        let failure = Failure { retryable, retry_after_ms, ..Failure::permanent(&code, message) };
        Ok(failure.with_details(details).with_stack(stack))
    }
}

/// A queue that has open tasks or workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Queue {
    pub name: String,
    /// How many tasks wait for a worker. Those of paused runs are not counted.
    pub waiting: u64,
    /// How many tasks workers have.
    pub claimed: u64,
    /// When the oldest waiting task was queued.
    #[schema(required)]
    pub oldest_at: Option<Timestamp>,
    /// The name of the task that is next, which is the oldest of those with the highest priority.
    #[schema(required)]
    pub next_task: Option<String>,
    pub workers: Vec<Worker>,
}
