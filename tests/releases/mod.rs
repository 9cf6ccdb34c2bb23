//! What each release left behind must keep working. A folder here is named for its format, and is never changed.

mod freeze;
mod leaks;
mod probes;
mod sources;
mod surface;
mod turns;

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use crate::support::*;

/// The store has a token, so that callers need one.
const TOKEN: &str = "for-the-fixtures";
const SETTINGS: &str =
    "token = 'for-the-fixtures'\nlease = '1s'\n[[relay]]\nname = 'files'\nkind = 'files'\ndir = 'out'";

fn releases() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(root().join("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

fn read(release: &Path, name: &str) -> String {
    std::fs::read_to_string(release.join(name)).unwrap()
}

fn unzip(release: &Path, name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(std::fs::File::open(release.join(name)).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn admitted(host: &Api) -> Api {
    host.with_header("authorization", &format!("Bearer {TOKEN}"))
}

/// A folder whose commands use that release's data, in `sqlite` or `postgres`.
async fn thaw(release: &Path, store: &str) -> Folder {
    let folder = Folder::new();
    folder.write("stepwell.toml", SETTINGS);
    tar::Archive::new(&unzip(release, &format!("{store}.tar.gz"))[..]).unpack(folder.data()).unwrap();
    if store == "postgres" {
        let url = Server::shared().new_database().await;
        query(&url, &read(&folder.data(), "dump.sql")).await;
        folder.write("stepwell.toml", format!("database = {url:?}\n{SETTINGS}"));
    }
    folder
}

/// Gives each run what it waits for, and then how each has ended.
async fn finish(host: &Api) -> Value {
    let (host, mut ends) = (admitted(host), json!({}));
    let hook = host.entry("hooked", "hook.created", 1).await["url"].take();
    host.post(&format!("/hooks/{}", hook.as_str().unwrap().rsplit('/').next().unwrap()), "").await.has(202);
    let repeat = json!({"type": "early", "payload": "a\u{0}é", "idempotency_key": "once"});
    assert_eq!(host.offer("waiting", repeat).await.expect(200)["accepted"], false);
    for id in ["paused", "blocked"] {
        assert!(host.order(id, "resume", json!({})).await);
    }
    for id in ["waiting", "paused", "child", "continued", "upgraded", "fork", "hooked"] {
        host.send(id, "go", id).await;
    }
    for run in host.list("/v1/runs").await {
        let id = run["id"].as_str().unwrap();
        let run = host.get(&format!("/v1/runs/{id}?wait=90s")).await.expect(200);
        assert!(run["ended_at"].is_string(), "{run}");
        let steps = column(&host.list(&format!("/v1/runs/{id}/steps")).await, "attempts");
        ends[id] =
            json!([run["status"], run["output"], run["error"]["code"], run["usage"], steps, host.consumed(id).await]);
    }
    ends
}

/// Later releases may add fields, and a run that goes on adds entries.
fn contains(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| contains(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() >= then.len() && now.iter().zip(then).all(|(now, then)| contains(now, then))
        }
        _ => now == then,
    }
}

async fn opens_whole_and_finishes(store: &str) {
    for release in releases() {
        let folder = thaw(&release, store).await;
        let expected: Value = serde_json::from_str(&read(&folder.data(), "expected.json")).unwrap();
        assert_eq!(folder.run(&["verify", "--json"]).await.json()["faults"], json!([]));
        let host = folder.serve(&[]).await;
        for (path, then) in expected["replies"].as_object().unwrap() {
            let now = admitted(&host).get(path).await.expect(200);
            assert!(contains(&now, then), "{path} was {then}, and is {now}");
        }
        let reader = host.with_header("authorization", &format!("Bearer {}", expected["token"].as_str().unwrap()));
        assert_eq!(reader.list("/v1/handlers").await.len(), 1);
        assert_eq!(finish(&host).await, expected["ends"]);
        assert_eq!(folder.run(&["verify", "--json"]).await.json()["faults"], json!([]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_released_data_folder_opens_whole_and_its_runs_finish() {
    opens_whole_and_finishes("sqlite").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_released_database_opens_whole_and_its_runs_finish() {
    opens_whole_and_finishes("postgres").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_released_export_replays_and_a_released_component_runs() {
    for release in releases() {
        let (folder, mock) = (Folder::new(), Mock::new().await);
        let export = release.join("export.tar.gz");
        assert_eq!(folder.run(&["replay", export.to_str().unwrap(), "--json"]).await.json()["fits"], true);
        folder.write("probe.wasm", unzip(&release, "probe.wasm.gz"));
        let ops = json!([named("a"), mock.step("/echo", json!({})), {"op": "sleep", "ms": 1}, child("child", "kid", json!([step(2)]))]);
        let run = ["run", "probe.wasm", "--allow-http", &mock.origin, "--input", &ops.to_string()];
        assert_eq!(folder.run(&run).await.json(), json!(["a", "1", null, [2]]));
    }
}
