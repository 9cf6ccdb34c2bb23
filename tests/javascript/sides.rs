//! Handler code and bodies share one heap and one queue of jobs, and must stay apart all the same.

use super::*;

const CLOSED: &str = "the request's step has ended; read a reply in the step that made the request";

/// Starts a case of the handler `sides`, with a mock that it may call.
async fn start_with(host: &Inside, case: &str, more: Value) -> (String, Mock) {
    let mock = Mock::new().await;
    let settings = with(mock.allowed(), json!({"edition": 2, "config": {"ORIGIN": mock.origin}}));
    host.deploy("sides", "sides-typescript", with(settings, more)).await;
    (host.start_handler("sides", case.into()).await, mock)
}

async fn start(host: &Inside, case: &str) -> (String, Mock) {
    start_with(host, case, json!({})).await
}

async fn output_of(host: &Inside, case: &str) -> Value {
    let (id, _mock) = start(host, case).await;
    host.output(&id).await
}

/// Returns what handler code saw, having checked that it saw the same before and after it waited for `operation`.
async fn seen_twice(host: &Inside, id: &str, operation: u64) -> Value {
    host.parked(id, operation).await;
    host.send(id, "go", 1).await;
    let mut output = host.output(id).await;
    assert_eq!(output["seen"], output["recorded"]);
    output["seen"].take()
}

parked_and_evicted! {
    in typescript;

    async fn handler_code_that_a_body_wakes_waits_for_the_next_result(host) {
        assert_eq!(output_of(&host, "woken-by-a-body").await, json!(["ends as body", "woken as handler"]));
        assert_mentions(output_of(&host, "waits-for-handler-code").await, &["It has woken handler code"]);
    }

    async fn a_body_that_handler_code_wakes_goes_on_as_a_body(host) {
        let (id, _mock) = start(&host, "woken-by-handler-code").await;
        assert_eq!(seen_twice(&host, &id, 4).await[1], json!(["body", "stored", "first"]));
    }

    async fn a_lock_passes_between_the_sides(host) {
        let (id, _mock) = start(&host, "lock").await;
        assert_eq!(seen_twice(&host, &id, 4).await[1], "body");
    }

    async fn a_body_s_listener_runs_as_a_body_when_handler_code_sends_the_event(host) {
        let (id, _mock) = start(&host, "listeners").await;
        assert_eq!(seen_twice(&host, &id, 6).await[1], json!(["body", "body", "told to"]));
    }

    async fn each_registration_of_a_listener_has_its_own_owner(host) {
        let (id, _mock) = start(&host, "one-listener-for-both").await;
        let in_handler_code = ["tick", "data", "both", "cleared", "added twice", "abort"];
        assert_eq!(seen_twice(&host, &id, 4).await, json!([in_handler_code, ["both"]]));
    }

    async fn a_stopped_attempt_s_listener_has_no_network_and_fails_nobody(host) {
        let (id, mock) = start(&host, "stopped-listener").await;
        assert_eq!((host.output(&id).await, mock.count()), (json!(["interrupted", "unharmed"]), 1));
        assert_mentions(host.logs(&id).await, &["after its attempt had ended", "thrown by the listener"]);
    }

    async fn a_body_s_changes_to_the_environment_and_to_a_storage_stay_its_own(host) {
        assert_eq!(output_of(&host, "env-and-stores").await, json!([null, "kept", "handler"]));
    }

    async fn a_body_cannot_clear_a_timer_of_handler_code(host) {
        let (id, _mock) = start(&host, "timers-of-the-other-side").await;
        host.parked(&id, 3).await;
        assert_eq!(host.entries(&id, "operation.abandoned").await.len(), 1);
        host.clock.advance(2000);
        assert_eq!(host.output(&id).await, false);
    }

    async fn handler_code_cannot_read_a_reply_that_is_still_open(host) {
        assert_mentions(output_of(&host, "reply-in-handler-code").await, &["handler code cannot read a reply"]);
    }

    async fn clean_up_has_no_timers_and_no_network_and_releases_its_lock(host) {
        let (id, mock) = start(&host, "clean-up").await;
        mock.has_seen(2).await;
        host.clock.advance(1000);
        let seen = seen_twice(&host, &id, 4).await;
        assert_eq!([&seen[0], &seen[2]], ["timeout", "unharmed"]);
        let logged = json!([true, "timeout", CLOSED, "interrupted", "body"]).to_string();
        assert_eq!(host.logs(&id).await, json!([logged]));
        assert_eq!(mock.count(), 3);
    }

    async fn the_signal_gives_the_reason_why_its_attempt_ended(host) {
        let (id, mock) = start(&host, "reasons").await;
        mock.has_seen(1).await;
        host.send(&id, "stop", 1).await;
        assert_eq!(host.output(&id).await, "interrupted");
        assert_eq!(host.logs(&id).await, json!(["abandoned", "declined", "interrupted"]));
    }

    async fn a_body_that_fails_with_another_attempt_s_reason_is_retried(host) {
        let (id, _mock) = start(&host, "shared-signal").await;
        assert_eq!(host.output(&id).await, json!(["retried", "retried"]));
        let retries = host.entries(&id, "step.retrying").await;
        assert_mentions(json!(retries), &["interrupted", "another attempt, which ended with abandoned"]);
    }

    async fn in_edition_1_the_signal_is_hidden_and_never_fires(host) {
        for (edition, last_key, logs) in [(1, "emit", json!([])), (2, "signal", json!(["fired"]))] {
            let (id, _mock) = start_with(&host, "attempt", json!({"edition": edition})).await;
            assert_eq!(host.output(&id).await, json!([true, true, last_key]));
            assert_eq!(host.logs(&id).await, logs);
        }
    }

    async fn a_stopped_body_that_retries_at_once_does_not_hold_the_run(host) {
        assert_eq!(output_of(&host, "retries-for-ever").await, "went on");
    }

    async fn an_old_attempt_s_code_does_not_pass_for_the_new_one(host) {
        let (id, mock) = start(&host, "old-attempt").await;
        assert_eq!((host.output(&id).await, mock.count()), (json!("interrupted"), 0));
        let usage = host.entries(&id, "usage.reported").await;
        assert_eq!([column(&usage, "metric"), column(&usage, "operation")], [json!(["new", "old"]), json!([1, null])]);
        assert_mentions(host.logs(&id).await, &["after its attempt had ended", "thrown by the old attempt"]);
    }

    async fn a_batch_outlives_the_attempt_that_began_it_until_none_is_open(host) {
        let (id, _mock) = start(&host, "batch").await;
        assert_eq!(host.output(&id).await, "left,awaited");
        assert_eq!(host.logs(&id).await, json!([]));
    }

    async fn a_body_that_waits_for_a_stopped_attempt_s_timer_is_told_so(host) {
        assert_mentions(output_of(&host, "stopped-batch").await, &["has lost its timers", "attempt.signal"]);
    }

    async fn a_worker_loop_that_one_step_started_serves_the_next(host) {
        let (id, _mock) = start(&host, "worker").await;
        assert_eq!(host.output(&id).await, json!(["first", "second"]));
        assert_eq!(host.logs(&id).await, json!([]));
    }

    async fn a_signal_does_not_keep_a_dropped_reply_open_in_place_of_a_shared_one(host) {
        assert_eq!(output_of(&host, "dropped-replies").await, 5);
    }

    async fn unread_replies_are_closed_before_a_request_that_is_awaited(host) {
        let (id, mock) = start(&host, "unread-replies").await;
        mock.has_seen(303).await;
        mock.release();
        assert_eq!(host.output(&id).await, json!([CLOSED, 5, "token", "open"]));
    }

    async fn neither_side_can_starve_the_other(host) {
        for (case, index, result) in [("busy-bodies", 2, json!(["a", null])), ("busy-handler", 1, json!("done"))] {
            let (id, _mock) = start(&host, case).await;
            assert_eq!(host.output(&id).await, json!({"index": index, "result": result}));
            assert_eq!(host.entries(&id, "step.retrying").await, [Value::Null; 0]);
        }
    }
}

/// A fresh instance would have forgotten the count. The guest's memory does not depend on the store.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which takes 50,000 steps"]
async fn memory_stays_flat_beside_a_long_step() {
    let host = Inside::on_sqlite(Setup::default()).await;
    let (id, _mock) = start_with(&host, "many-steps", json!({"memory_mib": 32})).await;
    for seq in (10_000..=100_000).step_by(10_000) {
        until("the run goes on", async || (host.run(&id).await["last_seq"].as_u64() >= Some(seq)).then_some(())).await;
    }
    assert_eq!(host.output(&id).await, 50_000);
}
