//! The folder of compiled code stays bounded.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::*;

const GIB: u64 = 1 << 30;

/// Makes a sparse file in the cache, and returns its name.
fn plant(folder: &Folder, name: String, bytes: u64, age_days: u64) -> String {
    let file = File::create(folder.data().join("cache").join(&name)).unwrap();
    file.set_len(bytes).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(age_days * 24 * 60 * 60)).unwrap();
    name
}

fn named_for(digit: char, ending: &str) -> String {
    format!("{}{ending}", digit.to_string().repeat(64))
}

fn files(folder: &Folder) -> Vec<String> {
    let entries = std::fs::read_dir(folder.data().join("cache")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn a_compile_removes_old_code_and_what_does_not_fit_and_leaves_other_files_alone() {
    let folder = Folder::bare();
    let host = folder.serve(&[]).await;
    host.deploy("first", "bench-steps-rust", json!({})).await;
    let mut kept = files(&folder);
    for name in &kept {
        let file = File::open(folder.data().join("cache").join(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    // A run keeps its code in use, however old the files are.
    host.start_handler("first", json!(1)).await;
    kept.extend([
        plant(&folder, named_for('a', ".cwasm"), GIB, 1),
        plant(&folder, named_for('a', ".sha256"), 32, 90),
        plant(&folder, named_for('b', ".being-written.partial"), 1, 0),
        plant(&folder, "notes.cwasm".into(), 9 * GIB, 90),
        plant(&folder, named_for('c', ".wasm"), 1, 90),
    ]);
    let removed = [
        plant(&folder, named_for('d', "-unpooled.cwasm"), GIB, 2),
        plant(&folder, named_for('d', "-unpooled.sha256"), 32, 0),
        plant(&folder, named_for('e', ".abandoned.partial"), 1, 1),
        plant(&folder, named_for('f', ".sha256"), 32, 1),
    ];
    host.deploy("second", "probe-rust", json!({})).await;
    let left = files(&folder);
    assert!(
        kept.iter().all(|name| left.contains(name)) && !removed.iter().any(|name| left.contains(name)),
        "{left:#?}"
    );

    // Age alone removes code too, when everything fits.
    let old = plant(&folder, named_for('1', ".cwasm"), 1, 31);
    let recent = plant(&folder, named_for('2', ".cwasm"), 1, 29);
    host.deploy("third", "quirks-rust", json!({})).await;
    assert_eq!([old, recent].map(|name| files(&folder).contains(&name)), [false, true]);
}
