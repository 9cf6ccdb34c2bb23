//! Builds the write that creates a run or delivers events, and does not commit it.
//!
//! A caller's command commits such a write by itself. A handler's action commits it together with its own entry.

mod events;
mod run;
mod run_keys;

use std::sync::Arc;

pub use self::events::PreparedEvents;
pub use self::run::NewRunWrite;
use self::run_keys::RunKeys;
use crate::engine::catalog::Catalog;
use crate::engine::environment::Environment;
use crate::engine::storage::Storage;
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;
use crate::store;

pub struct Preparer {
    keys: RunKeys,
    storage: Arc<Storage>,
    catalog: Arc<Catalog>,
    environment: Arc<dyn Environment>,
}

impl Preparer {
    pub async fn open(
        storage: Arc<Storage>,
        catalog: Arc<Catalog>,
        environment: Arc<dyn Environment>,
    ) -> store::Result<Self> {
        let keys = RunKeys::new(storage.reader().last_run_key().await?, environment.random("keys"));
        Ok(Self { keys, storage, catalog, environment })
    }

    /// Returns the key for a run that is created at `now`.
    pub fn new_key(&self, now: Timestamp) -> RunKey {
        self.keys.next(now)
    }
}
