//! The methods of [`Host`] that start, read and change runs.

use std::fs::File;
use std::time::Duration;

use futures::Stream;

use super::Host;
use crate::engine::types::{
    Cancel, Created, Entry, Event, Fork, HistoryFilter, InboxFilter, List, NewEvent, NewRun, Paging, Pause, Question,
    Receipt, Recorded, Resume, Retry, Run, RunCounts, RunFilter, RunHistory, Update,
};
use crate::journal::step_summary::Step;
use crate::model::error::Error;
use crate::model::stream::Place;

impl Host {
    /// Starts a run, or finds the run that has its id. It then waits, as [`Self::get_run`] does.
    pub async fn start(&self, new: NewRun, wait: Duration) -> Result<Created<Run>, Error> {
        self.engine.commands.start(&self.caller, new, wait).await
    }

    /// Returns a run once it has ended or is blocked, or else after `wait`.
    pub async fn get_run(&self, id: &str, wait: Duration) -> Result<Run, Error> {
        self.engine.queries.await_run(&self.caller.namespace, id, wait).await
    }

    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter, paging: Paging) -> Result<List<Run>, Error> {
        self.engine.queries.list_runs(&self.caller.namespace, filter, paging).await
    }

    /// Counts the runs that pass a filter, by status and by error code.
    pub async fn count_runs(&self, filter: RunFilter) -> Result<RunCounts, Error> {
        self.engine.queries.count_runs(&self.caller.namespace, filter).await
    }

    /// Counts the runs that started and that ended in each period up to now, and says how long they took.
    pub async fn run_history(&self, filter: HistoryFilter) -> Result<RunHistory, Error> {
        self.engine.queries.run_history(&self.caller.namespace, filter).await
    }

    /// Deletes a run that has ended, with its journal and its events.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.engine.maintenance.delete_run(&self.caller.namespace, id).await
    }

    /// Puts an event in a run's mailbox, and returns once the event is on disk.
    pub async fn send(&self, id: &str, event: NewEvent) -> Result<Receipt, Error> {
        self.engine.commands.send(&self.caller, id, event).await
    }

    /// Lists the events that a run has accepted, read or not, oldest first.
    pub async fn events(&self, id: &str, paging: Paging) -> Result<List<Event>, Error> {
        self.engine.queries.list_events(&self.caller.namespace, id, paging).await
    }

    /// Lists the open waits that have a prompt, oldest run first. A wait that an unread event will answer is left out.
    pub async fn inbox(&self, filter: InboxFilter, paging: Paging) -> Result<List<Question>, Error> {
        self.engine.queries.inbox(&self.caller.namespace, filter, paging).await
    }

    /// Lists the entries that follow the sequence number `after`, and have not expired.
    pub async fn journal(&self, id: &str, after: u64, paging: Paging) -> Result<List<Entry>, Error> {
        self.engine.queries.list_entries(&self.caller.namespace, id, after, paging).await
    }

    /// Lists a run's steps in the order in which they started, each with its times, attempts, usage and result.
    pub async fn steps(&self, id: &str, paging: Paging) -> Result<List<Step>, Error> {
        let row = self.engine.storage.find_run(&self.caller.namespace, id).await?;
        self.engine.queries.list_steps(&row, &paging).await
    }

    /// Streams a run's entries and chunks as they reach the disk. It starts after the entry or the chunk whose `seq` or `id`
    /// is `after`.
    ///
    /// The stream ends when the run ends, or when the host stops.
    pub async fn watch(
        &self,
        id: &str,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Update, Error>> + Send + use<>, Error> {
        self.engine.queries.stream(&self.caller.namespace, id, Place::from_id(after)).await
    }

    /// Stops a run at its next boundary between operations, until it is resumed.
    pub async fn pause(&self, id: &str, pause: Pause) -> Result<Recorded, Error> {
        self.engine.commands.pause(&self.caller, id, pause).await
    }

    /// Lets a paused or blocked run continue. No finished step runs again.
    pub async fn resume(&self, id: &str, resume: Resume) -> Result<Recorded, Error> {
        self.engine.commands.resume(&self.caller, id, resume).await
    }

    /// Asks a run to clean up and end. With `force`, it ends the run at once.
    pub async fn cancel(&self, id: &str, cancel: Cancel) -> Result<Recorded, Error> {
        self.engine.commands.cancel(&self.caller, id, cancel).await
    }

    /// Starts a run with a copy of the source's journal up to an entry. From there, the new run goes its own way.
    pub async fn fork(&self, source: &str, fork: Fork) -> Result<Run, Error> {
        self.engine.commands.fork(&self.caller, source, fork).await
    }

    /// Continues a failed run from the operation that failed it, as a new run. A second call returns that same run.
    pub async fn retry(&self, id: &str, retry: Retry) -> Result<Created<Run>, Error> {
        self.engine.replayer.retry(&self.caller, id, retry).await
    }

    /// Fails as [`Self::retry`] would, and changes nothing.
    pub async fn check_retry(&self, id: &str, retry: Retry) -> Result<(), Error> {
        self.engine.replayer.check_retry(&self.caller, id, retry).await
    }

    /// Returns a temporary file with the run's component, settings, journal and blobs, for `stepwell replay`.
    pub async fn export(&self, id: &str) -> Result<File, Error> {
        self.engine.replayer.export(&self.caller.namespace, id, true).await
    }

    /// Like [`Self::export`], but leaves the blobs out.
    pub async fn export_without_blobs(&self, id: &str) -> Result<File, Error> {
        self.engine.replayer.export(&self.caller.namespace, id, false).await
    }
}
