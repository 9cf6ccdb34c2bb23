//! Reads what `journal::accept` needs to know about a mailbox, and has it decide on a batch of events.

use super::Preparer;
use crate::journal::accept::{Acceptance, EventBatch, MailboxState};
use crate::journal::entry::EventReceived;
use crate::model::error::Error;
use crate::model::rows::{RunRow, Status};
use crate::model::writes::Changes;

pub struct PreparedEvents {
    /// One decision for each event, in the same order.
    pub decisions: Vec<Result<Acceptance, Error>>,
    /// `None` if no event was accepted. The write of these changes must expect the revision that they were decided at.
    pub changes: Option<Changes>,
}

impl Preparer {
    pub async fn prepare_events(&self, row: &RunRow, events: &[EventReceived]) -> Result<PreparedEvents, Error> {
        let mut batch = EventBatch::new(row, self.environment.now());
        let mut decisions = Vec::new();
        for event in events {
            decisions.push(batch.offer(event, &self.read_mailbox(row, event, events).await?));
        }
        Ok(PreparedEvents { decisions, changes: batch.into_changes() })
    }

    /// Reads only as much as the decision on this event needs.
    async fn read_mailbox(
        &self,
        row: &RunRow,
        event: &EventReceived,
        batch: &[EventReceived],
    ) -> Result<MailboxState, Error> {
        let mut state = MailboxState::default();
        if let Some(key) = &event.idempotency_key
            && let Some(first) = self.storage.reader().event_with_key(row.key, key).await?
        {
            state.same_key = Some((first.seq, self.storage.received(row.key, &[first]).await??.remove(0)));
        } else if let Some(retry) = self.storage.newest_retry(row).await? {
            state.newest_retry = Some((retry.header.id.clone(), retry.status));
        } else if let Some(operation) = event.wait {
            let wait = self.storage.reader().wait(row.key, operation).await?;
            if let Some(wait) = wait.filter(|wait| wait.event_type.as_ref() == Some(&event.event_type)) {
                let has_unnamed =
                    batch.iter().any(|other| other.wait.is_none() && other.event_type == event.event_type);
                state = self.storage.mailbox_state(row, &event.event_type, vec![wait], has_unnamed).await?;
            }
        } else if row.status == Status::Waiting {
            state.waits = self.storage.reader().waits(row.key, Some(&event.event_type), 1).await?;
        }
        Ok(state)
    }
}
