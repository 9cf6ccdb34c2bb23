//! Commits an outsider's changes to a run, and tells whoever has to know. Verbs, chores and upgrades all write this
//! way.

use std::sync::Arc;

use super::{Commands, Dependencies};
use crate::model::error::Error;
use crate::model::rows::{Due, RunRow};
use crate::model::writes::Changes;
use crate::store::CommitResult;

#[derive(PartialEq)]
pub enum Amended {
    Committed,
    /// The run was claimed, or had another outsider's write, after its row was read. Read it again, and decide again.
    Conflict,
}

impl Commands {
    /// Commits `changes` if the run is still as `row` shows it.
    pub async fn amend(self: &Arc<Self>, row: &RunRow, changes: Changes) -> Result<Amended, Error> {
        let run = row.key;
        let header = row.header.clone();
        let (status, due) = changes.state.unwrap_or((row.status, row.due));
        let at = changes.at;
        let error = changes.error.clone();
        let write = row.write_if_unchanged(changes);
        let commands = self.clone();
        // This is a task of its own, so that the run's owner learns of the write even if the caller hangs up.
        let amending = self.deps.tasks.spawn(async move {
            let Dependencies { storage, executor, signals, telemetry, .. } = &commands.deps;
            if storage.commit(vec![write]).await? == CommitResult::Conflict {
                return Ok(Amended::Conflict);
            }
            executor.mark_changed(run);
            if let Due::At(time) = due {
                executor.expect_due(time);
            }
            if status.has_ended() {
                executor.evict(run);
                signals.settled(run, None);
                let caller = storage.replay_start(run, 1).await.ok().and_then(|start| start.ok()?.caller);
                telemetry.for_run(header.into(), caller).run_ended(status, at, error.as_ref());
            }
            Ok(Amended::Committed)
        });
        amending.await.expect("amending does not panic")
    }
}
