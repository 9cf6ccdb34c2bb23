//! Which runs a full host admits first.

use crate::support::*;

#[apply(on_each_store)]
async fn woken_runs_go_ahead_of_a_backlog_and_every_fourth_place_goes_to_the_oldest_run() {
    let (host, mock) = (Inside::new(Setup { max_instances: 1, ..Setup::default() }).await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let call = |name: &str| mock.step("/", json!({"value": name}));
    let mut waiting = Vec::new();
    for name in ["event 1", "event 2", "event 3", "resumed"] {
        let id = host.start(json!([wait("go"), call(name)])).await;
        host.parked(&id, 1).await;
        waiting.push(id);
    }
    let resumed = waiting.pop().unwrap();
    host.order(&resumed, "pause", json!({})).await;
    host.reaches(&resumed, "paused").await;
    host.send(&resumed, "go", 0).await;
    let sleeping = host.start(json!([{"op": "sleep", "ms": 100}, call("timer")])).await;
    host.parked(&sleeping, 1).await;

    host.start(json!([mock.step("/held", json!({"value": "busy"}))])).await;
    mock.has_seen(1).await;
    for name in ["new 1", "new 2", "new 3"] {
        host.clock.advance(1);
        host.start(json!([call(name)])).await;
    }
    for id in &waiting {
        host.clock.advance(1);
        host.send(id, "go", 0).await;
    }
    host.clock.advance(100);
    host.order(&resumed, "resume", json!({})).await;

    mock.release();
    mock.has_seen(9).await;
    let order = ["busy", "event 1", "event 2", "event 3", "new 1", "timer", "resumed", "new 2", "new 3"];
    assert_eq!(mock.bodies(), order);
}
