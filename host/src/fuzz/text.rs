//! The small parsers of `model`, and cursors.

use jiff::tz::TimeZone;

use crate::engine::types::Paging;
use crate::model::blob::ByteRange;
use crate::model::cron_line::CronRules;
use crate::model::link::LinkToken;
use crate::model::origin::{Allowed, Origin, OriginPattern};
use crate::model::retry_after::retry_after;
use crate::model::schedule::{CatchUp, NewSchedule, Timetable};
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::typed_time::{Direction, TimeReader};

/// Half an hour before Oslo's clocks go forward in 2030.
const NOW: Timestamp = Timestamp::from_millis(1_901_147_400_000);

pub const ORIGINS: &[&str] = &["https://*.example.com:8443", "http://[::1]:80", "HTTP://0x7f.1:80"];

/// A pattern means the same when written again, and one with no star allows just the origin that it names.
pub fn origin(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Ok(pattern) = text.parse::<OriginPattern>() else { return false };
    let written = String::from(pattern.clone());
    assert_eq!(written.parse::<OriginPattern>().ok().as_ref(), Some(&pattern));
    if !written.contains('*') {
        let (origin, patterns) = (Origin::parse(&text).unwrap(), [pattern]);
        assert_eq!(OriginPattern::allow(&patterns, &origin), Some(Allowed::ByName));
        assert_eq!(OriginPattern::allow(&patterns, &Origin { port: origin.port ^ 1, ..origin }), None);
    }
    true
}

/// `traceparent`, and `tracestate` on the next line.
pub const TRACES: &[&str] = &[
    "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "01-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-ff-more\na=1, b@c=x y,,d=2",
];

pub fn trace(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (parent, state) = text.split_once('\n').map_or((&*text, None), |(parent, state)| (parent, Some(state)));
    let Some(span) = SpanId::from_headers(Some(parent), state) else { return false };
    let mut headers = http::HeaderMap::new();
    span.add_to(&mut headers);
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
    assert_eq!(SpanId::from_headers(header("traceparent"), header("tracestate")), Some(span));
    true
}

pub const RANGES: &[&str] = &["bytes=0-1023", "Bytes=7-", "bytes= -5"];

pub fn range(input: &[u8]) -> bool {
    let Ok(range) = ByteRange::parse(input) else { return false };
    for size in [0, 1, 1000, u64::MAX] {
        let Ok(offsets) = range.within(size) else { continue };
        assert!(offsets.start < offsets.end && offsets.end <= size);
        let written = format!("bytes={}-{}", offsets.start, offsets.end - 1);
        assert_eq!(ByteRange::parse(written.as_bytes()).unwrap().within(size).unwrap(), offsets);
    }
    true
}

const LINK_SEED: [u8; 32] = [7; 32];

fn text_of(token: &LinkToken) -> String {
    token.url("").trim_start_matches("/links/").into()
}

pub fn link_tokens() -> [String; 1] {
    [text_of(&LinkToken::sign(5, NOW, &LINK_SEED))]
}

/// No edit of a token is signed.
pub fn link_token(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some(token) = LinkToken::parse(&text) else { return false };
    let again = LinkToken::parse(&text_of(&token)).unwrap();
    assert_eq!((again.run, again.expires_at), (token.run, token.expires_at));
    assert_eq!(token.is_signed(&LINK_SEED), text == text_of(&LinkToken::sign(token.run, token.expires_at, &LINK_SEED)));
    true
}

pub const CURSORS: &[&str] = &["12", "12.345", "1.2.3"];

/// A cursor's numbers fit the stores' signed columns.
pub fn cursor(input: &[u8]) -> bool {
    let paging = |cursor: String| Paging { limit: None, cursor: Some(cursor) };
    let given = paging(String::from_utf8_lossy(input).into());
    let numbers = given.numbers().ok();
    if let Some([first, second, third]) = numbers {
        assert_eq!(paging(format!("{first}.{second}.{third}")).numbers().ok(), numbers);
    }
    if let Ok((first, second)) = given.pair() {
        assert_eq!(numbers, Some([first, second, 0]));
    }
    let all = Vec::from_iter(numbers.into_iter().flatten().chain(given.position().ok().flatten()));
    assert!(all.iter().all(|&number| i64::try_from(number).is_ok()));
    !all.is_empty()
}

pub const RETRY_DELAYS: &[&str] = &["120", "Sun, 31 Mar 2030 01:00:00 GMT"];

pub fn retry_delay(input: &[u8]) -> bool {
    let headers = |value| http::HeaderMap::from_iter([(http::header::RETRY_AFTER, value)]);
    let Ok(value) = http::HeaderValue::from_bytes(input) else { return false };
    let Some(delay) = retry_after(&headers(value), NOW) else { return false };
    assert_eq!(retry_after(&headers(delay.as_secs().into()), NOW), Some(delay));
    true
}

pub const TIMES: &[&str] = &[
    "1h30m",
    "2 days ago",
    "yesterday 9:30",
    "2026-03-14",
    "2026-03-14T09:30:00.5Z",
    "2026-03-14 09:30 01:00",
    "2026-03-29 02:30 Europe/Oslo",
];

pub fn time(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let accepts = |direction| {
        let reader = TimeReader { now: NOW, zone: TimeZone::get("Europe/Oslo").unwrap(), direction };
        let Ok(time) = reader.read("time", &text) else { return false };
        assert_eq!(serde_json::from_value::<Timestamp>(time.to_string().into()).unwrap(), time);
        // jiff's times end a day before ours.
        if time.plus_millis(2 * 24 * 60 * 60 * 1000) < Timestamp::MAX {
            assert_eq!(reader.read("time", &time.to_string()).unwrap(), time);
        }
        true
    };
    accepts(Direction::Past) | accepts(Direction::Future)
}

pub const CRON_LINES: &[&str] = &[
    "30 9 * * MON-FRI",
    "TZ=Europe/Oslo 30 2 */2 * MON/2",
    "0/15 * 1-3,5 L JAN-DEC ? 2030",
    "0 0 15W * 5#2",
    "@daily",
];

/// Ticks rise, and a tick is the first that follows the instant before it.
pub fn cron_line(input: &[u8]) -> bool {
    let terms = NewSchedule { cron: Some(String::from_utf8_lossy(input).into()), ..NewSchedule::default() };
    let accepts = |rules| {
        let Ok(timetable) = Timetable::new(&terms, rules, NOW) else { return false };
        if let Some(first) = timetable.after(NOW) {
            assert_eq!(timetable.after(Timestamp::from_millis(first.millis() - 1)), Some(first));
            let now = first.plus_millis(2000);
            let (tick, next) = timetable.tick(first, now, CatchUp::One);
            assert!(tick.is_some_and(|tick| (first..=now).contains(&tick)) && next.is_none_or(|next| next > now));
        }
        true
    };
    accepts(CronRules::Release1) | accepts(CronRules::Cron)
}
