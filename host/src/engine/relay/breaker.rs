//! The circuit breaker, which decides when a failing relay tries again.

use std::time::Duration;

use crate::model::time::Timestamp;

const FAILURES_TO_OPEN: u32 = 5;
const FIRST_DELAY_MS: u64 = 200;
const PROBE_MS: u64 = 30_000;

#[derive(Default)]
pub struct Breaker {
    /// How many tries in a row have failed.
    failures: u32,
    not_before: Timestamp,
}

impl Breaker {
    pub fn has_failures(&self) -> bool {
        self.failures > 0
    }

    pub fn is_open(&self) -> bool {
        self.failures >= FAILURES_TO_OPEN
    }

    pub fn not_before(&self) -> Timestamp {
        self.not_before
    }

    /// A pause that has begun still runs to its end.
    pub fn succeed(&mut self) {
        self.failures = 0;
    }

    pub fn fail(&mut self, now: Timestamp) {
        // A try that was already under way when another failed does not count as a second failure.
        if now >= self.not_before {
            self.failures = self.failures.saturating_add(1);
            let delay_ms = if self.is_open() { PROBE_MS } else { FIRST_DELAY_MS << (self.failures - 1) };
            self.not_before = now.plus_millis(delay_ms);
        }
    }

    pub fn pause(&mut self, now: Timestamp, length: Duration) {
        self.not_before = self.not_before.max(now.plus_millis((length.as_millis() as u64).max(FIRST_DELAY_MS)));
    }
}
