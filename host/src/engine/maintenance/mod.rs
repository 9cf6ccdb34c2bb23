//! Looks after the stored data: deletes runs, expires old ones, takes backups, and checks indexes against journals.

mod deletion;
mod leftovers;
mod retention;
mod verify;
mod verify_blobs;

use std::fs::File;
use std::sync::Arc;

use crate::engine::blobs::Blobs;
use crate::engine::catalog::Catalog;
use crate::engine::chores::Chores;
use crate::engine::cluster::Cluster;
use crate::engine::environment::Environment;
use crate::engine::storage::Storage;
use crate::model::error::{Code, Error};
use crate::store::{BlobStore, RelayStore, UpkeepStore};

/// The other parts that maintenance needs. It keeps no state between calls.
pub struct Maintenance {
    pub upkeep: Arc<dyn UpkeepStore>,
    pub relays: Arc<dyn RelayStore>,
    pub blob_store: Arc<dyn BlobStore>,
    pub blobs: Arc<Blobs>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub chores: Arc<Chores>,
    pub cluster: Arc<Cluster>,
    pub environment: Arc<dyn Environment>,
}

impl Maintenance {
    pub async fn backup(&self) -> Result<File, Error> {
        let message = "this host's data is in a database server; back that up with the server's own tools, such as pg_dump or redis-cli --rdb";
        self.upkeep.backup().await?.ok_or_else(|| Error::new(Code::InvalidRequest, message))
    }
}
