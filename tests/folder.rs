//! The data folder and the port.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::*;

pub fn files(folder: &Folder) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(folder.data()).unwrap().map(|entry| entry.unwrap().path());
    // SQLite rebuilds its shared-memory index whenever it opens a database.
    let stored = entries.filter(|path| path.is_file() && !path.ends_with("stepwell.db-shm"));
    stored.map(|path| (path.display().to_string(), std::fs::read(path).unwrap())).collect()
}

#[tokio::test]
async fn a_folder_from_a_newer_release_is_refused_untouched() {
    for leaves_its_log in [false, true] {
        let folder = Folder::bare();
        folder.run(&["runs"]).await.ok();
        let db = rusqlite::Connection::open(folder.data().join("stepwell.db")).unwrap();
        db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leaves_its_log).unwrap();
        db.pragma_update(None, "user_version", 999).unwrap();
        drop(db);
        let before = files(&folder);
        folder.run(&["serve", "--listen", "127.0.0.1:0"]).await.fails_with(&["format 999", "upgrade stepwell"]);
        assert!(files(&folder) == before);
    }
}

#[tokio::test]
async fn a_damaged_database_is_reported_and_kept() {
    let folder = Folder::bare();
    folder.run(&["runs"]).await.ok();
    folder.write(".stepwell/stepwell.db", "not a database ".repeat(100));
    let before = files(&folder);
    folder.run(&["runs"]).await.fails_with(&["cannot be used", "restore a backup"]);
    assert!(files(&folder) == before);
}

#[tokio::test]
async fn a_folder_has_one_host_and_a_port_has_one_listener() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    folder.run(&["serve", "--listen", "127.0.0.1:0"]).await.fails_with(&["another host holds", "--data", &host.url]);
    let (other, taken) = (Folder::bare(), host.url.trim_start_matches("http://"));
    other.run(&["serve", "--listen", taken]).await.fails_with(&[taken, "in use", "--listen"]);
    assert!(!other.data().exists());
}

#[tokio::test]
async fn a_read_only_folder_is_refused() {
    let folder = Folder::bare();
    // Another user must be able to reach the binary. A file that this process wrote could still be busy.
    let copied = std::process::Command::new("cp").arg(env!("CARGO_BIN_EXE_stepwell")).arg(folder.path()).status();
    assert!(copied.unwrap().success());
    std::fs::create_dir(folder.data()).unwrap();
    for (path, mode) in [(folder.path(), 0o755), (&folder.data(), 0o555)] {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    }
    let mut command = tokio::process::Command::new(folder.path().join("stepwell"));
    if folder.data().metadata().unwrap().uid() == 0 {
        // Permissions do not bind root.
        command.uid(65534);
    }
    let child = command.arg("runs").current_dir(folder.path()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    Ran::of(child).await.fails_with(&["cannot write to the data folder", "Permission denied", "--data"]);
}

#[tokio::test]
async fn compiled_code_is_cached_and_a_damaged_cache_is_rebuilt() {
    let folder = Folder::bare();
    folder.copy("bench-steps-rust", "steps");
    folder.run(&["deploy", "steps.wasm"]).await.ok();
    let mut cached = std::fs::read_dir(folder.data().join("cache")).unwrap().map(|entry| entry.unwrap().path());
    let code = cached.find(|path| path.extension().unwrap() == "cwasm").unwrap();
    let (inode, mut bytes) = (code.metadata().unwrap().ino(), std::fs::read(&code).unwrap());
    assert_eq!(folder.run(&["run", "steps", "--input", "2"]).await.ok(), "2\n");
    assert_eq!(code.metadata().unwrap().ino(), inode);

    bytes[20_000..30_000].fill(0);
    std::fs::write(&code, &bytes).unwrap();
    assert_eq!(folder.run(&["run", "steps", "--input", "3"]).await.ok(), "3\n");
    assert!(std::fs::read(&code).unwrap() != bytes);
}
