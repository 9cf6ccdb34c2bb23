//! Statements and values, as PostgreSQL takes and gives them.

use std::error::Error;
use std::sync::LazyLock;

use bytes::BytesMut;
use regex::bytes::{Captures, Regex};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::value::{Row, Value};
use crate::store::{Result, StoreError};

static SQLITE_WORDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\?([0-9]*)|INDEXED BY [a-z_]+|CROSS |json_group_object").expect("a pattern"));

/// PostgreSQL takes no hints, so these leave it one way to go. An offset fixes which table is walked, as a cross join
/// does in SQLite. The schema explains the other two.
const STEERS: [(&str, &str); 3] = [
    ("CROSS JOIN runs ON key = run", "JOIN LATERAL (SELECT * FROM runs WHERE key = run OFFSET 0) runs ON true"),
    ("AND key < ?6", "AND created_at >= 0 AND -key > -(?6::bigint)"),
    ("ORDER BY key DESC", "ORDER BY -key"),
];

pub fn translate(sql: &str) -> String {
    let (sql, mut count) = (STEERS.iter().fold(sql.to_owned(), |sql, (from, to)| sql.replace(from, to)), 0);
    let translated = SQLITE_WORDS.replace_all(sql.as_bytes(), |found: &Captures| match found.get(1) {
        Some(number) if number.is_empty() => {
            count += 1;
            format!("${count}")
        }
        Some(number) => format!("${}", number.as_bytes().escape_ascii()),
        None if found[0].starts_with(b"json") => "json_object_agg".into(),
        None => String::new(),
    });
    String::from_utf8_lossy(&translated).into()
}

/// Keeps the first row, and then more until their `column` holds as many bytes as the parameter of that number says.
pub fn with_budget(sql: &str, column: &str, parameter: usize) -> String {
    format!(
        "SELECT * FROM (
             SELECT *, sum(length({column})) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS held FROM ({sql}) found
         ) weighed WHERE held IS NULL OR held < ${parameter}"
    )
}

type Converted<T> = std::result::Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(int) => int.to_sql_checked(kind, out),
            Self::Real(real) => real.to_sql_checked(kind, out),
            // Text cannot hold a NUL. No name has any control character, so a search for one finds nothing either way.
            Self::Text(text) if text.contains('\0') => text.replace('\0', "\u{1}").to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(_) | Self::Shared(_) => self.as_bytes().to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::INT4 => i64::from(i32::from_sql(kind, raw)?).into(),
            Type::FLOAT8 => f64::from_sql(kind, raw)?.into(),
            Type::BYTEA => raw.into(),
            _ => str::from_utf8(raw)?.into(),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Row for tokio_postgres::Row {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        Ok(self.try_get(column)?)
    }
}

/// The driver's own words say only which kind of error it was.
pub fn cause_of(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self(format!("PostgreSQL: {}", cause_of(&error)))
    }
}
