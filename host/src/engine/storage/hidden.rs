//! Deletes runs in commits of bounded size. A large run is hidden in one commit, and then removed piece by piece.

use super::Storage;
use crate::model::limits::MIB;
use crate::model::rows::{RunKey, RunRow};
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::{self, CommitResult};

/// About how much of a journal one commit copies or deletes, which bounds how long it holds other writes up.
pub const PIECE_BYTES: usize = MIB;

impl Storage {
    /// Returns the size of a run's journal, or `None` if that journal is too large to delete in one commit.
    pub async fn size_if_small(&self, row: &RunRow) -> store::Result<Option<usize>> {
        let page = self.page(row.key, 0, PIECE_BYTES).await?;
        let is_small = page.segments.is_empty() || page.last_seq() >= row.last_seq;
        Ok(is_small.then(|| page.segments.iter().map(|segment| segment.bytes.len()).sum()))
    }

    /// Deletes a run of any size, if the run is still at this generation and revision. Callers see it vanish at once.
    /// If the work is cut short, maintenance finishes it later.
    pub async fn delete_in_pieces(
        &self,
        run: RunKey,
        generation: u64,
        revision: u64,
        at: Timestamp,
    ) -> store::Result<CommitResult> {
        let hidden = self.commit(vec![Write::Hide { run, generation, revision }]).await?;
        if hidden != CommitResult::Conflict {
            while let Some(last) = self.page(run, 0, PIECE_BYTES).await?.segments.pop() {
                self.commit(vec![Write::Purge { run, to: last.last_seq, at }]).await?;
            }
            // A conflict means that maintenance has taken the work over.
            self.commit(vec![Write::Delete { run, generation: generation + 1, revision, at }]).await?;
        }
        Ok(hidden)
    }
}
