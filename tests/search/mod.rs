//! Filters for runs, and counts, as callers use them.

mod history;
mod naive;

use crate::support::*;

const HOUR: u64 = 3_600_000;

async fn ids(host: &Api, query: &str) -> String {
    let runs = host.list(&format!("/v1/runs?limit=1&{query}")).await;
    Vec::from_iter(runs.iter().map(|run| run["id"].as_str().unwrap())).join(" ")
}

async fn start(host: &Api, id: &str, ops: Value, labels: Value) {
    host.start_with(ops, json!({"id": id, "labels": labels})).await;
}

#[apply(on_each_store)]
async fn a_run_must_have_every_label_and_a_prefix_is_plain_text() {
    let host = Inside::rust().await;
    start(&host, "a%1", json!([]), json!({"shop": "oslo", "plan": "pro", "note": "a=b&\"c\""})).await;
    start(&host, "a_1", json!([]), json!({"shop": "oslo", "plan": "pro"})).await;
    start(&host, "ab1", json!([]), json!({"shop": "oslo"})).await;
    start(&host, "Aé\u{10ffff}z", json!([]), json!({"plan": "pro"})).await;
    for (query, expected) in [
        ("label=shop=oslo&label=plan=pro", "a_1 a%1"),
        ("label=shop=oslo&label=plan=pro&label=note=a=b%26%22c%22", "a%1"),
        ("label=shop=oslo&label=shop=oslo", "ab1 a_1 a%1"),
        ("label=shop=oslo&label=shop=rome", ""),
        ("label=shop=oslo&label=plan=pro&label=note=%00", ""),
        ("id_prefix=a", "ab1 a_1 a%1"),
        ("id_prefix=a%25", "a%1"),
        ("id_prefix=a_", "a_1"),
        ("id_prefix=ab1", "ab1"),
        ("id_prefix=A%C3%A9", "Aé\u{10ffff}z"),
        ("id_prefix=a%00", ""),
        ("id_prefix=a&label=plan=pro", "a_1 a%1"),
    ] {
        assert_eq!(ids(&host, query).await, expected, "{query}");
    }
    let mut filter = stepwell::RunFilter::default();
    (filter.label, filter.labels) = (Some("shop=oslo".into()), vec!["plan=pro".into()]);
    assert_eq!(host.host.count_runs(filter).await.unwrap().total, 2);
}

#[apply(on_each_store)]
async fn runs_are_found_by_when_they_began_and_when_they_ended() {
    let host = Inside::rust().await;
    // It is 2027-01-15 at 08:00 UTC.
    for id in ["slow", "open"] {
        start(&host, id, json!([wait("go")]), json!({})).await;
    }
    start(&host, "quick", json!([]), json!({})).await;
    host.output("quick").await;
    host.clock.advance(24 * HOUR);
    host.send("slow", "go", 1).await;
    host.output("slow").await;
    start(&host, "new", json!([]), json!({})).await;
    host.output("new").await;
    host.clock.advance(HOUR);
    for (query, expected) in [
        ("since=2h", "new"),
        ("since=59m", ""),
        ("until=today", "quick open slow"),
        ("since=2027-01-15&until=2027-01-16", "quick open slow"),
        ("since=2027-01-16T09:00:00+01:00", "new"),
        ("since=2027-01-16T09:00:00.001%2B01:00", ""),
        ("until=2027-01-15T08:00:00Z", ""),
        ("ended_since=today", "new slow"),
        ("ended_until=today", "quick"),
        ("ended_since=2h&until=yesterday+12:00", "slow"),
        ("ended_since=3d&status=waiting", ""),
    ] {
        assert_eq!(ids(&host, query).await, expected, "{query}");
    }
    let first = host.get("/v1/runs?since=26h&limit=1").await.expect(200);
    host.clock.advance(24 * HOUR);
    let rest = host.get(&format!("/v1/runs?since=26h&cursor={}", first["next"].as_str().unwrap())).await.expect(200);
    assert_eq!(column(rest["items"].as_array().unwrap(), "id"), json!(["quick", "open", "slow"]));
}

#[apply(on_each_store)]
async fn a_run_is_found_by_its_time_although_a_fast_clock_has_pushed_its_key_ahead() {
    let host = Inside::rust().await;
    let fast = host.ahead(48 * HOUR).await;
    start(&fast, "early", json!([]), json!({})).await;
    let later = host.beside(false).await;
    start(&later, "skewed", json!([]), json!({})).await;
    assert!(host.row("skewed").await.key > host.row("early").await.key);
    assert_eq!(ids(&host, "until=tomorrow").await, "skewed");
    assert_eq!(ids(&host, "since=tomorrow").await, "early");
}

#[apply(on_each_store)]
async fn runs_are_found_by_the_queue_or_the_throttle_that_they_wait_at() {
    let host = Inside::rust().await;
    host.deploy_probe(with_queues(json!({"edition": 2}))).await;
    host.set_throttle("api", json!({"concurrency": 1})).await;
    let (plain, throttled) = (call("t", json!({})), call("slow", json!({"throttle": "api"})));
    for (id, op, last_operation) in [
        ("claimed", call("mine", json!({})), 1),
        ("paused", all(json!([plain, throttled])), 2),
        ("twice", all(json!([plain, plain])), 2),
        ("granted", throttled.clone(), 1),
        ("in-line", all(json!([throttled, throttled])), 2),
    ] {
        start(&host, id, json!([op]), json!({})).await;
        host.parked(id, last_operation).await;
        if id == "paused" {
            until("the run pauses", async || {
                host.order(id, "pause", json!({})).await;
                (host.run(id).await["status"] == "paused").then_some(())
            })
            .await;
        }
    }
    start(&host, "done", json!([]), json!({})).await;
    host.output("done").await;
    host.task("mine").await;
    until("a turn is granted", async || (host.list("/v1/queues").await[0]["waiting"] == 3).then_some(())).await;
    assert_eq!(host.list("/v1/throttles").await[0]["waiting"], 3);
    for (query, expected) in [
        ("queue=default", "granted twice"),
        ("queue=other", ""),
        ("queue=%00", ""),
        ("throttle=api", "in-line granted"),
        ("throttle=api&queue=default", "granted"),
        ("throttle=api&ended=true", ""),
        ("ended=true", "done"),
        ("ended=false", "in-line granted twice paused claimed"),
        ("ended=false&handler=probe&version=2&status=paused", "paused"),
        ("ended=false&handler=probe&version=1", ""),
    ] {
        assert_eq!(ids(&host, query).await, expected, "{query}");
        let total = host.get(&format!("/v1/run-counts?{query}")).await.expect(200)["total"].take();
        assert_eq!(total, expected.split_whitespace().count(), "{query}");
    }
}

#[apply(on_each_store)]
async fn counts_say_what_failed_and_why() {
    let host = Inside::rust().await;
    for (id, op, status) in
        [("a", "fail", "failed"), ("b", "fail", "failed"), ("c", "trap", "blocked"), ("d", "uuid", "completed")]
    {
        start(&host, id, json!([{"op": op}]), json!({})).await;
        host.settled(id, status).await;
    }
    let code = async |id| host.run(id).await["error"]["code"].take();
    let expected = json!({
        "total": 4,
        "statuses": {"blocked": 1, "completed": 1, "failed": 2},
        "errors": [
            {"status": "failed", "code": code("a").await, "count": 2},
            {"status": "blocked", "code": code("c").await, "count": 1},
        ],
        "other_errors": 0,
    });
    assert_eq!(host.get("/v1/run-counts").await.expect(200), expected);
    let elsewhere = host.with_header("stepwell-namespace", "other").get("/v1/run-counts").await.expect(200);
    assert_eq!(elsewhere, json!({"total": 0, "statuses": {}, "errors": [], "other_errors": 0}));

    host.tamper("UPDATE runs SET retried_as = 'e' WHERE id = 'a'").await;
    for (query, expected) in [("retried=true", "a"), ("retried=false", "d c b"), ("status=failed&retried=false", "b")] {
        assert_eq!(ids(&host, query).await, expected, "{query}");
        assert_eq!(
            host.get(&format!("/v1/run-counts?{query}")).await.expect(200)["total"],
            expected.split(' ').count()
        );
    }
}

#[tokio::test]
async fn a_count_of_more_open_runs_than_a_cover_gives_sees_each_once() {
    // The choice of moves is the same on every store, and SQLite makes this many rows the fastest.
    let host = Inside::on_sqlite(Setup { execute: false, ..Setup::default() }).await;
    host.tamper(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 120000)
         INSERT INTO runs (key, namespace, id, handler, version, status, ended, created_at, updated_at, generation,
             revision, token, last_seq, unread_events, unread_bytes, replay_from, host)
         SELECT n, 'default', n, 'probe', 1, CASE n % 3 WHEN 0 THEN 'completed' WHEN 1 THEN 'waiting' ELSE 'paused' END,
             n % 3 = 0, 0, 0, 1, 1, 1, 1, 0, 0, 1, 0
         FROM numbers",
    )
    .await;
    let counts = host.get("/v1/run-counts?ended=false").await.expect(200);
    assert_eq!(counts["statuses"], json!({"paused": 40_000, "waiting": 40_000}));
}

#[apply(on_each_store)]
async fn counts_that_are_under_way_hold_up_no_run_and_no_listing() {
    let host = Inside::rust().await;
    let held = host.store.hold_call("count_runs");
    let (counts, ()) = tokio::join!(host.get("/v1/run-counts"), async {
        let _held = held.await;
        start(&host, "a", json!([]), json!({})).await;
        host.output("a").await;
        assert_eq!(ids(&host, "").await, "a");
    });
    assert_eq!(counts.expect(200)["total"], 1);
}

#[apply(on_each_store)]
async fn a_bad_filter_is_refused_with_the_remedy() {
    let host = Inside::rust().await;
    let many = String::from_iter((0..33).map(|number| format!("label={number}=x&")));
    for (query, remedy) in [
        ("since=soon", "1h30m"),
        ("ended_until=", "`ended_until`"),
        ("since=1h&until=2h", "is after `until`"),
        ("ended_since=today&ended_until=today", "the next day"),
        ("id_prefix=", "leave it out"),
        ("label=a=b&label=c", "NAME=VALUE"),
        ("labels=a=b", "is unknown"),
        ("retried=yes", "`true` or `false`"),
        ("ended=yes", "`true` or `false`"),
        ("since=1h&since=2h", "since"),
        (&many, "give fewer"),
    ] {
        for route in ["runs", "run-counts"] {
            let refusal = host.get(&format!("/v1/{route}?{query}")).await.refused(400, "invalid-request");
            assert_mentions(&refusal["detail"], &[remedy]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_take_the_filters_and_read_times_in_the_local_zone() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    start(&host, "job-1", json!([{"op": "fail"}]), json!({"a": "1", "b": "2"})).await;
    start(&host, "job-2", json!([]), json!({"a": "1"})).await;
    start(&host, "other", json!([wait("go")]), json!({"a": "1", "b": "2"})).await;
    let (failed, _) = tokio::join!(host.settled("job-1", "failed"), host.output("job-2"));
    let in_zone = async |zone, words: &[&str]| Ran::of(folder.command(words).env("TZ", zone).spawn().unwrap()).await;

    // In Tokyo that time of day is past, and in Lima it is still to come.
    let created = failed["created_at"].as_str().unwrap().trim_end_matches('Z');
    for (zone, total) in [("UTC", 3), ("Asia/Tokyo", 3), ("America/Lima", 0)] {
        assert_eq!(in_zone(zone, &["count", "--since", created, "--json"]).await.json()["total"], total, "{zone}");
    }
    in_zone("Mars/Base", &["runs", "--since", "today"]).await.fails_with(&["TZ is \"Mars/Base\""]);
    folder.run(&["runs", "--until", "soon"]).await.fails_with(&["`--until`", "1h30m"]);
    assert_eq!(folder.run(&["runs", "--retried", "--not-retried"]).await.code, Some(2));

    assert_eq!(folder.run(&["runs", "--open", "--ended"]).await.code, Some(2));
    for (flag, total) in [("--open", 1), ("--ended", 2), ("--queue=default", 0), ("--throttle=api", 0)] {
        assert_eq!(folder.run(&["count", flag, "--json"]).await.json()["total"], total, "{flag}");
    }

    let table = folder.run(&["count", "--ended-since", "1h"]).await.ok();
    let words = Vec::from_iter(table.split_whitespace()).join(" ");
    let code = failed["error"]["code"].as_str().unwrap();
    assert_eq!(words, format!("STATUS RUNS completed 1 failed 1 total 2 ERROR STATUS RUNS {code} failed 1"));
    assert_eq!(folder.run(&["pause", "--label", "a=1", "--label", "b=2", "--dry-run"]).await.ok(), "other\njob-1\n");
    assert_eq!(folder.run(&["delete", "--retried"]).await.ok(), "");
    assert_eq!(
        folder.run(&["delete", "--id-prefix", "job-", "--not-retried", "--since", "1h"]).await.ok(),
        "job-2\njob-1\n"
    );
}
