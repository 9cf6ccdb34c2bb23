//! A timeout, an interrupt or a lost race ends one attempt, and its neighbours lose nothing.

use super::*;

/// A held step whose clean-up reads the clock, draws a random number and tries a request.
fn victim(mock: &Mock, options: Value) -> Value {
    mock.held("victim", with(json!({"clean_up": [entropy(), mock.held_fetch("clean-up")]}), options))
}

/// Runs `branch`, which has the victim, beside a held neighbour. Then it moves the clock on by a second, sends the event
/// `stop`, and checks what every kind of stop has in common. Returns the branch's result.
async fn stop_beside_a_neighbour(host: &Inside, mock: &Mock, branch: Value) -> Value {
    let neighbour = mock.held("neighbour", json!({"attempts": 1}));
    let branch = in_order(json!([branch, note(), named("after")]));
    let id = host.start(json!([all(json!([neighbour, branch])), note(), wait("end")])).await;
    mock.is_holding(&["neighbour", "victim"]).await;
    host.clock.advance(1000);
    host.send(&id, "stop", 0).await;
    entry_of(host, &id, "step.completed", "after").await;
    mock.sees_hang_ups(&["victim"]).await;

    // Only a line from handler code has a position.
    let lines = host.entries(&id, "log").await.into_iter().filter(|line| line["position"].is_null());
    let [line] = &Vec::from_iter(lines)[..] else { panic!("{}", host.logs(&id).await) };
    let cleaned: Value = serde_json::from_str(line["message"].as_str().unwrap()).unwrap();
    assert_eq!(json!([cleaned["stopped"], cleaned["results"][0]["now"]]), json!(["victim", host.clock.millis()]));
    assert_eq!(json!([cleaned["results"][1]["error"], line["operation"]]), json!(["interrupted", null]));

    mock.let_through("neighbour");
    host.reaches(&id, "waiting").await;
    host.send(&id, "end", 0).await;
    let output = host.output(&id).await;
    // A replay has no clean-up, so its notes would differ if the clean-up had drawn from the handler's generator.
    assert_eq!(notes(&output), notes(&host.logs(&id).await));
    assert_eq!(starts(host, &id).await, ["neighbour 1", "victim 1", "after 1"]);
    assert_eq!(json!([output[1][0], mock.count()]), json!(["neighbour", 2]));
    output[1][1][0].clone()
}

in_every_setup! {
    async fn a_timeout_ends_one_attempt(host) {
        let mock = edition_2(&host).await;
        let branch = victim(&mock, json!({"timeout_ms": 1000, "attempts": 1}));
        assert_eq!(stop_beside_a_neighbour(&host, &mock, branch).await["error"], "timeout");
    }

    async fn an_interrupt_ends_one_attempt(host) {
        let mock = edition_2(&host).await;
        let branch = victim(&mock, json!({"interrupt_on": "stop"}));
        assert_eq!(stop_beside_a_neighbour(&host, &mock, branch).await["error"], "interrupted");
    }

    async fn a_lost_race_ends_one_attempt(host) {
        let mock = edition_2(&host).await;
        let branch = race(json!([victim(&mock, json!({})), wait("stop")]));
        assert_eq!(stop_beside_a_neighbour(&host, &mock, branch).await, json!({"index": 1, "result": {"payload": 0}}));
    }

    async fn an_attempt_that_timed_out_is_retried_beside_its_neighbour(host) {
        let mock = edition_2(&host).await;
        let retried = mock.held("retried", json!({"timeout_ms": 1000, "delay_ms": 0, "usage": {"bodies": 1}}));
        let id = host.start(json!([all(json!([mock.held("neighbour", json!({})), retried]))])).await;
        mock.is_holding(&["neighbour", "retried"]).await;
        host.clock.advance(1000);
        mock.is_holding(&["retried", "retried"]).await;
        mock.sees_hang_ups(&["retried"]).await;
        mock.let_through("retried");
        entry_of(&host, &id, "step.completed", "retried").await;
        mock.let_through("neighbour");
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["output"], run["usage"]]), json!([[["neighbour", "retried"]], {"bodies": 2.0}]));
        assert_eq!(starts(&host, &id).await, ["neighbour 1", "retried 1", "retried 2"]);
    }

    async fn the_timer_of_a_loser_never_fires(host) {
        edition_2(&host).await;
        // The race is over before the bodies' event loop first waits, and the last step outlasts the loser's timer.
        let loser = json!({"op": "step", "name": "loser", "work_ms": 20, "do": print("too late")});
        let id = host.start(json!([race(json!([loser, named("winner")])), {"op": "step", "work_ms": 40}])).await;
        assert_eq!(host.output(&id).await[0], json!({"index": 1, "result": "winner"}));
        assert_eq!(host.logs(&id).await, json!([]));
        assert_eq!(column(&host.entries(&id, "operation.abandoned").await, "name"), json!(["loser"]));
    }
}

#[apply(on_each_store)]
async fn a_step_that_fails_twice_after_a_stop_gets_a_fresh_instance() {
    let host = Inside::rust().await;
    edition_2(&host).await;
    for (failures, is_fresh) in [(1, false), (2, true)] {
        let loser = json!({"op": "step", "first": [{"op": "set-flag", "flag": "old"}], "do": {"op": "await-flag", "flag": "never"}});
        let failing = json!({"op": "step", "fail": failures, "delay_ms": 0});
        let witness = json!({"op": "step", "attempts": 1, "do": {"op": "await-flag", "flag": "old"}});
        let id = host.start(json!([race(json!([loser, named("winner")])), failing, witness])).await;
        assert_eq!(host.output(&id).await[2]["error"] == "error", is_fresh);
    }
}
