//! Retries calls on a failing store. A passing error is never a handler's failure, so a run waits until the store is
//! back.

use std::time::Duration;

use super::Storage;
use crate::model::error::{Code, Error};
use crate::store::{self, StoreError};

/// The first pause before a store that has failed is tried again.
pub const RETRY_DELAY: Duration = Duration::from_millis(100);
/// The pauses double up to this length, so that a thousand waiting runs do not flood a store that is recovering.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Why a call on the store was not tried again.
#[derive(Debug, PartialEq)]
pub enum GaveUp {
    /// The host began to stop while the store was still failing.
    Stopping,
    /// The store's error was a lasting one. This is its cause.
    Lasting(String),
}

impl From<GaveUp> for StoreError {
    fn from(gave_up: GaveUp) -> Self {
        match gave_up {
            GaveUp::Stopping => Self::Passing("the host has stopped".into()),
            GaveUp::Lasting(cause) => Self::Lasting(cause),
        }
    }
}

impl Storage {
    /// Repeats `call` for as long as its error is a passing one.
    pub async fn retry<T, F: Future<Output = store::Result<T>>>(&self, call: impl Fn() -> F) -> Result<T, GaveUp> {
        let mut delay = RETRY_DELAY;
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(StoreError::Lasting(cause)) => return Err(GaveUp::Lasting(cause)),
                Err(StoreError::Passing(_)) if self.tasks.is_stopping() => return Err(GaveUp::Stopping),
                Err(StoreError::Passing(cause)) if delay == RETRY_DELAY => {
                    tracing::warn!("waiting for the store: {cause}")
                }
                Err(StoreError::Passing(_)) => {}
            }
            self.tasks.until_stopping(tokio::time::sleep(delay)).await;
            delay = (2 * delay).min(LONGEST_RETRY_DELAY);
        }
    }

    /// Repeats `call` until it succeeds, or fails with an error that is not the store's.
    pub async fn retry_while_unavailable<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<Result<T, Error>, GaveUp> {
        self.retry(|| async {
            match call().await {
                Err(error) if error.code == Code::Unavailable => Err(StoreError::Passing(error.message)),
                answer => Ok(answer),
            }
        })
        .await
    }
}
