//! Streams a run's journal as it grows, with the chunks of its bodies in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tokio::time::Instant;

use super::{Queries, entry_for_callers};
use crate::engine::cluster::Notice;
use crate::engine::signals::Subscription;
use crate::engine::storage::missing;
use crate::engine::types::Update;
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::limits::KIB;
use crate::model::rows::RunKey;

const PAGE_BYTES: usize = 16 * KIB;
/// A lost notice delays an entry by this long at most.
const POLL: Duration = Duration::from_secs(5);

struct RunStream {
    queries: Arc<Queries>,
    run: RunKey,
    subscription: Subscription,
    /// The last entry that has been read.
    after: Seq,
    /// Entries that have been read and not yet passed on.
    page: VecDeque<Update>,
    next_poll: Instant,
}

impl Queries {
    pub async fn stream(
        self: &Arc<Self>,
        namespace: &str,
        id: &str,
        after: Seq,
    ) -> Result<impl Stream<Item = Result<Update, Error>> + Send + use<>, Error> {
        let run = self.storage.find_run(namespace, id).await?.key;
        let subscription = self.signals.subscribe(run);
        let stream = RunStream {
            queries: self.clone(),
            run,
            subscription,
            after,
            page: VecDeque::new(),
            next_poll: Instant::now(),
        };
        Ok(futures::stream::try_unfold(stream, |mut stream| async {
            Ok(stream.next().await?.map(|update| (update, stream)))
        }))
    }
}

impl RunStream {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            let queued = self.page.pop_front().or_else(|| self.subscription.take_chunk(self.after).map(Update::Chunk));
            if queued.is_some() {
                return Ok(queued);
            }
            let Queries { storage, cluster, tasks, .. } = &*self.queries;
            let is_poll = self.next_poll <= Instant::now();
            if is_poll {
                cluster.send(&Notice::Watching(self.run));
            }
            let Some(row) = storage.reader().run(self.run).await? else { return Ok(None) };
            self.after = self.after.max(row.kept_from - 1);
            if is_poll || !cluster.is_shared() {
                self.subscription.assume_announced(row.last_seq);
                self.next_poll = Instant::now() + POLL;
            }
            // Another host's chunks arrive among its notices, so reading ahead of the notices would skip those chunks.
            let last_seq = row.last_seq.min(self.subscription.announced_end());
            // The queue is looked at after the row, so that no chunk comes after the end of its attempt.
            let next_chunk_follows = self.subscription.next_chunk_follows();
            let end = next_chunk_follows.unwrap_or(last_seq);
            if self.after < end {
                self.read_up_to(end).await?;
            } else if next_chunk_follows.is_none() {
                if row.status.has_ended() && last_seq == row.last_seq {
                    return Ok(None);
                }
                tokio::select! {
                    biased;
                    () = self.subscription.changed() => {}
                    () = tokio::time::sleep_until(self.next_poll) => {}
                    () = tasks.stopping() => return Ok(None),
                }
            }
        }
    }

    async fn read_up_to(&mut self, end: Seq) -> Result<(), Error> {
        let page = self.queries.storage.page(self.run, self.after, PAGE_BYTES).await?;
        for record in page.records()?.iter().take_while(|record| record.seq <= end) {
            self.page.push_back(Update::Entry(entry_for_callers(record)?));
            self.after = record.seq;
        }
        if self.page.is_empty() { Err(missing(self.after + 1).into()) } else { Ok(()) }
    }
}
