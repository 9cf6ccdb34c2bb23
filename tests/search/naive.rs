//! Random searches over made-up runs must agree with a filter that looks at every run.
//! `SEARCH_SEED` and `SEARCH_ROUNDS` pick other runs and more searches.

use std::collections::HashMap;
use std::fmt::Write;

use rand::rngs::ChaCha20Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use stepwell::internal::RunQuery;
use stepwell::{Status, Timestamp};

use crate::support::*;

/// Enough that a search needs several moves, and that a cover does not fit in one.
const RUNS: u64 = 12_000;
const START: u64 = 1_700_000_000_000;
const STATUSES: [Status; 5] = [Status::Completed, Status::Failed, Status::Cancelled, Status::Waiting, Status::Blocked];
const PREFIXES: [&str; 7] = ["r", "r-old", "r-new", "r-é%", "r-é_", "r-old1", "x"];
const LABELS: [(&str, &str); 8] = [
    ("side", "even"),
    ("side", "odd"),
    ("plan", "pro"),
    ("plan", "free"),
    ("era", "old"),
    ("era", "new"),
    ("rare", "yes"),
    ("none", "none"),
];

struct Made {
    key: u64,
    namespace: &'static str,
    id: String,
    handler: &'static str,
    version: u32,
    status: Status,
    code: Option<&'static str>,
    parent: Option<u64>,
    created: u64,
    updated: u64,
    retried: bool,
    labels: Vec<(&'static str, &'static str)>,
}

fn pick<T: Copy>(random: &mut ChaCha20Rng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

fn maybe<T>(random: &mut ChaCha20Rng, chance: f64, make: impl FnOnce(&mut ChaCha20Rng) -> T) -> Option<T> {
    random.random_bool(chance).then(|| make(random))
}

fn make(random: &mut ChaCha20Rng, number: u64) -> Made {
    let key_time = START + number * 100;
    let era = if number < RUNS / 3 || random.random_bool(0.001) { "old" } else { "new" };
    // The values around a second and ten seconds are those at which a run enters an index.
    let skew = maybe(random, 0.3, |random| pick(random, &[1, 999, 1000, 1001, 600_000, 5_000_000])).unwrap_or(0);
    let updated = key_time + pick(random, &[0, 0, 50, 9_999, 10_000, 10_001, 300_000, 2_000_000]);
    let status = maybe(random, 0.5, |random| pick(random, &STATUSES)).unwrap_or(Status::Completed);
    let has_error = ![Status::Completed, Status::Waiting].contains(&status);
    let is_even = number.is_multiple_of(2);
    let mut labels = vec![
        ("side", if is_even { "even" } else { "odd" }),
        ("plan", if is_even == random.random_bool(0.002) { "pro" } else { "free" }),
        ("era", era),
    ];
    labels.extend(maybe(random, 0.005, |_| ("rare", "yes")));
    Made {
        key: key_time << 20 | pick(random, &[0, 12_345, (1 << 20) - 1]),
        namespace: if random.random_bool(0.05) { "other" } else { "default" },
        id: format!(
            "r-{}{}",
            maybe(random, 0.02, |random| pick(random, &["é%", "é_"])).unwrap_or(era),
            number * 7919 % RUNS
        ),
        handler: pick(random, &["one", "one", "two"]),
        version: if era == "old" { 1 } else { 2 },
        status,
        code: has_error.then(|| pick(random, &["timeout", "timeout", "http-503"])),
        parent: maybe(random, 0.1, |random| random.random_range(1..3)),
        created: key_time - skew,
        updated: if random.random_bool(0.1) { key_time - skew } else { updated },
        retried: status == Status::Failed && random.random_bool(0.7),
        labels,
    }
}

async fn insert(host: &Inside, runs: &[Made]) {
    let (mut rows, mut labels) = (String::new(), String::new());
    for run in runs {
        let Made { key, namespace, id, handler, version, created, updated, .. } = run;
        let (ended, status) = (u8::from(run.status.has_ended()), run.status.as_str());
        let code = run.code.map_or("NULL".into(), |code| format!("'{code}'"));
        let parent = run.parent.map_or("NULL".into(), |parent| parent.to_string());
        let retried_as = if run.retried { "'again'" } else { "NULL" };
        write!(
            rows,
            ",({key},'{namespace}','{id}','{handler}',{version},'{status}',{ended},{created},{updated},{code},{parent},\
             {retried_as},1,1,1,1,0,0,1,0)"
        )
        .unwrap();
        for (name, value) in &run.labels {
            write!(labels, ",({key},'{name}','{value}')").unwrap();
        }
    }
    host.tamper(&format!(
        "INSERT INTO runs (key, namespace, id, handler, version, status, ended, created_at, updated_at, error_code,
             parent, retried_as, generation, revision, token, last_seq, unread_events, unread_bytes, replay_from, host)
         VALUES {};
         INSERT INTO labels VALUES {}",
        &rows[1..],
        &labels[1..]
    ))
    .await;
}

fn random_query(random: &mut ChaCha20Rng, runs: &[Made]) -> RunQuery {
    let mut query = RunQuery { namespace: "default".into(), ..RunQuery::default() };
    query.status = maybe(random, 0.25, |random| pick(random, &STATUSES));
    query.handler = maybe(random, 0.15, |random| pick(random, &["one", "two"]).into());
    query.version = maybe(random, 0.15, |random| random.random_range(1..4));
    query.error_code = maybe(random, 0.1, |random| pick(random, &["timeout", "http-503"]).into());
    query.parent = maybe(random, 0.05, |_| 1);
    query.id_prefix = maybe(random, 0.25, |random| pick(random, &PREFIXES).into());
    query.retried = maybe(random, 0.2, |random| random.random());
    for _ in 0..pick(random, &[0, 0, 0, 1, 2, 2, 3]) {
        let (name, value) = pick(random, &LABELS);
        query.labels.push((name.into(), value.into()));
    }
    // The bounds lie at the times of one run or just after, where a mistake of a millisecond shows.
    let run = runs.choose(random).unwrap();
    for (range, time) in [(&mut query.created, run.created), (&mut query.ended, run.updated)] {
        let mut bound = |offsets: &[i64]| {
            maybe(random, 0.25, |random| Timestamp::from_millis(time.saturating_add_signed(pick(random, offsets))))
        };
        (range.since, range.until) = (bound(&[0, 0, 1, -400_000]), bound(&[0, 1, 1, 400_000]));
    }
    query
}

fn matches(query: &RunQuery, run: &Made) -> bool {
    let is_within = |since: Option<Timestamp>, until: Option<Timestamp>, time: Option<u64>| {
        since.is_none_or(|since| time.is_some_and(|time| time >= since.millis()))
            && until.is_none_or(|until| time.is_some_and(|time| time < until.millis()))
    };
    run.namespace == query.namespace
        && query.status.is_none_or(|status| status == run.status)
        && query.handler.as_ref().is_none_or(|handler| handler == run.handler)
        && query.version.is_none_or(|version| version == run.version)
        && (query.error_code.is_none() || query.error_code.as_deref() == run.code)
        && (query.parent.is_none() || query.parent == run.parent)
        && query.id_prefix.as_ref().is_none_or(|prefix| run.id.starts_with(prefix))
        && query.retried.is_none_or(|retried| retried == run.retried)
        && query.labels.iter().all(|(name, value)| run.labels.contains(&(name, value)))
        && is_within(query.created.since, query.created.until, Some(run.created))
        && is_within(query.ended.since, query.ended.until, run.status.has_ended().then_some(run.updated))
}

#[apply(on_each_store)]
async fn listings_and_counts_agree_with_a_naive_filter() {
    let seed = amount("SEARCH_SEED", 1);
    let random = &mut ChaCha20Rng::seed_from_u64(seed);
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let runs = Vec::from_iter((0..RUNS).map(|number| make(random, number)));
    insert(&host, &runs).await;
    let rounds = amount("SEARCH_ROUNDS", 200);
    let mut with_matches = 0;
    for _ in 0..rounds {
        let mut query = random_query(random, &runs);
        let expected = Vec::from_iter(runs.iter().rev().filter(|run| matches(&query, run)));
        with_matches += u64::from(!expected.is_empty());

        let (mut statuses, mut errors) = (HashMap::new(), HashMap::new());
        for run in &expected {
            *statuses.entry(run.status).or_default() += 1;
            if let Some(code) = run.code {
                *errors.entry((run.status, code.to_owned())).or_default() += 1;
            }
        }
        let tally = host.stored.count_runs(query.clone()).await.unwrap();
        assert_eq!((tally.statuses, tally.errors), (statuses, errors), "seed {seed}: {query:?}");

        // The first page, the last, and one between them.
        let limit = pick(random, &[1, 10, 101]);
        for skipped in [0, random.random_range(0..=expected.len()), expected.len().saturating_sub(limit / 2)] {
            query.before = expected[..skipped].last().map(|run| run.key);
            let page = host.stored.runs(query.clone(), limit).await.unwrap();
            assert_eq!(
                Vec::from_iter(page.iter().map(|row| row.key)),
                Vec::from_iter(expected[skipped..].iter().take(limit).map(|run| run.key)),
                "seed {seed}: {query:?}"
            );
        }
    }
    assert!(with_matches > rounds / 3, "only {with_matches} searches had a match");
}

#[apply(on_each_store)]
async fn a_count_keeps_the_common_codes_when_there_are_too_many() {
    let random = &mut ChaCha20Rng::seed_from_u64(1);
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    insert(&host, &Vec::from_iter((0..1100).map(|number| make(random, number)))).await;
    host.tamper(
        "UPDATE runs SET namespace = 'default', status = 'failed', error_code = id;
         UPDATE runs SET error_code = 'timeout' WHERE key IN (SELECT key FROM runs ORDER BY key LIMIT 50)",
    )
    .await;
    let counts = host.get("/v1/run-counts").await.expect(200);
    assert_eq!(counts["errors"][0], json!({"status": "failed", "code": "timeout", "count": 50}));
    assert_eq!(counts["errors"].as_array().unwrap().len(), 1000);
    assert_eq!((&counts["total"], &counts["other_errors"]), (&json!(1100), &json!(51)));
}
