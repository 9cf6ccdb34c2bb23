//! Reads entries from the store, a bounded page at a time.

use super::Engine;
use crate::journal::entry::{Entry, EventReceived, Stored};
use crate::journal::replay_start::ReplayStart;
use crate::journal::segment::{self, Record, Unreadable};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::rows::{EventRow, RunKey, RunRow};
use crate::store::{self, StoredSegment};

/// How much of a journal replay holds at a time.
pub const PAGE_BYTES: usize = 256 * KIB;

/// The outer error may pass. The inner one will not.
pub type Read<T> = store::Result<Result<T, Unreadable>>;

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        match error == missing(error.seq) {
            true => Self::new(Code::Unavailable, format!("{error}; if the run was not just deleted, restore a backup")),
            false => Self::new(Code::Damaged, format!("{error}; upgrade stepwell, or restore a backup")),
        }
    }
}

/// Consecutive entries.
pub struct Page {
    pub after: Seq,
    pub segments: Vec<StoredSegment>,
}

impl Page {
    pub fn last_seq(&self) -> Seq {
        self.segments.last().map_or(self.after, |segment| segment.last_seq)
    }

    pub fn records(&self) -> Result<Vec<Record<'_>>, Unreadable> {
        let mut records = Vec::new();
        for segment in &self.segments {
            records.extend(segment::records(segment.last_seq, &segment.bytes)?);
        }
        records.retain(|record| record.seq > self.after);
        match records.iter().zip(self.after + 1..).find(|(record, seq)| record.seq != *seq) {
            Some((_, seq)) => Err(missing(seq)),
            None => Ok(records),
        }
    }

    pub fn beginning(&self) -> Result<ReplayStart, Unreadable> {
        let first = self.records()?.first().map(Record::decode).transpose()?.flatten();
        ReplayStart::of(first.ok_or_else(|| missing(self.after + 1))?)
    }

    /// Replay also reads log lines and reports, to know which are written. It is never given an empty page.
    pub fn for_replay(&self) -> Result<Vec<Stored>, Unreadable> {
        if self.segments.is_empty() {
            return Err(missing(self.after + 1));
        }
        let records = self.records()?;
        let wanted = records.iter().filter(|record| {
            record.needed_by_replay || record.kind_name == "log" || record.kind_name.ends_with(".reported")
        });
        wanted.filter_map(|record| record.decode().transpose()).collect()
    }
}

pub fn missing(seq: Seq) -> Unreadable {
    Unreadable { seq, cause: "it is missing".into() }
}

impl Engine {
    pub(super) async fn page(&self, run: RunKey, after: Seq, bytes: usize) -> store::Result<Page> {
        Ok(Page { after, segments: self.store.segments(run, after, bytes).await? })
    }

    /// The entries at `seqs`, which ascend. `pick` takes the kind that is expected there.
    pub(super) async fn entries<T>(&self, run: RunKey, mut seqs: &[Seq], pick: fn(Entry) -> Option<T>) -> Read<Vec<T>> {
        let mut picked = Vec::with_capacity(seqs.len());
        while let Some(&first) = seqs.first() {
            let page = self.page(run, first - 1, 0).await?;
            let (here, later) = seqs.split_at(seqs.partition_point(|&seq| seq <= page.last_seq()).max(1));
            let found = page.records().and_then(|records| {
                here.iter().try_for_each(|&seq| {
                    let stored = records.get((seq - first) as usize).map(Record::decode).transpose()?.flatten();
                    picked.push(stored.and_then(|stored| pick(stored.stamped.entry)).ok_or_else(|| missing(seq))?);
                    Ok(())
                })
            });
            if let Err(unreadable) = found {
                return Ok(Err(unreadable));
            }
            seqs = later;
        }
        Ok(Ok(picked))
    }

    pub(super) async fn beginning(&self, run: RunKey, seq: Seq) -> Read<ReplayStart> {
        Ok(self.page(run, seq - 1, 0).await?.beginning())
    }

    /// What the handler of an ended run returned.
    pub(super) async fn output(&self, row: &RunRow) -> Read<Option<Json>> {
        let pick = |entry| match entry {
            Entry::RunCompleted(completed) => Some(Some(completed.output)),
            Entry::RunCancelled(cancelled) => Some(cancelled.output),
            other => other.is_closing().then_some(None),
        };
        Ok(self.entries(row.key, &[row.last_seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    pub(super) async fn received(&self, run: RunKey, events: &[EventRow]) -> Read<Vec<EventReceived>> {
        let seqs: Vec<Seq> = events.iter().map(|event| event.seq).collect();
        self.entries(run, &seqs, |entry| if let Entry::EventReceived(event) = entry { Some(event) } else { None }).await
    }
}
