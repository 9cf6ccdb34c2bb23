//! Sets, lists, pauses and deletes schedules.

use super::{Cron, run_for_tick};
use crate::engine::types::{Created, List, Paging, Schedule};
use crate::model::error::{Code, Error};
use crate::model::limits::{NAME_CHARACTERS, check_name};
use crate::model::schedule::{CatchUp, NewSchedule, Overlap, ScheduleRow, Timetable};
use crate::store::{Existence, ScheduleWrite};

const TICKS_SHOWN: usize = 3;
/// A run's id is the schedule's name followed by the tick's time, and must fit the limit on names.
const SCHEDULE_NAME_CHARACTERS: usize = NAME_CHARACTERS - 56;

impl Cron {
    pub async fn set(&self, namespace: &str, name: &str, settings: NewSchedule) -> Result<Created<Schedule>, Error> {
        check_name("the schedule's name", name)?;
        if name.chars().count() > SCHEDULE_NAME_CHARACTERS {
            let message = format!("give the schedule a name of at most {SCHEDULE_NAME_CHARACTERS} characters");
            return Err(Error::new(Code::InvalidName, message));
        }
        if (settings.catch_up, settings.overlap) == (CatchUp::All, Overlap::Skip) {
            let message = "missed ticks come one upon another, so catching up on all of them needs an overlap of `queue` or `allow`";
            return Err(Error::new(Code::InvalidOption, message));
        }
        let set_at = self.environment.now();
        let never = || Error::new(Code::InvalidOption, "the schedule would never tick; check its days and months");
        let first = Timetable::new(&settings, set_at)?.after(set_at).ok_or_else(never)?;
        run_for_tick(name, &settings, first).check()?;
        self.catalog.handlers.version(namespace, &settings.handler, None).await?;
        loop {
            let old = self.store.schedule(namespace, name).await?;
            let is_new = old.is_none();
            if let Some(same) = old.as_ref().filter(|old| old.terms == settings) {
                return Ok(Created { value: show(same.clone()), is_new });
            }
            let (revision, paused, last_run) =
                old.map_or((0, false, None), |old| (old.revision, old.paused, old.last_run));
            let mut row = ScheduleRow {
                namespace: namespace.into(),
                name: name.into(),
                revision,
                terms: settings.clone(),
                set_at,
                paused,
                due: (!paused).then_some(first),
                last_run,
            };
            if self.save(&mut row).await? == ScheduleWrite::Stored {
                return Ok(Created { value: show(row), is_new });
            }
        }
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Schedule>, Error> {
        let limit = paging.limit()?;
        let rows = self.store.schedules(namespace, &paging.cursor.unwrap_or_default(), limit + 1).await?;
        Ok(List::by_name(rows.into_iter().map(show).collect(), limit, |schedule| &schedule.name))
    }

    pub async fn set_paused(&self, namespace: &str, name: &str, paused: bool) -> Result<Schedule, Error> {
        loop {
            let mut row = self.store.schedule(namespace, name).await?.ok_or_else(|| not_found(name))?;
            if row.paused == paused {
                return Ok(show(row));
            }
            row.paused = paused;
            row.due = Timetable::new(&row.terms, row.set_at)?.after(self.environment.now()).filter(|_| !paused);
            if self.save(&mut row).await? == ScheduleWrite::Stored {
                return Ok(show(row));
            }
        }
    }

    pub async fn delete(&self, namespace: &str, name: &str) -> Result<(), Error> {
        match self.store.delete_schedule(namespace, name).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => Err(not_found(name)),
        }
    }
}

fn show(ScheduleRow { name, terms: settings, set_at, paused, due, last_run, .. }: ScheduleRow) -> Schedule {
    let next = Timetable::new(&settings, set_at).map(|timetable| timetable.from(due).take(TICKS_SHOWN).collect());
    Schedule { name, settings, paused, next_ticks: next.unwrap_or_default(), last_run }
}

fn not_found(name: &str) -> Error {
    Error::new(Code::ScheduleNotFound, format!("there is no schedule {name:?}; `stepwell schedule list` lists them"))
}
