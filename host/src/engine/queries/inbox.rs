//! The inbox: the open waits that have a prompt.

use std::collections::{BTreeSet, HashMap};

use super::{LIST_BYTES, Queries};
use crate::engine::types::{InboxFilter, List, Paging, Question};
use crate::model::Operation;
use crate::model::error::Error;
use crate::store::{PromptQuery, StoreError};

impl Queries {
    /// A wait is left out if its deadline has passed, or if an unread event will answer it.
    pub async fn inbox(&self, namespace: &str, filter: InboxFilter, paging: Paging) -> Result<List<Question>, Error> {
        let limit = paging.limit()?;
        let InboxFilter { event_type, handler, run } = filter;
        let run = if let Some(id) = run { Some(self.storage.find_run(namespace, &id).await?.key) } else { None };
        let query = PromptQuery { namespace: namespace.into(), event_type, handler, run, after: paging.pair()? };
        let mut waits = self.storage.reader().prompts(query, limit + 1, LIST_BYTES).await?;
        let bytes: usize = waits.iter().flat_map(|(_, wait)| &wait.prompt).map(|prompt| prompt.as_str().len()).sum();
        let has_more = waits.len() > limit || bytes >= LIST_BYTES;
        waits.truncate(limit);
        let next = waits.last().filter(|_| has_more).map(|(run, wait)| format!("{run}.{}", wait.operation));

        let now = self.environment.now();
        let mut items = Vec::new();
        for waits in waits.chunk_by(|left, right| left.0 == right.0) {
            let row = match self.storage.reader().run(waits[0].0).await {
                Ok(Some(row)) => row,
                // A damaged run can take no answer, and must not hide the questions of other runs.
                Ok(None) | Err(StoreError::Lasting(_)) => continue,
                Err(error) => return Err(error.into()),
            };
            let mut unanswered: HashMap<&str, BTreeSet<Operation>> = HashMap::new();
            for (_, wait) in waits.iter().filter(|(_, wait)| wait.deadline.is_none_or(|end| now <= end)) {
                let event_type = wait.event_type.as_deref().unwrap_or_default();
                if row.unread_events > 0 && !unanswered.contains_key(event_type) {
                    let asked =
                        waits.iter().map(|(_, other)| other).filter(|other| other.event_type == wait.event_type);
                    let mailbox = self.storage.mailbox_state(&row, event_type, asked.cloned().collect(), false).await?;
                    unanswered.insert(event_type, mailbox.unanswered(std::iter::empty(), now));
                }
                if unanswered.get(event_type).is_none_or(|open| open.contains(&wait.operation)) {
                    items.push(Question {
                        run: row.header.id.clone(),
                        run_created_at: row.header.created_at,
                        handler: row.header.handler.clone(),
                        wait: wait.operation,
                        name: wait.name.clone(),
                        event_type: event_type.into(),
                        prompt: wait.prompt.clone().unwrap_or_default(),
                        deadline: wait.deadline,
                    });
                }
            }
        }
        Ok(List { items, next })
    }
}
