//! Adds runs up by period and by handler.

use std::collections::BTreeMap;

use super::histogram::Histogram;
use super::rows::Status;
use super::time::Timestamp;

/// Consecutive spans of time that have the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periods {
    pub since: Timestamp,
    /// It is never 0.
    pub length_ms: u64,
    pub count: usize,
}

impl Periods {
    fn containing(self, time: Timestamp) -> Option<usize> {
        let period = time.millis().checked_sub(self.since.millis())? / self.length_ms;
        (period < self.count as u64).then_some(period as usize)
    }
}

/// What a history needs to know of one run.
pub struct Lifespan {
    pub handler: String,
    pub created_at: Timestamp,
    /// How and when the run ended, if it has.
    pub end: Option<(Status, Timestamp)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub started: u64,
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// The times from creation to end, of the runs that ended.
    pub durations_ms: Histogram,
}

impl Figures {
    fn add_end(&mut self, status: Status, duration_ms: u64) {
        self.completed += u64::from(status == Status::Completed);
        self.failed += u64::from(status == Status::Failed);
        self.cancelled += u64::from(status == Status::Cancelled);
        self.durations_ms.add(duration_ms);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    periods: Periods,
    pub total: Figures,
    pub by_period: Vec<Figures>,
    /// A namespace has few handlers, so comparing their names is quicker than hashing one for each run.
    pub by_handler: BTreeMap<String, Figures>,
}

impl History {
    pub fn new(periods: Periods) -> Self {
        let by_period = vec![Figures::default(); periods.count];
        Self { periods, total: Figures::default(), by_period, by_handler: BTreeMap::new() }
    }

    /// Counts the run's start and its end, each only if it lies in one of the periods.
    pub fn add(&mut self, Lifespan { handler, created_at, end }: Lifespan) {
        let started_in = self.periods.containing(created_at);
        let end = end.and_then(|(status, time)| Some((self.periods.containing(time)?, status, time)));
        if started_in.is_none() && end.is_none() {
            return;
        }
        let of_handler = self.by_handler.entry(handler).or_default();
        if let Some(period) = started_in {
            for figures in [&mut self.total, &mut self.by_period[period], &mut *of_handler] {
                figures.started += 1;
            }
        }
        if let Some((period, status, ended_at)) = end {
            let duration_ms = ended_at.millis().saturating_sub(created_at.millis());
            for figures in [&mut self.total, &mut self.by_period[period], of_handler] {
                figures.add_end(status, duration_ms);
            }
        }
    }
}
