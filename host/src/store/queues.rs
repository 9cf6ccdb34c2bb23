//! Reads of tasks, and the list of the workers that are present. Tasks themselves change only by a commit.

use async_trait::async_trait;

use super::Result;
use crate::model::json::Json;
use crate::model::rows::RunKey;
use crate::model::task::{AnswerRow, Offer, QueueTotals, TaskKey, TaskRow, Worker, WorkerRow};
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};

#[async_trait]
pub trait QueueStore: Send + Sync + 'static {
    async fn task(&self, task: TaskKey) -> Result<Option<TaskRow>>;

    /// Returns the input of a task that is still open.
    async fn task_input(&self, task: TaskKey) -> Result<Option<Json>>;

    /// Lists a run's open tasks by operation, from that one on.
    async fn open_tasks(&self, run: RunKey, from: Operation, limit: usize) -> Result<Vec<TaskRow>>;

    /// Lists a run's answers whose entries follow `after`, up to and including `to`, in the journal's order.
    async fn answers(&self, run: RunKey, after: Seq, to: Seq) -> Result<Vec<AnswerRow>>;

    /// Lists the waiting tasks of a queue, or those with one name, by priority and then by age.
    async fn offers(&self, namespace: &str, queue: &str, name: Option<&str>, limit: usize) -> Result<Vec<Offer>>;

    /// Lists the claimed tasks of all namespaces by the end of their lease, past `after`.
    async fn leases(&self, after: (Timestamp, RunKey, Operation), limit: usize) -> Result<Vec<TaskRow>>;

    /// Whether that API token has claimed an open task whose input names that blob.
    async fn has_claimed_blob(&self, namespace: &str, token_name: &str, blob: &str) -> Result<bool>;

    /// Counts the waiting and claimed tasks of each queue that has any. A queue may be listed more than once, and its
    /// rows then add up.
    async fn queue_totals(&self, namespace: Option<&str>) -> Result<Vec<QueueTotals>>;

    /// Says that a worker is present. It never shortens the worker's presence.
    async fn put_worker(&self, worker: &WorkerRow) -> Result<()>;

    /// Like [`Self::put_worker`], for a worker that is listed already.
    async fn keep_worker(&self, namespace: &str, queue: &str, name: &str, until: Timestamp) -> Result<()>;

    async fn queue_workers(&self, namespace: &str, queue: &str, now: Timestamp) -> Result<Vec<Worker>>;

    async fn all_workers(&self, now: Timestamp) -> Result<Vec<WorkerRow>>;

    async fn forget_workers(&self, absent_since: Timestamp) -> Result<()>;
}
