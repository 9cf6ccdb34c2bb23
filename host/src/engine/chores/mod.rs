//! Does chores: the work that one run's commit leaves to be done to other runs.
//!
//! A chore is stored by the commit that causes it, and is removed after it is done. Each chore checks what has been
//! done already, so doing it again after a crash is harmless.

mod key_queue;
mod parent;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{try_join, try_join_all};

use crate::engine::cluster::{Cluster, Duty};
use crate::engine::commands::{Amended, Commands};
use crate::engine::environment::Environment;
use crate::engine::signals::{Signal, Signals};
use crate::engine::storage::{RETRY_DELAY, Storage};
use crate::engine::tasks::Tasks;
use crate::journal::control;
use crate::model::error::Error;
use crate::model::rows::{Chore, ChoreKind, RunKey, RunRow};
use crate::model::writes::Write;

const CHORES_PER_ROUND: usize = 512;

pub struct Chores {
    storage: Arc<Storage>,
    commands: Arc<Commands>,
    environment: Arc<dyn Environment>,
}

enum Round {
    Worked,
    Idle,
}

impl Chores {
    pub fn new(storage: Arc<Storage>, commands: Arc<Commands>, environment: Arc<dyn Environment>) -> Self {
        Self { storage, commands, environment }
    }

    /// Does rounds of chores, whenever this host holds the duty, until the host stops.
    pub async fn run(self: Arc<Self>, cluster: Arc<Cluster>, signals: Arc<Signals>, tasks: Arc<Tasks>) {
        let mut signal = signals.listen(Signal::Chores);
        loop {
            signal.mark_unchanged();
            // A signal that arrives together with a stop still gets its round, so that a brief host leaves no chore
            // behind.
            let goes_on = match tasks.with_grace(self.round(&cluster)).await {
                Some(Ok(Round::Worked)) if !tasks.is_stopping() => true,
                Some(Ok(Round::Worked | Round::Idle)) | None => {
                    let signal_or_poll = tokio::time::timeout(self.environment.poll_period(), signal.changed());
                    tasks.until_stopping(signal_or_poll).await.is_some()
                }
                Some(Err(error)) => {
                    tracing::debug!("chores wait: {error}");
                    tasks.until_stopping(tokio::time::sleep(RETRY_DELAY)).await.is_some()
                }
            };
            if !goes_on {
                return;
            }
        }
    }

    async fn round(&self, cluster: &Cluster) -> Result<Round, Error> {
        let reader = self.storage.reader();
        let chores = if cluster.holds(Duty::Chores) { reader.chores(CHORES_PER_ROUND).await? } else { Vec::new() };
        if chores.is_empty() {
            return Ok(Round::Idle);
        }
        let mut to_cancel = Vec::new();
        let mut to_follow_up = BTreeSet::new();
        for chore in &chores {
            match chore.kind {
                ChoreKind::Cancel => to_cancel.push(chore.run),
                ChoreKind::FollowUp => {
                    to_follow_up.insert(chore.run);
                }
            }
        }
        let mut rows = Vec::new();
        for run in to_follow_up {
            rows.extend(reader.run(run).await?);
        }
        try_join(try_join_all(to_cancel.into_iter().map(|run| self.cancel_child(run))), self.follow_up(&rows)).await?;
        self.storage
            .commit(chores.iter().map(|&Chore { id, run, .. }| Write::FinishChore { run, id }).collect())
            .await?;
        Ok(Round::Worked)
    }

    async fn cancel_child(&self, run: RunKey) -> Result<(), Error> {
        let _lock = self.storage.write_lock(run).await;
        while let Some(row) = self.storage.reader().run(run).await?
            && let Some(changes) = control::cancel_child(&row, self.environment.now())
            && self.commands.amend(&row, changes).await? == Amended::Conflict
        {}
        Ok(())
    }

    /// Gives the outcomes of those runs that have ended to their parents, and advances the queues of the runs' keys.
    pub async fn follow_up(&self, rows: &[RunRow]) -> Result<(), Error> {
        let mut by_parent = BTreeMap::<_, Vec<_>>::new();
        let mut keys = BTreeSet::new();
        for row in rows {
            if let Some(wanted) = &row.header.concurrency {
                keys.insert((&row.header.namespace, &wanted.key));
            }
            if let Some(parent) = row.header.parent.as_ref().filter(|_| row.status.has_ended()) {
                by_parent.entry(parent.key).or_default().push(row);
            }
        }
        let told = try_join_all(by_parent.into_iter().map(|(parent, children)| self.tell_parent(parent, children)));
        let advanced = try_join_all(keys.into_iter().map(|(namespace, key)| self.advance_queue(namespace, key)));
        try_join(told, advanced).await.map(drop)
    }
}
