//! Keeps schedules, and starts their runs. A run's id names its tick, so a tick that is tried again starts no second one.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::peers::SCHEDULES;
use super::sight::News;
use super::types::{Created, List, NewRun, OnBusy, Paging, Schedule};
use super::{Engine, Host};
use crate::model::error::{Code, Error};
use crate::model::limits::{NAME_CHARACTERS, check_name};
use crate::model::schedule::{CatchUp, NewSchedule, Overlap, ScheduleRow, Timetable};
use crate::model::time::Timestamp;

const ROUND: usize = 32;
const TICKS_SHOWN: usize = 3;
/// Leaves room in a run's id for the time.
const SCHEDULE_NAME_CHARACTERS: usize = NAME_CHARACTERS - 56;

impl Host {
    /// Adds a schedule, or replaces the one of that name. The same settings again change nothing.
    pub async fn set_schedule(&self, name: &str, settings: NewSchedule) -> Result<Created<Schedule>, Error> {
        check_name("the schedule's name", name)?;
        if name.chars().count() > SCHEDULE_NAME_CHARACTERS {
            let message = format!("give the schedule a name of at most {SCHEDULE_NAME_CHARACTERS} characters");
            return Err(Error::new(Code::InvalidName, message));
        }
        if (settings.catch_up, settings.overlap) == (CatchUp::All, Overlap::Skip) {
            let message = "missed ticks come one upon another, so catching up on all of them needs an overlap of `queue` or `allow`";
            return Err(Error::new(Code::InvalidOption, message));
        }
        let (engine, set_at) = (&self.engine, self.engine.clock.now());
        let never = || Error::new(Code::InvalidOption, "the schedule would never tick; check its days and months");
        let first = Timetable::new(&settings, set_at)?.after(set_at).ok_or_else(never)?;
        run_of(name, &settings, first).check()?;
        engine.version(&self.namespace, &settings.handler, None).await?;
        loop {
            let old = engine.store.schedule(&self.namespace, name).await?;
            let (is_new, paused) = (old.is_none(), old.as_ref().is_some_and(|old| old.paused));
            if let Some(same) = old.as_ref().filter(|old| old.terms == settings) {
                return Ok(Created { value: view(same.clone()), is_new });
            }
            let (revision, last_run) = old.map_or((0, None), |old| (old.revision, old.last_run));
            let (namespace, name, due) = (self.namespace.to_string(), name.into(), (!paused).then_some(first));
            let row = ScheduleRow { namespace, name, revision, terms: settings.clone(), set_at, paused, due, last_run };
            if let Some(row) = engine.revise(row).await? {
                return Ok(Created { value: view(row), is_new });
            }
        }
    }

    /// Lists schedules by name.
    pub async fn schedules(&self, paging: Paging) -> Result<List<Schedule>, Error> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let rows = self.engine.store.schedules(&self.namespace, &after, limit + 1).await?;
        Ok(List::by_name(rows.into_iter().map(view).collect(), limit, |schedule| &schedule.name))
    }

    /// Its open runs go on.
    pub async fn pause_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.set_paused(name, true).await
    }

    /// The ticks that passed meanwhile start nothing.
    pub async fn resume_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.set_paused(name, false).await
    }

    async fn set_paused(&self, name: &str, paused: bool) -> Result<Schedule, Error> {
        loop {
            let row = self.engine.store.schedule(&self.namespace, name).await?.ok_or_else(|| missing(name))?;
            if row.paused == paused {
                return Ok(view(row));
            }
            let due = Timetable::new(&row.terms, row.set_at)?.after(self.engine.clock.now()).filter(|_| !paused);
            if let Some(row) = self.engine.revise(ScheduleRow { paused, due, ..row }).await? {
                return Ok(view(row));
            }
        }
    }

    /// Its open runs go on.
    pub async fn delete_schedule(&self, name: &str) -> Result<(), Error> {
        (self.engine.store.delete_schedule(&self.namespace, name).await? == crate::store::Existence::Found)
            .then_some(())
            .ok_or_else(|| missing(name))
    }
}

impl Engine {
    /// Gives `None` if another write came since that revision.
    async fn revise(&self, mut row: ScheduleRow) -> Result<Option<ScheduleRow>, Error> {
        row.revision += 1;
        let is_stored = self.store.put_schedule(row.clone()).await? == crate::store::ScheduleWrite::Stored;
        self.schedules_changed.notify_one();
        self.sight.tell(&News::Schedules);
        Ok(is_stored.then_some(row))
    }

    pub(super) async fn keep_schedules(self: Arc<Self>) {
        while !self.stop.is_cancelled() {
            let next = self.tick_due().await.unwrap_or_else(|error| {
                tracing::warn!("schedules wait: {error}");
                None
            });
            tokio::select! {
            biased;
                            () = self.stop.cancelled() => {}
                            () = self.schedules_changed.notified() => {}
                            () = self.clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {}
                            () = tokio::time::sleep(self.poll) => {}
                        }
        }
    }

    /// Gives the time of the next tick, as it was before.
    async fn tick_due(self: &Arc<Self>) -> Result<Option<Timestamp>, Error> {
        if !self.holds(SCHEDULES) {
            return Ok(None);
        }
        let (rows, now) = (self.store.due_schedules(ROUND).await?, self.clock.now());
        let first = rows.first().and_then(|row| row.due);
        let due = rows.into_iter().filter_map(|row| Some(self.tick(row.due.filter(|&due| due <= now)?, row, now)));
        try_join_all(due).await.map(|_| first)
    }

    async fn tick(self: &Arc<Self>, due: Timestamp, mut row: ScheduleRow, now: Timestamp) -> Result<(), Error> {
        let (tick, due) = Timetable::new(&row.terms, row.set_at)?.tick(due, now, row.terms.catch_up);
        if let Some(tick) = tick {
            match self.host(&row.namespace).start(run_of(&row.name, &row.terms, tick), Duration::ZERO).await {
                Ok(run) => row.last_run = Some(run.value.id),
                Err(error) if error.code == Code::Unavailable => return Err(error),
                Err(error) if error.code == Code::KeyBusy => {
                    tracing::info!("the schedule {:?} skips {tick}, since its last run is still open", row.name);
                }
                Err(error) => tracing::warn!("the schedule {:?} starts no run for {tick}: {error}", row.name),
            }
        }
        self.revise(ScheduleRow { due, ..row }).await.map(drop)
    }
}

fn run_of(name: &str, settings: &NewSchedule, tick: Timestamp) -> NewRun {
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

fn view(ScheduleRow { name, terms: settings, set_at, paused, due, last_run, .. }: ScheduleRow) -> Schedule {
    let next = Timetable::new(&settings, set_at).map(|timetable| timetable.from(due).take(TICKS_SHOWN).collect());
    Schedule { name, settings, paused, next_ticks: next.unwrap_or_default(), last_run }
}

fn missing(name: &str) -> Error {
    Error::new(Code::ScheduleNotFound, format!("there is no schedule {name:?}; `stepwell schedule list` lists them"))
}
