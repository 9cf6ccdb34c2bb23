//! Executes runs: finds the due ones, admits them to memory, and drives their instances.

mod dispatcher;
mod driver;
mod due_runs;
mod failing;
mod owner;
mod residents;
mod scarcity;
mod session;
mod supervisor;
mod suspect;
mod unsaved;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::oneshot;

use self::dispatcher::Dispatcher;
use self::owner::Owner;
pub use self::residents::Handed;
use self::residents::{Admission, EventHandoff, Presence, Residents};
use self::scarcity::Scarcity;
use self::session::HostPace;
use self::unsaved::Rations;
use crate::engine::blobs::Blobs;
use crate::engine::catalog::Catalog;
use crate::engine::cluster::{Cluster, Notice};
use crate::engine::environment::Environment;
use crate::engine::options::{OpenError, Options};
use crate::engine::prepare::{NewRunWrite, Preparer};
use crate::engine::signals::Signals;
use crate::engine::storage::{Outbox, Storage};
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::{Telemetry, ThrottledLog};
use crate::journal::rules::Rules;
use crate::model::Seq;
use crate::model::origin::http_url;
use crate::model::rows::{RunKey, RunRow};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;
use crate::store::{self, CommitResult};

/// A hold ends by itself after this long, since whoever asked for it may have died.
const HOLD_MS: u64 = 2000;

/// The other parts that executing a run needs.
pub struct Dependencies {
    pub environment: Arc<dyn Environment>,
    pub tasks: Arc<Tasks>,
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
    pub telemetry: Arc<Telemetry>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub blobs: Arc<Blobs>,
    pub preparer: Arc<Preparer>,
}

pub struct Executor {
    residents: Residents,
    dispatcher: Dispatcher,
    scarcity: Scarcity,
    rations: Rations,
    pace: HostPace,
    /// Held by the one crash-loop suspect that may compute. `journal::crash_loop` explains the rule.
    suspect_lock: Arc<tokio::sync::Mutex<()>>,
    handed_back: parking_lot::Mutex<ThrottledLog>,
    is_enabled: bool,
    opened_at: Timestamp,
    /// The URL of every hook and link starts with this.
    pub public_url: String,
    deps: Dependencies,
}

/// What became of a new run that was offered to the executor.
#[expect(clippy::large_enum_variant, reason = "the caller takes it apart at once")]
pub enum Launched {
    /// An instance is running, and the run's creation waits in this outbox.
    Running(Arc<Outbox>),
    /// The caller must commit the run itself. The dispatcher will then find it.
    Declined(NewRunWrite),
}

/// What became of events that were offered to a parked instance.
#[derive(PartialEq)]
enum HandedOff {
    /// The run's owner has committed the events.
    Written,
    /// The sender must commit the events itself.
    Declined,
}

impl Executor {
    pub fn new(options: &Options, deps: Dependencies) -> Result<Self, OpenError> {
        let public_url = http_url("public_url", &options.public_url).map_err(OpenError::setup)?;
        Ok(Self {
            residents: Residents::new(options.instances() as usize, options.max_parked as usize),
            dispatcher: Dispatcher::default(),
            scarcity: Scarcity::default(),
            rations: Rations::new(options.instances() as usize),
            pace: HostPace::default(),
            suspect_lock: Arc::default(),
            handed_back: Default::default(),
            is_enabled: options.execute,
            opened_at: deps.environment.now(),
            public_url: public_url.as_str().trim_end_matches('/').into(),
            deps,
        })
    }

    /// Starts the task that finds due runs.
    pub fn start(self: &Arc<Self>) {
        let executor = self.clone();
        self.deps.tasks.spawn_loop("dispatcher", move || executor.clone().dispatch());
    }

    /// Starts a new run's instance ahead of the run's first commit, so that a short run needs only one commit.
    pub fn launch(self: &Arc<Self>, new: NewRunWrite) -> Launched {
        // Such an instance knows of no entry but `run.created`. It also must not overtake runs that wait for room.
        let may_start = !new.is_queued()
            && !new.is_delayed()
            && new.changes.received.is_empty()
            && self.can_execute(&new)
            && !self.dispatcher.is_saturated();
        if may_start && let Admission::Admitted(resident) = self.residents.admit(new.run, new.header.handler_id()) {
            let outbox = self.deps.storage.outbox_for_new_run(new.run, new.header.clone());
            driver::begin(Owner { executor: self.clone(), run: new.run, resident, outbox: outbox.clone() }, new, None);
            return Launched::Running(outbox);
        }
        Launched::Declined(new)
    }

    /// Commits accepted events or answers, if the run is still as in `row`, and lets its owner know. Returns the entry that
    /// they follow, or `None` after a conflict.
    pub async fn deliver(
        self: &Arc<Self>,
        row: &RunRow,
        changes: Changes,
        handed: impl FnOnce() -> Handed,
    ) -> store::Result<Option<Seq>> {
        let (is_due, count) = (changes.state.is_some(), changes.entries());
        if is_due && self.hand_off(row, &changes, handed).await? == HandedOff::Written {
            return Ok(Some(row.last_seq));
        }
        let result = self.deps.storage.commit(vec![row.write_if_unchanged(changes)]).await?;
        let CommitResult::Committed(ends) = result else { return Ok(None) };
        self.events_committed(row, is_due);
        Ok(Some(ends[0] - count))
    }

    /// Offers accepted events or answers to a run's parked instance. Its owner commits them together with the entries that the
    /// handler writes next, which saves a sync.
    async fn hand_off(
        &self,
        row: &RunRow,
        changes: &Changes,
        handed: impl FnOnce() -> Handed,
    ) -> store::Result<HandedOff> {
        if !self.is_executing() {
            return Ok(HandedOff::Declined);
        }
        let (answer, answered) = oneshot::channel();
        self.residents.hand_off(row.key, || EventHandoff {
            row: row.clone(),
            changes: changes.clone(),
            handed: handed(),
            answer,
        });
        match answered.await {
            Ok(written) => written.map(|()| HandedOff::Written),
            Err(_dropped) => Ok(HandedOff::Declined),
        }
    }

    /// Says that events or answers have been committed to a run. `is_due` means that the commit also made the run due.
    pub fn events_committed(self: &Arc<Self>, row: &RunRow, is_due: bool) {
        let is_absent = self.residents.mark_changed(row.key) == Presence::Absent;
        if is_absent && is_due && self.deps.cluster.is_preferred_for(row.key, row.host) {
            self.wake(row.key, row.header.handler_id());
        }
    }

    /// Says that some run becomes due at `time`.
    pub fn expect_due(&self, time: Timestamp) {
        self.dispatcher.expect_due(time);
    }

    /// Has a run's owner read the run's row again, if the run is in memory here.
    pub fn mark_changed(&self, run: RunKey) {
        self.residents.mark_changed(run);
    }

    /// Asks a run's owner, on whichever host, to start nothing new for a short while. A run whose bodies take turns then
    /// parks as soon as its open attempts have ended. Call this again and again to keep the run held.
    pub fn hold_back(&self, run: RunKey) {
        self.obey_hold(run);
        self.deps.cluster.send(&Notice::Hold(run));
    }

    /// Acts on a [`Notice::Hold`].
    pub fn obey_hold(&self, run: RunKey) {
        self.residents.hold_back(run, self.end_of_hold());
    }

    fn end_of_hold(&self) -> Timestamp {
        self.deps.environment.now().plus_millis(HOLD_MS)
    }

    /// Has the owner of every executing run read its row again, and returns those runs.
    pub fn mark_executing_changed(&self) -> BTreeSet<RunKey> {
        self.residents.mark_executing_changed()
    }

    /// Drops a run's instance, whatever the instance is doing.
    pub fn evict(&self, run: RunKey) {
        self.residents.evict(run);
    }

    /// Returns how many runs are executing, and how many are parked.
    pub fn counts(&self) -> (usize, usize) {
        self.residents.counts()
    }

    /// A newer host may have deployed an edition that this one cannot execute.
    fn can_execute(&self, new: &NewRunWrite) -> bool {
        self.is_executing() && new.created.entry.rules().and_then(Rules::from_number).is_some()
    }

    /// Whether this host claims runs, and begins new work in those that it has.
    fn is_executing(&self) -> bool {
        self.is_enabled && !self.deps.tasks.is_stopping() && !self.deps.cluster.is_outdated()
    }
}
