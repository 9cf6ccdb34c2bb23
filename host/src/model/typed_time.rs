//! Reads times as people type them: `2h`, `yesterday`, a date, or a date and a time with or without a zone.

use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};

use super::error::{Code, Error};
use super::limits::cut;
use super::time::{TimeRange, Timestamp};

/// Which way a bare duration such as `2h` points from now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Past,
    Future,
}

/// What a typed time leaves unsaid.
pub struct TimeReader {
    pub now: Timestamp,
    /// The zone of a time that names none.
    pub zone: TimeZone,
    pub direction: Direction,
}

impl TimeReader {
    /// Reads the value of the flag or parameter `name`. A day with no time means the start of that day, and a time
    /// before 1970 means the start of 1970.
    pub fn read(&self, name: &str, text: &str) -> Result<Timestamp, Error> {
        let millis = self.relative(text).or_else(|| self.absolute(text)).ok_or_else(|| {
            let way = if self.direction == Direction::Past { "ago" } else { "from now" };
            invalid(format!(
                "`{name}` is {text:?}, which is not a time; give a duration {way} (90m, 2h, 1h30m, 3d), a day \
                 (2026-03-14, today, yesterday, tomorrow), a day and a time (2026-03-14 09:30, yesterday 22:00), \
                 or those with a zone (2026-03-14T09:30:00Z, 2026-03-14 09:30+01:00, 2026-03-14 09:30 Europe/Oslo)"
            ))
        })?;
        Ok(Timestamp::from_millis(millis.try_into().unwrap_or(0)))
    }

    /// Reads both ends of a range, each given as its name and its value.
    pub fn range(&self, since: (&str, Option<&str>), until: (&str, Option<&str>)) -> Result<TimeRange, Error> {
        let read = |(name, text): (&str, Option<&str>)| text.map(|text| self.read(name, text)).transpose();
        let range = TimeRange { since: read(since)?, until: read(until)? };
        let (Some(start), Some(end)) = (range.since, range.until) else { return Ok(range) };
        let (since_name, until_name) = (since.0, until.0);
        if start > end {
            return Err(invalid(format!(
                "`{since_name}` is {start}, which is after `{until_name}`, {end}; \
                 give the earlier time as `{since_name}`"
            )));
        }
        // A program may well ask for an empty range. A person who types one day twice means the whole day.
        if since.1 == until.1 && until.1.is_some_and(|text| !text.contains(':')) {
            return Err(invalid(format!(
                "`{since_name}` and `{until_name}` are both {start}, so nothing lies between them; \
                 a day means its start, so for one whole day give the next day as `{until_name}`"
            )));
        }
        Ok(range)
    }

    fn relative(&self, text: &str) -> Option<i64> {
        let now = self.now.millis().cast_signed();
        if text.eq_ignore_ascii_case("now") {
            return Some(now);
        }
        // jiff would take `09:30:00` for a duration. Where durations count back, `+2h` could mean either way.
        if text.contains(':') || (text.starts_with('+') && self.direction == Direction::Past) {
            return None;
        }
        let duration = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        let millis = i64::try_from(duration.as_millis()).ok()?;
        // `2h ago` is negative already.
        Some(now + if self.direction == Direction::Past { -millis.abs() } else { millis })
    }

    fn absolute(&self, text: &str) -> Option<i64> {
        // ISO 8601 has no `9:30`.
        let text = match text.split_once(' ').filter(|(_, time)| time.find(':') == Some(1)) {
            Some((day, time)) => &format!("{day} 0{time}"),
            None => text,
        };
        let (text, zone) = match text.rsplit_once(' ').filter(|(time, _)| time.contains(':')) {
            None => (text.to_owned(), self.zone.clone()),
            Some((time, last)) => match last.chars().next()? {
                // In a query string, an offset's unescaped `+` arrives as a space.
                '0'..='9' => (format!("{}+{last}", time.trim_end()), self.zone.clone()),
                '+' | '-' => (format!("{time}{last}"), self.zone.clone()),
                _ => (format!("{time}[{last}]"), TimeZone::get(last).ok()?),
            },
        };
        let text = self.with_date(&text, &zone)?;
        let pieces = Pieces::parse(&text).ok()?;
        let named_zone = pieces.to_time_zone().ok()?;
        let zone = pieces.to_numeric_offset().map(TimeZone::fixed).or(named_zone).unwrap_or(zone);
        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(zone.to_timestamp(time).ok()?.as_millisecond())
    }

    /// Replaces a first word such as `yesterday` with its date.
    fn with_date(&self, text: &str, zone: &TimeZone) -> Option<String> {
        let (word, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        let today = zone.to_datetime(jiff::Timestamp::from_millisecond(self.now.millis().cast_signed()).ok()?).date();
        let date = match &*word.to_ascii_lowercase() {
            "yesterday" => today.yesterday().ok()?,
            "today" => today,
            "tomorrow" => today.tomorrow().ok()?,
            _ => return Some(text.into()),
        };
        Some(format!("{date}{rest}"))
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidRequest, cut(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In Oslo it is half past midnight on the 30th, and the clocks went forward on the 29th.
    fn in_oslo(direction: Direction) -> TimeReader {
        let now = serde_json::from_str(r#""2026-03-29T22:30:00Z""#).unwrap();
        TimeReader { now, zone: TimeZone::get("Europe/Oslo").unwrap(), direction }
    }

    #[test]
    fn each_form_of_a_time_is_read() {
        for (text, expected) in [
            ("now", "2026-03-29T22:30:00.000Z"),
            ("2h", "2026-03-29T20:30:00.000Z"),
            ("2 hours ago", "2026-03-29T20:30:00.000Z"),
            ("90m", "2026-03-29T21:00:00.000Z"),
            ("1h30m", "2026-03-29T21:00:00.000Z"),
            ("3d", "2026-03-26T22:30:00.000Z"),
            ("1w", "2026-03-22T22:30:00.000Z"),
            ("99999d", "1970-01-01T00:00:00.000Z"),
            ("today", "2026-03-29T22:00:00.000Z"),
            ("Yesterday", "2026-03-28T23:00:00.000Z"),
            ("yesterday 22:00", "2026-03-29T20:00:00.000Z"),
            ("yesterday 22:00 UTC", "2026-03-28T22:00:00.000Z"),
            ("2026-01-05", "2026-01-04T23:00:00.000Z"),
            ("2026-01-05 09:30", "2026-01-05T08:30:00.000Z"),
            ("2026-01-05 9:30", "2026-01-05T08:30:00.000Z"),
            ("2026-01-05T09:30:15", "2026-01-05T08:30:15.000Z"),
            ("2026-01-05T09:30Z", "2026-01-05T09:30:00.000Z"),
            ("2026-01-05T09:30:15.123456-05:00", "2026-01-05T14:30:15.123Z"),
            ("2026-01-05T09:30:00+05:30", "2026-01-05T04:00:00.000Z"),
            ("2026-01-05T09:30:00 05:30", "2026-01-05T04:00:00.000Z"),
            ("2026-01-05 09:30 +0530", "2026-01-05T04:00:00.000Z"),
            ("2026-01-05 09:30  0530", "2026-01-05T04:00:00.000Z"),
            ("2026-01-05 09:30 Asia/Tokyo", "2026-01-05T00:30:00.000Z"),
            ("2026-03-29 02:30", "2026-03-29T01:30:00.000Z"),
            ("1900-01-01", "1970-01-01T00:00:00.000Z"),
        ] {
            let time = in_oslo(Direction::Past).read("since", text).map_err(|error| error.message);
            assert_eq!(time.unwrap().to_string(), expected, "{text}");
        }
    }

    #[test]
    fn a_duration_can_count_forward() {
        let read = |text| in_oslo(Direction::Future).read("start_at", text).unwrap().to_string();
        assert_eq!([read("2h"), read("+2h")], ["2026-03-30T00:30:00.000Z"; 2]);
        assert_eq!(read("2h ago"), "2026-03-29T20:30:00.000Z");
        assert_eq!(read("tomorrow 08:00"), "2026-03-31T06:00:00.000Z");
    }

    #[test]
    fn what_is_not_a_time_is_refused_with_the_forms() {
        for text in [
            "",
            "2",
            "2x",
            "+2h",
            "1mo",
            "09:30",
            "09:30:00",
            "2026-02-30",
            "14/03/2026",
            "1800000000",
            "é: é",
            "today ",
            "2026-01-05 25:00",
            "2026-01-05 09:30 Mars/Base",
            "2026-01-05 09:30 pm",
        ] {
            let error = in_oslo(Direction::Past).read("since", text).expect_err(text);
            assert!(error.message.contains("1h30m"), "{}", error.message);
        }
    }

    #[test]
    fn a_range_must_run_forward() {
        let range = |since, until| in_oslo(Direction::Past).range(("since", Some(since)), ("until", Some(until)));
        assert!(range("2h", "1h").is_ok() && range("2026-01-05T09:30Z", "2026-01-05T09:30Z").is_ok());
        assert!(range("1h", "2h").unwrap_err().message.contains("is after `until`"));
        assert!(range("2026-01-05", "2026-01-05").unwrap_err().message.contains("the next day"));
    }
}
