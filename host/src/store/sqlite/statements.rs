//! Runs statements on a connection.

use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, params_from_iter};

use crate::model::Seq;
use crate::model::writes::Write;
use crate::store::sql::value::{Row, Value, unreadable};
use crate::store::sql::writes::{self, Checks, Plan};
use crate::store::sql::{ChangeResult, Reader, Reading, Statement, columns, sql};
use crate::store::{CommitResult, Group, Result};

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Int(int) => parameter.assign_int(*int),
            Self::Real(real) => parameter.assign_real(*real),
            Self::Text(text) => text.to_sql(parameter),
            Self::Bytes(bytes) => bytes[..].to_sql(parameter),
            Self::Shared(bytes) => bytes[..].to_sql(parameter),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(column)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(int) => int.into(),
            ValueRef::Real(real) => real.into(),
            ValueRef::Text(text) => str::from_utf8(text).map_err(unreadable)?.into(),
            ValueRef::Blob(bytes) => bytes.into(),
        })
    }
}

pub fn select<T>(db: &Connection, query: &Statement, how: Reading, read: Reader<T>) -> Result<Vec<T>> {
    let mut prepared = db.prepare_cached(&query.sql)?;
    let (mut rows, mut found, mut held) = (prepared.query(params_from_iter(&query.values))?, Vec::new(), 0);
    while let Some(row) = rows.next()? {
        found.push(read(row)?);
        if let Some((column, bytes)) = how.budget {
            held += row.get_ref(column)?.as_bytes().map_or(0, <[u8]>::len);
            if held >= bytes {
                break;
            }
        }
    }
    Ok(found)
}

fn execute(db: &Connection, statement: &Statement) -> Result<usize> {
    Ok(db.prepare_cached(&statement.sql)?.execute(params_from_iter(&statement.values))?)
}

pub fn change(db: &mut Connection, statements: &[Statement]) -> Result<ChangeResult> {
    let transaction = db.transaction()?;
    for (index, statement) in statements.iter().enumerate() {
        if execute(&transaction, statement)? == 0 && index == 0 {
            return Ok(ChangeResult::NoRowChanged);
        }
    }
    Ok(transaction.commit().map(|()| ChangeResult::Applied)?)
}

pub fn commit(db: &mut Connection, groups: &[Group]) -> Result<Vec<CommitResult>> {
    let (transaction, mut results) = (db.transaction()?, Vec::with_capacity(groups.len()));
    let relays = select(&transaction, &sql!(RELAYS), Reading::default(), columns::relay)?;
    let mut plan = Plan { statements: Vec::new(), relays: &relays, host: 0 };
    for group in groups {
        let ends = group.iter().map(|write| check(&transaction, write)).collect::<Result<Option<Vec<_>>>>()?;
        results.push(plan.apply_group(group, ends));
        plan.statements.drain(..).try_for_each(|statement| execute(&transaction, &statement).map(drop))?;
    }
    Ok(transaction.commit().map(|()| results)?)
}

/// Gives the end of the run's journal, if the run is as the write expects.
fn check(db: &Connection, write: &Write) -> Result<Option<Seq>> {
    let (Checks { absent, present }, find) =
        (writes::checks(write), |query| select(db, &query, Reading::default(), |row| row.get(0)));
    for query in absent {
        if !find(query)?.is_empty() {
            return Ok(None);
        }
    }
    present.map_or(Ok(Some(0)), |query| Ok(find(query)?.pop()))
}

#[cfg(test)]
#[test]
fn no_statement_scans_or_sorts() {
    let (db, mut searches) = (super::open::in_memory().unwrap(), 0);
    for sql in crate::store::sql::text::every_statement() {
        let mut plan = db.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
        for step in plan.raw_query().mapped(|row| row.get::<_, String>(3)).map(|step| step.unwrap()) {
            assert!(
                !step.starts_with("SCAN") && !step.contains("ORDER BY") && !step.contains("AUTOMATIC"),
                "{sql}: {step}"
            );
            searches += usize::from(step.starts_with("SEARCH"));
        }
    }
    assert!(searches > 30, "the plans name only {searches} searches");
}
