//! Reads a run's grants, and starts the attempts that use them.

use std::collections::BTreeSet;

use super::{Halt, Owner, Session};
use crate::engine::storage::Checked;
use crate::journal::machine::{Machine, ThrottledStart};
use crate::model::throttle::{Ticket, TicketChange, TicketKey, TicketMove, TicketState};
use crate::model::work::Work;
use crate::model::writes::{Changes, Write};

impl Session {
    /// Also puts the tickets that were set aside back into their lines, since the run is ready for its turns again.
    pub(super) async fn read_tickets(&self) -> Result<(), Halt> {
        let (mut tickets, mut missing) = self.stored_tickets().await?;
        if !missing.is_empty() {
            // New code may have stopped naming that throttle, and the end of its ticket may still be in the outbox.
            self.owner.outbox.sync().await?;
            (tickets, missing) = self.stored_tickets().await?;
        }
        if missing.is_empty() && tickets.iter().any(|ticket| ticket.state == TicketState::Aside) {
            self.owner.outbox.add(Changes {
                tickets: vec![TicketChange::Rejoin],
                at: self.time(),
                ..Changes::default()
            });
        }
        self.with_machine(|machine| machine.supply_tickets(&tickets, &missing));
        Ok(())
    }

    /// Also returns the throttles that do not exist, among those of the tickets that were set aside.
    async fn stored_tickets(&self) -> Result<(Vec<Ticket>, BTreeSet<String>), Halt> {
        let storage = &self.deps().storage;
        let tickets = storage.retry(|| storage.throttles().tickets_for_owner(self.owner.run)).await?;
        let aside = tickets.iter().filter(|ticket| ticket.state == TicketState::Aside);
        let mut missing = BTreeSet::new();
        for throttle in BTreeSet::from_iter(aside.map(|ticket| &ticket.throttling.throttle)) {
            if !storage.retry(|| storage.throttles().has_throttle(&self.header.namespace, throttle)).await? {
                missing.insert(throttle.clone());
            }
        }
        Ok((tickets, missing))
    }

    /// Returns `None` if a grant has been taken back, so that the machine must decide again.
    pub(super) async fn start_throttled(&self, start: ThrottledStart) -> Result<Option<Work>, Halt> {
        let Owner { run, outbox, .. } = &self.owner;
        let mut changes = Changes::default();
        for entry in &start.entries {
            changes.push(entry);
        }
        let use_grant = |&operation| Write::Ticket {
            ticket: TicketKey { run: *run, operation },
            change: TicketMove::Start,
            at: changes.at,
        };
        let grants = start.granted.iter().map(use_grant).collect();
        if outbox.commit_with(changes, grants).await?.map_err(Halt::damaged)? == Checked::Conflict {
            // This fails if the conflict was over the run, which then has another owner.
            outbox.sync().await?;
            self.with_machine(Machine::expect_tickets);
            return Ok(None);
        }
        for entry in &start.entries {
            self.telemetry.record(entry);
        }
        Ok(Some(self.with_machine(|machine| machine.open_throttled(start))))
    }
}
