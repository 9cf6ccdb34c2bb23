//! Who holds a blob, and when it is removed.

use super::*;

async fn delete(host: &Api, id: &str) {
    host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
}

async fn holds_of(host: &Inside, id: &str) -> i64 {
    let key = host.row(id).await.key;
    host.numbers(&format!("SELECT count(DISTINCT blob) FROM holds WHERE run = {key}")).await[0]
}

#[apply(on_each_store)]
async fn a_blob_is_removed_a_day_after_its_upload_or_its_last_release() {
    let host = Inside::new(setup()).await;
    let unheld = put(&host, 5 * PIECE).await;
    let held = put(&host, 1).await;
    let first = host.start(json!([step(held.clone())])).await;
    let second = host.start(json!([step(format!("inside a string: {held}"))])).await;
    host.output(&first).await;
    host.output(&second).await;
    pass(&host, DAY_MS - 1).await;
    assert!(exists(&host, &unheld).await);
    pass(&host, 1).await;
    assert!(!exists(&host, &unheld).await && exists(&host, &held).await);
    // The sweep has nothing more to look at, however many blobs are held.
    assert_eq!(host.numbers("SELECT count(*) FROM blob_releases").await, [0]);

    delete(&host, &first).await;
    pass(&host, DAY_MS / 2).await;
    delete(&host, &second).await;
    pass(&host, DAY_MS - 1).await;
    assert!(exists(&host, &held).await);
    assert_eq!(faults(&host).await, json!([]));
    host.clock.advance(1);
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn events_hooks_and_children_hold_blobs_of_their_own_namespace() {
    let host = Inside::new(setup()).await;
    let elsewhere = host.with_header("stepwell-namespace", "other");
    let foreign = put(&elsewhere, 1).await;
    let [unread, hooked, passed] = [put(&host, 1).await, put(&host, 1).await, put(&host, 1).await];
    let ops = json!([{"op": "hook", "type": "h"}, child("child", "kid", json!([step(passed.clone())])), wait("go")]);
    let id = host.start(ops).await;
    host.parked(&id, 4).await;
    host.send(&id, "unread", json!([unread, foreign, format!("blob_{}", "0".repeat(32))])).await;
    let url = host.entry(&id, "hook.created", 1).await["url"].take();
    host.post(&format!("/hooks/{}", url.as_str().unwrap().rsplit('/').next().unwrap()), &hooked).await.has(202);
    pass(&host, DAY_MS).await;
    assert!(exists(&host, &unread).await && exists(&host, &hooked).await && !exists(&elsewhere, &foreign).await);
    assert_eq!(faults(&host).await, json!([]));

    host.send(&id, "go", 0).await;
    host.output(&id).await;
    delete(&host, &id).await;
    pass(&host, DAY_MS).await;
    assert!(!exists(&host, &unread).await && exists(&host, &passed).await);
}

#[apply(on_each_store)]
async fn a_fork_holds_what_it_copies_even_in_pieces() {
    let host = Inside::new(setup()).await;
    let [early, late] = [put(&host, 1).await, put(&host, 1).await];
    let bulk = json!({"op": "repeat", "times": 3, "ops": [{"op": "step", "size": MIB - 2}]});
    let source = host.start(json!([step(early.clone()), bulk, wait("go"), {"op": "fail"}])).await;
    let parked = host.parked(&source, 5).await;
    host.send(&source, "go", late.clone()).await;
    host.settled(&source, "failed").await;
    host.verb(&source, "fork", json!({"from": parked["last_seq"], "id": "copy"})).await.has(201);
    delete(&host, &source).await;
    pass(&host, DAY_MS).await;
    assert!(exists(&host, &early).await && !exists(&host, &late).await);
    assert_eq!(faults(&host).await, json!([]));

    host.send("copy", "go", 0).await;
    host.settled("copy", "failed").await;
    delete(&host, "copy").await;
    host.clock.advance(DAY_MS);
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn retention_releases_what_only_expired_entries_name() {
    let host = Inside::new(Setup { retention: Some(Duration::from_secs(1)), ..setup() }).await;
    let mut blobs = Vec::new();
    for _ in 0..5 {
        blobs.push(put(&host, 1).await);
    }
    let [input, expired, unread, outcome, carried] = &blobs[..] else { unreachable!() };
    let bulk = json!({"op": "step", "size": 10_000});
    let next = json!({"op": "continue", "ops": [wait("carried"), wait("end")]});
    let kid = child("start-child", "kid", json!([wait("go")]));
    let id = host.start(json!([step(input.clone()), kid, bulk, wait("read"), bulk, next])).await;
    host.parked(&id, 4).await;
    host.send("kid", "go", outcome.clone()).await;
    host.entry(&id, "child.ended", 1).await;
    host.send(&id, "unread", unread.clone()).await;
    // A later entry names the unread blob too, and expires.
    host.send(&id, "read", json!([expired, unread, carried])).await;
    host.parked(&id, 6).await;
    host.send(&id, "carried", carried.clone()).await;
    host.parked(&id, 7).await;
    assert_eq!(holds_of(&host, &id).await, 5);

    host.clock.advance(1000);
    until("the run is trimmed", async || (holds_of(&host, &id).await < 5).then_some(())).await;
    until("the child expires", async || (host.get("/v1/runs/kid").await.status == 404).then_some(())).await;
    pass(&host, DAY_MS).await;
    for blob in &blobs {
        assert_eq!(exists(&host, blob).await, blob != expired, "{blob} of {blobs:?}");
    }
    assert_eq!(faults(&host).await, json!([]));

    host.send(&id, "end", 0).await;
    host.output(&id).await;
    host.clock.advance(1000);
    until("the run expires", async || host.list("/v1/runs").await.is_empty().then_some(())).await;
    host.clock.advance(DAY_MS);
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn a_schedule_holds_the_blobs_in_its_input() {
    let host = Inside::new(setup()).await;
    let [old, new] = [put(&host, 1).await, put(&host, 1).await];
    let set = async |blob: &Value| {
        let schedule = json!({"handler": "probe", "every_ms": 100 * DAY_MS, "input": [step(blob.clone())]});
        host.call("PUT", "/v1/schedules/report", schedule.to_string()).await
    };
    set(&old).await.has(201);
    pass(&host, DAY_MS - 1).await;
    set(&new).await.has(200);
    host.post("/v1/schedules/report/pause", "").await.has(200);
    pass(&host, DAY_MS - 1).await;
    assert!(exists(&host, &old).await);
    pass(&host, 1).await;
    assert!(!exists(&host, &old).await && exists(&host, &new).await);
    assert_eq!(faults(&host).await, json!([]));

    host.call("DELETE", "/v1/schedules/report", ()).await.has(204);
    pass(&host, DAY_MS - 1).await;
    assert!(exists(&host, &new).await);
    host.clock.advance(1);
    nothing_is_left(&host).await;
}

#[apply(on_each_store)]
async fn a_hold_that_comes_after_the_sweep_has_listed_its_blob_keeps_it() {
    let host = Inside::new(setup()).await;
    let handle = put(&host, 1).await;
    let held = host.store.hold_call("expire_blob");
    host.clock.advance(DAY_MS);
    let held = held.await;
    host.probe(json!([step(handle.clone())])).await;
    drop(held);
    pass(&host, 0).await;
    assert!(exists(&host, &handle).await);
}

/// SQLite has one writer, so only PostgreSQL can have both transactions open at once. A trigger stops the first of them
/// just before it commits, until the second is waiting for it.
#[tokio::test(flavor = "multi_thread")]
async fn on_postgresql_a_hold_and_a_removal_that_overlap_wait_for_each_other() {
    let test = async {
        let host = Inside::new(setup()).await;
        host.tamper(
            "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
                 LOOP PERFORM pg_sleep(0.01); END LOOP;
                 RETURN NULL;
             END $$",
        )
        .await;
        let sleepers =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        let has_stalled =
            async || until("it stalls", async || (host.numbers(sleepers).await == [1]).then_some(())).await;
        let id = host.start(json!([wait("never")])).await;
        host.parked(&id, 1).await;

        let kept = put(&host, 1).await;
        host.tamper("CREATE TRIGGER stall AFTER INSERT ON holds FOR EACH ROW EXECUTE FUNCTION stall()").await;
        tokio::join!(host.send(&id, "unread", kept.clone()), async {
            has_stalled().await;
            pass(&host, DAY_MS).await;
        });
        assert!(exists(&host, &kept).await);

        let lost = put(&host, 1).await;
        host.tamper(
            "DROP TRIGGER stall ON holds;
             CREATE TRIGGER stall AFTER UPDATE ON blobs FOR EACH ROW WHEN (NEW.state = 'removed') EXECUTE FUNCTION stall()",
        )
        .await;
        host.clock.advance(DAY_MS);
        has_stalled().await;
        host.send(&id, "unread", lost.clone()).await;
        assert!(!exists(&host, &lost).await);
        assert_eq!((holds_of(&host, &id).await, faults(&host).await), (1, json!([])));
    };
    StoreKind::Postgres.run(Box::pin(test)).await;
}
