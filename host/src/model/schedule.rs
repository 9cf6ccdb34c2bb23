//! Schedules, and when they tick.

use std::collections::BTreeMap;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::{Code, Error};
use super::json::Json;
use super::time::Timestamp;

const SHORTEST_INTERVAL_MS: u64 = 1000;
/// A tick that is this late was missed.
const LATE_MS: u64 = 60_000;

/// Give `cron` or `every_ms`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewSchedule {
    pub handler: String,
    #[serde(default)]
    pub input: Json,
    /// Five fields, or six with the seconds first.
    pub cron: Option<String>,
    /// Counts from when the schedule was set.
    pub every_ms: Option<u64>,
    /// An IANA name, for `cron`. By default UTC.
    pub time_zone: Option<String>,
    #[serde(default)]
    pub overlap: Overlap,
    #[serde(default)]
    pub catch_up: CatchUp,
    /// Each run gets these, and `schedule` with the schedule's name.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// What a tick does while an earlier run of the schedule is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// Which of the ticks that were missed start a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CatchUp {
    /// The latest.
    #[default]
    One,
    None,
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRow {
    pub namespace: String,
    pub name: String,
    /// Each write raises it by one, and conflicts unless the stored row has the revision before.
    pub revision: u64,
    pub terms: NewSchedule,
    pub set_at: Timestamp,
    pub paused: bool,
    /// The next tick. It is `None` if the schedule is paused, or has no more ticks.
    pub due: Option<Timestamp>,
    pub last_run: Option<String>,
}

pub enum Timetable {
    Cron(Box<Cron>, TimeZone),
    Every { from: Timestamp, interval_ms: u64 },
}

impl Timetable {
    pub fn new(terms: &NewSchedule, set_at: Timestamp) -> Result<Self, Error> {
        let invalid = |message: String| Error::new(Code::InvalidOption, super::limits::cut(message));
        let name = terms.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some());
        let zone = zone.ok_or_else(|| {
            invalid(format!("there is no time zone {name:?}; give an IANA name, such as Europe/Oslo"))
        })?;
        match (&terms.cron, terms.every_ms) {
            (Some(line), None) => {
                // A line that names its hour and minute ticks once on the days when the clocks change.
                let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line);
                let cron = cron.map_err(|error| {
                    invalid(format!("the cron line {line:?} is not valid: {error} Write it like \"30 9 * * MON-FRI\"."))
                })?;
                Ok(Self::Cron(cron.into(), zone))
            }
            (None, Some(interval_ms @ SHORTEST_INTERVAL_MS..)) => Ok(Self::Every { from: set_at, interval_ms }),
            (None, Some(_)) => Err(invalid("the interval must be at least a second".into())),
            _ => Err(invalid("give a schedule either a cron line or an interval".into())),
        }
    }

    /// The first tick that is later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = match self {
            Self::Every { from, interval_ms } => {
                from.plus_millis((time.since(*from).as_millis() as u64 / interval_ms + 1).saturating_mul(*interval_ms))
            }
            Self::Cron(cron, zone) => {
                let second = jiff::Timestamp::from_second(time.millis() as i64 / 1000).ok()?;
                let next = cron.find_next_occurrence(&second.to_zoned_datetime(zone.clone()), false).ok()?;
                Timestamp::from_millis(next.timestamp().as_millisecond().try_into().ok()?)
            }
        };
        (time < next && next < Timestamp::MAX).then_some(next)
    }

    /// `first` and the ticks that follow it.
    pub fn from(&self, first: Option<Timestamp>) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(first, |&tick| self.after(tick))
    }

    /// Decides what to do when the tick `due` has come. Returns the tick to start a run for, if any, and the tick that
    /// is due next.
    pub fn tick(&self, due: Timestamp, now: Timestamp, catch_up: CatchUp) -> (Option<Timestamp>, Option<Timestamp>) {
        let tick = if catch_up == CatchUp::All { due } else { self.latest(due, now) };
        let is_dropped = catch_up == CatchUp::None && tick.plus_millis(LATE_MS) <= now;
        ((!is_dropped).then_some(tick), self.after(tick))
    }

    /// Returns the last tick up to `now`. It searches backwards in growing spans, so that a long downtime is not walked
    /// tick by tick.
    fn latest(&self, due: Timestamp, now: Timestamp) -> Timestamp {
        let spans = std::iter::successors(Some(1000u64), |span| span.checked_mul(4));
        let mut starts = spans
            .map(|span| Timestamp::from_millis(now.millis().saturating_sub(span)))
            .take_while(|&start| start > due);
        let first = starts.find_map(|start| self.after(start).filter(|&tick| tick <= now)).unwrap_or(due);
        self.from(Some(first)).take_while(|&tick| tick <= now).last().unwrap_or(due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        serde_json::from_value(format!("{text}:00Z").into()).unwrap()
    }

    fn in_oslo(line: &str) -> Timetable {
        let terms =
            NewSchedule { cron: Some(line.into()), time_zone: Some("Europe/Oslo".into()), ..NewSchedule::default() };
        Timetable::new(&terms, Timestamp::default()).unwrap()
    }

    #[test]
    fn a_daily_time_ticks_once_when_the_clocks_skip_or_repeat_it() {
        for (line, after, ticks) in [
            ("30 2 * * *", "2027-03-27T00:00", ["2027-03-27T01:30", "2027-03-28T01:00", "2027-03-29T00:30"]),
            ("30 2 * * *", "2027-10-30T00:00", ["2027-10-30T00:30", "2027-10-31T00:30", "2027-11-01T01:30"]),
            ("30 2 * * *", "2027-10-31T01:10", ["2027-11-01T01:30", "2027-11-02T01:30", "2027-11-03T01:30"]),
            ("30 * * * *", "2027-10-31T00:00", ["2027-10-31T00:30", "2027-10-31T01:30", "2027-10-31T02:30"]),
            ("30 * * * *", "2027-03-28T00:00", ["2027-03-28T00:30", "2027-03-28T01:30", "2027-03-28T02:30"]),
        ] {
            let timetable = in_oslo(line);
            assert_eq!(
                Vec::from_iter(timetable.from(timetable.after(time(after))).take(3)),
                ticks.map(time),
                "{line} {after}"
            );
        }
    }

    #[test]
    fn missed_ticks_are_caught_up_as_asked() {
        let hourly = in_oslo("0 * * * *");
        let due = time("2027-01-01T00:00");
        let now = time("2031-05-05T05:05");
        let latest = Some(time("2031-05-05T05:00"));
        let next = Some(time("2031-05-05T06:00"));
        assert_eq!(hourly.tick(due, now, CatchUp::One), (latest, next));
        assert_eq!(hourly.tick(due, now, CatchUp::None), (None, next));
        assert_eq!(hourly.tick(due, now, CatchUp::All), (Some(due), Some(time("2027-01-01T01:00"))));
        assert_eq!(hourly.tick(due, due.plus_millis(5), CatchUp::None).0, Some(due));
    }
}
