//! Makes a release's folder, for `scripts/freeze`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

fn zip(release: &Path, name: &str, bytes: &[u8]) {
    let mut file = GzEncoder::new(std::fs::File::create(release.join(name)).unwrap(), Compression::best());
    file.write_all(bytes).unwrap();
    file.finish().unwrap();
}

pub fn pack(release: &Path, store: &str, files: &[(&str, Vec<u8>)]) {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    zip(release, &format!("{store}.tar.gz"), &archive.into_inner().unwrap());
}

/// Leaves a run in every state, and something in every table. Gives what the API then says.
async fn fill(host: &Api, wasm: &[u8]) -> Value {
    let deploy = async |host: &Api, config: Value| {
        let digest = host.call("POST", "/v1/components", wasm.to_vec()).await.expect(200)["digest"].take();
        host.post("/v1/handlers/probe/versions", json!({"component": digest, "config": config})).await.has(201);
    };
    let other = host.with_header("stepwell-namespace", "other");
    deploy(&other, json!({})).await;
    let token = other.post("/v1/tokens", json!({"name": "reader", "role": "read"})).await.expect(201)["token"].take();
    deploy(host, json!({})).await;
    host.call("PUT", "/v1/secrets/key", json!({"value": "sesame", "readers": ["probe"]}).to_string()).await.has(204);
    host.call("PUT", "/v1/schedules/yearly", json!({"handler": "probe", "cron": "0 0 1 1 *"}).to_string())
        .await
        .has(201);
    host.post("/v1/schedules/yearly/pause", "").await.has(200);

    let start = async |id: &str, ops: Value, status: &str| {
        let key = ["waiting", "pending"].contains(&id).then_some("key");
        host.start_with(ops, json!({"id": id, "labels": {"é": "ü"}, "budget": {"tokens": 9}, "concurrency_key": key}))
            .await;
        host.reaches(id, status).await;
    };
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
    start("continued", json!([{"op": "continue", "ops": [entropy, go]}]), "waiting").await;
    start("hooked", json!([{"op": "hook", "type": "called"}, go]), "waiting").await;
    start("upgraded", json!([entropy, named("a"), go]), "waiting").await;
    deploy(host, json!({"colour": "red"})).await;
    assert_eq!(host.upgrade(json!({"runs": ["upgraded"]})).await["moved"], json!(["upgraded"]));
    host.verb("upgraded", "fork", json!({"id": "fork", "from": 3})).await.has(201);
    host.reaches("fork", "waiting").await;

    let mut replies = json!({});
    let ids = column(&host.list("/v1/runs").await, "id");
    let parts = ["", "/journal?limit=1000", "/events", "/steps"];
    let of_runs =
        ids.as_array().unwrap().iter().flat_map(|id| parts.map(|part| format!("runs/{}{part}", id.as_str().unwrap())));
    for path in of_runs.chain(["handlers", "secrets", "schedules", "inbox"].map(String::from)) {
        replies[format!("/v1/{path}")] = host.get(&format!("/v1/{path}")).await.expect(200);
    }
    // These are caught in the middle, and go on by themselves.
    start("sleeping", json!([{"op": "sleep", "ms": 3000}]), "waiting").await;
    start("retrying", json!([{"op": "step", "fail": 1, "delay_ms": 3000, "value": 1}]), "waiting").await;
    let first = json!([{"op": "status", "message": "begun"}]);
    start("running", json!([{"op": "step", "first": first, "work_ms": 3000, "delay_ms": 0, "value": 1}]), "running")
        .await;
    host.entry("running", "step.started", 1).await;
    json!({"token": token, "replies": replies})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is for scripts/freeze"]
async fn freeze() {
    let (release, wasm) = (std::env::var("RELEASE").unwrap(), std::fs::read(std::env::var("PROBE").unwrap()).unwrap());
    let release = &root().join("tests/releases").join(release);
    std::fs::create_dir(release).unwrap();
    zip(release, "probe.wasm.gz", &wasm);
    std::fs::copy(root().join("wit/task.wit"), release.join("task.wit")).unwrap();
    std::fs::write(release.join("flags.txt"), surface::flags().await.join("\n") + "\n").unwrap();
    std::fs::write(release.join("openapi.json"), format!("{:#}\n", surface::document().await)).unwrap();
    for store in ["sqlite", "postgres"] {
        let (folder, url) = (Folder::new(), Server::shared().new_database().await);
        folder.write("stepwell.toml", SETTINGS);
        let host = folder.serve(&if store == "sqlite" { vec![] } else { vec!["--database", &url] }).await;
        let mut expected = fill(&admitted(&host), &wasm).await;
        if store == "sqlite" {
            folder.run(&["export", "waiting", release.join("export.tar.gz").to_str().unwrap()]).await.ok();
        }
        host.sigkill().await;
        if store == "postgres" {
            let dump = std::process::Command::new("pg_dump").args(["--inserts", "--no-owner", &url]).output().unwrap();
            let dump = String::from_utf8(dump.stdout).unwrap();
            // What is left needs no psql.
            folder.write(
                ".stepwell/dump.sql",
                Vec::from_iter(dump.lines().filter(|line| !line.starts_with('\\'))).join("\n"),
            );
        }
        let names = ["stepwell.db", "stepwell.db-wal", "in-use", "secret.key", "dump.sql"];
        let mut files = Vec::from_iter(
            names.into_iter().filter_map(|name| Some((name, std::fs::read(folder.data().join(name)).ok()?))),
        );
        pack(release, store, &files);
        let copy = thaw(release, store).await;
        expected["ends"] = finish(&*copy.serve(&[]).await).await;
        println!("Check how the runs end in {store}: {}", expected["ends"]);
        files.push(("expected.json", format!("{expected:#}").into()));
        pack(release, store, &files);
    }
}
