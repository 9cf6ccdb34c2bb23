//! Watches a running instance for the things that end it from outside: deadlines, interrupting events, eviction and a
//! stop.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Dependencies;
use super::owner::{Halt, Owner};
use super::session::{Deadline, Session};
use crate::journal::machine::Machine;

/// Returns the instance's result. It returns `None`, and drops the instance, if a deadline passed or events
/// interrupted the wave. A stop of the host lets an open wave finish.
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
    let mut deadline_timer = Keyed::default();
    let mut reports_timer = Keyed::default();
    let mut interruption = Keyed::default();
    poll_fn(|context| {
        if let Poll::Ready(exit) = instance.as_mut().poll(context) {
            return Poll::Ready(Ok(Some(exit)));
        }
        let (wave_ends, cancel_by, interruptible, reports_due) = session.with_machine(|machine| {
            (machine.wave_deadline(), machine.cancel_by(), machine.interruptible_wave(), machine.reports_due())
        });
        if evicted.as_mut().poll(context).is_ready()
            || (wave_ends.is_none() && stopping.as_mut().poll(context).is_ready())
        {
            return Poll::Ready(Err(Halt::Release));
        }
        if reports_timer.poll(reports_due, sleep_until, context).is_ready() {
            session.with_machine(Machine::write_held_reports);
            reports_timer = Keyed::default();
        }
        let deadline = wave_ends.into_iter().chain(cancel_by).min();
        if deadline_timer.poll(deadline, sleep_until, context).is_ready() {
            if deadline == cancel_by || session.refund_store_time() == Deadline::Stands {
                return Poll::Ready(Ok(None));
            }
            deadline_timer = Keyed::default();
            context.waker().wake_by_ref();
        }
        interruption.poll(interruptible, |_| session.interruption().boxed(), context).map_ok(|()| None)
    })
    .await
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
