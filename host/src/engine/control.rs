//! Verbs, and other writes to a run by someone who is not its owner.

use std::sync::Arc;

use super::types::Resume;
use super::{Engine, Host};
use crate::journal::control;
use crate::model::error::Error;
use crate::model::limits::cut;
use crate::model::rows::{Changes, Due, Expect, RunRow, Write};
use crate::store::Verdict;

impl Host {
    /// Lets a blocked run go on. No finished step runs again.
    pub async fn resume(&self, id: &str, resume: Resume) -> Result<(), Error> {
        let reason = resume.reason.map(cut);
        loop {
            let row = self.find(id).await?;
            if self.engine.amend(&row, control::resume(&row, reason.clone(), self.engine.clock.now())?).await? {
                return Ok(());
            }
        }
    }
}

impl Engine {
    /// Commits unless the run has been claimed, or has had an outside write, since `row` was read.
    pub(super) async fn amend(self: &Arc<Self>, row: &RunRow, changes: Changes) -> Result<bool, Error> {
        let (run, due) = (row.key, changes.state.map_or(row.due, |(_, due)| due));
        let expect = Expect::Present { generation: row.generation, revision: Some(row.revision) };
        if self.committer.commit(vec![Write { run, expect, token: None, changes }]).await? == Verdict::Conflict {
            return Ok(false);
        }
        if let (false, Due::At(time)) = (self.residents.poke(run), due) {
            self.scheduler.expect(time);
        }
        Ok(true)
    }
}
