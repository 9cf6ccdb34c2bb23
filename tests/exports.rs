//! `export` and `replay`.

use std::io::{Read, Write};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::support::*;

const SECRET: &str = "hunter2-hunter2";

/// Gives another folder, with nothing but `run.tar.gz`, once the host and the mock are gone.
async fn exported() -> Folder {
    let (source, mock) = (Folder::new(), Mock::new().await);
    let host = source.serve(&[]).await;
    host.call("PUT", "/v1/secrets/key", json!({"value": SECRET, "origins": [mock.origin]}).to_string())
        .await
        .expect(204);
    let post = mock.step("/", json!({"headers": {"authorization": "{{secret:key}}"}}));
    let ops = json!([{"op": "print", "text": "before"}, post, {"op": "print", "text": "after"}, wait("go")]);
    host.deploy("probe", "probe-rust", json!({"allow_http": [mock.origin], "config": {"ops": ops.to_string()}})).await;
    let id = host.start(Value::Null).await;
    host.send(&id, "go", 7).await;
    host.output(&id).await;
    assert_eq!(mock.seen()[0].headers["authorization"], SECRET);
    let elsewhere = Folder::bare();
    source.run(&["export", &id, elsewhere.path().join("run.tar.gz").to_str().unwrap()]).await.ok();
    elsewhere
}

fn unzipped(folder: &Folder) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(std::fs::File::open(folder.path().join("run.tar.gz")).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn position(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).rposition(|window| window == text.as_bytes())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_has_no_secret_and_replays_with_no_host() {
    let folder = exported().await;
    assert_eq!(position(&unzipped(&folder), SECRET), None);
    let ran = folder.run(&["replay", "run.tar.gz"]).await;
    assert_mentions(&ran.stderr, &["The code fits", r#"{"payload":7}]."#]);
    assert_eq!(ran.ok(), "before\nafter\n");
    assert!(!folder.data().exists());

    folder.copy("bench-wait-rust", "other");
    let ran = folder.run(&["replay", "run.tar.gz", "--with", "other.wasm"]).await;
    ran.fails_with(&["does not fit", r#"the journal has the step "step""#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_edited_or_foreign_file_is_refused_with_the_cause() {
    let folder = exported().await;
    let (whole, mut tar) = (std::fs::read(folder.path().join("run.tar.gz")).unwrap(), unzipped(&folder));
    let at = position(&tar, r#""payload":7"#).unwrap();
    tar[at + r#""payload":"#.len()] = b'8';
    let mut edited = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    edited.write_all(&tar).unwrap();
    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 4], "cut short"),
        (&edited.finish().unwrap()[..], "was edited"),
        (b"these are some notes, and no archive", "is no export"),
    ] {
        folder.write("bad", bytes);
        folder.run(&["replay", "bad"]).await.fails_with(&[cause, "export the run again"]);
    }
}

#[apply(on_each_store)]
async fn an_export_leaves_out_what_the_run_writes_meanwhile() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go"), {"op": "continue", "ops": [step(1), wait("never")]}])).await;
    host.parked(&id, 1).await;
    let (slow, path) = (host.beside(false).await, format!("/v1/runs/{id}/export"));
    let first_page = slow.store.hold_call("segments");
    let ((_, export), _) = tokio::join!(slow.open("GET", &path, ()), async {
        let _held = first_page.await;
        host.send(&id, "go", 0).await;
        host.parked(&id, 3).await
    });
    let folder = Folder::bare();
    folder.write("run.tar.gz", axum::body::to_bytes(export, usize::MAX).await.unwrap());
    assert_eq!(position(&unzipped(&folder), r#""run.continued",1"#), None);
    assert_mentions(folder.run(&["replay", "run.tar.gz"]).await.stderr, &["The code fits"]);
}
