//! Passes a body's chunks to the outbox, in batches. A reader gets only what is stored, so no chunk overtakes the start of
//! its attempt, and any entry that follows takes the held chunks with it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Session;
use crate::journal::machine::StreamNews;
use crate::model::json::Json;
use crate::model::writes::Changes;

/// The least time between two batches of one run.
const RUN_INTERVAL: Duration = Duration::from_millis(20);
/// A batch waits this long for each run of the host that holds one. With many runs streaming, their batches so grow and come
/// less often, and never take over the committer.
const WAIT_PER_RUN: Duration = Duration::from_micros(200);

/// Counts the runs that hold a batch: each has a clone.
#[derive(Clone, Default)]
pub struct HostPace(Arc<()>);

#[derive(Default)]
pub(super) struct RunPace {
    released_at: Option<Instant>,
    held: Option<(Instant, HostPace)>,
}

impl Session {
    pub(super) fn store_chunks(&self, StreamNews { items, is_urgent, streamed }: StreamNews) {
        let outbox = &self.owner.outbox;
        if let Some(steps) = streamed {
            outbox.add(Changes { facts: [("streamed", Some(Json::of(&steps)))].into(), ..Changes::default() });
        }
        if outbox.hold_chunks(items) || is_urgent {
            return self.release_chunks();
        }
        let mut pace = self.pace.lock();
        if pace.held.is_none() {
            let host = &self.owner.executor.pace;
            let soonest = Instant::now() + WAIT_PER_RUN * (Arc::strong_count(&host.0) - 1) as u32;
            pace.held = Some((pace.released_at.map_or(soonest, |last| soonest.max(last + RUN_INTERVAL)), host.clone()));
        }
    }

    /// When to call [`Self::release_chunks`], if some are held.
    pub fn chunks_due(&self) -> Option<Instant> {
        self.pace.lock().held.as_ref().map(|&(due, _)| due)
    }

    pub fn release_chunks(&self) {
        *self.pace.lock() = RunPace { released_at: Some(Instant::now()), held: None };
        self.owner.outbox.release_chunks();
    }
}
