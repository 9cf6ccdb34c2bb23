//! Sets, lists, pauses and deletes schedules.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Cron, concurrency_key, run_for_tick};
use crate::engine::types::{Created, List, Paging, Schedule};
use crate::model::cron_line::CronRules;
use crate::model::error::{Code, Error};
use crate::model::limits::{NAME_CHARACTERS, check_name};
use crate::model::schedule::{CatchUp, NewSchedule, Overlap, ScheduleRow, StoredSchedule, UnreadableSchedule};
use crate::store::{Existence, Insertion, ScheduleWrite};

const TICKS_SHOWN: usize = 3;
/// Showing a schedule reads its concurrency key, and a listing should not wait for each round trip in turn.
const SHOWN_AT_ONCE: usize = 4;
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
        loop {
            let old = self.store.schedule(namespace, name).await?;
            let readable = old.as_ref().and_then(|old| old.as_ref().ok());
            if let Some(same) = readable.filter(|old| old.terms == settings) {
                return Ok(Created { value: self.show(Ok(same.clone())).await?, is_new: false });
            }
            let mut row = self.new_row(namespace, name, &settings, readable).await?;
            let is_stored = match &old {
                Some(Ok(ScheduleRow { revision, .. }) | Err(UnreadableSchedule { revision, .. })) => {
                    row.revision = *revision;
                    self.save(&mut row).await? == ScheduleWrite::Stored
                }
                None => {
                    let insertion = self.store.add_schedule(row.clone()).await?;
                    self.announce_change();
                    insertion == Insertion::Inserted
                }
            };
            if is_stored {
                return Ok(Created { value: self.show(Ok(row)).await?, is_new: old.is_none() });
            }
        }
    }

    /// Checks the settings, and returns the row that has them. `old` is the schedule that they replace.
    async fn new_row(
        &self,
        namespace: &str,
        name: &str,
        settings: &NewSchedule,
        old: Option<&ScheduleRow>,
    ) -> Result<ScheduleRow, Error> {
        let set_at = self.environment.now();
        let random = self.environment.random(("a schedule's revision", namespace, name, set_at));
        let mut row = ScheduleRow {
            namespace: namespace.into(),
            name: name.into(),
            // The shift leaves the revision room to rise.
            revision: u64::from_be_bytes(random) >> 12,
            terms: settings.clone(),
            // A change to another setting must not change when the schedule ticks.
            cron_rules: old.filter(|old| old.terms.cron == settings.cron).map_or(CronRules::Cron, |old| old.cron_rules),
            set_at,
            paused: old.is_some_and(|old| old.paused),
            last_run: old.and_then(|old| old.last_run.clone()),
            ..ScheduleRow::default()
        };
        let never = || Error::new(Code::InvalidOption, "the schedule would never tick; check its days and months");
        let first = row.timetable()?.after(set_at).ok_or_else(never)?;
        run_for_tick(name, settings, first).check()?;
        self.catalog.handlers.version(namespace, &settings.handler, None).await?;
        row.due = (!row.paused).then_some(first);
        Ok(row)
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Schedule>, Error> {
        let limit = paging.limit()?;
        let rows = self.store.schedules(namespace, &paging.cursor.unwrap_or_default(), limit + 1).await?;
        let schedules =
            stream::iter(rows).map(|row| self.show(row)).buffered(SHOWN_AT_ONCE).boxed().try_collect().await?;
        Ok(List::by_name(schedules, limit, |schedule| &schedule.name))
    }

    pub async fn set_paused(&self, namespace: &str, name: &str, paused: bool) -> Result<Schedule, Error> {
        loop {
            let stored = self.store.schedule(namespace, name).await?.ok_or_else(|| not_found(name))?;
            let mut row = stored.map_err(|unreadable| {
                Error::new(Code::Damaged, format!("the schedule {name:?} does not tick: {}", warning_of(&unreadable)))
            })?;
            if row.paused == paused {
                return self.show(Ok(row)).await;
            }
            row.paused = paused;
            row.due = if paused { None } else { row.timetable()?.after(self.environment.now()) };
            if self.save(&mut row).await? == ScheduleWrite::Stored {
                return self.show(Ok(row)).await;
            }
        }
    }

    pub async fn delete(&self, namespace: &str, name: &str) -> Result<(), Error> {
        match self.store.delete_schedule(namespace, name, self.environment.now()).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => Err(not_found(name)),
        }
    }

    async fn show(&self, stored: StoredSchedule) -> Result<Schedule, Error> {
        let (warning, skipping, row) = match stored {
            Ok(row) => (row.warning(), self.is_skipping(&row).await?, row),
            Err(unreadable) => {
                (Some(warning_of(&unreadable)), false, ScheduleRow { name: unreadable.name, ..ScheduleRow::default() })
            }
        };
        let next = row.timetable().map(|timetable| timetable.from(row.due).take(TICKS_SHOWN).collect());
        let ScheduleRow { name, terms: settings, paused, last_run, .. } = row;
        Ok(Schedule { name, settings, paused, skipping, next_ticks: next.unwrap_or_default(), last_run, warning })
    }

    async fn is_skipping(&self, row: &ScheduleRow) -> Result<bool, Error> {
        if row.paused || row.terms.overlap != Overlap::Skip {
            return Ok(false);
        }
        // A run that queues for the key would get it before a tick's run.
        let (held, first_queued) = self.runs.key_use(&row.namespace, &concurrency_key(&row.name)).await?;
        Ok(!held.is_empty() || first_queued.is_some())
    }
}

pub(super) fn warning_of(UnreadableSchedule { cause, .. }: &UnreadableSchedule) -> String {
    format!("it cannot be read ({cause}); upgrade stepwell, or add the schedule again")
}

fn not_found(name: &str) -> Error {
    Error::new(Code::ScheduleNotFound, format!("there is no schedule {name:?}; `stepwell schedule list` lists them"))
}
