//! Lists the events that a run has accepted.

use super::{LIST_BYTES, Queries};
use crate::engine::types::{Event, List, Paging};
use crate::model::error::Error;

impl Queries {
    pub async fn list_events(&self, namespace: &str, id: &str, paging: Paging) -> Result<List<Event>, Error> {
        let limit = paging.limit()?;
        let after = paging.position()?.unwrap_or(0);
        let run = self.storage.find_run(namespace, id).await?.key;
        let mut rows = self.storage.reader().events(run, after, limit + 1).await?;
        let mut bytes = 0;
        let fitting = rows.iter().take(limit).take_while(|row| {
            bytes += row.bytes;
            bytes <= LIST_BYTES as u64
        });
        let fitting = fitting.count();
        let next = (fitting < rows.len()).then(|| rows[fitting - 1].seq.to_string());
        rows.truncate(fitting);
        let received = self.storage.received(run, &rows).await??;
        let items = rows.into_iter().zip(received).map(|(row, received)| Event {
            id: row.seq.to_string(),
            event_type: row.event_type,
            payload: received.payload,
            sender: received.sender,
            accepted_at: row.accepted_at,
            consumed: row.consumed,
        });
        Ok(List { items: items.collect(), next })
    }
}
