//! The verbs: pause, resume and cancel. `journal::control` decides what each does to a run.

use std::sync::Arc;

use super::{Amended, Commands, Dependencies};
use crate::engine::types::{Caller, Cancel, ExpectedRun, Pause, Recorded, Resume};
use crate::journal::control::{self, Requester};
use crate::model::error::{Code, Error};
use crate::model::limits::cut;
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

impl Commands {
    pub async fn pause(self: &Arc<Self>, caller: &Caller, id: &str, pause: Pause) -> Result<Recorded, Error> {
        let requester = requester(caller, pause.reason);
        self.apply_verb(caller, id, pause.expect, |run, now| Ok(control::pause(run, &requester, now))).await
    }

    pub async fn resume(self: &Arc<Self>, caller: &Caller, id: &str, resume: Resume) -> Result<Recorded, Error> {
        let requester = requester(caller, resume.reason);
        self.apply_verb(caller, id, resume.expect, |run, now| {
            control::resume(run, &requester, &resume.budget, now).map(Some)
        })
        .await
    }

    pub async fn cancel(self: &Arc<Self>, caller: &Caller, id: &str, cancel: Cancel) -> Result<Recorded, Error> {
        let requester = requester(caller, cancel.reason);
        self.apply_verb(caller, id, cancel.expect, |run, now| {
            control::cancel(run, &requester, cancel.force, cancel.grace_ms, now)
        })
        .await
    }

    /// `decide` returns `None` if there is nothing to record.
    async fn apply_verb(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        expect: Option<ExpectedRun>,
        decide: impl Fn(&RunRow, Timestamp) -> Result<Option<Changes>, Error>,
    ) -> Result<Recorded, Error> {
        let Dependencies { storage, environment, .. } = &self.deps;
        let expect = expect.unwrap_or_default();
        // Without the lock, a flood of events could keep the verb from ever committing.
        let mut lock = storage.write_lock(storage.find_run(&caller.namespace, id).await?.key).await;
        loop {
            let row = storage.find_run(&caller.namespace, id).await?;
            expect.check(&row)?;
            if let Some(retry) = storage.newest_retry(&row).await?.filter(|retry| !retry.status.has_ended()) {
                return Err(goes_on_in(&retry));
            }
            let Some(changes) = decide(&row, environment.now())? else { return Ok(Recorded { recorded: false }) };
            if self.amend(&row, Changes { only_in_status: expect.status, ..changes }).await? == Amended::Committed {
                return Ok(Recorded { recorded: true });
            }
            lock.lost_race();
        }
    }
}

/// Whoever holds the original id must not take "nothing to do" to mean that the work has stopped.
fn goes_on_in(retry: &RunRow) -> Error {
    let (id, status) = (&retry.header.id, retry.status.as_str());
    let message =
        format!("the run has failed, and its work goes on in the retry {id:?}, which is {status}; use that id");
    Error::new(Code::RunEnded, message)
}

fn requester(caller: &Caller, reason: Option<String>) -> Requester {
    Requester { reason: reason.map(cut), by: caller.token_name.clone() }
}
