//! Streams what a link shows: a run's chunks, their marks and its status. It never reads the journal's payloads.

use std::sync::Arc;

use futures::{Stream, StreamExt};

use super::Queries;
use super::tail::Tail;
use crate::model::error::Error;
use crate::model::stream::{Hole, HoleCause, Output, Place, StatusUpdate};

/// Anyone can have a token checked, which reads a run's first entry. This many checks at once leave the store to others.
pub const CHECKS_AT_ONCE: usize = 2;

/// An event, and the place at which a reader that has it goes on. A status has a place only if it is the last.
type Event = (Option<Place>, Output);

struct LinkStream {
    tail: Tail,
    passed_on_to: Place,
    status: Option<StatusUpdate>,
}

impl Queries {
    /// Returns `None` if the run has ended, and the reader has had all of it.
    pub async fn follow_link(
        self: &Arc<Self>,
        token: &str,
        after: Place,
    ) -> Result<Option<impl Stream<Item = Result<Event, Error>> + Send + use<>>, Error> {
        let permit = self.link_permits.acquire().await;
        let (row, expires_at) = self.storage.check_link(token, self.environment.now()).await?;
        drop(permit);
        if row.status.has_ended() && after >= Place::of_entry(row.last_seq) {
            return Ok(None);
        }
        let stream = LinkStream { tail: Tail::new(self, row, after), passed_on_to: after, status: None };
        let events = futures::stream::try_unfold(stream, |mut stream| async {
            Ok(stream.next().await?.map(|event| (event, stream)))
        });
        let environment = self.environment.clone();
        Ok(Some(events.take_until(async move { environment.clock().sleep_until(expires_at).await })))
    }
}

impl LinkStream {
    async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            let Tail { row, items, is_caught_up, .. } = &mut self.tail;
            let first_kept = Place::of_entry(row.kept_from);
            if row.kept_from > 1 && row.facts.streamed.is_some() && self.passed_on_to < first_kept {
                self.passed_on_to = first_kept;
                items.retain(|&(place, _)| place > first_kept);
                let hole = Hole { operation: None, attempt: None, cause: HoleCause::Expired };
                return Ok(Some((Some(first_kept), Output::Hole(hole))));
            }
            if let Some((place, output)) = items.pop_front() {
                self.passed_on_to = place;
                return Ok(Some((Some(place), output)));
            }
            if *is_caught_up {
                let end = Place::of_entry(row.last_seq);
                self.passed_on_to = self.passed_on_to.max(end);
                let facts = &row.facts;
                let status = StatusUpdate {
                    status: row.status,
                    message: facts.message.clone(),
                    progress: facts.progress.clone(),
                };
                if self.status.as_ref() != Some(&status) {
                    self.status = Some(status.clone());
                    return Ok(Some((row.status.has_ended().then_some(end), Output::Status(status))));
                }
            }
            if !self.tail.advance().await? {
                return Ok(None);
            }
        }
    }
}
