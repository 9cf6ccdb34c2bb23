//! Removes the hidden runs that a fork, a retry or a delete left behind when it was cut short.

use std::sync::Arc;

use super::Maintenance;
use crate::engine::cluster::Duty;
use crate::engine::tasks::Tasks;
use crate::model::rows::HIDDEN;
use crate::store::{self, RunQuery};

/// A fork or a retry that is still copying writes far more often than this.
const ABANDONED_AFTER_MS: u64 = 5 * 60 * 1000;
const SWEEP_EVERY_POLLS: u32 = 10;
const RUNS_PER_SWEEP: usize = 100;

impl Maintenance {
    /// Removes leftovers, whenever this host holds the duty of chores, until the host stops.
    pub async fn run_leftovers(self: Arc<Self>, tasks: Arc<Tasks>) {
        let round = || async {
            tokio::time::sleep(SWEEP_EVERY_POLLS * self.environment.poll_period()).await;
            if self.cluster.holds(Duty::Chores)
                && let Err(error) = self.remove_leftovers().await
            {
                tracing::warn!("cannot remove what a fork, a retry or a delete left behind: {error}");
            }
        };
        while tasks.until_stopping(round()).await.is_some() {}
    }

    async fn remove_leftovers(&self) -> store::Result<()> {
        let hidden = RunQuery { namespace: HIDDEN.into(), ..RunQuery::default() };
        for row in self.storage.reader().runs(hidden, RUNS_PER_SWEEP).await? {
            if row.status.has_ended() || row.updated_at.plus_millis(ABANDONED_AFTER_MS) <= self.environment.now() {
                self.storage.delete_in_pieces(row.key, row.generation, row.revision, self.environment.now()).await?;
            }
        }
        Ok(())
    }
}
