//! The compiled code of the components that are in use.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::Engine;
use super::session::{Halt, damaged};
use crate::model::error::{Code, Error};
use crate::model::rows::RunHeader;
use crate::model::version::Version;
use crate::sandbox::{Program, Sandbox};

/// Loading cached code takes milliseconds, so only the components in recent use stay loaded.
const LOADED: usize = 64;
/// Code that neither a current version nor an instance needs is dropped after one or two of these.
const UNLOAD_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Loaded {
    /// Whoever fills the cell does the work for all who want that component meanwhile.
    cell: Arc<OnceCell<Arc<Program>>>,
    was_wanted: bool,
}

pub struct Programs(Mutex<LruCache<String, Loaded>>);

impl Default for Programs {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(LOADED)))
    }
}

impl Programs {
    pub fn keep(&self, digest: &str, program: Program) {
        let _ = self.cell(digest).set(Arc::new(program));
    }

    fn cell(&self, digest: &str) -> Arc<OnceCell<Arc<Program>>> {
        let mut programs = self.0.lock();
        if !programs.contains_key(digest) {
            programs.insert(digest.into(), Loaded::default());
        }
        let loaded = programs.get_mut(digest).expect("it is there by now");
        loaded.was_wanted = true;
        loaded.cell.clone()
    }
}

impl Engine {
    pub(super) async fn unload_programs(self: Arc<Self>) {
        while self.stop.run_until_cancelled(tokio::time::sleep(UNLOAD_EVERY)).await.is_some() {
            let current = self.catalog.current_components();
            self.programs.0.lock().retain(|digest, Loaded { cell, was_wanted }| {
                let is_held = Arc::strong_count(cell) > 1 || cell.get().is_some_and(|code| Arc::strong_count(code) > 1);
                std::mem::take(was_wanted) || is_held || current.contains(digest)
            });
        }
    }

    pub(super) async fn stored_program(&self, namespace: &str, digest: &str) -> Result<Arc<Program>, Error> {
        self.program(digest, async { self.component(namespace, digest).await.map(Bytes::from) }).await
    }

    pub(super) async fn component(&self, namespace: &str, digest: &str) -> Result<Vec<u8>, Error> {
        self.store.component(namespace, digest).await?.ok_or_else(|| component_not_found(digest))
    }

    /// What a run executes. This waits out a store that fails, which is not the run's fault.
    pub(super) async fn code_of(&self, run: &RunHeader) -> Result<(Arc<Version>, Arc<Program>), Halt> {
        let load = || async {
            let version = self.version(&run.namespace, &run.handler, Some(run.version)).await?;
            let program = self.stored_program(&run.namespace, &version.deployment.component).await?;
            Ok((version, program))
        };
        self.patiently_or_refused(load).await?.map_err(damaged)
    }

    /// `wasm` is awaited only if the component must be compiled.
    pub(super) async fn program(
        &self,
        digest: &str,
        wasm: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<Arc<Program>, Error> {
        let make = || async {
            let (cached, compiled) = (digest.to_owned(), digest.to_owned());
            if let Some(program) = self.off_thread(move |sandbox| sandbox.load(&cached)).await? {
                return Ok(Arc::new(program));
            }
            let wasm = wasm.await?;
            self.off_thread(move |sandbox| sandbox.compile(&compiled, &wasm)).await?.map(Arc::new)
        };
        self.programs.cell(digest).get_or_try_init(make).await.cloned()
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Sandbox) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let sandbox = self.sandbox.clone();
        let done = tokio::task::spawn_blocking(move || job(&sandbox)).await;
        done.map_err(|error| {
            Error::new(Code::InvalidComponent, format!("the compiler failed on this component: {error}"))
        })
    }
}

pub fn component_not_found(digest: &str) -> Error {
    Error::new(Code::ComponentNotFound, format!("there is no component {digest:?}; upload it first, to /v1/components"))
}

/// Off the serving threads, since a component may be large.
pub async fn digest_of_component(wasm: Bytes) -> String {
    tokio::task::spawn_blocking(|| hex::encode(Sha256::digest(wasm))).await.expect("hashing does not panic")
}
