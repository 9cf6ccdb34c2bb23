//! Watches a running instance for the things that end it from outside: deadlines, interrupting events, eviction and a
//! stop.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Dependencies;
use super::owner::{Halt, Owner};
use super::session::Session;
use crate::journal::machine::{Holders, Machine};
use crate::model::limits::STOP_GRACE;
use crate::model::time::Timestamp;

/// Returns the instance's result. It returns `None`, and drops the instance, if a deadline passed or events interrupted
/// its bodies, and the guest could not stop them itself. A stop of the host lets the open attempts finish.
pub async fn supervise<T>(
    owner: &Owner,
    session: &Session,
    instance: impl Future<Output = T>,
) -> Result<Option<T>, Halt> {
    let Dependencies { environment, tasks, .. } = owner.deps();
    let sleep_until = |time| environment.clock().sleep_until(time);
    let mut instance = pin!(instance);
    let mut stopping = pin!(tasks.stopping());
    let mut evicted = pin!(owner.resident.evicted());
    let mut deadline_timers = [Keyed::default(), Keyed::default()];
    let mut cancel_timer = Keyed::default();
    let mut reports_timer = Keyed::default();
    let mut chunks_timer = Keyed::default();
    let mut interruption = Keyed::default();
    poll_fn(|context| {
        if let Poll::Ready(exit) = instance.as_mut().poll(context) {
            return Poll::Ready(Ok(Some(exit)));
        }
        let Watched { is_busy, grace, deadlines, cancel_by, interruptible, reports_due } =
            session.with_machine(|machine| Watched::of(machine));
        if evicted.as_mut().poll(context).is_ready() || (!is_busy && stopping.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(Halt::Release));
        }
        if reports_timer.poll(reports_due, sleep_until, context).is_ready() {
            session.with_machine(Machine::write_held_reports);
            reports_timer = Keyed::default();
        }
        if chunks_timer.poll(session.chunks_due(), |time| tokio::time::sleep_until(time).boxed(), context).is_ready() {
            session.release_chunks();
            chunks_timer = Keyed::default();
        }
        if cancel_timer.poll(cancel_by, sleep_until, context).is_ready() {
            return Poll::Ready(Ok(None));
        }
        for (index, timer) in deadline_timers.iter_mut().enumerate() {
            if timer.poll(deadlines[index], |time| after(sleep_until(time), grace).boxed(), context).is_ready() {
                let extended = session.with_machine(|machine| {
                    session.refund_store_time(machine);
                    machine.instance_deadlines()
                });
                if extended[index] == deadlines[index] {
                    return Poll::Ready(Ok(None));
                }
                *timer = Keyed::default();
                context.waker().wake_by_ref();
            }
        }
        let interrupted = interruption.poll(interruptible, |_| after(session.interruption(), grace).boxed(), context);
        interrupted.map_ok(|()| {
            session.with_machine(Machine::interrupt_instance);
            None
        })
    })
    .await
}

/// What the supervisor needs to know of the machine.
struct Watched {
    is_busy: bool,
    /// How long the guest gets to stop a body by itself.
    grace: Option<Duration>,
    deadlines: [Option<Timestamp>; 2],
    cancel_by: Option<Timestamp>,
    interruptible: Option<Holders>,
    reports_due: Option<Timestamp>,
}

impl Watched {
    fn of(machine: &Machine) -> Self {
        Self {
            is_busy: machine.has_open_attempts(),
            grace: machine.takes_turns().then_some(STOP_GRACE),
            deadlines: machine.instance_deadlines(),
            cancel_by: machine.cancel_by(),
            interruptible: machine.interruptible_instance(),
            reports_due: machine.reports_due(),
        }
    }
}

/// The grace counts from when the host notices the cause, so a guest has all of it even if the host was slow.
async fn after<T>(cause: impl Future<Output = T>, grace: Option<Duration>) -> T {
    let value = cause.await;
    if let Some(grace) = grace {
        tokio::time::sleep(grace).await;
    }
    value
}

/// A future that is made again whenever its key changes, and is dropped when there is no key.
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
