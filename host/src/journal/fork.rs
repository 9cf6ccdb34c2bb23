//! Builds a fork's journal, which is a copy of its source's up to some entry, followed by `run.forked`. A retry copies
//! entries in the same way.

use super::entry::{Entry, RunForked, Stamped, Stored};
use super::retry::withdrawn;
use super::segment::{Record, Unreadable};
use crate::model::version::Version;
use crate::model::writes::Changes;

/// Returns the entry that follows the copy. It always records the rules of the fork's version, since the source may have
/// had any edition at the point where the copy ends.
pub fn forked(source: &str, by: Option<String>, version: &Version, identity: [u8; 16], seed: [u8; 32]) -> Entry {
    let rules = Some(version.deployment.edition);
    Entry::RunForked(RunForked { source: source.into(), by, version: version.version, rules, identity, seed })
}

impl Changes {
    /// Copies one of the source's entries. A closing entry is left out, so that the copy can continue.
    pub fn copy(&mut self, record: &Record, is_withdrawn: bool) -> Result<(), Unreadable> {
        match record.decode()? {
            Some(Stored { stamped, .. }) if stamped.entry.is_closing() => {}
            Some(Stored { stamped: Stamped { at, entry }, .. }) if is_withdrawn => {
                self.push(&Stamped { at, entry: Entry::EntryWithdrawn(withdrawn(&entry)) });
            }
            Some(Stored { stamped, .. }) => self.push(&stamped),
            None => self.push_encoded(record.encode()),
        }
        Ok(())
    }
}
