//! Relays deliver journal entries to the outside: at least once, and in order for each run.

mod breaker;
mod delivery;
mod files;
mod filter;
mod outage;
mod portion;
mod sender;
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
use crate::engine::types::{List, Paging, Redelivery, Relay, RelayHealth, RelayState};
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::relay::{RelayRow, RelayTotals};
use crate::store::{Existence, RelayStore};

const SET_ASIDE_SHOWN: usize = 100;
/// Metrics are requested all the time, so their counts read no more rows than this.
const ROWS_FOR_METRICS: usize = 100_000;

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
            let health = self.health(name, usize::MAX).await?;
            let latest_set_aside = self.deps.store.latest_set_aside(&health.name, SET_ASIDE_SHOWN).await?;
            relays.push(RelayHealth { latest_set_aside, ..health });
        }
        Ok(List::by_name(relays, limit, |relay| &relay.name))
    }

    /// Returns the health of every relay at a bounded cost: large counts are capped, and no entry is listed.
    pub async fn for_metrics(&self) -> Result<Vec<RelayHealth>, Error> {
        let mut relays = Vec::new();
        for RelayRow { name, .. } in self.deps.store.relays().await? {
            relays.push(self.health(name, ROWS_FOR_METRICS).await?);
        }
        Ok(relays)
    }

    async fn health(&self, name: String, most_rows: usize) -> Result<RelayHealth, Error> {
        let RelayTotals { runs, set_aside } = self.deps.store.relay_totals(&name, most_rows).await?;
        let (state, error) = self.state_of(&name).await?;
        Ok(RelayHealth { name, state, backlog: runs, error, set_aside, latest_set_aside: Vec::new() })
    }

    pub async fn redeliver(&self, name: &str) -> Result<Redelivery, Error> {
        check_name("the relay's name", name)?;
        let entries = self.deps.store.redeliver(name).await?.ok_or_else(|| not_found(name))?;
        // A worker on another host finds the request at its next poll.
        if let Some(worker) = self.workers.iter().find(|worker| worker.name() == name) {
            worker.note_redelivery();
        }
        Ok(Redelivery { entries })
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        if self.state_of(name).await?.0 != RelayState::Absent {
            let message =
                format!("a host delivers to the relay {name:?}; take it out of the settings and restart first");
            return Err(Error::new(Code::RelayInUse, message));
        }
        match self.deps.store.delete_relay(name).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => Err(not_found(name)),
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

fn not_found(name: &str) -> Error {
    Error::new(Code::RelayNotFound, format!("there is no relay {name:?}; `stepwell relays` lists them"))
}
