use std::fs::File;
use std::io::Seek;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::{CHECKSUM, COMPONENT, Exported, FORMAT, JOURNAL, RUN, note};
use crate::engine::reader::{PAGE_BYTES, missing};
use crate::engine::{Engine, Host};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::rows::RunRow;
use crate::model::version::Version;

impl Host {
    /// Gives a temporary file with the run's component, settings and journal, for `stepwell replay`.
    pub async fn export(&self, id: &str) -> Result<File, Error> {
        let (engine, row) = (self.engine.clone(), self.find(id).await?);
        let version = engine.version(&self.namespace, &row.header.handler, Some(row.header.version)).await?;
        // It goes with the job, which outlasts a caller that hangs up.
        let turn = engine.exports.clone().acquire_owned().await;
        let component = engine.component(&self.namespace, &version.deployment.component).await?;
        let written = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            write(&engine, row, &version, &component)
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

fn write(engine: &Engine, row: RunRow, version: &Version, component: &[u8]) -> anyhow::Result<File> {
    let mut archive = tar::Builder::new(GzEncoder::new(tempfile::tempfile()?, Compression::fast()));
    let mut append = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, bytes)
    };
    let mut checksum = Sha256::new();
    let mut add = |name: &str, bytes: &[u8]| {
        note(&mut checksum, name, bytes);
        append(name, bytes)
    };
    let (namespace, id, version) = (row.header.namespace, row.header.id, version.clone());
    let run = Exported {
        format: FORMAT,
        namespace,
        id,
        version,
        exported_at: engine.clock.now(),
        replay_from: row.replay_from,
    };
    add(RUN, Json::of(&run).as_str().as_bytes())?;
    add(COMPONENT, component)?;
    let mut after = row.replay_from - 1;
    while after < row.last_seq {
        let page = Handle::current().block_on(engine.page(row.key, after, PAGE_BYTES))?;
        after = page.segments.last().ok_or_else(|| missing(after + 1))?.last_seq;
        page.segments.iter().try_for_each(|segment| add(&format!("{JOURNAL}{}", segment.last_seq), &segment.bytes))?;
    }
    append(CHECKSUM, hex::encode(checksum.finalize()).as_bytes())?;
    let mut file = archive.into_inner()?.finish()?;
    file.rewind()?;
    Ok(file)
}
