//! The gate: a body's request leaves the host only after everything before it is on disk.

use super::{Halt, Owner, Session};
use crate::engine::storage::RETRY_DELAY;
use crate::model::work::{AttemptId, Gate};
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
}
