//! Builds the engine's parts, gives each the parts that it needs, and starts their background tasks.

use std::sync::Arc;

use crate::engine::blobs::Blobs;
use crate::engine::catalog::Catalog;
use crate::engine::chores::Chores;
use crate::engine::cluster::{Cluster, Duty};
use crate::engine::commands::{self, Commands};
use crate::engine::cron::Cron;
use crate::engine::environment::Environment;
use crate::engine::execution::{self, Executor};
use crate::engine::maintenance::Maintenance;
use crate::engine::notice_router::NoticeRouter;
use crate::engine::options::{OpenError, Options};
use crate::engine::prepare::Preparer;
use crate::engine::progress::Progress;
use crate::engine::queries::Queries;
use crate::engine::queues::{self, Queues};
use crate::engine::relay::{self, Relays};
use crate::engine::replay::{self, Replayer};
use crate::engine::signals::Signals;
use crate::engine::storage::{Committed, Storage};
use crate::engine::tasks::{Loop, Tasks};
use crate::engine::telemetry::Telemetry;
use crate::engine::throttles::Throttles;
use crate::engine::webhooks::{self, Webhooks};
use crate::model::error::Error;
use crate::store::Store;

/// The parts of a host. Only `Host` uses this struct: no part can reach another part through it.
pub struct Engine {
    pub options: Options,
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
    pub telemetry: Arc<Telemetry>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub blobs: Arc<Blobs>,
    pub executor: Arc<Executor>,
    pub queries: Arc<Queries>,
    pub commands: Arc<Commands>,
    pub webhooks: Webhooks,
    pub queues: Arc<Queues>,
    pub throttles: Arc<Throttles>,
    pub replayer: Replayer,
    pub chores: Arc<Chores>,
    pub progress: Arc<Progress>,
    pub cron: Arc<Cron>,
    pub maintenance: Arc<Maintenance>,
    pub relays: Relays,
}

/// The parts up to and including the committer, which is the first task to start.
struct Base {
    tasks: Arc<Tasks>,
    cluster: Arc<Cluster>,
    signals: Arc<Signals>,
    telemetry: Arc<Telemetry>,
    storage: Arc<Storage>,
}

impl Engine {
    pub async fn assemble(
        options: Options,
        store: Arc<dyn Store>,
        environment: Arc<dyn Environment>,
    ) -> Result<Self, OpenError> {
        options.check()?;
        let tasks = Arc::<Tasks>::default();
        let cluster = Arc::new(Cluster::new(store.peers()));
        let signals = Arc::new(Signals::new(cluster.clone()));
        let telemetry = Arc::new(
            Telemetry::new(options.otlp_endpoint.as_deref(), options.inherits_otlp_endpoint)
                .map_err(OpenError::setup)?,
        );
        let storage = Arc::new(Storage::new(
            store.clone(),
            cluster.clone(),
            tasks.clone(),
            on_commit(signals.clone(), telemetry.clone()),
        ));
        let engine = Self::assemble_on(
            options,
            store,
            environment,
            Base { tasks, cluster, signals, telemetry, storage: storage.clone() },
        )
        .await;
        if engine.is_err() {
            // The committer holds the store, and the caller may want to open that store again at once.
            storage.close_if_unused().await;
        }
        engine
    }

    async fn assemble_on(
        options: Options,
        store: Arc<dyn Store>,
        environment: Arc<dyn Environment>,
        Base { tasks, cluster, signals, telemetry, storage }: Base,
    ) -> Result<Self, OpenError> {
        let secret_key = options.secret_key.clone();
        let catalog = Catalog::open(store.clone(), secret_key, environment.clone(), cluster.clone(), tasks.clone());
        let catalog = Arc::new(catalog.await.map_err(OpenError::setup)?);
        let blobs = Arc::new(Blobs::new(
            store.clone(),
            options.blob_quota,
            environment.clone(),
            cluster.clone(),
            tasks.clone(),
        ));
        let preparer = Preparer::open(storage.clone(), catalog.clone(), environment.clone());
        let preparer = Arc::new(preparer.await.map_err(OpenError::setup)?);
        let executor = Arc::new(Executor::new(
            &options,
            execution::Dependencies {
                environment: environment.clone(),
                tasks: tasks.clone(),
                cluster: cluster.clone(),
                signals: signals.clone(),
                telemetry: telemetry.clone(),
                storage: storage.clone(),
                catalog: catalog.clone(),
                blobs: blobs.clone(),
                preparer: preparer.clone(),
            },
        )?);
        let queries = Arc::new(Queries::new(
            storage.clone(),
            signals.clone(),
            cluster.clone(),
            environment.clone(),
            tasks.clone(),
        ));
        let commands = Arc::new(Commands::new(commands::Dependencies {
            environment: environment.clone(),
            tasks: tasks.clone(),
            signals: signals.clone(),
            telemetry: telemetry.clone(),
            storage: storage.clone(),
            catalog: catalog.clone(),
            preparer: preparer.clone(),
            executor: executor.clone(),
            queries: queries.clone(),
        }));
        let webhooks = Webhooks::new(
            options.webhook_timeout,
            webhooks::Dependencies {
                environment: environment.clone(),
                tasks: tasks.clone(),
                signals: signals.clone(),
                telemetry: telemetry.clone(),
                storage: storage.clone(),
                catalog: catalog.clone(),
                preparer,
                executor: executor.clone(),
                queries: queries.clone(),
            },
        );
        let queues = Arc::new(Queues::new(queues::Dependencies {
            environment: environment.clone(),
            tasks: tasks.clone(),
            signals: signals.clone(),
            storage: storage.clone(),
            executor: executor.clone(),
        }));
        let throttles = Arc::new(Throttles {
            environment: environment.clone(),
            cluster: cluster.clone(),
            signals: signals.clone(),
            storage: storage.clone(),
            executor: executor.clone(),
        });
        let replayer = Replayer::new(replay::Dependencies {
            blobs: blobs.clone(),
            storage: storage.clone(),
            catalog: catalog.clone(),
            queries: queries.clone(),
            commands: commands.clone(),
            executor: executor.clone(),
            environment: environment.clone(),
            tasks: tasks.clone(),
            telemetry: telemetry.clone(),
        });
        let chores = Arc::new(Chores {
            storage: storage.clone(),
            commands: commands.clone(),
            environment: environment.clone(),
            cluster: cluster.clone(),
            signals: signals.clone(),
        });
        let progress = Arc::new(Progress::new(storage.clone(), environment.clone()));
        let cron = Arc::new(Cron::new(
            store.clone(),
            store.clone(),
            catalog.clone(),
            commands.clone(),
            cluster.clone(),
            environment.clone(),
        ));
        let maintenance = Arc::new(Maintenance {
            upkeep: store.clone(),
            blob_store: store.clone(),
            blobs: blobs.clone(),
            relays: store.clone(),
            environment: environment.clone(),
            cluster: cluster.clone(),
            storage: storage.clone(),
            catalog: catalog.clone(),
            chores: chores.clone(),
        });
        let relay_dependencies = relay::Dependencies {
            store,
            environment: environment.clone(),
            tasks: tasks.clone(),
            cluster: cluster.clone(),
            signals: signals.clone(),
            storage: storage.clone(),
            catalog: catalog.clone(),
            queries: queries.clone(),
        };
        let relays =
            Relays::new(options.relays.clone(), options.execute, relay_dependencies).map_err(OpenError::setup)?;
        Ok(Self {
            options,
            environment,
            tasks,
            cluster,
            signals,
            telemetry,
            storage,
            catalog,
            blobs,
            executor,
            queries,
            commands,
            webhooks,
            queues,
            throttles,
            replayer,
            chores,
            progress,
            cron,
            maintenance,
            relays,
        })
    }

    /// Joins the cluster and starts the background tasks. After an error, call [`Self::stop`].
    pub async fn start(&self) -> Result<(), Error> {
        let Self { options, environment, tasks, cluster, .. } = self;
        if options.execute {
            let duties = [Duty::Chores, Duty::Cron, Duty::Throttles]
                .into_iter()
                .chain(options.retention.map(|_| Duty::Retention));
            let duties = Vec::from_iter(duties.chain(self.relays.duties()));
            cluster.join(&duties, !options.is_brief).await?;
        }
        if cluster.is_shared() {
            let notices = Arc::new(NoticeRouter {
                cluster: cluster.clone(),
                signals: self.signals.clone(),
                storage: self.storage.clone(),
                catalog: self.catalog.clone(),
                executor: self.executor.clone(),
                cron: self.cron.clone(),
            });
            let listener = notices.clone();
            let period = environment.poll_period();
            tasks.spawn_listener("notices", move || listener.clone().listen());
            tasks.spawn_listener("polling", move || notices.clone().poll(period));
        }
        if !options.is_brief {
            let progress = self.progress.clone();
            let host_tasks = tasks.clone();
            tasks.spawn_loop("progress", move || progress.clone().run(host_tasks.clone()));
        }
        if options.execute {
            self.relays.start().await?;
            self.telemetry.start(environment, tasks);
            self.executor.start();
            self.start_duty("chores", &self.chores, Chores::run);
            self.start_duty("leftovers", &self.maintenance, Maintenance::run_leftovers);
            self.start_duty("blobs", &self.blobs, Blobs::run_sweep);
            self.start_duty("leases", &self.queues, Queues::run_sweeps);
            self.start_duty("throttles", &self.throttles, Throttles::run);
            self.start_duty("cron", &self.cron, Cron::run);
            if let Some(period) = options.retention {
                self.start_duty("retention", &self.maintenance, move |part, tasks| part.run_retention(period, tasks));
            }
            self.catalog.start(environment, tasks);
            self.catalog.secrets.warn_of_unusable_key();
        }
        Ok(())
    }

    fn start_duty<P: Send + Sync + 'static, F: Loop>(
        &self,
        name: &str,
        part: &Arc<P>,
        run: impl Fn(Arc<P>, Arc<Tasks>) -> F + Send + 'static,
    ) {
        let part = part.clone();
        let tasks = self.tasks.clone();
        self.tasks.spawn_duty(name, move || run(part.clone(), tasks.clone()));
    }

    pub async fn stop(&self) {
        self.tasks.stop(self.cluster.resign()).await;
        self.cluster.leave().await;
    }
}

fn on_commit(signals: Arc<Signals>, telemetry: Arc<Telemetry>) -> impl Fn(Committed) + Send + Sync + 'static {
    move |Committed { writes, duration }| {
        if let Some(duration) = duration {
            telemetry.observe_commit(duration);
        }
        signals.committed(writes);
    }
}
