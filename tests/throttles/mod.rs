//! Throttles. The clock stands still, so a rate lets nothing more through until a test moves it.

mod calls;
mod operating;
mod rates;

use std::time::Duration;

use crate::support::*;

fn at(throttle: &str, op: Value) -> Value {
    with(op, json!({"throttle": throttle}))
}

/// Waits until a throttle has that many open attempts and that many waiting ones, and no decision is left to make.
async fn settles(host: &Inside, name: &str, running: u64, waiting: u64) -> Value {
    until(&format!("{running} run and {waiting} wait"), async || {
        let throttle = host.list("/v1/throttles").await.into_iter().find(|throttle| throttle["name"] == name).unwrap();
        let is_decided = host.stored.throttle_news(1).await.unwrap().is_empty();
        (is_decided && throttle["running"] == running && throttle["waiting"] == waiting).then_some(throttle)
    })
    .await
}

/// Starts a run whose one step holds the throttle `api` until the mock lets its name through.
async fn occupy(host: &Inside, mock: &Mock, name: &str) -> String {
    let id = host.start(json!([at("api", mock.held(name, json!({})))])).await;
    mock.is_holding(&[name]).await;
    id
}

/// Returns a mock that the probe may call, with a throttle `api` of one place.
async fn one_place(host: &Inside, edition: u32) -> Mock {
    let mock = Mock::new().await;
    host.deploy_probe(with_queues(with(mock.allowed(), json!({"edition": edition})))).await;
    host.set_throttle("api", json!({"concurrency": 1})).await;
    mock
}

in_every_setup! {
    async fn each_key_has_its_own_places_and_a_wait_costs_no_attempt_or_time(host) {
        let mock = one_place(&host, 2).await;
        let step = |name, key| at("api", mock.held(name, json!({"throttle_key": key, "attempts": 1})));
        let first = host.start(json!([step("first", 7)])).await;
        mock.is_holding(&["first"]).await;
        let second = host.start(json!([with(step("second", 7), json!({"timeout_ms": 1000}))])).await;
        let wait = host.parked(&second, 1).await["waiting_on"][0].take();
        assert_eq!((&wait["kind"], &wait["name"]), (&json!("throttle"), &json!("second")));
        assert_eq!((&wait["throttle"]["name"], &wait["throttle"]["key"]), (&json!("api"), &json!("7")));
        assert_eq!(millis(&wait["throttle"]["since"]), host.clock.millis());

        mock.let_through("other");
        assert_eq!(host.probe(json!([step("other", 8)])).await, json!(["other"]));
        host.clock.advance(60_000);
        settles(&host, "api", 1, 1).await;
        assert!(mock.requests_of("second").is_empty());
        mock.let_through("first");
        mock.let_through("second");
        assert_eq!([host.output(&first).await, host.output(&second).await], [json!(["first"]), json!(["second"])]);
        let kinds = ["run.created", "throttle.awaited", "step.started", "throttle.left", "step.completed", "run.completed"];
        assert_eq!(host.kinds(&second).await, json!(kinds));
        settles(&host, "api", 0, 0).await;
        host.is_consistent().await;
    }

    async fn a_missing_throttle_blocks_the_run_until_it_is_set(host) {
        host.deploy_probe(with_queues(json!({}))).await;
        let ids = [host.start(json!([at("api", step(1))])).await, host.start(json!([at("api", call("t", json!({})))])).await];
        for id in &ids {
            let error = host.settled(id, "blocked").await["error"].take();
            assert_eq!(error["code"], "throttle-not-found");
            assert_mentions(&error["message"], &["api", "stepwell throttle set"]);
            host.order(id, "resume", json!({})).await;
            host.entry(id, "run.blocked", 2).await;
        }
        assert!(host.claim("default", json!({})).await.is_empty());
        host.set_throttle("api", json!({"concurrency": 1})).await;
        for id in &ids {
            host.order(id, "resume", json!({})).await;
        }
        assert_eq!(host.perform("t", 2).await["attempt"], 1);
        assert_eq!([host.output(&ids[0]).await, host.output(&ids[1]).await], [json!([1]), json!([2])]);
    }
}

parked_and_evicted! {
    async fn attempts_go_by_priority_and_then_by_age(host) {
        let mock = one_place(&host, 2).await;
        occupy(&host, &mock, "holder").await;
        let mut ids = Vec::new();
        for (value, priority) in [("old", 0), ("low", -1), ("young", 0), ("high", 5)] {
            let step = at("api", mock.step("/", json!({"value": value})));
            ids.push(host.start_with(json!([step]), json!({"priority": priority})).await);
            host.clock.advance(1);
        }
        settles(&host, "api", 1, 4).await;
        mock.let_through("holder");
        for id in &ids {
            host.output(id).await;
        }
        assert_eq!(mock.bodies()[1..], ["high", "old", "young", "low"]);
    }

    async fn a_step_in_its_back_off_holds_no_place_and_queues_again(host) {
        let mock = one_place(&host, 2).await;
        let flaky = host.start(json!([at("api", with(step(1), json!({"fail": 1, "delay_ms": 100})))])).await;
        host.entry(&flaky, "step.retrying", 1).await;
        occupy(&host, &mock, "holder").await;
        host.clock.advance(200);
        host.entry(&flaky, "throttle.awaited", 2).await;
        settles(&host, "api", 1, 1).await;
        mock.let_through("holder");
        assert_eq!(host.output(&flaky).await, json!([1]));
        assert_eq!(column(&host.list(&format!("/v1/runs/{flaky}/steps")).await, "attempts"), json!([2]));
    }

    async fn the_steps_of_one_run_share_the_places_in_either_edition(host) {
        for edition in [1, 2] {
            let mock = one_place(&host, edition).await;
            host.set_throttle("api", json!({"concurrency": 2})).await;
            let steps = ["a", "b", "c"].map(|name| at("api", mock.held(name, json!({}))));
            let id = host.start(json!([all(json!([steps[0], steps[1], steps[2], step(4)]))])).await;
            mock.is_holding(&["a", "b"]).await;
            settles(&host, "api", 2, 1).await;
            ["a", "b", "c"].into_iter().for_each(|name| mock.let_through(name));
            assert_eq!(host.output(&id).await, json!([["a", "b", "c", 4]]));
            let steps = host.list(&format!("/v1/runs/{id}/steps?limit=1")).await;
            assert_eq!(column(&steps, "result"), json!(["a", "b", "c", 4]));
        }
    }

    async fn a_wait_for_a_turn_can_lose_a_race_be_interrupted_or_be_cancelled(host) {
        let mock = one_place(&host, 2).await;
        occupy(&host, &mock, "holder").await;
        let interruptible = at("api", with(step(2), json!({"interrupt_on": "stop"})));
        let id = host.start(json!([race(json!([at("api", step(1)), wait("go")])), interruptible, at("api", step(3))])).await;
        let forced = host.start(json!([at("api", step(1))])).await;
        for (event, next) in [("go", 3), ("stop", 4)] {
            host.send(&id, event, 0).await;
            host.parked(&id, next).await;
            settles(&host, "api", 1, 2).await;
        }
        host.order(&id, "cancel", json!({})).await;
        host.order(&forced, "cancel", json!({"force": true})).await;
        assert_eq!(errors(&host.settled(&id, "cancelled").await["output"]), json!([null, "interrupted", "cancelled"]));
        assert!(host.entries(&id, "step.started").await.is_empty());
        settles(&host, "api", 1, 0).await;
        host.is_consistent().await;
    }

    async fn a_paused_run_lets_others_pass_and_keeps_its_age(host) {
        let mock = one_place(&host, 2).await;
        occupy(&host, &mock, "holder").await;
        let paused = host.start(json!([at("api", mock.step("/", json!({"value": "paused"})))])).await;
        host.parked(&paused, 1).await;
        host.order(&paused, "pause", json!({})).await;
        host.clock.advance(1);
        host.start(json!([at("api", mock.held("second", json!({})))])).await;
        let last = host.start(json!([at("api", mock.step("/", json!({"value": "last"})))])).await;
        mock.let_through("holder");
        mock.is_holding(&["second"]).await;
        host.order(&paused, "resume", json!({})).await;
        settles(&host, "api", 1, 2).await;
        mock.let_through("second");
        host.output(&last).await;
        assert_eq!(mock.bodies()[2..], ["paused", "last"]);
    }

    async fn an_upgrade_may_change_a_waiting_step_s_throttle_and_a_fork_queues_by_itself(host) {
        let mock = one_place(&host, 1).await;
        occupy(&host, &mock, "holder").await;
        let id = host.parked_on(json!([at("api", step(1))]), 1).await;
        let fork = host.verb(&id, "fork", json!({"from": 2})).await.expect(201)["id"].as_str().unwrap().to_owned();
        settles(&host, "api", 1, 2).await;
        host.parked(&fork, 1).await;
        host.set_throttle("other", json!({"concurrency": 1})).await;
        for (id, ops) in [(&id, json!([at("other", step(1))])), (&fork, json!([step(1)]))] {
            host.change_to(ops).await;
            assert_eq!(host.upgrade(json!({"runs": [id]})).await["moved"], json!([id]));
            assert_eq!(host.output(id).await, json!([1]));
        }
        settles(&host, "api", 1, 0).await;
        host.is_consistent().await;
    }
}

#[apply(on_each_store)]
async fn a_grant_that_its_run_cannot_use_goes_to_another() {
    let host = Inside::rust().await;
    let mock = one_place(&host, 1).await;
    occupy(&host, &mock, "holder").await;
    // The second step is granted while its run is in a wave.
    let slow = host.start(json!([all(json!([at("api", step(1)), mock.held("wave", json!({}))]))])).await;
    mock.is_holding(&["wave"]).await;
    let other = host.start(json!([at("api", step(2))])).await;
    mock.let_through("holder");
    settles(&host, "api", 0, 2).await;
    until("the other run passes", async || {
        host.clock.advance(100);
        (host.run(&other).await["status"] == "completed").then_some(())
    })
    .await;
    mock.let_through("wave");
    assert_eq!(host.output(&slow).await, json!([[1, "wave"]]));
}

#[apply(on_each_store)]
async fn hosts_share_the_places() {
    let host = Inside::new(Setup { poll_period: Some(Duration::from_millis(20)), ..Setup::default() }).await;
    let mock = one_place(&host, 2).await;
    let other = host.beside(true).await;
    occupy(&other, &mock, "holder").await;
    let id = host.start(json!([at("api", step(1))])).await;
    settles(&host, "api", 1, 1).await;
    mock.let_through("holder");
    assert_eq!(other.reaches(&id, "completed").await["output"], json!([1]));
}

#[apply(on_each_store)]
async fn code_that_drops_a_missing_throttle_lets_the_run_s_other_steps_queue_again() {
    let host = Inside::rust().await;
    let mock = one_place(&host, 2).await;
    occupy(&host, &mock, "holder").await;
    let steps = |first: Value| json!([all(json!([first, at("api", step(2))]))]);
    host.change_to(steps(at("typo", step(1)))).await;
    let id = host.start(Value::Null).await;
    host.settled(&id, "blocked").await;
    host.change_to(steps(step(1))).await;
    assert_eq!(host.upgrade(json!({"runs": [id]})).await["moved"], json!([id]));
    host.order(&id, "resume", json!({})).await;
    settles(&host, "api", 1, 1).await;
    mock.let_through("holder");
    assert_eq!(host.output(&id).await, json!([[1, 2]]));
}

#[apply(on_each_store)]
async fn a_change_reaches_every_key() {
    let host = Inside::rust().await;
    host.set_throttle("api", json!({"rate": {"count": 1, "per_ms": 3_600_000}})).await;
    let twice = (0..200).map(|number| at("api", with(step(1), json!({"throttle_key": number / 2}))));
    let id = host.start(json!([all(twice.collect())])).await;
    settles(&host, "api", 0, 100).await;
    host.set_throttle("api", json!({"concurrency": 1})).await;
    assert_eq!(host.output(&id).await, json!([vec![1; 200]]));
}
