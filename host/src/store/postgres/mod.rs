//! The PostgreSQL store, which several hosts share. Each has one writer, a pool of readers, and a line for its lease.

mod address;
mod commit;
mod connection;
mod dialect;
mod lease_keeper;
mod notices;
mod open;
mod tls;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Object, PoolError};
use tokio_util::task::AbortOnDropHandle;

pub use self::address::Database;
use self::commit::Writer;

use self::connection::{Connector, own};
use self::lease_keeper::LeaseKeeper;
pub use self::open::DatabaseError;
pub(super) use self::open::prepare;
use super::sql::{Backend, ChangeResult, Reader, Reading, Statement};
use super::{CommitResult, Group, Peers, Reclaim, Result, StoreError};

const READERS: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A connection can stall with its socket alive, as behind a proxy.
const LONGEST_CALL: Duration = Duration::from_secs(30);

async fn in_time<T>(call: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(LONGEST_CALL, call)
        .await
        .map_err(|_| StoreError(format!("PostgreSQL did not answer within {LONGEST_CALL:?}")))
}

#[derive(Clone)]
struct Pool(deadpool::managed::Pool<Connector>);

impl Pool {
    async fn get(&self) -> Result<Object<Connector>> {
        match tokio::time::timeout(LONGEST_WAIT, self.0.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            _ => Err(StoreError(format!("PostgreSQL: no connection was free within {LONGEST_WAIT:?}"))),
        }
    }
}

pub struct Postgres {
    pool: Pool,
    writer: tokio::sync::Mutex<Writer>,
    keeper: Arc<LeaseKeeper>,
    _keeping: AbortOnDropHandle<()>,
}

impl Postgres {
    /// If this host is silent for as long as `lease`, others take its runs.
    pub async fn open(database: &Database, lease: Duration) -> std::result::Result<Self, DatabaseError> {
        let (_, connector, host) = open::prepare(database, lease / 2).await?;
        let pool = Pool(
            deadpool::managed::Pool::builder(connector.clone()).max_size(READERS).build().expect("it has no timeouts"),
        );
        let (keeper, keeping) = LeaseKeeper::open(connector.clone(), pool.clone(), host, lease)
            .await
            .map_err(|error| DatabaseError::new(database, error))?;
        Ok(Self { pool, writer: Writer { connector, host, connection: None }.into(), keeper, _keeping: keeping })
    }

    /// For the test that each statement uses its index.
    pub async fn plans(&self) -> Result<Vec<(String, String)>> {
        let (connection, mut plans) = (self.pool.get().await?, Vec::new());
        for sql in super::sql::text::every_statement() {
            let translated = dialect::translate(&sql);
            let nulls = vec!["NULL"; connection.client.prepare(&translated).await?.params().len()].join(", ");
            let values = if nulls.is_empty() { nulls } else { format!("({nulls})") };
            let explain = format!("PREPARE shown AS {translated}; EXPLAIN EXECUTE shown {values}; DEALLOCATE shown");
            let lines = connection.client.simple_query(&explain).await?.into_iter().filter_map(|reply| match reply {
                tokio_postgres::SimpleQueryMessage::Row(row) => Some(format!("{}\n", row.get(0)?)),
                _ => None,
            });
            plans.push((sql, lines.collect()));
        }
        Ok(plans)
    }
}

impl Backend for Postgres {
    async fn select<T: Send + 'static>(
        &self,
        mut query: Statement<'_>,
        how: Reading,
        read: Reader<T>,
    ) -> Result<Vec<T>> {
        if let Some((column, bytes)) = how.budget {
            query.values.push(bytes.into());
            query.sql = dialect::with_budget(&query.sql, column, query.values.len()).into();
        }
        let mut connection = self.pool.get().await?;
        let rows = in_time(connection.query(query)).await;
        connection.is_spoiled = rows.is_err();
        rows??.iter().map(|row| read(row)).collect()
    }

    async fn change(&self, mut statements: Vec<Statement<'static>>) -> Result<ChangeResult> {
        let (mut connection, mut first) = (self.pool.get().await?, statements.remove(0));
        first.sql = format!("{} RETURNING 1", first.sql).into();
        // Until the end, so that if this is dropped halfway the connection is too.
        connection.is_spoiled = true;
        let has_changed = !in_time(connection.run(&[own!("BEGIN"), first])).await??[1].is_empty();
        statements.retain(|_| has_changed);
        statements.push(own!("COMMIT"));
        in_time(connection.run(&statements)).await??;
        connection.is_spoiled = false;
        Ok(if has_changed { ChangeResult::Applied } else { ChangeResult::NoRowChanged })
    }

    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        in_time(self.writer.lock().await.commit(&groups)).await?
    }

    /// The server's own vacuum reuses the space.
    async fn reclaim(&self) -> Result<Reclaim> {
        Ok(Reclaim::Done)
    }

    /// The server checks its own files, with `amcheck` and checksums.
    async fn faults(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn backup(&self) -> Result<Option<File>> {
        Ok(None)
    }

    fn peers(&self) -> Option<Arc<dyn Peers>> {
        Some(self.keeper.clone())
    }
}
