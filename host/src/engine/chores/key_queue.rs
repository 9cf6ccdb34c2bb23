//! Gives the free slots of a concurrency key to the runs that are first in its queue.

use super::Chores;
use crate::engine::commands::Amended;
use crate::journal::family;
use crate::model::error::Error;

impl Chores {
    pub(super) async fn advance_queue(&self, namespace: &str, key: &str) -> Result<(), Error> {
        let reader = self.storage.reader();
        let mut admitted = 0;
        while let (held, Some(first)) = reader.key_use(namespace, key).await? {
            // A queued run has no owner, so nothing writes to it often enough to need `lost_race`.
            let _lock = self.storage.write_lock(first).await;
            let Some(row) = reader.run(first).await?.filter(|row| row.is_queued() && !row.status.has_ended()) else {
                continue;
            };
            // Short runs free their slots as fast as this loop fills them, and the rest of this batch would wait.
            // So the loop stops at the key's limit. Each admitted run leaves another chore when it ends.
            let wanted = row.header.concurrency.as_ref().filter(|wanted| admitted < wanted.limit);
            let Some(slot) = wanted.and_then(|wanted| family::free_slot(wanted, &held)) else { break };
            let changes = family::admit(row.status, slot, self.environment.now().max(row.updated_at));
            if self.commands.amend(&row, changes).await? == Amended::Committed {
                admitted += 1;
            }
        }
        Ok(())
    }
}
