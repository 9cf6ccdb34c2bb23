//! What a store keeps for asks, beside the events that carry them.

use super::error::Error;
use super::failure::Failure;
use super::json::Json;
use super::rows::RunKey;
use super::time::Timestamp;
use super::{Operation, Seq};

/// What has become of an ask. It never changes.
#[derive(Clone, Debug)]
pub enum AskOutcome {
    Replied(Json),
    Refused(Failure),
    /// The handler will never answer, for this reason.
    Unanswered(Error),
}

/// An operation of another run that waits for the outcome of an ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Asker {
    pub run: RunKey,
    pub operation: Operation,
}

/// An asker that a write adds to the run that is asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NewAsker {
    /// The stored event that the asker has repeated. `None` stands for the last entry of this write.
    pub repeats: Option<Seq>,
    pub asker: Asker,
    pub at: Timestamp,
}

/// The entry in an asker's journal that has the outcome for one of its operations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplyRow {
    pub operation: Operation,
    pub seq: Seq,
    pub at: Timestamp,
}
