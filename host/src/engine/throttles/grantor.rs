//! The loop that finds the lines which have news or are due, and commits a decision about each.
//!
//! A decision commits only if no other came between, so any number of hosts could make them. One does, to save conflicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join};
use futures::{StreamExt, stream};

use super::Throttles;
use crate::engine::cluster::Duty;
use crate::engine::signals::Signal;
use crate::engine::storage::RETRY_DELAY;
use crate::engine::tasks::Tasks;
use crate::engine::telemetry::ThrottledLog;
use crate::journal::throttle::{self, Decision, LineState};
use crate::model::throttle::{Line, LineWrite, News, NextDecision, Taker, Ticket};
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::{self, CommitResult, Group, StoreError};

/// These bound a round, and so how long a line with a high rate waits for the others.
const NEWS_PER_ROUND: usize = 512;
const LINES_PER_ROUND: usize = 32;
const REVIEWS_PER_ROUND: usize = 4;
const READS_AT_ONCE: usize = 4;
/// A host that finds work this old stands in for the holder of the duty, who may have died and still have its lease. It
/// stops as soon as one of its decisions conflicts.
const OVERDUE_MS: u64 = 300;
/// A line whose decision has met a lasting error is tried again after this long, in case of a repair.
const DAMAGED_PAUSE_MS: u64 = 1000;
/// Bounds the memory for such lines. Any further one is tried only while it has news or is due.
const MOST_DAMAGED: usize = 1024;

/// What one round leaves to the next. A host that lacks it only does some work again.
#[derive(Default)]
struct Memory {
    stands_in: bool,
    /// For the news of each throttle that has changed, the key of the first line that is still to be decided afresh.
    reviews: BTreeMap<u64, String>,
    /// When each line that has met a lasting error is tried again.
    damaged: BTreeMap<Line, Timestamp>,
}

/// What a round has to do.
struct Agenda {
    /// The news of throttles that have changed.
    reviews: Vec<News>,
    /// The lines to decide, each with the ids of its news.
    lines: BTreeMap<Line, Vec<u64>>,
    /// Since when the oldest of all that has waited.
    since: Timestamp,
    /// When there is more to do, unless further news comes first.
    next: Timestamp,
}

/// A decision that is not committed yet.
struct Drafted {
    group: Group,
    due: Option<Timestamp>,
}

impl Throttles {
    /// Makes decisions until the host stops.
    pub async fn run(self: Arc<Self>, tasks: Arc<Tasks>) {
        let mut news = self.signals.listen(Signal::Throttles);
        let mut log = ThrottledLog::default();
        let mut memory = Memory::default();
        let rounds = async {
            loop {
                news.mark_unchanged();
                let next = match self.round(&mut memory, &mut log).await {
                    Ok(Some(next)) => next,
                    Ok(None) => {
                        tokio::time::sleep(self.environment.poll_period()).await;
                        continue;
                    }
                    Err(error) => {
                        log.log("throttled attempts have to wait", &error.to_string(), self.environment.now());
                        tokio::time::sleep(RETRY_DELAY).await;
                        continue;
                    }
                };
                tokio::select! {
                    biased;
                    _ = news.changed() => {}
                    () = self.environment.clock().sleep_until(next), if next < Timestamp::MAX => {}
                    () = tokio::time::sleep(self.environment.poll_period()) => {}
                }
            }
        };
        tasks.until_stopping(rounds).await;
    }

    /// Returns the time of the next round, or `None` if the work is left to another host.
    async fn round(&self, memory: &mut Memory, log: &mut ThrottledLog) -> store::Result<Option<Timestamp>> {
        let Agenda { reviews, mut lines, since, mut next } = self.agenda().await?;
        let now = self.environment.now();
        let Memory { stands_in, reviews: cursors, damaged } = memory;
        cursors.retain(|&id, _| reviews.iter().any(|news| news.id == id));
        let holds_duty = self.cluster.holds(Duty::Throttles);
        *stands_in = !holds_duty && (*stands_in || since.plus_millis(OVERDUE_MS) <= now);
        if !(holds_duty || *stands_in) || self.cluster.is_outdated() {
            return Ok(None);
        }
        // A throttle may have a line for each of a million customers, so a round takes only a page of them.
        let mut pages = Vec::new();
        for News { id, namespace, throttle, .. } in reviews.into_iter().take(REVIEWS_PER_ROUND) {
            let from = Line { namespace, throttle, key: cursors.get(&id).cloned().unwrap_or_default() };
            let mut keys = self.storage.throttles().line_keys(&from, LINES_PER_ROUND + 1).await?.into_iter();
            for key in keys.by_ref().take(LINES_PER_ROUND) {
                lines.entry(Line { key, ..from.clone() }).or_default();
            }
            pages.push((id, keys.next()));
            next = now;
        }
        lines.retain(|line, _| damaged.get(line).is_none_or(|&time| time <= now));
        // A damaged line may have missed a review, and then has neither news nor a due time.
        for (line, _) in damaged.iter().filter(|&(_, &time)| time <= now).take(LINES_PER_ROUND) {
            lines.entry(line.clone()).or_default();
        }
        if lines.is_empty() && pages.is_empty() && next <= now {
            // Damaged lines fill the agenda, so a round that came at once would find the same.
            next = now.plus_millis(RETRY_DELAY.as_millis() as u64);
        }
        let names = Vec::from_iter(lines.keys().cloned());
        let drafts = stream::iter(lines).map(|(line, news)| self.draft(line, news)).buffered(READS_AT_ONCE);
        // The failure of one line holds no other up.
        let commits = drafts.collect::<Vec<_>>().await.into_iter().map(|draft| async { self.commit(draft?).await });
        for (line, committed) in names.into_iter().zip(join_all(commits).await) {
            if let Err(StoreError::Lasting(cause)) = committed {
                let Line { namespace, throttle, key } = &line;
                let cause = format!("at the throttle {throttle:?} of {namespace:?}, with the key {key:?}: {cause}");
                log.log("throttled attempts have to wait", &cause, now);
                if damaged.len() < MOST_DAMAGED || damaged.contains_key(&line) {
                    damaged.insert(line, now.plus_millis(DAMAGED_PAUSE_MS));
                }
                continue;
            }
            let (result, due) = committed?;
            damaged.remove(&line);
            if result == CommitResult::Conflict {
                // The other decision may have been made under the old limits.
                pages.clear();
                (*stands_in, next) = (false, now);
            }
            next = next.min(due.unwrap_or(Timestamp::MAX));
        }
        for (id, rest) in pages {
            match rest {
                Some(key) => drop(cursors.insert(id, key)),
                None => drop(self.storage.commit(vec![Write::Line(LineWrite::ForgetNews(id))]).await?),
            }
        }
        Ok(Some(next))
    }

    async fn agenda(&self) -> store::Result<Agenda> {
        let store = self.storage.throttles();
        let (news, due) = try_join(store.throttle_news(NEWS_PER_ROUND), store.due_lines(LINES_PER_ROUND + 1)).await?;
        let now = self.environment.now();
        let times = news.iter().map(|news| news.added_at).chain(due.iter().map(|&(_, time)| time));
        let since = times.min().unwrap_or(Timestamp::MAX);
        let next = if news.len() == NEWS_PER_ROUND { now } else { Timestamp::MAX };
        let mut agenda = Agenda { reviews: Vec::new(), lines: BTreeMap::new(), since, next };
        for (line, time) in due {
            if time <= now && agenda.lines.len() < LINES_PER_ROUND {
                agenda.lines.insert(line, Vec::new());
            } else {
                agenda.next = agenda.next.min(time);
            }
        }
        let most_lines = agenda.lines.len() + LINES_PER_ROUND;
        for news in news {
            let Some(key) = news.key else {
                agenda.reviews.push(news);
                continue;
            };
            let line = Line { namespace: news.namespace, throttle: news.throttle, key };
            if agenda.lines.len() < most_lines || agenda.lines.contains_key(&line) {
                agenda.lines.entry(line).or_default().push(news.id);
            } else {
                agenda.next = now;
            }
        }
        Ok(agenda)
    }

    /// `news` must have been read before this call, so that a later change leaves news that outlasts the decision.
    async fn draft(&self, line: Line, news: Vec<u64>) -> store::Result<Drafted> {
        let store = self.storage.throttles();
        let row = store.line(&line).await?;
        let granted = store.granted_tickets(&line).await?;
        let has_places = row.limits.is_some_and(|limits| limits.concurrency.is_some());
        let started = if has_places { store.count_started_tickets(&line).await? } else { 0 };
        let waiting = self.first_waiting(&line, throttle::wanted(row.limits, granted.len() as u64 + started)).await?;
        let at = self.environment.now();
        let Decision { moves, next } = throttle::decide(LineState { row, granted, started, waiting }, at);
        let next = next.map(|(pace, due)| NextDecision { token: rand::random(), pace, due });
        let mut group = vec![Write::Line(LineWrite::Decided { line, expected: row.token, next })];
        group.extend(moves.into_iter().map(|(ticket, change)| Write::Ticket { ticket: ticket.key, change, at }));
        group.extend(news.into_iter().map(|id| Write::Line(LineWrite::ForgetNews(id))));
        Ok(Drafted { group, due: next.and_then(|next| next.due) })
    }

    /// Returns up to `count` waiting tickets of each taker.
    async fn first_waiting(&self, line: &Line, count: usize) -> store::Result<Vec<Ticket>> {
        let mut waiting = Vec::new();
        let mut from = Taker::OWNER;
        loop {
            let mut page = self.storage.throttles().waiting_tickets(line, from, count).await?;
            if page.len() < count {
                waiting.append(&mut page);
                return Ok(waiting);
            }
            let first = page[0].taker;
            waiting.extend(page.into_iter().take_while(|ticket| ticket.taker == first));
            from = Taker(first.0 + 1);
        }
    }

    async fn commit(&self, Drafted { group, due }: Drafted) -> store::Result<(CommitResult, Option<Timestamp>)> {
        let woken = Vec::from_iter(group.iter().filter_map(|write| {
            let &Write::Ticket { ticket, change, at } = write else { return None };
            change.wakes_run().then_some((ticket.run, at))
        }));
        let result = self.storage.commit(group).await;
        // After an error, the commit may have taken place.
        for (run, at) in woken.into_iter().filter(|_| result != Ok(CommitResult::Conflict)) {
            self.executor.mark_changed(run);
            self.executor.expect_due(at);
        }
        Ok((result?, due))
    }
}
