//! Schedules. The clock starts at 08:00 UTC on 15 January 2027.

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
async fn downtime_is_caught_up_as_asked_and_two_hosts_start_each_tick_once() {
    let idle = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    set(&idle, "one", json!({"overlap": "allow"})).await;
    for catch_up in ["none", "all"] {
        set(&idle, catch_up, json!({"overlap": "allow", "catch_up": catch_up})).await;
    }
    idle.clock.advance(3 * HOUR + HOUR / 2);
    let (host, _other) = tokio::join!(idle.beside(true), idle.beside(true));
    pass(&host, 0).await;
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
    let cron = |line: &str| json!({"every_ms": null, "cron": line});
    for (terms, named) in [
        (cron("61 * * * *"), "the cron line \"61 * * * *\""),
        (cron("daily"), "the cron line"),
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
