//! Reads runs for callers. Nothing here writes, and every page is bounded in bytes as well as in items.

mod answers;
mod events;
mod history;
mod inbox;
mod journal;
mod link;
mod runs;
mod search;
mod step_list;
mod stream;
mod tail;
mod wait;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::journal::entry_for_callers;
use crate::engine::cluster::Cluster;
use crate::engine::environment::Environment;
use crate::engine::signals::Signals;
use crate::engine::storage::Storage;
use crate::engine::tasks::Tasks;
use crate::model::limits::MIB;

/// A page ends once its items hold this many bytes of payloads.
const LIST_BYTES: usize = 4 * MIB;

pub struct Queries {
    storage: Arc<Storage>,
    signals: Arc<Signals>,
    cluster: Arc<Cluster>,
    environment: Arc<dyn Environment>,
    tasks: Arc<Tasks>,
    count_permits: Semaphore,
    link_permits: Semaphore,
}

impl Queries {
    pub fn new(
        storage: Arc<Storage>,
        signals: Arc<Signals>,
        cluster: Arc<Cluster>,
        environment: Arc<dyn Environment>,
        tasks: Arc<Tasks>,
    ) -> Self {
        let [count_permits, link_permits] = [search::COUNTS_AT_ONCE, link::CHECKS_AT_ONCE].map(Semaphore::new);
        Self { storage, signals, cluster, environment, tasks, count_permits, link_permits }
    }
}
