//! The PostgreSQL store, which several hosts share. Each host has one writer, a pool of readers and a lease keeper.

mod address;
mod commit;
mod connection;
mod copying;
mod format;
mod notices;
mod open;
mod pooler;
mod roster;
mod values;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Object, PoolError};
use tokio_util::task::AbortOnDropHandle;

#[cfg(test)]
pub(crate) use self::address::fuzz;
pub(super) use self::address::{without_parameters, without_password};
use self::commit::Writer;
pub(super) use self::copying::Transaction;
pub(super) use self::open::{check_exists, has_handlers};

use self::connection::{Connector, Query, query};
use self::roster::Hosts;
use super::backend::{Backend, ChangeResult, Reader, Reading};
use super::hosts::LeaseKeeper;
use super::sql::{Dialect, MERGES, Sql};
use super::statement::Statement;
use super::{CommitResult, Database, DatabaseError, Group, Peers, Reclaim, Result, StoreError};

/// With the writer's, the lease's and the notices', that makes ten connections.
const READERS: usize = 7;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Bounds every call, because a connection can stall while its socket stays alive, as behind a proxy.
const LONGEST_CALL: Duration = Duration::from_secs(30);

/// Makes a join a merge join, until the transaction ends.
const MERGE_JOINS: &str =
    "SELECT set_config('enable_mergejoin', 'on', true), set_config('enable_nestloop', 'off', true)";

async fn in_time<T>(call: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(LONGEST_CALL, call)
        .await
        .map_err(|_| StoreError::Passing(format!("PostgreSQL did not answer within {LONGEST_CALL:?}")))
}

#[derive(Clone)]
struct Pool(deadpool::managed::Pool<Connector>);

impl Pool {
    async fn get(&self) -> Result<Object<Connector>> {
        match tokio::time::timeout(LONGEST_WAIT, self.0.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            _ => Err(StoreError::Passing(format!("PostgreSQL: no connection was free within {LONGEST_WAIT:?}"))),
        }
    }
}

pub struct Postgres {
    pool: Pool,
    writer: tokio::sync::Mutex<Writer>,
    keeper: Arc<LeaseKeeper<Hosts>>,
    _keeping: AbortOnDropHandle<()>,
}

impl Postgres {
    /// Opens the database. If this host is later silent for as long as `lease`, other hosts take its runs.
    pub async fn open(database: &Database, lease: Duration) -> std::result::Result<Self, DatabaseError> {
        let (_, connector, host) = open::prepare(database, lease / 2).await?;
        let pool = Pool(
            deadpool::managed::Pool::builder(connector.clone()).max_size(READERS).build().expect("it has no timeouts"),
        );
        let (keeper, keeping) =
            LeaseKeeper::open(Hosts::new(connector.clone(), pool.clone(), host, lease), host, lease)
                .await
                .map_err(|error| DatabaseError::new(database, error))?;
        Ok(Self { pool, writer: Writer { connector, host, connection: None }.into(), keeper, _keeping: keeping })
    }

    /// Returns the query plan of every statement, for the test that each uses its index. Each plan comes with
    /// SQLite's text of the statement, which names that index.
    pub async fn plans(&self) -> Result<Vec<(String, String)>> {
        let connection = self.pool.get().await?;
        let mut plans = Vec::new();
        for (&name, Sql { text: postgres, .. }) in Dialect::Postgres.statements() {
            let nulls = vec!["NULL"; connection.client.prepare(postgres).await?.params().len()].join(", ");
            let values = if nulls.is_empty() { nulls } else { format!("({nulls})") };
            let settings = if postgres.starts_with(MERGES) { MERGE_JOINS } else { "" };
            let explain =
                format!("{settings}; PREPARE shown AS {postgres}; EXPLAIN EXECUTE shown {values}; DEALLOCATE shown");
            let lines = connection.client.simple_query(&explain).await?.into_iter().filter_map(|reply| match reply {
                tokio_postgres::SimpleQueryMessage::Row(row) => Some(format!("{}\n", row.get(0)?)),
                _ => None,
            });
            plans.push((Dialect::Sqlite.sql(name).text.clone(), lines.collect()));
        }
        Ok(plans)
    }
}

impl Backend for Postgres {
    async fn select<T: Send + 'static>(
        &self,
        statement: Statement<'_>,
        how: Reading,
        read: Reader<T>,
    ) -> Result<Vec<T>> {
        let mut query = Query::from(statement);
        if let Some(bytes) = how.budget {
            query.values.push(bytes.into());
        }
        let mut connection = self.pool.get().await?;
        let rows = in_time(async {
            if !query.sql.starts_with(MERGES) {
                return connection.query(query).await;
            }
            let replies = connection.run(&[query!("BEGIN"), query!(MERGE_JOINS), query, query!("COMMIT")]).await;
            replies.map(|mut replies| replies.swap_remove(2))
        })
        .await;
        connection.is_spoiled = rows.is_err();
        rows??.iter().map(|row| read(row)).collect()
    }

    async fn change(&self, statements: Vec<Statement<'static>>) -> Result<ChangeResult> {
        let mut connection = self.pool.get().await?;
        let mut statements = statements.into_iter().map(Query::from);
        let mut first = statements.next().expect("a change has at least one statement");
        // The reply must show whether a row changed.
        first.sql = format!("{} RETURNING 1", first.sql).into();
        // The mark stays until the commit, so that the pool discards the connection if this future is dropped halfway.
        connection.is_spoiled = true;
        let has_changed = !in_time(connection.run(&[query!("BEGIN"), first])).await??[1].is_empty();
        let mut rest = if has_changed { statements.collect() } else { Vec::new() };
        rest.push(query!("COMMIT"));
        in_time(connection.run(&rest)).await??;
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
