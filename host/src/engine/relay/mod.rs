//! Relays deliver journal entries to the outside: at least once, and in order for each run.

mod breaker;
mod delivery;
mod files;
mod filter;
mod slack;
mod webhook;
mod worker;

use std::sync::Arc;

use self::worker::RelayWorker;
use crate::engine::catalog::Catalog;
use crate::engine::cluster::{Cluster, Duty};
use crate::engine::environment::Environment;
use crate::engine::queries::Queries;
use crate::engine::signals::Signals;
use crate::engine::storage::Storage;
use crate::engine::tasks::Tasks;
use crate::engine::types::{List, Paging, Relay, RelayHealth, RelayState};
use crate::model::error::{Code, Error};
use crate::model::relay::RelayRow;
use crate::store::{Existence, RelayStore};

const SET_ASIDE_SHOWN: usize = 100;

/// The other parts that relays need.
pub struct Dependencies {
    pub store: Arc<dyn RelayStore>,
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub queries: Arc<Queries>,
}

pub struct Relays {
    /// One for each relay that this host delivers to.
    workers: Vec<Arc<RelayWorker>>,
    deps: Arc<Dependencies>,
}

impl Relays {
    /// Checks the relays' settings. Unless the host `delivers`, nothing more is done with them.
    pub fn new(relays: Vec<Relay>, delivers: bool, deps: Dependencies) -> Result<Self, String> {
        let deps = Arc::new(deps);
        let mut workers: Vec<Arc<RelayWorker>> = Vec::new();
        for relay in relays {
            let name = relay.name.clone();
            if workers.iter().any(|earlier| earlier.name() == name) {
                return Err(format!("two relays have the `name` {name:?}; give each its own"));
            }
            let worker =
                RelayWorker::new(relay, deps.clone()).map_err(|error| format!("in the relay {name:?}, {error}"))?;
            workers.push(Arc::new(worker));
        }
        if !delivers {
            workers.clear();
        }
        Ok(Self { workers, deps })
    }

    pub fn duties(&self) -> impl Iterator<Item = Duty<'_>> {
        self.workers.iter().map(|worker| worker.duty())
    }

    /// Has the store keep a backlog for each relay, and starts the workers.
    pub async fn start(&self) -> Result<(), Error> {
        let stored = self.deps.store.relays().await?;
        for RelayRow { name, .. } in &stored {
            if self.state_of(name).await?.0 == RelayState::Absent {
                tracing::warn!(
                    "the relay {name:?} is not set here, so its backlog grows; `stepwell relays delete` ends that"
                );
            }
        }
        for row in self.workers.iter().map(|worker| worker.row()).filter(|row| !stored.contains(row)) {
            self.deps.store.put_relay(row).await?;
        }
        for worker in self.workers.clone() {
            let tasks = self.deps.tasks.clone();
            self.deps.tasks.spawn_duty(&format!("relay:{}", worker.row().name), move || {
                let worker = worker.clone();
                let tasks = tasks.clone();
                async move { tasks.with_grace(worker.run()).await.unwrap_or_default() }
            });
        }
        Ok(())
    }

    pub async fn list(&self, paging: Paging) -> Result<List<RelayHealth>, Error> {
        let limit = paging.limit()?;
        let mut names: Vec<_> = self.deps.store.relays().await?.into_iter().map(|relay| relay.name).collect();
        names.sort();
        let mut relays = Vec::new();
        for name in names.into_iter().filter(|name| Some(name) > paging.cursor.as_ref()).take(limit + 1) {
            let totals = self.deps.store.relay_totals(&name, SET_ASIDE_SHOWN).await?;
            let (state, error) = self.state_of(&name).await?;
            relays.push(RelayHealth {
                name,
                state,
                backlog: totals.runs,
                error,
                set_aside: totals.set_aside,
                latest_set_aside: totals.latest,
            });
        }
        Ok(List::by_name(relays, limit, |relay| &relay.name))
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        if self.state_of(name).await?.0 != RelayState::Absent {
            let message =
                format!("a host delivers to the relay {name:?}; take it out of the settings and restart first");
            return Err(Error::new(Code::RelayInUse, message));
        }
        match self.deps.store.delete_relay(name).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => Err(Error::new(
                Code::RelayNotFound,
                format!("there is no relay {name:?}; `stepwell relays` lists them"),
            )),
        }
    }

    /// Returns a relay's state and last error, as the host that delivers to it sees them.
    async fn state_of(&self, name: &str) -> Result<(RelayState, Option<String>), Error> {
        if let Some(text) = self.deps.cluster.description_from_holder(Duty::Relay(name)).await? {
            // The description is empty until the holder's first delivery.
            return Ok(serde_json::from_str(&text).unwrap_or((RelayState::Healthy, None)));
        }
        let own = self.workers.iter().find(|worker| worker.name() == name);
        Ok(own.map_or((RelayState::Absent, None), |worker| worker.state()))
    }
}
