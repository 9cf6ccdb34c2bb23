//! [`Host`], the library's interface. Each of its methods passes a call on to one part of the engine.

mod admin;
mod blobs;
mod deploying;
mod front;
mod runs;
mod throttles;
mod workers;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::engine::assembly::Engine;
use crate::engine::environment::{Environment, System, SystemClock};
use crate::engine::options::{OpenError, Options};
use crate::engine::types::Caller;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::store::sqlite::{self, Sqlite};
use crate::store::{Lease, Store};

/// A running Stepwell, seen from one namespace. Clones share the same host.
#[derive(Clone)]
pub struct Host {
    engine: Arc<Engine>,
    caller: Caller,
    /// Whether the caller has only the role `work`.
    is_worker: bool,
    /// Whether the caller has only the role `deploy`.
    is_deployer: bool,
}

impl Host {
    /// Opens the data folder or the database, and continues the runs that are in it. It needs a tokio runtime.
    pub async fn open(options: Options) -> Result<Self, OpenError> {
        let store: Arc<dyn Store> = match &options.database {
            Some(_) if !(1..=60 * 60).contains(&options.lease.as_secs()) => {
                return Err(OpenError::setup("give `lease` a time from 1s to 1h"));
            }
            Some(database) => database.open(options.lease).await?,
            None => Arc::new(Sqlite::open(&options.data)?),
        };
        sqlite::make_folder(&options.data)?;
        // Hosts that share a database all follow the database's clock.
        let clock = store.peers().map_or_else(SystemClock::default, |peers| SystemClock::reading(move || peers.now()));
        let environment = System::new(&options, clock.noticing_pauses().map_err(OpenError::setup)?)?;
        Self::assemble(options, store, Arc::new(environment)).await
    }

    #[doc(hidden)]
    pub async fn assemble(
        options: Options,
        store: Arc<dyn Store>,
        environment: Arc<dyn Environment>,
    ) -> Result<Self, OpenError> {
        let engine = Engine::assemble(options, store, environment).await?;
        let host = Self {
            engine: Arc::new(engine),
            caller: Caller::in_namespace("default"),
            is_worker: false,
            is_deployer: false,
        };
        if let Err(error) = host.engine.start().await {
            host.close().await;
            return Err(OpenError::setup(error));
        }
        Ok(host)
    }

    /// Returns the same host, seen from another namespace.
    pub fn namespace(&self, name: &str) -> Result<Self, Error> {
        check_name("the namespace", name)?;
        let caller = Caller { namespace: name.into(), token_name: self.caller.token_name.clone() };
        Ok(Self { engine: self.engine.clone(), caller, ..*self })
    }

    pub(crate) fn namespace_name(&self) -> &str {
        &self.caller.namespace
    }

    /// Returns the same host, which records this token's name in the entries that its calls write.
    pub(crate) fn acting_for(mut self, token_name: Option<String>) -> Self {
        self.caller.token_name = token_name;
        self
    }

    /// Returns the same host, which reads only the blobs of the caller's tasks.
    pub(crate) fn for_worker(self) -> Self {
        Self { is_worker: true, ..self }
    }

    /// Returns the same host, whose upgrades tell nothing of any one run.
    pub(crate) fn for_deployer(self) -> Self {
        Self { is_deployer: true, ..self }
    }

    /// Fails while the store holds runs up or a background job is dead, and once the host is stopping.
    pub fn health(&self) -> Result<(), Error> {
        let Engine { options, tasks, cluster, storage, .. } = &*self.engine;
        if tasks.is_stopping() {
            return Err(Error::new(Code::Unavailable, "the host is stopping; use another, or wait for its restart"));
        }
        if cluster.is_outdated() {
            let message = "a newer release has migrated the database, so this host executes no runs; upgrade stepwell";
            return Err(Error::new(Code::Unavailable, message));
        }
        if options.execute && cluster.lease() == Lease::Uncertain {
            return Err(Error::new(Code::Unavailable, "the host cannot renew its lease; check the database"));
        }
        if let Some(task) = tasks.states().into_iter().find(|task| task.is_dead) {
            let message =
                format!("the background job {:?} has died, and will start again; see the host's log", task.name);
            return Err(Error::new(Code::Unavailable, message));
        }
        storage.outage().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Stops executing runs. Open attempts finish first, and every run continues at the next start.
    ///
    /// The data folder is free once this has returned and every clone is dropped.
    pub async fn stop(&self) {
        self.engine.stop().await;
    }

    /// Like [`Self::stop`], and then releases the data folder if this is the last clone.
    pub async fn close(self) {
        self.stop().await;
        let storage = self.engine.storage.clone();
        drop(self);
        storage.close_if_unused().await;
    }

    /// Returns a token that is cancelled once the host has stopped, and its last attempt is over.
    pub(crate) fn stopped(&self) -> CancellationToken {
        self.engine.tasks.stopped()
    }

    /// Whether another host on the same database executes runs.
    pub(crate) fn has_other_hosts(&self) -> bool {
        self.engine.cluster.has_other_hosts()
    }
}
