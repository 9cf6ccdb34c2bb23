//! Everything that outlives a simulated host: the store and its faults, the time, and the server that steps call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use stepwell::internal::*;
use stepwell::{Host, Options};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ledger::Ledger;

const MOST_CALLS: u64 = 30_000;

pub struct World {
    pub store: Arc<Sqlite>,
    pub ledger: Mutex<Ledger>,
    pub options: Options,
    seed: u64,
    sandbox: Arc<SharedSandbox>,
    random: Mutex<ChaCha20Rng>,
    /// Each seed has its own mix, and lacks some faults altogether.
    rates: Rates,
    is_faulty: AtomicBool,
    /// The time at an instant of the current runtime.
    time: Mutex<(Duration, Instant)>,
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
}

impl World {
    pub fn new(seed: u64, sandbox: Arc<SharedSandbox>) -> Arc<Self> {
        let (mut random, mut options) = (ChaCha20Rng::seed_from_u64(seed), Options::new(""));
        options.max_parked = [0, 1, 8, 8][random.random_range(0..4)];
        options.max_instances = [1, 3, 8, 8][random.random_range(0..4)];
        options.retention = random.random_bool(0.3).then_some(Duration::from_secs(1));
        let mut rate = |most: f64| if random.random_bool(0.3) { 0.0 } else { random.random_range(0.0..most) };
        let rates = Rates {
            failed_read: rate(0.02),
            slow_read: rate(0.5),
            failed_commit: rate(0.15),
            slow_commit: rate(1.0),
            crash: rate(0.03),
        };
        Arc::new(Self {
            store: Arc::new(Sqlite::in_memory().unwrap()),
            ledger: Mutex::default(),
            options,
            seed,
            sandbox,
            random: Mutex::new(random),
            rates,
            is_faulty: false.into(),
            time: Mutex::new((Duration::from_secs(1_800_000_000), Instant::now())),
            hosts: 0.into(),
            calls: 0.into(),
            crash: Notify::new(),
        })
    }

    pub fn draw(&self, range: Range<u64>) -> u64 {
        self.random.lock().random_range(range)
    }

    pub fn chance(&self, chance: f64) -> bool {
        self.random.lock().random_bool(chance)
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

    pub fn set_faulty(&self, is_faulty: bool) {
        self.is_faulty.store(is_faulty, Relaxed);
    }

    fn rate(&self, rate: f64) -> f64 {
        if self.is_faulty.load(Relaxed) { rate } else { 0.0 }
    }

    fn now(&self) -> Duration {
        let (then, since) = *self.time.lock();
        then + since.elapsed()
    }

    pub fn set_clock(&self, forward: Duration, back: Duration) {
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
        if self.chance(self.rate(self.rates.crash)) {
            self.crash.notify_waiters();
            std::future::pending().await
        }
    }

    pub async fn host(self: &Arc<Self>, execute: bool) -> Host {
        let (world, mut options) = (self.clone(), self.options.clone());
        options.execute = execute;
        let host = self.hosts.fetch_add(1, Relaxed);
        let hook = Arc::new(Faults { world: self.clone(), host });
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
    host: u64,
}

impl Faults {
    fn fail(&self, rate: f64, what: &str) -> Result<()> {
        if !self.world.chance(self.world.rate(rate)) {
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
        world.pause(world.rate(*slow_commit), 60).await;
        world.pause(world.rate(slow_commit / 50.0), 2000).await;
        world.maybe_crash().await;
        self.fail(*failed_commit, "lost-commit")?;
        let results = store.commit(groups.clone()).await.inspect_err(|error| world.ledger.lock().violate(2, error))?;
        groups.iter().zip(&results).for_each(|(group, result)| world.ledger.lock().commit(self.host, group, result));
        world.maybe_crash().await;
        world.pause(world.rate(*slow_commit), 20).await;
        self.fail(*failed_commit, "unknown-commit").map(|()| results)
    }

    async fn around(&self, _call: &'static str) -> Result<()> {
        self.world.count_call().await;
        self.world.pause(self.world.rate(self.world.rates.slow_read), 6).await;
        self.fail(self.world.rates.failed_read, "failed-read")
    }
}

#[async_trait::async_trait]
impl SimulatedNetwork for World {
    async fn answer(
        &self,
        StepRequest { run, checked, .. }: StepRequest<'_>,
    ) -> std::result::Result<http::Response<Bytes>, String> {
        let request = checked.request;
        let key = request.headers()["idempotency-key"].to_str().unwrap();
        let operation = key.rsplit('-').next().unwrap().parse().unwrap();
        self.ledger.lock().request(run, operation, serde_json::from_slice(request.body()).unwrap());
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
