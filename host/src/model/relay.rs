//! What a store keeps for relays.

use serde::{Deserialize, Serialize};

use super::Seq;
use super::rows::Status;
use super::time::Timestamp;

/// A registered relay. Every commit keeps its backlog, whichever host makes the commit.
#[derive(Clone, Debug, PartialEq)]
pub struct RelayRow {
    pub name: String,
    /// Whether every write puts its run in the backlog. Otherwise only a published message does.
    pub every_change: bool,
}

/// A relay has dealt with a run's entries up to `to`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub relay: String,
    pub to: Seq,
    /// The run's status when the relay read it. A status can change without an entry, and the run then stays in the
    /// backlog.
    pub status: Status,
    pub set_aside: Option<SetAside>,
}

/// An entry that its destination refused for good. It is still in the run's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct SetAside {
    pub namespace: String,
    pub run: String,
    pub seq: u64,
    pub at: Timestamp,
    pub error: String,
}

#[derive(Clone, Debug, Default)]
pub struct RelayTotals {
    /// The runs in the backlog.
    pub runs: u64,
    pub set_aside: u64,
    /// The latest entries that were set aside, newest first.
    pub latest: Vec<SetAside>,
}
