//! What hosts that share a database tell each other.

use serde::{Deserialize, Serialize};

use crate::model::Seq;
use crate::model::rows::{Due, RunKey};
use crate::model::time::Timestamp;
use crate::model::work::Chunk;
use crate::model::writes::{Expect, RunWrite};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum News {
    /// A run's journal now ends there.
    Wrote(RunKey, Seq),
    /// Someone other than its owner has written to it, or has ended it.
    Amended(RunKey),
    Ended(RunKey),
    Settled(RunKey),
    /// A write to it keeps meeting conflicts.
    Contended(RunKey),
    Due(Timestamp),
    /// The teller streams this run, and wants its chunks.
    Watching(RunKey),
    Chunk(RunKey, Seq, Chunk),
    Changes,
    Messages,
    Chores,
    Schedules,
    Tokens,
}

impl News {
    /// Nobody else can be waiting for a run that is new, and an owner keeps its own timers.
    pub fn of(RunWrite { run, expect, write_id, changes }: &RunWrite, end: Seq) -> impl Iterator<Item = Self> {
        let (run, is_known, is_outside) = (*run, matches!(expect, Expect::Present { .. }), write_id.is_none());
        let (status, due) = changes.state.unzip();
        let news = [
            (is_known && !changes.segments.is_empty()).then_some(Self::Wrote(run, end)),
            (is_known && is_outside).then_some(Self::Amended(run)),
            (is_known && is_outside && status.is_some_and(|status| status.has_ended())).then_some(Self::Ended(run)),
            (is_known && status.is_some_and(|status| status.is_ended_or_blocked())).then_some(Self::Settled(run)),
            if let (true, Some(Due::At(time))) = (is_outside, due) { Some(Self::Due(time)) } else { None },
        ];
        news.into_iter().flatten()
    }
}
