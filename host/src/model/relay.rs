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

/// What a relay records after it has dealt with some of a run's entries. Applying it twice changes nothing more.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub relay: String,
    pub advance: Advance,
    /// What becomes of the entry, if it was not delivered.
    pub undelivered: Option<Undelivered>,
    /// What this delivery shows about the relay's doubtful entries, in all runs.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advance {
    /// Moves the cursor to this entry. `status` is the run's status when the relay read it. A status can change without
    /// an entry, and the run then stays in the backlog.
    To { seq: Seq, status: Status },
    /// Removes this entry from the relay's retries.
    Retried(Seq),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Undelivered {
    SetAside(SetAside),
    /// The entry is set aside, but its refusal may turn out to be the start of an outage.
    Doubtful(SetAside),
    /// The entry was refused during an outage, so it joins the relay's retries.
    Held(Seq),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The destination takes other entries, so the doubtful ones stay set aside.
    BadEntries,
    /// The destination refuses everything, so the doubtful entries move to the relay's retries.
    Outage,
}

/// An entry that its destination refused, or that cannot be read. It is still in the run's journal.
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
    /// The runs that are in the backlog, or have entries to retry.
    pub runs: u64,
    pub set_aside: u64,
}
