//! What a store keeps for relays.

use serde::{Deserialize, Serialize};

use super::Seq;
use super::rows::Status;
use super::time::Timestamp;

/// A relay that commits keep a backlog for, whichever host makes them.
#[derive(Clone, Debug, PartialEq)]
pub struct RelayRow {
    pub name: String,
    /// Otherwise only a published message puts a run in its backlog.
    pub every_change: bool,
}

/// A relay has dealt with a run's entries up to `to`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub relay: String,
    pub to: Seq,
    /// The status that it saw, which changes without an entry.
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
    /// Newest first.
    pub latest: Vec<SetAside>,
}
