//! A database as the source or the target of a move, in one transaction.

use std::pin::pin;
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type as PostgresType;

use super::connection::{Connection, Query, query};
use super::format::{FORMAT, READ_FORMAT};
use super::open;
use crate::store::schema::every_table;
use crate::store::statement::value::{Row, Value};
use crate::store::statement::{Statement, Table, Type};
use crate::store::transfer::{self, Rows, Source, Target};
use crate::store::{Database, DatabaseError, Result};

/// The transaction sits idle while the other store is read.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 60 * 60);

pub struct Transaction(Connection);

impl Transaction {
    /// Neither creates the schema nor migrates it.
    pub async fn on_untouched(database: &Database) -> std::result::Result<Self, DatabaseError> {
        let begun = async {
            let connection = open::connect_to_data(database, LONGEST_PAUSE).await?;
            let found: i32 = connection.client.query_one(READ_FORMAT, &[]).await?.get(0);
            ensure!(found as usize == FORMAT, "it is not in this release's format; run `stepwell verify` on it first");
            connection.client.batch_execute("BEGIN READ ONLY").await?;
            Ok(Self(connection))
        };
        begun.await.map_err(|error| open::explain(database, error))
    }

    pub async fn on_empty(database: &Database) -> std::result::Result<Self, DatabaseError> {
        let transaction = Self(open::prepare(database, LONGEST_PAUSE).await?.0);
        let tables = Vec::from_iter(every_table().iter().map(|table| table.name).chain(["hosts"]));
        let client = &transaction.0.client;
        let check_empty = async || {
            for table in &tables {
                ensure!(
                    client.query(&format!("SELECT FROM {table} LIMIT 1"), &[]).await?.is_empty(),
                    "it already has {table}; name a new database, and start no host on it until this is done"
                );
            }
            Ok(())
        };
        let locked = async {
            // The first check spares a database that is in use, or is the source, from the lock.
            check_empty().await?;
            client.batch_execute(&format!("BEGIN; LOCK TABLE {}", tables.join(", "))).await?;
            check_empty().await
        };
        locked.await.map_err(|error| open::explain(database, error))?;
        Ok(transaction)
    }
}

#[async_trait(?Send)]
impl Source for Transaction {
    async fn select(&mut self, query: Statement<'_>, budget: Option<usize>, columns: usize) -> Result<Rows> {
        let mut query = Query::from(query);
        query.values.extend(budget.map(Value::from));
        let values = |row: &tokio_postgres::Row| (0..columns).map(|at| Ok(row.value(at)?.into_owned())).collect();
        self.0.query(query).await?.iter().map(values).collect()
    }

    async fn check_unused(&mut self) -> anyhow::Result<()> {
        let live = self.0.query(query!("SELECT FROM hosts WHERE expires_at > clock_timestamp()")).await?;
        ensure!(live.is_empty(), transfer::IN_USE);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Target for Transaction {
    async fn add(&mut self, table: &'static Table, rows: Rows) -> Result<()> {
        let column = |&(name, kind): &(&'static str, Type)| match kind {
            Type::Int => (name, PostgresType::INT8),
            Type::Real => (name, PostgresType::FLOAT8),
            Type::Text => (name, PostgresType::TEXT),
            Type::Bytes => (name, PostgresType::BYTEA),
        };
        let (names, types): (Vec<_>, Vec<_>) = table.columns.iter().map(column).unzip();
        let copy = format!("COPY {} ({}) FROM STDIN BINARY", table.name, names.join(", "));
        let mut writer = pin!(BinaryCopyInWriter::new(self.0.client.copy_in(&copy).await?, &types));
        for row in rows {
            writer.as_mut().write_raw(row).await?;
        }
        Ok(writer.finish().await.map(drop)?)
    }

    async fn apply(&mut self, statement: Statement<'_>) -> Result<()> {
        Ok(self.0.query(statement.into()).await.map(drop)?)
    }

    async fn keep(self: Box<Self>) -> anyhow::Result<()> {
        let numbered = every_table().into_iter().filter(|table| table.is_numbered()).map(|table| table.name);
        let sequences = numbered
            .map(|table| format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table};"));
        let kept = self.0.client.batch_execute(&format!("{} COMMIT", String::from_iter(sequences))).await;
        Ok(kept.map_err(crate::store::StoreError::from)?)
    }
}
