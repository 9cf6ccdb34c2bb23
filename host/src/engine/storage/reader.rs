//! Reads journal entries from the store, a bounded page at a time.

use super::Storage;
use crate::journal::entry::{
    AskAnswered, CallAnswered, ChildEnded, Entry, EntryKind, EventReceived, ReplyReceived, Stored,
};
use crate::journal::machine::ResultRead;
use crate::journal::replay_start::ReplayStart;
use crate::journal::segment::{self, Record, Unreadable};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::rows::{EventRow, HIDDEN, RunKey, RunRow};
use crate::store::{self, StoredSegment};

/// How much of a journal replay holds at a time.
pub const PAGE_BYTES: usize = 256 * KIB;

/// Replay would give the right results without these kinds. It reads them so that it does not write them a second time.
const OUTPUT_KINDS: [EntryKind; 8] = [
    EntryKind::Log,
    EntryKind::StatusReported,
    EntryKind::ProgressReported,
    EntryKind::UsageReported,
    EntryKind::LabelSet,
    EntryKind::StateSet,
    EntryKind::AskAnswered,
    EntryKind::HookClosed,
];

/// The outer error is the store's, and a retry may succeed. The inner error means that the journal is damaged.
pub type ReadResult<T> = store::Result<Result<T, Unreadable>>;

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        if error.is_too_new() {
            Self::new(Code::TooNew, format!("{error}; upgrade stepwell, or call a host that has been upgraded"))
        } else if error == missing(error.seq) {
            Self::new(Code::Unavailable, format!("{error}; if the run was not just deleted, restore a backup"))
        } else {
            Self::new(Code::Damaged, format!("{error}; upgrade stepwell, or restore a backup"))
        }
    }
}

/// Consecutive entries of one journal, starting with the entry that follows `after`.
pub struct Page {
    pub after: Seq,
    pub segments: Vec<StoredSegment>,
}

impl Page {
    pub fn last_seq(&self) -> Seq {
        self.segments.last().map_or(self.after, |segment| segment.last_seq)
    }

    /// The last entry of each segment.
    pub fn ends(&self) -> Vec<Seq> {
        self.segments.iter().map(|segment| segment.last_seq).collect()
    }

    pub fn records(&self) -> Result<Vec<Record<'_>>, Unreadable> {
        let mut records = Vec::new();
        for segment in &self.segments {
            records.extend(segment::records(segment.last_seq, &segment.bytes)?);
        }
        records.retain(|record| record.seq > self.after);
        match (self.after + 1..=self.last_seq())
            .enumerate()
            .find(|&(index, seq)| records.get(index).is_none_or(|record| record.seq != seq))
        {
            Some((_, seq)) => Err(missing(seq)),
            None => Ok(records),
        }
    }

    /// Reads the page's first entry as the start of a replay.
    pub fn replay_start(&self) -> Result<ReplayStart, Unreadable> {
        let first = self.records()?.first().map(Record::decode).transpose()?.flatten();
        ReplayStart::of(first.ok_or_else(|| missing(self.after + 1))?)
    }

    /// Decodes the entries that the machine needs. An empty page is an error, because replay would ask for it for ever.
    pub fn for_replay(&self) -> Result<Vec<Stored>, Unreadable> {
        if self.segments.is_empty() {
            return Err(missing(self.after + 1));
        }
        let records = self.records()?;
        let wanted = records
            .iter()
            .filter(|record| record.needed_by_replay || record.kind.is_some_and(|kind| OUTPUT_KINDS.contains(&kind)));
        wanted.filter_map(|record| record.decode().transpose()).collect()
    }

    /// Returns the result that the machine has asked for, if this page has it.
    pub fn answer_to(&self, read: &ResultRead) -> Result<Option<Stored>, Unreadable> {
        Ok(self.for_replay()?.into_iter().find(|stored| read.is_answered_by(&stored.stamped.entry)))
    }
}

/// The entry may just have been deleted or have expired, so callers take this for a passing error.
pub fn missing(seq: Seq) -> Unreadable {
    Unreadable { seq, cause: "it is missing".into() }
}

impl Storage {
    /// Reads at least one segment past the entry `after`, if there is one, and more until they hold `bytes`.
    pub async fn page(&self, run: RunKey, after: Seq, bytes: usize) -> store::Result<Page> {
        Ok(Page { after, segments: self.reader.segments(run, after, bytes).await? })
    }

    /// Like [`Self::page`], but leaves out the segments that follow the one with the entry `last`, which the run may have
    /// written since its row was read. `after` is below `last`, and the page is never empty.
    pub async fn page_up_to(&self, run: RunKey, after: Seq, last: Seq, bytes: usize) -> ReadResult<Page> {
        let mut page = self.page(run, after, bytes).await?;
        page.segments.truncate(page.segments.partition_point(|segment| segment.last_seq < last) + 1);
        self.judge_missing(run, if page.segments.is_empty() { Err(missing(after + 1)) } else { Ok(page) }).await
    }

    /// Like [`Page::records`], but tells a hole in the run's journal from entries that were just deleted.
    pub async fn records<'a>(&self, run: RunKey, page: &'a Page) -> ReadResult<Vec<Record<'a>>> {
        self.judge_missing(run, page.records()).await
    }

    /// Turns [`missing`] into damage if the run's row says that the entry should be there.
    async fn judge_missing<T>(&self, run: RunKey, read: Result<T, Unreadable>) -> ReadResult<T> {
        let seq = match &read {
            Err(unreadable) if *unreadable == missing(unreadable.seq) => unreadable.seq,
            Ok(_) | Err(_) => return Ok(read),
        };
        // Retention never removes the first entry.
        let has_entry =
            |row: RunRow| row.header.namespace != HIDDEN && (seq == 1 || (row.kept_from..=row.last_seq).contains(&seq));
        let is_damage = self.reader.run(run).await?.is_some_and(has_entry);
        Ok(if is_damage { Err(Unreadable { seq, cause: "it is missing from a run that exists".into() }) } else { read })
    }

    /// Reads the entries at `seqs`. `pick` returns the fields of the kind that is expected there.
    async fn entries<T>(&self, run: RunKey, mut seqs: &[Seq], pick: fn(Entry) -> Option<T>) -> ReadResult<Vec<T>> {
        assert!(seqs.is_sorted(), "entries are read in the journal's order");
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
                return self.judge_missing(run, Err(unreadable)).await;
            }
            seqs = later;
        }
        Ok(Ok(picked))
    }

    pub async fn replay_start(&self, run: RunKey, seq: Seq) -> ReadResult<ReplayStart> {
        self.judge_missing(run, self.page(run, seq - 1, 0).await?.replay_start()).await
    }

    /// Reads what the handler of an ended run returned.
    pub async fn output(&self, row: &RunRow) -> ReadResult<Option<Json>> {
        let pick = |entry| {
            if let Entry::RunCompleted(completed) = entry {
                Some(Some(completed.output))
            } else if let Entry::RunCancelled(cancelled) = entry {
                Some(cancelled.output)
            } else {
                entry.is_closing().then_some(None)
            }
        };
        Ok(self.entries(row.key, &[row.last_seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    /// Reads a child's outcome from its parent's journal.
    pub async fn child_outcome(&self, parent: RunKey, seq: Seq) -> ReadResult<ChildEnded> {
        let pick = |entry| if let Entry::ChildEnded(child) = entry { Some(child) } else { None };
        Ok(self.entries(parent, &[seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    pub async fn answer(&self, run: RunKey, seq: Seq) -> ReadResult<CallAnswered> {
        let pick = |entry| if let Entry::CallAnswered(answer) = entry { Some(answer) } else { None };
        Ok(self.entries(run, &[seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    pub(super) async fn answer_to_ask(&self, run: RunKey, seq: Seq) -> ReadResult<AskAnswered> {
        let pick = |entry| if let Entry::AskAnswered(answer) = entry { Some(answer) } else { None };
        Ok(self.entries(run, &[seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    pub async fn reply(&self, run: RunKey, seq: Seq) -> ReadResult<ReplyReceived> {
        let pick = |entry| if let Entry::ReplyReceived(reply) = entry { Some(reply) } else { None };
        Ok(self.entries(run, &[seq], pick).await?.map(|mut picked| picked.remove(0)))
    }

    /// Reads the entries that hold the payloads of these events.
    pub async fn received(&self, run: RunKey, events: &[EventRow]) -> ReadResult<Vec<EventReceived>> {
        let seqs: Vec<Seq> = events.iter().map(|event| event.seq).collect();
        self.entries(run, &seqs, |entry| if let Entry::EventReceived(event) = entry { Some(event) } else { None }).await
    }
}
