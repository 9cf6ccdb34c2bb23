//! The commands that change what a store keeps for a run.

use std::collections::BTreeMap;

use super::ask::{Asker, NewAsker, ReplyRow};
use super::facts::Usage;
use super::failure::Failure;
use super::json::Json;
use super::relay::Cursor;
use super::rows::{ChildChange, Due, EventRow, HookRow, RunHeader, RunKey, Status, Wait};
use super::stream::ChunkRow;
use super::task::{LeaseChange, TaskChange, TaskKey};
use super::throttle::{LineWrite, TicketChange, TicketKey, TicketMove};
use super::time::Timestamp;
use super::{Operation, Seq};

const HOLD_BYTES: usize = 512;

/// Consecutive entries, stored as one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub entries: u64,
    pub bytes: Vec<u8>,
}

/// One command for a store's `commit`.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every write is a `Run`, so a box would only add an allocation")]
pub enum Write {
    /// Creates a run, or appends to its journal and updates its indexes.
    Run(RunWrite),
    /// Removes a run and all that belongs to it, if the run is still at this generation and revision. Its blobs count as
    /// released from `at` on, as they do for `Purge` and `Trim`.
    Delete { run: RunKey, generation: u64, revision: u64, at: Timestamp },
    /// Moves a run to the [hidden namespace](super::rows::HIDDEN) and raises its generation, on the same condition as
    /// `Delete`.
    Hide { run: RunKey, generation: u64, revision: u64 },
    /// Removes a hidden run's segments, chunks, events, holds and ended children, up to the entry `to`, and a share of its
    /// tasks and other children. It never conflicts.
    Purge { run: RunKey, to: Seq, at: Timestamp },
    /// Removes the chunks and the consumed events before `kept_from`, and then each earlier segment and hold that no row
    /// points to. It never conflicts.
    Trim {
        run: RunKey,
        /// The first entry of a segment.
        kept_from: Seq,
        /// Children's ids, each with the entry that returned its outcome. A child's row is removed if the child ended
        /// before that entry.
        returned: Vec<(String, Seq)>,
        at: Timestamp,
    },
    /// Records how far a relay has delivered a run. It never conflicts, and the run need not exist.
    MoveCursor { run: RunKey, cursor: Cursor },
    /// Removes a chore that is done. It never conflicts, and the run need not exist.
    FinishChore { run: RunKey, id: u64 },
    /// Removes an asker that has been given the outcome of the run's ask. It never conflicts, and the run need not exist.
    ForgetAsker { run: RunKey, event: Seq, asker: Asker },
    /// Changes a task's lease, and nothing else of its run.
    Lease { task: TaskKey, change: LeaseChange },
    /// Changes a ticket's state, and adds no entry to its run.
    Ticket { ticket: TicketKey, change: TicketMove, at: Timestamp },
    /// Records a decision about a throttle's line.
    Line(LineWrite),
    /// Links a failed run to the run that continues it, on the same condition as `Delete`, and raises its revision.
    Retried { run: RunKey, generation: u64, revision: u64, as_id: String },
}

impl Write {
    /// Returns 0, which is no run's key, for a write that concerns no run.
    pub fn run(&self) -> RunKey {
        match self {
            Self::Run(RunWrite { run, .. })
            | Self::Delete { run, .. }
            | Self::Hide { run, .. }
            | Self::Purge { run, .. }
            | Self::Trim { run, .. }
            | Self::MoveCursor { run, .. }
            | Self::FinishChore { run, .. }
            | Self::ForgetAsker { run, .. }
            | Self::Retried { run, .. }
            | Self::Ticket { ticket: TicketKey { run, .. }, .. }
            | Self::Lease { task: TaskKey { run, .. }, .. } => *run,
            Self::Line(_) => 0,
        }
    }

    pub fn as_run(&self) -> Option<&RunWrite> {
        if let Self::Run(write) = self { Some(write) } else { None }
    }

    /// Whether the write only removes what is stored.
    pub fn is_deletion(&self) -> bool {
        matches!(self, Self::Delete { .. } | Self::Hide { .. } | Self::Purge { .. } | Self::Trim { .. })
    }

    /// The size of the entries that the write adds.
    pub fn bytes(&self) -> usize {
        self.as_run().map_or(0, |write| write.changes.bytes())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunWrite {
    pub run: RunKey,
    pub expect: Expect,
    /// A random number that is stored in the run's row. After a failed commit, the writer reads the row to learn
    /// whether the write took place. Only an owner's write has one.
    pub write_id: Option<u64>,
    pub changes: Changes,
}

/// What must be true of a run for a [`RunWrite`] to commit.
#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    /// Neither the run's key nor its id is taken. The write creates the run.
    Absent(RunHeader),
    /// The run is at this generation, and at this revision if one is given.
    Present { generation: u64, revision: Option<u64> },
    /// The run is hidden and at this generation, and no run in the namespace has the id. The write gives it both.
    Hidden { generation: u64, namespace: String, id: String },
}

impl Expect {
    /// The header of the run that the write creates, if it creates one.
    pub fn new_header(&self) -> Option<&RunHeader> {
        if let Self::Absent(header) = self { Some(header) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueuePlace {
    /// The run is not in the queue yet.
    Later,
    /// The run queues as a new run with this key would.
    As(RunKey),
}

/// New entries, and what they do to the indexes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub segments: Vec<Segment>,
    pub at: Timestamp,
    /// Raises the generation.
    pub claim: bool,
    /// A further condition of the write, for a caller that expects a status. The generation and the revision do not
    /// settle that, since an owner that blocks or releases its run raises neither.
    pub only_in_status: Option<Status>,
    pub state: Option<(Status, Due)>,
    pub error: Option<Failure>,
    pub version: Option<u32>,
    /// For each operation, its new row in `waits`, or `None` to remove the row.
    pub waits: BTreeMap<Operation, Option<Wait>>,
    /// Removes all of the run's waits, before `waits` is applied.
    pub close_waits: bool,
    /// New events. Each `seq` counts from the start of this write, and the commit adds the journal's length.
    pub received: Vec<EventRow>,
    pub consumed: Vec<Seq>,
    pub consumed_bytes: u64,
    /// Each ask's event, with the entry that answers it, counted from the start of this write.
    pub answers: Vec<(Seq, Seq)>,
    /// Runs that wait for the outcome of an ask to this one. Only a write of its own has any.
    pub askers: Vec<NewAsker>,
    /// Marks open waits as having their reply, after `waits` is applied. Each `seq` counts from the start of this write.
    pub replies: BTreeMap<Operation, ReplyRow>,
    /// For each key of the run's published state, its new value, or `None` to remove it.
    pub state_values: BTreeMap<String, Option<Json>>,
    pub chunks: Vec<ChunkRow>,
    /// For each field of the run's `Facts`, its new value, or `None` to remove it.
    pub facts: BTreeMap<&'static str, Option<Json>>,
    /// Amounts to add to the run's usage.
    pub usage: Usage,
    /// For each label, its new value, or `None` to remove it. A new run's header has the labels that these apply to.
    pub labels: BTreeMap<String, Option<String>>,
    /// Whether one of the entries is a message.
    pub publishes: bool,
    /// How many of the first entries a fork copied from its source. Relays skip those, since they delivered the
    /// originals.
    pub copied: u64,
    pub children: Vec<ChildChange>,
    /// Adds a follow-up chore for the run, if it has a parent or a concurrency key.
    pub follow_up: bool,
    /// The write commits only if no open run holds this slot of the run's concurrency key.
    pub slot: Option<u32>,
    /// The run's place in the queue of its concurrency key, where that is not its own key.
    pub place: Option<QueuePlace>,
    /// New hooks. They are removed when the run ends, or if they are for one use when it is deleted.
    pub hooks: Vec<HookRow>,
    /// The operations of earlier hooks that take no more calls.
    pub closed_hooks: Vec<Operation>,
    /// Each entry that names blobs, counted from the start of this write, with their ids. The run comes to hold those
    /// that exist in its namespace.
    pub holds: Vec<(Seq, Vec<String>)>,
    /// The namespace that a hidden fork is going to be in, and so the one whose blobs it holds.
    pub fork_namespace: Option<String>,
    pub tasks: Vec<TaskChange>,
    pub tickets: Vec<TicketChange>,
    /// The entry that replay starts from, counted from the start of this write.
    pub replay_from: Option<Seq>,
}

impl Changes {
    pub fn entries(&self) -> u64 {
        self.segments.iter().map(|segment| segment.entries).sum()
    }

    /// Whether these changes hold only entries that a fork has copied.
    pub fn is_all_copied(&self) -> bool {
        self.copied > 0 && self.copied == self.entries()
    }

    /// Whether these changes store chunks, and add no entry.
    pub fn is_only_chunks(&self) -> bool {
        !self.chunks.is_empty() && self.segments.is_empty() && self.state.is_none()
    }

    /// The size of the entries and chunks, and a weight for each hold, whose rows cost a commit far more than its id's
    /// bytes do.
    pub fn bytes(&self) -> usize {
        let holds: usize = self.holds.iter().map(|(_, ids)| ids.len()).sum();
        let chunks: usize = self.chunks.iter().map(|row| row.bytes.len()).sum();
        self.segments.iter().map(|segment| segment.bytes.len()).sum::<usize>() + chunks + holds * HOLD_BYTES
    }
}
