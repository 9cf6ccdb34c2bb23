//! A run's priority, wherever it queues, and its `start_at`.

use stepwell::Timestamp;

use crate::support::*;

const PRIORITIES: [(&str, i32); 5] = [("old", 0), ("low", -3), ("high", 2), ("young", 0), ("top", 1000)];
const IN_TURN: [&str; 5] = ["top", "high", "old", "young", "low"];

fn in_millis(host: &Inside, millis: u64) -> Value {
    json!(Timestamp::from_millis(host.clock.millis() + millis))
}

async fn with_mock(setup: Setup) -> (Inside, Mock) {
    let (host, mock) = (Inside::new(setup).await, Mock::new().await);
    host.deploy_probe(with_queues(mock.allowed())).await;
    (host, mock)
}

/// Starts a run of each priority behind one that is held, and returns the order in which they reach the mock.
async fn order_behind_a_holder(host: &Inside, mock: &Mock, more: Value) -> Vec<Value> {
    host.start_with(json!([mock.held("holder", json!({}))]), more.clone()).await;
    mock.is_holding(&["holder"]).await;
    for (name, priority) in PRIORITIES {
        let step = mock.step("/", json!({"value": name}));
        host.start_with(json!([step]), with(more.clone(), json!({"priority": priority}))).await;
        host.clock.advance(1);
    }
    mock.let_through("holder");
    mock.has_seen(6).await;
    mock.bodies().split_off(1)
}

#[apply(on_each_store)]
async fn it_orders_the_runs_that_wait_for_an_instance() {
    let (host, mock) = with_mock(Setup { max_instances: 1, ..Setup::default() }).await;
    assert_eq!(order_behind_a_holder(&host, &mock, json!({})).await, IN_TURN);
}

#[apply(on_each_store)]
async fn it_orders_the_runs_that_wait_for_a_key() {
    let (host, mock) = with_mock(Setup::default()).await;
    assert_eq!(order_behind_a_holder(&host, &mock, json!({"concurrency_key": "k"})).await, IN_TURN);
}

#[apply(on_each_store)]
async fn it_orders_the_tasks_that_wait_for_a_worker() {
    let (host, _mock) = with_mock(Setup::default()).await;
    host.start_with(json!([all(json!(vec![call("ignored", json!({})); 9]))]), json!({"priority": 1000})).await;
    for (name, priority) in PRIORITIES {
        host.start_with(json!([call(name, json!({}))]), json!({"priority": priority})).await;
        host.clock.advance(1);
    }
    assert_eq!(
        column(&host.claim("default", json!({"tasks": IN_TURN, "limit": 2})).await, "task"),
        json!(IN_TURN[..2])
    );
    assert_eq!(column(&host.claim("default", json!({"limit": 20})).await[9..], "task"), json!(IN_TURN[2..]));
}

in_every_setup! {
    async fn a_child_inherits_it_unless_it_is_given_its_own(host) {
        let own = with(child("child", "own", json!([child("child", "grandchild", json!([]))])), json!({"priority": -7}));
        let id = host.start_with(json!([child("child", "heir", json!([])), own]), json!({"priority": 3})).await;
        host.output(&id).await;
        for (id, priority) in [(&*id, 3), ("heir", 3), ("own", -7), ("grandchild", -7)] {
            assert_eq!(host.run(id).await["priority"], priority);
        }
    }
}

#[apply(on_each_store)]
async fn bad_values_are_refused() {
    let host = Inside::rust().await;
    let start = async |more| host.post("/v1/runs", with(json!({"handler": "probe", "input": []}), more)).await;
    start(json!({"priority": 1001})).await.refused(422, "invalid-option");
    start(json!({"start_at": in_millis(&host, 1), "concurrency_key": "k", "on_busy": "reject"}))
        .await
        .refused(422, "invalid-option");
    assert_mentions(start(json!({"start_at": "2030-01-31T09:00:00"})).await.json(), &["start_at", "offset"]);
    assert_eq!(
        start(json!({"start_at": "2030-01-31T09:00:00+02:00"})).await.expect(201)["start_at"],
        "2030-01-31T07:00:00.000Z"
    );
    host.output(start(json!({"start_at": "1969-01-01T00:00:00Z"})).await.expect(201)["id"].as_str().unwrap()).await;
}

#[apply(on_each_store)]
async fn a_delayed_run_keeps_its_time_through_verbs_and_can_be_cancelled() {
    let host = Inside::rust().await;
    let (later, ops) = (in_millis(&host, 60_000), json!([{"op": "entropy"}, {"op": "take", "type": "a"}]));
    let id = host.start_with(ops.clone(), json!({"start_at": later})).await;
    let cancelled = host.start_with(ops, json!({"start_at": later})).await;
    host.send(&id, "a", 1).await;
    let fork = host.verb(&id, "fork", json!({"from": 2})).await.expect(201)["id"].as_str().unwrap().to_owned();
    for id in [&id, &cancelled] {
        host.order(id, "pause", json!({})).await;
        host.order(id, "resume", json!({})).await;
    }
    host.order(&cancelled, "cancel", json!({})).await;
    assert_eq!(host.run(&cancelled).await["cleaned_up"], true);
    host.clock.advance(59_999);
    host.probe(json!([])).await;
    let pending = host.list("/v1/runs?status=pending").await;
    assert_eq!((column(&pending, "id"), column(&pending, "start_at")), (json!([fork, id]), json!([later, later])));
    host.clock.advance(1);
    for id in [id, fork] {
        let output = host.output(&id).await;
        assert_eq!((&output[0]["now"], &output[1]), (&json!(millis(&later)), &json!([1])));
    }
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn a_delayed_run_asks_for_its_key_only_at_its_start() {
    let (host, mock) = with_mock(Setup::default()).await;
    let key = json!({"concurrency_key": "k"});
    let post = |name: &str| json!([mock.step("/", json!({"value": name}))]);
    let delayed =
        host.start_with(post("delayed"), with(key.clone(), json!({"start_at": in_millis(&host, 1000)}))).await;
    host.order(&delayed, "pause", json!({})).await;
    let holder = host.start_with(json!([wait("go")]), key.clone()).await;
    host.parked(&holder, 1).await;
    host.order(&delayed, "resume", json!({})).await;
    host.start_with(post("earlier"), key.clone()).await;
    host.is_consistent().await;
    host.clock.advance(1000);
    until("it queues", async || (!host.row(&delayed).await.joins_queue_later).then_some(())).await;
    host.start_with(post("later"), key).await;
    host.send(&holder, "go", 0).await;
    mock.has_seen(3).await;
    assert_eq!(mock.bodies(), ["earlier", "delayed", "later"]);
}
