//! [`ThrottleStore`], as statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change_all, first, for_rows, one, pair, triple};
use crate::model::Operation;
use crate::model::rows::RunKey;
use crate::model::throttle::{
    Line, LineRow, News, Pace, Rate, Taker, Throttle, ThrottleLimits, Throttling, Ticket, TicketKey, TicketState,
};
use crate::model::time::Timestamp;
use crate::store::backend::Backend;
use crate::store::rules::statement;
use crate::store::statement::value::Row;
use crate::store::{Existence, Precondition, Result, ThrottleStore};

#[async_trait]
impl<B: Backend> ThrottleStore for B {
    async fn put_throttle(&self, namespace: &str, name: &str, limits: ThrottleLimits, at: Timestamp) -> Result<()> {
        let (count, per_ms) = limits.rate.map(|rate| (rate.count, rate.per_ms)).unzip();
        let put = statement!(PUT_THROTTLE, namespace, name, count, per_ms, limits.concurrency, at);
        change_all(self, [put, statement!(NEWS_OF_THROTTLE, namespace, name, at)]).await.map(drop)
    }

    async fn put_throttle_if(
        &self,
        namespace: &str,
        name: &str,
        limits: ThrottleLimits,
        at: Timestamp,
        updated_at: Option<Timestamp>,
    ) -> Result<Precondition> {
        let (count, per_ms) = limits.rate.map(|rate| (rate.count, rate.per_ms)).unzip();
        let put = match updated_at {
            None => statement!(ADD_THROTTLE, namespace, name, count, per_ms, limits.concurrency, at),
            Some(before) => {
                // The time must differ, or a second write that expects the same would succeed too.
                let after = at.plus_millis((at == before).into());
                statement!(REPLACE_THROTTLE, namespace, name, count, per_ms, limits.concurrency, after, before)
            }
        };
        change_all(self, [put, statement!(NEWS_OF_THROTTLE, namespace, name, at)]).await.map(Into::into)
    }

    async fn delete_throttle(&self, namespace: &str, name: &str, at: Timestamp) -> Result<Existence> {
        let statements =
            [statement!(DELETE_THROTTLE, namespace, name), statement!(NEWS_OF_THROTTLE, namespace, name, at)];
        change_all(self, statements).await.map(Into::into)
    }

    async fn has_throttle(&self, namespace: &str, name: &str) -> Result<bool> {
        Ok(one(self, statement!(THROTTLE, namespace, name), limits).await?.is_some())
    }

    async fn throttle(&self, namespace: &str, name: &str) -> Result<Option<Throttle>> {
        let row = one(self, statement!(THROTTLE, namespace, name), limits).await?;
        let Some((ThrottleLimits { rate, concurrency }, updated_at)) = row else { return Ok(None) };
        let mut throttle =
            Throttle { name: name.into(), rate, concurrency, waiting: 0, running: 0, oldest_at: None, updated_at };
        let totals = self.select(statement!(TICKET_TOTALS, namespace, name), LONG, triple::<_, u64, Timestamp>).await?;
        for (state, count, oldest_at) in totals {
            match state {
                TicketState::Waiting | TicketState::Granted => {
                    throttle.waiting += count;
                    throttle.oldest_at = Some(throttle.oldest_at.map_or(oldest_at, |other| other.min(oldest_at)));
                }
                TicketState::Started => throttle.running = count,
                TicketState::Aside => {}
            }
        }
        Ok(Some(throttle))
    }

    async fn throttle_names(&self, after: (&str, &str), limit: usize) -> Result<Vec<(String, String)>> {
        self.select(statement!(THROTTLE_NAMES, after.0, after.1, limit), for_rows(limit), pair).await
    }

    async fn tickets(&self, run: RunKey, from: Operation, limit: usize) -> Result<Vec<Ticket>> {
        self.select(statement!(LIST_TICKETS, run, from, limit), for_rows(limit), ticket).await
    }

    async fn tickets_for_owner(&self, run: RunKey) -> Result<Vec<Ticket>> {
        self.select(statement!(TICKETS_FOR_OWNER, run), SHORT, ticket).await
    }

    async fn throttle_news(&self, limit: usize) -> Result<Vec<News>> {
        self.select(statement!(LIST_NEWS, limit), for_rows(limit), |row| {
            let (namespace, throttle, key) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(News { id: row.get(0)?, namespace, throttle, key, added_at: row.get(4)? })
        })
        .await
    }

    async fn due_lines(&self, limit: usize) -> Result<Vec<(Line, Timestamp)>> {
        self.select(statement!(DUE_LINES, limit), for_rows(limit), |row| {
            Ok((Line { namespace: row.get(0)?, throttle: row.get(1)?, key: row.get(2)? }, row.get(3)?))
        })
        .await
    }

    async fn line_keys(&self, Line { namespace, throttle, key }: &Line, limit: usize) -> Result<Vec<String>> {
        self.select(statement!(LINE_KEYS, namespace, throttle, key, limit), for_rows(limit), first).await
    }

    async fn line(&self, Line { namespace, throttle, key }: &Line) -> Result<LineRow> {
        let decided = one(self, statement!(LINE, namespace, throttle, key), |row| {
            Ok((row.get(0)?, Pace { granted: row.get(1)?, last_slot_us: row.get(2)?, last_start_us: row.get(3)? }))
        });
        let (token, pace) = decided.await?.unzip();
        let (limits, changed_at) = one(self, statement!(THROTTLE, namespace, throttle), limits).await?.unzip();
        Ok(LineRow { limits, changed_at: changed_at.unwrap_or_default(), pace: pace.unwrap_or_default(), token })
    }

    async fn granted_tickets(&self, Line { namespace, throttle, key }: &Line) -> Result<Vec<Ticket>> {
        self.select(statement!(GRANTED_TICKETS, namespace, throttle, key), SHORT, ticket).await
    }

    async fn count_started_tickets(&self, Line { namespace, throttle, key }: &Line) -> Result<u64> {
        Ok(one(self, statement!(COUNT_STARTED_TICKETS, namespace, throttle, key), first).await?.unwrap_or(0))
    }

    async fn waiting_tickets(&self, line: &Line, from: Taker, limit: usize) -> Result<Vec<Ticket>> {
        let Line { namespace, throttle, key } = line;
        self.select(statement!(WAITING_TICKETS, namespace, throttle, key, from.0, limit), for_rows(limit), ticket).await
    }
}

/// Reads a throttle's limits, and when they were set.
fn limits(row: &dyn Row) -> Result<(ThrottleLimits, Timestamp)> {
    let rate = row.get::<Option<_>>(0)?.zip(row.get(1)?).map(|(count, per_ms)| Rate { count, per_ms });
    Ok((ThrottleLimits { rate, concurrency: row.get(2)? }, row.get(3)?))
}

fn ticket(row: &dyn Row) -> Result<Ticket> {
    let key = Some(row.get::<String>(3)?).filter(|key| !key.is_empty());
    Ok(Ticket {
        key: TicketKey { run: row.get(0)?, operation: row.get(1)? },
        throttling: Throttling { throttle: row.get(2)?, key },
        state: row.get(4)?,
        taker: Taker(row.get(5)?),
        priority: row.get(6)?,
        queued_at: row.get(7)?,
        granted_at: row.get(8)?,
        misses: row.get(9)?,
        yields_until: row.get(10)?,
    })
}
