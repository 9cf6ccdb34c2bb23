//! Where replay starts.

use super::entry::{Entry, RULES, Stored};
use super::segment::Unreadable;
use crate::model::Seq;
use crate::model::json::Json;
use crate::model::time::Timestamp;

#[derive(Clone, Debug)]
pub struct Beginning {
    pub seq: Seq,
    pub at: Timestamp,
    pub input: Json,
    pub identity: [u8; 16],
    pub seed: [u8; 32],
}

impl Beginning {
    pub fn of(Stored { seq, stamped }: Stored) -> Result<Self, Unreadable> {
        let cause = match stamped.entry {
            Entry::RunCreated(run) if run.rules <= RULES => {
                return Ok(Self { seq, at: stamped.at, input: run.input, identity: run.identity, seed: run.seed });
            }
            Entry::RunCreated(_) => "its replay rules are those of a newer release",
            _ => "it does not begin a run",
        };
        Err(Unreadable { seq, cause: cause.into() })
    }
}
