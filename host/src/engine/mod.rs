//! Joins the journal, the store and the sandbox. [`Host`] is the public interface.
//!
//! Each module here has one job and a struct of its own, and is given the other parts that it needs.
//! `docs/architecture.md` describes the modules, and `tests/structure.rs` says which may use which.

// A catch-all arm would keep the compiler from naming the places that a new kind of operation or entry must reach.
#![deny(clippy::wildcard_enum_match_arm)]

mod assembly;
mod blobs;
mod catalog;
mod chores;
mod cluster;
mod commands;
mod cron;
pub mod environment;
mod execution;
mod host;
mod maintenance;
mod notice_router;
mod options;
mod per_run;
mod prepare;
mod progress;
mod queries;
mod queues;
mod relay;
pub mod replay;
mod signals;
mod storage;
mod tasks;
mod telemetry;
mod throttles;
pub mod types;
mod webhooks;

#[cfg(test)]
pub use self::cluster::fuzz as cluster_fuzz;
pub use self::host::Host;
pub use self::options::{OpenError, Options};
#[cfg(test)]
pub use self::queues::fuzz as queues_fuzz;
