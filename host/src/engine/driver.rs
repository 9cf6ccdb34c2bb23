//! The task that owns a run while it is in memory: claims it, runs instances, and records the end.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Engine;
use super::outbox::Outbox;
use super::residents::Seat;
use super::session::{Halt, Owner, Session, damaged};
use super::sight::{News, Witness};
pub use crate::journal::claim::{claim, is_due};
use crate::journal::entry::{Entry, RunStopped, Stamped, Stored};
use crate::journal::machine::Machine;
use crate::journal::replay_start::ReplayStart;
use crate::journal::{control, crash_loop};
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunHeader, RunKey, RunRow, Status};
use crate::model::version::HandlerId;
use crate::model::writes::Changes;
use crate::sandbox::{Exit, Launch};

/// How long a suspect waits before it asks again whether it may execute.
const SUSPECT_WAITS_MS: u64 = 250;

/// What an instance starts from.
pub struct Start {
    pub header: RunHeader,
    pub beginning: ReplayStart,
    /// `None` for a run that is being created.
    pub stored: Option<RunRow>,
}

/// Runs a new run at once. Its creation waits in the outbox, so a short run needs one commit.
pub fn begin(owner: Owner, start: Start) {
    owner.outbox.add(claim(start.header.created_at));
    spawn(owner.engine.clone(), owner.run, owner.seat.handler, async move { own(&owner, Ok(start)).await });
}

/// Claims a stored run, if it is due.
pub fn resume(engine: Arc<Engine>, run: RunKey, seat: Arc<Seat>) {
    spawn(engine.clone(), run, seat.handler, async move {
        let Ok(Some(row)) = engine.patiently(|| engine.store.run(run)).await else { return };
        if is_due(&row, engine.clock.now()) {
            let outbox = Outbox::for_stored_run(engine.committer.clone(), run, row.generation);
            let owner = Owner { engine, run, seat, outbox };
            let start = match take_up(&owner, &row).await {
                Ok(()) => load(&owner.engine, row).await,
                Err(halt) => Err(halt),
            };
            own(&owner, start).await;
        }
    });
}

async fn take_up(Owner { engine, seat, outbox, .. }: &Owner, row: &RunRow) -> Result<(), Halt> {
    let (now, deaths) = (engine.clock.now(), crash_loop::deaths(row));
    let mut changes = claim(now);
    if deaths > 0 {
        changes.count_deaths(deaths);
        let turn = (deaths >= crash_loop::ALONE_FROM).then(|| engine.probation.clone().try_lock_owned());
        let Ok(turn) = turn.transpose() else {
            let later = now.plus_millis(SUSPECT_WAITS_MS);
            (changes.claim, changes.state) = (false, Some((Status::Pending, Due::At(later))));
            outbox.commit_if(row.revision, changes).await?;
            engine.scheduler.expect(later);
            return Err(Halt::Leave);
        };
        *seat.suspicion.lock() = Some(turn);
    }
    outbox.add(changes);
    // A run that kills a host within its first moment must be found `running` by the next.
    if deaths > 0 || matches!(row.due, Due::At(time) if time < engine.opened_at) {
        outbox.sync().await?;
    }
    crash_loop::check(deaths).map_err(Halt::Block)
}

fn spawn(engine: Arc<Engine>, run: RunKey, handler: HandlerId, work: impl Future<Output = ()> + Send + 'static) {
    engine.clone().tasks.spawn(async move {
        work.await;
        if engine.residents.leave(run) {
            engine.wake(run, handler);
        }
        engine.scheduler.offer_room();
    });
}

async fn load(engine: &Engine, row: RunRow) -> Result<Start, Halt> {
    let beginning = engine.patiently(|| engine.beginning(row.key, row.replay_from)).await?.map_err(damaged)?;
    Ok(Start { header: row.header.clone(), beginning, stored: Some(row) })
}

async fn reload(owner: &Owner) -> Result<Start, Halt> {
    load(&owner.engine, read_back(owner).await?).await
}

/// The run's row, with all that its owner has written.
async fn read_back(Owner { engine, run, outbox, .. }: &Owner) -> Result<RunRow, Halt> {
    outbox.sync().await?;
    engine.patiently(|| engine.store.run(*run)).await?.ok_or(Halt::Leave)
}

async fn own(owner: &Owner, start: Result<Start, Halt>) {
    let engine = &owner.engine;
    let witness = start.as_ref().ok().map(|start| engine.witness(start.header.clone(), start.beginning.caller));
    let mut work = pin!(
        AssertUnwindSafe(async { drive(owner, start?, witness.as_ref().ok_or(Halt::Leave)?).await }).catch_unwind()
    );
    // Entries wait while the handler computes, and are written as soon as it stops for any reason.
    let driven = poll_fn(|context| {
        let poll = work.as_mut().poll(context);
        if poll.is_pending() {
            owner.outbox.flush();
        }
        poll
    });
    let panicked =
        |_| Err(Halt::Block(Failure::permanent(code::BUG, "the host failed while running this; see its log")));
    let last = match driven.await.unwrap_or_else(panicked) {
        Ok(closing) => Some(closing),
        Err(Halt::Leave) => {
            hand_back(owner).await;
            None
        }
        Err(Halt::Block(failure)) => Some(block(owner, failure, witness.is_some()).await),
    };
    if owner.outbox.sync().await.is_ok()
        && let Some(last) = last
    {
        witness.iter().for_each(|witness| witness.note(&last));
        let last = Stored { seq: owner.outbox.last_seq(), stamped: last };
        engine.tell_watchers(owner.run, owner.outbox.is_plain().then_some(last));
    }
}

/// An owner that leaves, as at a stop, leaves no run `running`. Nobody would take it up, or it would count as a death.
async fn hand_back(Owner { engine, outbox, .. }: &Owner) {
    if outbox.sync().await.is_ok() && outbox.is_owned() {
        let now = engine.clock.now();
        outbox.add(Changes::state(Status::Pending, Due::At(now), now));
        if outbox.sync().await.is_ok() {
            engine.scheduler.expect(now);
            engine.sight.tell(&News::Due(now));
        }
    }
}

/// Sets the run aside, whole, with the reason. One that is cleaning up still ends at its deadline,
/// if it can be loaded to do so.
async fn block(owner: &Owner, failure: Failure, is_loadable: bool) -> Stamped {
    let row = read_back(owner).await.ok();
    let entry = Entry::RunBlocked(RunStopped { error: Failure { retryable: false, ..failure } });
    let blocked = Stamped { at: owner.engine.clock.now(), entry };
    let mut changes = Changes::of(&blocked);
    if let Some(deadline) = row.and_then(|row| row.facts.cancel_by).filter(|_| is_loadable) {
        changes.state = Some((Status::Blocked, Due::At(deadline)));
    }
    owner.outbox.add(changes);
    blocked
}

/// Runs instances until the run ends, and gives its closing entry.
async fn drive(owner: &Owner, mut start: Start, witness: &Arc<Witness>) -> Result<Stamped, Halt> {
    let engine = &owner.engine;
    loop {
        let Start { header, beginning, stored } = start;
        if let Some(row) = &stored
            && let Some(closing) = control::expired(row, engine.clock.now())
        {
            if owner.outbox.commit_if(row.revision, Changes::of(&closing)).await?.is_some() {
                return Ok(closing);
            }
            start = reload(owner).await?;
            continue;
        }
        let (version, program) = engine.code_of(&header).await?;
        let session =
            Arc::new(Session::new(owner.clone(), witness.clone(), beginning.clone(), header.version, stored.as_ref()));
        let launch = Launch {
            session: session.clone(),
            version,
            namespace: header.namespace,
            id: header.id,
            parent: beginning.parent,
            input: beginning.input,
            seed: beginning.seed,
            created_at: beginning.at,
        };
        let (exit, remains) = supervise(owner, &session, engine.sandbox.run(&program, launch)).await?.unzip();
        let fault = match (exit, session.with(|machine| machine.in_wave())) {
            (Some(Exit::Halted), _) => {
                session.take_halt()?;
                if let Some(closing) = Box::pin(session.follow_orders()).await? {
                    return Ok(closing);
                }
                None
            }
            (Some(Exit::Returned(returned)), false) => {
                // The instance is wiped while the disk syncs.
                let wipe = tokio::task::yield_now().map(|()| drop(remains));
                return futures::future::join(session.close(&returned), wipe).await.0;
            }
            (Some(Exit::Fault(failure)), false) => {
                session.with(Machine::write_last_lines);
                return Err(Halt::Block(failure));
            }
            (Some(Exit::Returned(returned)), true) => Some(
                returned.err().unwrap_or_else(|| Failure::permanent(code::BUG, "the handler returned during a wave")),
            ),
            (Some(Exit::Fault(failure)), true) => Some(failure),
            (None | Some(Exit::Spent), _) => None,
        };
        drop(remains);
        session.with(|machine| machine.break_wave(fault));
        start = reload(owner).await?;
    }
}

/// Gives `None` if time ran out, or events interrupted the wave. A stop of the host ends all but a wave.
async fn supervise<T>(owner: &Owner, session: &Session, instance: impl Future<Output = T>) -> Result<Option<T>, Halt> {
    let Owner { engine, seat, .. } = owner;
    let (mut instance, mut stop, mut evicted) =
        (pin!(instance), pin!(engine.stop.cancelled()), pin!(seat.evicted.cancelled()));
    let (mut timer, mut reports, mut interruption) = (Keyed::default(), Keyed::default(), Keyed::default());
    poll_fn(|context| {
        if let Poll::Ready(exit) = instance.as_mut().poll(context) {
            return Poll::Ready(Ok(Some(exit)));
        }
        let (wave_ends, cancel_by, interruptible, reports_due) = session.with(|machine| {
            (machine.wave_deadline(), machine.cancel_by(), machine.interruptible_wave(), machine.reports_due())
        });
        if evicted.as_mut().poll(context).is_ready() || (wave_ends.is_none() && stop.as_mut().poll(context).is_ready())
        {
            return Poll::Ready(Err(Halt::Leave));
        }
        if reports.poll(reports_due, |due| engine.clock.sleep_until(due), context).is_ready() {
            session.with(Machine::write_held_reports);
            reports = Keyed::default();
        }
        let deadline = wave_ends.into_iter().chain(cancel_by).min();
        if timer.poll(deadline, |deadline| engine.clock.sleep_until(deadline), context).is_ready() {
            if deadline == cancel_by || !session.make_up_for_the_store() {
                return Poll::Ready(Ok(None));
            }
            timer = Keyed::default();
            context.waker().wake_by_ref();
        }
        interruption.poll(interruptible, |_| session.interruption().boxed(), context).map_ok(|()| None)
    })
    .await
}

/// A future that is made afresh whenever its key changes, and is dropped when there is none.
struct Keyed<'a, K, T>(Option<(K, BoxFuture<'a, T>)>);

impl<K, T> Default for Keyed<'_, K, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'a, K: Copy + PartialEq, T> Keyed<'a, K, T> {
    fn poll(&mut self, key: Option<K>, make: impl FnOnce(K) -> BoxFuture<'a, T>, context: &mut Context) -> Poll<T> {
        self.0.take_if(|(made_for, _)| Some(*made_for) != key);
        key.map_or(Poll::Pending, |key| self.0.get_or_insert_with(|| (key, make(key))).1.poll_unpin(context))
    }
}
