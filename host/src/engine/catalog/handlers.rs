//! The registry of handlers: their versions, deploys and rollbacks, and a cache of the versions in use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::components::Components;
use crate::engine::cluster::Cluster;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::engine::types::{Created, List, Paging, Rollback, VersionUse};
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::version::{Deployment, Version};
use crate::store::{self, CatalogStore, Insertion, Precondition};

/// A namespace, a handler, and a version's number. `None` stands for the current version.
type VersionKey = (String, String, Option<u32>);

pub struct Handlers {
    cache: Mutex<HashMap<VersionKey, Arc<Version>>>,
    /// Held during a deploy or a rollback, so that the cache changes in the same order as the store.
    switching: tokio::sync::Mutex<()>,
    store: Arc<dyn CatalogStore>,
    components: Arc<Components>,
    environment: Arc<dyn Environment>,
    cluster: Arc<Cluster>,
    tasks: Arc<Tasks>,
}

/// A change of a handler's current version.
enum Switch {
    Deploy(Deployment),
    Rollback(Rollback),
}

impl Handlers {
    pub(super) fn new(
        store: Arc<dyn CatalogStore>,
        components: Arc<Components>,
        environment: Arc<dyn Environment>,
        cluster: Arc<Cluster>,
        tasks: Arc<Tasks>,
    ) -> Self {
        let switching = tokio::sync::Mutex::default();
        Self { cache: Mutex::default(), switching, store, components, environment, cluster, tasks }
    }

    /// Returns the version with that number. Without a number, it returns the current version.
    pub async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Arc<Version>, Error> {
        // Another host may have deployed at any time, so on a shared store the cache cannot say which version is
        // current.
        if number.is_none()
            && self.cluster.is_shared()
            && let Some(current) = self.store.current_version(namespace, handler).await?
        {
            let version = self.cached_version(namespace, handler, Some(current)).await?;
            // This entry only keeps the version's code loaded.
            self.cache.lock().insert((namespace.into(), handler.into(), None), version.clone());
            return Ok(version);
        }
        self.cached_version(namespace, handler, number).await
    }

    async fn cached_version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Arc<Version>, Error> {
        let key = (namespace.to_owned(), handler.to_owned(), number);
        if let Some(version) = self.cache.lock().get(&key) {
            return Ok(version.clone());
        }
        if let Some(version) = self.store.version(namespace, handler, number).await? {
            // If a deploy has filled the entry during the read, the deploy's version is the newer one.
            return Ok(self.cache.lock().entry(key).or_insert(Arc::new(version)).clone());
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

    /// Reads a version from the store, even if the cache has it.
    pub async fn stored_version(&self, namespace: &str, handler: &str, number: u32) -> store::Result<Option<Version>> {
        self.store.version(namespace, handler, Some(number)).await
    }

    /// Returns the digests of the components that new runs have been getting.
    pub(super) fn current_components(&self) -> HashSet<String> {
        let cache = self.cache.lock();
        let current = cache.iter().filter(|((.., number), _)| number.is_none());
        current.map(|(_, version)| version.deployment.component.clone()).collect()
    }

    pub async fn deploy(
        self: &Arc<Self>,
        namespace: &str,
        handler: &str,
        deployment: Deployment,
    ) -> Result<Created<Version>, Error> {
        self.components.check_deployment(namespace, &deployment).await?;
        self.switch(namespace, handler, Switch::Deploy(deployment)).await
    }

    pub async fn rollback(self: &Arc<Self>, namespace: &str, handler: &str, to: Rollback) -> Result<Version, Error> {
        Ok(self.switch(namespace, handler, Switch::Rollback(to)).await?.value)
    }

    /// Works in a task of its own, so that a caller who hangs up cannot leave the cache behind the store.
    async fn switch(
        self: &Arc<Self>,
        namespace: &str,
        handler: &str,
        switch: Switch,
    ) -> Result<Created<Version>, Error> {
        check_name("the handler's name", handler)?;
        let handlers = self.clone();
        let key: VersionKey = (namespace.into(), handler.into(), None);
        let task = self.tasks.spawn(async move {
            let _switching = handlers.switching.lock().await;
            let (namespace, handler, _) = &key;
            let switched = match switch {
                Switch::Deploy(deployment) => handlers.add_version(namespace, handler, deployment).await,
                Switch::Rollback(rollback) => handlers.make_current(namespace, handler, rollback).await,
            };
            match &switched {
                Ok(current) => handlers.cache.lock().insert(key, Arc::new(current.value.clone())),
                Err(_) => handlers.cache.lock().remove(&key),
            };
            switched
        });
        task.await.map_err(|error| {
            let message = format!("the change was cut short ({error}); list the versions, and try again");
            Error::new(Code::Unavailable, message)
        })?
    }

    async fn add_version(
        &self,
        namespace: &str,
        handler: &str,
        deployment: Deployment,
    ) -> Result<Created<Version>, Error> {
        // The next number may be taken, by a version that was rolled back or by another host's deploy.
        let mut number = 0;
        loop {
            let previous = match self.store.version(namespace, handler, None).await? {
                Some(current) if current.deployment == deployment => {
                    return Ok(Created { value: current, is_new: false });
                }
                current => current.map(|current| current.version),
            };
            number = previous.unwrap_or(0).max(number) + 1;
            let version = Version {
                handler: handler.into(),
                version: number,
                previous,
                created_at: self.environment.now(),
                deployment: deployment.clone(),
            };
            match self.store.add_version(namespace, &version).await? {
                Insertion::Inserted => return Ok(Created { value: version, is_new: true }),
                Insertion::NameTaken => {}
            }
        }
    }

    async fn make_current(
        &self,
        namespace: &str,
        handler: &str,
        rollback: Rollback,
    ) -> Result<Created<Version>, Error> {
        let Rollback { to, expect } = rollback;
        let current = self.version(namespace, handler, None).await?;
        if let Some(expect) = expect {
            expect.check(handler, current.version)?;
        }
        let number = to.or(current.previous).ok_or_else(|| {
            let message = format!("{handler:?} had no version before {}; name one to go to", current.version);
            Error::new(Code::VersionNotFound, message)
        })?;
        let version = self.version(namespace, handler, Some(number)).await?;
        match expect {
            None => self.store.set_current_version(namespace, handler, number).await?,
            // Another host may have deployed since the check.
            Some(expect) => {
                if self.store.set_current_version_if(namespace, handler, number, expect.version).await?
                    == Precondition::Unmet
                {
                    let found = self.store.current_version(namespace, handler).await?;
                    return Err(expect.refusal(handler, found.unwrap_or(current.version)));
                }
            }
        }
        Ok(Created { value: Version::clone(&version), is_new: false })
    }

    pub async fn list_versions(
        &self,
        namespace: &str,
        handler: &str,
        paging: Paging,
    ) -> Result<List<VersionUse>, Error> {
        let limit = paging.limit()?;
        let before = paging.position()?.and_then(|number| number.try_into().ok()).unwrap_or(u32::MAX);
        let current = self.version(namespace, handler, None).await?.version;
        let found = self.store.versions(namespace, handler, before, limit + 1).await?;
        let next = (found.len() > limit).then(|| found[limit - 1].0.version.to_string());
        let items = found.into_iter().take(limit).map(|(version, open_runs)| VersionUse {
            current: version.version == current,
            open_runs,
            version,
        });
        Ok(List { items: items.collect(), next })
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Version>, Error> {
        let limit = paging.limit()?;
        let items = self.store.handlers(namespace, &paging.cursor.unwrap_or_default(), limit + 1).await?;
        Ok(List::by_name(items, limit, |version| &version.handler))
    }
}
