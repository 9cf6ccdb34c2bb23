//! Where runs, handlers and their settings are kept. [`Store`] is the sum of one trait for each job.
//!
//! `journal` makes the decisions about a run. The rules that must hold within a transaction, such as which children a
//! cancel reaches, are in `rules`, as statements over the tables of `schema`. `hosts` has the rules for leases. A
//! backend only compiles statements and runs them: `sqlite` and `postgres` do so through `sql`, and `redis` as Lua.

mod backend;
mod blobs;
mod catalog;
mod database;
mod hosts;
mod intercepted;
mod outcome;
mod peers;
pub mod postgres;
mod queues;
pub mod redis;
mod relays;
mod rules;
mod run_reader;
mod run_writer;
mod schedules;
mod schema;
mod secrets;
mod sql;
pub mod sqlite;
mod statement;
mod throttles;
mod tls;
mod tokens;
pub mod transfer;
mod upkeep;

use std::sync::Arc;

pub use self::blobs::{BlobHeader, BlobStore, BlobWrite, BlobWritten, Piece};
pub use self::catalog::CatalogStore;
pub use self::database::{Database, DatabaseError};
pub use self::intercepted::{Intercepted, Interceptor};
pub use self::outcome::{Existence, Insertion, Precondition, Result, StoreError};
pub use self::peers::{Lease, Peers};
pub use self::queues::QueueStore;
pub use self::relays::RelayStore;
pub use self::run_reader::{PromptQuery, RunQuery, RunReader, RunTally, StoredSegment};
pub use self::run_writer::{CommitResult, Group, RunWriter};
pub use self::schedules::{ScheduleStore, ScheduleWrite};
pub use self::secrets::SecretStore;
pub use self::throttles::ThrottleStore;
pub use self::tokens::TokenStore;
pub use self::upkeep::{Reclaim, UpkeepStore};

/// All that a host needs from its database. Every read sees only committed state.
pub trait Store:
    RunWriter
    + RunReader
    + QueueStore
    + ThrottleStore
    + CatalogStore
    + SecretStore
    + TokenStore
    + ScheduleStore
    + RelayStore
    + BlobStore
    + UpkeepStore
{
    /// Returns `None` if no other host can use this store.
    fn peers(&self) -> Option<Arc<dyn Peers>>;
}
