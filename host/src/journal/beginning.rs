//! Where replay starts: at `run.created`, or at the last `run.continued`.

use super::entry::{Entry, RULES, RunContinued, RunCreated, Stored};
use super::segment::Unreadable;
use crate::model::facts::Usage;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::{Operation, Seq};

#[derive(Clone, Debug, Default)]
pub struct Beginning {
    pub seq: Seq,
    pub at: Timestamp,
    pub input: Json,
    pub identity: [u8; 16],
    pub seed: [u8; 32],
    /// How many operations were begun before.
    pub operations: Operation,
    pub parent: Option<String>,
    /// The one that the run was created with.
    pub budget: Usage,
    /// The span that started the run.
    pub caller: Option<SpanId>,
}

impl Beginning {
    pub fn of(Stored { seq, stamped }: Stored) -> Result<Self, Unreadable> {
        let (at, caller) = (stamped.at, |header: Option<String>| SpanId::parse(&header?));
        let (rules, beginning) = match stamped.entry {
            Entry::RunCreated(RunCreated { rules, input, identity, seed, parent, budget, traceparent, .. }) => (
                rules,
                Self { seq, at, input, identity, seed, operations: 0, parent, budget, caller: caller(traceparent) },
            ),
            Entry::RunContinued(RunContinued {
                rules, input, identity, seed, operations, parent, traceparent, ..
            }) => (
                rules,
                Self {
                    seq,
                    at,
                    input,
                    identity,
                    seed,
                    operations,
                    parent,
                    budget: Usage::new(),
                    caller: caller(traceparent),
                },
            ),
            _ => return Err(Unreadable { seq, cause: "it does not begin a run".into() }),
        };
        let newer = || Unreadable { seq, cause: "its replay rules are those of a newer release".into() };
        (rules <= RULES).then_some(beginning).ok_or_else(newer)
    }
}
