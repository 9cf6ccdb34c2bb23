//! What a store adds when several hosts share it: leases, duties, notices and a common clock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::model::rows::HostNumber;

/// What this host knows about its own lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lease {
    /// The lease holds now. `lapses` counts how often it has lapsed, and each lapse lost this host its runs.
    Held { lapses: u64 },
    /// The lease was not renewed in time, or was never taken, so other hosts may have this host's runs.
    Uncertain,
}

#[async_trait]
pub trait Peers: Send + Sync + 'static {
    /// Takes a lease, and keeps renewing it. When a host's lease lapses, its runs are freed, each with a raised
    /// generation. Of the hosts that offer to do a duty, one at a time holds it.
    async fn join(&self, duties: Vec<String>, takes_runs: bool) -> Result<()>;

    /// Gives up this host's duties and its share of new runs. The lease stays, for the runs that the host still has.
    async fn resign(&self);

    /// Sends the notices that are still queued, and gives up any lease.
    async fn leave(&self);

    fn lease(&self) -> Lease;

    /// Whether a newer release has migrated the store since this host opened it. The host has then resigned for good.
    fn is_outdated(&self) -> bool;

    /// Returns this host's number, and the sorted numbers of all hosts that lately had a lease and took runs.
    fn hosts(&self) -> (HostNumber, Arc<[HostNumber]>);

    fn holds(&self, duty: &str) -> bool;

    /// Publishes how a duty is going, for other hosts to read with [`Self::description`].
    fn describe(&self, duty: &str, text: String);

    /// Returns `None` if no host holds the duty.
    async fn description(&self, duty: &str) -> Result<Option<String>>;

    /// Queues a text for every other host. Texts arrive in order, but may be lost.
    fn send(&self, text: &str);

    /// Waits for one or more texts from another host, and returns them concatenated. An empty text means that a host
    /// has joined or left, or has migrated the store.
    async fn receive(&self) -> String;

    /// The database's time, since 1970.
    fn now(&self) -> Duration;
}
