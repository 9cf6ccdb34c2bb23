//! Attempts that the host ends: those that time out, and those whose instance or host is gone.

use super::step::Retry;
use super::{Kind, Machine};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::stream::HoleCause;
use crate::model::time::Timestamp;

/// How the machine treats an attempt that the journal leaves open, because its host died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LostAttempts {
    /// The attempt has failed, and counts towards the step's limit.
    Count,
    /// The attempt is made again at once, with the same number. A staged crash then changes no outcome.
    Repeat,
}

impl Machine {
    /// When bodies take turns, this ends the attempts whose deadline has passed. Call [`Self::extend_deadlines`] first.
    pub fn stop_overdue(&mut self) {
        // The guest must be told before anything else is decided, and it cannot be between two slices of arming.
        if !self.takes_turns() || self.arming.is_some() {
            return;
        }
        for operation in self.open.overdue(self.now) {
            let timeout = self.timeout_of(operation);
            self.turns.stop(operation, timeout.clone());
            self.end_attempt(operation, |machine| machine.fail_attempt(operation, timeout, Retry::Usual));
        }
    }

    /// Ends the open attempt of a step that the handler has abandoned, and returns whether it may have reached outside.
    pub(super) fn stop_abandoned(&mut self, operation: Operation) -> bool {
        let has_reached_outside = self.open.may_have_reached_outside(operation);
        let message = "the handler no longer waits for the step, which has lost a race or was cancelled";
        self.turns.stop(operation, Failure::permanent(code::ABANDONED, message));
        // The entry that ends the attempt is the abandonment, which is written when the handler's turn ends.
        self.end_attempt(operation, |_| {});
        has_reached_outside
    }

    /// Fails the open attempts, and those that the handler's last turn has abandoned. That turn leaves no entry, so that
    /// fixed code can still take another course.
    pub fn give_up_turn(&mut self, cause: &str) {
        self.give_up_attempts(cause);
        self.give_up_abandoned(cause);
    }

    fn give_up_abandoned(&mut self, cause: &str) {
        for (operation, pending, has_reached_outside) in std::mem::take(&mut self.dropped_attempts) {
            self.pending.insert(operation, pending);
            self.give_up(operation, cause, has_reached_outside);
        }
    }

    /// Whether the open bodies may be behind that fault, on whichever side it came.
    pub fn suspects_bodies_of(&self, fault: &Failure) -> bool {
        let is_shared = [code::MEMORY_LIMIT, code::RESOURCE_LIMIT].contains(&&*fault.code);
        self.in_body() || (is_shared && self.has_open_attempts())
    }

    /// Returns the deadlines past which the instance has to be dropped, since nothing else would stop a body.
    ///
    /// In a wave that is the first deadline. A guest that takes turns stops bodies by itself, as soon as it asks for a
    /// turn. So only two deadlines matter: that of the body which keeps it from asking, and the last.
    pub fn instance_deadlines(&self) -> [Option<Timestamp>; 2] {
        if !self.takes_turns() {
            return [self.open.deadlines().min(), None];
        } else if self.is_deciding() {
            return [None, None];
        }
        let running = self.running_step().and_then(|step| self.open.get(step));
        [running.map(|attempt| attempt.deadline), self.open.deadlines().max()]
    }

    /// Fails the open attempts of an instance that is gone. `fault` is what ended the instance, or `None` for a
    /// deadline.
    pub fn break_attempts(&mut self, fault: Option<Failure>) {
        self.write_reports();
        // Otherwise the next instance would find the losers of a race still open, and record them as lost in a crash.
        match &fault {
            _ if self.dropped_attempts.is_empty() => {}
            Some(fault) if !self.in_body() => self.give_up_abandoned(&fault.message),
            _ => self.write_abandoned(),
        }
        if let Some(fault) = fault.as_ref().filter(|_| !self.has_open_attempts()) {
            self.warn(format!("a body failed after its attempt had ended, so the run is replayed: {}", fault.message));
        }
        let is_out_of_time = self.cancel_by().is_some_and(|deadline| deadline <= self.now);
        let culprit = self.running_step().filter(|&step| match &fault {
            // All bodies draw on the instance's limits, so the one that reaches a limit may be innocent.
            Some(fault) => ![code::CPU_LIMIT, code::MEMORY_LIMIT, code::RESOURCE_LIMIT].contains(&&*fault.code),
            None => !is_out_of_time && self.is_overdue(step),
        });
        let Some(culprit) = culprit.filter(|_| self.takes_turns()) else {
            return self.suspect_all(fault.as_ref(), is_out_of_time);
        };
        let failure = fault.map_or_else(|| self.timeout_of(culprit), |fault| Failure { retryable: true, ..fault });
        let cause =
            format!("the body of {:?} took the instance down: {}", self.pending[&culprit].name, failure.message);
        self.end_attempt(culprit, |machine| machine.fail_attempt(culprit, failure, Retry::Alone));
        self.give_up_attempts(&cause);
    }

    /// Any of the open bodies may be at fault, so each is retried alone.
    fn suspect_all(&mut self, fault: Option<&Failure>, is_out_of_time: bool) {
        let several = self.open.len() > 1;
        let running = self.running_step();
        self.end_attempts(|machine, operation| {
            // Code that has outlived its own attempt may be at fault, unless the instance never had any.
            let is_proven = !several && (fault.is_none() || running.is_some() || machine.step(operation).alone);
            let failure = match fault {
                Some(fault) if is_proven => Failure { retryable: true, ..fault.clone() },
                Some(fault) => {
                    Failure::retryable(code::INTERRUPTED, format!("one of the open bodies failed: {}", fault.message))
                }
                None if machine.is_overdue(operation) => machine.timeout_of(operation),
                None if is_out_of_time => Failure::permanent(code::CANCELLED, "the time for clean-up is over"),
                None => Failure::retryable(code::INTERRUPTED, "another open body timed out"),
            };
            let counts = is_proven || !failure.retryable || machine.open.may_have_reached_outside(operation);
            machine.fail_attempt(operation, failure, if counts { Retry::Alone } else { Retry::AloneUncounted });
        });
    }

    /// Fails the open attempts of an instance that is gone through no fault of theirs. They count only if a request has
    /// left, since `attempts` bounds how often a body reaches outside.
    pub(super) fn give_up_attempts(&mut self, cause: &str) {
        self.end_attempts(|machine, operation| {
            machine.give_up(operation, cause, machine.open.may_have_reached_outside(operation));
        });
    }

    fn give_up(&mut self, operation: Operation, cause: &str, has_reached_outside: bool) {
        let retry = if has_reached_outside { Retry::Usual } else { Retry::Uncounted };
        self.fail_attempt(operation, Failure::retryable(code::INTERRUPTED, cause), retry);
    }

    /// Closes the attempts that the journal leaves open, which a host's death cut short.
    pub(super) fn close_lost_attempts(&mut self) {
        let open = self.pending.iter().filter(|(_, pending)| matches!(&pending.kind, Kind::Step(step) if step.open));
        for operation in open.map(|(&operation, _)| operation).collect::<Vec<_>>() {
            let message = "the host stopped during the attempt, which may or may not have had its effect";
            let retry = match self.lost_attempts {
                LostAttempts::Count => Retry::Usual,
                LostAttempts::Repeat => Retry::Uncounted,
            };
            self.streams.notice_hole(operation, self.step(operation).attempts, HoleCause::Crash);
            self.fail_attempt(operation, Failure::retryable(code::INTERRUPTED, message), retry);
        }
    }

    pub(super) fn is_overdue(&self, operation: Operation) -> bool {
        self.open.get(operation).is_some_and(|attempt| attempt.deadline <= self.now)
    }

    pub(super) fn timeout_of(&self, operation: Operation) -> Failure {
        Failure::timeout(self.step(operation).timeout_ms())
    }
}
