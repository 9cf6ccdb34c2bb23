//! What PostgreSQL adds for hosts that share it, in virtual time: leases that lapse, duties that move, and notices
//! that are late or lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepwell::internal::{HostNumber, Lease, Peers, Result};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::world::World;

const LEASE: Duration = Duration::from_secs(1);
const BEAT: Duration = Duration::from_millis(100);

/// The database's tables of hosts and duties, and its channel of notices.
#[derive(Default)]
pub struct Members {
    /// When each lease lapses, and whether its host takes runs.
    leases: BTreeMap<HostNumber, (Instant, bool)>,
    duties: BTreeMap<String, HostNumber>,
    /// Each text comes with the time at which it arrives.
    listeners: BTreeMap<HostNumber, mpsc::UnboundedSender<(Instant, String)>>,
    cut_off_until: BTreeMap<HostNumber, Instant>,
}

impl Members {
    pub fn has_lease(&self, host: HostNumber) -> bool {
        self.leases.contains_key(&host)
    }

    pub fn cut_off(&mut self, host: HostNumber, time: Duration) {
        self.cut_off_until.insert(host, Instant::now() + time);
    }

    /// Returns the time at which a host that is cut off reaches the database again.
    pub fn reconnects_at(&self, host: HostNumber) -> Option<Instant> {
        self.cut_off_until.get(&host).copied().filter(|&until| until > Instant::now())
    }

    fn remove(&mut self, host: HostNumber) {
        self.leases.remove(&host);
        self.duties.retain(|_, holder| *holder != host);
    }
}

/// One host's connection to the [`Members`]. As with a real one, the host knows only what its last beat has read.
pub struct Peer {
    link: Arc<Link>,
    notices: tokio::sync::Mutex<mpsc::UnboundedReceiver<(Instant, String)>>,
}

struct Link {
    world: Arc<World>,
    host: HostNumber,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Set while the host wants a lease.
    offers: Option<Vec<String>>,
    takes_runs: bool,
    duties: BTreeSet<String>,
    hosts: Arc<[HostNumber]>,
    renewed: Option<Instant>,
    lapses: u64,
}

impl Peer {
    pub fn open(world: Arc<World>, host: HostNumber) -> Self {
        let (listener, notices) = mpsc::unbounded_channel();
        world.members.lock().listeners.insert(host, listener);
        let link = Arc::new(Link { world, host, known: Mutex::default() });
        let beating = link.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                beating.beat().await;
            }
        });
        Self { link, notices: notices.into() }
    }
}

impl Link {
    async fn beat(&self) {
        let Self { world, host, .. } = self;
        world.reach_database(*host).await;
        let now = Instant::now();
        let mut known = self.known.lock();
        let mut members = world.members.lock();
        if let Some(offers) = known.offers.clone() {
            let had_lease = members.leases.insert(*host, (now + LEASE, known.takes_runs)).is_some();
            if known.renewed.replace(now).is_some() && !had_lease {
                known.lapses += 1;
                world.note("rejoined");
            }
            members.duties.retain(|duty, holder| holder != host || offers.contains(duty));
            for duty in offers {
                members.duties.entry(duty).or_insert(*host);
            }
        }
        let duties = BTreeSet::from_iter(
            members.duties.iter().filter(|(_, holder)| *holder == host).map(|(duty, _)| duty.clone()),
        );
        if !duties.is_subset(&known.duties) && !known.hosts.is_empty() {
            world.note("duty-moved");
        }
        known.duties = duties;
        known.hosts =
            members.leases.iter().filter(|(_, lease)| lease.0 >= now && lease.1).map(|(host, _)| *host).collect();
        let lapsed =
            members.leases.iter().find(|(_, lease)| lease.0 < now && known.offers.is_some()).map(|(host, _)| *host);
        drop(members);
        if let Some(lapsed) = lapsed {
            world.note("lapse");
            self.free(lapsed);
        }
    }

    fn free(&self, host: HostNumber) {
        self.world.members.lock().remove(host);
        self.world.free_runs_of(host);
        self.broadcast(None, "");
    }

    fn broadcast(&self, sender: Option<HostNumber>, text: &str) {
        let members = self.world.members.lock();
        for (&host, listener) in members.listeners.iter().filter(|(host, _)| Some(**host) != sender) {
            let is_cut_off = [self.host, host].iter().any(|&end| members.reconnects_at(end).is_some());
            if !is_cut_off && !self.world.loses_notice() {
                let _ = listener.send((Instant::now() + Duration::from_millis(self.world.draw(0..5)), text.into()));
            }
        }
    }
}

impl Known {
    fn has_lease(&self) -> bool {
        self.offers.is_some() && self.renewed.is_some_and(|renewed| renewed.elapsed() < LEASE - BEAT)
    }
}

#[async_trait::async_trait]
impl Peers for Peer {
    async fn join(&self, duties: Vec<String>, takes_runs: bool) -> Result<()> {
        *self.link.known.lock() = Known { offers: Some(duties), takes_runs, ..Known::default() };
        self.link.beat().await;
        Ok(())
    }

    async fn resign(&self) {
        {
            let mut known = self.link.known.lock();
            known.takes_runs = false;
            known.duties.clear();
            known.offers.as_mut().map(Vec::clear);
        }
        self.link.beat().await;
    }

    async fn leave(&self) {
        if self.link.known.lock().offers.take().is_some() {
            self.link.world.reach_database(self.link.host).await;
            self.link.free(self.link.host);
        }
    }

    fn lease(&self) -> Lease {
        let known = self.link.known.lock();
        if known.has_lease() { Lease::Held { lapses: known.lapses } } else { Lease::Uncertain }
    }

    fn is_outdated(&self) -> bool {
        false
    }

    fn hosts(&self) -> (HostNumber, Arc<[HostNumber]>) {
        (self.link.host, self.link.known.lock().hosts.clone())
    }

    fn holds(&self, duty: &str) -> bool {
        let known = self.link.known.lock();
        known.has_lease() && known.duties.contains(duty)
    }

    /// Only relays describe their duties, and the simulation has none.
    fn describe(&self, _duty: &str, _text: String) {}

    async fn description(&self, _duty: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn send(&self, text: &str) {
        self.link.broadcast(Some(self.link.host), text);
    }

    async fn receive(&self) -> String {
        let Some((arrival, text)) = self.notices.lock().await.recv().await else { return std::future::pending().await };
        tokio::time::sleep_until(arrival).await;
        text
    }

    fn now(&self) -> Duration {
        self.link.world.now()
    }
}
