//! `interrupt_on`: an unread event cuts a step short, and stays in the mailbox.

use std::collections::BTreeSet;

use super::{Machine, MailRead, Next};
use crate::journal::entry::{Entry, StepFailed};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;

/// The answer of [`Machine::interruption`].
#[derive(Debug, PartialEq)]
pub enum Interruption {
    /// Call [`Machine::interrupt_instance`] and drop the instance, unless the guest asks for a turn first.
    Due,
    NotYet,
    /// Call [`Machine::supply_mail`] with the result of this read, and ask again.
    NeedMail(MailRead),
}

/// Identifies the bodies that keep a guest from asking for work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holders {
    times_asked: u64,
    count: usize,
    running: Option<Operation>,
}

/// The armed steps that an event would cut short.
#[derive(Debug, Default)]
pub(super) struct Interruptible {
    steps: BTreeSet<(String, Operation)>,
    /// The event types that have had a new step or a new event since they were last found to have nothing unread.
    unchecked: BTreeSet<String>,
}

impl Interruptible {
    pub fn insert(&mut self, event_type: &str, operation: Operation) {
        self.steps.insert((event_type.into(), operation));
        self.unchecked.insert(event_type.into());
    }

    pub fn remove(&mut self, event_type: &str, operation: Operation) {
        self.steps.remove(&(event_type.into(), operation));
    }

    pub fn notice_mail(&mut self, event_type: &str) {
        if self.of(event_type).next().is_some() {
            self.unchecked.insert(event_type.into());
        }
    }

    fn of(&self, event_type: &str) -> impl Iterator<Item = Operation> {
        self.steps.range((event_type.into(), 0)..(event_type.into(), Operation::MAX)).map(|&(_, operation)| operation)
    }
}

impl Machine {
    /// Returns a value if events could interrupt all the bodies that keep the guest from asking for work. The value
    /// changes whenever those bodies do.
    ///
    /// Only dropping the instance stops such a body. So a wave ends only if all of its bodies are interrupted, and
    /// handler code could not continue sooner anyway.
    pub fn interruptible_instance(&self) -> Option<Holders> {
        if self.interruptible.steps.is_empty() {
            return None;
        }
        let holders = self.holders();
        let is_interruptible =
            !holders.is_empty() && holders.iter().all(|&step| self.step(step).interrupt_on().is_some());
        is_interruptible.then(|| Holders {
            times_asked: self.times_asked(),
            count: holders.len(),
            running: self.running_step(),
        })
    }

    /// Says whether an unread event interrupts each of those bodies.
    pub fn interruption(&mut self) -> Interruption {
        let holders = self.holders();
        match self.interrupted(&holders) {
            Ok(hit) if !hit.is_empty() && hit.len() == holders.len() => Interruption::Due,
            Ok(_) => Interruption::NotYet,
            Err(read) => Interruption::NeedMail(read),
        }
    }

    /// Fails every open attempt, after [`Interruption::Due`].
    pub fn interrupt_instance(&mut self) {
        let mut cause = String::new();
        for operation in self.holders() {
            cause = format!("the body of {:?} did not stop when it was interrupted", self.pending[&operation].name);
            self.end_attempt(operation, |machine| machine.fail_interrupted(operation));
        }
        self.give_up_attempts(&cause);
    }

    fn holders(&self) -> Vec<Operation> {
        if self.takes_turns() { Vec::from_iter(self.running_step()) } else { self.open.steps().collect() }
    }

    /// Ends the open attempts that are interrupted, in a guest that takes turns.
    pub(super) fn stop_interrupted(&mut self) -> Result<(), MailRead> {
        if self.interruptible.unchecked.is_empty() {
            return Ok(());
        }
        for operation in self.interrupted(&Vec::from_iter(self.open.steps()))? {
            self.turns.stop(operation, self.interruption_of(operation));
            self.end_attempt(operation, |machine| machine.fail_interrupted(operation));
        }
        Ok(())
    }

    /// Fails the interrupted steps that are about to start, or are in their back-off.
    pub(super) fn interrupt_idle_steps(&mut self) -> Option<Next> {
        let mut hit = BTreeSet::new();
        for event_type in &self.interruptible.unchecked {
            match self.mailbox.has_unread(event_type) {
                Ok(true) => hit.extend(self.interruptible.of(event_type)),
                Ok(false) => {}
                Err(read) => return Some(Next::NeedMail(read)),
            }
        }
        // The event came between two slices of arming, and an open attempt has to be stopped first.
        if hit.iter().any(|&operation| self.open.contains(operation)) {
            return Some(Next::AskAgain);
        }
        self.interruptible.unchecked.clear();
        // Each step gets a start first, because replay takes a start to mean that all earlier results were delivered.
        for &operation in &hit {
            if self.pending[&operation].started.is_none() {
                self.start_attempt(operation);
            }
        }
        for operation in hit {
            self.fail_interrupted(operation);
        }
        self.deliver_step()
    }

    fn interrupted(&mut self, steps: &[Operation]) -> Result<Vec<Operation>, MailRead> {
        let mut hit = Vec::new();
        for &operation in steps {
            if let Some(event_type) = self.pending[&operation].kind.interrupt_on()
                && self.mailbox.has_unread(event_type)?
            {
                hit.push(operation);
            }
        }
        Ok(hit)
    }

    fn interruption_of(&self, operation: Operation) -> Failure {
        let event_type = self.step(operation).interrupt_on().unwrap_or_default();
        let message = format!("an event of type {event_type:?} cut the step short, and is still in the mailbox");
        let details = Json::of(&serde_json::json!({ "type": event_type }));
        Failure::permanent(code::INTERRUPTED, message).with_details(Some(details))
    }

    fn fail_interrupted(&mut self, operation: Operation) {
        let name = self.pending[&operation].name.clone();
        let attempt = self.step(operation).attempts;
        let error = self.interruption_of(operation);
        self.write(Entry::StepFailed(StepFailed { operation, name, attempt, error, ahead_of: None }));
    }
}
