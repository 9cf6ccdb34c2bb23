//! `interrupt_on`: an unread event cuts a step short, and stays in the mailbox.

use super::{Kind, Machine, MailRead, Next};
use crate::journal::entry::{Entry, StepFailed};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;

/// The answer of [`Machine::interrupt_wave`].
#[derive(Debug, PartialEq)]
pub enum Interruption {
    /// Every open step has failed. The caller must drop the instance, since nothing else stops a body.
    Interrupted,
    /// At least one open body has no event that interrupts it.
    NotYet,
    /// Call [`Machine::supply_mail`] with the result of this read, and ask again.
    NeedMail(MailRead),
}

impl Machine {
    /// Returns a value if events could interrupt the whole wave. The value changes whenever the set of open bodies
    /// does.
    ///
    /// Only dropping the instance stops a body, so the wave ends only if all of its bodies are interrupted. Handler
    /// code could not continue sooner anyway.
    pub fn interruptible_wave(&self) -> Option<(u64, usize)> {
        let is_interruptible =
            self.in_wave() && self.wave.keys().all(|operation| self.interruptible.contains(operation));
        is_interruptible.then_some((self.waves, self.wave.len()))
    }

    /// Ends the wave if an unread event interrupts each of its open bodies.
    pub fn interrupt_wave(&mut self) -> Interruption {
        let hit = match self.interrupted(self.wave.keys().copied().collect()) {
            Ok(hit) => hit,
            Err(read) => return Interruption::NeedMail(read),
        };
        if hit.is_empty() || hit.len() < self.wave.len() {
            return Interruption::NotYet;
        }
        self.write_reports();
        self.end_log_of_wave();
        self.wave.clear();
        for operation in hit {
            self.fail_interrupted(operation);
        }
        Interruption::Interrupted
    }

    /// Fails the interrupted steps that are about to start, or are in their back-off.
    pub(super) fn interrupt_idle_steps(&mut self) -> Option<Next> {
        let hit = match self.interrupted(self.interruptible.iter().copied().collect()) {
            Ok(hit) => hit,
            Err(read) => return Some(Next::NeedMail(read)),
        };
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

    fn interrupted(&mut self, steps: Vec<Operation>) -> Result<Vec<Operation>, MailRead> {
        let mut hit = Vec::new();
        for operation in steps {
            if let Kind::Step(step) = &self.pending[&operation].kind
                && let Some(event_type) = step.interrupt_on()
                && self.mailbox.has_unread(event_type)?
            {
                hit.push(operation);
            }
        }
        Ok(hit)
    }

    fn fail_interrupted(&mut self, operation: Operation) {
        let name = self.pending[&operation].name.clone();
        let step = self.step(operation);
        let event_type = step.interrupt_on().unwrap_or_default();
        let message = format!("an event of type {event_type:?} cut the step short, and is still in the mailbox");
        let details = Json::of(&serde_json::json!({ "type": event_type }));
        let error = Failure::permanent(code::INTERRUPTED, message).with_details(Some(details));
        self.write(Entry::StepFailed(StepFailed { operation, name, attempt: step.attempts, error }));
    }
}
