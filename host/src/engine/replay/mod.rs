//! Dry replay, which runs a handler against its journal with every effect shut off, and its uses: upgrades, retries and
//! exports.

mod blind_upgrade;
mod dry_replay;
mod export;
mod retry;
mod stored;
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
use crate::engine::queries::Queries;
use crate::engine::storage::Storage;
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::Telemetry;

/// How many exports may be written at once. Each holds its component in memory.
const EXPORTS: usize = 2;

/// The other parts that dry replay and its uses need.
pub struct Dependencies {
    pub blobs: Arc<Blobs>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub queries: Arc<Queries>,
    pub commands: Arc<Commands>,
    pub executor: Arc<Executor>,
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Replayer {
    dry_replay_permits: Semaphore,
    export_permits: Arc<Semaphore>,
    deps: Dependencies,
}

impl Replayer {
    pub fn new(deps: Dependencies) -> Self {
        let dry_replay_permits = Semaphore::new(DRY_REPLAYS as usize);
        Self { dry_replay_permits, export_permits: Arc::new(Semaphore::new(EXPORTS)), deps }
    }
}
