//! Deletes an ended run, for a caller or for retention.

use super::Maintenance;
use crate::model::error::{Code, Error};
use crate::model::rows::RunRow;
use crate::store::CommitResult;

pub(super) enum Deletion {
    /// The run is small and still there. The caller deletes it in one commit, which other runs may share.
    Small { size: usize },
    /// The run was large, and has been deleted in pieces unless that met a conflict.
    InPieces(CommitResult),
    /// The run stays, since this retry still goes by its id.
    KeptFor(Box<RunRow>),
    /// The run stays, since this passing error holds its chores up.
    ChoresWait(Error),
}

impl Maintenance {
    pub async fn delete_run(&self, namespace: &str, id: &str) -> Result<(), Error> {
        loop {
            let row = self.storage.find_run(namespace, id).await?;
            if !row.status.has_ended() {
                let message =
                    format!("the run {id:?} is {}; cancel it first, or wait for its end", row.status.as_str());
                return Err(Error::new(Code::RunNotEnded, message));
            }
            let deleted = match self.begin_deletion(&row).await? {
                Deletion::Small { .. } => {
                    self.storage.commit(vec![row.delete_if_unchanged(self.environment.now())]).await?
                }
                Deletion::InPieces(result) => result,
                Deletion::KeptFor(retry) => return Err(kept_for(id, &retry)),
                Deletion::ChoresWait(error) => return Err(error),
            };
            if deleted != CommitResult::Conflict {
                return Ok(());
            }
        }
    }

    /// `row` has ended. A retry that commits meanwhile raises its revision, so that the delete conflicts.
    pub(super) async fn begin_deletion(&self, row: &RunRow) -> Result<Deletion, Error> {
        // If another run took the id, handlers would mistake it for the retry. That holds after the retry's end too, when
        // its state can still be read, and it may be retried in its turn.
        if row.retried_as.is_some()
            && row.header.retry.is_none()
            && let Some(retry) = self.storage.reader().last_retry(&row.header.namespace, &row.header.id).await?
        {
            return Ok(Deletion::KeptFor(retry.into()));
        }
        match self.chores.finish_for(row).await {
            Err(error) if error.code == Code::Unavailable => return Ok(Deletion::ChoresWait(error)),
            finished => finished?,
        }
        Ok(match self.storage.size_if_small(row).await? {
            Some(size) => Deletion::Small { size },
            None => Deletion::InPieces(
                self.storage.delete_in_pieces(row.key, row.generation, row.revision, self.environment.now()).await?,
            ),
        })
    }
}

fn kept_for(id: &str, retry: &RunRow) -> Error {
    let remedy = if retry.status.has_ended() { "" } else { "cancel that retry or wait for its end, and " };
    let message = format!(
        "handlers know the retry {:?} by the id {id:?}, so no other run may take that id; {remedy}delete the retry first",
        retry.header.id
    );
    Error::new(Code::RunConflict, message)
}
