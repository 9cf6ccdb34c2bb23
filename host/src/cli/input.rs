//! Reads and parses a command's input, from its arguments, from files and from standard input.

use std::io::Read;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow};

use crate::api::Problem;
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::limits::{KIB, PAYLOAD_BYTES};
use crate::model::throttle::Rate;

const LONGEST_DURATION: Duration = Duration::from_secs(36_525 * 24 * 60 * 60);

/// Parses an argument that is literal JSON, `@FILE`, or `-` for standard input. `what` names the value in errors.
pub fn json(what: &str, argument: &str) -> anyhow::Result<Json> {
    let (what, text) = match (argument, argument.strip_prefix('@')) {
        ("-", _) => (format!("{what} on standard input"), standard_input()?),
        (_, Some(path)) => (format!("{what} in {path}"), text(Path::new(path))?),
        _ => (what.into(), argument.into()),
    };
    let mut parsed = Json::parse_named(&what, text.trim_end()).map_err(Problem::from);
    if let (Err(problem), true) = (&mut parsed, text.starts_with(char::is_alphabetic)) {
        problem.detail += r#"; text needs double quotes, as in '"yes"'"#;
    }
    Ok(parsed?)
}

pub fn text(path: &Path) -> anyhow::Result<String> {
    decode(file(path, PAYLOAD_BYTES)?, &path.display().to_string())
}

pub fn standard_input() -> anyhow::Result<String> {
    decode(read("standard input", std::io::stdin(), 0, PAYLOAD_BYTES)?, "standard input")
}

pub fn file(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {name}"))?;
    read(&name, &file, file.metadata()?.len() as usize, limit)
}

/// Refuses input that is well over the limit, without reading all of it. The exact limit is checked where the bytes are
/// used.
fn read(name: &str, source: impl Read, mut size: usize, limit: usize) -> anyhow::Result<Vec<u8>> {
    let most = limit + KIB;
    let mut bytes = Vec::new();
    if size <= most {
        bytes.reserve_exact(size);
        size = source.take(most as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    }
    if size > most {
        return Err(Problem::from(Error::too_large(name, limit, size, "make it smaller")).into());
    }
    Ok(bytes)
}

pub(super) fn decode(bytes: Vec<u8>, name: &str) -> anyhow::Result<String> {
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Parses the `NAME=VALUE` of `--config` and `--label`.
pub fn pair(argument: &str) -> Result<(String, String), &'static str> {
    argument.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

/// Parses the `METRIC=NUMBER` of `--budget`.
pub fn amount(argument: &str) -> Result<(String, f64), &'static str> {
    let (metric, amount) = argument.rsplit_once('=').unwrap_or_default();
    let amount = amount.parse().ok().filter(|amount: &f64| amount.is_finite());
    Ok((metric.into(), amount.ok_or("write it as METRIC=NUMBER")?))
}

/// Parses a flag whose values are the variants of one of the API's enums.
pub fn word<T: serde::de::DeserializeOwned>(argument: &str) -> serde_json::Result<T> {
    serde_json::from_value(argument.into())
}

pub fn millis(argument: &str) -> Result<u64, humantime::DurationError> {
    Ok(humantime::parse_duration(argument)?.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Parses a rate such as `10/s`, `500/min` or `1/30s`.
pub fn rate(argument: &str) -> Result<Rate, String> {
    let parse = || {
        let (count, period) = argument.split_once('/')?;
        let period = period.trim();
        let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        Some(Rate::new(count.trim().parse().ok()?, millis(&format!("{one}{period}")).ok()?))
    };
    // To humantime, `M` is a month.
    let rate = parse().filter(|rate| rate.check().is_ok() && !argument.ends_with('M'));
    rate.ok_or_else(|| "give a whole number from 1, and a time of up to a year, as in 10/s, 500/m or 1/30s".into())
}

/// A length of time as people write it: `30s`, `1h 30m`, `7d`.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct HumanDuration(pub Duration);

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text).ok().filter(|&duration| duration <= LONGEST_DURATION);
        duration
            .map(Self)
            .ok_or_else(|| format!("{text:?} is no time of up to 100 years; write it like 30s, 12h or 7d"))
    }
}

impl TryFrom<String> for HumanDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
