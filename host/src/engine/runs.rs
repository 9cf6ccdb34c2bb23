//! Starting, awaiting and deleting runs.

use std::time::Duration;

use tokio::sync::watch;

use super::types::{Created, NewRun, Run};
use super::{Engine, Host};
use crate::journal::entry::{Entry, Stamped, Stored};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{KIB, check_name};
use crate::model::rows::{RunHeader, RunKey, RunRow, Status};

use crate::store::CommitResult;

/// Thousands may wait for a run, so a larger input is read again afterwards.
const HELD_INPUT_BYTES: usize = 16 * KIB;

/// Tells those who wait for a run of the entry that ended or blocked it.
#[derive(Default)]
pub struct Watchers(watch::Sender<Option<Stored>>);

type Watch = watch::Receiver<Option<Stored>>;

impl Host {
    /// Starts a run, or finds the one that has its id. Then waits, as [`Self::get_run`] does.
    pub async fn start(&self, new: NewRun, wait: Duration) -> Result<Created<Run>, Error> {
        new.check()?;
        let engine = &self.engine;
        loop {
            if let Some(id) = &new.id
                && let Some(row) = engine.store.find_run(&self.namespace, id).await?
            {
                if row.header.handler != new.handler
                    || !engine.beginning(row.key, 1).await??.input.same_content(&new.input)
                {
                    let message = format!("the run {id:?} exists with another handler or input; choose another id");
                    return Err(Error::new(Code::RunConflict, message));
                }
                return Ok(Created { value: self.get_run(id, wait).await?, is_new: false });
            }
            let birth = engine.conceive(&self.namespace, &new, None, self.caller.clone()).await?;
            let (run, header, watchers) = (birth.run, birth.header.clone(), engine.watchers.hold(birth.run));
            let mut watch = watchers.0.subscribe();
            if !engine.create(birth, new.on_busy).await? {
                continue;
            }
            let value = self.outcome(run, header, new.input, &mut watch, wait).await?;
            return Ok(Created { value, is_new: true });
        }
    }

    /// Gives a run once it has ended or is blocked, or else after `wait`.
    pub async fn get_run(&self, id: &str, wait: Duration) -> Result<Run, Error> {
        let mut row = self.find(id).await?;
        if !row.status.is_ended_or_blocked() && !wait.is_zero() {
            let watchers = self.engine.watchers.hold(row.key);
            let mut watch = watchers.0.subscribe();
            // It may have ended before the subscription.
            row = self.find(id).await?;
            if !row.status.is_ended_or_blocked() {
                let input = self.engine.beginning(row.key, 1).await??.input;
                return self.outcome(row.key, row.header, input, &mut watch, wait).await;
            }
        }
        self.engine.view(row).await
    }

    async fn outcome(
        &self,
        run: RunKey,
        header: RunHeader,
        input: Json,
        watch: &mut Watch,
        wait: Duration,
    ) -> Result<Run, Error> {
        let input = Some(input).filter(|input| input.as_str().len() <= HELD_INPUT_BYTES);
        match self.engine.settled(run, watch, wait).await.zip(input) {
            // The common case needs no read.
            Some((Stored { seq, stamped: Stamped { at, entry: Entry::RunCompleted(completed) } }, input)) => Ok(Run {
                output: completed.output,
                ended_at: Some(at),
                ..Run::of(header, Status::Completed, input, seq)
            }),
            _ => self.engine.view(self.find(&header.id).await?).await,
        }
    }

    /// Deletes a run that has ended, with its journal and its events.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        loop {
            let row = self.find(id).await?;
            if !row.status.has_ended() {
                let message =
                    format!("the run {id:?} is {}; cancel it first, or wait for its end", row.status.as_str());
                return Err(Error::new(Code::RunNotEnded, message));
            }
            // Its chore may still be open, and would find nothing.
            self.engine.follow_up(vec![row.clone()]).await?;
            let write = row.delete_if_unchanged();
            if self.engine.committer.commit(vec![write]).await? != CommitResult::Conflict {
                return Ok(());
            }
        }
    }

    pub(super) async fn find(&self, id: &str) -> Result<RunRow, Error> {
        self.engine.find(&self.namespace, id).await
    }
}

impl Engine {
    pub(super) async fn find(&self, namespace: &str, id: &str) -> Result<RunRow, Error> {
        check_name("the run's id", id)?;
        self.store.find_run(namespace, id).await?.ok_or_else(|| {
            let message = format!("there is no run {id:?} in the namespace {namespace:?}; `stepwell runs` lists them");
            Error::new(Code::RunNotFound, message)
        })
    }

    /// Without `last`, they read the run.
    pub(super) fn tell_watchers(&self, run: RunKey, last: Option<Stored>) {
        if let Some(watchers) = self.watchers.peek(run) {
            watchers.0.send_replace(last);
        }
    }

    async fn settled(&self, run: RunKey, watch: &mut Watch, wait: Duration) -> Option<Stored> {
        if wait.is_zero() {
            return None;
        }
        tokio::select! {
            biased;
            _ = watch.changed() => {}
            () = self.stop.cancelled() => return None,
            () = tokio::time::sleep(wait) => return None,
            () = self.poll_until_settled(run) => return None,
        }
        watch.borrow().clone()
    }
}
