//! Stands between a simulated host and its store, to record the entries and to crash the host after any of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::outside::Outside;
use super::worker::ScriptedWorker;
use crate::journal::entry::{Entry, Stamped};
use crate::journal::segment::records;
use crate::model::rows::{Due, RunKey, Status};
use crate::model::throttle::{TicketChange, TicketMove};
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::{self, CommitResult, Group, Interceptor, Store};

/// Records the entries that are committed, and crashes the host when there are `limit` of them.
pub struct CrashInjector {
    outside: Arc<dyn Outside>,
    worker: Arc<ScriptedWorker>,
    pub limit: Mutex<usize>,
    /// The entries of all runs, each with its run's id, in the order of their commits.
    pub entries: Mutex<Vec<(String, Stamped)>>,
    /// The id of the run that each request to a webhook handler has started, stored or not, by the request's number.
    pub webhook_runs: Mutex<BTreeMap<usize, String>>,
    ids: Mutex<BTreeMap<RunKey, String>>,
    pub crashed: Notify,
}

impl CrashInjector {
    pub fn new(outside: Arc<dyn Outside>, worker: Arc<ScriptedWorker>, limit: usize) -> Self {
        Self {
            outside,
            worker,
            limit: limit.into(),
            entries: Mutex::default(),
            webhook_runs: Mutex::default(),
            ids: Mutex::default(),
            crashed: Notify::new(),
        }
    }

    /// A webhook's run is stored together with all that it has done so far.
    fn stores_a_webhook_s_run(&self, write: &RunWrite) -> bool {
        let Expect::Absent(header) = &write.expect else { return false };
        self.webhook_runs.lock().values().any(|id| *id == header.id)
    }

    /// Creates each throttle when an attempt first names it, so that a test need not list them.
    async fn add_throttles(&self, store: &dyn Store, write: &RunWrite) -> store::Result<()> {
        for change in &write.changes.tickets {
            if let TicketChange::Join { throttling, at, .. } = change
                && !store.has_throttle("default", &throttling.throttle).await?
            {
                let limits = self.outside.limits_of(&throttling.throttle);
                store.put_throttle("default", &throttling.throttle, limits.unwrap_or_default(), *at).await?;
            }
        }
        Ok(())
    }
}

fn entries_of(write: &RunWrite) -> impl Iterator<Item = Stamped> {
    let records = write.changes.segments.iter().flat_map(|segment| records(segment.entries, &segment.bytes)).flatten();
    records.filter_map(|record| Some(record.decode().ok()??.stamped))
}

#[async_trait]
impl Interceptor for CrashInjector {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> store::Result<Vec<CommitResult>> {
        let mut results = Vec::new();
        for mut group in Arc::unwrap_or_clone(groups) {
            let entries_left = self.limit.lock().saturating_sub(self.entries.lock().len());
            // An owner could have committed after any of its entries, so its write may be cut short. Any other write
            // commits whole.
            if let Write::Run(first) = &group[0]
                && first.write_id.is_some()
                && first.changes.entries() > entries_left as u64
                && !self.stores_a_webhook_s_run(first)
            {
                let cut = cut(first, entries_left);
                if group.len() == 1 || cut.changes.children.is_empty() {
                    group = vec![Write::Run(cut)];
                }
            }
            results.extend(store.commit(Arc::new(vec![group.clone()])).await?);
            for write in
                group.iter().filter_map(Write::as_run).filter(|_| results.last() != Some(&CommitResult::Conflict))
            {
                self.add_throttles(store, write).await?;
                let mut ids = self.ids.lock();
                if let Expect::Absent(header) = &write.expect {
                    ids.insert(write.run, header.id.clone());
                }
                for stamped in entries_of(write) {
                    if let Entry::CallStarted(call) = &stamped.entry {
                        self.worker.note_start(write.run, call);
                    }
                    self.entries.lock().push((ids[&write.run].clone(), stamped));
                }
            }
            for write in group.iter().filter(|_| results.last() != Some(&CommitResult::Conflict)) {
                if let &Write::Ticket { ticket, change: TicketMove::Grant { .. }, .. } = write {
                    self.worker.note_grant(ticket);
                }
            }
            if self.entries.lock().len() >= *self.limit.lock() {
                self.crashed.notify_one();
                std::future::pending().await
            }
        }
        Ok(results)
    }
}

/// Returns a write with only the first `entries` of the owner's entries, which leaves the run owned.
fn cut(write: &RunWrite, entries: usize) -> RunWrite {
    let mut changes = Changes { claim: write.changes.claim, ..Changes::default() };
    for stamped in entries_of(write).take(entries) {
        changes.push(&stamped);
    }
    changes.chunks.extend(write.changes.chunks.iter().filter(|row| row.after < entries as u64).cloned());
    // No entry implies this fact, without which a reader does not look for chunks.
    changes.facts.extend(write.changes.facts.get_key_value("streamed").map(|(name, steps)| (*name, steps.clone())));
    RunWrite { changes: Changes { state: Some((Status::Running, Due::Owned)), ..changes }, ..write.clone() }
}
