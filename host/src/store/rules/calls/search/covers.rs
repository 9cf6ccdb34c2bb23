//! Turns a query's times into ranges of keys, and finds the runs of a range that no source can lead to directly.

use super::sources::Source;
use super::{Keys, LONG, first};
use crate::model::limits::NAME_CHARACTERS;
use crate::model::rows::{RunKey, Status};
use crate::model::run_key::{LAST_KEY, LAST_KEY_TIME, first_key_at};
use crate::model::throttle::TicketState;
use crate::model::time::Timestamp;
use crate::store::backend::Backend;
use crate::store::rules::statement;
use crate::store::schema::{LATE_MS, SKEW_MS};
use crate::store::statement::value::Value;
use crate::store::{Result, RunQuery};

/// A set of runs that includes every match within some range of keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    /// The runs that were created in time, although their keys are too great for that.
    Skewed,
    /// The runs that ended in time, although they were created well before.
    EndedLate,
    /// The runs with a task that waits on the queue.
    Queue,
    /// The runs with an attempt that waits at the throttle.
    Throttle,
    /// The handler's open runs, of all versions.
    OpenOfHandler,
    /// All open runs, which helps when most have ended.
    Open,
    Prefix,
    /// The runs on the version, which have to be picked from among all of the namespace's keys.
    Version,
    /// All runs that have ended, which helps when most have not.
    Ended,
}

/// Splits the keys that can match into ranges, greatest first, each with its covers.
pub fn regions(query: &RunQuery) -> Vec<(Keys, Vec<Cover>)> {
    let start = query.created.since.map_or(0, first_key_at);
    let end = query.before.unwrap_or(LAST_KEY).max(start);
    let last_key_time = created_until(query).plus_millis(SKEW_MS);
    let skewed_from = if last_key_time <= LAST_KEY_TIME { first_key_at(last_key_time) } else { LAST_KEY };
    let ended_since = query.ended.since.unwrap_or_default();
    let late_below = first_key_at(Timestamp::from_millis(ended_since.millis().saturating_sub(LATE_MS)));
    let mut cuts = [start, skewed_from, late_below, end].map(|key| key.clamp(start, end));
    cuts.sort_unstable();
    let ranges = cuts.windows(2).rev().map(|pair| pair[0]..pair[1]).filter(|keys| !keys.is_empty());
    // With a handler and a version, a source has just their open runs.
    let lacks_open_source = query.needs_open() && (query.handler.is_none() || query.version.is_none());
    let with_covers = |keys: Keys| {
        let covers = [
            (Cover::Skewed, keys.start >= skewed_from),
            (Cover::EndedLate, keys.end <= late_below),
            (Cover::Queue, query.queue.is_some()),
            (Cover::Throttle, query.throttle.is_some()),
            (Cover::OpenOfHandler, lacks_open_source && query.handler.is_some()),
            (Cover::Open, lacks_open_source && query.status.is_none()),
            (Cover::Prefix, query.id_prefix.is_some()),
            (Cover::Version, query.version.is_some() && !query.needs_open()),
            (Cover::Ended, keys.end > late_below && query.needs_ended() && query.status.is_none()),
        ];
        (keys, covers.into_iter().filter_map(|(cover, applies)| applies.then_some(cover)).collect())
    };
    ranges.map(with_covers).collect()
}

/// No run ends before its creation, so a bound on its end is one on its creation too.
fn created_until(query: &RunQuery) -> Timestamp {
    query.created.until.into_iter().chain(query.ended.until).min().unwrap_or(Timestamp::MAX)
}

/// Returns the first and the last id that can start with `prefix`. Every store orders ids by their bytes.
pub fn ids_with_prefix(prefix: &str) -> (Value<'_>, Value<'_>) {
    let last = prefix.chars().chain(std::iter::repeat_n(char::MAX, NAME_CHARACTERS));
    (prefix.into(), Value::Text(last.collect()))
}

impl Cover {
    /// Whether to read the cover before walking at all. The others may well include most runs, and then a walk fills a
    /// page sooner.
    pub fn is_usually_small(self) -> bool {
        matches!(self, Self::Skewed | Self::EndedLate | Self::Open)
    }

    /// Returns the cover's `limit` greatest keys within `keys`, in falling order. A run with several tasks or tickets
    /// counts, and is returned, once for each.
    pub async fn greatest_keys(
        self,
        backend: &impl Backend,
        query: &RunQuery,
        keys: &Keys,
        limit: usize,
    ) -> Result<Vec<RunKey>> {
        let RunQuery { namespace, created, ended, id_prefix, .. } = query;
        let Keys { start, end } = *keys;
        let of_status = |status| Source::Status(status).keys(namespace, keys, limit, 0);
        let statements = match self {
            Self::Skewed => {
                let since = created.since.unwrap_or_default();
                vec![statement!(SKEWED_KEYS, start, end, limit, namespace, since, created_until(query))]
            }
            Self::EndedLate => {
                let until = ended.until.unwrap_or(Timestamp::MAX);
                vec![statement!(KEYS_ENDED_LATE, start, end, limit, namespace, ended.since.unwrap_or_default(), until)]
            }
            Self::Queue => vec![statement!(KEYS_BY_QUEUE, start, end, limit, namespace, query.queue.as_ref())],
            Self::Throttle => [TicketState::Waiting, TicketState::Granted]
                .map(|state| statement!(KEYS_BY_THROTTLE, start, end, limit, namespace, query.throttle.as_ref(), state))
                .into(),
            Self::OpenOfHandler => {
                vec![statement!(OPEN_KEYS_BY_HANDLER, start, end, limit, namespace, query.handler.as_ref())]
            }
            Self::Open => Status::OPEN.map(of_status).into(),
            Self::Prefix => {
                let (first_id, last_id) = ids_with_prefix(id_prefix.as_deref().unwrap_or_default());
                vec![statement!(KEYS_BY_ID, start, end, limit, namespace, first_id, last_id)]
            }
            Self::Version => vec![statement!(KEYS_BY_VERSION, start, end, limit, namespace, query.version)],
            Self::Ended => Status::ENDED.map(of_status).into(),
        };
        let mut found: Vec<RunKey> = Vec::new();
        for statement in statements {
            found.extend(backend.select(statement, LONG, first::<RunKey>).await?);
        }
        found.sort_unstable_by(|one, other| other.cmp(one));
        found.truncate(limit);
        Ok(found)
    }
}
