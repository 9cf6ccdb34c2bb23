//! A host whose every move can be repeated, for `stepwell test` and the simulation. It runs on a paused runtime
//! with one thread, draws from a seed, and reaches no network. Dropping that runtime is a crash.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::programs::Programs;
use crate::model::Operation;
use crate::model::error::Error;
use crate::sandbox::Sandbox;

/// What outlives each host, since it takes long to set up.
pub struct Stage {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) programs: Arc<Programs>,
}

/// A few bytes that a store keeps in place of a component, which would be slow to copy into each.
#[derive(Clone)]
pub struct StandIn {
    pub digest: String,
    pub bytes: Bytes,
}

impl Stage {
    pub fn new(instances: u32, cache_folder: PathBuf) -> anyhow::Result<Self> {
        let sandbox = Sandbox::new(instances, cache_folder, None)?.for_rehearsals();
        Ok(Self { sandbox: Arc::new(sandbox), programs: Arc::default() })
    }

    /// Compiles a component.
    pub fn load(&self, wasm: &[u8]) -> Result<StandIn, Error> {
        let digest = hex::encode(Sha256::digest(wasm));
        let program = self.sandbox.load(&digest).map_or_else(|| self.sandbox.compile(&digest, wasm), Ok)?;
        let stand_in = StandIn { digest: hex::encode(Sha256::digest(&digest)), bytes: digest.into() };
        self.programs.keep(&stand_in.digest, program);
        Ok(stand_in)
    }

    pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()
    }
}

/// A request that has passed the gate.
pub struct Call<'a> {
    pub run: &'a str,
    /// The open bodies, each with the number of its attempt. One of them made it.
    pub attempts: Vec<(Operation, u32)>,
    pub request: &'a http::Request<Bytes>,
}

#[async_trait]
pub trait Network: Send + Sync {
    /// An error is a connection that broke.
    async fn answer(&self, call: Call<'_>) -> Result<http::Response<Bytes>, String>;

    /// One of these attempts has drawn random numbers, which is the only other way in from outside.
    fn note_draw(&self, _run: &str, _wave: &[(Operation, u32)]) {}
}

#[derive(Clone)]
pub struct Rehearsal {
    pub stage: Arc<Stage>,
    pub network: Arc<dyn Network>,
    pub seed: u64,
    /// How often the host looks for what no notification has told it of.
    pub poll: Duration,
    /// An attempt that a crash cut short is then made again at once, and does not count.
    pub forgives_crashes: bool,
}
