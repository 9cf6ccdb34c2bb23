//! Care of the database's own files: free space, integrity and backups.

use async_trait::async_trait;

use super::Result;

/// Whether [`UpkeepStore::reclaim`] has more space to release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reclaim {
    More,
    Done,
}

#[async_trait]
pub trait UpkeepStore: Send + Sync + 'static {
    /// Releases a little of the space that deletions have freed to the operating system.
    async fn reclaim(&self) -> Result<Reclaim>;

    /// Lists what the store finds wrong with its own files.
    async fn faults(&self) -> Result<Vec<String>>;

    /// Returns a temporary file with a consistent copy of the database, or `None` if the database has its own tools for
    /// backups.
    async fn backup(&self) -> Result<Option<std::fs::File>>;
}
