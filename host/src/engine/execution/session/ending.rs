//! How a session ends when nothing has gone wrong: the handler returns, continues as new, or is paused.

use super::{Dependencies, Halt, Session};
use crate::engine::storage::{Checked, WriteLock};
use crate::journal::control;
use crate::journal::entry::Stamped;
use crate::journal::machine::{Continuation, Ending};
use crate::model::failure::Failure;
use crate::model::rows::RunHeader;
use crate::model::writes::Changes;

impl Session {
    /// Ends the run with what its handler returned, and returns the closing entry once that entry is on disk. An
    /// unsaved run writes nothing.
    pub async fn close(&self, returned: &Result<String, Failure>) -> Result<Stamped, Halt> {
        let mut lock = None;
        loop {
            match self.with_machine(|machine| machine.end(returned)) {
                Ending::NeedPage => self.read_page().await?,
                Ending::Block(failure) => return Err(Halt::Block(failure)),
                Ending::Reopened => return Err(Halt::Release),
                Ending::Close(entry) if self.owner.outbox.discard_if_unsaved() => return Ok(entry),
                Ending::Close(entry) => {
                    if self.commit_checked(Changes::of(&entry), &mut lock).await? == Checked::Committed {
                        return Ok(entry);
                    }
                }
            }
        }
    }

    /// Adds `run.continued` to the outbox. The driver then starts a fresh instance from that entry.
    pub(super) async fn write_continuation(&self, continuation: Continuation) -> Result<(), Halt> {
        let Dependencies { storage, catalog, environment, .. } = self.deps();
        let RunHeader { namespace, handler, id, version, .. } = &*self.header;
        let number = (!continuation.latest_version).then_some(*version);
        let version = storage.retry_while_unavailable(|| catalog.handlers.version(namespace, handler, number)).await?;
        let version = version.map_err(Halt::damaged)?;
        // A scenario's random numbers depend on this label, so it must never change.
        let seed = environment.random(("sequel", id, self.replay_start.seed));
        loop {
            match self
                .with_machine(|machine| machine.continue_as_new(&continuation, &self.replay_start, &version, seed))
            {
                Ending::NeedPage => self.read_page().await?,
                Ending::Block(failure) => return Err(Halt::Block(failure)),
                Ending::Reopened => unreachable!("only a handler that returns a failure reopens an operation"),
                Ending::Close(entry) => {
                    self.owner.outbox.add_entries([&entry]);
                    return Ok(());
                }
            }
        }
    }

    /// Applies a pause or a cancel after the handler has continued as new, and returns the closing entry if the run
    /// ends.
    ///
    /// Without this, a handler that does nothing but continue could never be stopped.
    pub async fn obey_controls(&self) -> Result<Option<Stamped>, Halt> {
        if self.owner.resident.take_changed() {
            self.refresh().await?;
        }
        let mut lock = None;
        while let Some(changes) = self.with_machine(|machine| machine.pause()) {
            self.pause(changes, &mut lock).await?;
        }
        drop(lock);
        if !self.with_machine(|machine| machine.is_cancelled_with_nothing_begun()) {
            return Ok(None);
        }
        self.close(&Err(control::cancelled(None))).await.map(Some)
    }

    /// Pauses the run and releases it. It returns `Ok` only after a conflict, when the machine must decide again.
    pub(super) async fn pause(&self, changes: Changes, lock: &mut Option<WriteLock>) -> Result<(), Halt> {
        match self.commit_checked(changes, lock).await? {
            Checked::Committed => Err(Halt::Release),
            Checked::Conflict => Ok(()),
        }
    }
}
