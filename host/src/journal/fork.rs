//! Builds a fork's journal, which is a copy of its source's up to some entry, followed by `run.forked`.

use super::entry::Stored;
use super::segment::{self, Record, Unreadable};
use crate::model::writes::Changes;

impl Changes {
    /// Copies one of the source's entries. A closing entry is left out, so that the fork can continue.
    pub fn copy(&mut self, record: &Record) -> Result<(), Unreadable> {
        match record.decode()? {
            Some(Stored { stamped, .. }) if stamped.entry.is_closing() => {}
            Some(Stored { stamped, .. }) => self.push(&stamped),
            None => segment::append(&mut self.segments, record.encode()),
        }
        Ok(())
    }
}
