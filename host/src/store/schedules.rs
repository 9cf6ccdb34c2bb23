//! Schedules. A write of one also changes its holds on the blobs that its input names.

use async_trait::async_trait;

use super::{Existence, Insertion, Result};
use crate::model::schedule::{ScheduleRow, StoredSchedule};
use crate::model::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleWrite {
    Stored,
    /// Another write or a deletion came first, so nothing was stored.
    Conflict,
}

#[async_trait]
pub trait ScheduleStore: Send + Sync + 'static {
    async fn add_schedule(&self, schedule: ScheduleRow) -> Result<Insertion>;

    /// Stores the schedule if the stored one has the revision before it.
    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<ScheduleWrite>;

    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<StoredSchedule>>;

    /// Lists the schedules whose name is past `after`, by name.
    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<StoredSchedule>>;

    /// Lists the schedules of all namespaces that are past this namespace and name, in that order.
    async fn all_schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<StoredSchedule>>;

    /// Lists the schedules that have a next tick, earliest first.
    async fn due_schedules(&self, limit: usize) -> Result<Vec<StoredSchedule>>;

    /// The blobs in its input count as released from `at` on.
    async fn delete_schedule(&self, namespace: &str, name: &str, at: Timestamp) -> Result<Existence>;
}
