//! The environment of a real host: the system's random bytes, real connections, and the secrets in the store.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use rand::Rng;
use url::Url;

use super::{Clock, Environment, SecretLookup, StepRequest};
use crate::engine::options::{DRY_REPLAYS, OpenError, Options};
use crate::journal::machine::LostAttempts;
use crate::model::failure::Failure;
use crate::model::rows::RunHeader;
use crate::sandbox::{BodyRandom, Client, ResponseBody, Sandbox, SystemRandom};

const POLL_PERIOD: Duration = Duration::from_secs(1);

pub struct System {
    clock: Arc<dyn Clock>,
    poll_period: Duration,
    client: Client,
    sandbox: Arc<Sandbox>,
}

impl System {
    pub fn new(options: &Options, clock: Arc<dyn Clock>) -> Result<Self, OpenError> {
        // The pool is sized from the options, so they must be sound first.
        options.check()?;
        let sandbox = Sandbox::new(options.instances() + DRY_REPLAYS, options.data.join("cache"));
        let sandbox = Arc::new(sandbox.map_err(OpenError::setup)?.with_engine_cache(options.engine_cache.clone()));
        let client = Client::new(options.ca_file.as_deref(), options.proxy.as_ref()).map_err(OpenError::setup)?;
        Ok(Self { clock, poll_period: POLL_PERIOD, client, sandbox })
    }

    pub fn with_poll_period(self, poll_period: Duration) -> Self {
        Self { poll_period, ..self }
    }
}

#[async_trait]
impl Environment for System {
    fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    fn poll_period(&self) -> Duration {
        self.poll_period
    }

    fn fill_random(&self, _purpose: &dyn Debug, bytes: &mut [u8]) {
        rand::rng().fill_bytes(bytes);
    }

    fn new_run_id(&self) -> String {
        uuid::Uuid::now_v7().to_string()
    }

    fn body_random(&self, _run: &str, _run_seed: [u8; 32]) -> Box<dyn BodyRandom> {
        Box::new(SystemRandom)
    }

    async fn send(&self, request: StepRequest<'_>) -> Result<http::Response<ResponseBody>, Failure> {
        Ok(self.client.send(request.checked).await?.map(ResponseBody::Left))
    }

    fn socket_waits(&self) -> u64 {
        self.client.socket_waits()
    }

    async fn post(
        &self,
        url: &Url,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<http::Response<Bytes>, String> {
        self.client.post(url, request, body).await
    }

    async fn secret(&self, _run: &RunHeader, _name: &str, stored: BoxFuture<'_, SecretLookup>) -> SecretLookup {
        stored.await
    }

    /// The attempt may have had its effect, so `attempts: 1` could not otherwise mean "at most once".
    fn lost_attempts(&self) -> LostAttempts {
        LostAttempts::Count
    }

    fn sandbox(&self) -> &Arc<Sandbox> {
        &self.sandbox
    }
}
