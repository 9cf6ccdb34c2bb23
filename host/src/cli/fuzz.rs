//! Fuzzing of what the command line reads: flags' values, users' files and a host's events.

use std::convert::Infallible;
use std::path::Path;

use axum::body::Body;
use futures::FutureExt;

use super::entry_line::Line;
use super::input::{self, HumanDuration};
pub use super::settings::fuzz::*;
use super::terminal::harmless;
pub use super::test::fuzz::*;
use super::watch::{Events, ServerEvent};
use crate::model::limits::check_label_name;
use crate::model::version::Deployment;
use crate::project::Manifest;

pub const DURATIONS: &[&str] = &["30s", "1h 30m", "1.5days", "250ms"];

pub fn duration(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let millis = input::millis(&text).ok();
    let Ok(HumanDuration(duration)) = text.parse() else { return false };
    assert_eq!(millis.map(u128::from), Some(duration.as_millis()));
    assert_eq!(humantime::format_duration(duration).to_string().parse::<HumanDuration>().unwrap().0, duration);
    true
}

pub const RATES: &[&str] = &["10/s", "500 / min", "1/1h 30m"];

pub fn rate(input: &[u8]) -> bool {
    let Ok(rate) = input::rate(&String::from_utf8_lossy(input)) else { return false };
    assert_eq!(input::rate(&rate.to_string()), Ok(rate));
    assert!(rate.interval_us() > 0);
    true
}

pub const LABELS: &[&str] = &["team=a=b", "tokens=1.5e3"];

pub fn label(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    if check_label_name(&text).is_ok() {
        assert_eq!(input::pair(&format!("{text}=v")), Ok((text.to_string(), "v".into())));
    }
    if let Ok((metric, amount)) = input::amount(&text) {
        assert_eq!(input::amount(&format!("{metric}={amount}")), Ok((metric, amount)));
    }
    let Ok((name, value)) = input::pair(&text) else { return false };
    assert_eq!(format!("{name}={value}"), text);
    true
}

pub const TEXTS: &[&str] = &["\u{feff}{\"é\": 1}\r\n", "\x1b[2J\u{9b}1\t"];

/// Decoding loses only byte order marks, and the text cannot control a terminal once it is printed.
pub fn text(input: &[u8]) -> bool {
    let Ok(text) = input::decode(input.into(), "the file") else { return false };
    let lost = input.strip_suffix(text.as_bytes()).unwrap();
    assert!(lost.chunks(3).all(|mark| mark == "\u{feff}".as_bytes()) && !text.starts_with('\u{feff}'));
    assert!(harmless(&text).chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
    true
}

pub const MANIFESTS: &[&str] = &[r#"name = "n"
language = "typescript"
edition = 2
allow_http = ["https://*.example.com"]
locales = ["de"]
memory_mib = 64
[config]
a = "1"
[env.staging]
allow_queues = ["q"]
config = { a = "2" }"#];

/// A manifest's settings reach the host as they are.
pub fn manifest(input: &[u8]) -> bool {
    let Ok(manifest) = toml::from_str::<Manifest>(&String::from_utf8_lossy(input)) else { return false };
    let _ = manifest.check(Path::new("handler.toml"));
    for deployment in [manifest.deployment(None).unwrap()].into_iter().chain(manifest.deployment(Some("staging"))) {
        if deployment.check().is_ok() {
            let sent = serde_json::to_string(&deployment).unwrap();
            assert_eq!(serde_json::from_str::<Deployment>(&sent).unwrap(), deployment);
        }
    }
    true
}

pub const SERVER_EVENTS: &[&str] = &[
    "id: 1\ndata: {\"seq\":1,\"at\":\"2030-01-01T00:00:00Z\",\"kind\":\"step.completed\",\"name\":\"é\",\"result\":1}\n\n",
    ":\n\nevent: chunk\nid: 9\ndata: 1\n\ndata: 2\n\n",
];

/// The events do not depend on how the network cuts the stream.
pub fn server_events(input: &[u8]) -> bool {
    let read = |size: usize| {
        let frames = Vec::from_iter(input.chunks(size).map(|frame| Ok::<_, Infallible>(frame.to_vec())));
        let mut events = Events::new(Body::from_stream(futures::stream::iter(frames)));
        let events = std::iter::from_fn(|| events.next().now_or_never().unwrap());
        Vec::from_iter(events.map(|ServerEvent { id, is_chunk, data }| (id, is_chunk, data)))
    };
    let events = read(usize::MAX);
    assert_eq!(read(1 + input.len() / 16), events);
    for line in events.iter().filter_map(|(.., data)| Line::read(data).ok()) {
        line.as_row();
        line.as_update();
    }
    !events.is_empty()
}
