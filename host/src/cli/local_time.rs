//! Reads the times in flags by this machine's clock and time zone.

use anyhow::bail;
use jiff::tz::TimeZone;

use crate::model::time::{TimeRange, Timestamp};
use crate::model::typed_time::{Direction, TimeReader};

fn reader(direction: Direction) -> anyhow::Result<TimeReader> {
    let zone = match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => zone,
        (Err(_), Some(name)) => {
            bail!("TZ is {name:?}, which is not a time zone; give an IANA name, such as Europe/Oslo")
        }
        // A machine with no zone, as many containers are, keeps UTC.
        (Err(_), None) => TimeZone::UTC,
    };
    let now = Timestamp::from_millis(jiff::Timestamp::now().as_millisecond().try_into().unwrap_or(0));
    Ok(TimeReader { now, zone, direction })
}

/// Reads a range in the past from two flags, each given as its name and its value.
pub fn range(since: (&str, Option<&str>), until: (&str, Option<&str>)) -> anyhow::Result<TimeRange> {
    if since.1.is_none() && until.1.is_none() {
        return Ok(TimeRange::default());
    }
    Ok(reader(Direction::Past)?.range(since, until).map_err(crate::api::Problem::from)?)
}

/// Reads the value of a flag in which a duration counts from now.
pub fn future(flag: &str, text: &str) -> anyhow::Result<Timestamp> {
    Ok(reader(Direction::Future)?.read(flag, text).map_err(crate::api::Problem::from)?)
}
