//! Keeps `DIR/RUN/task.json` for each run, and each component once in `DIR/.components`.

use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::fs::{self, File};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::Dependencies;
use super::delivery::DeliveryError;
use crate::engine::types::{Paging, Run};
use crate::model::json::Json;
use crate::model::rows::RunRow;

const TASK: &str = "task.json";
const COMPONENTS: &str = ".components";
/// Where case is ignored, this file in a folder holds the exact name that the folder belongs to.
const OWNER: &str = ".name";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// File systems allow 255 bytes, and a name that is cut gets a digest added.
const NAME_BYTES: usize = 200;

pub struct Files {
    dir: PathBuf,
    /// Whether the file system takes `A` and `a` for one name, as macOS's does by default.
    ignores_case: bool,
    /// Held while a component is written, or a folder is claimed.
    storing: tokio::sync::Mutex<()>,
}

#[derive(Serialize)]
struct TaskFile {
    #[serde(flatten)]
    run: Run,
    component: Component,
}

#[derive(Serialize)]
struct Component {
    digest: String,
    /// The path is relative to the run's folder.
    path: String,
}

impl Files {
    pub fn new(dir: &Path) -> Result<Self, String> {
        std::fs::create_dir_all(dir.join(COMPONENTS)).map_err(|error| {
            format!("`dir` must be a folder that can be written, and {} is not: {error}", dir.display())
        })?;
        let ignores_case = dir.join(COMPONENTS.to_uppercase()).exists();
        Ok(Self { dir: dir.into(), ignores_case, storing: tokio::sync::Mutex::default() })
    }

    pub async fn write(&self, deps: &Dependencies, row: &RunRow) -> Result<(), DeliveryError> {
        let header = &row.header;
        let version = deps.catalog.handlers.version(&header.namespace, &header.handler, Some(header.version)).await?;
        let digest = version.deployment.component.clone();
        self.store_component(deps, &header.namespace, &digest).await?;
        let (folder, up) = match &*header.namespace {
            "default" => (self.dir.clone(), ".."),
            other => (self.folder(&self.dir, other).await?, "../.."),
        };
        let component = Component { path: format!("{up}/{COMPONENTS}/{digest}.wasm"), digest };
        let task = Json::of(&TaskFile { run: deps.queries.show_run(row.clone()).await?, component });

        // The steps are written a page at a time, since together they may be a gigabyte.
        let mut file = PartFile::of(self.folder(&folder, &header.id).await?.join(TASK)).await?;
        file.write(task.as_str().strip_suffix('}').unwrap_or_default()).await?;
        file.write(r#","steps":["#).await?;
        let mut paging = Paging { limit: Some(1000), cursor: None };
        let mut separator = "\n";
        loop {
            let page = deps.queries.list_steps(row, &paging).await?;
            for step in page.items {
                file.write(std::mem::replace(&mut separator, ",\n")).await?;
                file.write(Json::of(&step).as_str()).await?;
            }
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                file.write("]}\n").await?;
                return Ok(file.publish().await?);
            }
        }
    }

    /// Returns the folder in `parent` for a run or a namespace. Of several names that the file system cannot tell apart,
    /// the first to come gets the plain folder, and the others get a digest added.
    async fn folder(&self, parent: &Path, name: &str) -> io::Result<PathBuf> {
        let spelling = file_name(name);
        let plain = parent.join(&spelling);
        if !self.ignores_case {
            return Ok(plain);
        }
        let distinct = parent.join(with_digest(&spelling, name));
        let _claiming = self.storing.lock().await;
        if spelling.eq_ignore_ascii_case(TASK) || fs::try_exists(&distinct).await? {
            return Ok(distinct);
        }
        let owner = plain.join(OWNER);
        if fs::try_exists(&owner).await? {
            return Ok(if fs::read(&owner).await? == name.as_bytes() { plain } else { distinct });
        }
        if fs::try_exists(&plain).await? && !has_exact_entry(parent, &spelling).await? {
            return Ok(distinct);
        }
        let mut file = PartFile::of(owner).await?;
        file.write(name).await?;
        file.publish().await.map(|()| plain)
    }

    async fn store_component(&self, deps: &Dependencies, namespace: &str, digest: &str) -> Result<(), DeliveryError> {
        let path = self.dir.join(COMPONENTS).join(format!("{digest}.wasm"));
        let _storing = self.storing.lock().await;
        if !fs::try_exists(&path).await? {
            let mut file = PartFile::of(path).await?;
            file.write(deps.catalog.components.bytes(namespace, digest).await?).await?;
            file.publish().await?;
        }
        Ok(())
    }
}

/// A file that replaces its target only when it is whole.
struct PartFile {
    target: PathBuf,
    path: PathBuf,
    file: BufWriter<File>,
}

impl PartFile {
    async fn of(target: PathBuf) -> io::Result<Self> {
        let path = target.with_file_name(".draft");
        fs::create_dir_all(target.with_file_name("")).await?;
        Ok(Self { file: BufWriter::new(File::create(&path).await?), target, path })
    }

    async fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.file.write_all(bytes.as_ref()).await
    }

    async fn publish(mut self) -> io::Result<()> {
        self.file.flush().await?;
        self.file.get_ref().sync_data().await?;
        fs::rename(self.path, self.target).await
    }
}

/// Turns a name into a file name. Different names give different results, and no result is one of the relay's own
/// files.
fn file_name(name: &str) -> String {
    let mut escaped = utf8_percent_encode(name, ESCAPED).to_string();
    if escaped.starts_with('.') || escaped == TASK {
        escaped = escaped.replace('.', "%2E");
    }
    if escaped.len() > NAME_BYTES {
        escaped = with_digest(&escaped, name);
    }
    escaped
}

fn with_digest(escaped: &str, name: &str) -> String {
    format!("{}~{}", &escaped[..escaped.len().min(NAME_BYTES)], hex::encode(&Sha256::digest(name)[..16]))
}

/// Only a listing shows how a name is spelt, if the file system ignores case.
async fn has_exact_entry(folder: &Path, name: &str) -> io::Result<bool> {
    let mut entries = fs::read_dir(folder).await?;
    while let Some(entry) = entries.next_entry().await? {
        if entry.file_name() == name {
            return Ok(true);
        }
    }
    Ok(false)
}
