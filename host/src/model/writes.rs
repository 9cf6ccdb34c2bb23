//! The one way to change what a store keeps for a run.

use std::collections::BTreeMap;

use super::facts::Usage;
use super::failure::Failure;
use super::json::Json;
use super::relay::Cursor;
use super::rows::{ChildChange, Due, EventRow, HookRow, RunHeader, RunKey, Status, Wait};
use super::time::Timestamp;
use super::{Operation, Seq};

/// Consecutive entries, stored as one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub entries: u64,
    pub bytes: Vec<u8>,
}

/// What must be true of a run for a write to commit.
#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    /// Neither its key nor its id is taken. The write creates it, at generation and revision 0.
    Absent(RunHeader),
    Present {
        generation: u64,
        revision: Option<u64>,
    },
    /// For a write that only moves a relay's cursor, strikes a chore off, or trims. The run need not exist.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub run: RunKey,
    pub expect: Expect,
    /// Lets the writer learn from the run's row whether a commit of unknown fate took place.
    pub token: Option<u64>,
    pub changes: Changes,
}

/// Removes the consumed events before `kept_from`, and then each segment there that nothing points to.
#[derive(Clone, Debug, PartialEq)]
pub struct Trim {
    /// The first entry of a segment.
    pub kept_from: Seq,
    /// Also removes each of these children, if its outcome is before that entry.
    pub returned: Vec<(String, Seq)>,
}

/// New entries, and what they do to the indexes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub segments: Vec<Segment>,
    pub at: Timestamp,
    /// Raises the generation.
    pub claim: bool,
    pub state: Option<(Status, Due)>,
    pub error: Option<Failure>,
    pub version: Option<u32>,
    /// Each replaces or removes the row of that operation.
    pub waits: BTreeMap<Operation, Option<Wait>>,
    /// Removes every wait, before `waits`.
    pub close_waits: bool,
    /// Each `seq` counts from the start of this write, until the commit gives it its place.
    pub received: Vec<EventRow>,
    pub consumed: Vec<Seq>,
    pub consumed_bytes: u64,
    /// Each replaces or removes that field of the run's [`Facts`].
    pub facts: BTreeMap<&'static str, Option<Json>>,
    /// Is added to the run's.
    pub usage: Usage,
    /// Whether one of the entries is a message.
    pub publishes: bool,
    /// How many of the first entries are a fork's copies, which relays have had from its source.
    pub copied: u64,
    pub cursor: Option<Cursor>,
    pub chore_done: Option<u64>,
    pub children: Vec<ChildChange>,
    /// Adds a chore for the run, if it has a parent or a concurrency key.
    pub follow_up: bool,
    /// The write commits only if no open run holds this slot of the run's concurrency key.
    pub slot: Option<u32>,
    /// They are removed as the run ends.
    pub hooks: Vec<HookRow>,
    /// Counts from the start of this write.
    pub replay_from: Option<Seq>,
    pub trim: Option<Trim>,
    /// Removes the run and all that belongs to it.
    pub delete: bool,
}

impl Changes {
    pub fn entries(&self) -> u64 {
        self.segments.iter().map(|segment| segment.entries).sum()
    }

    pub fn bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes.len()).sum()
    }
}
