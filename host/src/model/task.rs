//! Tasks. A task is one attempt of a call, which waits in a queue until a worker claims it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::json::Json;
use super::rows::RunKey;
use super::time::Timestamp;
use super::{Operation, Seq};

/// The queues whose claims are woken together, which only costs each a read. Hosts of every release must agree on a
/// queue's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueGroup(pub u8);

impl QueueGroup {
    pub const COUNT: usize = 1 << u8::BITS;

    pub fn of(queue: &str) -> Self {
        Self(Sha256::digest(queue)[0])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskKey {
    pub run: RunKey,
    pub operation: Operation,
    pub attempt: u32,
}

/// The store keeps these numbers, and its partial indexes name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// It is in no queue until its ticket is granted.
    Throttled = -1,
    Waiting = 0,
    /// It waits, but its run is paused.
    Held = 1,
    Claimed = 2,
    /// Its lease has ended, or its run has no more use for it.
    Closed = 3,
    /// Its worker's answer is in the journal.
    Answered = 4,
}

impl TaskState {
    pub const ALL: [Self; 6] =
        [Self::Throttled, Self::Waiting, Self::Held, Self::Claimed, Self::Closed, Self::Answered];
}

/// How long a worker may be silent, and how long it may take in all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub heartbeat_ms: u64,
    pub timeout_ms: u64,
}

impl Terms {
    /// When a lease ends that was taken at `claimed_at`, and last renewed at `now`.
    pub fn lease_ends(self, claimed_at: Timestamp, now: Timestamp) -> Timestamp {
        now.plus_millis(self.heartbeat_ms).min(claimed_at.plus_millis(self.timeout_ms))
    }
}

/// What the entries of a write do to the run's tasks.
#[derive(Clone, Debug, PartialEq)]
pub enum TaskChange {
    Queue(Box<NewTask>),
    /// `state` is `Answered` or, for a lease that has ended, `Closed`. The answer's `seq` counts from the start of its write.
    Answer {
        answer: AnswerRow,
        state: TaskState,
    },
    /// Indexes an answer that a fork has copied. The task itself stays with the fork's source.
    CopyAnswer(AnswerRow),
    Close(Operation),
    CloseAll,
    /// Takes the waiting tasks out of their queues.
    Hold,
    /// Puts them back, in their old places.
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewTask {
    pub operation: Operation,
    pub attempt: u32,
    pub queue: String,
    pub name: String,
    pub key: String,
    pub input: Json,
    pub terms: Terms,
    pub queued_at: Timestamp,
    pub is_throttled: bool,
}

/// Where the journal has the answer to an attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AnswerRow {
    pub operation: Operation,
    pub attempt: u32,
    pub seq: Seq,
    pub at: Timestamp,
}

/// A worker's right to a task. Like a claim of a run, it is not part of the run's history.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskLease {
    /// The digest of the task token.
    pub digest: [u8; 32],
    pub worker: String,
    /// The name of the API token that claimed the task.
    pub by: Option<String>,
    pub claimed_at: Timestamp,
    pub ends: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseChange {
    /// It commits only if the task is waiting.
    Take(TaskLease),
    /// This and `Return` commit only if the task is still claimed with that token.
    Renew { digest: [u8; 32], ends: Timestamp },
    /// Puts back a task that no worker has received.
    Return { digest: [u8; 32] },
}

/// A stored task, without its input.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskRow {
    pub key: TaskKey,
    pub namespace: String,
    pub queue: String,
    pub name: String,
    pub state: TaskState,
    pub terms: Terms,
    /// It stays when the task is closed, so that a late answer is recognised.
    pub lease: Option<TaskLease>,
    pub answer: Option<Seq>,
    pub is_throttled: bool,
}

/// A waiting task, with what a worker needs.
#[derive(Clone, Debug)]
pub struct Offer {
    pub key: TaskKey,
    pub name: String,
    pub run_id: String,
    pub idempotency_key: String,
    pub terms: Terms,
    pub queued_at: Timestamp,
    pub priority: i32,
    pub is_throttled: bool,
    pub input_bytes: u64,
    /// A large input is left out, since most offers that are read may go to other workers.
    pub input: Option<Json>,
}

/// The unanswered tasks of one queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueTotals {
    pub namespace: String,
    pub queue: String,
    pub waiting: u64,
    pub claimed: u64,
    pub oldest_at: Option<Timestamp>,
}

/// A process that has lately asked a queue for tasks, or is working on one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Worker {
    pub name: String,
    /// The tasks that it takes, or `null` if it takes all.
    #[schema(required)]
    pub tasks: Option<Vec<String>>,
}

impl Worker {
    pub(crate) fn takes(&self, task: &str) -> bool {
        self.tasks.as_ref().is_none_or(|tasks| tasks.iter().any(|name| name == task))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkerRow {
    pub namespace: String,
    pub queue: String,
    pub worker: Worker,
    pub present_until: Timestamp,
}

/// The open attempt of a call that a run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct AwaitedTask {
    pub queue: String,
    pub attempt: u32,
    /// Whether a worker has the task.
    pub claimed: bool,
    /// The name of that worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// How many of the queue's workers take this task. With none, the call waits until one starts.
    pub workers: u32,
}

impl AwaitedTask {
    pub(crate) fn has_no_worker(&self) -> bool {
        !self.claimed && self.workers == 0
    }
}
