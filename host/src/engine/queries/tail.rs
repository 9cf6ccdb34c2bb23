//! Follows a run's row and its chunks as they are stored. The stream of a journal and that of a link both read through it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Queries;
use crate::engine::signals::Subscription;
use crate::journal::chunks;
use crate::model::error::{Code, Error};
use crate::model::limits::KIB;
use crate::model::rows::RunRow;
use crate::model::stream::{Output, Place};

const PAGE_BYTES: usize = 32 * KIB;
/// A lost notice delays a stream by this long at most.
const POLL: Duration = Duration::from_secs(5);

pub(super) struct Tail {
    pub queries: Arc<Queries>,
    pub row: RunRow,
    /// The chunks and marks that have been read and not yet passed on.
    pub items: VecDeque<(Place, Output)>,
    /// Whether every chunk that precedes the last entry of `row` has been read.
    pub is_caught_up: bool,
    read_to: Place,
    subscription: Subscription,
    next_poll: Instant,
}

impl Tail {
    pub fn new(queries: &Arc<Queries>, row: RunRow, after: Place) -> Self {
        Self {
            queries: queries.clone(),
            subscription: queries.signals.subscribe(row.key),
            row,
            items: VecDeque::new(),
            is_caught_up: false,
            read_to: after,
            next_poll: Instant::now(),
        }
    }

    /// Reads on, after a wait for news if all has been read. It returns false once nothing more can come: the run has
    /// ended or was deleted, or the host is stopping.
    pub async fn advance(&mut self) -> Result<bool, Error> {
        if self.is_caught_up {
            if self.row.status.has_ended() {
                return Ok(false);
            }
            let announced = tokio::select! {
                biased;
                () = self.queries.tasks.stopping() => return Ok(false),
                () = tokio::time::sleep_until(self.next_poll) => None,
                end = self.subscription.changed() => Some(end),
            };
            // Most commits of a run that streams add no entry, and leave its row as it was.
            if announced.is_some_and(|end| end <= self.row.last_seq) && self.read_chunks().await? {
                return Ok(true);
            }
        }
        let Some(row) = self.queries.storage.reader().run(self.row.key).await? else { return Ok(false) };
        self.row = row;
        self.next_poll = Instant::now() + POLL;
        // The chunks are read after the row, so that none comes after the end of its attempt.
        let may_expire = self.row.facts.streamed.is_some() && self.read_to.entry() < self.row.replay_from;
        self.read_chunks().await?;
        // Retention may have removed chunks between the two reads.
        if may_expire && let Some(row) = self.queries.storage.reader().run(self.row.key).await? {
            self.row.kept_from = row.kept_from;
        }
        Ok(true)
    }

    /// Returns whether it has found any.
    async fn read_chunks(&mut self) -> Result<bool, Error> {
        if self.row.facts.streamed.is_none() {
            self.is_caught_up = true;
            return Ok(false);
        }
        let page = self.queries.storage.reader().chunks(self.row.key, self.read_to, PAGE_BYTES).await?;
        self.is_caught_up = page.is_last;
        for (last, bytes) in &page.rows {
            let items = chunks::decode(*last, bytes).map_err(|error| {
                let message =
                    format!("the chunks after entry {} cannot be read: {error}; restore a backup", last.entry());
                Error::new(Code::Damaged, message)
            })?;
            self.items.extend(items.into_iter().filter(|&(place, _)| place > self.read_to));
            self.read_to = *last;
        }
        Ok(!page.rows.is_empty())
    }
}
