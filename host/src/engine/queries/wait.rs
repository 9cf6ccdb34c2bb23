//! Waits for a run to end or be blocked, and then shows it.

use std::time::Duration;

use super::Queries;
use super::runs::bare_run;
use crate::engine::signals::SettledWatch;
use crate::engine::types::Run;
use crate::journal::entry::{Entry, Stamped, Stored};
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::rows::{RunHeader, RunKey, Status};

/// Thousands of callers may be waiting, so a larger input is dropped and read again afterwards.
const HELD_INPUT_BYTES: usize = 16 * KIB;

impl Queries {
    /// Shows a run once it has ended or is blocked, or else after `wait`.
    pub async fn await_run(&self, namespace: &str, id: &str, wait: Duration) -> Result<Run, Error> {
        let mut row = self.storage.find_run(namespace, id).await?;
        if !row.status.is_ended_or_blocked() && !wait.is_zero() {
            let watch = self.signals.watch_until_settled(row.key);
            // The run may have ended before the watch began.
            row = self.storage.find_run(namespace, id).await?;
            if !row.status.is_ended_or_blocked() {
                let input = self.storage.replay_start(row.key, 1).await??.input;
                return self.await_watched(row.key, row.header, input, watch, wait).await;
            }
        }
        self.show_run(row).await
    }

    /// Like [`Self::await_run`], for a run that had not ended when `watch` began.
    pub async fn await_watched(
        &self,
        run: RunKey,
        header: RunHeader,
        input: Json,
        mut watch: SettledWatch,
        wait: Duration,
    ) -> Result<Run, Error> {
        let input = Some(input).filter(|input| input.as_str().len() <= HELD_INPUT_BYTES);
        // A short run that has completed needs no read.
        if let Some(Stored { seq, stamped }) = self.until_settled(run, &mut watch, wait).await
            && let Stamped { at, entry: Entry::RunCompleted(completed) } = stamped
            && let Some(input) = input
        {
            let bare = bare_run(header, Status::Completed, input, seq);
            return Ok(Run { output: completed.output, ended_at: Some(at), ..bare });
        }
        Box::pin(async { self.show_run(self.storage.find_run(&header.namespace, &header.id).await?).await }).await
    }

    /// Returns the run's last entry, if the run's owner has passed that entry on.
    pub async fn until_settled(&self, run: RunKey, watch: &mut SettledWatch, wait: Duration) -> Option<Stored> {
        if wait.is_zero() {
            return None;
        }
        tokio::select! {
            biased;
            last_entry = watch.wait() => last_entry,
            () = self.tasks.stopping() => None,
            () = tokio::time::sleep(wait) => None,
            () = self.poll_until_settled(run), if self.cluster.is_shared() => None,
        }
    }

    /// Another host may end the run, and its notice may be lost.
    async fn poll_until_settled(&self, run: RunKey) {
        loop {
            tokio::time::sleep(self.environment.poll_period()).await;
            let row = self.storage.reader().run(run).await;
            if row.is_ok_and(|row| row.is_none_or(|row| row.status.is_ended_or_blocked())) {
                return;
            }
        }
    }
}
