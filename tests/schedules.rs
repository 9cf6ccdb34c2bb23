//! Schedules. The clock starts at 08:00 UTC on 15 January 2027.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::relays::blob;
use crate::support::*;

const HOUR: u64 = 3_600_000;

async fn set(host: &Api, name: &str, terms: Value) -> Value {
    let terms = with(json!({"handler": "probe", "input": [wait("go")], "every_ms": HOUR}), terms);
    host.call("PUT", &format!("/v1/schedules/{name}"), terms.to_string()).await.json()
}

/// Moves the clock, and waits until no schedule is due.
async fn pass(host: &Inside, millis_to_pass: u64) {
    host.clock.advance(millis_to_pass);
    let is_ahead =
        |schedule: &Value| schedule["next_ticks"].get(0).is_none_or(|next| millis(next) > host.clock.millis());
    until("the ticks are done", async || host.list("/v1/schedules").await.iter().all(is_ahead).then_some(())).await;
}

/// The hour of each run's tick, oldest first.
async fn hours(host: &Api, name: &str) -> Vec<u32> {
    let runs = host.list(&format!("/v1/runs?label=schedule={name}")).await;
    runs.iter().rev().map(|run| run["id"].as_str().unwrap()[name.len() + 12..][..2].parse().unwrap()).collect()
}

#[apply(on_each_store)]
async fn an_overlap_is_skipped_queued_or_allowed() {
    let host = Inside::rust().await;
    for overlap in ["skip", "queue", "allow"] {
        set(&host, overlap, json!({"overlap": overlap})).await;
    }
    pass(&host, HOUR).await;
    pass(&host, HOUR).await;
    host.reaches("allow-2027-01-15T10:00:00.000Z", "waiting").await;
    assert_eq!(host.run("queue-2027-01-15T10:00:00.000Z").await["status"], "pending");
    host.order("skip-2027-01-15T09:00:00.000Z", "cancel", json!({"force": true})).await;
    pass(&host, HOUR).await;
    assert_eq!((hours(&host, "skip").await, hours(&host, "queue").await), (vec![9, 11], vec![9, 10, 11]));
}

#[apply(on_each_store)]
async fn a_schedule_says_whether_it_would_skip_a_tick_now() {
    let host = Inside::rust().await;
    for overlap in ["allow", "queue", "skip"] {
        assert_eq!(set(&host, overlap, json!({"overlap": overlap})).await["skipping"], false);
    }
    let skipping = async || column(&host.list("/v1/schedules").await, "skipping");
    pass(&host, HOUR).await;
    assert_eq!(skipping().await, json!([false, false, true]));
    for (verb, expected) in [("pause", false), ("resume", true)] {
        assert_eq!(host.post(&format!("/v1/schedules/skip/{verb}"), "").await.expect(200)["skipping"], expected);
    }
    host.order("skip-2027-01-15T09:00:00.000Z", "cancel", json!({"force": true})).await;
    assert_eq!(skipping().await, json!([false, false, false]));
}

#[apply(on_each_store)]
async fn downtime_is_caught_up_as_asked_and_two_hosts_start_each_tick_once() {
    let idle = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    set(&idle, "one", json!({"overlap": "allow"})).await;
    for catch_up in ["none", "all"] {
        set(&idle, catch_up, json!({"overlap": "allow", "catch_up": catch_up})).await;
    }
    let (host, other) = tokio::join!(idle.beside(true), idle.beside(true));
    // On SQLite both hosts hold the duty, and runs that two hosts start in one millisecond are listed in no fixed order.
    // So the other host's first start is held until it is stale.
    let held = (StoreKind::current() == StoreKind::Sqlite).then(|| other.store.hold_entry("run.created"));
    pass(&host, 3 * HOUR + HOUR / 2).await;
    drop(held);
    pass(&host, HOUR / 2).await;
    assert_eq!(hours(&host, "one").await, [11, 12]);
    assert_eq!((hours(&host, "none").await, hours(&host, "all").await), (vec![12], vec![9, 10, 11, 12]));
}

#[apply(on_each_store)]
async fn a_tick_whose_run_was_made_by_a_commit_that_seemed_to_fail_makes_no_second() {
    let host = Inside::rust().await;
    set(&host, "s", json!({})).await;
    host.store.fail(&[Fault::AfterCommit, Fault::AfterCommit]);
    pass(&host, HOUR).await;
    assert_eq!(hours(&host, "s").await, [9]);
    assert_eq!(host.list("/v1/schedules").await[0]["last_run"], "s-2027-01-15T09:00:00.000Z");
}

#[apply(on_each_store)]
async fn a_paused_schedule_misses_its_ticks_for_good_and_the_same_terms_change_nothing() {
    let host = Inside::rust().await;
    let first = set(&host, "s", json!({})).await;
    pass(&host, 1000).await;
    assert_eq!(set(&host, "s", json!({})).await, first);
    assert_eq!(host.post("/v1/schedules/s/pause", "").await.expect(200)["next_ticks"], json!([]));
    pass(&host, 2 * HOUR).await;
    host.post("/v1/schedules/s/resume", "").await.expect(200);
    pass(&host, HOUR).await;
    assert_eq!(hours(&host, "s").await, [11]);
    host.call("DELETE", "/v1/schedules/s", ()).await.expect(204);
    host.post("/v1/schedules/s/pause", "").await.refused(404, "schedule-not-found");
}

#[apply(on_each_store)]
async fn bad_terms_name_their_cause() {
    let host = Inside::rust().await;
    for (terms, named) in [
        (cron("61 * * * *"), "the cron line \"61 * * * *\""),
        (cron("daily"), "the cron line"),
        (cron("@every 5m"), "`every_ms`"),
        (cron("0 5 * * * /bin/report"), "with no command"),
        (cron("TZ=Mars 0 5 * * *"), "no time zone \"Mars\""),
        (with(cron("TZ=Asia/Tokyo 0 5 * * *"), json!({"time_zone": "UTC"})), "give only one"),
        (cron("0 0 30 2 *"), "never tick"),
        (json!({"cron": "* * * * *"}), "either"),
        (json!({"catch_up": "all"}), "`queue` or `allow`"),
        (json!({"every_ms": 5}), "at least a second"),
        (json!({"time_zone": "Europe/Atlantis"}), "no time zone \"Europe/Atlantis\""),
        (json!({"handler": "nobody"}), "no handler \"nobody\""),
    ] {
        assert_mentions(set(&host, "s", terms).await["detail"].as_str().unwrap(), &[named]);
    }
    assert_eq!(host.list("/v1/schedules").await, [] as [Value; 0]);
}

/// The month, the day and the time of the next three ticks.
fn ticks(schedule: &Value) -> String {
    let ticks = schedule["next_ticks"].as_array().unwrap_or_else(|| panic!("{schedule}"));
    Vec::from_iter(ticks.iter().map(|tick| &tick.as_str().unwrap()[5..16])).join(" ")
}

fn cron(line: &str) -> Value {
    json!({"every_ms": null, "cron": line})
}

#[apply(on_each_store)]
async fn a_line_means_what_it_means_to_cron() {
    let host = Inside::rust().await;
    for (line, expected) in [
        ("0 14 */10 * 1-5", "01-21T14:00 02-01T14:00 02-11T14:00"),
        ("0 0 */2 * MON", "01-25T00:00 02-01T00:00 02-15T00:00"),
        ("0 0 1 * */2", "04-01T00:00 05-01T00:00 06-01T00:00"),
        ("0 0 1-31/2 * MON", "01-17T00:00 01-18T00:00 01-19T00:00"),
        ("0 0 20 * 0", "01-17T00:00 01-20T00:00 01-24T00:00"),
        ("0 0 ? * 7", "01-17T00:00 01-24T00:00 01-31T00:00"),
        ("0/15 * * * *", "01-15T08:15 01-15T08:30 01-15T08:45"),
        ("5/20 * * * *", "01-15T08:05 01-15T08:25 01-15T08:45"),
        ("0 0 * * mon/2", "01-18T00:00 01-20T00:00 01-22T00:00"),
        ("TZ=America/Denver 0 14 * * *", "01-15T21:00 01-16T21:00 01-17T21:00"),
        ("CRON_TZ=Asia/Tokyo @daily", "01-15T15:00 01-16T15:00 01-17T15:00"),
        // The clocks skip 02:30, and then repeat it.
        ("TZ=Europe/Oslo 30 2-4/2 28 3 *", "03-28T01:00 03-28T02:30 03-28T00:30"),
        ("TZ=Europe/Oslo 30 2-4/2 31 10 *", "10-31T00:30 10-31T03:30 10-31T01:30"),
    ] {
        let schedule = set(&host, "s", cron(line)).await;
        assert_eq!((&*ticks(&schedule), schedule.get("warning")), (expected, None), "{line}");
    }
}

/// Stores a schedule as another release would, due at 09:00. `more` is added to its row and to its terms.
async fn store(host: &Inside, name: &str, line: &str, more: Value) {
    let terms = json!({"handler": "probe", "input": [wait("go")], "cron": line, "overlap": "skip"});
    let row = json!({"namespace": "default", "name": name, "revision": 1, "terms": with(terms, more.clone()),
        "set_at": "2027-01-15T08:00:00.000Z", "paused": false, "due": "2027-01-15T09:00:00.000Z", "last_run": null});
    let row = blob(&with(row, more).to_string());
    host.numbers(&format!("INSERT INTO schedules VALUES ('default', '{name}', 1, 1800003600000, {row})")).await;
}

#[apply(on_each_store)]
async fn a_schedule_of_release_1_keeps_its_meaning_until_its_line_changes() {
    let host = Inside::rust().await;
    let line = "0 9 */10 * 1-5";
    store(&host, "old", line, json!({})).await;
    store(&host, "plain", "0 9 * * 1-5", json!({})).await;
    pass(&host, HOUR).await;
    let listed = host.list("/v1/schedules").await;
    assert_eq!(listed[1].get("warning"), None);
    let relabelled = set(&host, "old", with(cron(line), json!({"labels": {"a": "b"}}))).await;
    for schedule in [&listed[0], &set(&host, "old", cron(line)).await, &relabelled] {
        assert_eq!(ticks(schedule), "01-18T09:00 01-19T09:00 01-20T09:00");
        assert_mentions(&schedule["warning"], &["release 1", "either the day of the month or the weekday"]);
    }
    let changed = set(&host, "old", cron("0 9 */10 * MON-FRI")).await;
    assert_eq!((&*ticks(&changed), changed.get("warning")), ("01-21T09:00 02-01T09:00 02-11T09:00", None));
}

#[apply(on_each_store)]
async fn a_later_release_s_fields_are_kept_and_refused_only_in_a_request() {
    let host = Inside::rust().await;
    store(&host, "s", "0 * * * *", json!({"jitter_ms": 5})).await;
    pass(&host, HOUR).await;
    assert_eq!(hours(&host, "s").await, [9]);
    let row = host.stored.schedule("default", "s").await.unwrap().unwrap().unwrap().encode();
    assert_eq!(row.as_str().matches(r#""jitter_ms":5"#).count(), 2);
    assert_mentions(&set(&host, "s", json!({"jitter_ms": 5})).await["detail"], &["unknown field `jitter_ms`"]);
}

#[apply(on_each_store)]
async fn schedules_that_cannot_be_read_stop_no_other_and_can_be_replaced() {
    let host = Inside::rust().await;
    // These are more than one round reads, and are due first.
    for number in 0..40 {
        store(&host, &format!("bad-{number}"), "0 * * * *", json!({"overlap": "replace"})).await;
    }
    store(&host, "zoneless", "0 * * * *", json!({"time_zone": "Europe/Atlantis"})).await;
    host.clock.advance(1);
    set(&host, "sound", json!({})).await;
    pass(&host, HOUR).await;
    assert_eq!(hours(&host, "sound").await, [9]);
    let listed = host.list("/v1/schedules").await;
    assert_mentions(&listed[0]["warning"], &["cannot be read", "replace"]);
    assert_mentions(&listed[41]["warning"], &["cannot tick", "Atlantis"]);
    host.post("/v1/schedules/bad-0/pause", "").await.refused(500, "damaged");
    assert_eq!(ticks(&set(&host, "bad-0", json!({})).await), "01-15T10:00 01-15T11:00 01-15T12:00");
}

#[apply(on_each_store)]
async fn a_tick_of_a_deleted_schedule_leaves_its_successor_alone() {
    let host = Inside::rust().await;
    set(&host, "s", json!({})).await;
    let tick = host.store.hold_entry("run.created");
    host.clock.advance(HOUR);
    let tick = tick.await;
    host.call("DELETE", "/v1/schedules/s", ()).await.expect(204);
    let successor = set(&host, "s", json!({"every_ms": 5 * HOUR})).await;
    let writes = host.store.calls("put_schedule");
    drop(tick);
    until("the tick ends", async || (host.store.calls("put_schedule") > writes).then_some(())).await;
    // The run of the old tick holds the key that both schedules have.
    assert_eq!(host.list("/v1/schedules").await, [with(successor, json!({"skipping": true}))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_meaning_is_pointed_out_by_the_listing_and_the_log() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let added = folder.run(&["schedule", "add", "a", "probe", "--cron", "TZ=Asia/Tokyo 0 0 */2 * MON"]).await.ok();
    assert_eq!(added.matches("00:00:00 JST").count(), 3, "{added}");
    host.sigkill().await;
    let forget_rules =
        "UPDATE schedules SET schedule = CAST(json_remove(CAST(schedule AS TEXT), '$.cron_rules') AS BLOB)";
    folder.database().execute(forget_rules, []).unwrap();
    assert_mentions(folder.run(&["schedule", "list"]).await.stderr, &["the schedule a", "release 1"]);
    let mut host = folder.command(&["serve", "--listen", "127.0.0.1:0"]).spawn().unwrap();
    let mut log = BufReader::new(host.stderr.take().unwrap()).lines();
    let warning =
        async { while !log.next_line().await.unwrap().unwrap().contains("meaning that it had in release 1") {} };
    tokio::time::timeout(Duration::from_secs(90), warning).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_prints_three_local_times_and_a_host_ticks() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let added = folder
        .run(&["schedule", "add", "a", "probe", "--cron", "30 9 * * MON", "--time-zone", "Asia/Tokyo"])
        .await
        .ok();
    assert_eq!((added.matches("  Mon ").count(), added.matches("09:30:00 JST").count()), (3, 3), "{added}");
    folder.run(&["schedule", "add", "b", "probe", "--every", "1s"]).await.ok();
    until("it ticks", async || host.list("/v1/runs?label=schedule=b").await.pop()).await;
    folder.run(&["schedule", "pause", "b"]).await.ok();
    folder.run(&["schedule", "delete", "a"]).await.ok();
    assert_mentions(folder.run(&["schedule", "list"]).await.ok(), &["every 1s", "paused"]);
}
