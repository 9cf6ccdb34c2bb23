//! Copies a SQLite folder into PostgreSQL, table by table, in one transaction.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::ensure;
use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio_postgres::Transaction;
use tokio_postgres::binary_copy::BinaryCopyInWriter;

use super::postgres::{self, Database, DatabaseError};
use super::sql::value::{OWNED, Row, Value};
use super::{Result, sqlite};

const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

/// A count of rows, and a sum of their digests, which does not depend on their order.
#[derive(Default, PartialEq)]
struct TableChecksum {
    rows: u64,
    sum: u128,
}

impl TableChecksum {
    fn add<'a>(&mut self, row: &'a dyn Row, columns: usize) -> Result<Vec<Value<'a>>> {
        let values = (0..columns).map(|column| row.value(column)).collect::<Result<Vec<_>>>()?;
        let mut digest = Sha256::new();
        for value in &values {
            digest.update(value.as_bytes().map_or_else(|| Sha256::digest(format!("{value:?}")), Sha256::digest));
        }
        let start = u128::from_be_bytes(*digest.finalize().first_chunk().expect("a digest is longer"));
        self.rows += 1;
        self.sum = self.sum.wrapping_add(start);
        Ok(values)
    }
}

/// Copies the folder, and returns the number of rows in each table. Nothing is kept unless every row reads back the
/// same.
pub async fn copy(folder: &Path, database: &Database) -> anyhow::Result<BTreeMap<String, u64>> {
    let (source, _lock) = sqlite::untouched(folder)?;
    let mut names =
        source.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")?;
    let tables: Vec<String> = names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    let (mut connection, ..) = postgres::prepare(database, LONGEST_PAUSE).await?;
    let copied = async {
        let target = connection.client.transaction().await?;
        let mut counts = BTreeMap::new();
        target.batch_execute(&format!("LOCK TABLE hosts, {}", tables.join(", "))).await?;
        for table in tables.iter().map(String::as_str).chain(["hosts"]) {
            let is_empty = target.query(&format!("SELECT FROM {table} LIMIT 1"), &[]).await?.is_empty();
            ensure!(
                is_empty,
                "it already has {table}; name a new database, and start no host on it until this is done"
            );
        }
        for table in &tables {
            counts.insert(table.clone(), copy_table(&source, &target, table).await?);
        }
        let tidy = format!(
            "UPDATE runs SET due_at = 0, generation = generation + 1 WHERE due_at = {OWNED};
             SELECT setval(pg_get_serial_sequence('chores', 'id'), max(id)) FROM chores;
             SELECT setval(pg_get_serial_sequence('throttle_news', 'id'), max(id)) FROM throttle_news;
             SELECT setval(pg_get_serial_sequence('set_aside', 'id'), max(id)) FROM set_aside;"
        );
        target.batch_execute(&tidy).await?;
        Ok(target.commit().await.map(|()| counts)?)
    };
    copied.await.map_err(|error: anyhow::Error| DatabaseError::new(database, error).into())
}

async fn copy_table(source: &rusqlite::Connection, target: &Transaction<'_>, table: &str) -> anyhow::Result<u64> {
    let mut reading = source.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = Vec::from_iter(reading.column_names()).join(", ");
    let check = target.prepare(&format!("SELECT {columns} FROM {table}")).await?;
    let types = Vec::from_iter(check.columns().iter().map(|column| column.type_().clone()));
    let sink = target.copy_in(&format!("COPY {table} ({columns}) FROM STDIN BINARY")).await?;
    let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
    let mut rows = reading.query([])?;
    let mut sent = TableChecksum::default();
    let mut kept = TableChecksum::default();
    while let Some(row) = rows.next()? {
        writer.as_mut().write_raw(sent.add(row, types.len())?).await?;
    }
    writer.finish().await?;
    let mut rows = pin!(target.query_raw(&check, [0i64; 0]).await?);
    while let Some(row) = rows.try_next().await? {
        kept.add(&row, types.len())?;
    }
    ensure!(sent == kept, "the copy of {table} differs from its source, so nothing was kept; run `stepwell verify`");
    Ok(kept.rows)
}
