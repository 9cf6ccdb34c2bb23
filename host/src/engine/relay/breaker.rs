//! When a failing relay tries again.

use super::{Miss, RelayState};
use crate::model::time::Timestamp;

const FAILURES_TO_OPEN: u32 = 5;
const FIRST_DELAY_MS: u64 = 200;
const PROBE_MS: u64 = 30_000;

#[derive(Default)]
pub struct Breaker {
    /// In a row.
    failures: u32,
    pub error: Option<String>,
    pub not_before: Timestamp,
}

impl Breaker {
    pub fn state(&self) -> RelayState {
        match self.failures {
            0 => RelayState::Healthy,
            1..FAILURES_TO_OPEN => RelayState::Failing,
            _ => RelayState::Open,
        }
    }

    pub(super) fn note(&mut self, outcome: &Result<(), Miss>, now: Timestamp) {
        let delay_ms = match outcome {
            // A refusal shows that the destination is there.
            Ok(()) | Err(Miss::Refused(_)) => {
                (self.failures, self.error) = (0, None);
                0
            }
            Err(Miss::Busy(delay)) => (delay.as_millis() as u64).max(FIRST_DELAY_MS),
            // It was under way beside the one that has just failed.
            Err(Miss::Failed(_)) if now < self.not_before => 0,
            Err(Miss::Failed(error)) => {
                (self.failures, self.error) = (self.failures.saturating_add(1), Some(error.clone()));
                if self.state() == RelayState::Open { PROBE_MS } else { FIRST_DELAY_MS << (self.failures - 1) }
            }
        };
        if delay_ms > 0 {
            self.not_before = self.not_before.max(now.plus_millis(delay_ms));
        }
    }
}
