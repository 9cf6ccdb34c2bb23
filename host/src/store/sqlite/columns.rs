//! How the model's values are written to columns and read back.

use rusqlite::Row;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, value};

use crate::model::relay::RelayRow;
use crate::model::rows::{
    ChildRow, Chore, Concurrency, Due, EventRow, HookRow, Parent, RunHeader, RunKey, RunRow, Wait, WaitKind,
};
use crate::model::schedule::ScheduleRow;
use crate::model::secret::SealedSecret;
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::model::version::Version;

/// The `due_at` of a run that a host is executing.
pub const OWNED: i64 = i64::MAX;

/// SQLite's integers are signed. Counts stay below the sign bit, and tokens just keep their bits.
#[derive(Clone, Copy)]
pub struct Number(pub u64);

impl ToSql for Number {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        column.assign_int(self.0.cast_signed())
    }
}

pub fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

impl ToSql for Timestamp {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        Number(self.millis()).to_sql(column)
    }
}

impl FromSql for Timestamp {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Ok(Self::from_millis(value.as_i64()?.cast_unsigned()))
    }
}

impl ToSql for Due {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Never => column.assign_null(),
            Self::At(time) => time.to_sql(column),
            Self::Owned => column.assign_int(OWNED),
        }
    }
}

impl FromSql for Due {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        match value {
            ValueRef::Null => Ok(Self::Never),
            ValueRef::Integer(OWNED) => Ok(Self::Owned),
            time => Timestamp::column_result(time).map(Self::At),
        }
    }
}

/// A value kept as the bytes of its JSON.
pub struct Encoded<T>(pub T);

impl<T: Serialize> ToSql for Encoded<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        serde_json::to_vec(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Encoded<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(FromSqlError::other)
    }
}

/// An enum kept as the name of its variant.
struct Word<T>(T);

impl<T: DeserializeOwned> FromSql for Word<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        T::deserialize(StrDeserializer::<value::Error>::new(value.as_str()?)).map(Self).map_err(FromSqlError::other)
    }
}

fn optional<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<Encoded<T>>>(column)?.map(|Encoded(value)| value))
}

/// Starts a query whose rows [`run`] reads.
macro_rules! select_runs {
    ($rest:literal) => {
        concat!(
            "SELECT key, namespace, id, handler, version, created_at, status, due_at, generation, revision, token,
                    last_seq, updated_at, unread_events, unread_bytes, error,
                    (SELECT json_group_object(own.name, own.value) FROM labels own WHERE own.run = key),
                    (SELECT json_group_object(own.name, json(own.value)) FROM facts own WHERE own.run = key),
                    (SELECT json_group_object(own.metric, own.amount) FROM usage own WHERE own.run = key),
                    replay_from, slot, parent, parent_id, depth, concurrency_key, concurrency_limit, kept_from ",
            $rest
        )
    };
}
pub(super) use select_runs;

pub fn run(row: &Row) -> rusqlite::Result<RunRow> {
    Ok(RunRow {
        key: number(row, 0)?,
        header: RunHeader {
            namespace: row.get(1)?,
            id: row.get(2)?,
            handler: row.get(3)?,
            version: row.get(4)?,
            created_at: row.get(5)?,
            labels: optional(row, 16)?.unwrap_or_default(),
            parent: match row.get(22)? {
                Some(id) => Some(Parent { key: number(row, 21)?, id, depth: row.get(23)? }),
                None => None,
            },
            concurrency: row.get::<_, Option<_>>(24)?.zip(row.get(25)?).map(|(key, limit)| Concurrency { key, limit }),
        },
        status: row.get::<_, Word<_>>(6)?.0,
        due: row.get(7)?,
        generation: number(row, 8)?,
        revision: number(row, 9)?,
        token: number(row, 10)?,
        last_seq: number(row, 11)?,
        updated_at: row.get(12)?,
        unread_events: number(row, 13)?,
        unread_bytes: number(row, 14)?,
        error: optional(row, 15)?,
        replay_from: number(row, 19)?,
        kept_from: number(row, 26)?,
        slot: row.get(20)?,
        facts: optional(row, 17)?.unwrap_or_default(),
        usage: optional(row, 18)?.unwrap_or_default(),
    })
}

/// Starts a query whose rows [`event`] reads.
macro_rules! select_events {
    ($rest:literal) => {
        concat!("SELECT seq, type, bytes, accepted_at, key, wait, consumed FROM events ", $rest)
    };
}
pub(super) use select_events;

pub fn event(row: &Row) -> rusqlite::Result<EventRow> {
    Ok(EventRow {
        seq: number(row, 0)?,
        event_type: row.get(1)?,
        bytes: number(row, 2)?,
        accepted_at: row.get(3)?,
        key: row.get(4)?,
        wait: row.get::<_, Option<i64>>(5)?.map(i64::cast_unsigned),
        consumed: row.get(6)?,
    })
}

pub fn wait(row: &Row) -> rusqlite::Result<Wait> {
    let kind = row.get::<_, Word<_>>(1)?.0;
    let (event_type, child) = if kind == WaitKind::Child { (None, row.get(3)?) } else { (row.get(3)?, None) };
    Ok(Wait {
        operation: number(row, 0)?,
        kind,
        name: row.get(2)?,
        event_type,
        child,
        deadline: row.get(4)?,
        prompt: optional(row, 5)?,
    })
}

pub fn version(row: &Row) -> rusqlite::Result<Version> {
    Ok(Version {
        handler: row.get(0)?,
        version: row.get(1)?,
        created_at: row.get(2)?,
        deployment: row.get::<_, Encoded<_>>(3)?.0,
        previous: row.get(4)?,
    })
}

pub fn secret(row: &Row) -> rusqlite::Result<SealedSecret> {
    Ok(SealedSecret { secret: row.get::<_, Encoded<_>>(0)?.0, sealed: row.get(1)? })
}

pub fn token(row: &Row) -> rusqlite::Result<Token> {
    let role = row.get::<_, Word<_>>(2)?.0;
    Ok(Token { namespace: row.get(0)?, name: row.get(1)?, role, created_at: row.get(3)?, revoked_at: row.get(4)? })
}

pub fn relay(row: &Row) -> rusqlite::Result<RelayRow> {
    Ok(RelayRow { name: row.get(0)?, every_change: row.get(1)? })
}

pub fn child(row: &Row) -> rusqlite::Result<ChildRow> {
    let ended = row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned).zip(row.get(3)?);
    Ok(ChildRow { id: row.get(0)?, key: number(row, 1)?, ended })
}

pub fn chore(row: &Row) -> rusqlite::Result<Chore> {
    Ok(Chore { id: number(row, 0)?, run: number(row, 1)?, cancel: row.get(2)? })
}

pub fn hook(row: &Row) -> rusqlite::Result<(RunKey, HookRow)> {
    let hook =
        HookRow { digest: row.get(0)?, operation: number(row, 2)?, event_type: row.get(3)?, key_header: row.get(4)? };
    Ok((number(row, 1)?, hook))
}

pub fn schedule(row: &Row) -> rusqlite::Result<ScheduleRow> {
    Ok(row.get::<_, Encoded<_>>(0)?.0)
}
