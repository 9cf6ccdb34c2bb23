//! Writes the outcome of an ask to the journals of the runs that wait for it.

use futures::{StreamExt, stream};

use super::{Chores, READS_AT_ONCE};
use crate::engine::commands::Amended;
use crate::journal::entry::{Entry, ReplyReceived, Stamped};
use crate::model::Seq;
use crate::model::ask::{AskOutcome, Asker};
use crate::model::error::{Code, Error};
use crate::model::rows::RunKey;
use crate::model::writes::{Changes, Write};

const PAGE: usize = 256;

impl Chores {
    /// Replies to the askers of that event, if it has an outcome. Without an event, the run must have ended.
    pub(super) async fn reply_to_askers(&self, run: RunKey, event: Option<Seq>) -> Result<(), Error> {
        loop {
            let askers = self.storage.reader().askers(run, event, PAGE).await?;
            let replies = stream::iter(askers).map(|(event, asker)| self.reply_to(run, event, asker));
            // A failure stops no other reply.
            let results: Vec<_> = replies.buffer_unordered(4 * READS_AT_ONCE).collect().await;
            let served = Vec::from_iter(results.iter().flatten().flatten().cloned());
            let is_last_page = served.len() < PAGE;
            if !served.is_empty() {
                self.storage.commit(served).await?;
            }
            if is_last_page {
                return results.into_iter().try_for_each(|result| result.map(drop));
            }
        }
    }

    /// Returns the write that removes the asker, or `None` if its ask is still open.
    async fn reply_to(&self, run: RunKey, event: Seq, asker: Asker) -> Result<Option<Write>, Error> {
        let outcome = match self.storage.outcome_of_ask(run, event).await {
            Ok(None) => return Ok(None),
            Ok(Some(outcome)) => outcome,
            // The asker must not wait for ever.
            Err(error) if error.code == Code::Damaged => AskOutcome::Unanswered(error),
            Err(error) => return Err(error),
        };
        let entry = Entry::ReplyReceived(ReplyReceived::new(asker.operation, outcome));
        let reader = self.storage.reader();
        let mut lock = self.storage.write_lock(asker.run).await;
        while let Some(row) = reader.run(asker.run).await?
            && reader.lacks_reply(asker).await?
        {
            let now = self.environment.now();
            let mut changes = Changes::of(&Stamped { at: now.max(row.updated_at), entry: entry.clone() });
            changes.wake(&row, now);
            if self.commands.amend(&row, changes).await? == Amended::Committed {
                break;
            }
            lock.lost_race();
        }
        Ok(Some(Write::ForgetAsker { run, event, asker }))
    }
}
