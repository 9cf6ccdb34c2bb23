//! Decides what becomes of each child of a run that is retried.

use std::time::Duration;

use super::plan::Plan;
use crate::engine::replay::{Dependencies, Replayer};
use crate::engine::types::Retry;
use crate::journal::retry::Child;
use crate::model::error::{Code, Error};
use crate::model::rows::{RunHeader, RunKey, RunRow, Status};

/// How long a retry waits for a child that its parent's failure is cancelling.
const CANCEL_WAIT: Duration = Duration::from_secs(5);

pub enum Fate {
    Retried(Box<Plan>),
    /// It is open, and goes on as a child of the new run.
    Adopted(RunKey),
    /// The new run gets the outcome of this run.
    Ended(Box<RunRow>),
}

impl Replayer {
    /// `child` is one whose outcome the handler has yet to receive. Returns `None` if the journal stays as it is.
    pub(super) async fn fate(
        &self,
        parent: &RunHeader,
        id: &str,
        child: &Child,
        is_awaited: bool,
        retry: &Retry,
    ) -> Result<Option<Fate>, Error> {
        let known = child.ended.map(|(_, status)| status);
        if known == Some(Status::Completed) {
            return Ok(None);
        }
        let Some(row) = self.settled_child(parent, id, child).await? else {
            let message = format!("the run awaits its child {id:?}, which has been deleted; start a new run");
            return if is_awaited { Err(Error::new(Code::Expired, message)) } else { Ok(None) };
        };
        if !row.status.has_ended() {
            return Ok(Some(Fate::Adopted(row.key)));
        }
        let is_owned = !child.detached && !child.is_unwanted;
        // Without its retry, the handler would get a failure that only the parent's own has caused.
        let was_cut_off = is_owned && row.status == Status::Cancelled && (known.is_none() || child.ended_in_a_cancel);
        let is_needed = (is_awaited && !child.is_unwanted) || was_cut_off;
        let may_be_needed = is_owned && child.is_recent && row.status == Status::Failed;
        if row.status != Status::Completed && (is_needed || may_be_needed) {
            match self.plan(row.clone(), Retry { version: None, ..*retry }).await {
                Ok(plan) => return Ok(Some(Fate::Retried(plan.into()))),
                Err(refusal) if !is_needed && refusal.code.http_status() < 500 => {}
                Err(error) => {
                    let message = format!("in the child {:?}: {}", row.header.id, error.message);
                    return Err(Error { message, ..error });
                }
            }
        }
        Ok((known.is_none() || row.key != child.key).then(|| Fate::Ended(row.into())))
    }

    /// Returns the child, or else its latest retry, once the cancel that its parent's failure has sent is over.
    async fn settled_child(&self, parent: &RunHeader, id: &str, child: &Child) -> Result<Option<RunRow>, Error> {
        let Dependencies { storage, queries, .. } = &self.deps;
        let mut row = storage.reader().run(child.key).await?;
        if let Some(open) = row.as_ref().filter(|row| !row.status.has_ended() && !child.detached && !child.is_unwanted)
        {
            let run = queries.await_run(&parent.namespace, &open.header.id, CANCEL_WAIT).await?;
            if !run.status.has_ended() {
                let message = format!(
                    "the run's failure has cancelled its child {:?}, which is still {}; retry when that has ended, or \
                     cancel it with `force` (--force)",
                    run.id,
                    run.status.as_str()
                );
                return Err(Error::new(Code::RunNotEnded, message));
            }
            row = storage.reader().run(child.key).await?;
        }
        if row.as_ref().is_some_and(|row| row.retried_as.is_none()) {
            return Ok(row);
        }
        let Some(retry) = storage.reader().last_retry(&parent.namespace, id).await? else { return Ok(None) };
        // Another run may have taken the id of a deleted child. A fork has its source's first entry, but no parent.
        let started_by = storage.replay_start(retry.key, 1).await??.parent;
        let is_the_child = retry.header.parent.is_some() && started_by.as_deref() == Some(parent.first_id());
        Ok(is_the_child.then_some(retry))
    }
}
