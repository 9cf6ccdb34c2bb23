//! Starts a run: finds an earlier run with its id, takes a slot at its concurrency key, and commits or launches it.

use std::time::Duration;

use super::{Commands, Dependencies};
use crate::engine::execution::Launched;
use crate::engine::prepare::NewRunWrite;
use crate::engine::storage::Lost;
use crate::engine::types::{Caller, Created, NewRun, OnBusy, Run};
use crate::journal::family;
use crate::model::error::{Code, Error};
use crate::model::rows::Status;
use crate::store::CommitResult;

#[derive(PartialEq)]
pub(super) enum Creation {
    Created,
    /// Another run took the id, the run key or the slot first. Look for the id again, and prepare a new write.
    Conflict,
}

impl Commands {
    /// Starts a run, or finds the run that has its id. It then waits up to `wait` for that run to end or be blocked.
    pub async fn start(&self, caller: &Caller, new: NewRun, wait: Duration) -> Result<Created<Run>, Error> {
        let Dependencies { storage, preparer, signals, queries, .. } = &self.deps;
        new.check()?;
        loop {
            if let Some(id) = &new.id
                && let Some(row) = storage.reader().find_run(&caller.namespace, id).await?
            {
                if row.header.handler != new.handler
                    || !storage.replay_start(row.key, 1).await??.input.same_content(&new.input)
                {
                    let message = format!("the run {id:?} exists with another handler or input; choose another id");
                    return Err(Error::new(Code::RunConflict, message));
                }
                let value = Box::pin(queries.await_run(&caller.namespace, id, wait)).await?;
                return Ok(Created { value, is_new: false });
            }
            let write = preparer.prepare_run(&caller.namespace, &new, None, caller.token_name.clone()).await?;
            let run = write.run;
            let header = write.header.clone();
            // A short run ends within its first commit, so the watch must begin before the run is created.
            let watch = signals.watch_until_settled(run);
            if self.create(write, new.on_busy).await? == Creation::Created {
                let value = queries.await_watched(run, header, new.input, watch, wait).await?;
                return Ok(Created { value, is_new: true });
            }
        }
    }

    /// Returns once the run is on disk.
    pub(super) async fn create(&self, mut new: NewRunWrite, on_busy: Option<OnBusy>) -> Result<Creation, Error> {
        let Dependencies { storage, executor, telemetry, .. } = &self.deps;
        let (now, due) = (new.header.created_at, new.header.not_before());
        let counters = telemetry.counters(&new.header.namespace, &new.header.handler);
        if let Some(wanted) = new.header.concurrency.as_ref().filter(|_| !new.is_delayed()) {
            let (held, first_queued) = storage.reader().key_use(&new.header.namespace, &wanted.key).await?;
            match family::free_slot(wanted, &held).filter(|_| first_queued.is_none()) {
                Some(slot) => new.changes.append(family::admit(Status::Pending, slot, now)),
                // The key's holder may be a run with this same id, and the caller should get that run and no refusal.
                None if storage.reader().find_run(&new.header.namespace, &new.header.id).await?.is_some() => {
                    return Ok(Creation::Conflict);
                }
                None if on_busy == Some(OnBusy::Reject) => {
                    let message = format!(
                        "the concurrency key {:?} is held; try again when a run with it has ended, or queue",
                        wanted.key
                    );
                    return Err(Error::new(Code::KeyBusy, message));
                }
                None => {}
            }
        }
        match executor.launch(new) {
            Launched::Running(outbox) => match outbox.created().await {
                Ok(()) => {}
                Err(Lost::Superseded) => return Ok(Creation::Conflict),
                Err(Lost::NotCreated(error) | Lost::Refused(error)) => return Err(error.into()),
            },
            Launched::Declined(new) => {
                let result = storage.commit(vec![new.into_write()]).await?;
                executor.expect_due(due);
                if result == CommitResult::Conflict {
                    return Ok(Creation::Conflict);
                }
            }
        }
        counters.started.inc();
        Ok(Creation::Created)
    }
}
