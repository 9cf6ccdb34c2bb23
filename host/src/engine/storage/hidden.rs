//! Deletes runs in commits of bounded size. A large run is hidden in one commit, and then removed piece by piece.

use super::Storage;
use crate::model::Seq;
use crate::model::limits::MIB;
use crate::model::rows::{RunKey, RunRow};
use crate::model::stream::Place;
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::{self, CommitResult};

/// About how much of a journal one commit copies or deletes, which bounds how long it holds other writes up.
pub const PIECE_BYTES: usize = MIB;

impl Storage {
    /// Returns the size of a run's journal and chunks, or `None` if they are too large to delete in one commit.
    pub async fn size_if_small(&self, row: &RunRow) -> store::Result<Option<usize>> {
        let page = self.page(row.key, 0, PIECE_BYTES).await?;
        let mut is_small = page.segments.is_empty() || page.last_seq() >= row.last_seq;
        let mut bytes = page.segments.iter().map(|segment| segment.bytes.len()).sum();
        if is_small && row.facts.streamed.is_some() {
            let chunks = self.reader.chunks(row.key, Place::default(), PIECE_BYTES).await?;
            is_small = chunks.is_last;
            bytes += chunks.rows.iter().map(|(_, items)| items.len()).sum::<usize>();
        }
        Ok(is_small.then_some(bytes))
    }

    /// Chooses how far one commit deletes a run's oldest entries. `ends` are the candidates, in order, and an earlier one
    /// than the last is chosen if many chunks go with those entries.
    pub async fn end_of_piece(&self, run: RunKey, ends: &[Seq]) -> store::Result<Option<Seq>> {
        if ends.is_empty() {
            return Ok(None);
        }
        let chunks = self.reader.chunks(run, Place::default(), PIECE_BYTES).await?;
        let enough = chunks.rows.last().filter(|_| !chunks.is_last).map_or(Seq::MAX, |(place, _)| place.entry());
        Ok(ends.iter().find(|&&end| end >= enough).or(ends.last()).copied())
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
            while let Some(to) = self.end_of_piece(run, &self.page(run, 0, PIECE_BYTES).await?.ends()).await? {
                self.commit(vec![Write::Purge { run, to, at }]).await?;
            }
            // A conflict means that maintenance has taken the work over.
            self.commit(vec![Write::Delete { run, generation: generation + 1, revision, at }]).await?;
        }
        Ok(hidden)
    }
}
