//! The side of calls that workers see: claims, leases and answers.
//!
//! A task is a row that its run's commit has made, so nothing here holds state that a crash could lose. A lease changes
//! only that row. An answer is an outsider's write to the run.

mod answers;
mod claims;
#[cfg(test)]
pub mod fuzz;
mod leases;
mod listing;
mod presence;
mod token;

use std::sync::Arc;

use self::answers::Offered;
use self::claims::ClaimsByQueue;
use self::leases::Leases;
use self::presence::Presence;
use crate::engine::environment::Environment;
use crate::engine::execution::Executor;
use crate::engine::signals::Signals;
use crate::engine::storage::{Storage, WriteQueues};
use crate::engine::tasks::Tasks;

/// The other parts that queues need.
pub struct Dependencies {
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub signals: Arc<Signals>,
    pub storage: Arc<Storage>,
    pub executor: Arc<Executor>,
}

pub struct Queues {
    claims: ClaimsByQueue,
    leases: Leases,
    presence: Presence,
    answers: WriteQueues<Offered, ()>,
    deps: Dependencies,
}

impl Queues {
    pub fn new(deps: Dependencies) -> Self {
        Self {
            claims: ClaimsByQueue::default(),
            leases: Leases::new(deps.environment.now()),
            presence: Presence::default(),
            answers: WriteQueues::default(),
            deps,
        }
    }
}
