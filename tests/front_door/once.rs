//! Hooks for one use: no click on one approval's link grants the next.

use super::*;

fn once() -> Value {
    json!({"op": "hook", "type": "ok", "once": true})
}

async fn hook(host: &Api, id: &str, count: usize) -> String {
    path_of(&host.entry(id, "hook.created", count).await["url"])
}

fn bodies(results: &Value) -> Value {
    results.as_array().unwrap().iter().map(|result| result["payload"]["body"].clone()).collect()
}

#[apply(on_each_store)]
async fn of_many_clicks_one_counts_and_the_hook_stays_closed_after_the_end() {
    let host = Inside::rust().await;
    let id = host.start(json!([once(), once(), wait("ok"), timed_wait("ok", 1000)])).await;
    let links = [hook(&host, &id, 1).await, hook(&host, &id, 2).await];
    host.parked(&id, 3).await;
    let clicks = futures::future::join_all((0..20).map(|click| host.post(&links[click % 2], "yes"))).await;
    let mut statuses = Vec::from_iter(clicks.iter().map(|reply| reply.status));
    statuses.sort();
    host.parked(&id, 4).await;
    host.is_consistent().await;
    // A click on the other link may slip in just after the wait has ended. It then counts for nothing.
    assert_eq!((statuses[0], &statuses[2..]), (202, &[410; 18][..]));
    host.clock.advance(1001);
    assert_eq!(bodies(&host.output(&id).await), json!([null, null, "yes", null]));
    for link in &links {
        host.post(link, "yes").await.refused(410, "hook-closed");
    }
    host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
    host.post(&links[0], "yes").await.refused(404, "hook-not-found");
}

#[apply(on_each_store)]
async fn a_click_after_the_deadline_is_refused_before_the_run_has_woken() {
    let host = Inside::rust().await;
    let id = host.start(json!([once(), timed_wait("ok", 1000), wait("ok")])).await;
    let link = hook(&host, &id, 1).await;
    host.parked(&id, 2).await;
    host.ahead(1001).await.post(&link, "late").await.refused(410, "hook-closed");
    host.clock.advance(1001);
    host.parked(&id, 3).await;
    host.post(&link, "late").await.refused(410, "hook-closed");
    assert_eq!(host.consumed(&id).await, json!([]));
}

#[apply(on_each_store)]
async fn early_clicks_serve_the_first_wait_alone_even_across_a_continuation() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    let later = json!([wait("ok"), timed_wait("ok", 1000)]);
    let id = host.start(json!([once(), once(), wait("go"), continue_with(later)])).await;
    for (count, body) in [(1, "first"), (2, "second")] {
        let link = hook(&host, &id, count).await;
        host.post(&link, body).await.has(202);
        host.post(&link, body).await.refused(410, "hook-closed");
    }
    host.send(&id, "go", 0).await;
    host.parked(&id, 5).await;
    host.clock.advance(1001);
    assert_eq!(bodies(&host.output(&id).await), json!(["first", null]));
}

#[apply(on_each_store)]
async fn a_wait_that_loses_a_race_closes_its_hook_also_for_a_click_that_is_under_way() {
    let host = Inside::rust().await;
    let id = host.start(json!([once(), race(json!([wait("ok"), wait("go")])), wait("ok")])).await;
    let link = hook(&host, &id, 1).await;
    host.parked(&id, 2).await;
    let other = host.beside(false).await;
    let held = other.store.hold_call("waits");
    let move_on = async {
        let _held = held.await;
        host.send(&id, "go", 0).await;
        host.parked(&id, 4).await;
    };
    tokio::join!(other.post(&link, "late"), move_on).0.refused(410, "hook-closed");
}

#[apply(on_each_store)]
async fn a_take_gets_one_event_from_each_hook_and_a_retry_keeps_the_unused_ones() {
    let host = Inside::rust().await;
    let flaky = json!({"op": "step", "fail": 1, "permanent": true, "on_failure": []});
    let ops = json!([once(), once(), wait("go"), flaky, flaky, wait("go"), {"op": "take", "type": "ok"}]);
    let id = host.start(ops).await;
    let links = [hook(&host, &id, 1).await, hook(&host, &id, 2).await];
    host.post(&links[0], "one").await.has(202);
    host.send(&id, "go", 0).await;
    host.settled(&id, "failed").await;
    host.post(&links[1], "two").await.refused(410, "hook-closed");
    let retry_of =
        async |id: &str| host.verb(id, "retry", json!({})).await.expect(201)["id"].as_str().unwrap().to_owned();
    // The first run cannot be deleted, but a retry between it and the newest can.
    let between = retry_of(&id).await;
    host.settled(&between, "failed").await;
    let retry = &retry_of(&between).await;
    host.call("DELETE", &format!("/v1/runs/{between}"), ()).await.has(204);
    host.post(&links[0], "again").await.refused(410, "hook-closed");
    host.post(&links[1], "two").await.has(202);
    host.is_consistent().await;
    host.send(retry, "go", 0).await;
    assert_eq!(column(host.output(retry).await[6].as_array().unwrap(), "body"), json!(["one", "two"]));
}

#[apply(on_each_store)]
async fn a_wait_that_loses_before_it_has_started_closes_its_hook() {
    let host = Inside::rust().await;
    let id = host.start(json!([once(), race(json!([wait("ok"), {"op": "id"}])), once(), wait("ok")])).await;
    host.parked(&id, 4).await;
    host.post(&hook(&host, &id, 1).await, "late").await.refused(410, "hook-closed");
    host.post(&hook(&host, &id, 2).await, "yes").await.has(202);
    assert_eq!(bodies(&host.output(&id).await)[3], "yes");
}

#[apply(on_each_store)]
async fn two_waits_that_could_get_a_hooks_event_are_refused() {
    let host = Inside::rust().await;
    let brief = timed_wait("ok", 3000);
    let approval = in_order(json!([once(), brief]));
    let side_by_side = host.as_time_passes(host.probe(json!([all(json!([approval, approval]))]))).await;
    assert_eq!(errors(&side_by_side[0][1]), json!([null, "invalid-option"]));
    let hook_last = host.as_time_passes(host.probe(json!([all(json!([brief, brief, once()]))]))).await;
    assert_eq!(errors(&hook_last[0]), json!([null, null, "invalid-option"]));
}
