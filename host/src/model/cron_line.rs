//! Reads a cron line as cron does, or as release 1 did. The `croner` crate parses the fields and finds the ticks.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use serde::{Deserialize, Serialize};

/// How a schedule's line is read. The schedule keeps these rules for as long as it keeps that line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CronRules {
    /// A field with a step counts as a wildcard when the clocks change, and as a restriction when days are matched.
    #[default]
    Release1,
    /// A field counts as a wildcard exactly if it starts with `*`, as in Vixie cron and cronie.
    Cron,
}

pub struct CronLine<'a> {
    /// The zone of a leading `TZ=` or `CRON_TZ=`.
    pub zone: Option<&'a str>,
    fields: Vec<&'a str>,
}

/// The fields whose wildcards matter.
struct Parts<'a> {
    /// The hour and the minute, after the second if there is one.
    time: &'a [&'a str],
    day: &'a str,
    weekday: &'a str,
    weekday_index: usize,
}

impl<'a> CronLine<'a> {
    pub fn split(line: &'a str) -> Self {
        let mut words = line.split_whitespace().peekable();
        let zone = words.peek().and_then(|&word| word.strip_prefix("TZ=").or(word.strip_prefix("CRON_TZ=")));
        let fields = words.skip(zone.is_some().into()).collect();
        Self { zone: zone.map(|zone| zone.trim_matches(['"', '\''])), fields }
    }

    /// The error names the cause and the remedy.
    pub fn parse(&self, rules: CronRules) -> Result<Cron, String> {
        if self.fields.first().is_some_and(|word| word.eq_ignore_ascii_case("@every")) {
            return Err("for an interval, give `every_ms` or `--every` in its place.".into());
        }
        let mut parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
        let mut fields = Vec::from_iter(self.fields.iter().map(ToString::to_string));
        if let Some(parts) = self.parts().filter(|_| rules == CronRules::Cron) {
            parser = parser.sloppy_ranges(true).dom_and_dow(parts.needs_both_days());
            if parts.is_fixed_time() {
                parser = parser.fixed_time_rule(FixedTimeRule::All);
            }
            fields[parts.weekday_index] = end_steps_on_saturday(parts.weekday);
        }
        parser.build().parse(&fields.join(" ")).map_err(|error| {
            format!("{error} Write it like \"30 9 * * MON-FRI\", with no command, and with each range rising.")
        })
    }

    /// Says how release 1's reading differs from cron's, if it does. `clocks_change` is whether they do in the zone.
    pub fn difference_of_release_1(&self, clocks_change: bool) -> Option<String> {
        let parts = self.parts()?;
        let is_unrestricted = |field: &str| matches!(field.split(',').next(), Some("*" | "?"));
        let days = parts.needs_both_days()
            && !is_unrestricted(parts.day)
            && !is_unrestricted(parts.weekday)
            && !parts.weekday.starts_with('+');
        let times = clocks_change && parts.is_fixed_time() && parts.time.iter().any(|field| field.contains(['/', '*']));
        let differences = [
            (days, "it ticks on a day that matches either the day of the month or the weekday, where cron needs both"),
            (times, "a change of the clocks skips or repeats its ticks, where cron would run each once"),
        ];
        let differences = Vec::from_iter(differences.into_iter().filter_map(|(holds, text)| holds.then_some(text)));
        (!differences.is_empty()).then(|| differences.join(", and "))
    }

    /// Returns `None` for a nickname such as `@daily`, and for a wrong number of fields.
    fn parts(&self) -> Option<Parts<'_>> {
        let day_index = match self.fields.len() {
            5 => 2,
            6 | 7 => 3,
            _ => return None,
        };
        let weekday_index = day_index + 2;
        let fields = &self.fields;
        Some(Parts {
            time: &fields[..day_index],
            day: fields[day_index],
            weekday: fields[weekday_index],
            weekday_index,
        })
    }
}

impl Parts<'_> {
    /// Otherwise a day that matches either field will do.
    fn needs_both_days(&self) -> bool {
        is_wildcard(self.day) || is_wildcard(self.weekday)
    }

    /// Whether the line names times of day, each of which ticks once even when the clocks skip or repeat it. `0/2` is
    /// another way to write `*/2`.
    fn is_fixed_time(&self) -> bool {
        !self.time.iter().any(|field| is_wildcard(field) || field.starts_with("0/"))
    }
}

fn is_wildcard(field: &str) -> bool {
    field.starts_with(['*', '?', '/'])
}

/// `MON/2` is Monday, Wednesday and Friday. Left alone, it would run on to 7, which is Sunday.
fn end_steps_on_saturday(weekday: &str) -> String {
    let items = weekday.split(',').map(|item| match item.split_once('/') {
        Some((start, step)) if !is_wildcard(item) && !start.contains('-') && start != "7" => {
            format!("{start}-6/{step}")
        }
        _ => item.into(),
    });
    Vec::from_iter(items).join(",")
}
