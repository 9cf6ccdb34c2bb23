//! A host in the test's own process, with a clock and a store that the test controls.

use std::ops::Deref;
use std::sync::Arc;

use stepwell::internal::{
    Auth, Changes, Chore, Expect, Intercepted, RunRow, RunWrite, Segment, Sqlite, Store, System, Write, router,
};
use stepwell::{Database, Host, Options, Relay};

use super::clock::ManualClock;
use super::store::Hooks;
use super::*;

#[derive(Clone)]
pub struct Setup {
    pub language: &'static str,
    pub max_parked: u32,
    pub max_instances: u32,
    pub execute: bool,
    pub relays: Vec<Relay>,
    pub otlp_endpoint: Option<String>,
    pub retention: Option<Duration>,
    /// By default the host polls as often as a real one.
    pub poll_period: Option<Duration>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            language: "rust",
            max_parked: 100,
            max_instances: 16,
            execute: true,
            relays: Vec::new(),
            otlp_endpoint: None,
            retention: None,
            poll_period: None,
        }
    }
}

pub struct Inside {
    api: Api,
    pub host: Host,
    pub setup: Setup,
    pub clock: Arc<ManualClock>,
    pub store: Arc<Hooks>,
    pub stored: Arc<dyn Store>,
    place: Place,
    pub folder: Arc<Folder>,
}

#[derive(Clone)]
enum Place {
    Folder(Arc<Sqlite>),
    Database(String),
}

impl Deref for Inside {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Inside {
    /// Starts a host on the store of the running case, and deploys the probe.
    pub async fn new(setup: Setup) -> Self {
        Self::on(StoreKind::current(), setup).await
    }

    /// For a test that is about SQLite alone, or that needs no particular store. The test says why in a comment.
    pub async fn on_sqlite(setup: Setup) -> Self {
        Self::on(StoreKind::Sqlite, setup).await
    }

    async fn on(store: StoreKind, setup: Setup) -> Self {
        let folder = Arc::new(Folder::new());
        let place = match store {
            StoreKind::Postgres | StoreKind::Redis => Place::Database(cases::database_for_case().await),
            StoreKind::Sqlite => Place::Folder(Arc::new(Sqlite::open(&folder.data()).unwrap())),
        };
        let host = Self::assemble(setup, Arc::new(ManualClock::new()), place, folder).await;
        host.deploy_probe(json!({})).await;
        host
    }

    pub async fn rust() -> Self {
        Self::new(Setup::default()).await
    }

    pub async fn deploy_probe(&self, settings: Value) -> Value {
        self.deploy("probe", &format!("probe-{}", self.setup.language), settings).await
    }

    /// Deploys a probe that does `ops` when its input is `null`.
    pub async fn change_to(&self, ops: Value) {
        self.deploy_ops(self.setup.language, ops).await;
    }

    /// Starts a run on a new version that does `ops`, and waits until that operation is open.
    pub async fn parked_on(&self, ops: Value, operation: u64) -> String {
        self.change_to(ops).await;
        let id = self.start(Value::Null).await;
        self.parked(&id, operation).await;
        id
    }

    /// Starts a run of `quirks`, the handler whose cases exercise the pitfalls of its language.
    pub async fn quirk(&self, case: &str, mut settings: Value) -> String {
        settings["config"]["case"] = case.into();
        self.deploy("quirks", &format!("quirks-{}", self.setup.language), settings).await;
        self.start_handler("quirks", case.into()).await
    }

    /// Like `quirk`, in edition 2. TypeScript has a second build for that, since its build settles part of an edition.
    pub async fn quirk_of_edition_2(&self, case: &str) -> String {
        let build = if self.setup.language == "typescript" { "quirks-2" } else { "quirks" };
        self.deploy("quirks", &format!("{build}-{}", self.setup.language), json!({"edition": 2})).await;
        self.start_handler("quirks", case.into()).await
    }

    /// Starts another host on the same store. Neither host is notified of the other's writes.
    pub async fn beside(&self, execute: bool) -> Self {
        self.beside_as(Setup { execute, ..self.setup.clone() }).await
    }

    /// Starts a host that executes nothing, with a clock that is `millis` ahead. Its writes are not yet due on this
    /// host.
    pub async fn ahead(&self, millis: u64) -> Self {
        let (setup, clock) = (Setup { execute: false, ..self.setup.clone() }, ManualClock::new());
        clock.advance(self.clock.millis() - clock.millis() + millis);
        Self::assemble(setup, Arc::new(clock), self.place.clone(), self.folder.clone()).await
    }

    pub async fn beside_as(&self, setup: Setup) -> Self {
        Self::assemble(setup, self.clock.clone(), self.place.clone(), self.folder.clone()).await
    }

    /// Moves the clock on, a second at a time, until `outcome` is ready. One jump may not time an attempt out: a test can
    /// see an entry before its owner hears of the commit, and time that passes in a commit uses no timeout.
    pub async fn as_time_passes<T>(&self, outcome: impl Future<Output = T>) -> T {
        let time_passes = until("the time is up", async || {
            self.clock.advance(1000);
            None
        });
        tokio::select! { value = outcome => value, never = time_passes => never }
    }

    /// Appends an entry to a run's journal unchecked, such as one that only a later release would write.
    pub async fn append_raw(&self, id: &str, entry: Value) {
        let row = self.row(id).await;
        let segments = vec![Segment { entries: 1, bytes: json!([entry]).to_string().into() }];
        let expect = Expect::Present { generation: row.generation, revision: None };
        let write = Write::Run(RunWrite {
            run: row.key,
            expect,
            write_id: None,
            changes: Changes { segments, ..Changes::default() },
        });
        self.stored.commit(Arc::new(vec![vec![write]])).await.unwrap();
    }

    /// Sends an event from another host, so that the event is committed before, and apart from, the run's response.
    pub async fn send_ahead(&self, id: &str, event_type: &str, payload: impl Into<Value>) {
        self.beside(false).await.send(id, event_type, payload).await;
    }

    /// Runs a query on any store, and returns its first column, which must hold integers.
    pub async fn numbers(&self, sql: &str) -> Vec<i64> {
        match &self.place {
            Place::Folder(_) => self
                .folder
                .database()
                .prepare(sql)
                .unwrap()
                .query_map([], |row| row.get(0))
                .unwrap()
                .flatten()
                .collect(),
            Place::Database(url) => query(url, sql).await.iter().map(|number| number.parse().unwrap()).collect(),
        }
    }

    /// Changes the database behind the host's back.
    pub async fn tamper(&self, sql: &str) {
        match &self.place {
            Place::Folder(_) => self.folder.database().execute_batch(sql).unwrap(),
            Place::Database(url) => drop(query(url, sql).await),
        }
    }

    /// Checks every run's indexes against its journal.
    pub async fn is_consistent(&self) {
        assert_eq!(self.get("/v1/verify?limit=1000").await.expect(200)["faults"], json!([]));
    }

    pub async fn chores(&self) -> Vec<Chore> {
        self.stored.chores(0, 10).await.unwrap()
    }

    pub async fn row(&self, id: &str) -> RunRow {
        self.stored.find_run("default", id).await.unwrap().unwrap()
    }

    async fn assemble(setup: Setup, clock: Arc<ManualClock>, place: Place, folder: Arc<Folder>) -> Self {
        let stored: Arc<dyn Store> = match &place {
            Place::Folder(sqlite) => sqlite.clone(),
            Place::Database(url) => {
                let deaf = Proxy::before(url).await;
                deaf.faults.lock().drops_notifications = true;
                Database::new(deaf.url).allow_unsafe_redis(true).open(Duration::from_secs(10)).await.unwrap()
            }
        };
        let store = Arc::<Hooks>::default();
        let mut options = Options::new(folder.data());
        (options.max_parked, options.max_instances, options.execute) =
            (setup.max_parked, setup.max_instances, setup.execute);
        (options.relays, options.otlp_endpoint) = (setup.relays.clone(), setup.otlp_endpoint.clone());
        options.retention = setup.retention;
        let mut environment = System::new(&options, clock.clone()).unwrap();
        if let Some(period) = setup.poll_period {
            environment = environment.with_poll_period(period);
        }
        let intercepted = Arc::new(Intercepted { store: stored.clone(), hook: store.clone() });
        let host = Host::assemble(options, intercepted, Arc::new(environment)).await.unwrap();
        Self { api: Api::of(router(host.clone(), Auth::default())), host, setup, clock, store, stored, place, folder }
    }
}
