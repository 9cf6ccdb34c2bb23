//! Schedules, and when they tick.

use std::collections::BTreeMap;

use croner::Cron;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cron_line::{CronLine, CronRules};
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
    /// Five fields, or six with the seconds first. `TZ=ZONE` may precede them.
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

impl NewSchedule {
    /// The zone that `time_zone` or the cron line names.
    pub(crate) fn zone_name(&self) -> &str {
        let in_line = self.cron.as_deref().and_then(|line| CronLine::split(line).zone);
        in_line.or(self.time_zone.as_deref()).unwrap_or("UTC")
    }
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRow {
    pub namespace: String,
    pub name: String,
    /// Each write raises it by one, and conflicts unless the stored row has the revision before. It starts at a random
    /// number, so that a write which was meant for a deleted schedule does not fit a new one of that name.
    pub revision: u64,
    pub terms: NewSchedule,
    #[serde(default)]
    pub cron_rules: CronRules,
    pub set_at: Timestamp,
    pub paused: bool,
    /// The next tick. It is `None` if the schedule is paused, or has no more ticks.
    pub due: Option<Timestamp>,
    pub last_run: Option<String>,
    #[serde(skip)]
    pub unknown: UnknownFields,
}

type Fields = BTreeMap<String, Json>;

/// The fields that a later release has stored in a row and in its terms. This release only writes them back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnknownFields {
    row: Fields,
    terms: Fields,
}

/// A stored schedule that cannot be decoded. It can still be listed, replaced and deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct UnreadableSchedule {
    pub namespace: String,
    pub name: String,
    pub revision: u64,
    pub cause: String,
}

pub type StoredSchedule = Result<ScheduleRow, UnreadableSchedule>;

impl ScheduleRow {
    /// [`NewSchedule`] refuses unknown fields, as it must in a request, so those are taken out first.
    pub fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        let mut row: Fields = serde_json::from_slice(bytes)?;
        let mut terms: Fields = serde_json::from_str(row.get("terms").map_or("null", Json::as_str))?;
        let unknown = UnknownFields {
            row: take_unknown(&mut row, &Self::default()),
            terms: take_unknown(&mut terms, &NewSchedule::default()),
        };
        row.insert("terms".into(), Json::of(&terms));
        Ok(Self { unknown, ..serde_json::from_str(Json::of(&row).as_str())? })
    }

    pub fn encode(&self) -> Json {
        let mut terms = fields_of(&self.terms);
        terms.extend(self.unknown.terms.clone());
        let mut row = fields_of(self);
        row.extend(self.unknown.row.clone());
        row.insert("terms".into(), Json::of(&terms));
        Json::of(&row)
    }

    pub fn timetable(&self) -> Result<Timetable, Error> {
        Timetable::new(&self.terms, self.cron_rules, self.set_at)
    }

    /// Says why the schedule does not tick as its settings suggest, if that is so.
    pub fn warning(&self) -> Option<String> {
        match self.timetable() {
            Err(error) => Some(format!("it cannot tick, because {}", error.message)),
            Ok(Timetable::Cron(_, zone)) if self.cron_rules == CronRules::Release1 => {
                let set_at = jiff::Timestamp::from_millisecond(self.set_at.millis() as i64).ok()?;
                let clocks_change = zone.following(set_at).next().is_some();
                let difference = CronLine::split(self.terms.cron.as_ref()?).difference_of_release_1(clocks_change)?;
                Some(format!(
                    "it keeps the meaning that it had in release 1: {difference}; for cron's meaning, delete it and add it again"
                ))
            }
            Ok(_) => None,
        }
    }
}

fn fields_of(value: &impl Serialize) -> Fields {
    Json::of(value).decode().expect("a struct is an object")
}

fn take_unknown(fields: &mut Fields, example: &impl Serialize) -> Fields {
    let known = fields_of(example);
    fields.extract_if(.., |name, _| !known.contains_key(name)).collect()
}

pub enum Timetable {
    Cron(Box<Cron>, TimeZone),
    Every { from: Timestamp, interval_ms: u64 },
}

impl Timetable {
    pub fn new(terms: &NewSchedule, rules: CronRules, set_at: Timestamp) -> Result<Self, Error> {
        let invalid = |message: String| Error::new(Code::InvalidOption, super::limits::cut(message));
        let name = terms.zone_name();
        if let Some(other) = terms.time_zone.as_ref().filter(|other| !other.eq_ignore_ascii_case(name)) {
            return Err(invalid(format!("the cron line has the time zone {name:?}, and not {other:?}; give only one")));
        }
        let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some());
        let zone = zone.ok_or_else(|| {
            invalid(format!("there is no time zone {name:?}; give an IANA name, such as Europe/Oslo"))
        })?;
        match (&terms.cron, terms.every_ms) {
            (Some(line), None) => {
                let cron = CronLine::split(line).parse(rules);
                let cron = cron.map_err(|error| invalid(format!("the cron line {line:?} is not valid: {error}")))?;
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
        Timetable::new(&terms, CronRules::Cron, Timestamp::default()).unwrap()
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
