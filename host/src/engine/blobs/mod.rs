//! Writes and reads blobs a piece at a time, and removes those that nobody holds.
//!
//! Each piece is a transaction of its own, outside the committer. A blob's id is revealed only once its last piece is
//! synced, so no entry can name a blob that is not on disk. Holds are written with the entries, by `journal/draft.rs`.

mod read;
mod sweep;
mod upload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::Semaphore;

use crate::engine::cluster::Cluster;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::model::Seq;
use crate::model::blob::BlobUsage;
use crate::model::rows::RunKey;
use crate::store::{self, BlobStore, Store, UpkeepStore};

/// How many pieces are read at once. The store's other connections stay free for runs and listings.
const READS: usize = 2;

pub struct Blobs {
    store: Arc<dyn BlobStore>,
    upkeep: Arc<dyn UpkeepStore>,
    /// How many bytes the blobs of each namespace may have.
    quota: u64,
    /// Has one permit, so all uploads and deletes together put at most one transaction ahead of a run's commit.
    writes: Arc<Semaphore>,
    /// Likewise for the signs of life of all uploads. Those must not queue behind pieces, or an upload would look dead.
    touches: Semaphore,
    reads: Semaphore,
    ids_drawn: AtomicU64,
    /// Whether pieces have been deleted since the sweep last gave free space back to the operating system.
    has_freed: AtomicBool,
    environment: Arc<dyn Environment>,
    cluster: Arc<Cluster>,
    tasks: Arc<Tasks>,
}

impl Blobs {
    pub fn new(
        store: Arc<dyn Store>,
        quota: u64,
        environment: Arc<dyn Environment>,
        cluster: Arc<Cluster>,
        tasks: Arc<Tasks>,
    ) -> Self {
        Self {
            store: store.clone(),
            upkeep: store,
            quota,
            writes: Arc::new(Semaphore::new(1)),
            touches: Semaphore::new(1),
            reads: Semaphore::new(READS),
            ids_drawn: AtomicU64::new(0),
            has_freed: AtomicBool::new(false),
            environment,
            cluster,
            tasks,
        }
    }

    pub async fn usage(&self) -> store::Result<Vec<BlobUsage>> {
        self.store.blob_usage().await
    }

    /// Lists the blobs that a run's entries hold, past `after` and up to `last`.
    pub async fn held_by(&self, run: RunKey, after: Seq, last: Seq) -> store::Result<impl Iterator<Item = String>> {
        Ok(self.store.holds(run, after, last).await?.into_iter().map(|(_, id, _)| id))
    }

    /// Awaits `write` when it is its turn.
    async fn in_turn<T>(&self, write: impl Future<Output = T>) -> T {
        let _permit = self.writes.acquire().await;
        write.await
    }
}

/// Covers the piece's place too, so that a piece which has moved counts as damaged.
fn checksum(id: &str, number: u64, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in [id.as_bytes(), &number.to_be_bytes(), bytes] {
        hasher.update(part);
    }
    hasher.finalize()
}
