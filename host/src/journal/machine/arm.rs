//! Arming: starts the operations that the handler has begun since its last `next`.
//!
//! An entry is copied several times on its way to the disk, and one turn may begin 50,000 operations. So their starts
//! are written in slices, and the disk catches up in between. Nothing else is decided until the last slice is written.

use super::shape::kind_of;
use super::{Kind, Machine, Next, Pending};
use crate::journal::entry::{Entry, MessagePublished};
use crate::model::Operation;
use crate::model::limits::MIB;
use crate::model::time::Timestamp;

pub(super) const SLICE_BYTES: usize = MIB;
/// Roughly what a start takes beside its name, its event type or queue, and its payload.
pub(super) const START_BYTES: usize = 256;
/// Operations whose payloads have more than this are armed before any further result is delivered.
const WAITING_BYTES: usize = 4 * MIB;

/// What is known of the operations that are begun and not armed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unarmed {
    /// Whether arming any of them writes an entry, as arming a step does not.
    pub writes: bool,
    pub bytes: usize,
    /// Whether steps have started ahead of them already, or replay has left them.
    pub is_urgent: bool,
}

/// What the operations of one turn share, however many slices their starts take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arming {
    /// The time from which their deadlines count.
    pub at: Timestamp,
    /// Operations before this one were started in an earlier turn.
    pub first_new: Operation,
}

impl Machine {
    /// Arms a slice of operations. Returns `None` once every pending operation is armed, or if arming has to wait.
    pub(super) fn arm(&mut self) -> Option<Next> {
        if self.must_arming_wait() {
            return None;
        }
        let arming = self.arming.take().unwrap_or_else(|| self.new_arming());
        let mut bytes = 0;
        while let Some((&operation, pending)) = self.pending.range(self.armed + 1..).next() {
            if bytes >= self.slice_bytes {
                self.arming = Some(arming);
                return Some(Next::AskAgain);
            }
            bytes += pending.bytes_to_write();
            self.armed = operation;
            self.arm_one(operation, arming);
        }
        self.armed = self.begun;
        self.unarmed = Unarmed::default();
        None
    }

    /// Arms what the journal has started, as far as that writes nothing. A pause or a hold puts off [`Self::arm`],
    /// and results are delivered meanwhile, which must not overtake a timer or an event that was ready.
    pub(super) fn arm_started(&mut self) {
        self.unarmed.is_urgent = true;
        let arming = self.new_arming();
        while let Some((&operation, pending)) = self.pending.range(self.armed + 1..arming.first_new).next()
            && !pending.writes_when_armed()
        {
            self.armed = operation;
            self.arm_one(operation, arming);
        }
    }

    fn new_arming(&self) -> Arming {
        let last_started = self.pending.range(self.armed + 1..).rfind(|(_, pending)| pending.started.is_some());
        Arming { at: self.now, first_new: last_started.map_or(self.armed, |(&operation, _)| operation) + 1 }
    }

    /// A step starts only when no result is ready. So it goes before the operations of later turns, whose results could
    /// otherwise put it off for ever. Those operations wait for one such start only, or a backlog of steps would put them
    /// off in turn.
    fn must_arming_wait(&self) -> bool {
        let Unarmed { writes, is_urgent, .. } = self.unarmed;
        writes && !is_urgent && self.can_arming_wait() && self.arming.is_none() && self.can_start_a_step()
    }

    pub(super) fn can_arming_wait(&self) -> bool {
        self.takes_turns() && self.unarmed.bytes <= WAITING_BYTES
    }

    fn arm_one(&mut self, operation: Operation, arming: Arming) {
        let Pending { name, started, oversize, kind } = &self.pending[&operation];
        if let (None, Some(refusal)) = (started, oversize) {
            return self.write_refusal(operation, *refusal.clone());
        }
        match kind {
            Kind::Step(step) => {
                if let Some(event_type) = step.interrupt_on() {
                    self.interruptible.insert(event_type, operation);
                }
                self.schedule_attempt(operation);
            }
            Kind::Publish(payload) => {
                let message = MessagePublished { operation, topic: name.clone(), payload: payload.clone() };
                self.write(Entry::MessagePublished(message));
            }
            Kind::Wait(_) => self.arm_wait(operation, arming),
            Kind::Ask(_) => self.arm_ask(operation),
            Kind::Take(_) => self.arm_take(operation, arming.at),
            Kind::Sleep(_) => self.arm_sleep(operation, arming.at),
            Kind::Action(_) | Kind::Await(_) => {
                self.actions.insert(operation);
            }
        }
    }
}

impl Pending {
    fn writes_when_armed(&self) -> bool {
        let starts_later = self.oversize.is_none()
            && matches!(self.kind, Kind::Step(_) | Kind::Action(_) | Kind::Await(_) | Kind::Ask(_));
        self.started.is_none() && !starts_later
    }

    /// An upper estimate of what arming this operation writes.
    fn bytes_to_write(&self) -> usize {
        let event_type = kind_of(&self.kind).1.unwrap_or_default();
        if self.started.is_some() {
            0
        } else {
            START_BYTES + self.name.len() + event_type.len() + self.kind.held_bytes()
        }
    }
}
