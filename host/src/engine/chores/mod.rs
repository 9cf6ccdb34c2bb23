//! Does chores: the work that one run's commit leaves to be done to other runs.
//!
//! A chore is stored by the commit that causes it, and is removed after it is done. Each chore checks what has been
//! done already, so doing it again after a crash is harmless.

mod key_queue;
mod lanes;
mod parent;
mod replies;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join, join_all};
use futures::{StreamExt, stream};

use self::lanes::Job;
use crate::engine::cluster::Cluster;
use crate::engine::commands::{Amended, Commands};
use crate::engine::environment::Environment;
use crate::engine::signals::Signals;
use crate::engine::storage::Storage;
use crate::journal::control;
use crate::model::error::Error;
use crate::model::rows::{ChoreKind, RunKey, RunRow};

/// How many reads one batch makes at a time. It leaves some of a database's connections to everyone else.
const READS_AT_ONCE: usize = 4;

/// The other parts that chores need.
pub struct Chores {
    pub storage: Arc<Storage>,
    pub commands: Arc<Commands>,
    pub environment: Arc<dyn Environment>,
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
}

impl Chores {
    /// Does chores of one kind, and returns the result of each.
    async fn do_batch(&self, kind: ChoreKind, jobs: &[Job]) -> Vec<Result<(), Error>> {
        match kind {
            ChoreKind::Cancel => join_all(jobs.iter().map(|job| self.cancel_child(job.run))).await,
            ChoreKind::Reply => {
                let replies = stream::iter(jobs.to_vec()).map(|job| self.reply_to_askers(job.run, job.ask));
                replies.buffered(4 * READS_AT_ONCE).collect().await
            }
            ChoreKind::FollowUp => {
                let reads = stream::iter(jobs.to_vec()).map(|job| self.storage.reader().run(job.run));
                let reads: Vec<_> = reads.buffered(READS_AT_ONCE).collect().await;
                let rows: Vec<RunRow> = reads.iter().flatten().flatten().cloned().collect();
                let followed_up = self.follow_up(&rows).await;
                reads.into_iter().map(|read| read.map_err(Error::from).and(followed_up.clone())).collect()
            }
        }
    }

    async fn cancel_child(&self, run: RunKey) -> Result<(), Error> {
        let mut lock = self.storage.write_lock(run).await;
        while let Some(row) = self.storage.reader().run(run).await?
            && let Some(changes) = control::cancel_child(&row, self.environment.now())
            && self.commands.amend(&row, changes).await? == Amended::Conflict
        {
            lock.lost_race();
        }
        Ok(())
    }

    /// Does the chores of an ended run that is about to be deleted, since they could not be done once it is gone.
    pub async fn finish_for(&self, row: &RunRow) -> Result<(), Error> {
        self.follow_up(std::slice::from_ref(row)).await?;
        self.reply_to_askers(row.key, None).await
    }

    /// Gives the outcomes of those runs that have ended to their parents, and advances the queues of the runs' keys.
    /// A failure of one of those writes stops no other.
    async fn follow_up(&self, rows: &[RunRow]) -> Result<(), Error> {
        let mut by_parent = BTreeMap::<_, Vec<_>>::new();
        let mut keys = BTreeSet::new();
        // A run that has queued for a key has two chores, which may be in one batch.
        let mut seen = BTreeSet::new();
        for row in rows.iter().filter(|row| seen.insert(row.key)) {
            if let Some(wanted) = &row.header.concurrency {
                keys.insert((&row.header.namespace, &wanted.key));
            }
            if let Some(parent) = row.header.parent.as_ref().filter(|_| row.status.has_ended()) {
                by_parent.entry(parent.key).or_default().push(row);
            }
        }
        let told = join_all(by_parent.into_iter().map(|(parent, children)| self.tell_parent(parent, children)));
        let advanced = join_all(keys.into_iter().map(|(namespace, key)| self.advance_queue(namespace, key)));
        let (told, advanced) = join(told, advanced).await;
        told.into_iter().chain(advanced).collect()
    }
}
