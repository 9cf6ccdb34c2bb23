//! Streams a run's journal as it grows, with the chunks of its bodies in between.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::Stream;

use super::tail::Tail;
use super::{Queries, entry_for_callers};
use crate::engine::storage::missing;
use crate::engine::types::Update;
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::limits::KIB;
use crate::model::stream::{Output, Place};
use crate::model::work::Chunk;

const PAGE_BYTES: usize = 16 * KIB;

struct RunStream {
    tail: Tail,
    /// The last entry that has been read.
    after: Seq,
    /// Entries that have been read and not yet passed on.
    page: VecDeque<Update>,
}

impl Queries {
    pub async fn stream(
        self: &Arc<Self>,
        namespace: &str,
        id: &str,
        after: Place,
    ) -> Result<impl Stream<Item = Result<Update, Error>> + Send + use<>, Error> {
        let tail = Tail::new(self, self.storage.find_run(namespace, id).await?, after);
        let stream = RunStream { tail, after: after.entry(), page: VecDeque::new() };
        Ok(futures::stream::try_unfold(stream, |mut stream| async {
            Ok(stream.next().await?.map(|update| (update, stream)))
        }))
    }
}

impl RunStream {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            if let Some(entry) = self.page.pop_front() {
                return Ok(Some(entry));
            }
            let Tail { row, items, is_caught_up, .. } = &mut self.tail;
            self.after = self.after.max(row.kept_from - 1);
            while let Some((place, output)) = items.pop_front_if(|(place, _)| place.entry() <= self.after) {
                // This stream has no marks, since its entries say the same.
                if let Output::Chunk(chunk) = output {
                    return Ok(Some(Update::Chunk(Chunk { id: place.id(), ..chunk })));
                }
            }
            let end = items.front().map(|(place, _)| place.entry()).or(is_caught_up.then_some(row.last_seq));
            if let Some(end) = end.filter(|&end| self.after < end) {
                self.read_up_to(end).await?;
            } else if !self.tail.advance().await? {
                return Ok(None);
            }
        }
    }

    async fn read_up_to(&mut self, end: Seq) -> Result<(), Error> {
        let Tail { queries, row, .. } = &mut self.tail;
        let page = queries.storage.page(row.key, self.after, PAGE_BYTES).await?;
        let records = page.records();
        if !records.as_ref().is_ok_and(|records| !records.is_empty()) {
            // Retention may have removed these entries while the reader took its time.
            let kept_from = queries.storage.reader().run(row.key).await?.map_or(0, |row| row.kept_from);
            if kept_from > self.after + 1 {
                self.after = kept_from - 1;
                return Ok(());
            }
        }
        for record in records?.iter().take_while(|record| record.seq <= end) {
            self.page.push_back(Update::Entry(entry_for_callers(record)?));
            self.after = record.seq;
        }
        if self.page.is_empty() { Err(missing(self.after + 1).into()) } else { Ok(()) }
    }
}
