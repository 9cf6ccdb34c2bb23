//! The environment of the simulation and of `stepwell test`, in which a host does the same thing every time.
//!
//! A simulated host runs on one thread with a paused clock, draws its random bytes from a seed, and reaches no
//! network. Dropping its runtime is a crash.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use sha2::{Digest, Sha256};
use url::Url;

use super::{Clock, Environment, SecretLookup, StandIn, StepRequest, StepStart};
use crate::journal::machine::LostAttempts;
use crate::model::Operation;
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::origin::OriginPattern;
use crate::model::rows::RunHeader;
use crate::model::secret::{OpenSecret, Secret};
use crate::model::time::Timestamp;
use crate::model::work::{Attempt, AttemptId};
use crate::sandbox::{BodyRandom, ResponseBody, Sandbox, SeededRandom, private_folder};

/// A sandbox that one simulated host after another uses, because making one and compiling for it are slow.
pub struct SharedSandbox(Arc<Sandbox>);

/// A few bytes that a store keeps in place of a component, which would be slow to copy into every store.
#[derive(Clone)]
pub struct ComponentStub {
    pub digest: String,
    pub bytes: Bytes,
}

impl SharedSandbox {
    pub fn new(instances: u32, cache_folder: PathBuf) -> anyhow::Result<Self> {
        Self::with_engine_cache(instances, cache_folder, None)
    }

    pub(crate) fn with_engine_cache(
        instances: u32,
        cache_folder: PathBuf,
        engine_cache: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        // Time slices follow the real clock, so they would change the order of tasks from one run to the next.
        Ok(Self(Arc::new(Sandbox::new(instances, cache_folder)?.with_engine_cache(engine_cache).without_time_slices())))
    }

    /// Keeps all compiled code in folders that the user's projects share.
    pub(crate) fn in_shared_cache(
        instances: u32,
        folder: &Path,
        engine_cache: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let folder = private_folder(folder).with_context(|| {
            format!("cannot keep compiled code in {}; set XDG_CACHE_HOME to a folder of your own", folder.display())
        })?;
        Self::with_engine_cache(instances, folder, engine_cache)
    }

    /// Compiles a component. A version that is deployed with the stub's digest runs this code.
    pub fn load(&self, wasm: &[u8]) -> Result<ComponentStub, Error> {
        let digest = hex::encode(Sha256::digest(wasm));
        let program = self.0.load(&digest).map_or_else(|| self.0.compile(&digest, wasm), Ok)?;
        let stub = ComponentStub { digest: hex::encode(Sha256::digest(&digest)), bytes: digest.into() };
        self.0.pin(&stub.digest, program);
        Ok(stub)
    }
}

/// Answers the requests that a simulated host's steps make.
#[async_trait]
pub trait SimulatedNetwork: Send + Sync {
    /// An error stands for a connection that broke.
    async fn answer(&self, request: StepRequest<'_>) -> Result<http::Response<Bytes>, String>;

    /// See [`Environment::stand_in`].
    fn stand_in(self: Arc<Self>, _start: StepStart<'_>) -> Option<StandIn> {
        None
    }

    /// Called when one of these attempts draws random numbers, which is a body's only other input from outside.
    fn note_draw(&self, _run: &str, _attempts: &[(Operation, u32)]) {}
}

pub struct Simulated {
    pub sandbox: Arc<SharedSandbox>,
    pub network: Arc<dyn SimulatedNetwork>,
    pub clock: Arc<dyn Clock>,
    pub seed: u64,
    pub poll_period: Duration,
    pub lost_attempts: LostAttempts,
    /// How many run ids this host has generated. Start it at 0.
    pub run_ids: AtomicU64,
}

impl Simulated {
    /// Returns the kind of runtime that a simulated host needs. Its time advances only when every task is idle.
    pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
        Self::runtime_builder().build()
    }

    pub(crate) fn runtime_builder() -> tokio::runtime::Builder {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true);
        builder
    }
}

#[async_trait]
impl Environment for Simulated {
    fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    fn poll_period(&self) -> Duration {
        self.poll_period
    }

    fn fill_random(&self, purpose: &dyn Debug, bytes: &mut [u8]) {
        let digest = Sha256::digest(format!("{} {purpose:?}", self.seed));
        bytes.copy_from_slice(digest.get(..bytes.len()).expect("no draw is longer than a digest"));
    }

    fn new_run_id(&self) -> String {
        let mut random = [0; 10];
        self.fill_random(&("run id", self.run_ids.fetch_add(1, Ordering::Relaxed)), &mut random);
        uuid::Builder::from_unix_timestamp_millis(self.now().millis(), &random).into_uuid().to_string()
    }

    fn body_random(&self, run: &str, run_seed: [u8; 32]) -> Box<dyn BodyRandom> {
        // Handler code draws from the run's seed itself, and bodies must not get the same numbers.
        let seed = run_seed.map(|byte| !byte);
        let (run, network) = (run.into(), self.network.clone());
        Box::new(RepeatableRandom { seed, generators: HashMap::new(), wave: Vec::new(), run, network })
    }

    async fn send(&self, mut request: StepRequest<'_>) -> Result<http::Response<ResponseBody>, Failure> {
        request.checked.load_blob().await?;
        match self.network.answer(request).await {
            Ok(response) => Ok(response.map(|body| ResponseBody::Right(body.into()))),
            Err(cause) => Err(Failure::retryable(code::HTTP_FAILED, cause)),
        }
    }

    fn has_stand_ins(&self) -> bool {
        true
    }

    fn stand_in(&self, start: StepStart<'_>) -> Option<StandIn> {
        self.network.clone().stand_in(start)
    }

    async fn post(&self, _: &Url, _: http::request::Builder, _: Vec<u8>) -> Result<http::Response<Bytes>, String> {
        Err("a simulated host makes no requests of its own, so it cannot have relays or export traces".into())
    }

    /// Every secret exists, may be sent anywhere, and has the value `test-NAME`.
    async fn secret(&self, run: &RunHeader, name: &str, _stored: BoxFuture<'_, SecretLookup>) -> SecretLookup {
        let secret = Secret {
            name: name.into(),
            origins: vec![OriginPattern::ANY],
            in_url: true,
            in_body: true,
            readers: vec![run.handler.clone()],
            updated_at: Timestamp::default(),
        };
        Ok(Some(OpenSecret { secret, value: format!("test-{name}") }))
    }

    fn lost_attempts(&self) -> LostAttempts {
        self.lost_attempts
    }

    fn sandbox(&self) -> &Arc<Sandbox> {
        &self.sandbox.0
    }
}

/// Gives an attempt, or a wave, the same numbers when a crash makes it run again.
struct RepeatableRandom {
    seed: [u8; 32],
    /// The generator of each attempt that has drawn. A wave shares that of its first.
    generators: HashMap<AttemptId, SeededRandom>,
    wave: Vec<AttemptId>,
    run: String,
    network: Arc<dyn SimulatedNetwork>,
}

impl BodyRandom for RepeatableRandom {
    fn open_wave(&mut self, attempts: &[Attempt]) {
        self.wave = attempts.iter().map(|attempt| (attempt.operation, attempt.number)).collect();
        self.generators.clear();
    }

    fn fill(&mut self, attempt: Option<AttemptId>, bytes: &mut [u8]) {
        let attempts = if attempt.is_some() { attempt.as_slice() } else { &self.wave };
        self.network.note_draw(&self.run, attempts);
        let (operation, number) = attempts.first().copied().unwrap_or_default();
        let generator = self.generators.entry((operation, number)).or_insert_with(|| {
            let mut generator = SeededRandom::new(self.seed);
            generator.rekey(operation << 32 | u64::from(number), None);
            generator
        });
        generator.fill(bytes);
    }
}
