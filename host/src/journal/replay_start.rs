//! Where replay starts: at `run.created`, or at the last `run.continued`.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, RunContinued, RunCreated, Stamped, Stored};
use super::rules::Rules;
use super::segment::{Unreadable, known_rules};
use crate::model::facts::Usage;
use crate::model::json::Json;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::{Operation, Seq};

#[derive(Clone, Debug, Default)]
pub struct ReplayStart {
    pub seq: Seq,
    pub at: Timestamp,
    pub rules: Rules,
    pub input: Json,
    pub identity: [u8; 16],
    pub seed: [u8; 32],
    /// How many operations the run began before this entry.
    pub operations: Operation,
    /// How many hooks it created before this entry.
    pub hooks: u64,
    /// The run's labels as of this entry.
    pub labels: BTreeMap<String, String>,
    pub state: BTreeMap<String, Json>,
    /// For each event type, the hooks for one use that no wait has closed yet.
    pub once_hooks: BTreeMap<String, BTreeSet<Operation>>,
    pub parent: Option<String>,
    /// The budget that the run was created with. It is empty after a continuation, and the run's facts have the current
    /// one.
    pub budget: Usage,
    /// The span that started the run.
    pub caller: Option<SpanId>,
}

impl ReplayStart {
    /// Fails if the entry is of any other kind, or has the rules of a newer release.
    pub fn of(Stored { seq, stamped: Stamped { at, entry } }: Stored) -> Result<Self, Unreadable> {
        if let Entry::RunCreated(created) = entry {
            let at = created.start_at.map_or(at, |start| start.max(at));
            let RunCreated { rules, input, identity, seed, labels, parent, budget, traceparent, tracestate, .. } =
                created;
            let rules = known_rules(seq, rules)?;
            let caller = SpanId::from_headers(traceparent.as_deref(), tracestate.as_deref());
            Ok(Self { seq, at, rules, input, identity, seed, labels, parent, budget, caller, ..Self::default() })
        } else if let Entry::RunContinued(continued) = entry {
            let RunContinued {
                rules,
                input,
                identity,
                seed,
                operations,
                hooks,
                labels,
                state,
                once_hooks,
                parent,
                traceparent,
                tracestate,
                ..
            } = continued;
            let rules = known_rules(seq, rules)?;
            let caller = SpanId::from_headers(traceparent.as_deref(), tracestate.as_deref());
            let budget = Usage::new();
            Ok(Self {
                seq,
                at,
                rules,
                input,
                identity,
                seed,
                operations,
                hooks,
                labels,
                state,
                once_hooks,
                parent,
                budget,
                caller,
            })
        } else {
            Err(Unreadable { seq, cause: "it does not begin a run".into() })
        }
    }
}
