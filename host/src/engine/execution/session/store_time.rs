//! Tells the machine how long the host holds attempts up, so that the time does not count towards their timeouts.

use std::pin::pin;

use futures::future::poll_immediate;

use super::Session;
use crate::journal::machine::Machine;
use crate::model::work::AttemptId;

/// A wait, which ends when this is dropped.
pub(super) struct Waiter<'a>(&'a Session, Option<AttemptId>);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let Self(session, attempt) = *self;
        session.machine.lock().end_wait(attempt, session.deps().environment.now());
    }
}

impl Session {
    /// Awaits something that holds up every body.
    pub(super) async fn as_store_time<T>(&self, wait: impl Future<Output = T>) -> T {
        self.as_store_time_of(None, wait).await
    }

    /// Awaits something that holds up that attempt, or else every body.
    pub(super) async fn as_store_time_of<T>(&self, attempt: Option<AttemptId>, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        // There is often nothing to wait for, and measuring the wait would slow every step.
        if let Some(value) = poll_immediate(wait.as_mut()).await {
            return value;
        }
        let _waiter = self.begin_store_time(attempt, 0);
        wait.await
    }

    /// Begins a wait, of which the first `usual_ms` still count towards the timeout.
    pub(super) fn begin_store_time(&self, attempt: Option<AttemptId>, usual_ms: u64) -> Waiter<'_> {
        self.machine.lock().begin_wait(attempt, self.deps().environment.now().plus_millis(usual_ms));
        Waiter(self, attempt)
    }

    /// Moves on the deadlines that have passed, by the time for which their attempts were held up.
    pub fn refund_store_time(&self, machine: &mut Machine) {
        let clock = self.deps().environment.clock();
        machine.extend_deadlines(|from, to| clock.paused_between(from, to).as_millis() as u64);
    }
}
