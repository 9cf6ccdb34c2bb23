//! Where replay starts.

use super::entry::{Entry, RULES, RunCreated, Stored};
use super::segment::Unreadable;
use crate::model::Seq;
use crate::model::facts::Usage;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;

#[derive(Clone, Debug)]
pub struct Beginning {
    pub seq: Seq,
    pub at: Timestamp,
    pub input: Json,
    pub identity: [u8; 16],
    pub seed: [u8; 32],
    pub budget: Usage,
    /// The span that started the run.
    pub caller: Option<SpanId>,
}

impl Beginning {
    pub fn of(Stored { seq, stamped }: Stored) -> Result<Self, Unreadable> {
        let cause = match stamped.entry {
            Entry::RunCreated(run) if run.rules <= RULES => {
                let RunCreated { input, identity, seed, budget, traceparent, .. } = run;
                let caller = traceparent.as_deref().and_then(SpanId::parse);
                return Ok(Self { seq, at: stamped.at, input, identity, seed, budget, caller });
            }
            Entry::RunCreated(_) => "its replay rules are those of a newer release",
            _ => "it does not begin a run",
        };
        Err(Unreadable { seq, cause: cause.into() })
    }
}
