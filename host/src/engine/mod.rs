//! Joins the journal, the store and the sandbox. [`Host`] is its face.

mod birth;
mod chores;
pub mod clock;
mod committer;
mod complaints;
mod control;
mod driver;
pub mod export;
mod fork;
mod handlers;
mod hooks;
mod ids;
mod inbox;
mod mailbox;
mod options;
mod outbox;
mod paging;
mod patience;
mod peers;
mod programs;
pub mod proof;
mod reader;
mod registry;
pub mod rehearsal;
pub mod relay;
mod residents;
mod retention;
mod runs;
mod scheduler;
mod schedules;
mod secrets;
mod session;
mod sight;
mod steps;
mod tokens;
pub mod types;
mod upgrade;
mod upkeep;
mod vault;
mod views;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::clock::{Clock, SystemClock};
use self::committer::Committer;
use self::handlers::Catalog;
use self::mailbox::Desk;
pub use self::options::{OpenError, Options};
use self::programs::Programs;
use self::registry::Registry;
use self::rehearsal::Rehearsal;
use self::relay::Courier;
use self::residents::Residents;
use self::runs::Watchers;
use self::scheduler::Scheduler;
use self::sight::Sight;
pub use self::vault::SecretKey;
use self::vault::Vault;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::origin::http_url;
use crate::model::time::Timestamp;
use crate::sandbox::Sandbox;
use crate::store::postgres::Postgres;
use crate::store::sqlite::{self, Sqlite};
use crate::store::{Peers, Store};

/// Each holds its component in memory.
const EXPORTS: usize = 2;
/// The longest that a lost notification, or a jump of the clock, can delay any work.
const POLL: Duration = Duration::from_secs(1);

/// A running Stepwell, seen from one namespace. Clones share it.
#[derive(Clone)]
pub struct Host {
    engine: Arc<Engine>,
    namespace: Arc<str>,
    /// The name of the token that is acting, for the journal.
    caller: Option<String>,
}

pub struct Engine {
    store: Arc<dyn Store>,
    peers: Option<Arc<dyn Peers>>,
    clock: Arc<dyn Clock>,
    sandbox: Arc<Sandbox>,
    committer: Committer,
    committing: Mutex<Option<JoinHandle<()>>>,
    catalog: Catalog,
    programs: Arc<Programs>,
    /// Places in the sandbox that are kept for upgrades, so that parked runs cannot starve those.
    proofs: Semaphore,
    exports: Arc<Semaphore>,
    vault: Vault,
    residents: Residents,
    scheduler: Scheduler,
    desks: Registry<Desk>,
    watchers: Registry<Watchers>,
    sight: Arc<Sight>,
    couriers: Vec<Arc<Courier>>,
    public_url: String,
    schedules_changed: Notify,
    last_key: AtomicU64,
    key_mark: OnceLock<u16>,
    executes: bool,
    opened_at: Timestamp,
    /// Held by the one suspect that may execute.
    probation: Arc<tokio::sync::Mutex<()>>,
    has_tokens: AtomicBool,
    poll: Duration,
    rehearsal: Option<Rehearsal>,
    stop: CancellationToken,
    tasks: TaskTracker,
    /// The tasks that one host does for all, which it hands over without waiting for its attempts.
    duties: TaskTracker,
    /// Those that keep in touch with other hosts until the last attempt is over, which `stopped` says.
    lookouts: TaskTracker,
    stopped: CancellationToken,
}

impl Host {
    /// Opens the data folder, and goes on with the runs that are in it. Needs a tokio runtime.
    pub async fn open(options: Options) -> Result<Self, OpenError> {
        let store: Arc<dyn Store> = match &options.database {
            Some(_) if !(1..=60 * 60).contains(&options.lease.as_secs()) => {
                return Err(OpenError::Setup("give `lease` a time from 1s to 1h".into()));
            }
            Some(database) => Arc::new(Postgres::open(database, options.lease).await?),
            None => Arc::new(Sqlite::open(&options.data)?),
        };
        sqlite::make_folder(&options.data)?;
        let clock = store.peers().map_or_else(SystemClock::default, |peers| SystemClock::reading(move || peers.now()));
        Self::assemble(options, store, Arc::new(clock), None).await
    }

    #[doc(hidden)]
    pub async fn assemble(
        options: Options,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        rehearsal: Option<Rehearsal>,
    ) -> Result<Self, OpenError> {
        let setup = |error: &dyn std::fmt::Display| OpenError::Setup(format!("{error:#}"));
        if !(1..=10_000).contains(&options.max_instances) {
            return Err(setup(&"give `max_instances` a value from 1 to 10000"));
        }
        if options.retention.is_some_and(|period| period < Duration::from_secs(1)) {
            return Err(setup(&"give `retention` a second or more, such as 30d, or leave it out to keep everything"));
        }
        let couriers = Courier::of_each(options.relays).map_err(|error| setup(&error))?;
        let sight =
            Arc::new(Sight::new(options.otlp_endpoint.as_deref(), store.peers()).map_err(|error| setup(&error))?);
        let public_url = http_url("public_url", &options.public_url).map_err(|error| setup(&error))?;
        let instances = if options.execute { options.max_instances } else { 1 };
        let (sandbox, programs) = match &rehearsal {
            Some(Rehearsal { stage, .. }) => (stage.sandbox.clone(), stage.programs.clone()),
            None => {
                let sandbox =
                    Sandbox::new(instances + upgrade::PROOFS, options.data.join("cache"), options.ca_file.as_deref());
                (Arc::new(sandbox.map_err(|error| setup(&error))?), Arc::default())
            }
        };
        let has_tokens = store.has_tokens().await.map_err(|error| setup(&error))?;
        let last_key = store.last_run_key().await.map_err(|error| setup(&error))?;
        let (committer, committing) = Committer::new(store.clone(), sight.clone());
        let engine = Arc::new(Engine {
            peers: store.peers(),
            store,
            opened_at: clock.now(),
            clock,
            sandbox,
            committer,
            committing: Mutex::new(Some(tokio::spawn(committing))),
            catalog: Catalog::default(),
            programs,
            proofs: Semaphore::new(upgrade::PROOFS as usize),
            exports: Arc::new(Semaphore::new(EXPORTS)),
            vault: Vault::new(options.secret_key),
            residents: Residents::new(instances as usize, options.max_parked as usize),
            scheduler: Scheduler::default(),
            desks: Registry::default(),
            watchers: Registry::default(),
            sight,
            couriers,
            public_url: public_url.as_str().trim_end_matches('/').into(),
            schedules_changed: Notify::new(),
            last_key: last_key.into(),
            key_mark: OnceLock::new(),
            executes: options.execute,
            probation: Arc::default(),
            has_tokens: has_tokens.into(),
            poll: rehearsal.as_ref().map_or(POLL, |rehearsal| rehearsal.poll),
            rehearsal,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            duties: TaskTracker::new(),
            lookouts: TaskTracker::new(),
            stopped: CancellationToken::new(),
        });
        let host = engine.host("default");
        match engine.begin(options.retention, !options.is_brief).await {
            Ok(()) => Ok(host),
            Err(error) => {
                host.stop().await;
                Err(setup(&error))
            }
        }
    }

    /// The same host, seen from another namespace.
    pub fn namespace(&self, name: &str) -> Result<Self, Error> {
        check_name("the namespace", name)?;
        Ok(Self { caller: self.caller.clone(), ..self.engine.host(name) })
    }

    /// Fails while runs are held up by the store, and once the host is stopping.
    pub fn health(&self) -> Result<(), Error> {
        if self.engine.stop.is_cancelled() {
            return Err(Error::new(Code::Unavailable, "the host is stopping; use another, or wait for its restart"));
        }
        if self.engine.executes
            && self.engine.peers.as_ref().is_some_and(|peers| peers.lease() == crate::store::Lease::Uncertain)
        {
            return Err(Error::new(Code::Unavailable, "the host cannot renew its lease; check the database"));
        }
        self.engine.committer.failure().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Stops executing runs. Open attempts finish first, and every run goes on at the next start.
    ///
    /// The data folder is free once this has returned and every clone is dropped.
    pub async fn stop(&self) {
        let engine = &self.engine;
        engine.stop.cancel();
        for tracker in [&engine.tasks, &engine.duties, &engine.lookouts] {
            tracker.close();
        }
        let resign = async {
            engine.duties.wait().await;
            if let Some(peers) = &engine.peers {
                peers.resign().await;
            }
        };
        tokio::join!(resign, engine.tasks.wait());
        // A duty's last round may have started a task.
        engine.tasks.wait().await;
        engine.stopped.cancel();
        engine.lookouts.wait().await;
        if let Some(peers) = &engine.peers {
            peers.leave().await;
        }
    }

    /// It is cancelled once the host has stopped, with its last attempt over.
    pub(crate) fn stopped(&self) -> CancellationToken {
        self.engine.stopped.child_token()
    }

    /// Whether another host on the same database executes runs.
    pub(crate) fn has_company(&self) -> bool {
        self.engine
            .peers
            .as_ref()
            .map(|peers| peers.hosts())
            .is_some_and(|(own, hosts)| hosts.iter().any(|&host| host != own))
    }

    /// Like [`Self::stop`], and then lets go of the data folder, if this is the last clone.
    pub async fn close(self) {
        self.stop().await;
        let committing = Arc::into_inner(self.engine).and_then(|engine| engine.committing.lock().take());
        if let Some(committing) = committing {
            let _ = committing.await;
        }
    }
}

impl Engine {
    async fn begin(self: &Arc<Self>, retention: Option<Duration>, takes_runs: bool) -> Result<(), Error> {
        if let Some(peers) = self.peers.clone() {
            let own = [peers::CHORES, peers::SCHEDULES].into_iter().chain(retention.map(|_| peers::RETENTION));
            let duties = own.map(String::from).chain(self.couriers.iter().map(|courier| Courier::duty(courier.name())));
            if self.executes {
                peers.join(duties.collect(), takes_runs).await?;
            }
            self.lookouts.spawn(self.clone().listen(peers));
            self.lookouts.spawn(self.clone().poll_for_peers());
        }
        if self.executes {
            self.start_relays().await?;
            self.tasks.spawn(self.clone().export_spans());
            self.tasks.spawn(self.clone().schedule());
            self.duties.spawn(self.clone().do_chores());
            self.duties.spawn(self.clone().keep_schedules());
            if let Some(period) = retention {
                self.duties.spawn(self.clone().retain(period));
            }
            if self.rehearsal.is_none() {
                self.tasks.spawn(self.clone().unload_programs());
            }
        }
        Ok(())
    }

    fn host(self: &Arc<Self>, namespace: &str) -> Host {
        Host { engine: self.clone(), namespace: namespace.into(), caller: None }
    }

    fn is_executing(&self) -> bool {
        self.executes && !self.stop.is_cancelled()
    }
}
