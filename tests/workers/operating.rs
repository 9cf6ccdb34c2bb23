//! What an operator sees of queues, and the upkeep of runs with calls.

use std::time::Duration;

use super::*;

#[apply(on_each_store)]
async fn the_queue_the_run_and_the_metrics_show_tasks_and_workers() {
    let host = calling_host().await;
    let began = host.clock.millis();
    let id = start_call(&host, "a", json!({})).await;
    host.clock.advance(1000);
    for task in ["a", "b"] {
        start_call(&host, task, json!({})).await;
    }
    let shown = async || {
        let queue = queue(&host, "default").await;
        json!([queue["waiting"], queue["claimed"], millis(&queue["oldest_at"]) - began, queue["workers"]])
    };
    let awaited = async || host.run(&id).await["waiting_on"][0].take();
    let wait = awaited().await;
    assert_eq!(json!([wait["kind"], wait["name"]]), json!(["call", "a"]));
    assert_eq!(wait["task"], json!({"queue": "default", "attempt": 1, "claimed": false, "workers": 0}));
    assert_eq!(shown().await, json!([3, 0, 0, []]));

    // This worker takes other tasks, so the run still has none.
    host.claim("default", json!({"worker": "bob", "tasks": ["c"]})).await;
    sees_worker(&host, "bob").await;
    assert_eq!(awaited().await["task"]["workers"], 0);

    host.claim("default", json!({"worker": "ada"})).await;
    sees_worker(&host, "ada").await;
    assert_eq!(
        awaited().await["task"],
        json!({"queue": "default", "attempt": 1, "claimed": true, "worker": "ada", "workers": 1})
    );
    let workers = json!([{"name": "ada", "tasks": null}, {"name": "bob", "tasks": ["c"]}]);
    assert_eq!(shown().await, json!([2, 1, 1000, workers]));
    host.clock.advance(2000);
    for (series, value) in [("queue_waiting", 2.0), ("queue_oldest_task_seconds", 2.0), ("queue_workers", 2.0)] {
        assert_eq!(host.metric(&format!(r#"{series}{{namespace="default",queue="default"}}"#)).await, value);
    }

    host.clock.advance(3_600_000);
    host.entry(&id, "call.started", 2).await;
    assert_eq!(shown().await, json!([3, 0, 1000, []]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_shows_a_queue_with_no_worker_and_exports_an_open_call() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    folder.copy("probe-rust", "probe");
    folder.run(&["deploy", "probe.wasm", "--allow-queue", "default", "--allow-queue", "backend"]).await.ok();
    let ops =
        json!([call("first", json!({})), {"op": "print", "text": "got it"}, call("save", json!({"queue": "backend"}))]);
    let id = host.start(ops).await;
    host.perform("first", 1).await;
    host.parked(&id, 2).await;
    assert_mentions(folder.run(&["show", &id]).await.ok(), &["save", "backend", "none on the queue"]);
    assert_mentions(folder.run(&["queues"]).await.ok(), &["backend", "save"]);
    assert_mentions(folder.run(&["queues", "--json"]).await.ok().replace(' ', ""), &[r#""waiting":1"#]);

    folder.run(&["export", &id, "run.tar.gz"]).await.ok();
    let ran = folder.run(&["replay", "run.tar.gz"]).await;
    assert_mentions(&ran.stderr, &["The code fits"]);
    assert_eq!(ran.ok(), "got it\n");
    assert_eq!(host.claim("backend", json!({"limit": 9})).await.len(), 1);
}

#[apply(on_each_store)]
async fn verify_finds_a_task_that_differs_from_the_journal() {
    let host = calling_host().await;
    let mut damaged = Vec::new();
    for damage in [
        "DELETE FROM tasks",
        "UPDATE tasks SET state = 3",
        "UPDATE tasks SET state = 1",
        "UPDATE tasks SET queue = 'other'",
    ] {
        damaged.push((start_call(&host, "a", json!({})).await, damage));
    }
    assert_verified(&host).await;
    for (id, damage) in &damaged {
        host.tamper(&format!("{damage} WHERE run = {}", host.row(id).await.key)).await;
    }
    let faults = host.get("/v1/verify").await.expect(200)["faults"].take();
    assert_mentions(faults, &Vec::from_iter(damaged.iter().map(|(id, _)| &**id)));
}

#[apply(on_each_store)]
async fn retention_leaves_no_task_of_an_ended_run_and_keeps_an_open_one() {
    let host = calling_host_as(Setup { retention: Some(Duration::from_secs(60)), ..Setup::default() }).await;
    let (ended, open) = (start_call(&host, "a", json!({})).await, start_call(&host, "b", json!({})).await);
    host.perform("a", 1).await;
    host.output(&ended).await;
    until("the run expires", async || {
        host.clock.advance(60_000);
        (host.get(&format!("/v1/runs/{ended}")).await.status == 404).then_some(())
    })
    .await;
    assert_eq!(host.numbers("SELECT run FROM tasks").await, [host.row(&open).await.key as i64]);
    host.perform("b", 2).await;
    assert_eq!(host.output(&open).await, json!([2]));
}
