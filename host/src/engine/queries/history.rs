//! Checks a caller's request for a history of runs, and turns the store's sums into figures.

use jiff::tz::TimeZone;

use super::Queries;
use crate::engine::types::{HistoryFilter, RunFigures, RunHistory};
use crate::model::error::{Code, Error};
use crate::model::history::{Figures, Periods};
use crate::model::limits::HISTORY_PERIODS;
use crate::model::time::Timestamp;
use crate::model::typed_time::{Direction, TimeReader};

const DEFAULT_SINCE: &str = "24h";
const DEFAULT_PERIOD_MS: u64 = 60 * 60 * 1000;

impl Queries {
    pub async fn run_history(&self, namespace: &str, filter: HistoryFilter) -> Result<RunHistory, Error> {
        let now = self.environment.now();
        let periods = periods_until(now, &filter)?;
        let _permit = self.count_permits.acquire().await;
        let history = self.storage.reader().run_history(namespace, filter.handler.as_deref(), periods).await?;
        Ok(RunHistory {
            since: periods.since,
            until: now,
            period_ms: periods.length_ms,
            total: show(history.total),
            periods: history.by_period.into_iter().map(show).collect(),
            handlers: history.by_handler.into_iter().map(|(handler, figures)| (handler, show(figures))).collect(),
        })
    }
}

fn periods_until(now: Timestamp, filter: &HistoryFilter) -> Result<Periods, Error> {
    let invalid = |message: String| Error::new(Code::InvalidRequest, message);
    let times = TimeReader { now, zone: TimeZone::UTC, direction: Direction::Past };
    let since = times.read("since", filter.since.as_deref().unwrap_or(DEFAULT_SINCE))?;
    let Some(span_ms) = now.millis().checked_sub(since.millis()) else {
        return Err(invalid(format!(
            "`since` is {since}, which is after the host's time, {now}; give an earlier time"
        )));
    };
    let length_ms = filter.period_ms.unwrap_or(DEFAULT_PERIOD_MS);
    if length_ms == 0 {
        return Err(invalid(format!("`period_ms` is 0; give at least 1, such as {DEFAULT_PERIOD_MS} for an hour")));
    }
    let count = span_ms / length_ms + 1;
    if count > HISTORY_PERIODS {
        let message = format!(
            "the history would have {count} periods, and the limit is {HISTORY_PERIODS}; give a later `since`, or a \
             `period_ms` of at least {}",
            span_ms / HISTORY_PERIODS + 1
        );
        return Err(invalid(message).with_sizes(HISTORY_PERIODS, count));
    }
    Ok(Periods { since, length_ms, count: count as usize })
}

fn show(Figures { started, completed, failed, cancelled, durations_ms }: Figures) -> RunFigures {
    let [median_ms, p95_ms] = [50, 95].map(|percent| durations_ms.percentile(percent));
    RunFigures { started, completed, failed, cancelled, median_ms, p95_ms }
}
