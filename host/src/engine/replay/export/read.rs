//! Reads an export. Its checksum shows damage and edits, but not who wrote the file, so nothing in the file is trusted.

use std::io::Read;

use anyhow::{Context, bail, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{CHECKSUM, COMPONENT, Export, FORMAT, JOURNAL, RUN, add_to_checksum};
use crate::journal::segment;
use crate::model::limits::{COMPONENT_BYTES, MIB, RUN_BYTES};
use crate::store::StoredSegment;

/// The limit for every part but the component.
const PART_BYTES: usize = 16 * MIB;
/// A journal is larger than its run's limit, because it also holds logs, unread events and each consumed event twice.
const WHOLE_BYTES: u64 = 4 * RUN_BYTES;

impl Export {
    pub fn read(file: impl Read) -> anyhow::Result<Self> {
        let mut archive = tar::Archive::new(GzDecoder::new(file).take(WHOLE_BYTES));
        let mut run = None;
        let mut component = None;
        let mut segments = Vec::new();
        let mut checksum = Sha256::new();
        let mut is_whole = false;
        // The parts are read raw, because the library would otherwise read a long name with no bound on its size.
        for part in archive.entries()?.raw(true) {
            let mut part = part.map_err(broken)?;
            let mut bytes = Vec::new();
            let name = String::from_utf8_lossy(&part.path_bytes()).into_owned();
            let limit = if name == COMPONENT { COMPONENT_BYTES } else { PART_BYTES };
            ensure!(part.size() <= limit as u64, "its part {name:?} is larger than {limit} bytes");
            part.read_to_end(&mut bytes).map_err(broken)?;
            ensure!(bytes.len() as u64 == part.size(), "it is cut short");
            is_whole = name == CHECKSUM && bytes == hex::encode(checksum.clone().finalize()).as_bytes();
            add_to_checksum(&mut checksum, &name, &bytes);
            match (&*name, name.strip_prefix(JOURNAL).map(str::parse)) {
                (RUN, _) => run = Some(check_format(bytes)?),
                (COMPONENT, _) => component = Some(bytes),
                (CHECKSUM, _) => ensure!(is_whole, "it does not match its checksum, so it was edited"),
                (_, Some(Ok(last_seq))) => {
                    segment::records(last_seq, &bytes).context("it was edited")?;
                    segments.push(StoredSegment { last_seq, bytes });
                }
                _ => bail!("it has a part {name:?}, which no export has"),
            }
        }
        // gzip's own checksum comes last.
        std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).map_err(broken)?;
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

fn broken(error: std::io::Error) -> anyhow::Error {
    if error.kind() == std::io::ErrorKind::UnexpectedEof {
        anyhow::anyhow!("it is cut short")
    } else {
        anyhow::anyhow!("it is damaged, or is no export ({error})")
    }
}
