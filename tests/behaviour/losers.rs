//! A racer that is more than one operation does nothing more once it has lost.

use crate::support::*;

/// Decides the race, and returns the names of what the run waits on once it has begun the operation `end`.
async fn lose(host: &Inside, id: &str, end: u64) -> Value {
    host.parked(id, end - 1).await;
    host.send(id, "stop", ()).await;
    column(host.parked(id, end).await["waiting_on"].as_array().unwrap(), "name")
}

async fn finish(host: &Inside, id: &str) -> Value {
    host.send(id, "end", ()).await;
    host.output(id).await
}

in_every_setup! {
    async fn a_map_that_loses_begins_no_more_items(host) {
        let id = host.quirk_of_edition_2("losing-map").await;
        assert_eq!(lose(&host, &id, 3).await, json!(["end"]));
        host.send(&id, "item", ()).await;
        assert_eq!(finish(&host, &id).await, json!([1]));
    }

    async fn a_sleeper_that_loses_never_wakes(host) {
        let id = host.quirk_of_edition_2("losing-sleeper").await;
        assert_eq!(lose(&host, &id, 3).await, json!(["end"]));
        host.clock.advance(2000);
        assert_eq!(finish(&host, &id).await, "not continued");
    }
}

parked_and_evicted! {
    in typescript;

    async fn in_edition_1_a_map_and_a_timer_go_on(host) {
        let id = host.quirk("losing-map", json!({})).await;
        assert_eq!(lose(&host, &id, 3).await, json!(["item", "end"]));
        host.send(&id, "item", ()).await;
        assert_eq!(finish(&host, &id).await, json!([1, 2]));
        let id = host.quirk("losing-sleeper", json!({})).await;
        assert_eq!(lose(&host, &id, 3).await, json!(["timer", "end"]));
        host.clock.advance(2000);
        assert_eq!(host.output(&id).await, "continued");
    }

    async fn a_loser_takes_with_it_what_it_began_at_any_depth_and_with_any_context(host) {
        let id = host.quirk_of_edition_2("nested-losers").await;
        assert_eq!(lose(&host, &id, 6).await, json!(["end"]));
        finish(&host, &id).await;
    }

    async fn a_loser_that_a_shared_promise_wakes_cannot_change_the_run(host) {
        let id = host.quirk_of_edition_2("woken-loser").await;
        assert_eq!(lose(&host, &id, 3).await, json!(["wake", "end"]));
        host.send(&id, "wake", ()).await;
        let seen = json!(["first", "abandoned", "abandoned", "abandoned", "abandoned", "abandoned"]);
        assert_eq!(finish(&host, &id).await, seen);
        assert_eq!(host.run(&id).await["labels"], json!({}));
        assert!(host.entries(&id, "state.set").await.is_empty());
    }

    async fn a_loser_s_answers_and_the_timers_of_others_go_on(host) {
        let id = host.quirk_of_edition_2("outlives-a-loser").await;
        assert_eq!(lose(&host, &id, 7).await, json!(["timer", "timer", "q", "end"]));
        assert_eq!(host.ask(&id, "q", Value::Null).await.expect(200)["reply"], "answered");
        host.clock.advance(2000);
        finish(&host, &id).await;
        assert_eq!(column(&host.entries(&id, "state.set").await, "key"), json!(["asked", "rang"]));
    }
}
