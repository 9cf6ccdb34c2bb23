//! The states that release 1 could already store: how a fixture gets them, and how a test ends their runs.

use super::*;

/// Rows that only the runs which the host's death interrupts have.
pub const ROWS: [&str; 2] =
    ["runs WHERE id = 'running' AND status = 'running'", "runs WHERE id = 'retrying' AND ended = 0"];

async fn start(host: &Api, id: &str, ops: Value, status: &str) {
    let key = ["waiting", "pending"].contains(&id).then_some("key");
    host.start_with(ops, json!({"id": id, "labels": {"é": "ü"}, "budget": {"tokens": 9}, "concurrency_key": key}))
        .await;
    host.reaches(id, status).await;
}

/// Adds a section that compresses well. A value over 4 MiB takes a way of its own into Redis, and out of it.
fn padded(wasm: &[u8]) -> Vec<u8> {
    let section = wasm_encoder::CustomSection { name: "padding".into(), data: content(4 * MIB).to_vec().into() };
    let mut padded = wasm.to_vec();
    wasm_encoder::ComponentSection::append_to_component(&section, &mut padded);
    padded
}

/// Leaves a run at rest in each state. Returns a token that reads another namespace.
pub async fn fill(host: &Api, wasm: &[u8]) -> Value {
    let other = host.with_header("stepwell-namespace", "other");
    deploy(&other, "probe", &padded(wasm), json!({})).await;
    let token = other.post("/v1/tokens", json!({"name": "reader", "role": "read"})).await.expect(201)["token"].take();
    deploy(host, "probe", wasm, json!({})).await;
    host.call("PUT", "/v1/secrets/key", json!({"value": "sesame", "readers": ["probe"]}).to_string()).await.has(204);
    host.call("PUT", "/v1/schedules/yearly", json!({"handler": "probe", "cron": "0 0 1 1 *"}).to_string())
        .await
        .has(201);
    host.post("/v1/schedules/yearly/pause", "").await.has(200);

    let start = async |id: &str, ops: Value, status: &str| start(host, id, ops, status).await;
    let (go, entropy) = (wait("go"), json!({"op": "entropy"}));
    let history = json!({"op": "repeat", "times": 1, "ops": [
        entropy, step(9007199254740993u64), {"op": "step", "fail": 1, "delay_ms": 1, "fingerprint": [1], "usage": {"tokens": 0.5}},
        {"op": "step", "fail": 1, "permanent": true}, {"op": "sleep", "ms": 1}, timed_wait("never", 1), {"op": "take", "type": "none"},
        {"op": "race", "ops": [wait("loser"), {"op": "sleep", "ms": 1}]}, {"op": "patched", "ops": [named("new")], "else": []},
        {"op": "print", "text": "a line"}, {"op": "status", "message": "busy"}, {"op": "progress", "current": 1, "total": 2},
        publish("news", 1), {"op": "send", "run": "nobody", "type": "lost"}, entropy,
    ]});
    let question = with(timed_wait("go", 1 << 44), json!({"prompt": "Go?"}));
    start(
        "waiting",
        json!([history, question, {"op": "take", "type": "early"}, {"op": "step", "secret": "key"}]),
        "waiting",
    )
    .await;
    until("it asks", async || host.list("/v1/inbox").await.pop()).await;
    host.offer("waiting", json!({"type": "early", "payload": "a\u{0}é", "idempotency_key": "once"})).await.has(201);
    start("completed", json!([history, {"op": "send", "run": "waiting", "type": "early", "payload": 2}]), "completed")
        .await;
    start("pending", json!([step(1)]), "pending").await;
    start("failed", json!([{"op": "fail"}]), "failed").await;
    start("blocked", json!([{"op": "step", "fail": 1, "attempts": 1, "on_exhausted": "block", "value": 1}]), "blocked")
        .await;
    for (id, verb) in [("paused", "pause"), ("cancelled", "cancel")] {
        start(id, json!([go, named("after")]), "waiting").await;
        host.order(id, verb, json!({"reason": "why"})).await;
        host.reaches(id, id).await;
    }
    start(
        "parent",
        json!([child("child", "early-child", json!([history])), child("child", "child", json!([go]))]),
        "waiting",
    )
    .await;
    host.reaches("child", "waiting").await;
    host.parked("parent", 4).await;
    let dismiss = json!({"op": "cancel-child", "run": "dismissed"});
    start("dismissing", json!([child("start-child", "dismissed", json!([go])), dismiss]), "completed").await;
    host.reaches("dismissed", "cancelled").await;
    start("continued", json!([{"op": "continue", "ops": [entropy, go]}]), "waiting").await;
    start("hooked", json!([{"op": "hook", "type": "called"}, go]), "waiting").await;
    start("upgraded", json!([entropy, named("a"), go]), "waiting").await;
    deploy(host, "probe", wasm, json!({"config": {"colour": "red"}})).await;
    assert_eq!(host.upgrade(json!({"runs": ["upgraded"]})).await["moved"], json!(["upgraded"]));
    host.verb("upgraded", "fork", json!({"id": "fork", "from": 3})).await.has(201);
    host.reaches("fork", "waiting").await;

    token
}

/// The host is killed in the middle of these runs, which then go on by themselves.
pub async fn start_busy_runs(host: &Api) {
    start(host, "sleeping", json!([{"op": "sleep", "ms": BUSY_MS}]), "waiting").await;
    start(host, "retrying", json!([{"op": "step", "fail": 1, "delay_ms": BUSY_MS, "value": 1}]), "waiting").await;
    let first = json!([{"op": "status", "message": "begun"}]);
    let busy = json!({"op": "step", "first": first, "work_ms": BUSY_MS, "delay_ms": 0, "value": 1});
    start(host, "running", json!([busy]), "running").await;
    host.entry("running", "step.started", 1).await;
}

/// Gives each run what it waits for.
pub async fn finish(serving: &Api, token: &Value) {
    assert_eq!(bearing(serving, token).list("/v1/handlers").await.len(), 1);
    let host = admitted(serving);
    // An export reads the component from the store, even if its code is in the cache.
    let other = host.with_header("stepwell-namespace", "other");
    let id = other.start(json!([named("a")])).await;
    assert_eq!(other.output(&id).await, json!(["a"]));
    let export = other.open("GET", &format!("/v1/runs/{id}/export"), ()).await.1;
    let folder = Folder::new();
    folder.write("export.tar.gz", axum::body::to_bytes(export, usize::MAX).await.unwrap());
    assert_eq!(folder.run(&["replay", "export.tar.gz", "--json"]).await.json()["fits"], true);

    let hook = host.entry("hooked", "hook.created", 1).await["url"].take();
    host.post(&path_of(&hook), "").await.has(202);
    let repeat = json!({"type": "early", "payload": "a\u{0}é", "idempotency_key": "once"});
    assert_eq!(host.offer("waiting", repeat).await.expect(200)["accepted"], false);
    for id in ["paused", "blocked"] {
        assert!(host.order(id, "resume", json!({})).await);
    }
    for id in ["waiting", "paused", "child", "continued", "upgraded", "fork", "hooked"] {
        host.send(id, "go", id).await;
    }
}
