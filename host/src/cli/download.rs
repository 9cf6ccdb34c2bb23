//! Writes a reply's body to a file, a device or a pipe.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use axum::body::Body;
use futures::TryStreamExt;
use tempfile::NamedTempFile;

/// Returns the number of bytes.
pub async fn copy(body: Body, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> anyhow::Result<u64> {
    let mut chunks = body.into_data_stream();
    let mut bytes = 0;
    while let Some(chunk) = chunks.try_next().await.context("the download broke off")? {
        write(&chunk)?;
        bytes += chunk.len() as u64;
    }
    Ok(bytes)
}

/// Whether `path` is a device or a pipe, which must be written to and not replaced. `/dev/stdout` is one even while it
/// leads to a file.
pub fn is_device(path: &Path) -> bool {
    let is_in_dev = ["/dev", "/dev/fd"].iter().any(|folder| path.parent() == Some(Path::new(folder)));
    path.metadata().is_ok_and(|metadata| !metadata.is_dir() && (is_in_dev || !metadata.is_file()))
}

/// Writes a temporary file beside `file`, for the caller to check and move into place.
pub async fn beside(body: Body, file: &Path) -> anyhow::Result<NamedTempFile> {
    let mut partial = NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    copy(body, |chunk| partial.write_all(chunk)).await?;
    partial.as_file().sync_all()?;
    Ok(partial)
}

/// Returns the number of bytes. A file appears only once it is whole.
pub async fn save(body: Body, file: &Path) -> anyhow::Result<u64> {
    if is_device(file) {
        let mut device = File::create(file)?;
        return copy(body, |chunk| device.write_all(chunk)).await;
    }
    Ok(beside(body, file).await?.persist(file)?.metadata()?.len())
}
