//! The circuit breaker, which decides when a failing relay tries again.

use super::delivery::DeliveryError;
use crate::engine::types::RelayState;
use crate::model::time::Timestamp;

const FAILURES_TO_OPEN: u32 = 5;
const FIRST_DELAY_MS: u64 = 200;
const PROBE_MS: u64 = 30_000;

#[derive(Default)]
pub struct Breaker {
    /// How many deliveries in a row have failed.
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

    pub fn record(&mut self, outcome: &Result<(), DeliveryError>, now: Timestamp) {
        let delay_ms = match outcome {
            // A refusal shows that the destination is reachable.
            Ok(()) | Err(DeliveryError::Refused(_)) => {
                self.failures = 0;
                self.error = None;
                0
            }
            Err(DeliveryError::Busy(delay)) => (delay.as_millis() as u64).max(FIRST_DELAY_MS),
            // This delivery was already under way when another failed, so the two count as one failure.
            Err(DeliveryError::Failed(_)) if now < self.not_before => 0,
            Err(DeliveryError::Failed(error)) => {
                self.failures = self.failures.saturating_add(1);
                self.error = Some(error.clone());
                if self.state() == RelayState::Open { PROBE_MS } else { FIRST_DELAY_MS << (self.failures - 1) }
            }
        };
        if delay_ms > 0 {
            self.not_before = self.not_before.max(now.plus_millis(delay_ms));
        }
    }
}
