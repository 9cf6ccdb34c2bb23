//! What a store that several hosts share adds: leases, duties, notices and one clock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::model::rows::HostNumber;

#[async_trait]
pub trait Peers: Send + Sync + 'static {
    /// Takes a lease, and keeps it. When one lapses, its host's runs are freed, each with a raised generation.
    /// A duty goes to one at a time of the hosts that offer to do it.
    async fn join(&self, duties: Vec<String>, takes_runs: bool) -> Result<()>;
    /// Keeps the lease, for the runs that this host has, and gives up its duties and its share of others.
    async fn resign(&self);
    /// Sends what is left to tell, and gives up any lease.
    async fn leave(&self);
    /// `None` while the lease may have lapsed. Otherwise how often it has.
    fn lapses(&self) -> Option<u64>;
    /// This host, and all that had a lease and took runs a moment ago, in order.
    fn hosts(&self) -> (HostNumber, Arc<[HostNumber]>);

    fn holds(&self, duty: &str) -> bool;
    /// Says how a duty is going, for other hosts to read.
    fn describe(&self, duty: &str, text: String);
    /// `None` if no host holds it.
    async fn description(&self, duty: &str) -> Result<Option<String>>;

    /// Tells every other host, soon and in order, or not at all.
    fn tell(&self, text: &str);
    /// One or more texts that a host has told, joined. An empty one says that hosts have come or gone.
    async fn hear(&self) -> String;

    /// The database's time, since 1970.
    fn now(&self) -> Duration;
}
