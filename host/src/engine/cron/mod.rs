//! Cron: starts a run at each tick of a schedule.
//!
//! A run's id names its tick, and the schedule moves on only after the run exists. So a tick that is tried again
//! after a crash finds its run, and starts no second one.

mod schedules;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Notify;

use self::schedules::warning_of;
use crate::engine::catalog::Catalog;
use crate::engine::cluster::{Cluster, Duty, Notice};
use crate::engine::commands::Commands;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::engine::types::{Caller, NewRun, OnBusy};
use crate::model::error::{Code, Error};
use crate::model::schedule::{NewSchedule, Overlap, ScheduleRow, StoredSchedule};
use crate::model::time::Timestamp;
use crate::store::{RunReader, ScheduleStore, ScheduleWrite};

const SCHEDULES_PER_ROUND: usize = 32;

/// A schedule's namespace and name.
type Key = (String, String);

pub struct Cron {
    changed: Notify,
    store: Arc<dyn ScheduleStore>,
    runs: Arc<dyn RunReader>,
    catalog: Arc<Catalog>,
    commands: Arc<Commands>,
    cluster: Arc<Cluster>,
    environment: Arc<dyn Environment>,
}

impl Cron {
    pub fn new(
        store: Arc<dyn ScheduleStore>,
        runs: Arc<dyn RunReader>,
        catalog: Arc<Catalog>,
        commands: Arc<Commands>,
        cluster: Arc<Cluster>,
        environment: Arc<dyn Environment>,
    ) -> Self {
        Self { changed: Notify::new(), store, runs, catalog, commands, cluster, environment }
    }

    /// Says that a schedule has changed, so the next tick may be earlier than it was.
    pub fn note_changed(&self) {
        self.changed.notify_one();
    }

    /// Starts the runs of due ticks, whenever this host holds the duty, until the host stops.
    pub async fn run(self: Arc<Self>, tasks: Arc<Tasks>) {
        let mut stuck = BTreeSet::new();
        let mut has_logged_warnings = false;
        while !tasks.is_stopping() {
            if !has_logged_warnings {
                has_logged_warnings = self.log_warnings().await.is_ok();
            }
            let next = self.round(&mut stuck).await.unwrap_or_else(|error| {
                tracing::warn!("schedules wait: {error}");
                None
            });
            tokio::select! {
                biased;
                () = tasks.stopping() => {}
                () = self.changed.notified() => {}
                () = self.environment.clock().sleep_until(next.unwrap_or_default()), if next.is_some() => {}
                () = tokio::time::sleep(self.environment.poll_period()) => {}
            }
        }
    }

    /// Points out each schedule that does not tick as its settings suggest.
    async fn log_warnings(&self) -> Result<(), Error> {
        let mut after = Key::default();
        loop {
            let page = self.store.all_schedules(&after.0, &after.1, SCHEDULES_PER_ROUND).await?;
            for stored in &page {
                after = key_of(stored);
                if let Some(warning) =
                    stored.as_ref().map_or_else(|error| Some(warning_of(error)), ScheduleRow::warning)
                {
                    log_warning(&after, &warning);
                }
            }
            if page.len() < SCHEDULES_PER_ROUND {
                return Ok(());
            }
        }
    }

    /// Returns the earliest due time that the round found. That time has passed if the round started a run, so another
    /// round then follows at once.
    ///
    /// `stuck` has the schedules that could not tick in the last round. They stay due, since a host of another release
    /// may be able to read them, so a round reads that many more.
    async fn round(&self, stuck: &mut BTreeSet<Key>) -> Result<Option<Timestamp>, Error> {
        if !self.cluster.holds(Duty::Cron) {
            return Ok(None);
        }
        let stored = self.store.due_schedules(SCHEDULES_PER_ROUND + stuck.len()).await?;
        let now = self.environment.now();
        let turns = stored.into_iter().map(|stored| async move {
            let key = key_of(&stored);
            let due = match stored {
                Ok(row) => self.tick_if_due(row, now).await,
                Err(unreadable) => Err(Error::new(Code::Damaged, warning_of(&unreadable))),
            };
            (key, due)
        });
        let turns = join_all(turns).await;
        let stuck_before = std::mem::take(stuck);
        let mut times = Vec::new();
        let mut outage = None;
        for (key, due) in turns {
            match due {
                Ok(due) => times.extend(due),
                Err(error) if error.code == Code::Unavailable => outage = Some(error),
                Err(error) => {
                    if !stuck_before.contains(&key) {
                        log_warning(&key, &error.message);
                    }
                    stuck.insert(key);
                }
            }
        }
        times.extend((stuck.len() > stuck_before.len()).then_some(now));
        outage.map_or(Ok(times.into_iter().min()), Err)
    }

    /// Returns the time at which the schedule was due before this call.
    async fn tick_if_due(&self, row: ScheduleRow, now: Timestamp) -> Result<Option<Timestamp>, Error> {
        match row.due {
            Some(due) if due <= now => self.tick(due, row, now).await.map(|()| Some(due)),
            later => Ok(later),
        }
    }

    async fn tick(&self, due: Timestamp, mut row: ScheduleRow, now: Timestamp) -> Result<(), Error> {
        let (tick, next_due) = row.timetable()?.tick(due, now, row.terms.catch_up);
        if let Some(tick) = tick {
            let caller = Caller::in_namespace(&row.namespace);
            match self.commands.start(&caller, run_for_tick(&row.name, &row.terms, tick), Duration::ZERO).await {
                Ok(run) => row.last_run = Some(run.value.id),
                Err(error) if error.code == Code::Unavailable => return Err(error),
                Err(error) if error.code == Code::KeyBusy => {
                    tracing::info!("the schedule {:?} skips {tick}, since its last run is still open", row.name);
                }
                Err(error) => log_warning(
                    &(row.namespace.clone(), row.name.clone()),
                    &format!("it starts no run for {tick}: {error}"),
                ),
            }
        }
        // After a conflict, the next round reads the schedule again.
        self.save(&mut ScheduleRow { due: next_due, ..row }).await.map(drop)
    }

    /// Raises the row's revision, and stores the row unless another write has done that first.
    async fn save(&self, row: &mut ScheduleRow) -> Result<ScheduleWrite, Error> {
        row.revision += 1;
        let result = self.store.put_schedule(row.clone()).await?;
        self.announce_change();
        Ok(result)
    }

    fn announce_change(&self) {
        self.note_changed();
        self.cluster.send(&Notice::Schedules);
    }
}

fn key_of(stored: &StoredSchedule) -> Key {
    match stored {
        Ok(row) => (row.namespace.clone(), row.name.clone()),
        Err(unreadable) => (unreadable.namespace.clone(), unreadable.name.clone()),
    }
}

fn log_warning((namespace, name): &Key, warning: &str) {
    tracing::warn!("the schedule {name:?} in the namespace {namespace:?}: {}", warning.replace(char::is_control, " "));
}

fn concurrency_key(name: &str) -> String {
    format!("schedule:{name}")
}

fn run_for_tick(name: &str, settings: &NewSchedule, tick: Timestamp) -> NewRun {
    let on_busy = match settings.overlap {
        Overlap::Skip => Some(OnBusy::Reject),
        Overlap::Queue => Some(OnBusy::Queue),
        Overlap::Allow => None,
    };
    NewRun {
        id: Some(format!("{name}-{tick}")),
        labels: settings.labels.clone().into_iter().chain([("schedule".into(), name.into())]).collect(),
        concurrency_key: on_busy.map(|_| concurrency_key(name)),
        on_busy,
        ..NewRun::new(&settings.handler, settings.input.clone())
    }
}
