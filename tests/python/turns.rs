//! Handler code and bodies share one asyncio loop, and in edition 2 take turns on it. The cases are in `sides.py` of the
//! handler `quirks`.

use crate::support::*;

async fn start(host: &Inside, case: &str) -> (String, Mock) {
    let mock = Mock::new().await;
    let settings = with(mock.allowed(), json!({"edition": 2, "config": {"origin": mock.origin}}));
    (host.quirk(case, settings).await, mock)
}

async fn sorted_logs(host: &Inside, id: &str) -> Vec<String> {
    let mut lines: Vec<String> = serde_json::from_value(host.logs(id).await).unwrap();
    lines.sort();
    lines
}

parked_and_evicted! {
    in python;

    async fn a_stopped_body_does_not_cancel_what_handler_code_shares_with_it(host) {
        let (id, mock) = start(&host, "shared-future").await;
        for requests in [1, 2] {
            mock.has_seen(requests).await;
            host.entry(&id, "log", requests).await;
            host.clock.advance(60_000);
        }
        mock.has_seen(3).await;
        host.send(&id, "go", 7).await;
        assert_eq!(host.output(&id).await, json!([7, 3, "/echo"]));
    }

    async fn handler_code_that_a_body_wakes_waits_for_its_own_turn(host) {
        let (id, mock) = start(&host, "shared-queue").await;
        mock.has_seen(1).await;
        assert_eq!(host.entries(&id, "step.started").await.len(), 1);
        mock.release();
        assert_eq!(host.output(&id).await, json!([["item", 0]]));
    }

    async fn a_stopped_body_releases_its_lock_though_its_clean_up_sleeps(host) {
        let (id, mock) = start(&host, "shared-lock").await;
        mock.has_seen(1).await;
        host.send(&id, "go", ()).await;
        assert_eq!((host.output(&id).await, host.logs(&id).await), (json!(["/echo", 1]), json!([])));
    }

    async fn each_kind_of_cancel_stops_a_body_and_its_tasks(host) {
        let (id, mock) = start(&host, "cancels").await;
        for requests in 1..=4 {
            mock.has_seen(requests).await;
            if requests <= 2 { host.send(&id, "go", ()).await } else { host.clock.advance(60_000) }
        }
        assert_eq!(host.output(&id).await, json!([1, "group", "wait_for", "timeout"]));
        let lines = [
            "group abandoned interrupted", "group child", "own child", "own timeout interrupted",
            "race abandoned interrupted", "race child", "wait_for abandoned interrupted", "wait_for child",
        ];
        assert_eq!(sorted_logs(&host, &id).await, lines);
        assert_eq!((mock.count(), host.run(&id).await["usage"]["tokens"].as_f64()), (4, Some(4.0)));
        mock.has_no_open_connection().await;
    }

    async fn a_body_that_ignores_its_cancel_is_closed(host) {
        let (id, mock) = start(&host, "stubborn").await;
        mock.has_seen(1).await;
        host.send(&id, "go", ()).await;
        host.entry(&id, "operation.abandoned", 1).await;
        mock.release();
        assert_eq!((host.output(&id).await, host.logs(&id).await), (json!(true), json!(["closed"])));
    }

    async fn a_task_that_a_successful_body_left_serves_the_others_until_the_last_has_ended(host) {
        let (id, mock) = start(&host, "shared-batch").await;
        mock.has_seen(1).await;
        host.send(&id, "go", ()).await;
        host.entry(&id, "operation.abandoned", 1).await;
        mock.release();
        assert_eq!(host.output(&id).await, json!(["/held", "/held"]));
        assert_eq!(host.logs(&id).await, json!(["the flusher has ended"]));
    }

    async fn a_failed_attempt_s_tasks_and_timers_stop(host) {
        let (id, _mock) = start(&host, "failed-attempt").await;
        assert_eq!((host.output(&id).await, host.logs(&id).await), (json!(["ended", "declined"]), json!([])));
    }

    async fn a_body_that_nothing_can_wake_fails(host) {
        let (id, _mock) = start(&host, "stuck-body").await;
        assert_mentions(host.output(&id).await, &["no timer, request or other operation"]);
    }

    async fn handler_code_cannot_tell_whether_a_body_has_run(host) {
        let (id, mock) = start(&host, "unnoticed").await;
        mock.has_seen(1).await;
        host.send(&id, "look", ()).await;
        mock.has_seen(2).await;
        mock.release();
        host.parked(&id, 5).await;
        host.send(&id, "go", ()).await;
        let output = host.output(&id).await;
        assert_eq!(output["seen"], output["recorded"]);
        assert_eq!((&output["seen"]["cancelled"], &output["seen"]["exception"]), (&json!(false), &json!("None")));
    }

    async fn events_steps_and_timeouts_go_on_during_a_blocking_call(host) {
        let (id, mock) = start(&host, "beside-a-blocking-call").await;
        mock.has_seen(1).await;
        host.send(&id, "go", ()).await;
        for requests in [4, 5] {
            mock.has_seen(requests).await;
            host.clock.advance(60_000);
        }
        host.entry(&id, "log", 2).await;
        mock.release();
        assert_eq!(host.output(&id).await, json!(["/echo", "/echo", "timeout", "/held"]));
        let lines = ["unwound 1 timeout", "unwound 2 timeout", "unwound 1 abandoned"];
        assert_eq!(host.logs(&id).await.as_array().unwrap()[..3], lines);
    }

    async fn handler_code_waits_for_a_blocking_call_that_holds_a_lock(host) {
        let (id, mock) = start(&host, "blocking-under-a-lock").await;
        mock.has_seen(1).await;
        host.clock.advance(60_000);
        mock.has_seen(2).await;
        host.send(&id, "go", ()).await;
        host.entry(&id, "event.consumed", 1).await;
        mock.release();
        assert_eq!(host.output(&id).await, json!(["timeout", "/held", 0]));
    }

    async fn a_call_that_could_return_is_not_buried_under_a_new_blocking_body(host) {
        let (id, _mock) = start(&host, "buried").await;
        let order = ["first begins", "second begins", "released", "second ends", "first ends", "third begins", "third ends"];
        assert_eq!(host.output(&id).await, json!(order));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_steps_leave_behind_does_not_pile_up_beside_a_long_one() {
    // The SDK cannot tell one store from another.
    let host = Inside::on_sqlite(Setup { language: "python", ..Setup::default() }).await;
    let (id, mock) = start(&host, "leftovers").await;
    let still_running = host.output(&id).await.as_u64().unwrap();
    assert!((512..1024).contains(&still_running), "{still_running}");
    // The host allows only 256 open requests, so the oldest unread replies were closed.
    assert_eq!(mock.count(), 300);
}
