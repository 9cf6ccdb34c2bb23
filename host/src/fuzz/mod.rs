//! The targets of fuzzing. `quick` feeds them blind mutations, and `guided` hands them to libFuzzer for `scripts/fuzz`.
//!
//! A parser that is private to its folder has its check there, in a file `fuzz.rs`.

mod export;
#[cfg(fuzzing)]
mod guided;
mod journal;
mod json;
#[cfg(not(fuzzing))]
mod quick;
mod text;

use crate::cli::fuzz as cli;
use crate::engine::{cluster_fuzz, queues_fuzz};
use crate::sandbox::{self, http, prepare};
use crate::store::{postgres, redis};

/// Gives an input to a parser, and returns whether the parser accepted it. It panics if what was accepted is unusable, or
/// means something else when it is written again. It opens no socket, and no file that the input names.
type Check = fn(&[u8]) -> bool;

struct Parser {
    name: &'static str,
    check: Check,
    /// The check accepts each of these.
    seeds: Vec<Vec<u8>>,
    /// How many blind mutations the quick tier tries.
    mutations: usize,
    /// More than this many of those must be accepted, or they do not reach past the syntax.
    accepted: usize,
}

fn parser(name: &'static str, check: Check, seeds: &[impl AsRef<[u8]>], mutations: usize, accepted: usize) -> Parser {
    Parser { name, check, seeds: seeds.iter().map(|seed| seed.as_ref().into()).collect(), mutations, accepted }
}

/// Parsers that share a corpus. Each of them gets every input.
struct Target {
    name: &'static str,
    parsers: fn() -> Vec<Parser>,
}

const TARGETS: [Target; 8] = [
    Target { name: "component", parsers: component },
    Target { name: "prepare", parsers: prepare },
    Target { name: "journal", parsers: journal },
    Target { name: "export", parsers: export },
    Target { name: "json", parsers: json },
    Target { name: "http", parsers: http },
    Target { name: "typed", parsers: typed },
    Target { name: "stores", parsers: stores },
];

fn component() -> Vec<Parser> {
    vec![parser("split", sandbox::fuzz::splits, &sandbox::fuzz::components(), 3000, 20)]
}

fn prepare() -> Vec<Parser> {
    vec![parser("link", prepare::fuzz::links, &prepare::fuzz::components(), 2000, 20)]
}

fn journal() -> Vec<Parser> {
    vec![
        parser("steps", journal::replays_fixed_calls, &[journal::STEPS], 20_000, 500),
        parser("every entry", journal::replays_its_own_calls, &journal::segments(), 3000, 100),
        parser("chunks", journal::chunks, journal::CHUNKS, 3000, 100),
    ]
}

fn export() -> Vec<Parser> {
    vec![
        parser("file", export::file, &[export::gzip(&export::seed_tar())], 3000, 0),
        parser("tar", export::tar, &[export::seed_tar()], 3000, 0),
        parser("parts", export::parts, &[export::seed_parts()], 500, 10),
    ]
}

fn json() -> Vec<Parser> {
    vec![
        parser("options", json::options, json::OPTIONS, 20_000, 1000),
        parser("payload", json::payload, json::PAYLOADS, 5000, 10),
        parser("webhook's reply", json::web_reply, json::WEB_REPLIES, 3000, 50),
        parser("schedule's row", json::schedule_row, json::SCHEDULE_ROWS, 1000, 10),
        parser("notices", cluster_fuzz::notices, cluster_fuzz::NOTICES, 2000, 100),
    ]
}

fn http() -> Vec<Parser> {
    vec![
        parser("origin", text::origin, text::ORIGINS, 10_000, 10),
        parser("trace", text::trace, text::TRACES, 10_000, 10),
        parser("range", text::range, text::RANGES, 3000, 100),
        parser("link token", text::link_token, &text::link_tokens(), 2000, 10),
        parser("task token", queues_fuzz::task_token, queues_fuzz::TASK_TOKENS, 2000, 100),
        parser("cursor", text::cursor, text::CURSORS, 2000, 100),
        parser("Retry-After", text::retry_delay, text::RETRY_DELAYS, 2000, 100),
        parser("placeholders", http::fuzz::placeholders, http::fuzz::PLACEHOLDERS, 2000, 100),
        parser("redirects", http::fuzz::redirects, http::fuzz::LOCATIONS, 1000, 100),
        parser("proxy", http::fuzz::proxy, http::fuzz::PROXIES, 1000, 10),
        parser("server-sent events", cli::server_events, cli::SERVER_EVENTS, 1000, 100),
    ]
}

/// What people type into flags and files.
fn typed() -> Vec<Parser> {
    vec![
        parser("time", text::time, text::TIMES, 3000, 50),
        parser("cron line", text::cron_line, text::CRON_LINES, 1000, 10),
        parser("duration", cli::duration, cli::DURATIONS, 2000, 100),
        parser("rate", cli::rate, cli::RATES, 2000, 50),
        parser("label", cli::label, cli::LABELS, 1000, 100),
        parser("text", cli::text, cli::TEXTS, 1000, 100),
        parser("handler.toml", cli::manifest, cli::MANIFESTS, 1000, 10),
        parser("stepwell.toml", cli::settings, cli::SETTINGS, 1000, 10),
        parser("scenario", cli::scenario, cli::SCENARIOS, 1000, 10),
    ]
}

fn stores() -> Vec<Parser> {
    vec![
        parser("PostgreSQL's URL", postgres::fuzz::url, postgres::fuzz::URLS, 2000, 100),
        parser("password file", postgres::fuzz::password_file, postgres::fuzz::PASSWORD_FILES, 2000, 100),
        parser("Redis's URL", redis::fuzz::url, redis::fuzz::URLS, 2000, 100),
        parser("Redis's reply", redis::fuzz::reply, &redis::fuzz::replies(), 3000, 100),
    ]
}
