//! Schedules.

use async_trait::async_trait;

use super::{Existence, Result};
use crate::model::schedule::ScheduleRow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleWrite {
    Stored,
    /// Another write or a deletion came first, so nothing was stored.
    Conflict,
}

#[async_trait]
pub trait ScheduleStore: Send + Sync + 'static {
    /// Stores the schedule if the stored one has the revision before it. Revision 1 requires that none is stored.
    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<ScheduleWrite>;

    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<ScheduleRow>>;

    /// Lists the schedules whose name is past `after`, by name.
    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<ScheduleRow>>;

    /// Lists the schedules that have a next tick, earliest first.
    async fn due_schedules(&self, limit: usize) -> Result<Vec<ScheduleRow>>;

    async fn delete_schedule(&self, namespace: &str, name: &str) -> Result<Existence>;
}
