//! What becomes of a run that this host cannot execute in the usual way: one whose row cannot be read, whose write the
//! store refuses, or that a newer release has written to. Each concerns that run alone.

use std::time::Duration;

use super::Executor;
use super::owner::Owner;
use crate::engine::storage::Lost;
use crate::journal::entry::{Entry, RunStopped, Stamped};
use crate::model::failure::Failure;
use crate::model::rows::{Due, RunKey, Status};
use crate::model::writes::Changes;
use crate::store::StoreError;

/// How long a run that needs a newer release rests before any host claims it again.
const HANDED_BACK_FOR_MS: u64 = 5000;
const REFUSED_RETRY_DELAY: Duration = Duration::from_secs(30);

/// Leaves a run `pending`, for a host of a newer release. Its journal stays as it is.
pub fn hand_back(Owner { executor, outbox, .. }: &Owner, reason: &str) {
    let now = executor.deps.environment.now();
    let later = now.plus_millis(HANDED_BACK_FOR_MS);
    outbox.add(Changes::state(Status::Pending, Due::At(later), now));
    executor.deps.telemetry.count_handed_back();
    executor.handed_back.lock().log("a run waits for a host of a newer release; upgrade stepwell", reason, now);
}

impl Executor {
    /// Blocks a due run whose row cannot be decoded. Otherwise the dispatcher would find it again at every pass.
    pub(super) async fn block_unreadable(&self, run: RunKey, cause: String) {
        let storage = &self.deps.storage;
        if let Ok(Some(generation)) = storage.retry(|| storage.reader().open_generation(run)).await
            && !self.deps.cluster.is_outdated()
        {
            self.block_unowned(run, generation, Failure::damaged(cause)).await;
        }
    }

    /// Deals with a run whose owner's write the committer has given up. As after a crash, nobody has seen that write.
    pub(super) async fn give_up(&self, run: RunKey, generation: u64, error: &StoreError) {
        match error {
            // After a newer release's migration the fault is this host's, so the run is only released.
            StoreError::Lasting(cause) if !self.deps.cluster.is_outdated() => {
                let failure = Failure::damaged(format!("the store refuses this run's entries ({cause})"));
                self.block_unowned(run, generation, failure).await;
            }
            // If the committer has died, the write may have been a claim that took place.
            StoreError::Lasting(_) | StoreError::Passing(_) => {
                let storage = &self.deps.storage;
                if let Ok(Some(row)) = storage.retry(|| storage.reader().run(run)).await
                    && row.due == Due::Owned
                    && self.deps.cluster.is_own(row.host)
                {
                    let now = self.deps.environment.now();
                    self.write_unowned(run, row.generation, Changes::state(Status::Pending, Due::At(now), now)).await;
                }
            }
        }
    }

    async fn block_unowned(&self, run: RunKey, generation: u64, error: Failure) {
        let header = self.deps.storage.header_for_log(run).await;
        let (namespace, id) = header.as_ref().map(|header| (&header.namespace, &header.id)).unzip();
        tracing::error!(parent: None, namespace, run = id, "the run is blocked: {}", error.message);
        if let Some(header) = &header {
            self.deps.telemetry.counters(&header.namespace, &header.handler).blocked.inc();
        }
        let blocked = Stamped { at: self.deps.environment.now(), entry: Entry::RunBlocked(RunStopped { error }) };
        self.write_unowned(run, generation, Changes::of(&blocked)).await;
        self.deps.signals.settled(run, None);
    }

    /// Writes to a run unless another owner has claimed it since `generation`.
    async fn write_unowned(&self, run: RunKey, generation: u64, changes: Changes) {
        let status =
            Changes { state: changes.state, error: changes.error.clone(), at: changes.at, ..Changes::default() };
        if self.try_write(run, generation, changes).await.is_ok() {
            return;
        }
        // If the damage is such that the journal takes no entry, the row alone is changed, so that the run stops. Until
        // then it may count as this host's, and no other host would take it.
        while let Err(Lost::Refused(error)) = self.try_write(run, generation, status.clone()).await {
            tracing::error!("the store refuses even to change the run's status: {error}");
            if self.deps.tasks.until_stopping(tokio::time::sleep(REFUSED_RETRY_DELAY)).await.is_none() {
                return;
            }
        }
    }

    async fn try_write(&self, run: RunKey, generation: u64, changes: Changes) -> Result<(), Lost> {
        let outbox = self.deps.storage.outbox_for_stored_run(run, generation);
        outbox.add(Changes { claim: true, ..changes });
        outbox.sync().await
    }
}
