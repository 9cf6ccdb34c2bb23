//! What outsiders do to runs: start them, send them events, pause, resume, cancel and fork them.
//!
//! Each command reads the run, lets `journal` decide, and commits if the run has not changed meanwhile. It then tells
//! the executor.

mod amend;
mod control;
mod copy;
mod fork;
mod hooks;
mod send;
mod start;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::amend::Amended;
use self::copy::COPIES_AT_ONCE;
pub use self::copy::{check_is_whole, overtaken};
use self::send::Sent;
use crate::engine::catalog::Catalog;
use crate::engine::environment::Environment;
use crate::engine::execution::Executor;
use crate::engine::prepare::Preparer;
use crate::engine::queries::Queries;
use crate::engine::signals::Signals;
use crate::engine::storage::{Storage, WriteQueues};
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::Telemetry;
use crate::journal::entry::EventReceived;

/// The other parts that commands need.
pub struct Dependencies {
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub signals: Arc<Signals>,
    pub telemetry: Arc<Telemetry>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub preparer: Arc<Preparer>,
    pub executor: Arc<Executor>,
    pub queries: Arc<Queries>,
}

pub struct Commands {
    send_queues: WriteQueues<EventReceived, Sent>,
    copy_permits: Semaphore,
    deps: Dependencies,
}

impl Commands {
    pub fn new(deps: Dependencies) -> Self {
        Self { send_queues: WriteQueues::default(), copy_permits: Semaphore::new(COPIES_AT_ONCE), deps }
    }
}
