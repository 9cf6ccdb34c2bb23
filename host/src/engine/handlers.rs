//! Components and versions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::programs::component_not_found;
use super::programs::digest_of_component;
use super::types::Rollback;
use super::types::{Created, List, Paging, VersionUse};
use super::{Engine, Host};
use crate::model::error::{Code, Error};
use crate::model::limits::{COMPONENT_BYTES, check_name};
use crate::model::version::{Deployment, Version};
use crate::sandbox;

/// A namespace, a handler, and a version's number or `None` for the current one.
type VersionKey = (String, String, Option<u32>);

#[derive(Default)]
pub struct Catalog {
    versions: Mutex<HashMap<VersionKey, Arc<Version>>>,
    deploying: tokio::sync::Mutex<()>,
}

impl Catalog {
    /// The components of the versions that new runs have been getting.
    pub fn current_components(&self) -> HashSet<String> {
        let versions = self.versions.lock();
        let current = versions.iter().filter(|((.., number), _)| number.is_none());
        current.map(|(_, version)| version.deployment.component.clone()).collect()
    }
}

impl Host {
    /// Checks, compiles and keeps a component. Gives its digest: the SHA-256 of its bytes, in hex.
    pub async fn upload(&self, wasm: Vec<u8>) -> Result<String, Error> {
        let (engine, wasm) = (&self.engine, Bytes::from(wasm));
        if wasm.len() > COMPONENT_BYTES {
            return Err(Error::too_large("the component", COMPONENT_BYTES, wasm.len(), "build it smaller"));
        }
        let digest = digest_of_component(wasm.clone()).await;
        if !engine.store.has_component(&self.namespace, &digest).await? {
            engine.program(&digest, async { Ok(wasm.clone()) }).await?;
            engine.store.put_component(&self.namespace, &digest, wasm).await?;
            sandbox::give_memory_back();
        }
        Ok(digest)
    }

    /// Makes a version that new runs get, unless the current one is just that. Open runs keep theirs.
    pub async fn deploy(&self, handler: &str, deployment: Deployment) -> Result<Created<Version>, Error> {
        self.check_deployment(&deployment).await?;
        self.switch(handler, async move |host, handler| {
            let Engine { store, clock, .. } = &*host.engine;
            // The number may be taken by a version that was rolled back, or by another host's deploy just now.
            let mut number = 0;
            let version = loop {
                let previous = match store.version(&host.namespace, &handler, None).await? {
                    Some(current) if current.deployment == deployment => {
                        return Ok(Created { value: current, is_new: false });
                    }
                    current => current.map(|current| current.version),
                };
                number = previous.unwrap_or(0).max(number) + 1;
                let (handler, deployment) = (handler.clone(), deployment.clone());
                let version = Version { handler, version: number, previous, created_at: clock.now(), deployment };
                if store.add_version(&host.namespace, &version).await? == crate::store::Insertion::Inserted {
                    break version;
                }
            };
            Ok(Created { value: version, is_new: true })
        })
        .await
    }

    /// Gives new runs another version: by default the one that the current one replaced. Open runs keep theirs.
    pub async fn rollback(&self, handler: &str, Rollback { to }: Rollback) -> Result<Version, Error> {
        let switched = self.switch(handler, async move |host, handler| {
            let current = host.engine.version(&host.namespace, &handler, None).await?;
            let number = to.or(current.previous).ok_or_else(|| {
                let message = format!("{handler:?} had no version before {}; name one to go to", current.version);
                Error::new(Code::VersionNotFound, message)
            })?;
            let version = host.engine.version(&host.namespace, &handler, Some(number)).await?;
            host.engine.store.set_current_version(&host.namespace, &handler, number).await?;
            Ok(Created { value: Version::clone(&version), is_new: false })
        });
        Ok(switched.await?.value)
    }

    pub(super) async fn check_deployment(&self, deployment: &Deployment) -> Result<(), Error> {
        check_name("the component's digest", &deployment.component)?;
        deployment.check()?;
        let is_kept = self.engine.store.has_component(&self.namespace, &deployment.component).await?;
        if is_kept { Ok(()) } else { Err(component_not_found(&deployment.component)) }
    }

    /// Lets `change` set the current version, in a task of its own, so that a caller who hangs up
    /// cannot leave the cache behind the store.
    async fn switch<F>(
        &self,
        handler: &str,
        change: impl FnOnce(Self, String) -> F + Send + 'static,
    ) -> Result<Created<Version>, Error>
    where
        F: Future<Output = Result<Created<Version>, Error>> + Send,
    {
        check_name("the handler's name", handler)?;
        let (host, key) = (self.clone(), (self.namespace.to_string(), handler.to_owned(), None));
        let task = self.engine.tasks.spawn(async move {
            let catalog = &host.engine.catalog;
            let _alone = catalog.deploying.lock().await;
            let changed = change(host.clone(), key.1.clone()).await;
            match &changed {
                Ok(current) => catalog.versions.lock().insert(key, Arc::new(current.value.clone())),
                Err(_) => catalog.versions.lock().remove(&key),
            };
            changed
        });
        task.await.map_err(|error| {
            Error::new(
                Code::Unavailable,
                format!("the change was cut short ({error}); list the versions, and try again"),
            )
        })?
    }

    /// Lists a handler's versions, newest first.
    pub async fn versions(&self, handler: &str, paging: Paging) -> Result<List<VersionUse>, Error> {
        let (limit, before) = (paging.limit()?, paging.position()?.and_then(|number| number.try_into().ok()));
        let current = self.engine.version(&self.namespace, handler, None).await?.version;
        let found = self.engine.store.versions(&self.namespace, handler, before.unwrap_or(u32::MAX), limit + 1).await?;
        let next = (found.len() > limit).then(|| found[limit - 1].0.version.to_string());
        let items = found.into_iter().take(limit).map(|(version, open_runs)| VersionUse {
            current: version.version == current,
            open_runs,
            version,
        });
        Ok(List { items: items.collect(), next })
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
        if number.is_none()
            && self.peers.is_some()
            && let Some(current) = self.store.current_version(namespace, handler).await?
        {
            // Any host may have deployed since. It is noted only so that its code stays loaded.
            let version = Box::pin(self.version(namespace, handler, Some(current))).await?;
            self.catalog.versions.lock().insert((namespace.into(), handler.into(), None), version.clone());
            return Ok(version);
        }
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
}
