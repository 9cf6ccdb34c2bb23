//! The gate: a body's request or chunk leaves the host only after everything before it is on disk.

use super::{Dependencies, Halt, Owner, Session};
use crate::engine::cluster::Notice;
use crate::engine::storage::RETRY_DELAY;
use crate::model::work::{AttemptId, Chunk, Gate};
use crate::store::Lease;

impl Session {
    /// Waits until a request may leave. `starts` is the machine's count as of when the request was made.
    pub(super) async fn pass_gate(&self, attempt: Option<AttemptId>, starts: u64) -> Gate {
        match self.as_store_time_of(attempt, self.sync_and_confirm_ownership()).await {
            Ok(()) => self.machine.lock().let_request_leave(starts),
            Err(_) => Gate::StepOver,
        }
    }

    /// A commit shows only that this host owned the run at that moment. It still does if its lease has not lapsed
    /// since.
    async fn sync_and_confirm_ownership(&self) -> Result<(), Halt> {
        let Owner { executor, run, outbox, .. } = &self.owner;
        outbox.sync().await?;
        loop {
            let Lease::Held { lapses } = self.deps().cluster.lease() else {
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            if lapses == self.seen.lock().lapses {
                return Ok(());
            }
            if self.owner.read_row().await?.is_none_or(|row| row.generation != outbox.generation()) {
                executor.evict(*run);
                return Err(Halt::Release);
            }
            self.seen.lock().lapses = lapses;
        }
    }

    /// Sends a chunk to the run's streams on every host. If the run has no stream, it waits for nothing.
    pub(super) async fn publish_chunk(&self, chunk: Chunk, starts: u64) {
        let Owner { run, outbox, .. } = &self.owner;
        let Dependencies { cluster, signals, .. } = self.deps();
        let is_streamed_elsewhere = cluster.is_streamed_elsewhere(*run);
        if !is_streamed_elsewhere && !signals.has_subscribers(*run) {
            return;
        }
        // Only the start of the attempt must be on disk, so one sync serves all chunks until another starts.
        if self.seen.lock().synced_starts == starts || self.as_store_time(outbox.sync()).await.is_ok() {
            self.seen.lock().synced_starts = starts;
            let after = outbox.last_seq();
            signals.chunk_emitted(*run, after, &chunk);
            if is_streamed_elsewhere {
                cluster.send(&Notice::Chunk(*run, after, chunk));
            }
        }
    }
}
