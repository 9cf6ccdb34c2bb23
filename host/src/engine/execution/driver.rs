//! The life of an owner: it claims a run, runs one instance after another, and records how the run stopped.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::failing::hand_back;
use super::owner::{Halt, Owner};
use super::residents::{Departure, ResidentHandle};
use super::session::Session;
use super::supervisor::supervise;
use super::suspect::NotBefore;
use super::unsaved::Ration;
use super::{Dependencies, Executor, scarcity};
use crate::engine::cluster::Notice;
use crate::engine::prepare::NewRunWrite;
use crate::engine::storage::{Checked, GaveUp, Lost};
use crate::engine::tasks::catch_panic;
use crate::engine::telemetry::RunTelemetry;
use crate::journal::claim::{claim, is_due};
use crate::journal::entry::{Entry, RunStopped, Stamped, Stored};
use crate::journal::machine::Machine;
use crate::journal::replay_start::ReplayStart;
use crate::journal::{control, crash_loop, family};
use crate::model::error::Code;
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunHeader, RunKey, RunRow, Status};
use crate::model::version::{HandlerId, Version};
use crate::model::writes::Changes;
use crate::sandbox::{Exit, Launch, Program};

/// What an instance starts from.
pub struct Start {
    pub header: Arc<RunHeader>,
    pub replay_start: ReplayStart,
    /// `None` for a run that is being created.
    pub stored: Option<RunRow>,
}

/// Starts to execute a new run, whose creation this adds to the owner's outbox. An unsaved run comes with its ration.
pub fn begin(owner: Owner, NewRunWrite { header, changes, created, .. }: NewRunWrite, ration: Option<Ration>) {
    let replay_start = ReplayStart::of(Stored { seq: 1, stamped: created });
    let replay_start = replay_start.expect("this release has just made the entry");
    owner.outbox.add(changes);
    owner.outbox.add(claim(header.created_at));
    spawn(owner.executor.clone(), owner.run, owner.resident.handler, async move {
        name_in_log(&header);
        let start = Ok(Start { header: Arc::new(header), replay_start, stored: None });
        match ration {
            Some(ration) => Box::pin(owner.within(ration, own(&owner, start))).await,
            None => own(&owner, start).await,
        }
    });
}

/// Claims and executes a stored run, if that run is due.
pub fn resume(executor: Arc<Executor>, run: RunKey, resident: Arc<ResidentHandle>) {
    spawn(executor.clone(), run, resident.handler, async move {
        let Dependencies { storage, environment, .. } = &executor.deps;
        let row = match storage.retry(|| storage.reader().run(run)).await {
            Ok(Some(row)) => row,
            Ok(None) | Err(GaveUp::Stopping) => return,
            Err(GaveUp::Lasting(cause)) => return executor.block_unreadable(run, cause).await,
        };
        name_in_log(&row.header);
        if is_due(&row, environment.now()) && row.joins_queue_later {
            let now = environment.now();
            let queued = family::queue_at_start(executor.deps.preparer.new_key(now), now);
            // Unless this commits, the run stays due, and the dispatcher finds it again.
            let _ = storage.commit(vec![row.write_if_unchanged(queued)]).await;
        } else if is_due(&row, environment.now()) {
            let outbox = storage.outbox_for_stored_run(row.key, row.generation);
            let owner = Owner { executor, run, resident, outbox };
            let start = match claim_stored(&owner, &row).await {
                Ok(()) => load(&owner, row).await,
                Err(halt) => Err(halt),
            };
            own(&owner, start).await;
        }
    });
}

fn spawn(executor: Arc<Executor>, run: RunKey, handler: HandlerId, work: impl Future<Output = ()> + Send + 'static) {
    // The level makes the span part of every line that the owner logs, whatever the log's filter.
    let span = tracing::error_span!(parent: None, "owner", namespace = Empty, run = Empty);
    // The future is large, and each wrapper around it would copy it again.
    let work = Box::pin(work);
    executor.deps.tasks.clone().spawn(async move {
        // A run that stayed resident without an owner would never be woken again.
        if let Err(panic) = catch_panic(work.instrument(span.clone())).await {
            tracing::error!(parent: &span, "the host failed while it claimed or left a run: {panic}");
        }
        if executor.residents.leave(run) == Departure::MissedChange {
            executor.wake(run, handler);
        }
        executor.dispatcher.room_freed();
    });
}

fn name_in_log(run: &RunHeader) {
    Span::current().record("namespace", &run.namespace).record("run", &run.id);
}

/// Adds the claim to the outbox, and applies the rules of `journal::crash_loop`.
async fn claim_stored(owner: &Owner, row: &RunRow) -> Result<(), Halt> {
    let Owner { executor, outbox, .. } = owner;
    let deaths = crash_loop::deaths(row);
    let turn = if deaths == 0 { Ok(()) } else { Box::pin(owner.suspect(&row.header, deaths)).await };
    let now = owner.deps().environment.now();
    let mut changes = claim(now);
    if deaths > 0 {
        changes.count_deaths(deaths);
    }
    if let Err(NotBefore(later)) = turn {
        let postponed = Changes { claim: false, state: Some((Status::Pending, Due::At(later))), ..changes };
        outbox.commit_if(row.revision, postponed).await?;
        executor.expect_due(later);
        return Err(Halt::Release);
    }
    outbox.add(changes);
    // A run may kill the host before its first commit. The next host must then find that run `running`, to suspect it.
    let was_left_by_earlier_host = matches!(row.due, Due::At(time) if time < executor.opened_at);
    if deaths > 0 || was_left_by_earlier_host {
        outbox.sync().await?;
    }
    crash_loop::check(deaths).map_err(Halt::Block)
}

async fn load(owner: &Owner, row: RunRow) -> Result<Start, Halt> {
    let storage = &owner.deps().storage;
    let replay_start = storage.retry(|| storage.replay_start(row.key, row.replay_from)).await??;
    Ok(Start { header: Arc::new(row.header.clone()), replay_start, stored: Some(row) })
}

async fn reload(owner: &Owner) -> Result<Start, Halt> {
    load(owner, sync_and_read_row(owner).await?).await
}

async fn sync_and_read_row(owner: &Owner) -> Result<RunRow, Halt> {
    owner.outbox.sync().await?;
    owner.read_row().await?.ok_or(Halt::Release)
}

/// Drives the run, and then leaves it in the store as ended, blocked or ready for another owner.
async fn own(owner: &Owner, start: Result<Start, Halt>) {
    let Dependencies { telemetry, signals, .. } = owner.deps();
    let run_telemetry = start
        .as_ref()
        .ok()
        .map(|start| Arc::new(telemetry.for_run(start.header.clone(), start.replay_start.caller.clone())));
    let work = async { drive(owner, start?, run_telemetry.as_ref().ok_or(Halt::Release)?).await };
    let mut work = pin!(catch_panic(work));
    // Entries collect while the handler computes, and are written as soon as the handler has to wait for anything.
    let driven = poll_fn(|context| {
        let poll = work.as_mut().poll(context);
        if poll.is_pending() {
            owner.outbox.flush();
        }
        poll
    });
    let panicked = |panic| {
        tracing::error!("the host failed while it executed a run: {panic}");
        Err(Halt::Block(Failure::permanent(code::BUG, "the host failed while running this; see its log")))
    };
    let ending = driven.await.unwrap_or_else(panicked);
    if owner.outbox.discard_if_unsaved() {
        return owner.report_unsaved(ending);
    }
    let last = match ending {
        Ok(closing) => Some(closing),
        Err(Halt::Release) => {
            release(owner).await;
            None
        }
        // After a newer release's migration, what looks like damage may be that release's data.
        Err(Halt::Block(failure)) if failure.code == code::DAMAGED && owner.deps().cluster.is_outdated() => {
            hand_back(owner, &failure.message);
            None
        }
        Err(Halt::HandBack(reason)) => {
            hand_back(owner, &reason);
            None
        }
        Err(Halt::Block(failure)) => Some(block(owner, failure, run_telemetry.is_some()).await),
    };
    let synced = owner.outbox.sync().await;
    if let Err(Lost::Refused(error)) = &synced {
        Box::pin(owner.executor.give_up(owner.run, owner.outbox.generation(), error)).await;
    } else if synced.is_ok()
        && let Some(last) = last
    {
        if let Some(run_telemetry) = &run_telemetry {
            run_telemetry.record(&last);
        }
        let last = Stored { seq: owner.outbox.last_seq(), stamped: last };
        signals.settled(owner.run, owner.outbox.is_self_contained().then_some(last));
    }
}

/// Makes a run that is still `running` due again. Otherwise no host would claim it until this host had died, and that
/// would count against the run as a crash.
async fn release(owner: &Owner) {
    let Owner { executor, outbox, .. } = owner;
    if outbox.sync().await.is_ok() && outbox.is_running() {
        let now = owner.deps().environment.now();
        let mut released = Changes::state(Status::Pending, Due::At(now), now);
        owner.restore_deaths(&mut released);
        outbox.add(released);
        if outbox.sync().await.is_ok() {
            executor.expect_due(now);
            owner.deps().cluster.send(&Notice::Due(now));
        }
    }
}

/// Blocks the run with the reason. A run that is cleaning up after a cancel stays due at its deadline, so that it still
/// ends then. A run that cannot be loaded gets no deadline, because no owner could end it.
async fn block(owner: &Owner, failure: Failure, can_be_loaded: bool) -> Stamped {
    tracing::info!(code = failure.code, "the run is blocked");
    let row = sync_and_read_row(owner).await.ok();
    let entry = Entry::RunBlocked(RunStopped { error: Failure { retryable: false, ..failure } });
    let blocked = Stamped { at: owner.deps().environment.now(), entry };
    let mut changes = Changes::of(&blocked);
    if can_be_loaded && let Some(deadline) = row.and_then(|row| row.facts.cancel_by) {
        changes.state = Some((Status::Blocked, Due::At(deadline)));
    }
    owner.outbox.add(changes);
    blocked
}

/// Runs instances until the run ends, and returns its closing entry.
async fn drive(owner: &Owner, mut start: Start, telemetry: &Arc<RunTelemetry>) -> Result<Stamped, Halt> {
    let environment = &owner.deps().environment;
    loop {
        if let Some(row) = &start.stored
            && let Some(closing) = control::expired(row, environment.now())
        {
            if owner.outbox.commit_if(row.revision, Changes::of(&closing)).await? == Checked::Committed {
                return Ok(closing);
            }
            start = reload(owner).await?;
            continue;
        }
        let (version, program) = load_code(owner, &start.header).await?;
        let session = Arc::new(Session::new(owner.clone(), telemetry.clone(), &start));
        session.with_machine(|machine| machine.allow_queues(version.deployment.allow_queues.clone()));
        let Start { header, replay_start, .. } = start;
        let launch = Launch {
            session: session.clone(),
            version,
            namespace: header.namespace.clone(),
            id: header.first_id().into(),
            parent: replay_start.parent,
            input: replay_start.input,
            seed: replay_start.seed,
            body_random: environment.body_random(&header.id, replay_start.seed),
            created_at: replay_start.at,
        };
        let running = session.watch(Box::pin(environment.sandbox().run(&program, launch)));
        let (exit, instance) = supervise(owner, &session, running).await?.transpose()?.unzip();
        let body_fault = match exit {
            // The handler has continued as new, unless the session has stored a reason to halt.
            Some(Exit::Halted) => {
                session.take_halt()?;
                if let Some(closing) = Box::pin(session.obey_controls()).await? {
                    return Ok(closing);
                }
                None
            }
            Some(Exit::Returned(returned)) if session.with_machine(|machine| machine.in_body()) => Some(
                returned
                    .err()
                    .unwrap_or_else(|| Failure::permanent(code::BUG, "the handler returned in a body's turn")),
            ),
            Some(Exit::Returned(returned)) => {
                // Wiping the instance's memory takes a while, so it happens during the sync.
                let wipe = tokio::task::yield_now().map(|()| drop(instance));
                return futures::future::join(session.close(&returned), wipe).await.0;
            }
            Some(Exit::Fault(failure)) if session.with_machine(|machine| machine.suspects_bodies_of(&failure)) => {
                Some(failure)
            }
            Some(Exit::Fault(failure)) => {
                session.with_machine(Machine::wind_up_before_a_block);
                return Err(Halt::Block(failure));
            }
            Some(Exit::Short(shortage)) => {
                drop(instance);
                session.with_machine(|machine| machine.give_up_turn(&shortage.message));
                return Err(Box::pin(scarcity::postpone(owner, &shortage)).await);
            }
            Some(Exit::Spent) | None => None,
        };
        drop(instance);
        if owner.outbox.discard_if_unsaved() {
            let timed_out = || Failure::permanent(code::TIMEOUT, "a step timed out, and its instance was dropped");
            return Err(Halt::Block(body_fault.unwrap_or_else(timed_out)));
        }
        // The instance may have been dropped during a conditional commit, which no entry may overtake.
        if session.with_machine(|machine| machine.is_deciding()) {
            owner.outbox.sync().await?;
        }
        session.with_machine(|machine| machine.break_attempts(body_fault));
        start = reload(owner).await?;
    }
}

async fn load_code(owner: &Owner, run: &RunHeader) -> Result<(Arc<Version>, Arc<Program>), Halt> {
    let Dependencies { storage, catalog, .. } = owner.deps();
    let find = || catalog.handlers.version(&run.namespace, &run.handler, Some(run.version));
    let version = storage.retry_while_unavailable(find).await?.map_err(Halt::damaged)?;
    if version.deployment.is_too_new() {
        return Err(Halt::HandBack(format!("edition {} needs a newer release", version.deployment.edition)));
    }
    let load = || catalog.components.program(&run.namespace, &version.deployment.component);
    match storage.retry_while_unavailable(load).await? {
        Ok(program) => Ok((version, program)),
        Err(shortage) if shortage.code == Code::Overloaded => Err(Box::pin(scarcity::postpone(owner, &shortage)).await),
        Err(error) => Err(Halt::damaged(error)),
    }
}
