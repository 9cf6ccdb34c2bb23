//! The engine's one interface to time, random bytes, the network and secrets.
//!
//! A real host runs on [`System`]. The simulation and `stepwell test` run on [`Simulated`], and no other part of the
//! engine can tell the difference.
//!
//! Five kinds of random value bypass this interface: API tokens, the key and the nonces of encrypted secrets, the ids of
//! writes, and the tokens of a line's decisions. They must never repeat, and no decision depends on their value.

mod clock;
mod simulated;
mod system;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use url::Url;

pub use self::clock::{Clock, SystemClock};
pub use self::simulated::{ComponentStub, SharedSandbox, Simulated, SimulatedNetwork};
pub use self::system::System;
use crate::journal::machine::LostAttempts;
use crate::model::Operation;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::RunHeader;
use crate::model::secret::OpenSecret;
use crate::model::time::Timestamp;
use crate::model::work::Attempt;
pub use crate::sandbox::http::{CallError, Client as HttpClient, Proxy};
use crate::sandbox::{BodyRandom, CheckedRequest, ResponseBody, Sandbox};

/// A request that a step's body has made, and that has passed the gate.
pub struct StepRequest<'a> {
    /// The id of the run.
    pub run: &'a str,
    /// The attempt that made the request, as its step's operation and its number. In a wave it is one of several. The list
    /// is empty if the request comes from work that an attempt has left running.
    pub attempts: Vec<(Operation, u32)>,
    pub checked: CheckedRequest,
}

/// An attempt whose body is about to run.
pub struct StepStart<'a> {
    /// The id of the run.
    pub run: &'a str,
    pub name: &'a str,
    pub attempt: &'a Attempt,
}

/// What a test puts in the place of a body. It gives the attempt's outcome.
pub type StandIn = BoxFuture<'static, Result<Json, Failure>>;

/// A secret's value, or `None` if no secret has that name.
pub type SecretLookup = Result<Option<OpenSecret>, Failure>;

#[async_trait]
pub trait Environment: Send + Sync + 'static {
    fn clock(&self) -> &dyn Clock;

    fn now(&self) -> Timestamp {
        self.clock().now()
    }

    /// How often the host polls the store. A lost notice, or a jump of the clock, delays work by this long at most.
    fn poll_period(&self) -> Duration;

    /// Fills `bytes` with random bytes. `purpose` must name this draw and no other: a simulated host derives the bytes
    /// from it, so that one draw never shifts another.
    fn fill_random(&self, purpose: &dyn Debug, bytes: &mut [u8]);

    /// Returns an id for a run whose caller chose none.
    fn new_run_id(&self) -> String;

    /// Returns the generator that the step bodies of one instance draw from.
    fn body_random(&self, run: &str, run_seed: [u8; 32]) -> Box<dyn BodyRandom>;

    async fn send(&self, request: StepRequest<'_>) -> Result<http::Response<ResponseBody>, Failure>;

    /// Whether [`Self::stand_in`] is worth asking.
    fn has_stand_ins(&self) -> bool {
        false
    }

    /// Returns what takes the place of that attempt's body, or `None` to have the body run.
    fn stand_in(&self, _start: StepStart<'_>) -> Option<StandIn> {
        None
    }

    /// How many requests have had to wait because the host was short of sockets.
    fn socket_waits(&self) -> u64 {
        0
    }

    /// Makes one of the host's own requests, to a URL that its operator chose.
    async fn post(
        &self,
        url: &Url,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<http::Response<Bytes>, String>;

    /// Returns the secret that a run asks for. Awaiting `stored` reads that secret from the store.
    async fn secret(&self, run: &RunHeader, name: &str, stored: BoxFuture<'_, SecretLookup>) -> SecretLookup;

    /// Whether an attempt that a crash cut short counts against its step.
    fn lost_attempts(&self) -> LostAttempts;

    /// Where guests run.
    fn sandbox(&self) -> &Arc<Sandbox>;
}

impl dyn Environment {
    /// Returns random bytes. [`Environment::fill_random`] explains `purpose`.
    pub(crate) fn random<const N: usize>(&self, purpose: impl Debug) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill_random(&purpose, &mut bytes);
        bytes
    }
}
