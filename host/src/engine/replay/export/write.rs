//! Writes an export.

use std::fs::File;
use std::io::Seek;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::{CHECKSUM, COMPONENT, Exported, FORMAT, JOURNAL, RUN, add_to_checksum};
use crate::engine::replay::Replayer;
use crate::engine::storage::{PAGE_BYTES, Storage, missing};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::version::Version;

impl Replayer {
    pub async fn export(&self, namespace: &str, id: &str) -> Result<File, Error> {
        let row = self.storage.find_run(namespace, id).await?;
        let version = self.catalog.handlers.version(namespace, &row.header.handler, Some(row.header.version)).await?;
        let permit = self.export_permits.clone().acquire_owned().await;
        let component = self.catalog.components.bytes(namespace, &version.deployment.component).await?;
        let storage = self.storage.clone();
        let now = self.environment.now();
        let written = tokio::task::spawn_blocking(move || {
            // The job holds the permit, because the job continues even if the caller hangs up.
            let _permit = permit;
            write(&storage, row, &version, &component, now)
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

fn write(storage: &Storage, row: RunRow, version: &Version, component: &[u8], now: Timestamp) -> anyhow::Result<File> {
    let mut archive = tar::Builder::new(GzEncoder::new(tempfile::tempfile()?, Compression::fast()));
    let mut append = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, bytes)
    };
    let mut checksum = Sha256::new();
    let mut add = |name: &str, bytes: &[u8]| {
        add_to_checksum(&mut checksum, name, bytes);
        append(name, bytes)
    };
    let run = Exported {
        format: FORMAT,
        namespace: row.header.namespace,
        id: row.header.id,
        version: version.clone(),
        exported_at: now,
        replay_from: row.replay_from,
    };
    add(RUN, Json::of(&run).as_str().as_bytes())?;
    add(COMPONENT, component)?;
    let mut after = row.replay_from - 1;
    while after < row.last_seq {
        let page = Handle::current().block_on(storage.page(row.key, after, PAGE_BYTES))?;
        after = page.segments.last().ok_or_else(|| missing(after + 1))?.last_seq;
        page.segments.iter().try_for_each(|segment| add(&format!("{JOURNAL}{}", segment.last_seq), &segment.bytes))?;
    }
    append(CHECKSUM, hex::encode(checksum.finalize()).as_bytes())?;
    let mut file = archive.into_inner()?.finish()?;
    file.rewind()?;
    Ok(file)
}
