//! Random searches and histories over made-up runs must agree with a filter that looks at every run.
//! `SEARCH_SEED` and `SEARCH_ROUNDS` pick other runs and more searches.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use rand::rngs::ChaCha20Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use stepwell::internal::{Periods, RunQuery, TaskState, TicketState};
use stepwell::{Status, Timestamp};

use crate::support::*;

/// Enough that a search needs several moves, and that a cover does not fit in one.
const RUNS: u64 = 12_000;
const START: u64 = 1_700_000_000_000;
const STATUSES: [Status; 5] = [Status::Completed, Status::Failed, Status::Cancelled, Status::Waiting, Status::Blocked];
const PREFIXES: [&str; 7] = ["r", "r-old", "r-new", "r-é%", "r-é_", "r-old1", "x"];
/// The names of queues and of throttles. The first has more waiting than a cover gives at first.
const PLACES: [&str; 4] = ["busy", "busy", "busy", "quiet"];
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
    /// Each has its queue.
    tasks: Vec<(&'static str, TaskState)>,
    /// Each has its throttle.
    tickets: Vec<(&'static str, TicketState)>,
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
    let calls = if status.has_ended() { 0 } else { pick(random, &[0, 1, 2, 6]) };
    let task_states = [TaskState::Waiting, TaskState::Waiting, TaskState::Held, TaskState::Throttled];
    Made {
        tasks: Vec::from_iter((0..calls).map(|_| (pick(random, &PLACES), pick(random, &task_states)))),
        tickets: Vec::from_iter((0..calls).map(|_| (pick(random, &PLACES), pick(random, &TicketState::ALL)))),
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
    let (mut tasks, mut tickets) = (String::new(), String::new());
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
        for (operation, &(queue, state)) in run.tasks.iter().enumerate() {
            write!(tasks, ",({key},{operation},'{namespace}','{queue}',{},1,'t',1,1,1,0,0,'k')", state as i64).unwrap();
        }
        for (operation, &(throttle, state)) in run.tickets.iter().enumerate() {
            write!(tickets, ",({key},{operation},'{namespace}','{throttle}',{},'',0,0,1,0,0,0)", state as i64).unwrap();
        }
    }
    host.tamper(&format!(
        "INSERT INTO runs (key, namespace, id, handler, version, status, ended, created_at, updated_at, error_code,
             parent, retried_as, generation, revision, token, last_seq, unread_events, unread_bytes, replay_from, host)
         VALUES {};
         INSERT INTO labels VALUES {};
         INSERT INTO tasks (run, operation, namespace, queue, state, attempt, name, queued_at, heartbeat_ms, timeout_ms,
             priority, throttled, idempotency_key)
         VALUES {};
         INSERT INTO tickets (run, operation, namespace, throttle, state, throttle_key, taker, priority, queued_at,
             granted_at, misses, yields_until)
         VALUES {}",
        &rows[1..],
        &labels[1..],
        &tasks[1..],
        &tickets[1..]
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
    query.has_ended = maybe(random, 0.25, |random| random.random());
    query.queue = maybe(random, 0.1, |random| pick(random, &PLACES).into());
    query.throttle = maybe(random, 0.1, |random| pick(random, &PLACES).into());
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
        && query.has_ended.is_none_or(|has_ended| has_ended == run.status.has_ended())
        && query.queue.as_deref().is_none_or(|queue| run.tasks.contains(&(queue, TaskState::Waiting)))
        && query.throttle.as_deref().is_none_or(|throttle| {
            [TicketState::Waiting, TicketState::Granted].iter().any(|&state| run.tickets.contains(&(throttle, state)))
        })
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
    // Chance seldom gives these alone, and only then does a cover overflow or a source of open runs get walked.
    let open = RunQuery { namespace: "default".into(), has_ended: Some(false), ..RunQuery::default() };
    let mut chosen = vec![
        RunQuery { queue: Some("busy".into()), ..open.clone() },
        RunQuery { throttle: Some("busy".into()), ..open.clone() },
        RunQuery { handler: Some("one".into()), ..open.clone() },
        RunQuery { handler: Some("one".into()), version: Some(2), ..open.clone() },
        open,
    ];
    for _ in 0..rounds {
        let mut query = chosen.pop().unwrap_or_else(|| random_query(random, &runs));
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

#[apply(on_each_store)]
async fn a_history_agrees_with_a_naive_count() {
    let random = &mut ChaCha20Rng::seed_from_u64(amount("SEARCH_SEED", 1));
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let mut runs = Vec::from_iter((0..RUNS).map(|number| make(random, number)));
    // So many runs end late in one millisecond that a page of them ends among those.
    let tie = START + 1_000_000;
    for run in runs[..9000].iter_mut().filter(|run| run.status.has_ended() && run.handler == "one") {
        run.updated = tie;
    }
    assert!(runs.iter().filter(|run| run.updated == tie && run.namespace == "default").count() > 4096);
    insert(&host, &runs).await;

    let some_times = [0; 4].map(|_| runs.choose(random).unwrap().updated);
    for since in [START - 5_000_000, tie - 1, tie, tie + 1].into_iter().chain(some_times) {
        for handler in [None, Some("one")] {
            let periods = Periods { since: Timestamp::from_millis(since), length_ms: 700_000, count: 10 };
            let history = host.stored.run_history("default", handler, periods).await.unwrap();
            let count = |handler: Option<&str>, times: Range<u64>| {
                let mut counts = [0; 4];
                for run in runs
                    .iter()
                    .filter(|run| run.namespace == "default" && handler.is_none_or(|name| name == run.handler))
                {
                    counts[0] += u64::from(times.contains(&run.created));
                    for (count, status) in counts[1..].iter_mut().zip(STATUSES) {
                        *count += u64::from(run.status == status && times.contains(&run.updated));
                    }
                }
                counts
            };
            let start_of = |period: u64| since + period * periods.length_ms;
            let of_periods = history.by_period.iter().zip(0..).map(|(figures, at)| (figures, handler, at..at + 1));
            let of_handlers = history.by_handler.iter().map(|(name, figures)| (figures, Some(&**name), 0..10));
            for (figures, handler, span) in of_periods.chain(of_handlers).chain([(&history.total, handler, 0..10)]) {
                assert_eq!(
                    [figures.started, figures.completed, figures.failed, figures.cancelled],
                    count(handler, start_of(span.start)..start_of(span.end)),
                    "{handler:?} in the periods {span:?} since {since}"
                );
            }
        }
    }
}
