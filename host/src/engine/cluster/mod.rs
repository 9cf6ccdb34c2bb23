//! This host's place among the hosts that share a database: its lease, its duties and its share of the due runs.
//!
//! On a store that only one host can use, that host holds every duty and gets every run.

#[cfg(test)]
pub mod fuzz;
mod notices;

use std::sync::Arc;

pub use self::notices::Notice;
use crate::model::rows::{HostNumber, RunKey};
use crate::store::{self, Lease, Peers};

/// Work that one host at a time does for all hosts.
#[derive(Clone, Copy)]
pub enum Duty<'a> {
    Chores,
    Cron,
    Retention,
    Throttles,
    /// Delivering to the relay of this name.
    Relay(&'a str),
}

impl Duty<'_> {
    /// Hosts of every release must agree on these names.
    fn name(self) -> String {
        match self {
            Self::Chores => "chores".into(),
            Self::Cron => "schedules".into(),
            Self::Retention => "retention".into(),
            Self::Throttles => "throttles".into(),
            Self::Relay(name) => format!("relay:{name}"),
        }
    }
}

pub struct Cluster {
    /// `None` if no other host can use the store.
    peers: Option<Arc<dyn Peers>>,
}

impl Cluster {
    pub fn new(peers: Option<Arc<dyn Peers>>) -> Self {
        Self { peers }
    }

    /// Whether other hosts can write to the store.
    pub fn is_shared(&self) -> bool {
        self.peers.is_some()
    }

    /// Whether another host is executing runs at present.
    pub fn has_other_hosts(&self) -> bool {
        self.peers.as_ref().is_some_and(|peers| {
            let (own, hosts) = peers.hosts();
            hosts.iter().any(|&host| host != own)
        })
    }

    /// Whether this is the number of this host.
    pub fn is_own(&self, host: HostNumber) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.hosts().0 == host)
    }

    /// Takes a lease, and offers to do these duties. With `takes_runs`, other hosts leave a share of due runs to this
    /// one.
    pub async fn join(&self, duties: &[Duty<'_>], takes_runs: bool) -> store::Result<()> {
        let Some(peers) = &self.peers else { return Ok(()) };
        peers.join(duties.iter().map(|duty| duty.name()).collect(), takes_runs).await
    }

    /// Gives up this host's duties and its share of due runs. The lease stays, for the runs that are still executing.
    pub async fn resign(&self) {
        if let Some(peers) = &self.peers {
            peers.resign().await;
        }
    }

    /// Gives up the lease.
    pub async fn leave(&self) {
        if let Some(peers) = &self.peers {
            peers.leave().await;
        }
    }

    /// A host that is alone with its store has a lease that never lapses.
    pub fn lease(&self) -> Lease {
        self.peers.as_ref().map_or(Lease::Held { lapses: 0 }, |peers| peers.lease())
    }

    /// Whether a newer release has migrated the store. This host has then given up its duties and its share of due
    /// runs, and must claim no more. Its lease stays, so that open attempts can finish.
    pub fn is_outdated(&self) -> bool {
        self.peers.as_ref().is_some_and(|peers| peers.is_outdated())
    }

    pub fn holds(&self, duty: Duty) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.holds(&duty.name()))
    }

    /// Publishes how one of this host's duties is going, for other hosts to report.
    pub fn describe(&self, duty: Duty, text: impl FnOnce() -> String) {
        if let Some(peers) = &self.peers {
            peers.describe(&duty.name(), text());
        }
    }

    /// Returns how a duty is going, if another host holds that duty.
    pub async fn description_from_holder(&self, duty: Duty<'_>) -> store::Result<Option<String>> {
        match &self.peers {
            Some(peers) if !self.holds(duty) => peers.description(&duty.name()).await,
            _ => Ok(None),
        }
    }

    /// Whether this host should claim a due run before other hosts try to.
    ///
    /// The run goes back to the host that claimed it last, which may still have its instance. If that host is gone,
    /// the run's key picks a host.
    pub fn is_preferred_for(&self, run: RunKey, last_host: HostNumber) -> bool {
        let Some(peers) = &self.peers else { return true };
        if self.is_outdated() {
            return false;
        }
        let (own, hosts) = peers.hosts();
        if hosts.contains(&last_host) {
            return last_host == own;
        }
        // The low bits of a key are the same for all runs that one host creates, so the key is hashed first.
        let hash = (run.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        hosts.is_empty() || hosts[hash % hosts.len()] == own
    }
}
