//! A fork's journal: its source's up to an entry, and then `run.forked`.

use super::entry::{Entry, Stored};
use super::segment::{self, Record, Unreadable};
use crate::model::rows::Changes;

impl Changes {
    /// Copies one of the source's entries. Its closing entry is left out, so that the fork goes on.
    pub fn copy(&mut self, record: &Record) -> Result<(), Unreadable> {
        match record.decode()? {
            Some(Stored { stamped, .. }) if matches!(stamped.entry, Entry::RunCompleted(_) | Entry::RunFailed(_)) => {}
            Some(Stored { stamped, .. }) => self.push(&stamped),
            None => segment::append(&mut self.segments, record.encode()),
        }
        Ok(())
    }
}
