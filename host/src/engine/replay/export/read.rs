//! Reads an export. Its checksum shows damage and edits, but not who wrote the file, so nothing in the file is trusted.

use std::io::{self, Read};

use anyhow::{Context, bail, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{BLOBS, CHECKSUM, COMPONENT, Checksummed, Export, FORMAT, JOURNAL, RUN};
use crate::journal::segment;
use crate::model::blob;
use crate::model::limits::{BLOB_BYTES, COMPONENT_BYTES, MIB, RUN_BYTES};
use crate::store::StoredSegment;

/// The limit for every part but the component and the blobs.
const PART_BYTES: usize = 16 * MIB;
/// The limit for all parts together, without the bytes of blobs, which are not kept in memory.
/// A journal is larger than its run's limit, because it also holds logs, unread events and each consumed event twice.
const WHOLE_BYTES: u64 = 4 * RUN_BYTES;
const HEADER_BYTES: u64 = 512;

impl Export {
    pub fn read(file: impl Read) -> anyhow::Result<Self> {
        let mut archive = tar::Archive::new(GzDecoder::new(file));
        let mut run = None;
        let mut component = None;
        let mut segments = Vec::new();
        let mut checksum = Sha256::new();
        let mut is_whole = false;
        let mut whole_bytes = 0;
        // The parts are read raw, because the library would otherwise read a long name with no bound on its size.
        for part in archive.entries()?.raw(true) {
            let part = part.map_err(broken)?;
            let name = String::from_utf8_lossy(&part.path_bytes()).into_owned();
            let size = part.size();
            let is_blob = name.strip_prefix(BLOBS).is_some_and(blob::is_id);
            let limit = match &*name {
                COMPONENT => COMPONENT_BYTES as u64,
                _ if is_blob => BLOB_BYTES,
                _ => PART_BYTES as u64,
            };
            ensure!(size <= limit, "its part {name:?} is larger than {limit} bytes");
            whole_bytes += HEADER_BYTES + if is_blob { 0 } else { size };
            ensure!(whole_bytes <= WHOLE_BYTES, "it is larger than any run can be");
            let checksum_so_far = checksum.clone();
            let mut part = Checksummed::new(&mut checksum, &name, size, part);
            let mut bytes = Vec::new();
            // Replay never reads a blob, so a blob only counts for the checksum.
            let read = if is_blob { io::copy(&mut part, &mut io::sink()) } else { io::copy(&mut part, &mut bytes) };
            ensure!(read.map_err(broken)? == size, "it is cut short");
            is_whole = name == CHECKSUM && bytes == hex::encode(checksum_so_far.finalize()).as_bytes();
            match (&*name, name.strip_prefix(JOURNAL).map(str::parse)) {
                (RUN, _) => run = Some(check_format(bytes)?),
                (COMPONENT, _) => component = Some(bytes),
                (CHECKSUM, _) => ensure!(is_whole, "it does not match its checksum, so it was edited"),
                (_, Some(Ok(last_seq))) => {
                    segment::records(last_seq, &bytes).context("it was edited")?;
                    segments.push(StoredSegment { last_seq, bytes });
                }
                _ if is_blob => {}
                _ => bail!("it has a part {name:?}, which no export has"),
            }
        }
        // gzip's own checksum comes last.
        io::copy(&mut archive.into_inner().take(WHOLE_BYTES), &mut io::sink()).map_err(broken)?;
        ensure!(is_whole, "it does not end with its checksum, so it is cut short or was edited");
        let (run, component) = run.zip(component).context("it lacks its run or its component")?;
        Ok(Self { run: serde_json::from_slice(&run)?, component, segments })
    }
}

fn check_format(run: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Marked {
        format: u32,
    }
    let Marked { format } = serde_json::from_slice(&run).context("it was edited")?;
    ensure!(format <= FORMAT, "it has format {format}, which needs a newer release of stepwell");
    Ok(run)
}

fn broken(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        anyhow::anyhow!("it is cut short")
    } else {
        anyhow::anyhow!("it is damaged, or is no export ({error})")
    }
}
