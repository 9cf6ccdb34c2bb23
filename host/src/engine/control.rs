//! Verbs, and other writes to a run by someone who is not its owner.

use std::sync::Arc;

use super::sight::News;
use super::types::{Cancel, Pause, Recorded, Resume};
use super::{Engine, Host};
use crate::journal::control::{self, Requester};
use crate::model::error::Error;

use crate::model::limits::cut;
use crate::model::rows::{Due, RunRow};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;
use crate::store::CommitResult;

impl Host {
    /// Stops a run at its next boundary, until a resume.
    pub async fn pause(&self, id: &str, Pause { reason }: Pause) -> Result<Recorded, Error> {
        let asked = self.asked(reason);
        self.order(id, |run, now| Ok(control::pause(run, &asked, now))).await
    }

    /// Lets a paused or blocked run go on. No finished step runs again.
    pub async fn resume(&self, id: &str, Resume { reason, budget }: Resume) -> Result<Recorded, Error> {
        let asked = self.asked(reason);
        self.order(id, |run, now| control::resume(run, &asked, &budget, now).map(Some)).await
    }

    /// Has a run undo its work and end, or with `force` ends it at once.
    pub async fn cancel(&self, id: &str, Cancel { reason, force, grace_ms }: Cancel) -> Result<Recorded, Error> {
        let asked = self.asked(reason);
        self.order(id, |run, now| control::cancel(run, &asked, force, grace_ms, now)).await
    }

    fn asked(&self, reason: Option<String>) -> Requester {
        Requester { reason: reason.map(cut), by: self.caller.clone() }
    }

    async fn order(
        &self,
        id: &str,
        decide: impl Fn(&RunRow, Timestamp) -> Result<Option<Changes>, Error>,
    ) -> Result<Recorded, Error> {
        // Or a flood of events could keep the verb from ever committing.
        let _turn = self.engine.take_turn(self.find(id).await?.key).await;
        loop {
            let row = self.find(id).await?;
            let Some(changes) = decide(&row, self.engine.clock.now())? else { return Ok(Recorded { recorded: false }) };
            if self.engine.amend(&row, changes).await? {
                return Ok(Recorded { recorded: true });
            }
        }
    }
}

impl Engine {
    /// Commits unless the run has been claimed, or has had an outside write, since `row` was read.
    pub(super) async fn amend(self: &Arc<Self>, row: &RunRow, changes: Changes) -> Result<bool, Error> {
        let (run, (status, due)) = (row.key, changes.state.unwrap_or((row.status, row.due)));
        let (at, error) = (changes.at, changes.error.clone());
        let (write, engine, header) = (row.write_if_unchanged(changes), self.clone(), row.header.clone());
        // A task of its own, so that the run hears of it even if the caller hangs up.
        let amending = self.tasks.spawn(async move {
            if engine.committer.commit(vec![write]).await? == CommitResult::Conflict {
                engine.sight.tell(&News::Contended(run));
                return Ok(false);
            }
            engine.residents.poke(run);
            if let Due::At(time) = due {
                engine.scheduler.expect(time);
            }
            if status.has_ended() {
                engine.residents.dismiss(run);
                engine.tell_watchers(run, None);
                let caller = engine.beginning(run, 1).await.ok().and_then(|beginning| beginning.ok()?.caller);
                engine.witness(header, caller).ended(status, at, error.as_ref());
            }
            Ok(true)
        });
        amending.await.expect("amending does not panic")
    }
}
