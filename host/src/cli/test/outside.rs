//! What a simulated host finds around it: the servers that answer its requests, its workers, and its throttles. A
//! scenario has them in its file, and a test in the user's own runner has them as functions.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::scenario::TaskError;
use crate::engine::Host;
use crate::engine::environment::{SimulatedNetwork, StandIn};
use crate::engine::types::{Task, TaskFailure};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::throttle::ThrottleLimits;

/// A reply takes no time, so a body that polls without a pause would never reach its timeout.
const MOST_REQUESTS_OF_AN_ATTEMPT: usize = 10_000;

/// Refuses the request `line` if its attempt has made too many `earlier` ones.
pub fn check_request_count(earlier: usize, line: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        earlier < MOST_REQUESTS_OF_AN_ATTEMPT,
        "one attempt has made {MOST_REQUESTS_OF_AN_ATTEMPT} requests, and the next is {line}; if it polls, give it the \
         reply that it waits for, or give the reply an `after` so that time passes"
    );
    Ok(())
}

/// How an attempt of a call or of a step will end.
#[derive(Clone)]
pub struct Canned {
    /// It differs between the attempts of one execution.
    pub number: usize,
    pub outcome: Result<Json, TaskError>,
    pub after: Duration,
    /// Kept for as long as the attempt waits.
    pub _waiting: Arc<()>,
}

#[async_trait]
pub trait Outside: SimulatedNetwork {
    /// `None` means no limit.
    fn limits_of(&self, throttle: &str) -> Option<ThrottleLimits>;

    fn has_worker_for(&self, _task: &str) -> bool {
        true
    }

    /// Decides how a task that has just been claimed will end.
    fn accept(&self, task: &Task) -> Canned;

    /// Returns the outcome of an attempt whose time has come, when it may be given to the host.
    async fn release(&self, canned: &Canned) -> anyhow::Result<Result<Json, TaskError>> {
        Ok(canned.outcome.clone())
    }

    /// Says that a host has started, the first or one after a crash.
    fn note_host(&self, _host: &Host) {}

    /// Says that the host can do nothing more until a reply comes or time passes.
    fn note_idle(&self) {}

    /// Says that the host is gone.
    fn note_crash(&self);
}

/// Returns a stand-in for a step's body that ends as `canned` says.
pub fn stand_in(outside: Arc<dyn Outside>, canned: Canned) -> StandIn {
    Box::pin(async move {
        if !canned.after.is_zero() {
            tokio::time::sleep(canned.after).await;
        }
        match outside.release(&canned).await {
            Ok(outcome) => outcome.map_err(|error| TaskFailure::from(error).checked().unwrap_or_else(Failure::from)),
            Err(error) => Err(Failure::permanent("error", format!("{error:#}"))),
        }
    })
}
