//! Dry replay, which runs a handler against its journal with every effect shut off, and its two uses: upgrades and
//! exports.

mod blind_upgrade;
mod dry_replay;
mod export;
mod upgrade;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::dry_replay::DryReplayResult;
pub use self::export::Export;
use crate::engine::blobs::Blobs;
use crate::engine::catalog::Catalog;
use crate::engine::commands::Commands;
use crate::engine::environment::Environment;
use crate::engine::execution::Executor;
use crate::engine::options::DRY_REPLAYS;
use crate::engine::storage::Storage;
use crate::engine::tasks::Tasks;

/// How many exports may be written at once. Each holds its component in memory.
const EXPORTS: usize = 2;

pub struct Replayer {
    dry_replay_permits: Semaphore,
    export_permits: Arc<Semaphore>,
    blobs: Arc<Blobs>,
    storage: Arc<Storage>,
    catalog: Arc<Catalog>,
    commands: Arc<Commands>,
    executor: Arc<Executor>,
    environment: Arc<dyn Environment>,
    tasks: Arc<Tasks>,
}

impl Replayer {
    pub fn new(
        blobs: Arc<Blobs>,
        storage: Arc<Storage>,
        catalog: Arc<Catalog>,
        commands: Arc<Commands>,
        executor: Arc<Executor>,
        environment: Arc<dyn Environment>,
        tasks: Arc<Tasks>,
    ) -> Self {
        let dry_replay_permits = Semaphore::new(DRY_REPLAYS as usize);
        let export_permits = Arc::new(Semaphore::new(EXPORTS));
        Self { dry_replay_permits, export_permits, blobs, storage, catalog, commands, executor, environment, tasks }
    }
}
