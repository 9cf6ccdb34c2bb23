//! Removes the blobs that nobody has held for a day, and the uploads of hosts that have died.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Blobs;
use crate::engine::cluster::Duty;
use crate::engine::tasks::Tasks;
use crate::model::time::Timestamp;
use crate::store::{self, Reclaim};

/// How long a blob outlives its upload and its last hold. Its uploader has this long to get the handle into a journal.
const UNHELD_MS: u64 = 24 * 60 * 60 * 1000;
/// A live host touches each of its uploads six times as often.
const SILENT_MS: u64 = 60 * 1000;
const SWEEP_EVERY_POLLS: u32 = 5;
const BATCH: usize = 100;

impl Blobs {
    /// Sweeps, whenever this host holds the duty of chores, until the host stops.
    pub async fn run_sweep(self: Arc<Self>, tasks: Arc<Tasks>) {
        let sweep_for_ever = async {
            let mut silent = Vec::new();
            loop {
                if self.cluster.holds(Duty::Chores)
                    && let Err(error) = self.sweep(&mut silent).await
                {
                    tracing::warn!("the removal of blobs waits: {error}");
                }
                tokio::time::sleep(SWEEP_EVERY_POLLS * self.environment.poll_period()).await;
            }
        };
        tasks.until_stopping(sweep_for_ever).await;
    }

    /// `silent` has the uploads that the last sweep found silent. Only one that is still silent now is removed, so a jump
    /// of the clock, or an outage of the store, does not end the uploads of live hosts.
    async fn sweep(&self, silent: &mut Vec<(String, Timestamp)>) -> store::Result<()> {
        let silent_before = std::mem::take(silent);
        *silent = self.store.silent_uploads(self.time_before(SILENT_MS), BATCH).await?;
        for (id, touched_at) in silent.iter().filter(|upload| silent_before.contains(upload)) {
            self.in_turn(self.store.abandon_blob(id, Some(*touched_at))).await?;
        }
        loop {
            let cutoff = self.time_before(UNHELD_MS);
            let released = self.store.released_blobs(cutoff, BATCH).await?;
            for id in &released {
                self.in_turn(self.store.expire_blob(id, cutoff)).await?;
            }
            let removed = self.store.removed_blobs(BATCH).await?;
            for id in &removed {
                self.purge(id).await?;
            }
            if released.len().max(removed.len()) < BATCH || !self.cluster.holds(Duty::Chores) {
                break;
            }
        }
        let has_freed = self.has_freed.swap(false, Relaxed);
        while has_freed && self.in_turn(self.upkeep.reclaim()).await? == Reclaim::More {}
        Ok(())
    }

    /// Deletes a blob that is marked as removed.
    pub(super) async fn purge(&self, id: &str) -> store::Result<()> {
        while self.in_turn(self.store.purge_blob(id)).await? == Reclaim::More {}
        self.has_freed.store(true, Relaxed);
        Ok(())
    }

    fn time_before(&self, millis: u64) -> Timestamp {
        Timestamp::from_millis(self.environment.now().millis().saturating_sub(millis))
    }
}
