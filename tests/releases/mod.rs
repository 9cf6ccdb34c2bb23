//! What each release left behind must keep working. A folder here is named for its format, and is never changed.
//! The exception is `next`, with the files of the next release that are written by hand.

mod dumps;
mod exports;
mod format_1;
mod format_2;
mod freeze;
mod leaks;
mod probes;
mod sources;
mod stores;
mod surface;
mod turns;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use self::dumps::{folder_on, thaw};
use crate::support::*;

/// The store has a token, so that callers need one.
const TOKEN: &str = "for-the-fixtures";
const SETTINGS: &str =
    "token = 'for-the-fixtures'\nlease = '1s'\n[[relay]]\nname = 'files'\nkind = 'files'\ndir = 'out'\n";
/// How long the runs that the host's death interrupts are busy. A test waits that long for them.
const BUSY_MS: u64 = 3000;

fn releases() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(root().join("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries.filter(|path| path.is_dir() && !path.ends_with("next")).collect();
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

fn zip(release: &Path, name: &str, bytes: &[u8]) {
    let mut file = GzEncoder::new(std::fs::File::create(release.join(name)).unwrap(), Compression::best());
    file.write_all(bytes).unwrap();
    file.finish().unwrap();
}

fn pack(release: &Path, name: &str, files: &[(String, Vec<u8>)]) {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, &bytes[..]).unwrap();
    }
    zip(release, &format!("{name}.tar.gz"), &archive.into_inner().unwrap());
}

fn unpack(release: &Path, name: &str, folder: &Path) {
    tar::Archive::new(&unzip(release, &format!("{name}.tar.gz"))[..]).unpack(folder).unwrap();
}

fn admitted(host: &Api) -> Api {
    bearing(host, &json!(TOKEN))
}

fn bearing(host: &Api, token: &Value) -> Api {
    host.with_header("authorization", &format!("Bearer {}", token.as_str().unwrap()))
}

/// The URL of a hook or a link has the port of a host that is long gone.
fn path_of(url: &Value) -> String {
    url::Url::parse(url.as_str().unwrap()).unwrap().path().into()
}

async fn deploy(host: &Api, handler: &str, wasm: &[u8], settings: Value) {
    let digest = host.call("POST", "/v1/components", wasm.to_vec()).await.expect(200)["digest"].take();
    host.post(&format!("/v1/handlers/{handler}/versions"), with(settings, json!({"component": digest}))).await.has(201);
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
