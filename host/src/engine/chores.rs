//! Does what one run's write left to be done to others. Doing a chore twice does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;

use super::Engine;
use super::committer::RETRY_DELAY;
use super::peers::CHORES;
use crate::model::failure::Failure;

use crate::journal::entry::Stamped;
use crate::journal::{control, family};
use crate::model::error::Error;
use crate::model::limits::MIB;
use crate::model::rows::{Chore, ChoreKind, RunKey, RunRow, Status};
use crate::model::writes::{Changes, Write};

const ROUND: usize = 512;
/// How much of its children's outcomes a parent gets in one write.
const OUTCOME_BYTES: usize = 4 * MIB;

impl Engine {
    pub(super) async fn do_chores(self: Arc<Self>) {
        let mut news = self.sight.chores.subscribe();
        loop {
            news.mark_unchanged();
            let rest = match self.with_last_chance(self.round_of_chores()).await {
                Some(Ok(true)) if !self.stop.is_cancelled() => continue,
                Some(Err(error)) => {
                    tracing::debug!("chores wait: {error}");
                    self.stop.run_until_cancelled(tokio::time::sleep(RETRY_DELAY)).await
                }
                _ => self.stop.run_until_cancelled(tokio::time::timeout(self.poll, news.changed())).await.map(drop),
            };
            if rest.is_none() {
                return;
            }
        }
    }

    /// Gives false if there were none.
    async fn round_of_chores(self: &Arc<Self>) -> Result<bool, Error> {
        let chores = if self.holds(CHORES) { self.store.chores(ROUND).await? } else { Vec::new() };
        let (cancels, others): (Vec<&Chore>, _) = chores.iter().partition(|chore| chore.kind == ChoreKind::Cancel);
        let mut rows = Vec::new();
        for run in BTreeSet::from_iter(others.iter().map(|chore| chore.run)) {
            rows.extend(self.store.run(run).await?);
        }
        futures::future::try_join(
            try_join_all(cancels.iter().map(|chore| self.cancel_child(chore.run))),
            self.follow_up(rows),
        )
        .await?;
        let strike = |&Chore { id, run, .. }| Write::FinishChore { run, id };
        if !chores.is_empty() {
            self.committer.commit(chores.iter().map(strike).collect()).await?;
        }
        Ok(!chores.is_empty())
    }

    async fn cancel_child(self: &Arc<Self>, run: RunKey) -> Result<(), Error> {
        let _turn = self.take_turn(run).await;
        while let Some(row) = self.store.run(run).await?
            && let Some(changes) = control::cancel_child(&row, self.clock.now())
            && !self.amend(&row, changes).await?
        {}
        Ok(())
    }

    /// Tells the parents of those that have ended, and moves the queues of their keys on.
    pub(super) async fn follow_up(self: &Arc<Self>, rows: Vec<RunRow>) -> Result<(), Error> {
        let (mut by_parent, mut keys) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for row in &rows {
            keys.extend(row.header.concurrency.iter().map(|wanted| (&row.header.namespace, &wanted.key)));
            if let Some(parent) = row.header.parent.as_ref().filter(|_| row.status.has_ended()) {
                by_parent.entry(parent.key).or_default().push(row);
            }
        }
        let told = try_join_all(by_parent.into_iter().map(|(parent, children)| self.tell_parent(parent, children)));
        let admitted = try_join_all(keys.into_iter().map(|(namespace, key)| self.move_queue(namespace, key)));
        futures::future::try_join(told, admitted).await.map(drop)
    }

    async fn tell_parent(self: &Arc<Self>, parent: RunKey, mut children: Vec<&RunRow>) -> Result<(), Error> {
        children.sort_by_key(|child| child.updated_at);
        let _turn = self.take_turn(parent).await;
        while let Some(row) = self.store.run(parent).await?.filter(|row| !row.status.has_ended()) {
            let (mut changes, mut usage, now) = (Changes::default(), row.usage.clone(), self.clock.now());
            let mut is_whole = true;
            for &child in &children {
                let known = self.store.child(parent, &child.header.id).await?;
                if known.is_none_or(|known| known.key != child.key || known.ended.is_some()) {
                    continue;
                } else if changes.bytes() > OUTCOME_BYTES {
                    is_whole = false;
                    break;
                }
                let entry = match self.output(child).await? {
                    Ok(output) => family::outcome(child, output, &mut usage),
                    Err(unreadable) => {
                        let child = RunRow {
                            status: Status::Failed,
                            error: Some(Failure::damaged(unreadable)),
                            ..child.clone()
                        };
                        family::outcome(&child, None, &mut usage)
                    }
                };
                changes.push(&Stamped { at: now.max(row.updated_at), entry });
                if changes.state.is_none() && !self.store.waits(parent, Some(&child.header.id), 1).await?.is_empty() {
                    changes.wake(&row, now);
                }
            }
            if changes.entries() == 0 || (self.amend(&row, changes).await? && is_whole) {
                break;
            }
        }
        Ok(())
    }

    async fn move_queue(self: &Arc<Self>, namespace: &str, key: &str) -> Result<(), Error> {
        // Each run that it admits leaves a chore as it ends. To go on instead would hold all other chores up.
        let mut admitted = 0;
        while let (held, Some(first)) = self.store.key_use(namespace, key).await? {
            let _turn = self.take_turn(first).await;
            let Some(row) = self.store.run(first).await?.filter(|row| row.is_queued() && !row.status.has_ended())
            else {
                continue;
            };
            let Some(slot) = row
                .header
                .concurrency
                .as_ref()
                .filter(|wanted| admitted < wanted.limit)
                .and_then(|wanted| family::free_slot(wanted, &held))
            else {
                break;
            };
            admitted += u32::from(
                self.amend(&row, family::admit(row.status, slot, self.clock.now().max(row.updated_at))).await?,
            );
        }
        Ok(())
    }
}
