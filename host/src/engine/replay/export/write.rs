//! Writes an export.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::runtime::Handle;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::{BLOBS, CHECKSUM, COMPONENT, Checksummed, Exported, FORMAT, JOURNAL, RUN};
use crate::engine::blobs::Blobs;
use crate::engine::replay::Replayer;
use crate::engine::storage::{PAGE_BYTES, Storage};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::version::Version;

impl Replayer {
    pub async fn export(&self, namespace: &str, id: &str, with_blobs: bool) -> Result<File, Error> {
        let row = self.deps.storage.find_run(namespace, id).await?;
        let version =
            self.deps.catalog.handlers.version(namespace, &row.header.handler, Some(row.header.version)).await?;
        let permit = self.export_permits.clone().acquire_owned().await;
        let component = self.deps.catalog.components.bytes(namespace, &version.deployment.component).await?;
        let storage = self.deps.storage.clone();
        let blobs = with_blobs.then(|| self.deps.blobs.clone());
        let now = self.deps.environment.now();
        let hung_up = CancellationToken::new();
        let _caller = hung_up.clone().drop_guard();
        let written = tokio::task::spawn_blocking(move || {
            // The job holds the permit, because it learns only between two blobs that its caller has hung up.
            let _permit = permit;
            write(&storage, blobs.as_ref(), row, &version, &component, now, &hung_up)
        })
        .await;
        let written = written.map_err(anyhow::Error::from).flatten();
        written.map_err(|error| {
            Error::new(
                Code::Unavailable,
                format!("the export cannot be written ({error:#}); check the temporary folder and the store"),
            )
        })
    }
}

/// Lets the thread that writes an export wait for a reader.
struct Blocking<R>(R);

impl<R: AsyncRead + Unpin> Read for Blocking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Handle::current().block_on(self.0.read(buffer))
    }
}

/// A tar file that is being written, and the checksum of its parts so far.
struct Archive {
    tar: tar::Builder<GzEncoder<File>>,
    checksum: Sha256,
}

impl Archive {
    fn new() -> io::Result<Self> {
        let tar = tar::Builder::new(GzEncoder::new(tempfile::tempfile()?, Compression::fast()));
        Ok(Self { tar, checksum: Sha256::new() })
    }

    fn add(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.add_from(name, bytes.len() as u64, bytes)
    }

    fn add_from(&mut self, name: &str, size: u64, part: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        self.tar.append_data(&mut header, name, Checksummed::new(&mut self.checksum, name, size, part))
    }

    /// Leaves out a blob that has been removed meanwhile, with its run.
    fn add_blob(&mut self, blobs: &Arc<Blobs>, namespace: &str, id: &str) -> anyhow::Result<()> {
        let opened = match Handle::current().block_on(blobs.open(namespace, id, None)) {
            Err(Error { code: Code::BlobNotFound, .. }) => return Ok(()),
            opened => opened?,
        };
        let part = Blocking(StreamReader::new(opened.body.map_err(io::Error::other)));
        Ok(self.add_from(&format!("{BLOBS}{id}"), opened.blob.bytes, part)?)
    }

    fn finish(mut self) -> io::Result<File> {
        self.add(CHECKSUM, hex::encode(self.checksum.clone().finalize()).as_bytes())?;
        let mut file = self.tar.into_inner()?.finish()?;
        file.rewind().map(|()| file)
    }
}

fn write(
    storage: &Storage,
    blobs: Option<&Arc<Blobs>>,
    row: RunRow,
    version: &Version,
    component: &[u8],
    now: Timestamp,
    hung_up: &CancellationToken,
) -> anyhow::Result<File> {
    let mut archive = Archive::new()?;
    let run = Exported {
        format: FORMAT,
        namespace: row.header.namespace,
        id: row.header.id,
        first_id: row.header.retry.map(|retry| retry.first_id),
        version: version.clone(),
        exported_at: now,
        replay_from: row.replay_from,
    };
    archive.add(RUN, Json::of(&run).as_str().as_bytes())?;
    archive.add(COMPONENT, component)?;
    let mut held = BTreeSet::new();
    let mut after = row.replay_from - 1;
    while after < row.last_seq {
        let page = Handle::current().block_on(storage.page_up_to(row.key, after, row.last_seq, PAGE_BYTES))??;
        let last = page.last_seq();
        for segment in &page.segments {
            archive.add(&format!("{JOURNAL}{}", segment.last_seq), &segment.bytes)?;
        }
        if let Some(blobs) = blobs {
            held.extend(Handle::current().block_on(blobs.held_by(row.key, after, last))?);
        }
        after = last;
    }
    for (blobs, id) in blobs.into_iter().flat_map(|blobs| held.iter().map(move |id| (blobs, id))) {
        anyhow::ensure!(!hung_up.is_cancelled(), "its caller has hung up");
        archive.add_blob(blobs, &run.namespace, id)?;
    }
    Ok(archive.finish()?)
}
