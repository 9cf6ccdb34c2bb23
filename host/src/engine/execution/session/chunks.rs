//! Passes a body's chunks to the outbox, in batches. A reader gets only what is stored, so no chunk overtakes the start of
//! its attempt, and any entry that follows takes the held chunks with it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Session;
use crate::journal::machine::StreamNews;
use crate::model::json::Json;
use crate::model::writes::Changes;

/// The least time between two batches of one run.
const RUN_INTERVAL: Duration = Duration::from_millis(20);
/// The least time between any two batches of the host. With many runs streaming, their batches grow and come less often,
/// so they never take over the committer.
const HOST_INTERVAL: Duration = Duration::from_micros(200);

/// The time of the latest batch that any run of the host has booked.
#[derive(Default)]
pub struct HostPace(Mutex<Option<Instant>>);

impl HostPace {
    fn book(&self, now: Instant) -> Instant {
        let mut latest = self.0.lock();
        let booked = latest.map_or(now, |latest| now.max(latest + HOST_INTERVAL));
        *latest.insert(booked)
    }
}

#[derive(Default)]
pub(super) struct RunPace {
    released_at: Option<Instant>,
    due: Option<Instant>,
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
        if pace.due.is_none() {
            let booked = self.owner.executor.pace.book(Instant::now());
            pace.due = Some(pace.released_at.map_or(booked, |last| booked.max(last + RUN_INTERVAL)));
        }
    }

    /// When to call [`Self::release_chunks`], if some are held.
    pub fn chunks_due(&self) -> Option<Instant> {
        self.pace.lock().due
    }

    pub fn release_chunks(&self) {
        *self.pace.lock() = RunPace { released_at: Some(Instant::now()), due: None };
        self.owner.outbox.release_chunks();
    }
}
