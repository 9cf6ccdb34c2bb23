//! What a store keeps for a run.
//!
//! The journal is the source of truth. Every other row here is an index of it, and changes in the same [`Write`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::facts::{Facts, Usage};
use super::failure::Failure;
use super::json::Json;
use super::task::AwaitedTask;
use super::throttle::AwaitedThrottle;
use super::time::Timestamp;
use super::version::HandlerId;
use super::writes::{Changes, Expect, RunWrite, Write};
use super::{Operation, Seq};

/// A run's handle within one store. Later runs have greater keys.
pub type RunKey = u64;
/// Tells apart the hosts that share a database, from 1.
pub type HostNumber = u64;
/// The namespace of runs that are too large to copy or to delete in one commit, for as long as that work lasts. No
/// caller can name it, and a store returns its runs only when it is asked to list this namespace.
pub const HIDDEN: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    Pending,
    Running,
    Waiting,
    Paused,
    Blocked,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    pub(crate) const OPEN: [Self; 5] = [Self::Pending, Self::Running, Self::Waiting, Self::Paused, Self::Blocked];
    pub(crate) const ENDED: [Self; 3] = [Self::Completed, Self::Failed, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Whether the run has gone as far as it will go by itself.
    pub(crate) fn is_ended_or_blocked(self) -> bool {
        self.has_ended() || self == Self::Blocked
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Blocked => "blocked",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// When a run should next be claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    Never,
    At(Timestamp),
    /// A host is executing the run. It becomes due when that host is known to be gone.
    Owned,
}

/// How long a due run is left to the host that is preferred for it.
pub const HEAD_START_MS: u64 = 250;

/// The runs of one handler that have one priority, and a due time.
#[derive(Clone, Debug, PartialEq)]
pub struct DueLevel {
    pub namespace: String,
    pub handler: String,
    pub priority: i32,
    /// The earliest of their due times.
    pub first: Timestamp,
}

/// The part of a run's row that is set at its creation.
#[derive(Clone, Debug, PartialEq)]
pub struct RunHeader {
    pub namespace: String,
    pub id: String,
    pub handler: String,
    pub version: u32,
    pub labels: BTreeMap<String, String>,
    pub created_at: Timestamp,
    pub parent: Option<Parent>,
    pub concurrency: Option<Concurrency>,
    pub priority: i32,
    pub start_at: Option<Timestamp>,
    pub retry: Option<RetryOf>,
}

/// The failed run that a run continues.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryOf {
    pub source: String,
    /// The id of the run that the chain of retries began with.
    pub first_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parent {
    pub key: RunKey,
    pub id: String,
    /// How many ancestors the child has.
    pub depth: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Concurrency {
    pub key: String,
    pub limit: u32,
}

impl RunHeader {
    pub fn handler_id(&self) -> HandlerId {
        HandlerId::of(&self.namespace, &self.handler)
    }

    /// The id by which handlers know the run. A retry keeps it, since results in journals may depend on it.
    pub fn first_id(&self) -> &str {
        self.retry.as_ref().map_or(&self.id, |retry| &retry.first_id)
    }

    /// What the children of this run, which has that key, know of it.
    pub fn as_parent(&self, key: RunKey) -> Parent {
        Parent { key, id: self.id.clone(), depth: self.parent.as_ref().map_or(0, |parent| parent.depth) + 1 }
    }

    /// The earliest time at which the run may be claimed.
    pub fn not_before(&self) -> Timestamp {
        self.start_at.map_or(self.created_at, |time| time.max(self.created_at))
    }

    pub fn starts_after(&self, time: Timestamp) -> bool {
        self.start_at.is_some_and(|start| start > time)
    }

    /// Returns a digest that identifies this run. It differs even from that of a deleted run with the same id.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(Json::of(&(&self.namespace, &self.id, self.created_at)).as_str()).into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRow {
    pub key: RunKey,
    pub header: RunHeader,
    pub status: Status,
    pub due: Due,
    /// Raised by each claim.
    pub generation: u64,
    /// Raised by each write that expects a revision.
    pub revision: u64,
    /// The [`RunWrite::write_id`] of the last write that had one. Its column is called `token`.
    pub write_id: u64,
    pub last_seq: Seq,
    /// The latest time of any write. No later decision about the run uses an earlier one.
    pub updated_at: Timestamp,
    pub unread_events: u64,
    pub unread_bytes: u64,
    /// The failure, of a failed, blocked or cancelled run.
    pub error: Option<Failure>,
    pub facts: Facts,
    pub usage: Usage,
    /// The slot that the run holds at its concurrency key.
    pub slot: Option<u32>,
    /// Whether the run has a concurrency key, and joins that key's queue only when it becomes due.
    pub joins_queue_later: bool,
    /// The id of the run that continues this one.
    pub retried_as: Option<String>,
    /// The entry that replay starts from.
    pub replay_from: Seq,
    /// Entries before this one have expired, except for the first segment and those that an event or a child still
    /// points to.
    pub kept_from: Seq,
    /// The host that claimed the run last, and may still have its instance.
    pub host: HostNumber,
}

impl RunRow {
    /// Returns a write that commits only if the run's generation and revision are still those of this row.
    pub fn write_if_unchanged(&self, changes: Changes) -> Write {
        let expect = Expect::Present { generation: self.generation, revision: Some(self.revision) };
        Write::Run(RunWrite { run: self.key, expect, write_id: None, changes })
    }

    /// Deletes the run, on the same condition as [`Self::write_if_unchanged`].
    pub fn delete_if_unchanged(&self, at: Timestamp) -> Write {
        Write::Delete { run: self.key, generation: self.generation, revision: self.revision, at }
    }

    /// Whether the run is waiting for a slot at its concurrency key.
    pub fn is_queued(&self) -> bool {
        self.header.concurrency.is_some() && self.slot.is_none()
    }
}

/// A child, as its parent's journal knows it.
#[derive(Clone, Debug, PartialEq)]
pub struct ChildRow {
    pub id: String,
    pub key: RunKey,
    /// The sequence number and time of the entry that holds the child's outcome.
    pub ended: Option<(Seq, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChildChange {
    Started {
        id: String,
        key: RunKey,
        detached: bool,
    },
    /// `seq` counts from the start of its write.
    Ended {
        id: String,
        seq: Seq,
        at: Timestamp,
    },
    /// Adds a chore that cancels this child, if it is open.
    Cancel {
        id: String,
    },
    /// Adds such a chore for each open child that is not detached.
    CancelAll,
    /// Makes this run the parent of one that was open a moment ago, and adds a chore in case it has ended since.
    Adopt(RunKey),
}

/// Work on other runs that a write leaves for later. It is stored with that write, so no crash loses it.
#[derive(Clone, Debug, PartialEq)]
pub struct Chore {
    pub id: u64,
    pub run: RunKey,
    pub kind: ChoreKind,
    pub added_at: Timestamp,
    /// For [`ChoreKind::Reply`]: the event of the ask that has an outcome. Without one, all of the run's asks have.
    pub ask: Option<Seq>,
    /// The parent of the run.
    pub parent: Option<RunKey>,
    /// The namespace and the concurrency key of the run.
    pub queue: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChoreKind {
    /// Cancel the run, because its parent asked for that or has ended.
    Cancel,
    /// The run has ended or joined a queue: tell its parent, and give out the free slots of its concurrency key.
    FollowUp,
    /// Give the outcome of one of the run's asks to the runs that wait for it.
    Reply,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HookRow {
    /// The digest of the hook token. Hooks are found by digest, so that the time of a look-up reveals nothing about the
    /// hook token.
    pub digest: [u8; 32],
    pub operation: Operation,
    pub event_type: String,
    pub key_header: Option<String>,
    /// Such a hook's row outlives its run's end, so that a late call is told that it is late.
    pub once: bool,
    pub is_closed: bool,
}

/// Something that a run is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Wait {
    /// The number of the operation. An event gives it as `wait` to answer this wait alone.
    #[schema(value_type = u64)]
    pub operation: Operation,
    pub kind: WaitKind,
    pub name: String,
    /// What a wait waits for, what an ask has sent, or what would interrupt a call, or a step in its back-off.
    #[serde(rename = "type")]
    #[schema(required)]
    pub event_type: Option<String>,
    /// The id of the child that it awaits.
    #[schema(required)]
    pub child: Option<String>,
    #[schema(required)]
    pub prompt: Option<Json>,
    #[schema(required)]
    pub deadline: Option<Timestamp>,
    /// Only a call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<AwaitedTask>,
    /// Only a step or a call that waits at a throttle has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle: Option<AwaitedThrottle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WaitKind {
    Event,
    Sleep,
    /// A step's back-off.
    Retry,
    Child,
    /// An attempt of a call, which a worker has or has yet to claim.
    Call,
    /// An attempt of a step, which waits for its turn at a throttle.
    Throttle,
    /// The handler is ready to answer an ask.
    Ask,
    /// The run has asked another, and waits for the reply.
    Reply,
}

impl WaitKind {
    pub(crate) fn consumes_an_event(self) -> bool {
        matches!(self, Self::Event | Self::Ask)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Sleep => "sleep",
            Self::Retry => "retry",
            Self::Child => "child",
            Self::Call => "call",
            Self::Throttle => "throttle",
            Self::Ask => "ask",
            Self::Reply => "reply",
        }
    }
}

/// An event without its payload, which is in the entry at `seq`.
#[derive(Clone, Debug, PartialEq)]
pub struct EventRow {
    pub seq: Seq,
    pub event_type: String,
    pub bytes: u64,
    pub accepted_at: Timestamp,
    pub key: Option<String>,
    /// If set, the only wait that may consume the event. It may also be the operation of a hook for one use, and the event
    /// then counts only until a wait for its type has ended.
    pub wait: Option<Operation>,
    pub consumed: bool,
    pub is_ask: bool,
    /// The entry `ask.answered`.
    pub answer: Option<Seq>,
}
