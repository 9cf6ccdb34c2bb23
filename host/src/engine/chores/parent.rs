//! Writes the outcomes of ended children to their parent's journal.

use super::Chores;
use crate::engine::commands::Amended;
use crate::journal::entry::{Entry, Stamped};
use crate::journal::family;
use crate::model::error::Error;
use crate::model::facts::Usage;
use crate::model::failure::Failure;
use crate::model::limits::MIB;
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::writes::Changes;

/// A write takes no further outcome once it is larger than this.
const WRITE_BYTES: usize = 4 * MIB;

impl Chores {
    pub(super) async fn tell_parent(&self, parent: RunKey, mut children: Vec<&RunRow>) -> Result<(), Error> {
        let reader = self.storage.reader();
        children.sort_by_key(|child| child.updated_at);
        let _lock = self.storage.write_lock(parent).await;
        while let Some(row) = reader.run(parent).await?.filter(|row| !row.status.has_ended()) {
            let now = self.environment.now();
            let mut changes = Changes::default();
            let mut usage = row.usage.clone();
            let mut has_all = true;
            for &child in &children {
                let known = reader.child(parent, &child.header.id).await?;
                if known.is_none_or(|known| known.key != child.key || known.ended.is_some()) {
                    continue;
                }
                if changes.bytes() > WRITE_BYTES {
                    has_all = false;
                    break;
                }
                changes.push(&Stamped { at: now.max(row.updated_at), entry: self.outcome(child, &mut usage).await? });
                if changes.state.is_none() && !reader.waits(parent, Some(&child.header.id), 1).await?.is_empty() {
                    changes.wake(&row, now);
                }
            }
            if changes.entries() == 0 || (self.commands.amend(&row, changes).await? == Amended::Committed && has_all) {
                break;
            }
        }
        Ok(())
    }

    /// A child whose output cannot be read counts as failed, so that its parent does not wait for ever.
    async fn outcome(&self, child: &RunRow, parent_usage: &mut Usage) -> Result<Entry, Error> {
        Ok(match self.storage.output(child).await? {
            Ok(output) => family::outcome(child, output, parent_usage),
            Err(unreadable) => {
                let failed =
                    RunRow { status: Status::Failed, error: Some(Failure::damaged(unreadable)), ..child.clone() };
                family::outcome(&failed, None, parent_usage)
            }
        })
    }
}
