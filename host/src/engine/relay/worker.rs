//! Delivers one relay's backlog. Each round gives every run a small portion, so that no run holds another up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;

use super::Dependencies;
use super::breaker::Breaker;
use super::delivery::DeliveryError;
use super::files::Files;
use super::slack::Slack;
use super::webhook::Webhook;
use crate::engine::cluster::Duty;
use crate::engine::queries::entry_for_callers;
use crate::engine::signals::Signal;
use crate::engine::storage::missing;
use crate::engine::telemetry::ThrottledLog;
use crate::engine::types::{Destination, Entry, Relay, RelayState};
use crate::journal::segment::{self, Unreadable};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::relay::{Cursor, RelayRow, SetAside};
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::writes::Write;
use crate::store::StoreError;

const RUNS_PER_ROUND: usize = 256;
const RUNS_AT_ONCE: usize = 16;
/// These limits bound what one run gets of a round.
const PORTION_BYTES: usize = 64 * KIB;
const PORTION_ENTRIES: usize = 32;
const LEAST_PAUSE_FOR_FILES: Duration = Duration::from_millis(50);

enum Transport {
    Webhook(Webhook),
    Slack(Slack),
    Files(Files),
}

/// A run's next entries to deliver.
struct Portion {
    entries: Result<Vec<Entry>, Unreadable>,
    /// Where the cursor goes once those entries are dealt with.
    end: Seq,
}

pub struct RelayWorker {
    relay: Relay,
    transport: Transport,
    breaker: Mutex<Breaker>,
    errors: Mutex<ThrottledLog>,
    deps: Arc<Dependencies>,
}

impl RelayWorker {
    pub fn new(relay: Relay, deps: Arc<Dependencies>) -> Result<Self, String> {
        relay.check()?;
        let transport = match &relay.destination {
            Destination::Webhook { url, secret } => Transport::Webhook(Webhook::new(url, secret)?),
            Destination::Slack { url, token } => Transport::Slack(Slack::new(url, token)?),
            Destination::Files { dir } => Transport::Files(Files::new(dir)?),
        };
        Ok(Self { relay, transport, breaker: Mutex::default(), errors: Mutex::default(), deps })
    }

    pub fn name(&self) -> &str {
        &self.relay.name
    }

    pub fn duty(&self) -> Duty<'_> {
        Duty::Relay(self.name())
    }

    pub fn row(&self) -> RelayRow {
        RelayRow { name: self.name().into(), every_change: !self.relay.takes_only_messages() }
    }

    /// Returns the relay's state and its last error.
    pub fn state(&self) -> (RelayState, Option<String>) {
        let breaker = self.breaker.lock();
        (breaker.state(), breaker.error.clone())
    }

    /// Delivers until the host stops. After a stop it carries on until the backlog is empty, or it would have to wait.
    pub async fn run(&self) {
        let Dependencies { environment, tasks, signals, .. } = &*self.deps;
        let mut signal =
            signals.listen(if self.relay.takes_only_messages() { Signal::Messages } else { Signal::Changes });
        let mut after = 0;
        loop {
            let not_before = self.breaker.lock().not_before;
            // This is read before the backlog is, so that the last round sees everything that was committed before the
            // stop.
            let was_stopping = tasks.is_stopping();
            if self.must_wait() && tasks.until_stopping(environment.clock().sleep_until(not_before)).await.is_none() {
                return;
            }
            signal.mark_unchanged();
            let began = Instant::now();
            let runs = self.read_backlog(after).await;
            if after == 0 && runs.is_empty() {
                if was_stopping {
                    return;
                }
                tasks.until_stopping(tokio::time::timeout(environment.poll_period(), signal.changed())).await;
            }
            after = runs.last().map_or(0, |&(run, _)| run);
            let is_last_page = (1..RUNS_PER_ROUND).contains(&runs.len());
            let deliveries = futures::stream::iter(runs).for_each_concurrent(RUNS_AT_ONCE, async |(run, cursor)| {
                if let Err(error) = self.deliver_portion(run, cursor).await {
                    self.record(&Err(error.into()));
                }
            });
            deliveries.await;
            // A run's file is rewritten whole, so a long run that keeps changing could otherwise take all the time.
            if matches!(self.transport, Transport::Files(_)) && is_last_page {
                tasks.until_stopping(tokio::time::sleep(began.elapsed().max(LEAST_PAUSE_FOR_FILES))).await;
            }
        }
    }

    /// Returns the runs for one round, each with its cursor. A relay that is failing tries one run at a time.
    async fn read_backlog(&self, after: RunKey) -> Vec<(RunKey, Seq)> {
        if !self.deps.cluster.holds(self.duty()) {
            return Vec::new();
        }
        let limit = if self.state().0 == RelayState::Healthy { RUNS_PER_ROUND } else { 1 };
        self.deps.store.backlog(self.name(), after, limit).await.unwrap_or_else(|error| {
            self.record(&Err(Error::from(error).into()));
            Vec::new()
        })
    }

    fn must_wait(&self) -> bool {
        self.deps.environment.now() < self.breaker.lock().not_before
    }

    /// Passes the outcome of a delivery on to the breaker, the other hosts and the log.
    fn record(&self, outcome: &Result<(), DeliveryError>) {
        let now = self.deps.environment.now();
        self.breaker.lock().record(outcome, now);
        self.deps.cluster.describe(self.duty(), || Json::of(&self.state()).as_str().into());
        if let Err(DeliveryError::Failed(error) | DeliveryError::Refused(error)) = outcome {
            self.errors.lock().log(&format!("the relay {:?} could not deliver", self.name()), error, now);
        }
    }

    async fn deliver_portion(&self, run: RunKey, cursor: Seq) -> Result<(), Error> {
        let Dependencies { environment, cluster, storage, .. } = &*self.deps;
        let Some(row) = storage.reader().run(run).await? else {
            // The run has been deleted, so any move takes it out of the backlog.
            return self.move_cursor(run, Status::Completed, cursor, None).await;
        };
        let move_to = async |to, refusal: Option<(Seq, String)>| {
            let set_aside = refusal.map(|(seq, error)| SetAside {
                namespace: row.header.namespace.clone(),
                run: row.header.id.clone(),
                seq,
                at: environment.now(),
                error,
            });
            self.move_cursor(run, row.status, to, set_aside).await
        };
        let Portion { entries, end } = self.read_portion(&row, cursor).await?;
        let entries = match entries {
            Ok(entries) if entries.is_empty() => return move_to(end, None).await,
            Ok(entries) => entries,
            Err(unreadable) => return move_to(end, Some((unreadable.seq, unreadable.to_string()))).await,
        };
        for (index, entry) in entries.iter().enumerate() {
            if self.must_wait() || !cluster.holds(self.duty()) {
                break;
            }
            let mut to = entries.get(index + 1).map_or(end, |next| next.seq - 1);
            let outcome = match &self.transport {
                Transport::Webhook(webhook) => webhook.deliver(&**environment, &row.header, entry).await,
                Transport::Slack(slack) => slack.deliver(&**environment, &row, entry).await,
                Transport::Files(files) => {
                    to = row.last_seq;
                    files.write(&self.deps, &row).await
                }
            };
            self.record(&outcome);
            match outcome {
                Ok(()) => move_to(to, None).await?,
                Err(DeliveryError::Refused(error)) => move_to(to, Some((entry.seq, error))).await?,
                Err(DeliveryError::Failed(_) | DeliveryError::Busy(_)) => break,
            }
            if to == row.last_seq {
                break;
            }
        }
        Ok(())
    }

    async fn read_portion(&self, row: &RunRow, mut cursor: Seq) -> Result<Portion, Error> {
        let takes_all = self.relay.takes_every_change();
        if takes_all {
            // A file describes the whole run, so delivering the last entry covers all the entries before it.
            cursor = row.last_seq - 1;
        }
        if cursor >= row.last_seq || !self.relay.takes_from(&row.header) {
            return Ok(Portion { entries: Ok(Vec::new()), end: row.last_seq });
        }
        let mut page = self.deps.storage.page(row.key, cursor, PORTION_BYTES).await?;
        // A damaged segment gets a portion to itself, so that the segments around it are still delivered.
        let sound = page.segments.iter().take_while(|one| segment::records(one.last_seq, &one.bytes).is_ok()).count();
        page.segments.truncate(sound.max(1));
        let page_end = if page.segments.is_empty() { row.last_seq } else { page.last_seq().min(row.last_seq) };
        let portion = page.records().and_then(|records| {
            let end = records.last().ok_or_else(|| missing(cursor + 1))?.seq.min(row.last_seq);
            let mut taken =
                records.iter().filter(|record| record.seq <= end && (takes_all || self.relay.takes(record)));
            let entries = taken.by_ref().take(PORTION_ENTRIES).map(entry_for_callers).collect::<Result<_, _>>()?;
            Ok(Portion { entries: Ok(entries), end: taken.next().map_or(end, |later| later.seq - 1) })
        });
        Ok(portion.unwrap_or_else(|unreadable| Portion { entries: Err(unreadable), end: page_end }))
    }

    /// Waits for the store if it is failing, because giving up would make the relay deliver the entry again.
    async fn move_cursor(
        &self,
        run: RunKey,
        status: Status,
        to: Seq,
        set_aside: Option<SetAside>,
    ) -> Result<(), Error> {
        let storage = &self.deps.storage;
        let write = Write::MoveCursor { run, cursor: Cursor { relay: self.name().into(), to, status, set_aside } };
        storage.retry(|| storage.commit(vec![write.clone()])).await.map_err(StoreError::from)?;
        Ok(())
    }
}
