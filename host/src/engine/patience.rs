//! Waiting for a store that fails, and for work that a stop has caught half done.

use std::time::Duration;

use super::Engine;
use super::committer::RETRY_DELAY;
use super::session::Halt;
use crate::model::error::{Code, Error};

const LAST_CHANCE: Duration = Duration::from_secs(3);

impl Engine {
    /// Lets `work` go on for a little while after a stop, so that a brief host still delivers.
    pub(super) async fn with_last_chance<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let over = async {
            self.stop.cancelled().await;
            tokio::time::sleep(LAST_CHANCE).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = over => None,
        }
    }

    /// Like [`Self::patiently`], but any error that is not the store's is given back.
    pub(super) async fn patiently_or_refused<T, F: Future<Output = Result<T, Error>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<Result<T, Error>, Halt> {
        self.patiently(|| async {
            match read().await {
                Err(error) if error.code == Code::Unavailable => Err(error),
                answer => Ok(answer),
            }
        })
        .await
    }

    /// Reads until the store answers, since a storage error is never a handler's failure.
    pub(super) async fn patiently<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T, Halt> {
        let mut warned = false;
        loop {
            match read().await {
                Ok(value) => return Ok(value),
                Err(_) if self.stop.is_cancelled() => return Err(Halt::Leave),
                Err(error) if !std::mem::replace(&mut warned, true) => {
                    tracing::warn!("a run waits for the store: {error}")
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}
