//! Builds a fork's journal, which is a copy of its source's up to some entry, followed by `run.forked`. A retry copies
//! entries in the same way.

use super::draft::PAUSE;
use super::entry::{Entry, RunForked, Stamped, Stored};
use super::retry::withdrawn;
use super::segment::{Record, Unreadable};
use crate::model::rows::ChildChange;
use crate::model::task::TaskChange;
use crate::model::time::Timestamp;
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
            // Encoding the entry again would lose a `null` in an optional field, and any field of a later release.
            Some(Stored { stamped, .. }) => {
                self.push_encoded(record.encode());
                self.index(&stamped);
            }
            None => self.push_encoded(record.encode()),
        }
        Ok(())
    }

    /// Takes the entries that a fork or a retry has copied so far, as a write to its hidden run. The hooks stay for the last
    /// write, since a call to one must not reach a hidden run.
    pub fn take_piece_of_copy(&mut self, namespace: &str, at: Timestamp) -> Self {
        let rest = Self { at, hooks: std::mem::take(&mut self.hooks), ..Self::default() };
        let mut piece = std::mem::replace(self, rest);
        piece.leave_to_source();
        Self { at, copied: piece.entries(), state: None, error: None, fork_namespace: Some(namespace.into()), ..piece }
    }

    /// Applies the entry that follows a copy of another run's journal.
    pub(super) fn end_copy(&mut self, version: u32, at: Timestamp) {
        self.version = Some(version);
        self.copied = self.entries() - 1;
        self.leave_to_source();
        self.unset(PAUSE);
        self.unset(&["cancel", "cancel_observed", "cancel_by"]);
        self.make_due(at);
    }

    /// The source of a copy keeps its messages, its tasks, its tickets, its slot and its open children.
    fn leave_to_source(&mut self) {
        self.publishes = false;
        self.tickets = Vec::new();
        self.tasks.retain_mut(|change| {
            if let TaskChange::Answer { answer, .. } = change {
                *change = TaskChange::CopyAnswer(*answer);
            }
            matches!(change, TaskChange::CopyAnswer(_))
        });
        self.slot = None;
        self.children.retain(|change| matches!(change, ChildChange::Ended { .. }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::segment::records;

    #[test]
    fn a_copy_has_the_text_of_its_source_and_is_indexed() {
        let source = concat!(
            r#"[[5,"ask.answered",0,{"event":"7","type":"t","reply":null}],"#,
            r#"[6,"patch.marked",1,{"name":"p","of_a_later_release":1.0}],[7,"note.added",0,{}]]"#
        );
        let mut changes = Changes::default();
        for record in records(3, source.as_bytes()).unwrap() {
            changes.copy(&record, false).unwrap();
        }
        assert_eq!(String::from_utf8_lossy(&changes.segments[0].bytes), source);
        assert_eq!(Vec::from_iter(changes.answers), [(7, 1)]);
    }
}
