//! Where runs, handlers and their settings are kept. [`Store`] is the sum of one trait for each job.
//!
//! `journal` makes the decisions about a run, and a store checks that each write finds the run as it expects. A few
//! rules do live here, because they must hold within a transaction:
//!
//! - which children a cancel reaches, and which ends and answers leave a chore;
//! - which segments and asks a trim spares;
//! - when a run enters and leaves a relay's backlog;
//! - when a blob is held, released or removed, and what counts against a quota;
//! - how a ticket's state moves its task and wakes its run, and which changes leave news;
//! - that hooks end with their run, and that only one open run holds a slot;
//! - that a dead host's runs become due, with a raised generation.
//!
//! The first six are written once, in `sql`. Another SQL database needs a `sql::Backend`, its texts of the statements
//! and the last rule. Any other kind of store must repeat them all.

mod blobs;
mod catalog;
mod intercepted;
mod outcome;
mod peers;
pub mod postgres;
mod queues;
mod relays;
mod run_reader;
mod run_writer;
mod schedules;
mod secrets;
mod sql;
pub mod sqlite;
mod throttles;
mod tokens;
pub mod transfer;
mod upkeep;

use std::sync::Arc;

pub use self::blobs::{BlobHeader, BlobStore, BlobWrite, BlobWritten, Piece};
pub use self::catalog::CatalogStore;
pub use self::intercepted::{Intercepted, Interceptor};
pub use self::outcome::{Existence, Insertion, Result, StoreError};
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
