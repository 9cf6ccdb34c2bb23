//! Copies a journal into a new run, for a fork or a retry.
//!
//! A long journal is copied in pieces, into a run that stays hidden until the last piece gives it its name. So a copy
//! appears whole or not at all, and neither memory nor any commit grows with the journal.

use std::collections::BTreeSet;

use tokio::sync::SemaphorePermit;

use super::Commands;
use crate::engine::storage::{PAGE_BYTES, PIECE_BYTES};
use crate::journal::entry::{Entry, Stamped};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::rows::{HIDDEN, RunHeader, RunKey, RunRow};
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::CommitResult;

/// Further forks and retries wait for their turn.
pub const COPIES_AT_ONCE: usize = 4;

/// A run that is being written.
pub struct JournalCopy<'a> {
    commands: &'a Commands,
    source: RunKey,
    pub run: RunKey,
    pub header: RunHeader,
    /// The entries that are in no piece yet.
    changes: Changes,
    /// Whether a piece has been sent to the store.
    pub has_hidden_part: bool,
}

impl Commands {
    pub async fn turn_to_copy(&self) -> SemaphorePermit<'_> {
        self.copy_permits.acquire().await.expect("the semaphore is never closed")
    }

    /// Begins a copy with that id and version, which has its source's header otherwise.
    pub async fn begin_copy(&self, source: &RunRow, id: String, version: u32) -> Result<JournalCopy<'_>, Error> {
        let created_at = self.deps.environment.now();
        // The copied entries change these labels as they changed the source's.
        let labels = self.deps.storage.replay_start(source.key, 1).await??.labels;
        Ok(JournalCopy {
            commands: self,
            source: source.key,
            run: self.deps.preparer.new_key(created_at),
            header: RunHeader { id, version, labels, created_at, ..source.header.clone() },
            changes: Changes::default(),
            has_hidden_part: false,
        })
    }

    /// Removes the hidden run of a copy that will not be finished.
    pub async fn discard_copy(&self, run: RunKey) -> Result<(), Error> {
        Ok(self.deps.storage.delete_in_pieces(run, 0, 0, self.deps.environment.now()).await.map(drop)?)
    }
}

/// Refuses a run whose first entries have expired. `what` is "a fork" or "a retry".
pub fn check_is_whole(what: &str, source: &RunRow) -> Result<(), Error> {
    if source.kept_from == 1 {
        return Ok(());
    }
    let message = format!(
        "{what} copies the journal from its start, and entries before {} have expired; start a new run",
        source.kept_from
    );
    Err(Error::new(Code::Expired, message))
}

impl JournalCopy<'_> {
    /// Copies the source's entries up to `last`.
    pub async fn copy(&mut self, last: Seq, withdrawn: &BTreeSet<Seq>) -> Result<(), Error> {
        let storage = &self.commands.deps.storage;
        let mut after = 0;
        while after < last {
            self.make_room().await?;
            let page = storage.page_up_to(self.source, after, last, PAGE_BYTES).await??;
            // A fork may end within a segment.
            for record in storage.records(self.source, &page).await??.iter().take_while(|record| record.seq <= last) {
                self.changes.copy(record, withdrawn.contains(&record.seq))?;
            }
            after = page.last_seq();
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    pub async fn append(&mut self, entry: Entry) -> Result<(), Error> {
        self.make_room().await.map(|()| self.push(entry))
    }

    /// Writes what has been copied so far, so that the last write is small.
    pub async fn write_piece(&mut self) -> Result<(), Error> {
        // The time shows maintenance that the run is still being copied.
        let at = self.changes.at.max(self.commands.deps.environment.now());
        let changes = self.changes.take_piece_of_copy(&self.header.namespace, at);
        let expect = if std::mem::replace(&mut self.has_hidden_part, true) {
            Expect::Present { generation: 0, revision: None }
        } else {
            Expect::Absent(RunHeader { namespace: HIDDEN.into(), id: self.run.to_string(), ..self.header.clone() })
        };
        let write = Write::Run(RunWrite { run: self.run, expect, write_id: None, changes });
        match self.commands.deps.storage.commit(vec![write]).await? {
            CommitResult::Committed(_) => Ok(()),
            CommitResult::Conflict => Err(overtaken()),
        }
    }

    /// Returns the write that ends the copy with that entry, and makes the run appear.
    pub fn finish(&mut self, last: Entry) -> RunWrite {
        self.push(last);
        let RunHeader { namespace, id, .. } = self.header.clone();
        let expect = if self.has_hidden_part {
            Expect::Hidden { generation: 0, namespace, id }
        } else {
            Expect::Absent(self.header.clone())
        };
        RunWrite { run: self.run, expect, write_id: None, changes: std::mem::take(&mut self.changes) }
    }

    fn push(&mut self, entry: Entry) {
        self.changes.push(&Stamped {
            at: self.commands.deps.environment.now().max(self.changes.at).max(self.header.created_at),
            entry,
        });
    }

    async fn make_room(&mut self) -> Result<(), Error> {
        if self.changes.bytes() >= PIECE_BYTES { self.write_piece().await } else { Ok(()) }
    }
}

/// The copy stalled for so long that maintenance removed it, or another host drew the same key.
pub fn overtaken() -> Error {
    Error::new(Code::Unavailable, "the copy of the journal was interrupted, and nothing of it was kept; try again")
}
