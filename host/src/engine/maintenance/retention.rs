//! Retention: deletes ended runs and the old parts of continued runs, a little at a time, and gives the space back.

use std::sync::Arc;
use std::time::Duration;

use super::Maintenance;
use super::deletion::Deletion;
use crate::engine::cluster::Duty;
use crate::engine::storage::PIECE_BYTES;
use crate::engine::tasks::Tasks;
use crate::journal::entry::{Entry, EntryKind};
use crate::journal::segment::Record;
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::relay::RelayRow;
use crate::model::rows::{RunHeader, RunRow};
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::{Group, Reclaim};

/// Together with [`PIECE_BYTES`] this bounds one commit, and so how long retention holds other writes up.
const BATCH_RUNS: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

enum Expiry {
    /// The run is small, so the caller deletes it together with others.
    ToDelete { size: usize },
    /// The run has been deleted or trimmed.
    Freed,
    /// A relay, a chore, a retry or the run's parent still needs it.
    Kept,
}

impl Maintenance {
    /// Expires whatever is older than `period`, whenever this host holds the duty, until the host stops.
    pub async fn run_retention(self: Arc<Self>, period: Duration, tasks: Arc<Tasks>) {
        let poll_period = self.environment.poll_period();
        let pause = (period / 10).clamp(poll_period, LONGEST_PAUSE.max(poll_period));
        let round = || async {
            if let Err(error) = self.sweep(period).await {
                tracing::warn!("retention waits: {error}");
            }
            tokio::time::sleep(pause).await;
        };
        while tasks.until_stopping(round()).await.is_some() {}
    }

    /// Keys follow the time of creation, so the sweep can stop at the first page that ends with a young run.
    async fn sweep(&self, period: Duration) -> Result<(), Error> {
        let period_ms = period.as_millis().try_into().unwrap_or(u64::MAX);
        let cutoff = Timestamp::from_millis(self.environment.now().millis().saturating_sub(period_ms));
        let relays = self.relays.relays().await?;
        let mut after = Some(0);
        let mut has_freed = false;
        while let Some(from) = after.filter(|_| self.cluster.holds(Duty::Retention)) {
            let rows = self.storage.reader().all_runs(from, BATCH_RUNS).await?;
            // A run from the future was created while the clock was wrong, so older runs may follow it.
            let may_precede_old_runs =
                |row: &&RunRow| row.header.created_at <= cutoff || row.header.created_at > self.environment.now();
            after = rows.get(BATCH_RUNS - 1).filter(may_precede_old_runs).map(|last| last.key);
            let mut deletes = Vec::new();
            let mut bytes = 0;
            for row in rows {
                let has_expired = row.status.has_ended() && row.updated_at <= cutoff;
                let has_old_parts = row.replay_from > row.kept_from;
                if !has_expired && !has_old_parts {
                    continue;
                }
                match self.expire(&row, has_expired, cutoff, &relays).await {
                    Ok(Expiry::ToDelete { size }) => {
                        has_freed = true;
                        bytes += size;
                        deletes.push(row.delete_if_unchanged(self.environment.now()));
                    }
                    Ok(Expiry::Freed) => has_freed = true,
                    Ok(Expiry::Kept) => {}
                    Err(Error { code: Code::Damaged, message, .. }) => {
                        let RunHeader { namespace, id, .. } = &row.header;
                        tracing::warn!(namespace, run = id, "retention passes over a run: {message}");
                    }
                    Err(error) => return Err(error),
                }
                if bytes >= PIECE_BYTES {
                    self.commit_or_skip(std::mem::take(&mut deletes)).await?;
                    bytes = 0;
                }
            }
            self.commit_or_skip(deletes).await?;
            tokio::task::yield_now().await;
        }
        while has_freed && self.upkeep.reclaim().await? == Reclaim::More {}
        Ok(())
    }

    /// Deletes a run that has expired, or trims its old parts.
    async fn expire(
        &self,
        row: &RunRow,
        has_expired: bool,
        cutoff: Timestamp,
        relays: &[RelayRow],
    ) -> Result<Expiry, Error> {
        let undelivered = self.first_undelivered(row, relays).await?;
        if has_expired && undelivered.is_none() && !self.is_needed_by_parent(row).await? {
            match self.begin_deletion(row).await? {
                Deletion::Small { size } => return Ok(Expiry::ToDelete { size }),
                Deletion::InPieces(_) => return Ok(Expiry::Freed),
                Deletion::KeptFor(_) => {}
                // The run's chores may need room in a full store, which deleting other runs makes.
                Deletion::ChoresWait(_) => return Ok(Expiry::Kept),
            }
        }
        if row.replay_from > row.kept_from {
            self.trim(row, row.replay_from.min(undelivered.unwrap_or(Seq::MAX)), cutoff).await?;
            return Ok(Expiry::Freed);
        }
        Ok(Expiry::Kept)
    }

    /// A group that meets a conflict is left for the next sweep.
    async fn commit_or_skip(&self, group: Group) -> Result<(), Error> {
        if !group.is_empty() {
            self.storage.commit(group).await?;
        }
        Ok(())
    }

    /// Returns the run's first entry that some relay has still to deal with.
    async fn first_undelivered(&self, row: &RunRow, relays: &[RelayRow]) -> Result<Option<Seq>, Error> {
        let mut cursors = Vec::new();
        for relay in relays {
            let backlog = self.relays.backlog(&relay.name, row.key - 1, 1).await?;
            cursors.extend(backlog.into_iter().filter(|&(run, _)| run == row.key).map(|(_, cursor)| cursor));
            // The backlog is read first, because an entry moves from there to the retries.
            let retries = self.relays.retries(&relay.name, (row.key, 0), 1).await?;
            cursors.extend(retries.into_iter().filter(|&(run, _)| run == row.key).map(|(_, seq)| seq - 1));
        }
        Ok(cursors.into_iter().min().map(|cursor| cursor + 1))
    }

    /// A parent needs its child until the parent has ended, or has received the outcome and then continued as new.
    async fn is_needed_by_parent(&self, row: &RunRow) -> Result<bool, Error> {
        let reader = self.storage.reader();
        let Some(parent) = &row.header.parent else { return Ok(false) };
        let Some(parent) = reader.run(parent.key).await?.filter(|parent| !parent.status.has_ended()) else {
            return Ok(false);
        };
        let known = reader.child(parent.key, row.header.first_id()).await?;
        Ok(known.is_some_and(|known| known.ended.is_none_or(|(seq, _)| seq >= parent.replay_from)))
    }

    /// Expires the segments that end before the entry `before` and no later than `cutoff`, one batch in each commit.
    async fn trim(&self, row: &RunRow, before: Seq, cutoff: Timestamp) -> Result<(), Error> {
        let mut kept_from = row.kept_from;
        loop {
            let page = self.storage.page(row.key, kept_from - 1, PIECE_BYTES).await?;
            // A damaged page is left as evidence, and must not keep other runs from expiring.
            let Ok(records) = page.records() else { return Ok(()) };
            let old = records.iter().take_while(|record| record.seq < before && record.at <= cutoff).count() as u64;
            let mut ends = page.ends();
            ends.retain(|&end| end < kept_from + old);
            let Some(end) = self.storage.end_of_piece(row.key, &ends).await? else { return Ok(()) };
            let returned = records.iter().filter(|record| record.seq <= end).filter_map(returned_child).collect();
            kept_from = end + 1;
            let at = self.environment.now();
            self.commit_or_skip(vec![Write::Trim { run: row.key, kept_from, returned, at }]).await?;
        }
    }
}

/// If this entry gave a child's outcome to the handler, returns the child's id and the entry's number.
fn returned_child(record: &Record) -> Option<(String, Seq)> {
    // Checking the kind first saves decoding every other entry.
    if record.kind != Some(EntryKind::ChildReturned) {
        return None;
    }
    let Entry::ChildReturned(settled) = record.decode().ok()??.stamped.entry else { return None };
    Some((settled.run?, record.seq))
}
