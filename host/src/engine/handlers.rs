//! Components, versions, and the compiled code of those in use.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::session::{Halt, damaged};
use super::types::{Created, List, Paging};
use super::{Engine, Host};
use crate::model::error::{Code, Error};
use crate::model::limits::{COMPONENT_BYTES, check_name};
use crate::model::rows::RunHeader;
use crate::model::version::{Deployment, Version};
use crate::sandbox::{Program, Sandbox};

/// Loading cached code takes milliseconds, so only the components in recent use stay loaded.
const LOADED_PROGRAMS: usize = 64;

/// A namespace, a handler, and a version's number or `None` for the current one.
type VersionKey = (String, String, Option<u32>);

pub struct Catalog {
    versions: Mutex<HashMap<VersionKey, Arc<Version>>>,
    programs: Mutex<LruCache<String, Arc<OnceCell<Arc<Program>>>>>,
    deploying: tokio::sync::Mutex<()>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            versions: Mutex::default(),
            programs: Mutex::new(LruCache::new(LOADED_PROGRAMS)),
            deploying: Default::default(),
        }
    }
}

impl Catalog {
    /// Whoever fills the cell does the work for all who want that component meanwhile.
    fn program(&self, digest: &str) -> Arc<OnceCell<Arc<Program>>> {
        let mut programs = self.programs.lock();
        programs.get(digest).cloned().unwrap_or_else(|| {
            let cell = Arc::<OnceCell<_>>::default();
            programs.insert(digest.into(), cell.clone());
            cell
        })
    }
}

impl Host {
    /// Checks, compiles and keeps a component. Gives its digest: the SHA-256 of its bytes, in hex.
    pub async fn upload(&self, wasm: impl Into<Bytes>) -> Result<String, Error> {
        let (engine, wasm) = (&self.engine, wasm.into());
        if wasm.len() > COMPONENT_BYTES {
            return Err(Error::too_large("the component", COMPONENT_BYTES, wasm.len(), "build it smaller"));
        }
        let hashed = wasm.clone();
        let digest = engine.off_thread(move |_| hex::encode(Sha256::digest(hashed))).await?;
        if !engine.store.has_component(&self.namespace, &digest).await? {
            engine.program(&digest, async { Ok(wasm.clone()) }).await?;
            engine.store.put_component(&self.namespace, &digest, wasm).await?;
        }
        Ok(digest)
    }

    /// Makes a version that new runs get, unless the current one is just that. Open runs keep theirs.
    pub async fn deploy(&self, handler: &str, deployment: Deployment) -> Result<Created<Version>, Error> {
        check_name("the handler's name", handler)?;
        check_name("the component's digest", &deployment.component)?;
        deployment.check()?;
        if !self.engine.store.has_component(&self.namespace, &deployment.component).await? {
            return Err(component_not_found(&deployment.component));
        }
        // A task of its own, so that a caller who hangs up cannot leave the cache behind the store.
        let task = self.engine.tasks.spawn(self.clone().add_version(handler.into(), deployment));
        task.await.map_err(|error| Error::new(Code::Unavailable, format!("the deploy was cut short: {error}")))?
    }

    async fn add_version(self, handler: String, deployment: Deployment) -> Result<Created<Version>, Error> {
        let Engine { store, catalog, clock, .. } = &*self.engine;
        let _alone = catalog.deploying.lock().await;
        let mut version = match store.version(&self.namespace, &handler, None).await? {
            Some(current) if current.deployment == deployment => return Ok(Created { value: current, is_new: false }),
            current => {
                let version = current.map_or(1, |current| current.version + 1);
                Version { handler: handler.clone(), version, created_at: clock.now(), deployment }
            }
        };
        let key = (self.namespace.to_string(), handler, None);
        let forget = |_: &_| drop(catalog.versions.lock().remove(&key));
        while !store.add_version(&self.namespace, &version).await.inspect_err(forget)? {
            version.version += 1;
        }
        catalog.versions.lock().insert(key, Arc::new(version.clone()));
        Ok(Created { value: version, is_new: true })
    }

    /// Lists the current version of each handler, by name.
    pub async fn handlers(&self, paging: Paging) -> Result<List<Version>, Error> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let items = self.engine.store.handlers(&self.namespace, &after, limit + 1).await?;
        Ok(List::by_name(items, limit, |version| &version.handler))
    }
}

impl Engine {
    pub(super) async fn version(
        &self,
        namespace: &str,
        handler: &str,
        number: Option<u32>,
    ) -> Result<Arc<Version>, Error> {
        let key = (namespace.to_owned(), handler.to_owned(), number);
        if let Some(version) = self.catalog.versions.lock().get(&key) {
            return Ok(version.clone());
        }
        if let Some(version) = self.store.version(namespace, handler, number).await? {
            // If a deploy has set it meanwhile, that is the newer.
            return Ok(self.catalog.versions.lock().entry(key).or_insert(Arc::new(version)).clone());
        }
        Err(match number.zip(self.store.version(namespace, handler, None).await?) {
            Some((number, current)) => Error::new(
                Code::VersionNotFound,
                format!("the handler {handler:?} has no version {number}; its current one is {}", current.version),
            ),
            None => Error::new(
                Code::HandlerNotFound,
                format!(
                    "there is no handler {handler:?} in the namespace {namespace:?}; deploy one with `stepwell deploy`"
                ),
            ),
        })
    }

    /// What a run executes. This waits out a store that fails, which is not the run's fault.
    pub(super) async fn code_of(&self, run: &RunHeader) -> Result<(Arc<Version>, Arc<Program>), Halt> {
        let load = async || -> Result<_, Error> {
            let version = self.version(&run.namespace, &run.handler, Some(run.version)).await?;
            let digest = &version.deployment.component;
            let stored = async {
                let wasm = self.store.component(&run.namespace, digest).await?;
                wasm.map(Bytes::from).ok_or_else(|| component_not_found(digest))
            };
            let program = self.program(digest, stored).await?;
            Ok((version, program))
        };
        let attempt = || async {
            match load().await {
                Err(error) if error.code == Code::Unavailable => Err(error),
                loaded => Ok(loaded),
            }
        };
        self.patiently(attempt).await?.map_err(damaged)
    }

    /// `wasm` is awaited only if the component must be compiled.
    async fn program(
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
        self.catalog.program(digest).get_or_try_init(make).await.cloned()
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

fn component_not_found(digest: &str) -> Error {
    Error::new(Code::ComponentNotFound, format!("there is no component {digest:?}; upload it first, to /v1/components"))
}
