//! Writes the outcomes of ended children to their parent's journal.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Chores, READS_AT_ONCE};
use crate::engine::commands::Amended;
use crate::journal::entry::{Entry, Stamped};
use crate::journal::family;
use crate::journal::segment::Unreadable;
use crate::model::error::Error;
use crate::model::facts::Usage;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::MIB;
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::writes::Changes;

/// A write takes no further outcome once it is larger than this.
const WRITE_BYTES: usize = 4 * MIB;

/// The end of a child, which its parent has not been told of.
struct News<'a> {
    child: &'a RunRow,
    output: Result<Option<Json>, Unreadable>,
    /// Whether the parent is parked, and waits for this child.
    is_awaited: bool,
}

impl Chores {
    pub(super) async fn tell_parent(&self, parent: RunKey, mut children: Vec<&RunRow>) -> Result<(), Error> {
        let reader = self.storage.reader();
        children.sort_by_key(|child| child.updated_at);
        let mut lock = self.storage.write_lock(parent).await;
        while let Some(row) = reader.run(parent).await?.filter(|row| !row.status.has_ended()) {
            let now = self.environment.now();
            let mut changes = Changes::default();
            let mut usage = row.usage.clone();
            let mut has_all = true;
            let mut reads = stream::iter(0..children.len())
                .map(|index| self.read_news(&row, children[index]))
                .buffered(READS_AT_ONCE);
            while let Some(news) = reads.try_next().await? {
                let Some(News { child, output, is_awaited }) = news else { continue };
                if changes.bytes() > WRITE_BYTES {
                    has_all = false;
                    break;
                }
                changes.push(&Stamped { at: now.max(row.updated_at), entry: outcome(child, output, &mut usage) });
                if is_awaited {
                    changes.wake(&row, now);
                }
            }
            drop(reads);
            if changes.entries() == 0 {
                break;
            }
            match self.commands.amend(&row, changes).await? {
                Amended::Committed if has_all => break,
                Amended::Committed => {}
                Amended::Conflict => lock.lost_race(),
            }
        }
        Ok(())
    }

    /// Returns `None` if the parent knows of this child's end already.
    async fn read_news<'a>(&self, parent: &RunRow, child: &'a RunRow) -> Result<Option<News<'a>>, Error> {
        let reader = self.storage.reader();
        let known = reader.child(parent.key, child.header.first_id()).await?;
        if known.is_none_or(|known| known.key != child.key || known.ended.is_some()) {
            return Ok(None);
        }
        let is_awaited = parent.status == Status::Waiting
            && !reader.waits(parent.key, Some(child.header.first_id()), 1).await?.is_empty();
        match self.storage.output(child).await? {
            // The chore stays, for a host of a newer release.
            Err(unreadable) if unreadable.is_too_new() => Err(unreadable.into()),
            output => Ok(Some(News { child, output, is_awaited })),
        }
    }
}

/// A child whose output cannot be read counts as failed, so that its parent does not wait for ever.
fn outcome(child: &RunRow, output: Result<Option<Json>, Unreadable>, parent_usage: &mut Usage) -> Entry {
    match output {
        Ok(output) => family::outcome(child, output, parent_usage),
        Err(unreadable) => {
            let failed = RunRow { status: Status::Failed, error: Some(Failure::damaged(unreadable)), ..child.clone() };
            family::outcome(&failed, None, parent_usage)
        }
    }
}
