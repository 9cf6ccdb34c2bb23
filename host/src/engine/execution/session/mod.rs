//! A session serves one instance. It passes the guest's calls to the run's state machine, and does the I/O that the
//! machine asks for.

mod actions;
mod blobs;
mod calls;
mod children;
mod chunks;
mod ending;
mod gate;
mod parking;
mod reads;
mod sending;
mod stand_ins;
mod store_time;
mod throttles;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::chunks::HostPace;
use self::chunks::RunPace;
use self::stand_ins::StandIns;
use self::watch::BriefWaits;
use super::Dependencies;
use super::driver::Start;
use super::owner::{Halt, Owner};
use super::residents::Woken;
use crate::engine::storage::{Checked, WriteLock};
use crate::engine::telemetry::RunTelemetry;
use crate::journal::entry::{CallAnswered, Stamped};
use crate::journal::machine::{Interruption, Machine, Next, Proposal};
use crate::journal::replay_start::ReplayStart;
use crate::model::Seq;
use crate::model::facts::Facts;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{EventRow, RunHeader};
use crate::model::time::Timestamp;
use crate::model::work::Work;
use crate::model::writes::Changes;
use crate::sandbox::Halted;

/// One instance's pass over a run, from the top of the handler.
pub struct Session {
    owner: Owner,
    header: Arc<RunHeader>,
    replay_start: ReplayStart,
    telemetry: Arc<RunTelemetry>,
    machine: Mutex<Machine>,
    seen: Mutex<Seen>,
    brief_waits: BriefWaits,
    /// It is `None` unless a test may replace bodies.
    stand_ins: Option<StandIns>,
    pace: Mutex<RunPace>,
    /// Whether the run was unsaved when the session began.
    may_be_unsaved: bool,
    /// The events that a sender handed to this instance, with their payloads. The store may not have them yet.
    handed: Mutex<Vec<(EventRow, Json)>>,
    /// Likewise for the answers of workers, by their entries.
    handed_answers: Mutex<BTreeMap<Seq, CallAnswered>>,
    /// Why the instance was halted. `Ok` means that the run goes on in a fresh instance.
    halt: Mutex<Result<(), Halt>>,
}

/// How much the session knows of the stored run.
#[derive(Clone, Copy, Default)]
struct Seen {
    revision: u64,
    /// The machine has been told of every event, answer and child's outcome up to this entry.
    events_to: Seq,
    replayed_to: Seq,
    replay_ends: Seq,
    /// A refresh was dropped before it had finished, and must be done again.
    is_stale: bool,
    /// How often the host's lease had lapsed when the session last confirmed that it owns the run.
    lapses: u64,
}

impl Session {
    pub fn new(owner: Owner, telemetry: Arc<RunTelemetry>, Start { header, replay_start, stored }: &Start) -> Self {
        let mut machine = Machine::new(replay_start, owner.deps().environment.lost_attempts());
        let mut seen = Seen::default();
        if let Some(row) = stored {
            machine.set_controls(row.facts.clone());
            machine.advance(row.updated_at);
            machine.learn_usage(&row.usage);
            machine.learn_labels(&row.header.labels);
            machine.learn_streamed(row.facts.streamed.clone().unwrap_or_default());
            seen.revision = row.revision;
            seen.events_to = row.last_seq;
            seen.replayed_to = replay_start.seq;
            seen.replay_ends = row.last_seq;
        } else {
            machine.set_controls(Facts { budget: replay_start.budget.clone(), ..Facts::default() });
        }
        if stored.as_ref().is_none_or(|row| row.unread_events == 0) {
            machine.assume_no_mail();
        }
        if seen.replayed_to >= seen.replay_ends {
            machine.supply_page(Vec::new(), true);
        }
        Self {
            may_be_unsaved: owner.outbox.unsaved_until().is_some(),
            pace: Mutex::default(),
            stand_ins: owner.deps().environment.has_stand_ins().then(StandIns::default),
            owner,
            header: header.clone(),
            replay_start: replay_start.clone(),
            telemetry,
            machine: Mutex::new(machine),
            seen: Mutex::new(seen),
            brief_waits: BriefWaits::default(),
            handed: Mutex::default(),
            handed_answers: Mutex::default(),
            halt: Mutex::new(Err(Halt::Release)),
        }
    }

    /// Tells the machine the time, calls `act`, and moves the entries and chunks that the machine wrote into the outbox.
    pub fn with_machine<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine.lock();
        machine.advance(self.deps().environment.now());
        machine.set_unsaved(self.unsaved_until().is_some());
        let value = act(&mut machine);
        let news = machine.take_stream_news();
        let entries = machine.drain();
        if !entries.as_slice().is_empty() {
            self.owner.outbox.add_entries(entries.as_slice());
            for entry in entries {
                self.telemetry.record(&entry);
            }
        }
        if let Some(news) = news {
            self.store_chunks(news);
        }
        value
    }

    /// See [`Outbox::unsaved_until`](crate::engine::storage::Outbox::unsaved_until). No outsider can write to such a run.
    fn unsaved_until(&self) -> Option<Timestamp> {
        if self.may_be_unsaved { self.owner.outbox.unsaved_until() } else { None }
    }

    pub fn take_halt(&self) -> Result<(), Halt> {
        std::mem::replace(&mut self.halt.lock(), Err(Halt::Release))
    }

    /// Keeps the reason for the driver, and returns the error that ends the guest's call.
    fn halt(&self, reason: impl Into<Halt>) -> Halted {
        *self.halt.lock() = Err(reason.into());
        Halted
    }

    fn deps(&self) -> &Dependencies {
        self.owner.deps()
    }

    /// The time as the machine has it, which is never before one of the run's entries.
    fn time(&self) -> Timestamp {
        self.with_machine(|machine| machine.advance(Timestamp::default()))
    }

    /// Answers the guest's `next` or `next-turn`: does whatever the machine needs until `ask` has something for the guest.
    ///
    /// This future is allocated at each of the guest's calls, so the larger futures of its rarer paths are boxed.
    async fn next_for_guest(&self, ask: fn(&mut Machine) -> Next) -> Result<Result<Work, Failure>, Halt> {
        let Owner { executor, resident, outbox, .. } = &self.owner;
        let mut lock = None;
        loop {
            let held_until = if executor.is_executing() {
                *resident.held_until.lock()
            } else if self.machine.lock().has_open_attempts() {
                Some(executor.end_of_hold())
            } else {
                return Err(Halt::Release);
            };
            outbox.backpressure().await?;
            self.clear_suspicion().await?;
            if resident.take_changed() || self.is_stale() {
                Box::pin(self.refresh()).await?;
            }
            let next = self.with_machine(|machine| {
                machine.hold_back(held_until);
                self.refund_store_time(machine);
                machine.stop_overdue();
                ask(machine)
            });
            match next {
                Next::Work(work) => return Ok(Ok(work)),
                Next::Refuse(failure) => return Ok(Err(failure)),
                Next::Block(failure) => return Err(Halt::Block(failure)),
                Next::AskAgain => {}
                Next::NeedPage => self.read_page().await?,
                Next::NeedMail(read) => self.read_mail(read).await?,
                Next::NeedCallAnswers(after) => Box::pin(self.read_answers(after)).await?,
                Next::NeedCallAnswer(seq) => Box::pin(self.read_answer(seq)).await?,
                Next::NeedReplies(after) => Box::pin(self.read_replies(after)).await?,
                Next::NeedTickets => Box::pin(self.read_tickets()).await?,
                Next::StartThrottled(start) => {
                    if let Some(work) = Box::pin(self.start_throttled(start)).await? {
                        return Ok(Ok(work));
                    }
                }
                Next::NeedResult(read) => Box::pin(self.read_back(read)).await?,
                Next::Propose(proposal) => {
                    if let Some(entry) = Box::pin(self.write_result(proposal, &mut lock)).await?
                        && let Some(delivery) = self.with_machine(|machine| machine.deliver(entry))
                    {
                        return Ok(Ok(Work::Finished(delivery)));
                    }
                }
                Next::Pause(changes) => Box::pin(self.pause(*changes, &mut lock)).await?,
                Next::Perform(actions) => {
                    // An action may ask for another run's write lock, and that run's owner may be waiting for this
                    // one's.
                    lock = None;
                    Box::pin(self.perform(actions)).await?;
                }
                Next::Idle(until) => Box::pin(self.park(until, &mut lock)).await?,
            }
        }
    }

    /// A crash-loop suspect is cleared as soon as it gets further than it had got before.
    async fn clear_suspicion(&self) -> Result<(), Halt> {
        if self.owner.is_suspect() && self.machine.lock().has_advanced() {
            Box::pin(self.owner.clear_suspicion()).await?;
        }
        Ok(())
    }

    /// Returns once events interrupt the bodies that keep the guest from asking for work.
    pub async fn interruption(&self) -> Result<(), Halt> {
        loop {
            match self.with_machine(Machine::interruption) {
                Interruption::Due => return Ok(()),
                Interruption::NeedMail(read) => self.read_mail(read).await?,
                Interruption::NotYet => {
                    if !self.is_stale() && self.owner.resident.idle().await == Woken::Evicted {
                        return Err(Halt::Release);
                    }
                    self.refresh().await?;
                }
            }
        }
    }

    /// Returns when the guest should ask for a turn.
    async fn news_for_guest(&self) {
        let (time, now) = (self.machine.lock().news_at(), self.deps().environment.now());
        if self.is_stale() || time.is_some_and(|time| time <= now) {
            return;
        }
        let changed = self.owner.resident.changed();
        let Some(time) = time else { return changed.await };
        tokio::select! {
            biased;
            () = changed => {}
            () = self.deps().environment.clock().sleep_until(time) => {}
        }
    }

    /// Writes the result of a wait, take, sleep, await or ask. It returns `None` if the machine must decide again.
    async fn write_result(&self, proposal: Proposal, lock: &mut Option<WriteLock>) -> Result<Option<Stamped>, Halt> {
        let needs_check = proposal.needs_check && self.unsaved_until().is_none();
        let entry = self.read_result(proposal).await?;
        if !needs_check {
            self.owner.outbox.add_entries([&entry]);
        } else if self.commit_checked(Changes::of(&entry), lock).await? == Checked::Conflict {
            return Ok(None);
        }
        Ok(Some(entry))
    }

    /// Commits `changes` unless an outsider has written to the run since the session last looked.
    ///
    /// After a conflict it tells the machine what the outsider wrote, and leaves the run's write lock in `lock`. The
    /// caller keeps that lock while it decides again, so that a flood of events cannot starve the owner. It also waits
    /// for the lock while an outsider is losing races, so that a busy owner cannot starve that outsider.
    async fn commit_checked(&self, changes: Changes, lock: &mut Option<WriteLock>) -> Result<Checked, Halt> {
        let Owner { run, outbox, .. } = &self.owner;
        let storage = &self.deps().storage;
        let is_retry = lock.is_some();
        if !is_retry && storage.has_losing_writer(*run) {
            *lock = Some(storage.write_lock(*run).await);
        }
        let revision = self.seen.lock().revision;
        if outbox.commit_if(revision, changes).await? == Checked::Committed {
            self.seen.lock().revision = outbox.revision();
            *lock = None;
            return Ok(Checked::Committed);
        }
        outbox.sync().await?;
        match lock {
            None => *lock = Some(storage.write_lock(*run).await),
            // The lock has kept this host's writers out, so the outsider is on another host.
            Some(lock) if is_retry => lock.lost_race(),
            Some(_) => {}
        }
        self.refresh().await?;
        Ok(Checked::Conflict)
    }
}
