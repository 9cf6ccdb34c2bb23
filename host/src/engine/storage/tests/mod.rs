//! Storage alone, on SQLite in memory. Time is paused and there is one thread, so each test decides what happens when.

mod committer;
mod mailbox;
mod outbox;
mod write_lock;

use std::collections::VecDeque;

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::*;
use crate::journal::claim::claim;
use crate::journal::entry::{Entry, Log, Stamped};
use crate::model::Seq;
use crate::model::time::Timestamp;
use crate::model::work::Stream;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::sqlite::Sqlite;
use crate::store::{Intercepted, Interceptor};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    BeforeCommit,
    /// The commit takes place, and reports an error.
    AfterCommit,
}

#[derive(Default)]
struct Disk {
    busy: Arc<tokio::sync::Mutex<()>>,
    faults: Mutex<VecDeque<Fault>>,
    /// The number of groups in each commit that was tried.
    batches: Mutex<Vec<usize>>,
}

#[async_trait]
impl Interceptor for Disk {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> store::Result<Vec<CommitResult>> {
        self.batches.lock().push(groups.len());
        drop(self.busy.lock().await);
        let Some(fault) = self.faults.lock().pop_front() else { return store.commit(groups).await };
        if fault == Fault::AfterCommit {
            store.commit(groups).await?;
        }
        Err(StoreError::Passing("the test broke the disk".into()))
    }
}

struct Rig {
    storage: Storage,
    /// The store behind the disk, which another host would write to.
    store: Arc<dyn Store>,
    disk: Arc<Disk>,
    /// What the committer has reported as committed: each run, with the end of its journal.
    reported: Arc<Mutex<Vec<(RunKey, Seq)>>>,
}

impl Rig {
    fn new() -> Self {
        let disk = Arc::<Disk>::default();
        let store: Arc<dyn Store> = Arc::new(Sqlite::in_memory().unwrap());
        let intercepted = Intercepted { store: store.clone(), hook: disk.clone() };
        let reported = Arc::<Mutex<Vec<_>>>::default();
        let report = reported.clone();
        let storage =
            Storage::new(Arc::new(intercepted), Arc::new(Cluster::new(None)), Arc::default(), move |committed| {
                report.lock().extend(committed.writes.iter().map(|(write, end)| (write.run(), *end)));
            });
        Self { storage, store, disk, reported }
    }

    /// Returns the outbox of a new run that is claimed, and has the entry "first". Nothing is written yet.
    fn new_run(&self, run: RunKey) -> Arc<Outbox> {
        let outbox = self.storage.outbox_for_new_run(run, header(&run.to_string()));
        outbox.add(line("first"));
        outbox.add(claim(Timestamp::default()));
        outbox
    }

    async fn stored_run(&self, run: RunKey) -> Arc<Outbox> {
        let outbox = self.new_run(run);
        outbox.sync().await.unwrap();
        self.disk.batches.lock().clear();
        self.reported.lock().clear();
        outbox
    }

    /// Commits wait until the guard is dropped.
    fn hold_disk(&self) -> OwnedMutexGuard<()> {
        self.disk.busy.clone().try_lock_owned().unwrap()
    }

    fn fail(&self, faults: &[Fault]) {
        self.disk.faults.lock().extend(faults);
    }

    fn batches(&self) -> Vec<usize> {
        self.disk.batches.lock().clone()
    }

    async fn row(&self, run: RunKey) -> Option<RunRow> {
        self.storage.reader().run(run).await.unwrap()
    }

    async fn write_as_outsider(&self, run: RunKey, changes: Changes) {
        let write = self.row(run).await.unwrap().write_if_unchanged(changes);
        assert_ne!(self.storage.commit(vec![write]).await.unwrap(), CommitResult::Conflict);
    }

    /// Returns the text of each entry that is on disk.
    async fn journal(&self, run: RunKey) -> Vec<String> {
        let entries = self.storage.page(run, 0, usize::MAX).await.unwrap().for_replay().unwrap_or_default();
        let text = |entry| if let Entry::Log(log) = entry { log.message } else { panic!("{entry:?}") };
        entries.into_iter().map(|stored| text(stored.stamped.entry)).collect()
    }
}

fn header(id: &str) -> RunHeader {
    RunHeader {
        namespace: "default".into(),
        id: id.into(),
        handler: "orders".into(),
        version: 1,
        labels: Default::default(),
        created_at: Timestamp::default(),
        parent: None,
        concurrency: None,
        priority: 0,
        start_at: None,
        retry: None,
    }
}

fn line(text: &str) -> Changes {
    let entry = Entry::Log(Log { stream: Stream::Stdout, message: text.into(), operation: None, position: None });
    Changes::of(&Stamped { at: Timestamp::default(), entry })
}

/// An outsider's write that creates a run.
fn creation(run: RunKey, id: &str) -> Write {
    Write::Run(RunWrite { run, expect: Expect::Absent(header(id)), write_id: None, changes: line("first") })
}

/// Returns once every other task has gone as far as it can, because only then does paused time advance.
async fn idle() {
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
}
