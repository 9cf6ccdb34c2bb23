//! Reads each run that started or ended since some time, once, and adds it to a history.
//!
//! A run's key starts with a time that is not before its creation. So the keys from a little before that time on include
//! every run that started since, and every run that ended since, except for some in the index `runs_ended_late`.

use super::{LONG, first};
use crate::model::history::{History, Lifespan, Periods};
use crate::model::rows::{RunKey, Status};
use crate::model::run_key::first_key_at;
use crate::model::time::Timestamp;
use crate::store::Result;
use crate::store::backend::Backend;
use crate::store::rules::statement;
use crate::store::schema::LATE_MS;
use crate::store::statement::value::Row;

/// Bounds one statement to a few milliseconds, after which other readers get their turn.
const PAGE: usize = 4096;

pub async fn read(backend: &impl Backend, namespace: &str, handler: Option<&str>, periods: Periods) -> Result<History> {
    let mut history = History::new(periods);
    let boundary = first_key_at(Timestamp::from_millis(periods.since.millis().saturating_sub(LATE_MS)));

    let mut next_key = Some(boundary);
    while let Some(from) = next_key {
        let query = match handler {
            Some(handler) => statement!(LIFESPANS_BY_HANDLER, namespace, from, PAGE, handler),
            None => statement!(LIFESPANS_BY_NAMESPACE, namespace, from, PAGE),
        };
        let page = backend.select(query, LONG, |row| Ok((lifespan(row)?, row.get::<RunKey>(4)?))).await?;
        next_key = page.get(PAGE - 1).map(|(_, key)| key + 1);
        for (run, _) in page {
            history.add(run);
        }
    }

    // This index does not order the runs that ended in the same millisecond, so a page ends with a whole millisecond.
    let mut next_time = Some(periods.since);
    while let Some(from) = next_time {
        let last = backend.select(statement!(LATE_END_AFTER, namespace, from, PAGE), LONG, first).await?.pop();
        let last = last.unwrap_or(Timestamp::MAX);
        let query = statement!(LIFESPANS_ENDED_LATE, namespace, from, last, boundary, handler);
        for run in backend.select(query, LONG, lifespan).await? {
            history.add(run);
        }
        next_time = (last < Timestamp::MAX).then(|| last.plus_millis(1));
    }
    Ok(history)
}

fn lifespan(row: &dyn Row) -> Result<Lifespan> {
    // Comparing the bytes spares each run an allocation.
    let stored = row.value(2)?;
    let status = Status::ENDED.into_iter().find(|status| stored.as_bytes() == Some(status.as_str().as_bytes()));
    Ok(Lifespan { handler: row.get(0)?, created_at: row.get(1)?, end: status.zip(Some(row.get(3)?)) })
}
