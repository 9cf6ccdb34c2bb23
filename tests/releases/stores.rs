//! What a release stored in SQLite, PostgreSQL and Redis must open whole, and its runs must finish alike.

use stepwell::internal::{EntryKind, transfer};

use super::*;

/// A running host empties these within moments, so no fixture can count on a row.
const TRANSIENT_TABLES: [&str; 2] = ["chores", "throttle_news"];

/// Gives each run what it waits for, and returns how each has ended.
async fn finish(folder: &Folder, expected: &Value) -> Value {
    let relays = format_2::Relays::of(folder).await;
    let serving = folder.serve(&[]).await;
    let (host, mut ends) = (admitted(&serving), json!({}));
    for (path, then) in expected["replies"].as_object().unwrap() {
        let now = host.get(path).await.expect(200);
        assert!(contains(&now, then), "{path} was {then}, and is {now}");
    }
    // A run that the test starts may get a random id.
    let runs = host.list("/v1/runs").await;
    format_1::finish(&serving, &expected["token"]).await;
    if let Some(kept) = expected.get("format_2") {
        format_2::finish(&serving, &relays, kept).await;
    }
    for run in runs {
        let id = run["id"].as_str().unwrap();
        let run = host.get(&format!("/v1/runs/{id}?wait=90s")).await.expect(200);
        assert!(run["ended_at"].is_string(), "{run}");
        let steps = column(&host.list(&format!("/v1/runs/{id}/steps")).await, "attempts");
        ends[id] =
            json!([run["status"], run["output"], run["error"]["code"], run["usage"], steps, host.consumed(id).await]);
    }
    assert_eq!(folder.run(&["verify", "--json"]).await.json()["faults"], json!([]));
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

async fn opens_whole_and_finishes(release: &Path, store: StoreKind) {
    let (folder, _) = thaw(release, store).await;
    let expected: Value = serde_json::from_str(&read(&folder.data(), "expected.json")).unwrap();
    assert_eq!(folder.run(&["verify", "--json"]).await.json()["faults"], json!([]));
    let ends = finish(&folder, &expected).await;
    for (id, end) in expected["ends"].as_object().unwrap() {
        assert_eq!(ends[id], *end, "{id} in {}", release.display());
    }
    assert_eq!(ends, expected["ends"]);
}

#[apply(on_each_store)]
async fn released_data_opens_whole_and_its_runs_finish() {
    let store = StoreKind::current();
    // Release 1 had no Redis store.
    let releases = releases().into_iter().filter(|release| store != StoreKind::Redis || !release.ends_with("1"));
    futures::future::join_all(releases.map(async |release| opens_whole_and_finishes(&release, store).await)).await;
}

/// Returns what the API says of everything that is at rest.
async fn replies(host: &Api) -> Value {
    let mut paths = Vec::from(["handlers", "secrets", "schedules", "inbox", "throttles", "tokens"].map(String::from));
    for run in host.list("/v1/runs").await {
        let parts = ["", "/journal?limit=1000", "/events", "/steps", "/state"];
        paths.extend(parts.map(|part| format!("runs/{}{part}", run["id"].as_str().unwrap())));
    }
    let mut replies = json!({});
    for path in paths.iter().map(|path| format!("/v1/{path}")) {
        let mut reply = host.get(&path).await.expect(200);
        // A host soon forgets a worker that is silent.
        for wait in reply.get_mut("waiting_on").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(task) = wait.get_mut("task").and_then(Value::as_object_mut) {
                task.remove("workers");
            }
        }
        replies[path] = reply;
    }
    replies
}

fn assert_has_every_kind_of_entry(replies: &Value) {
    let journals = replies.as_object().unwrap().iter().filter(|(path, _)| path.contains("/journal"));
    let entries = Vec::from_iter(journals.flat_map(|(_, journal)| journal["items"].as_array().unwrap()));
    let kinds = EntryKind::ALL.iter().map(|kind| kind.as_str());
    let missing = Vec::from_iter(kinds.filter(|kind| !entries.iter().any(|entry| entry["kind"] == *kind)));
    assert!(missing.is_empty(), "the fixture needs runs that write {missing:?}");
}

async fn assert_has_every_kind_of_row(release: &Path, store: StoreKind) {
    let (folder, url) = thaw(release, store).await;
    let count = async |rows: &str| -> i64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        match &url {
            Some(url) => query(url, &sql).await[0].parse().unwrap(),
            None => folder.database().query_row(&sql, [], |row| row.get(0)).unwrap(),
        }
    };
    let tables = transfer::every_table().into_iter().map(|table| table.name);
    let mut wanted = Vec::from_iter(tables.filter(|name| !TRANSIENT_TABLES.contains(name)).map(String::from));
    wanted.extend(format_1::ROWS.iter().chain(&format_2::ROWS).map(|rows| rows.to_string()));
    for rows in wanted {
        assert!(count(&rows).await > 0, "the fixture on {store:?} has no row in {rows}");
    }
}

/// Fills a store, kills its host, and keeps the data in the release's folder. `wasm` is the Rust probe.
pub async fn freeze(release: &Path, store: StoreKind, wasm: &[u8]) {
    let (folder, url) = folder_on(store).await;
    let relays = format_2::Relays::of(&folder).await;
    let serving = folder.serve(&[]).await;
    let host = admitted(&serving);
    let token = format_1::fill(&host, wasm).await;
    let kept = format_2::fill(&host, &relays, wasm).await;
    let mut expected = json!({"token": token, "format_2": kept, "replies": replies(&host).await});
    assert_has_every_kind_of_entry(&expected["replies"]);
    if store == StoreKind::Sqlite {
        folder.run(&["export", format_2::EXPORTED, release.join("export.tar.gz").to_str().unwrap()]).await.ok();
        let export = unzip(release, "export.tar.gz");
        let mut export = tar::Archive::new(&export[..]);
        let has_blobs = export.entries().unwrap().any(|part| part.unwrap().path().unwrap().starts_with("blobs"));
        assert!(has_blobs, "the export has no blob");
    }
    tokio::join!(format_1::start_busy_runs(&host), format_2::start_busy_runs(&host));
    serving.sigkill().await;

    let mut files = dumps::files_of(&folder, store, url.as_deref()).await;
    for (name, bytes) in &files {
        for path in [root(), folder.path()] {
            let path = format!("{}/", path.display());
            assert!(memchr::memmem::find(bytes, path.as_bytes()).is_none(), "{name} holds the path {path}");
        }
    }
    pack(release, dumps::name_of(store), &files);
    assert_has_every_kind_of_row(release, store).await;
    expected["ends"] = finish(&thaw(release, store).await.0, &expected).await;
    files.push(("expected.json".into(), format!("{expected:#}").into()));
    pack(release, dumps::name_of(store), &files);
}

/// So a new table or kind of entry gets its place in the fixture long before the next release.
#[apply(on_each_store)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "it fills a store, and finishes its runs twice"]
async fn a_fixture_of_today_would_be_complete() {
    let (release, store) = (Folder::bare(), StoreKind::current());
    freeze(release.path(), store, &std::fs::read(component("probe-rust")).unwrap()).await;
    opens_whole_and_finishes(release.path(), store).await;
}
