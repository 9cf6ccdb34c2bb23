//! `stepwell blob`. It is a client of the API, so one store is enough.

use super::*;

async fn puts_and_gets(folder: &Folder) {
    folder.write("data.bin", content(3 * PIECE));
    let handle = folder.run(&["blob", "put", "data.bin"]).await.json();
    assert_eq!((&handle["bytes"], &handle["type"]), (&json!(3 * PIECE), &json!("application/octet-stream")));
    let saved = folder.run(&["blob", "get", &handle.to_string(), "-o", "copy.bin", "--json"]).await.json();
    assert_eq!(saved, json!({"file": "copy.bin", "bytes": 3 * PIECE}));
    assert!(std::fs::read(folder.path().join("copy.bin")).unwrap() == content(3 * PIECE));

    let text = folder.run_with_input(&["blob", "put", "-", "--type", "text/csv"], "a,b\n\x1b,2").await.json();
    assert_eq!(text["type"], "text/csv");
    assert_eq!(folder.run(&["blob", "get", id_of(&text)]).await.ok(), "a,b\n\x1b,2");
    assert_eq!(folder.run(&["blob", "get", id_of(&text), "--range", "-2"]).await.ok(), ",2");
    assert_eq!(folder.run(&["blob", "put", "-"]).await.json()["bytes"], 0);

    folder.run(&["blob", "put", "data.bin"]).await.fails_with(&["quota-exceeded"]);
    folder.run(&["blob", "get", id_of(&text), "--range", "9-"]).await.fails_with(&["invalid-range"]);

    folder.database().execute_batch("DELETE FROM blob_pieces WHERE number = 2").unwrap();
    folder.run(&["blob", "get", id_of(&handle), "-o", "broken.bin"]).await.fails_with(&["broke off"]);
    assert!(!folder.path().join("broken.bin").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn files_go_in_and_out_with_no_host_running() {
    let folder = Folder::new();
    folder.write("stepwell.toml", "blob_quota = '2MiB'");
    puts_and_gets(&folder).await;
    folder.run(&["blob", "put", "missing"]).await.fails_with(&["cannot read missing"]);
    folder.run(&["blob", "put", "."]).await.fails_with(&["is a folder"]);
    folder.run(&["blob", "put", "-", "--type", "csv"]).await.fails_with(&["such as text/csv"]);
    folder.run(&["blob", "get", "data.bin"]).await.fails_with(&["names no blob"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_go_in_and_out_of_a_running_host() {
    let folder = Folder::new();
    let _host = folder.serve(&["--blob-quota", "2MiB"]).await;
    puts_and_gets(&folder).await;
}
