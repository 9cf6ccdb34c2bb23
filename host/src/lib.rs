//! Stepwell runs WebAssembly handlers that must finish. [`Host`] embeds it in a Rust program.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//! use stepwell::{Deployment, Host, Json, NewRun, Options};
//!
//! let host = Host::open(Options::new(".stepwell")).await?;
//! let digest = host.upload(std::fs::read("order.wasm")?).await?;
//! host.deploy("order", Deployment::new(digest)).await?;
//! let run = host.start(NewRun::new("order", Json::parse("{}")?), Duration::from_secs(30)).await?.value;
//! println!("{} is {}", run.id, run.status.as_str());
//! host.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! The types' implementations of utoipa's and axum's traits, and whatever is hidden from these docs, may change in any
//! release.

// With `scripts/fuzz`, libFuzzer takes the place of the test runner.
#![cfg_attr(all(test, fuzzing), no_main)]

mod api;
mod cli;
mod engine;
#[cfg(test)]
mod fuzz;
mod journal;
mod model;
mod pem;
mod project;
mod sandbox;
mod store;

pub use api::Serve;
#[doc(hidden)]
pub use cli::main;
pub use engine::types::{
    AskAnswer, BlobRead, Cancel, Claim, Created, Destination, Entry, ErrorCount, Event, ExpectedHandler, ExpectedRun,
    ExpectedThrottle, Fault, Fork, Heartbeat, HistoryFilter, InboxFilter, IssuedToken, Kept, Link, List, NewAsk,
    NewBlob, NewEvent, NewLink, NewRun, NewThrottle, NewToken, OnBusy, Paging, Pause, Question, Queue, Receipt,
    Recorded, Redelivery, Relay, RelayHealth, RelayState, RequestedVerb, Resume, Retry, Rollback, Run, RunCounts,
    RunFigures, RunFilter, RunHistory, Schedule, SecretKey, Task, TaskFailure, Update, Upgrade, Upgraded, Verified,
    VersionUse,
};
pub use engine::{Host, OpenError, Options};
pub use journal::step_summary::Step;
pub use model::blob::{Blob, ByteRange};
pub use model::error::{Code, Error};
pub use model::facts::Progress;
pub use model::failure::Failure;
pub use model::json::Json;
pub use model::origin::OriginPattern;
pub use model::relay::SetAside;
pub use model::rows::{Status, Wait, WaitKind};
pub use model::schedule::{CatchUp, NewSchedule, Overlap};
pub use model::secret::{NewSecret, Secret};
pub use model::task::{AwaitedTask, Worker};
pub use model::throttle::{AwaitedThrottle, Rate, Throttle};
pub use model::time::Timestamp;
pub use model::token::{Role, Token};
pub use model::version::{Deployment, Version};
pub use model::work::Chunk;
pub use sandbox::http::Proxy;
pub use store::sqlite::FolderError;
pub use store::{Database, DatabaseError};

/// For this project's tests, which replace the environment and wrap the store. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::{Auth, router};
    pub use crate::engine::environment::*;
    pub use crate::journal::entry::EntryKind;
    pub use crate::journal::machine::LostAttempts;
    pub use crate::journal::segment::records;
    pub use crate::model::ask::{Asker, NewAsker, ReplyRow};
    pub use crate::model::history::Periods;
    pub use crate::model::relay::*;
    pub use crate::model::rows::*;
    pub use crate::model::schedule::ScheduleRow;
    pub use crate::model::secret::SealedSecret;
    pub use crate::model::stream::{ChunkRow, Place};
    pub use crate::model::task::*;
    pub use crate::model::throttle::*;
    pub use crate::model::time::TimeRange;
    pub use crate::model::writes::*;
    pub use crate::store::postgres::Postgres;
    pub use crate::store::sqlite::Sqlite;
    pub use crate::store::*;
}
