//! The open attempts: when each times out, and whether its requests may leave.
//!
//! An attempt's deadline moves on by the time for which the host has held it up: for the store, for memory, for a socket
//! or for a suspect's turn. Otherwise a full disk, a database outage or a frozen machine would make steps time out.

use std::collections::BTreeMap;

use super::Machine;
use crate::model::Operation;
use crate::model::time::Timestamp;
use crate::model::work::{AttemptId, Gate};

/// An attempt that is still held up at its deadline gets at least this much more time.
const LEAST_EXTENSION_MS: u64 = 100;
/// When bodies take turns, this much of a wait that holds them all up is not given back. A busy run is nearly always in
/// some brief wait, so its attempts would otherwise never time out.
const USUAL_WAIT_MS: u64 = 50;

#[derive(Debug, Default)]
pub(super) struct OpenAttempts {
    by_step: BTreeMap<Operation, OpenAttempt>,
    /// How often attempts have been opened.
    starts: u64,
    /// The value of `starts` since which some attempt has always been open.
    unbroken_since: u64,
    /// How many requests have left the host.
    requests: u64,
    /// The waits that hold up every body.
    shared_waits: Waits,
}

#[derive(Debug)]
pub(super) struct OpenAttempt {
    pub deadline: Timestamp,
    /// How many chunks the body has emitted.
    pub chunks: u64,
    pub chunk_bytes: usize,
    requests_before: u64,
    /// When the attempt was opened, or its deadline last moved.
    settled_at: Timestamp,
    owed_ms: u64,
    waits: Waits,
}

/// Waits that may overlap.
#[derive(Debug, Default)]
struct Waits {
    count: usize,
    /// From when the time is owed.
    since: Timestamp,
}

impl Waits {
    fn begin(&mut self, owed_from: Timestamp) {
        if self.count == 0 {
            self.since = owed_from;
        }
        self.count += 1;
    }

    /// The time that the current waits have taken after `from`, or `None` if none is owed yet.
    fn owed_ms(&self, from: Timestamp, now: Timestamp) -> Option<u64> {
        (self.count > 0 && self.since <= now).then(|| now.since(self.since.max(from)).as_millis() as u64)
    }
}

impl OpenAttempts {
    pub fn is_empty(&self) -> bool {
        self.by_step.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_step.len()
    }

    pub fn contains(&self, operation: Operation) -> bool {
        self.by_step.contains_key(&operation)
    }

    pub fn get(&self, operation: Operation) -> Option<&OpenAttempt> {
        self.by_step.get(&operation)
    }

    pub fn get_mut(&mut self, operation: Operation) -> Option<&mut OpenAttempt> {
        self.by_step.get_mut(&operation)
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = Operation> {
        self.by_step.keys().copied()
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Timestamp> {
        self.by_step.values().map(|attempt| attempt.deadline)
    }

    pub fn overdue(&self, now: Timestamp) -> Vec<Operation> {
        self.by_step.iter().filter(|(_, attempt)| attempt.deadline <= now).map(|(&operation, _)| operation).collect()
    }

    /// Says that some attempts are about to be inserted.
    pub fn count_start(&mut self) {
        self.starts += 1;
        if self.is_empty() {
            self.unbroken_since = self.starts;
        }
    }

    pub fn insert(&mut self, operation: Operation, now: Timestamp, timeout_ms: u64) {
        let attempt = OpenAttempt {
            deadline: now.plus_millis(timeout_ms),
            chunks: 0,
            chunk_bytes: 0,
            requests_before: self.requests,
            settled_at: now,
            owed_ms: 0,
            waits: Waits::default(),
        };
        self.by_step.insert(operation, attempt);
    }

    pub fn remove(&mut self, operation: Operation) -> Option<OpenAttempt> {
        self.by_step.remove(&operation)
    }

    /// Whether a request has left while that attempt was open. Any request counts, since bodies share memory and one may
    /// send for another, as a batching client does.
    pub fn may_have_reached_outside(&self, operation: Operation) -> bool {
        self.get(operation).is_some_and(|attempt| attempt.requests_before < self.requests)
    }
}

impl Machine {
    pub fn has_open_attempts(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open_attempts(&self) -> impl ExactSizeIterator<Item = AttemptId> {
        self.open.steps().map(|operation| (operation, self.step(operation).attempts))
    }

    /// The longest timeout among the steps whose attempts are open.
    pub fn longest_open_timeout_ms(&self) -> Option<u64> {
        self.open.steps().map(|operation| self.step(operation).timeout_ms()).max()
    }

    /// Counts the times that attempts were opened. A request carries this number to [`Self::let_request_leave`].
    pub fn starts(&self) -> u64 {
        self.open.starts
    }

    /// Lets a request leave the host if some attempt has been open ever since it was made, and remembers that one has.
    pub fn let_request_leave(&mut self, starts: u64) -> Gate {
        if self.open.is_empty() || starts < self.open.unbroken_since {
            return Gate::StepOver;
        }
        self.open.requests += 1;
        Gate::Open
    }

    /// Whether a request has left the host while any of the open attempts was open.
    pub fn has_request_left(&self) -> bool {
        self.open.steps().any(|operation| self.open.may_have_reached_outside(operation))
    }

    /// Says that the host holds up that attempt from `now` on, or else every body.
    pub fn begin_wait(&mut self, attempt: Option<AttemptId>, now: Timestamp) {
        match attempt {
            Some(id) => {
                if let Some(attempt) = self.open_attempt(id) {
                    attempt.waits.begin(now);
                }
            }
            None => self.open.shared_waits.begin(now.plus_millis(if self.takes_turns() { USUAL_WAIT_MS } else { 0 })),
        }
    }

    /// Ends a wait that [`Self::begin_wait`] has begun.
    pub fn end_wait(&mut self, attempt: Option<AttemptId>, now: Timestamp) {
        if let Some(id) = attempt {
            if let Some(OpenAttempt { waits, owed_ms, settled_at, .. }) = self.open_attempt(id) {
                *owed_ms += waits.owed_ms(*settled_at, now).filter(|_| waits.count == 1).unwrap_or(0);
                waits.count -= 1;
            }
            return;
        }
        let OpenAttempts { by_step, shared_waits, .. } = &mut self.open;
        if shared_waits.count == 1 && shared_waits.since < now {
            for attempt in by_step.values_mut() {
                attempt.owed_ms += shared_waits.owed_ms(attempt.settled_at, now).unwrap_or(0);
            }
        }
        shared_waits.count -= 1;
    }

    /// Moves on each deadline that has passed, by the time for which its attempt was held up. `paused_ms` says for how
    /// long the whole process did not run between two times.
    pub fn extend_deadlines(&mut self, paused_ms: impl Fn(Timestamp, Timestamp) -> u64) {
        let now = self.now;
        let OpenAttempts { by_step, shared_waits, .. } = &mut self.open;
        for attempt in by_step.values_mut().filter(|attempt| attempt.deadline <= now) {
            let from = std::mem::replace(&mut attempt.settled_at, now);
            let waiting_ms = attempt.waits.owed_ms(from, now).max(shared_waits.owed_ms(from, now));
            let owed_ms = std::mem::take(&mut attempt.owed_ms) + paused_ms(from, now) + waiting_ms.unwrap_or(0);
            let extension_ms = if waiting_ms.is_some() { owed_ms.max(LEAST_EXTENSION_MS) } else { owed_ms };
            attempt.deadline = attempt.deadline.plus_millis(extension_ms);
        }
    }

    fn open_attempt(&mut self, (operation, number): AttemptId) -> Option<&mut OpenAttempt> {
        let is_open = self.open.contains(operation) && self.step(operation).attempts == number;
        self.open.get_mut(operation).filter(|_| is_open)
    }
}
