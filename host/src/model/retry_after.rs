//! The `Retry-After` header of a reply to one of the host's own requests.

use std::time::Duration;

use super::time::Timestamp;

/// Returns the pause that a reply asks for, in seconds or as a date. A date is compared with the reply's own `Date`
/// if it has one, so that the two machines' clocks need not agree.
pub fn retry_after(headers: &http::HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    if let Ok(seconds) = text("retry-after")?.parse() {
        return Some(Duration::from_secs(seconds));
    }
    Some(date("retry-after")?.duration_since(date("date").unwrap_or(now.into())).unwrap_or_default())
}

#[cfg(test)]
#[test]
fn a_pause_is_read_from_seconds_or_from_a_date() {
    // This is 08:00 on 15 January 2027.
    let now = Timestamp::from_millis(1_800_000_000_000);
    for (value, date, seconds) in [
        ("7", None, Some(7)),
        ("Fri, 15 Jan 2027 08:01:00 GMT", None, Some(60)),
        ("Fri, 15 Jan 2027 08:01:00 GMT", Some("Fri, 15 Jan 2027 08:00:50 GMT"), Some(10)),
        ("Fri, 15 Jan 2027 07:00:00 GMT", None, Some(0)),
        ("soon", None, None),
    ] {
        let mut headers = http::HeaderMap::new();
        headers.insert("retry-after", value.parse().unwrap());
        headers.extend(date.map(|date| (http::header::DATE, date.parse().unwrap())));
        assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{value}");
    }
}
