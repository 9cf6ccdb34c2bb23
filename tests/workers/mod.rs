//! Calls, as a worker sees them over HTTP. `behaviour/calls.rs` has what a handler sees.

mod access;
mod answers;
mod claims;
mod closing;
mod hosts;
mod leases;
mod operating;
mod restarts;

use crate::support::*;

/// Starts a host whose probe may call the queues `default` and `other`.
async fn calling_host() -> Inside {
    calling_host_as(Setup::default()).await
}

async fn calling_host_as(setup: Setup) -> Inside {
    let host = Inside::new(setup).await;
    allow_calls(&host).await;
    host
}

async fn allow_calls(host: &Api) {
    host.deploy("probe", "probe-rust", with_queues(json!({"edition": 2}))).await;
}

/// Starts a run of one call, and waits until it has parked.
async fn start_call(host: &Api, task: &str, more: Value) -> String {
    let id = host.start(json!([call(task, more)])).await;
    host.parked(&id, 1).await;
    id
}

async fn assert_nothing_waits(host: &Api) {
    assert_eq!(host.claim("default", json!({})).await, [Value::Null; 0]);
}

/// Checks that the task's worker is told to stop, and that neither kind of answer is accepted.
async fn assert_closed(host: &Api, task: &Value) {
    assert!(host.beat(task).await);
    host.complete(task, "late").await.refused(409, "task-closed");
    host.fail(task, "late").await.refused(409, "task-closed");
}

async fn assert_verified(host: &Api) {
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
}

/// Returns that queue's item of `GET /v1/queues`, or `null`.
async fn queue(host: &Api, name: &str) -> Value {
    host.list("/v1/queues").await.into_iter().find(|queue| queue["name"] == name).unwrap_or_default()
}

/// Waits until the default queue lists a worker of that name, which shows that its claim has arrived.
async fn sees_worker(host: &Api, name: &str) {
    let is_listed = async || {
        queue(host, "default").await["workers"].as_array()?.iter().any(|one| one["name"] == name).then_some(())
    };
    until("the worker is listed", is_listed).await;
}

/// Begins a claim that waits, and returns once the host has it.
async fn long_poll(host: &Api, body: Value) -> tokio::task::JoinHandle<Vec<Value>> {
    let (caller, name) = (host.clone(), body["worker"].as_str().unwrap().to_owned());
    let claim = tokio::spawn(async move {
        let reply = caller.post("/v1/queues/default/claim?wait=60s", body).await.expect(200);
        reply["items"].as_array().unwrap().clone()
    });
    sees_worker(host, &name).await;
    claim
}
