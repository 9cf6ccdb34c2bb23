//! One execution of a test: a store in memory, and the simulated hosts that use it before and after a crash.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::runtime::Runtime;
use tokio::time::Instant;

use super::crash::CrashInjector;
use super::library::{Handler, INSTANCES};
use super::outside::Outside;
use super::worker::ScriptedWorker;
use crate::engine::environment::{Environment, SharedSandbox, Simulated, SystemClock};
use crate::engine::{Host, Options};
use crate::journal::machine::LostAttempts;
use crate::model::error::{Code, Error};
use crate::model::time::Timestamp;
use crate::store::sqlite::Sqlite;
use crate::store::{CatalogStore, Intercepted};

/// The id of the run that a test starts.
pub const RUN: &str = "test";
/// 2030-01-01T00:00:00Z.
pub const START: Timestamp = Timestamp::from_millis(1_893_456_000_000);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a test waits for a run to end, unless it says otherwise.
pub const PATIENCE_DAYS: u32 = 400;
/// Time moves only while the host is idle, so a sleep of any length lasts until then.
pub const TICK: Duration = Duration::from_millis(1);

/// What each host of a stage runs.
#[derive(Clone)]
pub struct Cast {
    pub sandbox: Arc<SharedSandbox>,
    /// The handlers to deploy. The first is the one under test.
    pub handlers: Vec<Handler>,
    /// Every random number follows from it.
    pub seed: u64,
}

/// After how many entries the host crashes, if it does, and after how many the execution is given up.
#[derive(Clone, Copy)]
pub struct Fate {
    pub crash_at: Option<usize>,
    pub most: usize,
}

pub struct Stage {
    cast: Cast,
    store: Arc<Sqlite>,
    outside: Arc<dyn Outside>,
    worker: Arc<ScriptedWorker>,
    pub record: Arc<CrashInjector>,
    fate: Fate,
    /// When the next host starts.
    resumes_at: Timestamp,
    life: Option<Life>,
}

/// One host, from its start to its crash. It stands still unless its runtime is being driven.
struct Life {
    live: Live,
    work: LocalBoxFuture<'static, anyhow::Result<Infallible>>,
    runtime: Runtime,
}

/// The host that is up.
pub struct Live {
    pub host: Host,
    pub environment: Arc<Simulated>,
    pub record: Arc<CrashInjector>,
}

/// What became of a request to a webhook handler.
pub enum Called {
    Answered {
        result: Result<http::Response<Vec<u8>>, Error>,
        was_resent: bool,
    },
    /// A crash came after the request's run was stored. That run, which has this id, goes on.
    CutOff(String),
}

impl Stage {
    pub fn new(cast: Cast, store: Arc<Sqlite>, outside: Arc<dyn Outside>, fate: Fate) -> Self {
        let worker = Arc::new(ScriptedWorker::new(outside.clone()));
        let record = Arc::new(CrashInjector::new(outside.clone(), worker.clone(), fate.crash_at.unwrap_or(fate.most)));
        Self { cast, store, outside, worker, record, fate, resumes_at: START, life: None }
    }

    /// Drives the host until `act` returns. After a crash it starts another host and calls `act` again, so nothing that
    /// `act` repeats may have a second effect. It returns `None` if the execution has reached its limit of entries.
    pub fn perform<T>(&mut self, act: impl AsyncFn(&Live) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        loop {
            let Life { live, work, runtime } = match &mut self.life {
                Some(life) => life,
                None => self.life.insert(self.start_host()?),
            };
            let done = runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = live.record.crashed.notified() => None,
                    failed = work => Some(failed.map(|never| match never {})),
                    done = act(live) => Some(done),
                }
            });
            if let Some(done) = done {
                return done.map(Some);
            }
            self.end_life();
            self.store.reopen()?;
            if self.fate.crash_at.take().is_none() {
                return Ok(None);
            }
            *self.record.limit.lock() = self.fate.most;
        }
    }

    /// The time that the host's clock shows.
    pub fn now(&self) -> Timestamp {
        self.life.as_ref().map_or(self.resumes_at, |life| {
            let _context = life.runtime.enter();
            life.live.environment.now()
        })
    }

    fn end_life(&mut self) {
        self.resumes_at = self.now();
        let Some(Life { live, work, runtime }) = self.life.take() else { return };
        let context = runtime.enter();
        self.outside.note_crash();
        self.worker.note_crash();
        drop((live, work));
        drop(context);
    }

    fn start_host(&self) -> anyhow::Result<Life> {
        let (outside, worker) = (self.outside.clone(), self.worker.clone());
        let on_idle = move || {
            if !worker.note_idle() {
                outside.note_idle();
            }
        };
        let runtime = Simulated::runtime_builder().on_thread_park(on_idle).build()?;
        let live = runtime.block_on(self.assemble())?;
        self.outside.note_host(&live.host);
        let (worker, host, clock) = (self.worker.clone(), live.host.clone(), live.environment.clock.clone());
        Ok(Life { live, work: async move { worker.work(&host, &*clock).await }.boxed_local(), runtime })
    }

    async fn assemble(&self) -> anyhow::Result<Live> {
        let (since, from) = (Instant::now(), Duration::from_millis(self.resumes_at.millis()));
        let environment = Arc::new(Simulated {
            sandbox: self.cast.sandbox.clone(),
            network: self.outside.clone(),
            clock: Arc::new(SystemClock::reading(move || from + since.elapsed())),
            seed: self.cast.seed,
            // No notice is lost here, and a test lasts for months, so frequent polls would only cost time.
            poll_period: 30 * DAY,
            // A rerun with a crash must end as the first execution did, so the crash must not use up an attempt.
            lost_attempts: LostAttempts::Repeat,
            run_ids: 0.into(),
        });
        let store = Intercepted { store: self.store.clone(), hook: self.record.clone() };
        for Handler { component, .. } in &self.cast.handlers {
            store.put_component("default", &component.digest, component.bytes.clone()).await?;
        }
        let options = Options { max_instances: INSTANCES, ..Options::new("") };
        let host = Host::assemble(options, Arc::new(store), environment.clone()).await?;
        for Handler { name, deployment, .. } in &self.cast.handlers {
            host.deploy(name, deployment.clone()).await?;
        }
        Ok(Live { host, environment, record: self.record.clone() })
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.end_life();
    }
}

impl Live {
    /// Sends a test's request of that number, unless an earlier host has stored its run.
    pub async fn call_webhook(
        &self,
        number: usize,
        handler: &str,
        request: http::Request<Vec<u8>>,
    ) -> anyhow::Result<Called> {
        let Self { host, environment, record } = self;
        let earlier = record.webhook_runs.lock().get(&number).cloned();
        if let Some(id) = &earlier {
            match host.get_run(id, Duration::ZERO).await {
                Err(Error { code: Code::RunNotFound, .. }) => {}
                stored => return Ok(Called::CutOff(stored?.id)),
            }
        }
        let version = host.find_webhook(handler).await?;
        // The id follows from the time and this counter, which must not depend on when the host started.
        environment.run_ids.store(number as u64, Relaxed);
        record.webhook_runs.lock().insert(number, environment.new_run_id());
        environment.run_ids.store(number as u64, Relaxed);
        let (head, body) = request.into_parts();
        let result = host.call_webhook(&version, http::Request::from_parts(head, &body[..])).await;
        Ok(Called::Answered { result, was_resent: earlier.is_some() })
    }
}
