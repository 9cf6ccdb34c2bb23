//! Throttles, as a run sees them: an attempt takes a ticket, starts once that is granted, and leaves when it ends.
//!
//! The journal says which operations have tickets. Grants are no part of it, so the machine asks for them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Machine, Next};
use crate::journal::entry::{Entry, Stamped, ThrottleAwaited, ThrottleLeft};
use crate::model::Operation;
use crate::model::error::Code;
use crate::model::failure::Failure;
use crate::model::throttle::{Throttling, Ticket, TicketState};
use crate::model::work::Work;

#[derive(Debug, Default)]
pub(super) struct Tickets {
    held: BTreeMap<Operation, Held>,
    /// The steps that may start, as of the last read.
    granted: BTreeSet<Operation>,
    may_have_news: bool,
    /// The operations whose throttle does not exist.
    missing: BTreeSet<Operation>,
}

#[derive(Debug)]
struct Held {
    throttling: Throttling,
    /// Whether the ticket has stayed with the source of a fork or a retry.
    is_copy: bool,
}

/// The first entries of attempts, of which some use a grant.
#[derive(Debug, PartialEq)]
pub struct ThrottledStart {
    pub entries: Vec<Stamped>,
    /// The steps whose tickets must still be granted.
    pub granted: Vec<Operation>,
    steps: Vec<Operation>,
}

impl Tickets {
    pub fn ask_for_news(&self) -> Option<Next> {
        (self.may_have_news && !self.held.is_empty()).then_some(Next::NeedTickets)
    }

    pub fn hold(&mut self, operation: Operation, throttle: Option<&String>, key: Option<&String>) {
        self.forget(operation);
        if let Some(throttle) = throttle {
            let throttling = Throttling { throttle: throttle.clone(), key: key.cloned() };
            self.held.insert(operation, Held { throttling, is_copy: false });
        }
    }

    pub fn use_grant(&mut self, operation: Operation) {
        self.granted.remove(&operation);
    }

    pub fn forget(&mut self, operation: Operation) {
        self.held.remove(&operation);
        self.granted.remove(&operation);
        self.missing.remove(&operation);
    }

    pub fn notice_copy(&mut self) {
        self.held.values_mut().for_each(|held| held.is_copy = true);
    }

    pub fn is_granted(&self, operation: Operation) -> bool {
        self.granted.contains(&operation)
    }

    fn fits(&self, operation: Operation, wanted: Option<&Throttling>) -> bool {
        match self.held.get(&operation) {
            Some(held) => !held.is_copy && wanted == Some(&held.throttling),
            None => wanted.is_none(),
        }
    }
}

/// Returns the operation whose attempt, or whose wait for one, the entry ends.
pub(super) fn attempt_ended_by(entry: &Entry) -> Option<Operation> {
    if let Entry::StepCompleted(step) = entry {
        Some(step.operation)
    } else if let Entry::StepRetrying(step) = entry {
        Some(step.operation)
    } else if let Entry::StepFailed(step) | Entry::StepExhausted(step) = entry {
        Some(step.operation)
    } else if let Entry::OperationAbandoned(abandoned) = entry {
        Some(abandoned.operation)
    } else if let Entry::OperationRefused(refused) = entry {
        Some(refused.operation)
    } else {
        None
    }
}

impl Machine {
    /// Says that the state of a ticket may have changed.
    pub fn expect_tickets(&mut self) {
        self.tickets.may_have_news |= !self.tickets.held.is_empty();
    }

    /// Answers [`Next::NeedTickets`]. `missing` names those of the tickets' throttles that do not exist.
    pub fn supply_tickets(&mut self, tickets: &[Ticket], missing: &BTreeSet<String>) {
        self.tickets.may_have_news = false;
        for operation in std::mem::take(&mut self.tickets.granted) {
            if let Some(Kind::Step(step)) = self.pending.get(&operation).map(|pending| &pending.kind) {
                self.due_steps.remove(&(step.due, operation));
            }
        }
        for Ticket { key, throttling, state, .. } in tickets {
            let operation = key.operation;
            let Some(Kind::Step(step)) = self.pending.get(&operation).map(|pending| &pending.kind) else { continue };
            // The store may still have a ticket that the machine has replaced.
            if !self.tickets.fits(operation, Some(throttling)) {
                continue;
            }
            if missing.contains(&throttling.throttle) {
                self.tickets.missing.insert(operation);
            } else if *state == TicketState::Granted && step.call.is_none() && step.throttling() == Some(throttling) {
                self.tickets.granted.insert(operation);
                if operation <= self.armed {
                    self.calls.leave(operation, step.due);
                    self.due_steps.insert((step.due, operation));
                }
            }
        }
    }

    pub(super) fn check_throttles(&self) -> Result<(), Failure> {
        let Some(operation) = self.tickets.missing.iter().find(|step| self.pending.contains_key(step)) else {
            return Ok(());
        };
        let throttle = &self.tickets.held[operation].throttling.throttle;
        let message = format!(
            "{:?} names the throttle {throttle:?}, which does not exist. Create it with `stepwell throttle set`, and \
             resume the run.",
            self.pending[operation].name
        );
        Err(Failure::permanent(Code::ThrottleNotFound.as_str(), message))
    }

    /// Whether the step's next attempt has to take a ticket, wait with one, or give up one that no longer fits.
    pub(super) fn needs_throttle(&self, operation: Operation) -> bool {
        let wanted = self.step(operation).throttling();
        !self.tickets.fits(operation, wanted) || (wanted.is_some() && !self.tickets.is_granted(operation))
    }

    /// Gives a due step the ticket that it needs. An upgrade may have changed its throttle, or taken that away.
    pub(super) fn join_throttle(&mut self, operation: Operation) {
        let step = self.step(operation);
        let (due, wanted) = (step.due, step.throttling().cloned());
        let (fingerprint, interrupt_on) = (step.fingerprint.clone(), step.interrupt_on().map(String::from));
        self.calls.leave(operation, due);
        if self.tickets.fits(operation, wanted.as_ref()) {
            return;
        }
        self.leave_throttle(operation);
        let Some(Throttling { throttle, key: throttle_key }) = wanted else { return self.schedule_attempt(operation) };
        let name = self.pending[&operation].name.clone();
        let awaited = ThrottleAwaited { operation, name, throttle, throttle_key, fingerprint, interrupt_on };
        self.write(Entry::ThrottleAwaited(awaited));
    }

    pub(super) fn leave_throttle(&mut self, operation: Operation) {
        // A worker's answer has freed the place already.
        if let Some(held) = self.tickets.held.get(&operation).filter(|_| !self.calls.is_answered(operation)) {
            self.write(Entry::ThrottleLeft(ThrottleLeft { operation, throttle: held.throttling.throttle.clone() }));
        }
    }

    /// At the journal's end, gives up the tickets that changed code no longer waits with.
    pub(super) fn review_tickets(&mut self) {
        let unwanted = self.tickets.held.keys().filter(|operation| !self.pending.contains_key(operation));
        for operation in Vec::from_iter(unwanted.copied()) {
            self.leave_throttle(operation);
        }
        self.expect_tickets();
    }

    pub(super) fn propose_start(&self, steps: Vec<Operation>) -> Next {
        let granted = steps.iter().copied().filter(|&step| self.tickets.is_granted(step)).collect();
        let entries = steps.iter().map(|&step| Stamped { at: self.now, entry: self.start_of_step(step) }).collect();
        Next::StartThrottled(ThrottledStart { entries, granted, steps })
    }

    /// Opens the attempts whose starts have been committed.
    pub fn open_throttled(&mut self, ThrottledStart { entries, steps, .. }: ThrottledStart) -> Work {
        let mut entries = entries.iter();
        self.open_steps(steps, |machine, _| machine.apply(entries.next().expect("each step has its start")))
    }
}
