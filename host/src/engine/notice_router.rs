//! Passes each notice from another host to the part that it concerns, and polls for what a lost notice would have said.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::catalog::Catalog;
use crate::engine::cluster::{Cluster, Notice};
use crate::engine::cron::Cron;
use crate::engine::execution::Executor;
use crate::engine::signals::{Signal, Signals};
use crate::engine::storage::Storage;

pub struct NoticeRouter {
    pub cluster: Arc<Cluster>,
    pub signals: Arc<Signals>,
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub executor: Arc<Executor>,
    pub cron: Arc<Cron>,
}

impl NoticeRouter {
    pub async fn listen(self: Arc<Self>) {
        loop {
            for notice in self.cluster.receive().await {
                self.handle(notice);
            }
        }
    }

    fn handle(&self, notice: Notice) {
        match notice {
            Notice::Wrote(run, end) => self.signals.journal_grew(run, end),
            Notice::Amended(run) => {
                self.executor.mark_changed(run);
                self.storage.stop_giving_way(run);
            }
            Notice::Ended(run) => self.executor.evict(run),
            Notice::Settled(run) => self.signals.settled(run, None),
            Notice::Contended(run, millis) => self.storage.give_way(run, Duration::from_millis(millis)),
            Notice::Hold(run) => self.executor.obey_hold(run),
            Notice::Due(time) => self.executor.expect_due(time),
            Notice::Answered(run, event) => self.signals.answered(run, event),
            Notice::Changes => self.signals.raise(Signal::Changes),
            Notice::Messages => self.signals.raise(Signal::Messages),
            Notice::Chores => self.signals.raise(Signal::Chores),
            Notice::Throttles => self.signals.raise(Signal::Throttles),
            Notice::Tasks(queue) => self.signals.raise_for_queue(queue),
            Notice::Schedules => self.cron.note_changed(),
            Notice::Tokens => self.catalog.tokens.note_created(),
        }
    }

    /// Looks for what no other loop polls for: outsiders' writes to the runs that execute here, and the first API
    /// token.
    pub async fn poll(self: Arc<Self>, period: Duration) {
        let mut executing_before = BTreeSet::new();
        loop {
            tokio::time::sleep(period).await;
            let executing = self.executor.mark_executing_changed();
            // An owner may ignore that mark while a body runs, but a forced cancel must stop the body's requests.
            for &run in executing.intersection(&executing_before) {
                if self.storage.reader().run(run).await.is_ok_and(|row| row.is_some_and(|row| row.status.has_ended())) {
                    self.executor.evict(run);
                }
            }
            executing_before = executing;
            self.catalog.tokens.poll().await;
        }
    }
}
