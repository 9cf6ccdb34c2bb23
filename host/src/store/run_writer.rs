//! The one way to change a run.

use std::sync::Arc;

use async_trait::async_trait;

use super::Result;
use crate::model::Seq;
use crate::model::writes::Write;

/// Writes to different runs that commit together or not at all.
pub type Group = Vec<Write>;

/// What became of one [`Group`].
#[derive(Clone, Debug, PartialEq)]
pub enum CommitResult {
    /// For each write, the sequence number at which its run's journal ends. It is 0 for a write that does not check its run.
    Committed(Vec<Seq>),
    /// A write did not find its run as it expected, so none of the group was applied.
    Conflict,
}

#[async_trait]
pub trait RunWriter: Send + Sync + 'static {
    /// Applies the groups in order, and returns once they are synced to disk. One group's conflict does not undo the
    /// others. After an error, the next call that succeeds proves that no earlier commit is still in progress.
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>>;
}
