//! Retries calls on a failing store. A storage error is never a handler's failure, so a run waits until the store is
//! back.

use std::fmt::Display;
use std::time::Duration;

use super::Storage;
use crate::model::error::{Code, Error};

/// The pause before a store that has failed is tried again.
pub const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The host began to stop while the store was still failing.
#[derive(Debug, PartialEq)]
pub struct Stopping;

impl Storage {
    /// Repeats `call` until it succeeds.
    pub async fn retry<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Stopping> {
        let mut has_warned = false;
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(_) if self.tasks.is_stopping() => return Err(Stopping),
                Err(error) if !has_warned => tracing::warn!("a run waits for the store: {error}"),
                Err(_) => {}
            }
            has_warned = true;
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// Repeats `call` until it succeeds, or fails with an error that is not the store's.
    pub async fn retry_while_unavailable<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<Result<T, Error>, Stopping> {
        self.retry(|| async {
            match call().await {
                Err(error) if error.code == Code::Unavailable => Err(error),
                answer => Ok(answer),
            }
        })
        .await
    }
}
