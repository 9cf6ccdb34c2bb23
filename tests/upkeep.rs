//! `backup`, `restore` and `verify`, and a host that drains.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_is_whole_and_its_runs_go_on_elsewhere() {
    let (folder, other) = (Folder::new(), Folder::new());
    let host = folder.serve_probe(&[]).await;
    let id = host.start(json!([{"op": "step", "do": {"op": "entropy"}}, wait("go")])).await;
    let drawn = host.entry(&id, "step.completed", 1).await["result"].take();
    let load = async {
        loop {
            host.probe(json!([{"op": "child", "handler": "probe", "input": [step(1)]}])).await;
        }
    };
    let file = folder.path().join("monday.db").display().to_string();
    tokio::select! {
        () = load => {}
        () = async {
            folder.run(&["backup", &file]).await.ok();
            assert_eq!(folder.run(&["verify", "--json"]).await.json()["faults"], json!([]));
        } => {}
    }
    folder.run(&["backup", &file]).await.fails_with(&["exists", "--force"]);
    folder.run(&["backup", &file, "--force", "--url", &host.url]).await.ok();
    folder.run(&["backup", ".stepwell/stepwell.db", "--force"]).await.fails_with(&["own file"]);

    other.run(&["restore", &file]).await.ok();
    other.run(&["verify"]).await.ok();
    let restored = other.serve(&[]).await;
    restored.send(&id, "go", 1).await;
    assert_eq!(restored.output(&id).await, json!([drawn, {"payload": 1}]));
}

#[tokio::test]
async fn a_backup_replaces_no_file_of_a_data_folder() {
    let folder = Folder::new();
    folder.run(&["runs"]).await.ok();
    let backup = async |name| folder.run(&["backup", &format!(".stepwell/{name}"), "--force"]).await;
    for name in ["stepwell.db-wal", "lock", "secret.key", "host.json"] {
        backup(name).await.fails_with(&["own file"]);
    }
    if !folder.data().join("LOCK").exists() {
        backup("Stepwell.db").await.ok();
        // The folder now looks as it would on a file system that ignores case.
        folder.write(".stepwell/LOCK", "");
    }
    backup("Stepwell.db").await.fails_with(&["own file"]);
}

#[tokio::test]
async fn a_restore_never_destroys_what_is_there() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    folder.run(&["backup", "early.db"]).await.ok();
    let id = host.start(json!([wait("go")])).await;
    folder.run(&["restore", "early.db", "--force"]).await.fails_with(&["another host holds"]);
    host.sigkill().await;
    folder.run(&["restore", "early.db"]).await.fails_with(&["has a database", "--force"]);
    folder.run(&["restore", ".stepwell/stepwell.db", "--data", "copy"]).await.fails_with(&["has a log beside it"]);

    let whole = std::fs::read(folder.path().join("early.db")).unwrap();
    for bytes in [&whole[..whole.len() / 2], b"", b"text"] {
        folder.write("bad.db", bytes);
        folder.run(&["restore", "bad.db", "--force"]).await.fails_with(&["bad.db was not restored", "backup"]);
    }
    let aside = folder.run(&["restore", "early.db", "--force", "--json"]).await.json()["replaced"].take();
    folder.run(&["show", &id]).await.fails_with(&["run-not-found"]);
    folder.run(&["show", &id, "--data", aside.as_str().unwrap()]).await.ok();
}

/// Only root can give a file away, so for any other user this shows just that the files stay that user's.
#[tokio::test]
async fn what_root_restores_or_creates_in_a_service_s_folder_belongs_to_the_service() {
    use std::os::unix::fs::{MetadataExt, chown};
    let (source, folder) = (Folder::new(), Folder::new());
    source.run(&["runs"]).await.ok();
    let backup = source.path().join("monday.db").display().to_string();
    source.run(&["backup", &backup]).await.ok();
    if folder.data().metadata().unwrap().uid() == 0 {
        chown(folder.data(), Some(61_234), Some(61_234)).unwrap();
    }
    folder.run(&["restore", &backup]).await.ok();
    folder.run_with_input(&["secret", "set", "key", "--reader", "probe"], "sesame").await.ok();
    let owner = |name| folder.data().join(name).metadata().unwrap().uid();
    assert_eq!(["stepwell.db", "lock", "secret.key"].map(owner), [owner("."); 3]);
}

#[tokio::test]
async fn a_mistyped_folder_is_not_backed_up_or_verified() {
    let folder = Folder::bare();
    for words in [&["verify"][..], &["backup", "b.db"]] {
        folder.run(words).await.fails_with(&["there is no data in", "--data"]);
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn verify_names_each_kind_of_damage() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let report = json!({"op": "usage", "usage": {"tokens": 2}});
    let ops = json!([report, {"op": "hook", "type": "h"}, child("child", "kid", json!([])), wait("go")]);
    let id = host.start_with(ops, json!({"id": "hurt", "budget": {"tokens": 9}})).await;
    host.parked(&id, 4).await;
    host.send(&id, "unread", 1).await;
    folder.run(&["backup", "whole.db"]).await.ok();
    host.sigkill().await;
    let damage = async |hurt: &dyn Fn(), fault: &str| {
        folder.run(&["restore", "whole.db", "--force"]).await.ok();
        hurt();
        let ran = folder.run(&["verify"]).await;
        assert_eq!(ran.code, Some(1), "{fault}: {ran:?}");
        assert_mentions(ran.stdout, &[fault, "restore a backup"]);
    };
    for (sql, fault) in [
        ("DELETE FROM journal WHERE rowid = (SELECT max(rowid) FROM journal)", "it is missing"),
        ("UPDATE journal SET entries = CAST('[' AS BLOB) WHERE rowid = 1", "cannot be read"),
        ("UPDATE runs SET last_seq = last_seq - 1 WHERE id = 'hurt'", "length"),
        ("UPDATE runs SET status = 'completed'", "status"),
        ("UPDATE runs SET version = 2", "version"),
        ("UPDATE runs SET unread_bytes = 7", "mailbox size"),
        ("UPDATE events SET consumed = 1", "events"),
        ("DELETE FROM waits", "waits"),
        ("UPDATE runs SET status = 'pending' WHERE id = 'hurt'", "due time"),
        ("DELETE FROM hooks", "hooks"),
        ("DELETE FROM children", "children"),
        ("DELETE FROM facts", "facts"),
        ("UPDATE usage SET amount = 3", "usage"),
        ("UPDATE components SET wasm = x'00'", "digest"),
    ] {
        damage(&|| assert!(folder.database().execute(sql, []).unwrap() > 0), fault).await;
    }
    let wipe_a_page = || {
        let sql = "SELECT (rootpage - 1) * 4096 FROM sqlite_schema WHERE name = 'waits'";
        let at = folder.database().query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize;
        let mut bytes = std::fs::read(folder.data().join("stepwell.db")).unwrap();
        bytes[at..at + 4096].fill(0);
        folder.write(".stepwell/stepwell.db", bytes);
    };
    damage(&wipe_a_page, "the database:").await;
    folder.run(&["show", "hurt"]).await.fails_with(&["malformed", "stepwell verify"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopping_host_is_unhealthy_and_still_loses_nothing() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let mut host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let id = host.start(json!([mock.step("/held", json!({"attempts": 1})), wait("go")])).await;
    mock.has_seen(1).await;
    Folder::signal(&host.child, "TERM").await;
    until("it drains", async || (host.get("/healthz").await.status == 503).then_some(())).await;
    host.send(&id, "go", 1).await;
    mock.release();
    assert!(host.child.wait().await.unwrap().success());
    assert_eq!(folder.serve(&[]).await.output(&id).await, json!(["1", {"payload": 1}]));
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_a_journal_hides_no_other_run_and_no_other_message() {
    let mock = Mock::new().await;
    // The relay then waits for the clock.
    mock.script(&[(500, "")]);
    // The test does its damage by editing SQLite's file.
    let host = Inside::on_sqlite(Setup { relays: vec![crate::relays::webhook(&mock)], ..Setup::default() }).await;
    let id = host
        .parked_on(
            json!([publish("t", "first"), wait("go"), publish("t", "hurt"), wait("go"), publish("t", "last")]),
            2,
        )
        .await;
    until("the relay fails", async || host.list("/v1/relays").await.pop().filter(|relay| relay["state"] == "failing"))
        .await;
    host.send(&id, "go", 0).await;
    host.parked(&id, 4).await;
    host.send(&id, "go", 0).await;
    host.output(&id).await;
    let damage = |rows: &str| {
        host.folder
            .database()
            .execute(&format!("UPDATE journal SET entries = CAST('[' AS BLOB) WHERE {rows}"), [])
            .unwrap()
    };
    assert_eq!(damage(r#"CAST(entries AS TEXT) LIKE '%"t","payload":"hurt"%' AND rowid > 1"#), 1);
    let relay = until("the relay catches up", async || {
        host.clock.advance(100);
        host.list("/v1/relays").await.pop().filter(|relay| relay["backlog"] == 0)
    })
    .await;
    let payloads: Value = mock.bodies().iter().map(|body| body["data"]["entry"]["payload"].clone()).collect();
    assert_eq!((payloads, &relay["set_aside"]), (json!(["first", "first", "last"]), &json!(1)));

    host.probe(json!([])).await;
    damage("rowid = 1");
    host.get(&format!("/v1/runs/{id}")).await.refused(500, "damaged");
    assert_eq!(
        column(column(&host.list("/v1/runs").await, "error").as_array().unwrap(), "code"),
        json!([null, "damaged"])
    );
}
