//! Answers a guest's calls: asks the run's state machine, and does the I/O that it needs.

mod calls;
mod delay;
mod errands;
mod parking;

use std::sync::Arc;

use parking_lot::Mutex;

use super::Engine;
use super::committer::RETRY_DELAY;
use super::outbox::{Lost, Outbox};
use super::reader::PAGE_BYTES;
use super::residents::Seat;
use super::sight::{News, Witness};
use crate::journal::control;
use crate::journal::entry::{Entry, Stamped};
use crate::journal::machine::{Continuation, Ending, Interruption, LostAttempts, Machine, MailRead, Next, Proposal};
use crate::journal::replay_start::ReplayStart;
use crate::model::Seq;
use crate::model::facts::Facts;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{EventRow, RunKey, RunRow};
use crate::model::time::Timestamp;
use crate::model::work::Cue;
use crate::model::writes::Changes;
use crate::sandbox::Halted;

/// Why an instance is no longer wanted.
pub enum Halt {
    /// It was evicted or superseded, or the host is stopping. The store has all that matters.
    Leave,
    Block(Failure),
}

impl From<Lost> for Halt {
    fn from(_: Lost) -> Self {
        Self::Leave
    }
}

/// A run that this host has claimed.
#[derive(Clone)]
pub struct Owner {
    pub engine: Arc<Engine>,
    pub run: RunKey,
    pub seat: Arc<Seat>,
    pub outbox: Arc<Outbox>,
}

/// One instance's pass over a run, from the top of its handler.
pub struct Session {
    owner: Owner,
    witness: Arc<Witness>,
    beginning: ReplayStart,
    version: u32,
    machine: Mutex<Machine>,
    seen: Mutex<Seen>,
    delay: Mutex<delay::Delay>,
    /// The events of the parcel that woke the run, which the store may not have yet.
    handed: Mutex<Vec<(EventRow, Json)>>,
    /// `Ok` if the run goes on in a fresh instance.
    halt: Mutex<Result<(), Halt>>,
}

/// How much of the stored run the machine knows.
#[derive(Clone, Copy, Default)]
struct Seen {
    revision: u64,
    /// Of every event and outcome up to here, the machine has been told.
    events_to: Seq,
    replayed_to: Seq,
    replay_ends: Seq,
    /// The last wave whose start is known to be on disk.
    synced_wave: u64,
    /// A refresh was begun, and dropped before it was over.
    is_stale: bool,
    /// The run is known to have been this host's after its lease had lapsed so often.
    lapses: u64,
}

/// A sender's turn at the run's mailbox, held so that a flood of events cannot starve the owner.
type Turn = Option<super::mailbox::Turn>;

impl Session {
    /// `stored` is `None` for a new run, which has nothing to replay.
    pub fn new(
        owner: Owner,
        witness: Arc<Witness>,
        beginning: ReplayStart,
        version: u32,
        stored: Option<&RunRow>,
    ) -> Self {
        let repeats = owner.engine.rehearsal.as_ref().is_some_and(|rehearsal| rehearsal.forgives_crashes);
        let mut machine = Machine::new(&beginning, if repeats { LostAttempts::Repeat } else { LostAttempts::Count });
        machine.set_controls(
            stored.map_or_else(
                || Facts { budget: beginning.budget.clone(), ..Facts::default() },
                |run| run.facts.clone(),
            ),
        );

        if stored.is_none_or(|run| run.unread_events == 0) {
            machine.assume_no_mail();
        }
        let seen = stored.map_or_else(Seen::default, |run| {
            machine.advance(run.updated_at);
            machine.learn_usage(&run.usage);
            Seen {
                revision: run.revision,
                events_to: run.last_seq,
                replayed_to: beginning.seq,
                replay_ends: run.last_seq,
                ..Seen::default()
            }
        });
        if seen.replayed_to >= seen.replay_ends {
            machine.supply_page(Vec::new(), true);
        }
        Self {
            owner,
            witness,
            beginning,
            version,
            machine: Mutex::new(machine),
            seen: Mutex::new(seen),
            delay: Mutex::default(),
            handed: Mutex::default(),
            halt: Mutex::new(Err(Halt::Leave)),
        }
    }

    /// Uses the machine, and passes on the entries that it wrote.
    pub fn with<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine.lock();
        machine.advance(self.owner.engine.clock.now());
        let value = act(&mut machine);
        let entries = machine.drain();
        if !entries.as_slice().is_empty() {
            self.owner.outbox.add_entries(entries.as_slice());
            entries.for_each(|entry| self.witness.note(&entry));
        }
        value
    }

    pub fn take_halt(&self) -> Result<(), Halt> {
        std::mem::replace(&mut self.halt.lock(), Err(Halt::Leave))
    }

    fn halted(&self, halt: impl Into<Halt>) -> Halted {
        *self.halt.lock() = Err(halt.into());
        Halted
    }

    async fn progress(&self) -> Result<Result<Cue, Failure>, Halt> {
        let (Owner { engine, seat, outbox, .. }, mut turn) = (&self.owner, None);
        loop {
            if engine.stop.is_cancelled() && !self.with(|machine| machine.in_wave()) {
                return Err(Halt::Leave);
            }
            outbox.room().await?;
            self.clear_suspicion().await?;
            if seat.take_poke() || self.is_stale() {
                self.refresh().await?;
            }
            match self.with(Machine::next) {
                Next::Cue(progress) => return Ok(Ok(progress)),
                Next::Refuse(failure) => return Ok(Err(failure)),
                Next::Block(failure) => return Err(Halt::Block(failure)),
                Next::NeedPage => self.read_page().await?,
                Next::NeedMail(read) => self.read_mail(read).await?,
                Next::Propose(proposal) => {
                    if let Some(entry) = self.write_result(proposal, &mut turn).await?
                        && let Some(delivery) = self.with(|machine| machine.deliver(entry))
                    {
                        return Ok(Ok(Cue::Finished(delivery)));
                    }
                }
                Next::Pause(changes) => self.pause(*changes, &mut turn).await?,
                Next::Perform(tasks) => {
                    // An errand may take another run's turn, whose owner may want this one's.
                    turn = None;
                    Box::pin(self.perform(tasks)).await?;
                }
                Next::Idle(until) => self.park(until, &mut turn).await?,
            }
        }
    }

    /// A commit shows that the run was this host's then. Only a lease that has not lapsed since shows that it still is.
    async fn sync_and_own(&self) -> Result<(), Halt> {
        let Owner { engine, run, outbox, .. } = &self.owner;
        outbox.sync().await?;
        while let Some(peers) = &engine.peers {
            match peers.lease() {
                crate::store::Lease::Held { lapses } if lapses == self.seen.lock().lapses => break,
                crate::store::Lease::Held { lapses }
                    if engine
                        .patiently(|| engine.store.run(*run))
                        .await?
                        .is_some_and(|row| row.generation == outbox.generation()) =>
                {
                    self.seen.lock().lapses = lapses;
                }
                crate::store::Lease::Held { .. } => {
                    engine.residents.dismiss(*run);
                    return Err(Halt::Leave);
                }
                crate::store::Lease::Uncertain => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
        Ok(())
    }

    async fn clear_suspicion(&self) -> Result<(), Halt> {
        let Owner { seat, outbox, .. } = &self.owner;
        if seat.suspicion.lock().is_some() && self.machine.lock().has_advanced() {
            let mut cleared = Changes::default();
            cleared.count_deaths(0);
            outbox.add(cleared);
            // Or the next suspect could kill the host first, and this run be blamed.
            outbox.sync().await?;
            *seat.suspicion.lock() = None;
        }
        Ok(())
    }

    /// Returns once events have interrupted the wave.
    pub async fn interruption(&self) -> Result<(), Halt> {
        loop {
            match self.with(Machine::interrupt_wave) {
                Interruption::Interrupted => return Ok(()),
                Interruption::NotYet if self.is_stale() || self.owner.seat.rest().await => drop(self.refresh().await?),
                Interruption::NotYet => return Err(Halt::Leave),
                Interruption::NeedMail(read) => self.read_mail(read).await?,
            }
        }
    }

    /// Continuing as new is a boundary too, or a handler that did nothing else could not be stopped. Gives the
    /// closing entry if that ends the run.
    pub async fn follow_orders(&self) -> Result<Option<Stamped>, Halt> {
        let mut turn = None;
        if self.owner.seat.take_poke() {
            self.refresh().await?;
        }
        while let Some(changes) = self.with(|machine| machine.pause()) {
            self.pause(changes, &mut turn).await?;
        }
        drop(turn);
        if !self.with(|machine| machine.is_cancelled_with_nothing_begun()) {
            return Ok(None);
        }
        self.close(&Err(control::cancelled(None))).await.map(Some)
    }

    /// Returns only if an outside write came first.
    async fn pause(&self, changes: Changes, turn: &mut Turn) -> Result<(), Halt> {
        if self.commit_checked(changes, turn).await? { Err(Halt::Leave) } else { Ok(()) }
    }

    /// Ends the run as its handler returned, and gives the closing entry once it is on disk.
    pub async fn close(&self, returned: &Result<String, Failure>) -> Result<Stamped, Halt> {
        let mut turn = None;
        loop {
            match self.with(|machine| machine.end(returned)) {
                Ending::NeedPage => self.read_page().await?,
                Ending::Block(failure) => return Err(Halt::Block(failure)),
                Ending::Close(entry) if self.commit_checked(Changes::of(&entry), &mut turn).await? => return Ok(entry),
                Ending::Close(_) => {}
            }
        }
    }

    async fn start_over(&self, sequel: Continuation) -> Result<(), Halt> {
        let (Owner { engine, outbox, .. }, header) = (&self.owner, &self.witness.header);
        let number = (!sequel.latest_version).then_some(self.version);
        let version = engine.patiently(|| engine.version(&header.namespace, &header.handler, number)).await?.version;
        let seed = engine.draw(("sequel", &header.id, self.beginning.seed));
        loop {
            match self.with(|machine| machine.continue_as_new(&sequel, &self.beginning, version, seed)) {
                Ending::NeedPage => self.read_page().await?,
                Ending::Block(failure) => return Err(Halt::Block(failure)),
                Ending::Close(entry) => {
                    outbox.add_entries([&entry]);
                    return Ok(());
                }
            }
        }
    }

    async fn read_page(&self) -> Result<(), Halt> {
        let (Owner { engine, run, .. }, seen) = (&self.owner, *self.seen.lock());
        if seen.replayed_to > self.beginning.seq {
            tokio::task::yield_now().await;
        }
        let page = engine.patiently(|| engine.page(*run, seen.replayed_to, PAGE_BYTES)).await?;
        let entries = page.for_replay().map_err(damaged)?;
        self.seen.lock().replayed_to = page.last_seq();
        self.with(|machine| machine.supply_page(entries, page.last_seq() >= seen.replay_ends));
        Ok(())
    }

    async fn read_mail(&self, MailRead { event_type, after, limit }: MailRead) -> Result<(), Halt> {
        let Owner { engine, run, .. } = &self.owner;
        let mut events = engine.patiently(|| engine.store.unread_events(*run, &event_type, after, limit)).await?;
        let complete = events.len() < limit;
        if complete {
            let (read_to, handed) = (events.last().map_or(after, |event| event.seq), self.handed.lock());
            let handed = handed.iter().map(|(event, _)| event);
            events.extend(handed.filter(|event| event.seq > read_to && event.event_type == event_type).cloned());
        }
        self.with(|machine| machine.supply_mail(&event_type, events, complete));
        Ok(())
    }

    /// Gives `None` if the result must be decided again.
    async fn write_result(&self, proposal: Proposal, turn: &mut Turn) -> Result<Option<Stamped>, Halt> {
        let Owner { engine, run, outbox, .. } = &self.owner;
        let needs_check = proposal.needs_check;
        let entry = match proposal.outcome_at {
            Some(seq) => {
                let (seqs, pick) =
                    ([seq], |entry| if let Entry::ChildEnded(child) = entry { Some(child) } else { None });
                proposal.into_outcome(
                    engine.patiently(|| engine.entries(*run, &seqs, pick)).await?.map_err(damaged)?.remove(0),
                )
            }
            None => {
                let payloads = self.payloads(&proposal.events).await?;
                proposal.into_entry(payloads)
            }
        };
        if needs_check {
            return Ok(self.commit_checked(Changes::of(&entry), turn).await?.then_some(entry));
        }
        outbox.add_entries([&entry]);
        Ok(Some(entry))
    }

    async fn payloads(&self, events: &[EventRow]) -> Result<Vec<Json>, Halt> {
        let Owner { engine, run, .. } = &self.owner;
        let (mut at_hand, mut stored) = (Vec::new(), Vec::new());
        for event in events {
            let handed = self.handed.lock();
            let found = handed.binary_search_by_key(&event.seq, |(handed, _)| handed.seq);
            at_hand.push(found.map(|index| handed[index].1.clone()).map_err(|_| stored.push(event.clone())).ok());
        }
        let mut read = engine.patiently(|| engine.received(*run, &stored)).await?.map_err(damaged)?.into_iter();
        Ok(at_hand.into_iter().filter_map(|payload| payload.or_else(|| Some(read.next()?.payload))).collect())
    }

    /// Commits unless an outside write came between. In that case it takes that write in.
    async fn commit_checked(&self, changes: Changes, turn: &mut Turn) -> Result<bool, Halt> {
        let Owner { engine, run, outbox, .. } = &self.owner;
        let revision = self.seen.lock().revision;
        if let Some(revision) = outbox.commit_if(revision, changes).await? {
            self.seen.lock().revision = revision;
            *turn = None;
            return Ok(true);
        }
        outbox.sync().await?;
        if turn.is_none() {
            *turn = Some(engine.take_turn(*run).await);
        } else {
            engine.sight.tell(&News::Contended(*run));
        }
        self.refresh().await?;
        Ok(false)
    }

    /// Takes in what others have written.
    async fn refresh(&self) -> Result<RunRow, Halt> {
        let (Owner { engine, run, outbox, .. }, seen) = (&self.owner, *self.seen.lock());
        self.seen.lock().is_stale = true;
        // The store must have the run, the events that the machine has, and for a budget all of the run's own usage.
        if outbox.is_new() || !self.handed.lock().is_empty() || self.with(|machine| machine.has_budget()) {
            outbox.sync().await?;
            self.handed.lock().clear();
        }
        let row = engine.patiently(|| engine.store.run(*run)).await?.ok_or(Halt::Leave)?;
        if row.revision != seen.revision {
            let types = engine.patiently(|| engine.store.event_types(*run, seen.events_to)).await?;
            self.with(|machine| types.iter().for_each(|event_type| machine.notice_mail(event_type)));
            if self.with(|machine| machine.awaits_a_child()) {
                let children = engine.patiently(|| engine.store.ended_children(*run, seen.events_to)).await?;
                self.with(|machine| children.iter().for_each(|child| machine.notice_child(child)));
            }
        }
        self.with(|machine| {
            machine.advance(row.updated_at);
            machine.set_controls(row.facts.clone());
            machine.learn_usage(&row.usage);
        });
        *self.seen.lock() = Seen { revision: row.revision, events_to: row.last_seq, is_stale: false, ..seen };
        Ok(row)
    }

    fn is_stale(&self) -> bool {
        self.seen.lock().is_stale
    }

    fn time(&self) -> Timestamp {
        self.with(|machine| machine.advance(Timestamp::default()))
    }
}

pub fn damaged(error: impl std::fmt::Display) -> Halt {
    Halt::Block(Failure::damaged(error))
}
