//! An export is one run in one file, which is a gzipped tar.
//!
//! It holds `run.json`, `component.wasm`, each segment that replay needs as `journal/LAST_SEQ`, and each blob that those
//! segments name as `blobs/ID`. Its last part is `sha256`, the digest of the names and contents of all the other parts.

mod read;
mod write;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::dry_replay::{DryReplay, DryReplayResult, Printer};
use crate::engine::storage::Page;
use crate::journal::entry::Entry;
use crate::model::Seq;
use crate::model::time::Timestamp;
use crate::model::version::Version;
use crate::sandbox::Sandbox;
use crate::store::StoredSegment;

/// Format 2 adds editions and blobs, so release 1 must refuse it.
const FORMAT: u32 = 2;
const RUN: &str = "run.json";
const COMPONENT: &str = "component.wasm";
const JOURNAL: &str = "journal/";
const BLOBS: &str = "blobs/";
const CHECKSUM: &str = "sha256";

#[derive(Serialize, Deserialize)]
pub struct Exported {
    format: u32,
    namespace: String,
    pub id: String,
    /// The id that the handler sees, if the run is a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_id: Option<String>,
    pub version: Version,
    exported_at: Timestamp,
    replay_from: Seq,
}

pub struct Export {
    pub run: Exported,
    pub component: Vec<u8>,
    segments: Vec<StoredSegment>,
}

/// Passes a part's bytes on, and adds them to the checksum.
struct Checksummed<'a, R> {
    checksum: &'a mut Sha256,
    part: R,
}

impl<'a, R> Checksummed<'a, R> {
    fn new(checksum: &'a mut Sha256, name: &str, size: u64, part: R) -> Self {
        checksum.update(name);
        checksum.update(size.to_be_bytes());
        Self { checksum, part }
    }
}

impl<R: Read> Read for Checksummed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.part.read(buffer).inspect(|&count| self.checksum.update(&buffer[..count]))
    }
}

impl Export {
    pub fn entries(&self) -> Seq {
        self.segments.last().map_or(0, |segment| segment.last_seq)
    }

    pub fn last_entry(&self) -> Option<Entry> {
        let page = Page { after: self.entries().checked_sub(1)?, segments: vec![self.segments.last()?.clone()] };
        Some(page.records().ok()?.pop()?.decode().ok()??.stamped.entry)
    }

    /// Compiles the component and replays the journal on it, with no store and no network.
    pub async fn replay(self, engine_cache: Option<PathBuf>, printer: Printer) -> anyhow::Result<DryReplayResult> {
        let last_seq = self.entries();
        let Self { run, component, segments } = self;
        run.version.deployment.check()?;
        let cache = tempfile::tempdir()?;
        let sandbox = Sandbox::new(1, cache.path().into())?.with_engine_cache(engine_cache);
        let program = tokio::task::block_in_place(|| sandbox.compile("export", &component))?;
        let replay = DryReplay {
            namespace: run.namespace,
            id: run.first_id.unwrap_or(run.id),
            version: Arc::new(run.version),
            pages: Box::new(move |after| {
                let next = segments.get(segments.partition_point(|segment| segment.last_seq <= after));
                Box::pin(std::future::ready(Ok(Page { after, segments: Vec::from_iter(next.cloned()) })))
            }),
            replay_from: run.replay_from.max(1),
            last_seq,
            now: run.exported_at,
            printer: Some(printer),
            withdrawn: None,
        };
        Ok(replay.run(&sandbox, &program).await?.0)
    }
}
