//! The engine's way to the runs in the store: group commit, outboxes, write locks and paged reads of journals.

mod asks;
mod committer;
mod hidden;
mod links;
mod mailbox;
mod outbox;
mod reader;
mod retry;
#[cfg(test)]
mod tests;
mod write_lock;
mod write_queue;

use std::sync::Arc;

use tokio::task::JoinHandle;

pub use self::committer::Committed;
use self::committer::Committer;
pub use self::hidden::PIECE_BYTES;
pub use self::outbox::{Checked, Handoff, Lost, Outbox};
pub use self::reader::{PAGE_BYTES, Page, ReadResult, missing};
pub use self::retry::{GaveUp, RETRY_DELAY};
pub use self::write_lock::WriteLock;
use self::write_lock::WriteLocks;
pub use self::write_queue::WriteQueues;
use crate::engine::cluster::Cluster;
use crate::engine::tasks::Tasks;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::{RunHeader, RunKey, RunRow};
use crate::model::time::Timestamp;
use crate::store::{self, CommitResult, Group, QueueStore, RunReader, Store, StoreError, ThrottleStore};

pub struct Storage {
    reader: Arc<dyn RunReader>,
    queues: Arc<dyn QueueStore>,
    throttles: Arc<dyn ThrottleStore>,
    committer: Committer,
    committer_task: JoinHandle<()>,
    locks: WriteLocks,
    cluster: Arc<Cluster>,
    tasks: Arc<Tasks>,
}

impl Storage {
    /// `on_commit` is called for each commit, before any writer learns of its result.
    pub fn new(
        store: Arc<dyn Store>,
        cluster: Arc<Cluster>,
        tasks: Arc<Tasks>,
        on_commit: impl Fn(Committed) + Send + Sync + 'static,
    ) -> Self {
        let (committer, committer_task) = Committer::start(store.clone(), &tasks, Box::new(on_commit));
        Self {
            reader: store.clone(),
            queues: store.clone(),
            throttles: store,
            committer,
            committer_task,
            locks: WriteLocks::default(),
            cluster,
            tasks,
        }
    }

    /// The store's reads. There is no such shortcut for writes, which must all go through the committer.
    pub fn reader(&self) -> &dyn RunReader {
        &*self.reader
    }

    pub fn queues(&self) -> &dyn QueueStore {
        &*self.queues
    }

    pub fn throttles(&self) -> &dyn ThrottleStore {
        &*self.throttles
    }

    /// Finds a run by the id that a handler gave. That id also stands for the run's retries.
    pub async fn find_latest(&self, namespace: &str, id: &str) -> Result<RunRow, Error> {
        let row = self.find_run(namespace, id).await?;
        Ok(self.newest_retry(&row).await?.unwrap_or(row))
    }

    /// Returns the last run in the chain of a run's retries.
    pub async fn newest_retry(&self, row: &RunRow) -> Result<Option<RunRow>, Error> {
        if row.retried_as.is_none() {
            return Ok(None);
        }
        Ok(self.reader.last_retry(&row.header.namespace, row.header.first_id()).await?)
    }

    /// Finds a run by the id that a caller gave.
    pub async fn find_run(&self, namespace: &str, id: &str) -> Result<RunRow, Error> {
        check_name("the run's id", id)?;
        self.reader.find_run(namespace, id).await?.ok_or_else(|| {
            let message = format!("there is no run {id:?} in the namespace {namespace:?}; `stepwell runs` lists them");
            Error::new(Code::RunNotFound, message)
        })
    }

    /// Returns a run's header, even if the rest of its row is damaged, so that a log line can name the run.
    pub async fn header_for_log(&self, run: RunKey) -> Option<RunHeader> {
        let rows = self.reader.all_runs(run - 1, 1).await.ok()?;
        rows.into_iter().find(|row| row.key == run).map(|row| row.header)
    }

    /// Commits an outsider's writes. They are tried once, so after an error they may or may not have taken place.
    pub async fn commit(&self, group: Group) -> store::Result<CommitResult> {
        self.committer.commit(group).await
    }

    /// Returns the outbox of a run that its owner's first commit will create.
    pub fn outbox_for_new_run(&self, run: RunKey, header: RunHeader) -> Arc<Outbox> {
        Outbox::for_new_run(self.committer.clone(), run, header)
    }

    /// Like [`Self::outbox_for_new_run`], for a run that is stored only if it has an effect. See [`Outbox::unsaved_until`].
    pub fn outbox_for_unsaved_run(&self, run: RunKey, header: RunHeader, until: Timestamp) -> Arc<Outbox> {
        Outbox::for_unsaved_run(self.committer.clone(), run, header, until)
    }

    pub fn outbox_for_stored_run(&self, run: RunKey, generation: u64) -> Arc<Outbox> {
        Outbox::for_stored_run(self.committer.clone(), run, generation)
    }

    /// Returns the error of the last commit, for as long as that error holds some owner's write up.
    pub fn outage(&self) -> Option<StoreError> {
        self.committer.outage()
    }

    /// If no other part still has this storage, waits until the committer has finished and has let go of the store.
    pub async fn close_if_unused(self: Arc<Self>) {
        if let Some(Self { committer, committer_task, .. }) = Arc::into_inner(self) {
            drop(committer);
            let _ = committer_task.await;
        }
    }
}
