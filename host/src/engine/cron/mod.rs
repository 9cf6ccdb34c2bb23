//! Cron: starts a run at each tick of a schedule.
//!
//! A run's id names its tick, and the schedule moves on only after the run exists. So a tick that is tried again
//! after a crash finds its run, and starts no second one.

mod schedules;

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::Notify;

use crate::engine::catalog::Catalog;
use crate::engine::cluster::{Cluster, Duty, Notice};
use crate::engine::commands::Commands;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::engine::types::{Caller, NewRun, OnBusy};
use crate::model::error::{Code, Error};
use crate::model::schedule::{NewSchedule, Overlap, ScheduleRow, Timetable};
use crate::model::time::Timestamp;
use crate::store::{ScheduleStore, ScheduleWrite};

const SCHEDULES_PER_ROUND: usize = 32;

pub struct Cron {
    changed: Notify,
    store: Arc<dyn ScheduleStore>,
    catalog: Arc<Catalog>,
    commands: Arc<Commands>,
    cluster: Arc<Cluster>,
    environment: Arc<dyn Environment>,
}

impl Cron {
    pub fn new(
        store: Arc<dyn ScheduleStore>,
        catalog: Arc<Catalog>,
        commands: Arc<Commands>,
        cluster: Arc<Cluster>,
        environment: Arc<dyn Environment>,
    ) -> Self {
        Self { changed: Notify::new(), store, catalog, commands, cluster, environment }
    }

    /// Says that a schedule has changed, so the next tick may be earlier than it was.
    pub fn note_changed(&self) {
        self.changed.notify_one();
    }

    /// Starts the runs of due ticks, whenever this host holds the duty, until the host stops.
    pub async fn run(self: Arc<Self>, tasks: Arc<Tasks>) {
        while !tasks.is_stopping() {
            let next = self.round().await.unwrap_or_else(|error| {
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

    /// Returns the earliest due time that the round found. That time has passed if the round started a run, so another
    /// round then follows at once.
    async fn round(&self) -> Result<Option<Timestamp>, Error> {
        if !self.cluster.holds(Duty::Cron) {
            return Ok(None);
        }
        let rows = self.store.due_schedules(SCHEDULES_PER_ROUND).await?;
        let now = self.environment.now();
        let earliest = rows.first().and_then(|row| row.due);
        let ticks = rows.into_iter().filter_map(|row| Some(self.tick(row.due.filter(|&due| due <= now)?, row, now)));
        try_join_all(ticks).await?;
        Ok(earliest)
    }

    async fn tick(&self, due: Timestamp, mut row: ScheduleRow, now: Timestamp) -> Result<(), Error> {
        let (tick, next_due) = Timetable::new(&row.terms, row.set_at)?.tick(due, now, row.terms.catch_up);
        if let Some(tick) = tick {
            let caller = Caller::in_namespace(&row.namespace);
            match self.commands.start(&caller, run_for_tick(&row.name, &row.terms, tick), Duration::ZERO).await {
                Ok(run) => row.last_run = Some(run.value.id),
                Err(error) if error.code == Code::Unavailable => return Err(error),
                Err(error) if error.code == Code::KeyBusy => {
                    tracing::info!("the schedule {:?} skips {tick}, since its last run is still open", row.name);
                }
                Err(error) => tracing::warn!("the schedule {:?} starts no run for {tick}: {error}", row.name),
            }
        }
        // After a conflict, the next round reads the schedule again.
        self.save(&mut ScheduleRow { due: next_due, ..row }).await.map(drop)
    }

    /// Raises the row's revision, and stores the row unless another write has done that first.
    async fn save(&self, row: &mut ScheduleRow) -> Result<ScheduleWrite, Error> {
        row.revision += 1;
        let result = self.store.put_schedule(row.clone()).await?;
        self.note_changed();
        self.cluster.send(&Notice::Schedules);
        Ok(result)
    }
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
        concurrency_key: on_busy.map(|_| format!("schedule:{name}")),
        on_busy,
        ..NewRun::new(&settings.handler, settings.input.clone())
    }
}
