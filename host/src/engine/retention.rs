//! Deletes ended runs and the old parts of continued ones, a little at a time, and gives the space back.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::peers::RETENTION;
use crate::journal::entry::{Entry, Settled};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::limits::MIB;
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::Group;

/// These bound one commit, and so how long retention holds other writes up.
const BATCH_RUNS: usize = 128;
const BATCH_BYTES: usize = MIB;
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);

impl Engine {
    pub(super) async fn retain(self: Arc<Self>, period: Duration) {
        let rest = (period / 10).clamp(self.poll, LONGEST_REST.max(self.poll));
        let round = || async {
            self.sweep(period).await.unwrap_or_else(|error| tracing::warn!("retention waits: {error}"));
            tokio::time::sleep(rest).await;
        };
        while self.stop.run_until_cancelled(round()).await.is_some() {}
    }

    /// Keys follow the time of creation, so the runs that are old enough come first.
    async fn sweep(self: &Arc<Self>, period: Duration) -> Result<(), Error> {
        let now = self.clock.now();
        let cutoff =
            Timestamp::from_millis(now.millis().saturating_sub(period.as_millis().try_into().unwrap_or(u64::MAX)));
        let (relays, mut after, mut has_freed) = (self.store.relays().await?, Some(0), false);
        while let Some(from) = after.filter(|_| self.holds(RETENTION)) {
            let rows = self.store.all_runs(from, BATCH_RUNS).await?;
            // One from the future was made while the clock was wrong.
            let is_old = |row: &&RunRow| row.header.created_at <= cutoff || row.header.created_at > self.clock.now();
            after = rows.get(BATCH_RUNS - 1).filter(is_old).map(|last| last.key);
            let (mut doomed, mut bytes) = (Vec::new(), 0);
            for row in rows {
                let has_expired = row.status.has_ended() && row.updated_at <= cutoff;
                if !has_expired && row.replay_from <= row.kept_from {
                    continue;
                }
                let mut undelivered = Seq::MAX;
                for relay in &relays {
                    let backlog = self.store.backlog(&relay.name, row.key - 1, 1).await?;
                    let cursors = backlog.into_iter().filter(|&(run, _)| run == row.key);
                    undelivered = cursors.fold(undelivered, |first, (_, cursor)| first.min(cursor + 1));
                }
                if has_expired && undelivered == Seq::MAX && !self.is_needed_by_parent(&row).await? {
                    bytes += self.trim(&row, row.last_seq, Timestamp::MAX).await?;
                    doomed.push(row.delete_if_unchanged());
                    self.follow_up(vec![row]).await?;
                    has_freed = true;
                } else if row.replay_from > row.kept_from {
                    self.trim(&row, row.replay_from.min(undelivered), cutoff).await?;
                    has_freed = true;
                }
                if bytes >= BATCH_BYTES {
                    self.remove(std::mem::take(&mut doomed)).await?;
                    bytes = 0;
                }
            }
            self.remove(doomed).await?;
            tokio::task::yield_now().await;
        }
        while has_freed && self.store.reclaim().await? == crate::store::Reclaim::More {}
        Ok(())
    }

    /// A group that meets a conflict is left for the next sweep.
    async fn remove(&self, group: Group) -> Result<(), Error> {
        if !group.is_empty() {
            self.committer.commit(group).await?;
        }
        Ok(())
    }

    /// Until its parent has ended, or has had its outcome and continued as new.
    async fn is_needed_by_parent(&self, row: &RunRow) -> Result<bool, Error> {
        let Some(parent) = &row.header.parent else { return Ok(false) };
        let Some(parent) = self.store.run(parent.key).await?.filter(|parent| !parent.status.has_ended()) else {
            return Ok(false);
        };
        let known = self.store.child(parent.key, &row.header.id).await?;
        Ok(known.is_some_and(|known| known.ended.is_none_or(|(seq, _)| seq >= parent.replay_from)))
    }

    /// Lets the segments expire that end before the entry `before` and by the time `cutoff`. It leaves an ended
    /// run's last batch, which goes with the run, and gives its size.
    async fn trim(&self, row: &RunRow, before: Seq, cutoff: Timestamp) -> Result<usize, Error> {
        let mut kept_from = row.kept_from;
        loop {
            let page = self.page(row.key, kept_from - 1, BATCH_BYTES).await?;
            let bytes = page.segments.iter().map(|segment| segment.bytes.len()).sum();
            let is_last_batch = row.status.has_ended() && before == row.last_seq && page.last_seq() >= before;
            // A damaged journal is evidence, and must not keep other runs from expiring.
            let Some(records) = (!is_last_batch).then(|| page.records().ok()).flatten() else { return Ok(bytes) };
            let old = records.iter().take_while(|record| record.seq < before && record.at <= cutoff).count() as u64;
            let mut ends = page.segments.iter().map(|segment| segment.last_seq);
            let Some(end) = ends.rfind(|&end| end < kept_from + old) else { return Ok(bytes) };
            let awaits = records.iter().filter(|record| record.seq <= end && record.kind_name == "child.returned");
            let returned = awaits.filter_map(|record| match record.decode().ok()??.stamped.entry {
                Entry::ChildReturned(Settled { run, .. }) => Some((run?, record.seq)),
                _ => None,
            });
            kept_from = end + 1;
            self.remove(vec![Write::Trim { run: row.key, kept_from, returned: returned.collect() }]).await?;
        }
    }
}
