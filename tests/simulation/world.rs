//! Everything that outlives a simulated host: the store and its faults, the time, and the server that steps call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use stepwell::internal::*;
use stepwell::{Host, Options, Status, Timestamp};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ledger::Ledger;
use super::peers::{Members, Peer};
use super::{blobs, webhooks};

/// The most calls on the store within one life.
const MOST_CALLS: u64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    /// Nothing fails or takes time, but every notice is lost.
    Calm,
    /// The seed's faults happen.
    Storm,
    /// Nothing fails. Every call on the store takes a few milliseconds, and some notices are lost.
    Load,
}

/// Each host's clock follows the world's, but stands still while that is behind a time which the host has seen.
#[derive(Clone, Copy)]
pub struct ClockReading {
    pub millis: u64,
    /// No host's clock has shown a later time.
    pub highest_millis: u64,
    pub jumps: u64,
}

pub struct World {
    pub store: Arc<Sqlite>,
    pub ledger: Mutex<Ledger>,
    pub options: Options,
    /// Whether the hosts have leases, duties and notices, as on PostgreSQL. If not, each takes the store for its own.
    pub is_shared: bool,
    pub members: Mutex<Members>,
    pub seed: u64,
    sandbox: Arc<SharedSandbox>,
    random: Mutex<ChaCha20Rng>,
    /// Each seed has its own mix, and lacks some faults altogether.
    rates: Rates,
    weather: Mutex<Weather>,
    /// The time at an instant of the current runtime.
    time: Mutex<(Duration, Instant)>,
    /// The highest time from which the clock has jumped.
    highest_millis: AtomicU64,
    jumps: AtomicU64,
    hosts: AtomicU64,
    calls: AtomicU64,
    crash: Notify,
}

struct Rates {
    failed_read: f64,
    slow_read: f64,
    failed_commit: f64,
    slow_commit: f64,
    crash: f64,
    lost_notice: f64,
    /// How much slower than a commit a read is. If it is much slower, whatever an outsider has read of a busy run is
    /// stale when it arrives.
    read_under_load: Duration,
}

impl World {
    pub fn new(seed: u64, sandbox: Arc<SharedSandbox>) -> Arc<Self> {
        let (mut random, mut options) = (ChaCha20Rng::seed_from_u64(seed), Options::new(""));
        options.max_parked = [0, 1, 8, 8][random.random_range(0..4)];
        options.max_instances = [1, 3, 8, 8][random.random_range(0..4)];
        options.retention = random.random_bool(0.3).then_some(Duration::from_secs(1));
        options.webhook_timeout = webhooks::TIMEOUT;
        if Self::is_for_load(seed) {
            // A run keeps its instance for as long as it is busy, so the others need instances of their own.
            options.max_instances = 8;
            options.retention = None;
        }
        let is_shared = random.random_bool(0.6);
        let mut rate = |most: f64| if random.random_bool(0.3) { 0.0 } else { random.random_range(0.0..most) };
        let rates = Rates {
            failed_read: rate(0.02),
            slow_read: rate(0.5),
            failed_commit: rate(0.15),
            slow_commit: rate(1.0),
            crash: rate(if is_shared { 0.01 } else { 0.03 }),
            lost_notice: rate(1.0),
            read_under_load: Duration::from_millis(random.random_range(0..10)),
        };
        Arc::new(Self {
            store: Arc::new(Sqlite::in_memory().unwrap()),
            ledger: Mutex::default(),
            options,
            is_shared,
            members: Mutex::default(),
            seed,
            sandbox,
            random: Mutex::new(random),
            rates,
            weather: Mutex::new(Weather::Calm),
            time: Mutex::new((Duration::from_secs(1_800_000_000), Instant::now())),
            highest_millis: 0.into(),
            jumps: 0.into(),
            hosts: 0.into(),
            calls: 0.into(),
            crash: Notify::new(),
        })
    }

    /// Whether a seed has a time of load, and no storms.
    pub fn is_for_load(seed: u64) -> bool {
        seed % 10 == 9
    }

    /// Whether the seed has asks, chunks, state, hooks for one use and webhooks. They take the place of other work.
    pub fn has_users(&self) -> bool {
        self.seed % 3 == 1 && !Self::is_for_load(self.seed)
    }

    pub fn draw(&self, range: Range<u64>) -> u64 {
        self.random.lock().random_range(range)
    }

    pub fn chance(&self, chance: f64) -> bool {
        self.random.lock().random_bool(chance)
    }

    /// Draws a fault, which happens only in a storm.
    pub fn in_storm(&self, chance: f64) -> bool {
        self.chance(self.rate(chance))
    }

    /// Pauses with that chance, and most often only briefly.
    pub async fn pause(&self, chance: f64, longest_ms: u64) {
        if self.chance(chance) {
            match self.draw(0..4) {
                0 => tokio::task::yield_now().await,
                1 => tokio::time::sleep(Duration::from_millis(self.draw(0..3))).await,
                _ => tokio::time::sleep(Duration::from_millis(self.draw(0..longest_ms))).await,
            }
        }
    }

    pub fn set_weather(&self, weather: Weather) {
        *self.weather.lock() = weather;
    }

    fn weather(&self) -> Weather {
        *self.weather.lock()
    }

    fn rate(&self, rate: f64) -> f64 {
        if self.weather() == Weather::Storm { rate } else { 0.0 }
    }

    pub fn loses_notice(&self) -> bool {
        self.chance(match self.weather() {
            Weather::Calm => 1.0,
            Weather::Storm => self.rates.lost_notice,
            Weather::Load => self.rates.lost_notice / 2.0,
        })
    }

    /// Waits for as long as a host's message takes to reach the database, or the reply to come back.
    pub async fn reach_database(&self, host: HostNumber) {
        let reconnects_at = self.members.lock().reconnects_at(host);
        if let Some(time) = reconnects_at {
            tokio::time::sleep_until(time).await;
        }
        if self.weather() == Weather::Load {
            tokio::time::sleep(Duration::from_millis(self.draw(1..4))).await;
        }
    }

    /// Makes the runs of a host whose lease has lapsed due, as PostgreSQL's store does: still `running`, and with a
    /// raised generation.
    pub fn free_runs_of(&self, host: HostNumber) {
        let mut ledger = self.ledger.lock();
        for (run, generation) in ledger.owned_by(host) {
            let state = Some((Status::Running, Due::At(Timestamp::default())));
            let changes = Changes { claim: true, state, ..Changes::default() };
            let expect = Expect::Present { generation, revision: None };
            let group = vec![Write::Run(RunWrite { run, expect, write_id: None, changes })];
            let results = self.store.commit(vec![group.clone()].into()).now_or_never().unwrap().unwrap();
            ledger.commit(host, &group, &results[0], self.clock_reading());
        }
    }

    pub fn now(&self) -> Duration {
        let (then, since) = *self.time.lock();
        then + since.elapsed()
    }

    pub fn clock_reading(&self) -> ClockReading {
        let millis = self.now().as_millis() as u64;
        ClockReading {
            millis,
            highest_millis: millis.max(self.highest_millis.load(Relaxed)),
            jumps: self.jumps.load(Relaxed),
        }
    }

    pub fn set_clock(&self, forward: Duration, back: Duration) {
        self.highest_millis.fetch_max(self.now().as_millis() as u64, Relaxed);
        self.jumps.fetch_add(1, Relaxed);
        let time = self.now() + forward - back;
        *self.time.lock() = (time, Instant::now());
        self.note("jump");
    }

    pub fn note(&self, what: &str) {
        self.ledger.lock().note(what, format!("at {}", self.now().as_millis()));
    }

    /// Runs until `work` is done or a crash is drawn. Either way every task is then dropped where it stands.
    pub fn life(&self, work: impl Future<Output = ()>) {
        Simulated::runtime().unwrap().block_on(async {
            self.time.lock().1 = Instant::now();
            let crash = self.crash.notified();
            tokio::select! {
                biased;
                () = crash => {}
                () = work => {}
            }
            self.note("crash");
            let now = self.now();
            self.time.lock().0 = now;
        });
        *self.members.lock() = Members::default();
        self.calls.store(0, Relaxed);
        self.reopen();
    }

    pub fn reopen(&self) {
        self.store.reopen().unwrap();
        self.ledger.lock().supersede_owners();
    }

    /// A loop that never waits would keep virtual time from moving.
    async fn count_call(&self) {
        if self.calls.fetch_add(1, Relaxed) > MOST_CALLS {
            self.ledger.lock().violate(8, "the host is in a loop");
            self.crash.notify_waiters();
            std::future::pending().await
        }
    }

    async fn maybe_crash(&self) {
        if self.in_storm(self.rates.crash) {
            self.crash.notify_waiters();
            std::future::pending().await
        }
    }

    /// The number of the host that was started last.
    pub fn last_host(&self) -> HostNumber {
        self.hosts.load(Relaxed)
    }

    pub async fn host(self: &Arc<Self>, execute: bool) -> Host {
        let (world, mut options) = (self.clone(), self.options.clone());
        options.execute = execute;
        let host = self.hosts.fetch_add(1, Relaxed) + 1;
        let peer = self.is_shared.then(|| Arc::new(Peer::open(self.clone(), host)));
        let hook = Arc::new(Faults { world: self.clone(), host, peer });
        let store = Arc::new(Intercepted { store: self.store.clone(), hook });
        let environment = Arc::new(Simulated {
            sandbox: self.sandbox.clone(),
            network: self.clone(),
            clock: Arc::new(SystemClock::reading(move || world.now())),
            seed: self.seed ^ host << 48,
            poll_period: Duration::from_secs(1),
            lost_attempts: LostAttempts::Count,
            run_ids: 0.into(),
        });
        // Opening reads the store, which may fail.
        loop {
            if let Ok(host) = Host::assemble(options.clone(), store.clone(), environment.clone()).await {
                return host;
            }
        }
    }
}

struct Faults {
    world: Arc<World>,
    host: HostNumber,
    peer: Option<Arc<Peer>>,
}

impl Faults {
    fn fail(&self, rate: f64, what: &str) -> Result<()> {
        if !self.world.in_storm(rate) {
            return Ok(());
        }
        self.world.note(what);
        Err(StoreError::Passing(what.into()))
    }
}

#[async_trait::async_trait]
impl Interceptor for Faults {
    /// Until its sync is over a commit is not there, so a crash before that loses it.
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        let (world, Rates { failed_commit, slow_commit, .. }) = (&self.world, &self.world.rates);
        world.count_call().await;
        world.reach_database(self.host).await;
        world.pause(world.rate(*slow_commit), 60).await;
        world.pause(world.rate(slow_commit / 50.0), 2000).await;
        world.maybe_crash().await;
        self.fail(*failed_commit, "lost-commit")?;
        let mut states = groups.iter().flatten().filter_map(|write| write.as_run()?.changes.state);
        if world.is_shared && states.any(|(_, due)| due == Due::Owned) && !world.members.lock().has_lease(self.host) {
            return Err(StoreError::Passing("the lease has lapsed".into()));
        }
        let results = store.commit(groups.clone()).await.inspect_err(|error| world.ledger.lock().violate(2, error))?;
        groups
            .iter()
            .zip(&results)
            .for_each(|(group, result)| world.ledger.lock().commit(self.host, group, result, world.clock_reading()));
        blobs::are_on_disk(world);
        world.maybe_crash().await;
        world.pause(world.rate(*slow_commit), 20).await;
        world.reach_database(self.host).await;
        self.fail(*failed_commit, "unknown-commit").map(|()| results)
    }

    async fn around(&self, call: &'static str) -> Result<()> {
        self.world.count_call().await;
        if call == "write_blob" {
            self.world.maybe_crash().await;
        }
        self.world.reach_database(self.host).await;
        if self.world.weather() == Weather::Load {
            tokio::time::sleep(self.world.rates.read_under_load).await;
        }
        self.world.pause(self.world.rate(self.world.rates.slow_read), 6).await;
        self.fail(self.world.rates.failed_read, "failed-read")
    }

    fn peers(&self, _: &dyn Store) -> Option<Arc<dyn Peers>> {
        self.peer.clone().map(|peer| peer as _)
    }
}

#[async_trait::async_trait]
impl SimulatedNetwork for World {
    async fn answer(
        &self,
        StepRequest { run, attempts, checked }: StepRequest<'_>,
    ) -> std::result::Result<http::Response<Bytes>, String> {
        let request = checked.request;
        let key = request.headers()["idempotency-key"].to_str().unwrap();
        let operation = key.rsplit('-').next().unwrap().parse().unwrap();
        let attempt = attempts.iter().find(|&&(step, _)| step == operation).map(|&(_, number)| number);
        let body = serde_json::from_slice(request.body()).unwrap();
        self.ledger.lock().request(run, (operation, key), attempt, body, self.now().as_millis() as u64);
        self.maybe_crash().await;
        self.pause(0.7, 150).await;
        let status = match self.draw(0..10) {
            0 => return Err("the connection broke".into()),
            1 => 500,
            _ => 200,
        };
        Ok(http::Response::builder().status(status).body(self.draw(0..1000).to_string().into()).unwrap())
    }
}
