//! Executes a scenario once on a simulated host, with or without a crash.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::blobs::{BlobDigests, Uploads};
use super::network::ScriptedNetwork;
use super::order::Order;
use super::player::{Ending, Player, Seen};
use super::scenario::Scenario;
use super::worker::ScriptedWorker;
use crate::engine::environment::{Clock, ComponentStub, SharedSandbox, Simulated, SystemClock};
use crate::engine::{Host, Options};
use crate::journal::entry::{Entry, Stamped};
use crate::journal::machine::LostAttempts;
use crate::journal::rules::Rules;
use crate::journal::segment::records;
use crate::model::rows::{Due, RunKey, Status};
use crate::model::throttle::{TicketChange, TicketMove};
use crate::model::time::Timestamp;
use crate::model::version::Deployment;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::sqlite::Sqlite;
use crate::store::{self, CatalogStore, CommitResult, Group, Intercepted, Interceptor, Store};

pub const RUN: &str = "test";
/// 2030-01-01T00:00:00Z.
pub const START: Timestamp = Timestamp::from_millis(1_893_456_000_000);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone)]
pub struct ScenarioRunner {
    pub sandbox: Arc<SharedSandbox>,
    pub scenario: Arc<Scenario>,
    /// The handlers to deploy. The first is the one under test.
    pub handlers: Vec<(String, Deployment, ComponentStub)>,
    /// Every random number follows from it.
    pub seed: u64,
}

pub struct Execution {
    /// `None` if the execution reached its limit of entries.
    pub ending: Option<Ending>,
    /// The entries of all runs, each with its run's id, in the order of their commits.
    pub entries: Vec<(String, Stamped)>,
    pub seen: Seen,
    pub digests: Arc<BlobDigests>,
}

impl Execution {
    /// Returns the words that name a run, unless it is the one that the scenario starts.
    pub fn other_run(&self, id: &str) -> Option<String> {
        if let Some((place, _)) = self.seen.webhook_runs.iter().find(|(_, run)| *run == id) {
            return Some(format!("the run of webhook {}", place + 1));
        }
        let is_child = self.entries.iter().any(|(run, stamped)| {
            run == id && matches!(&stamped.entry, Entry::RunCreated(created) if created.parent.is_some())
        });
        (id != RUN).then(|| format!("the {} {id}", if is_child { "child" } else { "run" }))
    }
}

/// Records the entries that are committed, and crashes the host when there are `limit` of them.
struct CrashInjector {
    player: Arc<Player>,
    worker: Arc<ScriptedWorker>,
    limit: Mutex<usize>,
    entries: Mutex<Vec<(String, Stamped)>>,
    ids: Mutex<BTreeMap<RunKey, String>>,
    crashed: Notify,
}

impl CrashInjector {
    fn new(player: Arc<Player>, worker: Arc<ScriptedWorker>) -> Self {
        let crashed = Notify::new();
        Self { player, worker, limit: Mutex::default(), entries: Mutex::default(), ids: Mutex::default(), crashed }
    }

    /// A webhook's run is stored together with all that it has done so far.
    fn stores_a_webhook_s_run(&self, write: &RunWrite) -> bool {
        let Expect::Absent(header) = &write.expect else { return false };
        self.player.seen.lock().webhook_runs.values().any(|id| *id == header.id)
    }

    /// Creates each throttle when an attempt first names it, so that a scenario need not list them.
    async fn add_throttles(&self, store: &dyn Store, write: &RunWrite) -> store::Result<()> {
        for change in &write.changes.tickets {
            if let TicketChange::Join { throttling, at, .. } = change
                && !store.has_throttle("default", &throttling.throttle).await?
            {
                let limits = self.player.scenario.throttles.get(&throttling.throttle).map(|limits| limits.0);
                store.put_throttle("default", &throttling.throttle, limits.unwrap_or_default(), *at).await?;
            }
        }
        Ok(())
    }
}

fn entries_of(write: &RunWrite) -> impl Iterator<Item = Stamped> {
    let records = write.changes.segments.iter().flat_map(|segment| records(segment.entries, &segment.bytes)).flatten();
    records.filter_map(|record| Some(record.decode().ok()??.stamped))
}

#[async_trait]
impl Interceptor for CrashInjector {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> store::Result<Vec<CommitResult>> {
        let mut results = Vec::new();
        for mut group in Arc::unwrap_or_clone(groups) {
            let entries_left = self.limit.lock().saturating_sub(self.entries.lock().len());
            // An owner could have committed after any of its entries, so its write may be cut short. Any other write
            // commits whole.
            if let Write::Run(first) = &group[0]
                && first.write_id.is_some()
                && first.changes.entries() > entries_left as u64
                && !self.stores_a_webhook_s_run(first)
            {
                let cut = cut(first, entries_left);
                if group.len() == 1 || cut.changes.children.is_empty() {
                    group = vec![Write::Run(cut)];
                }
            }
            results.extend(store.commit(Arc::new(vec![group.clone()])).await?);
            for write in
                group.iter().filter_map(Write::as_run).filter(|_| results.last() != Some(&CommitResult::Conflict))
            {
                self.add_throttles(store, write).await?;
                let mut ids = self.ids.lock();
                if let Expect::Absent(header) = &write.expect {
                    ids.insert(write.run, header.id.clone());
                }
                for stamped in entries_of(write) {
                    if let Entry::CallStarted(call) = &stamped.entry {
                        self.worker.note_start(write.run, call);
                    }
                    self.entries.lock().push((ids[&write.run].clone(), stamped));
                }
            }
            for write in group.iter().filter(|_| results.last() != Some(&CommitResult::Conflict)) {
                if let &Write::Ticket { ticket, change: TicketMove::Grant { .. }, .. } = write {
                    self.worker.note_grant(ticket);
                }
            }
            if self.entries.lock().len() >= *self.limit.lock() {
                self.crashed.notify_one();
                std::future::pending().await
            }
        }
        Ok(results)
    }
}

/// Returns a write with only the first `entries` of the owner's entries, which leaves the run owned.
fn cut(write: &RunWrite, entries: usize) -> RunWrite {
    let mut changes = Changes { claim: write.changes.claim, ..Changes::default() };
    for stamped in entries_of(write).take(entries) {
        changes.push(&stamped);
    }
    RunWrite { changes: Changes { state: Some((Status::Running, Due::Owned)), ..changes }, ..write.clone() }
}

impl ScenarioRunner {
    /// Whether the handler under test gets each result while other bodies go on.
    pub fn takes_turns(&self) -> bool {
        Rules::from_number(self.handlers[0].1.edition) != Some(Rules::V1)
    }

    /// Returns the network for a first execution.
    pub fn network(&self) -> ScriptedNetwork {
        ScriptedNetwork::new(self.scenario.clone(), Order::default(), self.takes_turns())
    }

    /// Executes the scenario, with a crash after `crash_at` entries if that is set. It stops once there are `most`
    /// entries.
    pub fn execute(
        &self,
        network: &Arc<ScriptedNetwork>,
        crash_at: Option<usize>,
        most: usize,
    ) -> anyhow::Result<Execution> {
        let store = Arc::new(Sqlite::in_memory()?);
        let digests = Arc::new(BlobDigests::new(store.clone()));
        network.note_start(digests.clone());
        let uploads = Arc::<Uploads>::default();
        let worker = Arc::new(ScriptedWorker::new(self.scenario.clone(), network.clone(), uploads.clone()));
        let player = Arc::new(Player {
            scenario: self.scenario.clone(),
            handler: self.handlers[0].0.clone(),
            uploads,
            digests: digests.clone(),
            seen: Mutex::default(),
        });
        let injector = Arc::new(CrashInjector::new(player.clone(), worker.clone()));
        let mut now = START;
        let mut ending = None;
        for limit in crash_at.into_iter().chain([most]) {
            *injector.limit.lock() = limit;
            let idle_network = network.clone();
            let idle_worker = worker.clone();
            let on_idle = move || {
                if !idle_worker.note_idle() {
                    idle_network.note_idle();
                }
            };
            let runtime = Simulated::runtime_builder().on_thread_park(on_idle).build()?;
            ending = runtime.block_on(async {
                let since = Instant::now();
                let from = Duration::from_millis(now.millis());
                let clock = Arc::new(SystemClock::reading(move || from + since.elapsed()));
                let intercepted = Intercepted { store: store.clone(), hook: injector.clone() };
                let life = async {
                    let environment = Arc::new(self.environment(clock.clone(), network.clone()));
                    let host = self.start_host(intercepted, environment.clone()).await?;
                    tokio::select! {
                        biased;
                        failed = worker.work(&host, &*clock) => match failed? {},
                        ending = player.play(&host, &environment) => ending,
                    }
                };
                let ending = tokio::select! {
                    biased;
                    () = injector.crashed.notified() => None,
                    ending = life => Some(ending?),
                };
                now = clock.now();
                anyhow::Ok(ending)
            })?;
            drop(runtime);
            store.reopen()?;
            network.note_crash();
            worker.note_crash();
        }
        let seen = std::mem::take(&mut *player.seen.lock());
        Ok(Execution { ending, entries: std::mem::take(&mut injector.entries.lock()), seen, digests })
    }

    fn environment(&self, clock: Arc<dyn Clock>, network: Arc<ScriptedNetwork>) -> Simulated {
        Simulated {
            sandbox: self.sandbox.clone(),
            network,
            clock,
            seed: self.seed,
            // No notice is lost here, and a scenario lasts for months, so frequent polls would only cost time.
            poll_period: 30 * DAY,
            // A rerun with a crash must end as the first execution did, so the crash must not use up an attempt.
            lost_attempts: LostAttempts::Repeat,
            run_ids: 0.into(),
        }
    }

    async fn start_host(&self, store: Intercepted<CrashInjector>, environment: Arc<Simulated>) -> anyhow::Result<Host> {
        for (.., component) in &self.handlers {
            store.put_component("default", &component.digest, component.bytes.clone()).await?;
        }
        let options = Options { max_instances: super::INSTANCES, ..Options::new("") };
        let host = Host::assemble(options, Arc::new(store), environment).await?;
        for (name, deployment, _) in &self.handlers {
            host.deploy(name, deployment.clone()).await?;
        }
        Ok(host)
    }
}
