//! Blobs in `verify`, exports, backups and `migrate`.

use std::io::Read;

use super::*;

#[apply(on_each_store)]
async fn verify_pages_through_blobs_and_finds_wrong_holds_and_sums() {
    let host = Inside::rust().await;
    let [first, second] = [put(&host, 1).await, put(&host, 1).await];
    put(&host, 1).await;
    host.start_with(json!([step(first.clone())]), json!({"id": "holder"})).await;
    host.output("holder").await;
    let page = host.get("/v1/verify?limit=2").await.expect(200);
    let last = host.get(&format!("/v1/verify?limit=2&cursor={}", page["next"].as_str().unwrap())).await.expect(200);
    assert_eq!([&page["runs"], &page["blobs"], &last["runs"], &last["blobs"]], [1, 2, 0, 1]);
    assert_eq!((&page["faults"], &last["next"]), (&json!([]), &Value::Null));

    let [first, second] = [id_of(&first), id_of(&second)];
    let key = host.row("holder").await.key;
    let wrong_holds = "differs from its journal in its holds on blobs";
    for (damage, fault, repair) in [
        (
            "DELETE FROM holds WHERE seq = 1".into(),
            wrong_holds,
            format!("INSERT INTO holds VALUES ({key}, 1, '{first}')"),
        ),
        (
            format!("INSERT INTO holds VALUES ({key}, 1, '{second}')"),
            wrong_holds,
            format!("DELETE FROM holds WHERE blob = '{second}'"),
        ),
        ("UPDATE blob_usage SET bytes = 4".into(), "do not add up", "UPDATE blob_usage SET bytes = 3".into()),
        (
            format!("DELETE FROM blob_releases WHERE blob = '{second}'"),
            "has no holder",
            format!("INSERT INTO blob_releases VALUES ('{second}', {})", host.clock.millis()),
        ),
    ] {
        host.tamper(&damage).await;
        assert_mentions(faults(&host).await, &[fault]);
        host.tamper(&repair).await;
        assert_eq!(faults(&host).await, json!([]));
    }
    host.tamper(&format!("DELETE FROM blobs WHERE id = '{first}'")).await;
    assert_mentions(faults(&host).await, &[wrong_holds]);
}

/// Returns the name and the bytes of each blob in an export.
fn blobs_in(export: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut blobs = Vec::new();
    for part in tar::Archive::new(flate2::read::GzDecoder::new(export)).entries().unwrap() {
        let mut part = part.unwrap();
        if let Some(id) = part.path().unwrap().to_str().unwrap().strip_prefix("blobs/").map(String::from) {
            let mut bytes = Vec::new();
            part.read_to_end(&mut bytes).unwrap();
            blobs.push((id, bytes));
        }
    }
    blobs
}

#[apply(on_each_store)]
async fn an_export_has_the_blobs_of_its_run_and_still_replays() {
    let folder = folder_with("").await;
    let host = folder.serve_probe(&[]).await;
    // The size is past the limit on an export's other parts.
    let size = 16 * MIB + 1;
    let handle = put(&host, size).await;
    let foreign = put(&host.with_header("stepwell-namespace", "other"), 1).await;
    put(&host, 1).await;
    let id = host.start(json!([step(json!([handle, foreign]))])).await;
    host.output(&id).await;

    folder.run(&["export", &id, "with.tar.gz"]).await.ok();
    folder.run(&["export", &id, "without.tar.gz", "--no-blobs"]).await.ok();
    let read = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
    assert!(blobs_in(&read("with.tar.gz")) == [(id_of(&handle).into(), content(size))]);
    assert!(blobs_in(&read("without.tar.gz")).is_empty());
    assert_eq!(folder.run(&["replay", "with.tar.gz", "--json"]).await.json()["output"], json!([[handle, foreign]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_and_a_migration_keep_blobs_with_their_holds() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let handle = put(&host, 2 * PIECE + 1).await;
    host.probe(json!([step(handle.clone())])).await;
    let _open = Upload::begin(&host, PIECE).await;
    has_bytes(&host, 3 * PIECE + 1).await;
    folder.run(&["backup", "copy.db"]).await.ok();

    let restored = Folder::new();
    restored.run(&["restore", folder.path().join("copy.db").to_str().unwrap()]).await.ok();
    assert_mentions(restored.run(&["verify"]).await.ok(), &["1 blob and 1 run", "no fault"]);
    let url = Server::shared().new_database().await;
    assert_mentions(restored.run(&["migrate", "--to", &url]).await.ok(), &["1 blob and 1 run", "no fault"]);
    let moved = restored.serve(&["--database", &url]).await;
    assert!(download(&moved, &handle).await.unwrap() == content(2 * PIECE + 1));
    has_bytes(&moved, 2 * PIECE + 1).await;
}
