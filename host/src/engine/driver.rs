//! The task that owns a run while it is in memory: claims it, runs instances, and records the end.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Engine;
use super::outbox::Outbox;
use super::residents::Seat;
use super::session::{Halt, Owner, Session, damaged};
use crate::journal::beginning::Beginning;
use crate::journal::entry::{Entry, RunStopped, Stamped, Stored};
use crate::journal::machine::Machine;
use crate::model::failure::{Failure, code};
use crate::model::rows::{Changes, Due, RunHeader, RunKey, RunRow, Status};
use crate::model::time::Timestamp;
use crate::sandbox::{Exit, Launch};

/// What an instance starts from.
pub struct Start {
    pub header: RunHeader,
    pub beginning: Beginning,
    /// `None` for a run that is being created.
    pub stored: Option<RunRow>,
}

pub fn is_due(run: &RunRow, now: Timestamp) -> bool {
    matches!(run.due, Due::At(time) if time <= now)
}

pub fn claim(now: Timestamp) -> Changes {
    Changes { claim: true, ..Changes::state(Status::Running, Due::Owned, now) }
}

/// Runs a new run at once. Its creation waits in the outbox, so a short run needs one commit.
pub fn begin(owner: Owner, start: Start) {
    owner.outbox.add(claim(start.header.created_at));
    spawn(owner.engine.clone(), owner.run, async move { own(&owner, Ok(start)).await });
}

/// Claims a stored run, if it is due.
pub fn resume(engine: Arc<Engine>, run: RunKey, seat: Arc<Seat>) {
    spawn(engine.clone(), run, async move {
        let Ok(Some(row)) = engine.patiently(|| engine.store.run(run)).await else { return };
        let now = engine.clock.now();
        if is_due(&row, now) {
            let outbox = Outbox::for_stored_run(engine.committer.clone(), run, row.generation);
            outbox.add(claim(now));
            let start = load(&engine, row).await;
            own(&Owner { engine, run, seat, outbox }, start).await;
        }
    });
}

fn spawn(engine: Arc<Engine>, run: RunKey, work: impl Future<Output = ()> + Send + 'static) {
    engine.clone().tasks.spawn(async move {
        work.await;
        if engine.residents.leave(run) {
            engine.wake(run);
        }
        engine.scheduler.offer_room();
    });
}

async fn load(engine: &Engine, row: RunRow) -> Result<Start, Halt> {
    let beginning = engine.patiently(|| engine.beginning(row.key)).await?.map_err(damaged)?;
    Ok(Start { header: row.header.clone(), beginning, stored: Some(row) })
}

async fn own(owner: &Owner, start: Result<Start, Halt>) {
    let mut work = pin!(AssertUnwindSafe(drive(owner, start)).catch_unwind());
    // Entries wait while the handler computes, and are written as soon as it stops for any reason.
    let driven = poll_fn(|context| {
        let poll = work.as_mut().poll(context);
        if poll.is_pending() {
            owner.outbox.flush();
        }
        poll
    });
    let last = match driven.await {
        Ok(Ok(closing)) => Some(closing),
        Ok(Err(Halt::Leave)) => None,
        Ok(Err(Halt::Block(failure))) => Some(block(owner, failure)),
        Err(_) => Some(block(owner, Failure::permanent(code::BUG, "the host failed while running this; see its log"))),
    };
    if owner.outbox.sync().await.is_ok()
        && let Some((last, watchers)) = last.zip(owner.engine.watchers.peek(owner.run))
    {
        watchers.tell(Stored { seq: owner.outbox.last_seq(), stamped: last });
    }
}

/// Sets the run aside, whole, with the reason.
fn block(owner: &Owner, failure: Failure) -> Stamped {
    let entry = Entry::RunBlocked(RunStopped { error: Failure { retryable: false, ..failure } });
    let blocked = Stamped { at: owner.engine.clock.now(), entry };
    owner.outbox.add_entry(&blocked);
    blocked
}

/// Runs instances until the run ends, and gives its closing entry.
async fn drive(owner: &Owner, start: Result<Start, Halt>) -> Result<Stamped, Halt> {
    let (engine, mut start) = (&owner.engine, start?);
    loop {
        let Start { header, beginning, stored } = start;
        let (version, program) = engine.code_of(&header).await?;
        let machine = Machine::new(beginning.identity, beginning.at);
        let session = Arc::new(Session::new(owner.clone(), header.namespace.clone(), machine, stored.as_ref()));
        let launch = Launch {
            session: session.clone(),
            version,
            namespace: header.namespace,
            id: header.id,
            input: beginning.input,
            seed: beginning.seed,
            created_at: beginning.at,
        };
        let exit = supervise(engine, &session, engine.sandbox.run(&program, launch)).await;
        let fault = match (exit, session.with(|machine| machine.in_wave())) {
            (Some(Exit::Halted), _) => return Err(session.take_halt()),
            (Some(Exit::Returned(returned)), false) => return session.close(&returned).await,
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
        session.with(|machine| machine.break_wave(fault));
        owner.outbox.sync().await?;
        start = load(engine, engine.patiently(|| engine.store.run(owner.run)).await?.ok_or(Halt::Leave)?).await?;
    }
}

/// Gives `None` if an attempt ran out of time. A stop of the host ends all but a wave.
async fn supervise(engine: &Engine, session: &Session, instance: impl Future<Output = Exit>) -> Option<Exit> {
    let (mut instance, mut stop) = (pin!(instance), pin!(engine.stop.cancelled()));
    let mut timer: Option<(Timestamp, BoxFuture<()>)> = None;
    poll_fn(|context| {
        if let Poll::Ready(exit) = instance.as_mut().poll(context) {
            return Poll::Ready(Some(exit));
        }
        let Some(deadline) = session.with(|machine| machine.wave_deadline()) else {
            timer = None;
            return stop.as_mut().poll(context).map(|()| Some(Exit::Halted));
        };
        timer.take_if(|(armed_for, _)| *armed_for != deadline);
        timer.get_or_insert_with(|| (deadline, engine.clock.sleep_until(deadline))).1.poll_unpin(context).map(|()| None)
    })
    .await
}
