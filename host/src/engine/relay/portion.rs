//! Reads the entries of one run that a relay is to deliver next.

use crate::engine::queries::entry_for_callers;
use crate::engine::storage::{Storage, missing};
use crate::engine::types::{Entry, Relay};
use crate::journal::segment::{self, Unreadable};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::limits::KIB;
use crate::model::rows::RunRow;

/// These limits bound what one run gets of a round.
const PORTION_BYTES: usize = 64 * KIB;
pub const PORTION_ENTRIES: usize = 32;

/// An entry to deliver, or the place of one that cannot be read.
pub type Item = Result<Entry, Unreadable>;

pub fn seq_of(item: &Item) -> Seq {
    item.as_ref().map_or_else(|unreadable| unreadable.seq, |entry| entry.seq)
}

pub struct Portion {
    pub items: Vec<Item>,
    /// Where the cursor goes once those entries are dealt with.
    pub end: Seq,
}

impl Portion {
    /// Reads the entries that follow the cursor.
    pub async fn after(cursor: Seq, storage: &Storage, relay: &Relay, row: &RunRow) -> Result<Self, Error> {
        // A file describes the whole run, so delivering the last entry covers all the entries before it.
        let cursor = if relay.takes_every_change() { row.last_seq - 1 } else { cursor };
        Self::read(cursor, PORTION_BYTES, storage, relay, row).await
    }

    /// Reads one entry. Returns `None` if it has expired, or if the relay's filters no longer let it pass.
    pub async fn single(seq: Seq, storage: &Storage, relay: &Relay, row: &RunRow) -> Result<Option<Item>, Error> {
        if seq < row.kept_from {
            return Ok(None);
        }
        let first = Self::read(seq - 1, 0, storage, relay, row).await?.items.into_iter().next();
        Ok(first.filter(|item| item.is_err() || seq_of(item) == seq))
    }

    async fn read(cursor: Seq, bytes: usize, storage: &Storage, relay: &Relay, row: &RunRow) -> Result<Self, Error> {
        if cursor >= row.last_seq || !relay.takes_from(&row.header) {
            return Ok(Self { items: Vec::new(), end: row.last_seq });
        }
        let mut page = storage.page(row.key, cursor, bytes).await?;
        // A damaged segment gets a portion to itself, so that the segments around it are still delivered.
        let sound = page.segments.iter().take_while(|one| segment::records(one.last_seq, &one.bytes).is_ok()).count();
        page.segments.truncate(sound.max(1));
        let page_end = if page.segments.is_empty() { row.last_seq } else { page.last_seq().min(row.last_seq) };
        let takes_all = relay.takes_every_change();
        let portion = page.records().and_then(|records| {
            let end = records.last().ok_or_else(|| missing(cursor + 1))?.seq.min(row.last_seq);
            let mut taken = records.iter().filter(|record| record.seq <= end && (takes_all || relay.takes(record)));
            let items = taken.by_ref().take(PORTION_ENTRIES).map(entry_for_callers).collect();
            Ok(Self { items, end: taken.next().map_or(end, |later| later.seq - 1) })
        });
        Ok(portion.unwrap_or_else(|unreadable| Self { items: vec![Err(unreadable)], end: page_end }))
    }
}
