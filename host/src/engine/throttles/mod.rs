//! Keeps throttles, and lets the attempts that wait at them through.
//!
//! An attempt that waits is a ticket that its run's commit has made, so nothing here holds state that a crash could lose.

mod grantor;

use std::sync::Arc;

use crate::engine::cluster::{Cluster, Notice};
use crate::engine::environment::Environment;
use crate::engine::execution::Executor;
use crate::engine::signals::{Signal, Signals};
use crate::engine::storage::Storage;
use crate::engine::types::{List, NewThrottle, Paging};
use crate::model::error::{Code, Error};
use crate::model::limits::check_throttle_name;
use crate::model::throttle::{Throttle, ThrottleLimits};
use crate::store::{self, Existence, Precondition};

/// Only this many throttles get series in the metrics.
const WITH_METRICS: usize = 1000;

/// The other parts that throttles need.
pub struct Throttles {
    pub environment: Arc<dyn Environment>,
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
    pub storage: Arc<Storage>,
    pub executor: Arc<Executor>,
}

impl Throttles {
    pub async fn set(&self, namespace: &str, name: &str, new: NewThrottle) -> Result<Throttle, Error> {
        check_throttle_name(name)?;
        let limits = ThrottleLimits { rate: new.rate, concurrency: new.concurrency };
        limits.check()?;
        let (store, now) = (self.storage.throttles(), self.environment.now());
        match new.expect {
            None => store.put_throttle(namespace, name, limits, now).await?,
            Some(expect) => {
                if store.put_throttle_if(namespace, name, limits, now, expect.updated_at).await? == Precondition::Unmet
                {
                    let found = store.throttle(namespace, name).await?;
                    return Err(expect.refusal(name, found.map(|throttle| throttle.updated_at)));
                }
            }
        }
        self.announce_news();
        store.throttle(namespace, name).await?.ok_or_else(|| not_found(name))
    }

    pub async fn delete(&self, namespace: &str, name: &str) -> Result<(), Error> {
        check_throttle_name(name)?;
        let existence = self.storage.throttles().delete_throttle(namespace, name, self.environment.now()).await?;
        self.announce_news();
        if existence == Existence::Found { Ok(()) } else { Err(not_found(name)) }
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Throttle>, Error> {
        let (after, limit) = (paging.cursor.as_deref().unwrap_or_default(), paging.limit()?);
        let mut names = self.storage.throttles().throttle_names((namespace, after), limit + 1).await?;
        names.retain(|(own, _)| own == namespace);
        let List { items, next } = List::by_name(names, limit, |(_, name)| name);
        Ok(List { items: self.read(items).await?.into_iter().map(|(_, throttle)| throttle).collect(), next })
    }

    /// Lists the throttles of all namespaces, each with its namespace.
    pub async fn for_metrics(&self) -> store::Result<Vec<(String, Throttle)>> {
        self.read(self.storage.throttles().throttle_names(("", ""), WITH_METRICS).await?).await
    }

    async fn read(&self, names: Vec<(String, String)>) -> store::Result<Vec<(String, Throttle)>> {
        let mut throttles = Vec::new();
        for (namespace, name) in names {
            let throttle = self.storage.throttles().throttle(&namespace, &name).await?;
            throttles.extend(throttle.map(|throttle| (namespace, throttle)));
        }
        Ok(throttles)
    }

    fn announce_news(&self) {
        self.signals.raise(Signal::Throttles);
        self.cluster.send(&Notice::Throttles);
    }
}

fn not_found(name: &str) -> Error {
    Error::new(Code::ThrottleNotFound, format!("there is no throttle {name:?}; `stepwell throttle list` lists them"))
}
