//! Moves a whole installation from one store to another, table by table.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::rules::statement;
use super::rules::statements::copying::{rows_of, weighed};
use super::rules::writes::free_level;
pub use super::schema::every_table;
pub use super::statement::Table;
pub use super::statement::value::Value;
use super::statement::{Statement, Type};
use super::{Database, DatabaseError, Result, postgres, redis, sqlite};
use crate::model::limits::MIB;

const PAGE_ROWS: usize = 512;
const PAGE_BYTES: usize = 2 * MIB;

pub(super) const NO_DATA: &str = "there is no data in it; check the URL";
pub(super) const IN_USE: &str =
    "a host is using it; stop every host, wait for the lease of any that was killed to end, and try again";

pub type Rows = Vec<Vec<Value<'static>>>;

#[async_trait(?Send)]
pub trait Source {
    /// Returns the first `columns` values of each row.
    async fn select(&mut self, query: Statement<'_>, budget: Option<usize>, columns: usize) -> Result<Rows>;

    /// Whether a lock keeps every writer away for as long as this source is open.
    fn is_locked(&self) -> bool {
        false
    }

    /// Fails if a host is using the store.
    async fn check_unused(&mut self) -> anyhow::Result<()>;
}

/// A store that was empty, and that no host can use until it is kept.
#[async_trait(?Send)]
pub trait Target: Source {
    async fn add(&mut self, table: &'static Table, rows: Rows) -> Result<()>;

    async fn apply(&mut self, statement: Statement<'_>) -> Result<()>;

    async fn keep(self: Box<Self>) -> anyhow::Result<()>;

    /// Removes what was added, unless dropping the target does that.
    async fn discard(self: Box<Self>) {}
}

#[derive(Clone)]
pub enum Location {
    Folder(PathBuf),
    Database(Database),
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::Database(database) => database.fmt(formatter),
        }
    }
}

impl Location {
    pub async fn source(&self) -> anyhow::Result<Box<dyn Source>> {
        let mut source: Box<dyn Source> = match self {
            Self::Folder(folder) => return Ok(Box::new(sqlite::Folder::untouched(folder)?)),
            Self::Database(database) if database.is_redis() => {
                Box::new(self.explain(redis::Installation::open(database).await)?)
            }
            Self::Database(database) => Box::new(postgres::Transaction::on_untouched(database).await?),
        };
        self.explain(source.check_unused().await)?;
        for table in every_table() {
            if !page(&mut *source, table, None).await?.is_empty() {
                return Ok(source);
            }
        }
        self.explain(Err(anyhow::anyhow!(NO_DATA)))
    }

    async fn target(&self) -> anyhow::Result<Box<dyn Target>> {
        Ok(match self {
            Self::Folder(folder) => Box::new(sqlite::Folder::create(folder)?),
            Self::Database(database) if database.is_redis() => {
                Box::new(self.explain(redis::Installation::create(database).await)?)
            }
            Self::Database(database) => Box::new(postgres::Transaction::on_empty(database).await?),
        })
    }

    fn explain<T>(&self, result: anyhow::Result<T>) -> anyhow::Result<T> {
        match self {
            Self::Folder(_) => result.with_context(|| format!("cannot use {self}")),
            Self::Database(database) => Ok(result.map_err(|error| DatabaseError::new(database, error))?),
        }
    }
}

/// Copies the installation, and returns the number of rows in each table. Nothing is kept unless every row reads back
/// the same, and the source has not changed meanwhile.
pub async fn copy(from: &Location, to: &Location) -> anyhow::Result<BTreeMap<&'static str, u64>> {
    let mut source = from.source().await?;
    let mut target = to.target().await?;
    match fill(&mut *source, &mut *target).await {
        Ok(counts) => to.explain(target.keep().await).map(|()| counts),
        Err(error) => {
            target.discard().await;
            Err(error.context(format!("{from} was not copied to {to}")))
        }
    }
}

async fn fill(source: &mut dyn Source, target: &mut dyn Target) -> anyhow::Result<BTreeMap<&'static str, u64>> {
    let mut copied = Vec::new();
    for table in every_table() {
        let sent = read_table(source, table, async |rows| target.add(table, rows).await).await?;
        let kept = read_table(target, table, async |_| Ok(())).await?;
        ensure!(sent == kept, "the copy of {} differs from its source; run `stepwell verify`", table.name);
        copied.push((table, sent));
    }
    // A command that takes no lease can write to a database at any time.
    if !source.is_locked() {
        for (table, sent) in &copied {
            let is_same = read_table(source, table, async |_| Ok(())).await? == *sent;
            ensure!(is_same, "its {} changed meanwhile; stop whatever uses it, and try again", table.name);
        }
    }
    source.check_unused().await?;
    for level in target.select(statement!(FIRST_DUE), None, 3).await? {
        target.apply(free_level(&level)?).await?;
    }
    Ok(copied.into_iter().map(|(table, (rows, _))| (table.name, rows)).collect())
}

/// Gives each page of a table to `take`, and returns the number of the rows and their digest.
pub async fn read_table(
    source: &mut dyn Source,
    table: &Table,
    mut take: impl AsyncFnMut(Rows) -> Result<()>,
) -> Result<(u64, [u8; 32])> {
    let (mut count, mut digest, mut after) = (0, Sha256::new(), None);
    loop {
        let rows = page(source, table, after).await?;
        let Some(last) = rows.last() else { return Ok((count, digest.finalize().into())) };
        after = Some(table.key().into_iter().map(|at| last[at].clone()).collect());
        count += rows.len() as u64;
        for value in rows.iter().flatten() {
            match value.as_bytes() {
                Some(bytes) => [&bytes.len().to_be_bytes(), bytes].into_iter().for_each(|part| digest.update(part)),
                None => digest.update(format!("{value:?}")),
            }
        }
        take(rows).await?;
    }
}

/// Reads the rows whose primary key is past `after`, or else the first rows.
pub(super) async fn page(source: &mut dyn Source, table: &Table, after: Option<Vec<Value<'static>>>) -> Result<Rows> {
    let least = |at: usize| match table.columns[at].1 {
        Type::Int | Type::Real => Value::Int(i64::MIN),
        Type::Text => "".into(),
        Type::Bytes => [].as_slice().into(),
    };
    let mut values = after.unwrap_or_else(|| table.key().into_iter().map(least).collect());
    values.push(PAGE_ROWS.into());
    source.select(Statement::new(rows_of(table), values), weighed(table).map(|_| PAGE_BYTES), table.columns.len()).await
}
