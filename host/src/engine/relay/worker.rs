//! Delivers one relay's backlog. Each round gives every run a small portion, so that no run holds another up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::{Notify, watch};

use super::Dependencies;
use super::outage::Refusals;
use super::portion::{PORTION_ENTRIES, Portion, seq_of};
use super::sender::{Sender, Sent};
use crate::engine::cluster::Duty;
use crate::engine::signals::Signal;
use crate::engine::types::{Destination, Relay, RelayState};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::relay::{Advance, RelayRow};
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::time::Timestamp;

const RUNS_PER_ROUND: usize = 256;
const RUNS_AT_ONCE: usize = 16;
const LEAST_PAUSE_FOR_FILES: Duration = Duration::from_millis(50);
/// A number that is past every entry of a run, and that the stores can still compare.
const PAST_EVERY_ENTRY: Seq = i64::MAX as Seq;

pub struct RelayWorker {
    relay: Relay,
    sender: Sender,
    redelivery: Notify,
    deps: Arc<Dependencies>,
}

/// What the worker remembers between rounds. A pass is the rounds that go through all runs once.
#[derive(Default)]
struct Rounds {
    /// The last run of the previous round, or 0 at the start of a pass.
    after: RunKey,
    /// Whether this pass has recorded anything. If not, another would only meet the same obstacles.
    has_advanced: bool,
    /// False once the store is known to have no retries, which spares a query in each round.
    may_have_retries: bool,
    /// The store's redelivery mark. It is `None` until this host has taken up the duty.
    mark: Option<u64>,
    /// When the mark was read.
    marked_at: Option<Instant>,
}

impl RelayWorker {
    pub fn new(relay: Relay, deps: Arc<Dependencies>) -> Result<Self, String> {
        relay.check()?;
        Ok(Self { sender: Sender::new(&relay, deps.clone())?, relay, redelivery: Notify::new(), deps })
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
        self.sender.state()
    }

    pub fn note_redelivery(&self) {
        self.redelivery.notify_one();
    }

    /// Delivers until the host stops. After a stop it carries on until the backlog is empty, or it would have to wait.
    pub async fn run(&self) {
        let Dependencies { tasks, signals, .. } = &*self.deps;
        let mut signal =
            signals.listen(if self.relay.takes_only_messages() { Signal::Messages } else { Signal::Changes });
        let mut rounds = Rounds::default();
        let mut was_stopping = false;
        loop {
            if rounds.after == 0 {
                // These come before the pass reads the backlog, so that no commit goes unnoticed, and the last pass sees
                // everything that was committed before the stop.
                was_stopping = tasks.is_stopping();
                signal.mark_unchanged();
                rounds.has_advanced = false;
                self.sender.end_pass();
            }
            if let Err(error) = self.round(&mut rounds).await {
                self.sender.report_store_error(None, error.message);
                rounds.after = 0;
                rounds.has_advanced = false;
            }
            let must_wait = self.must_wait();
            if must_wait || (rounds.after == 0 && !rounds.has_advanced) {
                if was_stopping || (must_wait && tasks.is_stopping()) {
                    return;
                }
                tasks.until_stopping(self.wait(&mut rounds, &mut signal, must_wait)).await;
                // The delivery that caused the pause is still to be made.
                rounds.has_advanced |= must_wait;
            }
        }
    }

    /// Waits until there may be something to do. Even a long pause is cut into polls, to notice a redelivery.
    async fn wait(&self, rounds: &mut Rounds, signal: &mut watch::Receiver<()>, is_paused: bool) {
        let environment = &self.deps.environment;
        let alarm = if is_paused { Some(self.sender.health.lock().breaker.not_before()) } else { self.next_probe() };
        let alarm = alarm.filter(|&alarm| is_paused || alarm > environment.now());
        tokio::select! {
            () = self.redelivery.notified() => rounds.marked_at = None,
            () = environment.clock().sleep_until(alarm.unwrap_or_default()), if alarm.is_some() => {}
            _ = signal.changed(), if !is_paused => {}
            () = tokio::time::sleep(environment.poll_period()) => {}
        }
    }

    async fn round(&self, rounds: &mut Rounds) -> Result<(), Error> {
        if !self.deps.cluster.holds(self.duty()) {
            *rounds = Rounds::default();
            return Ok(());
        }
        self.follow_store(rounds).await?;
        if self.must_wait() {
            return Ok(());
        }
        rounds.has_advanced |= self.probe().await?;
        // A probe that failed must not use up the turn of a run.
        if self.must_wait() {
            return Ok(());
        }
        let began = Instant::now();
        let runs = self.next_runs(rounds).await?;
        rounds.after = runs.last_key_value().map_or(0, |(&run, _)| run);
        let is_last_page = (1..RUNS_PER_ROUND).contains(&runs.len());
        let may_have_retries = rounds.may_have_retries;
        let visits = futures::stream::iter(runs).map(|(run, cursor)| self.visit(run, cursor, may_have_retries));
        for visit in visits.buffer_unordered(RUNS_AT_ONCE).collect::<Vec<_>>().await {
            rounds.has_advanced |= visit.has_advanced;
            rounds.may_have_retries |= visit.has_held;
        }
        // A run's file is rewritten whole, so a long run that keeps changing could otherwise take all the time.
        if self.writes_files() && is_last_page {
            self.deps.tasks.until_stopping(tokio::time::sleep(began.elapsed().max(LEAST_PAUSE_FOR_FILES))).await;
        }
        Ok(())
    }

    /// Starts afresh from what the store has, when this host takes up the duty and when anyone asks for a redelivery.
    async fn follow_store(&self, rounds: &mut Rounds) -> Result<(), Error> {
        let Dependencies { store, environment, .. } = &*self.deps;
        if rounds.marked_at.is_some_and(|at| at.elapsed() < environment.poll_period()) {
            return Ok(());
        }
        let mark = Some(store.redelivery_mark(self.name()).await?);
        if mark != rounds.mark {
            let doubtful = store.doubtful(self.name()).await?;
            let has_retries = !store.retries(self.name(), (0, 0), 1).await?.is_empty();
            // The store does not say why an entry is to be retried, so a new holder must suspect an outage.
            let may_be_outage = has_retries && (rounds.mark.is_none() || self.next_probe().is_some());
            self.sender.start_afresh(doubtful, may_be_outage);
            rounds.may_have_retries = has_retries;
            rounds.has_advanced = true;
            rounds.mark = mark;
        }
        rounds.marked_at = Some(Instant::now());
        Ok(())
    }

    /// Returns the runs for one round, each with its cursor unless it has only retries. A relay whose destination is
    /// failing tries one run at a time.
    async fn next_runs(&self, rounds: &mut Rounds) -> Result<BTreeMap<RunKey, Option<Seq>>, Error> {
        let store = &self.deps.store;
        let limit = if self.sender.health.lock().breaker.has_failures() { 1 } else { RUNS_PER_ROUND };
        let mut runs = BTreeMap::new();
        let mut last = RunKey::MAX;
        if rounds.may_have_retries && self.next_probe().is_none() {
            let retries = store.retries(self.name(), (rounds.after, PAST_EVERY_ENTRY), limit).await?;
            rounds.may_have_retries = rounds.after > 0 || !retries.is_empty();
            // A full page may have left later runs out, and the next round must not skip those.
            last = retries.get(limit - 1).map_or(last, |&(run, _)| run);
            runs.extend(retries.into_iter().map(|(run, _)| (run, None)));
        }
        let backlog = store.backlog(self.name(), rounds.after, limit).await?;
        runs.extend(backlog.into_iter().map(|(run, cursor)| (run, Some(cursor))));
        Ok(runs.into_iter().take_while(|&(run, _)| run <= last).take(limit).collect())
    }

    fn writes_files(&self) -> bool {
        matches!(self.relay.destination, Destination::Files { .. })
    }

    fn must_wait(&self) -> bool {
        self.deps.environment.now() < self.sender.health.lock().breaker.not_before()
    }

    fn may_send(&self) -> bool {
        !self.must_wait() && self.deps.cluster.holds(self.duty())
    }

    /// Returns when the next probe is due, or `None` if there is no outage.
    fn next_probe(&self) -> Option<Timestamp> {
        self.sender.health.lock().refusals.outage().map(|outage| outage.probes.not_before())
    }

    fn is_long_outage(&self) -> bool {
        self.sender.health.lock().refusals.outage().is_some_and(|outage| outage.probes.is_open())
    }

    /// During an outage, sends a held entry again if that is due. Returns whether an entry was dealt with.
    async fn probe(&self) -> Result<bool, Error> {
        let Dependencies { store, environment, .. } = &*self.deps;
        let probed = self.sender.health.lock().refusals.outage().and_then(|outage| {
            let (run, seq) = outage.probed;
            let after = (run, if outage.probes.is_open() { seq } else { PAST_EVERY_ENTRY });
            (outage.probes.not_before() <= environment.now()).then_some(after)
        });
        let Some(after) = probed else { return Ok(false) };
        let mut next = store.retries(self.name(), after, 1).await?.pop();
        if next.is_none() {
            next = store.retries(self.name(), (0, 0), 1).await?.pop();
        }
        let Some((run, seq)) = next else {
            self.sender.health.lock().refusals = Refusals::default();
            self.sender.tell_other_hosts();
            return Ok(true);
        };
        let sent = self.probe_with(run, seq).await.unwrap_or_else(|error| {
            self.report_error_of(run, None, &error);
            Sent::Failed
        });
        let mut health = self.sender.health.lock();
        // Counting from the end of the breaker's pause leaves the backlog a turn between two probes.
        let from = health.breaker.not_before().max(environment.now());
        if let Some(outage) = health.refusals.outage().filter(|_| sent != Sent::Done) {
            outage.probed = (run, seq);
            outage.probes.fail(from);
        }
        drop(health);
        self.sender.tell_other_hosts();
        Ok(sent == Sent::Done)
    }

    /// The run's first held entry goes ahead of the one whose turn it is, so that the order holds if the outage is over.
    async fn probe_with(&self, run: RunKey, seq: Seq) -> Result<Sent, Error> {
        let row = self.deps.storage.reader().run(run).await?;
        let first = self.retries_of(run).await?.first().copied().unwrap_or(seq);
        let sent = self.retry(run, row.as_ref(), first).await?;
        if sent == Sent::Held && first != seq { self.retry(run, row.as_ref(), seq).await } else { Ok(sent) }
    }

    /// Delivers a portion of one run. An error is the run's alone, so it leaves the breaker as it is.
    async fn visit(&self, run: RunKey, cursor: Option<Seq>, may_have_retries: bool) -> Visit {
        let mut visit = Visit::default();
        let row = match self.deps.storage.reader().run(run).await {
            Ok(row) => row,
            Err(error) => {
                self.report_error_of(run, None, &error.into());
                return visit;
            }
        };
        let delivered = async {
            let retries = if may_have_retries { self.retries_of(run).await? } else { Vec::new() };
            for &seq in &retries {
                // In an outage's first seconds only the probes send held entries.
                let is_for_probes = self.next_probe().is_some() && !self.is_long_outage();
                if is_for_probes || !self.may_send() {
                    return Ok(());
                }
                match self.retry(run, row.as_ref(), seq).await? {
                    Sent::Done => visit.has_advanced = true,
                    Sent::Held => visit.has_held = true,
                    Sent::Failed => return Ok(()),
                }
                if visit.has_held {
                    break;
                }
            }
            match cursor.filter(|_| visit.has_held || retries.len() < PORTION_ENTRIES) {
                Some(cursor) => self.deliver_portion(run, row.as_ref(), cursor, &mut visit).await,
                None => Ok(()),
            }
        };
        if let Err(error) = delivered.await {
            self.report_error_of(run, row.as_ref(), &error);
        }
        visit
    }

    async fn retries_of(&self, run: RunKey) -> Result<Vec<Seq>, Error> {
        let retries = self.deps.store.retries(self.name(), (run, 0), PORTION_ENTRIES).await?;
        Ok(retries.into_iter().filter(|&(of, _)| of == run).map(|(_, seq)| seq).collect())
    }

    /// `row` is `None` if the run has been deleted.
    async fn retry(&self, run: RunKey, row: Option<&RunRow>, seq: Seq) -> Result<Sent, Error> {
        if let Some(row) = row
            && let Some(item) = Portion::single(seq, &self.deps.storage, &self.relay, row).await?
        {
            return self.sender.send(row, &item, Advance::Retried(seq)).await;
        }
        self.sender.skip(run, Advance::Retried(seq)).await.map(|()| Sent::Done)
    }

    async fn deliver_portion(
        &self,
        run: RunKey,
        row: Option<&RunRow>,
        cursor: Seq,
        visit: &mut Visit,
    ) -> Result<(), Error> {
        let Some(row) = row else {
            // The run has been deleted, so any move takes it out of the backlog.
            self.sender.skip(run, Advance::To { seq: cursor, status: Status::Completed }).await?;
            visit.has_advanced = true;
            return Ok(());
        };
        let Portion { items, end } = Portion::after(cursor, &self.deps.storage, &self.relay, row).await?;
        if items.is_empty() {
            self.sender.skip(run, Advance::To { seq: end, status: row.status }).await?;
            visit.has_advanced = true;
        }
        for (index, item) in items.iter().enumerate() {
            // An entry may overtake its run's held entries only once the probes have shown that those stay refused.
            if !self.may_send() || (visit.has_held && !self.is_long_outage()) {
                break;
            }
            let next = items.get(index + 1).map_or(end, |next| seq_of(next) - 1);
            let seq = if self.writes_files() && item.is_ok() { row.last_seq } else { next };
            let sent = self.sender.send(row, item, Advance::To { seq, status: row.status }).await?;
            visit.has_advanced |= sent != Sent::Failed;
            visit.has_held |= sent == Sent::Held;
            if sent == Sent::Failed || seq == row.last_seq {
                break;
            }
        }
        Ok(())
    }

    fn report_error_of(&self, run: RunKey, row: Option<&RunRow>, error: &Error) {
        // Without its row, a run has no name but its key.
        let key = if row.is_none() { format!("the run with the key {run}: ") } else { String::new() };
        self.sender.report_store_error(row, format!("{key}{}", error.message));
    }
}

/// What came of one run's turn.
#[derive(Default)]
struct Visit {
    has_advanced: bool,
    /// Whether the run has an entry that was refused in the present outage.
    has_held: bool,
}
