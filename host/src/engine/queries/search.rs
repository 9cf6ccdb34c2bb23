//! Checks a caller's filter, and counts the runs that pass it.

use std::cmp::Reverse;

use jiff::tz::TimeZone;

use super::Queries;
use crate::engine::types::{ErrorCount, RunCounts, RunFilter};
use crate::model::error::{Code, Error};
use crate::model::limits::{LABELS, cut};
use crate::model::time::Timestamp;
use crate::model::typed_time::{Direction, TimeReader};
use crate::store::{RunQuery, RunTally};

/// Further counts wait, so that counts never hold more than a few of the store's connections.
pub const COUNTS_AT_ONCE: usize = 2;

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidRequest, cut(message))
}

fn parse_label(label: &str) -> Result<(String, String), Error> {
    match label.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Err(invalid(format!("the label {label:?} must be given as NAME=VALUE"))),
    }
}

impl Queries {
    /// `now` is the time from which durations count back.
    pub(super) async fn run_query(
        &self,
        namespace: &str,
        filter: RunFilter,
        now: Timestamp,
    ) -> Result<RunQuery, Error> {
        let RunFilter { status, handler, version, error_code, id_prefix, retried, queue, throttle, .. } = filter;
        let times = TimeReader { now, zone: TimeZone::UTC, direction: Direction::Past };
        let created = times.range(("since", filter.since.as_deref()), ("until", filter.until.as_deref()))?;
        let ended = times
            .range(("ended_since", filter.ended_since.as_deref()), ("ended_until", filter.ended_until.as_deref()))?;
        let labels = filter.label.iter().chain(&filter.labels).map(|label| parse_label(label));
        let mut labels = labels.collect::<Result<Vec<_>, _>>()?;
        labels.sort();
        labels.dedup();
        if labels.len() > LABELS {
            return Err(invalid(format!(
                "the filter has {} labels, and no run has over {LABELS}; give fewer",
                labels.len()
            )));
        }
        // A script's unset variable must not select every run for a bulk verb.
        if id_prefix.as_deref() == Some("") {
            return Err(invalid("the prefix of the id is empty; give at least one character, or leave it out".into()));
        }
        let parent = match &filter.parent {
            Some(id) => Some(self.storage.find_run(namespace, id).await?.key),
            None => None,
        };
        let namespace = namespace.into();
        Ok(RunQuery {
            namespace,
            status,
            handler,
            version,
            labels,
            error_code,
            parent,
            created,
            ended,
            id_prefix,
            retried,
            has_ended: filter.ended,
            queue,
            throttle,
            before: None,
        })
    }

    pub async fn count_runs(&self, namespace: &str, filter: RunFilter) -> Result<RunCounts, Error> {
        let query = self.run_query(namespace, filter, self.environment.now()).await?;
        let _permit = self.count_permits.acquire().await;
        let RunTally { statuses, errors, other_errors } = self.storage.reader().count_runs(query).await?;
        let mut errors =
            Vec::from_iter(errors.into_iter().map(|((status, code), count)| ErrorCount { status, code, count }));
        errors.sort_by(|one, other| {
            (Reverse(one.count), &one.code, one.status.as_str()).cmp(&(
                Reverse(other.count),
                &other.code,
                other.status.as_str(),
            ))
        });
        Ok(RunCounts {
            total: statuses.values().sum(),
            statuses: statuses.into_iter().map(|(status, count)| (status.as_str().into(), count)).collect(),
            errors,
            other_errors,
        })
    }
}
