//! Connections, and many statements in one round trip.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use futures::future::Either;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio_postgres::{AsyncMessage, Client, Error, Notification, Row};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use crate::store::sql::Dialect;
use crate::store::statement::Statement;
use crate::store::statement::value::Value;
use crate::store::{self, StoreError};

/// Each statement was written for one index, and is planned once. Statistics from when the tables were small would
/// otherwise fix a plan that reads all of one.
const SETTINGS: &str = "
    SET search_path = stepwell;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

/// A connection to the server. Dropping it closes the socket, and the server then rolls back any open transaction.
pub struct Connection {
    pub client: Client,
    prepared: HashMap<String, tokio_postgres::Statement>,
    /// Set while a transaction is open or a reply is outstanding, so that the pool discards a connection that is
    /// returned in that state.
    pub is_spoiled: bool,
    _driver: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Connector {
    pub address: Address,
    /// The start of the `application_name` under which the server lists the connections. The user or a pooler may add
    /// to it, after a space.
    pub name: String,
    /// How long a transaction may sit idle, so that a frozen host does not keep its locks.
    pub longest_pause: Duration,
}

impl Connector {
    pub async fn connect(
        &self,
        on_notification: impl FnMut(Notification) + Send + 'static,
    ) -> Result<Connection, Error> {
        let connection = self.connect_untouched(on_notification).await?;
        self.configure(&connection).await.map(|()| connection)
    }

    /// Connects, and changes nothing in the session.
    pub async fn connect_untouched(
        &self,
        mut on_notification: impl FnMut(Notification) + Send + 'static,
    ) -> Result<Connection, Error> {
        // Unboxed, this large future would be a part of every call of the store.
        let (client, mut socket) = Box::pin(self.address.connect(&self.name)).await?;
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut messages = futures::stream::poll_fn(|context| socket.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    on_notification(notification);
                }
            }
        }));
        Ok(Connection { client, prepared: HashMap::new(), is_spoiled: false, _driver: driver })
    }

    pub async fn configure(&self, connection: &Connection) -> Result<(), Error> {
        let pause = self.longest_pause.as_millis();
        connection.client.batch_execute(&format!("{SETTINGS} SET idle_in_transaction_session_timeout = {pause}")).await
    }
}

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        self.connect(drop).await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        if connection.is_usable() { Ok(()) } else { Err(RecycleError::message("it is closed")) }
    }
}

impl Connection {
    pub fn is_usable(&self) -> bool {
        !self.is_spoiled && !self.client.is_closed()
    }

    /// Sends all queries before it reads a reply, and returns the rows of each. In a transaction, the first query to
    /// fail also fails the rest.
    pub async fn run(&mut self, queries: &[Query<'_>]) -> Result<Vec<Vec<Row>>, Error> {
        for Query { sql, .. } in queries {
            if !self.prepared.contains_key(&**sql) {
                self.prepared.insert(sql.to_string(), self.client.prepare(sql).await?);
            }
        }
        let client = &self.client;
        let prepared = &self.prepared;
        let mut replies = FuturesOrdered::new();
        for Query { sql, values } in queries {
            let mut reply =
                Box::pin(async move { client.query_raw(&prepared[&**sql], values).await?.try_collect().await });
            // The first poll sends the query, so polling here fixes the order. If a query cannot be sent, no later one
            // may be. Its error waits for the earlier replies, since it may only be the result of one of theirs.
            match reply.as_mut().now_or_never() {
                Some(rows) => {
                    let has_failed = Result::is_err(&rows);
                    replies.push_back(Either::Left(std::future::ready(rows)));
                    if has_failed {
                        break;
                    }
                }
                None => replies.push_back(Either::Right(reply)),
            }
        }
        replies.try_collect().await
    }

    pub async fn query(&mut self, query: Query<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.run(&[query]).await?.remove(0))
    }
}

/// A connection that one task at a time uses, and that is replaced after any failure.
pub struct KeptConnection {
    kept: tokio::sync::Mutex<Option<Connection>>,
    timeout: Duration,
}

impl KeptConnection {
    pub fn new(timeout: Duration) -> Self {
        Self { kept: None.into(), timeout }
    }

    /// Does `work` on the connection. `connect` is awaited only if there is no usable one.
    pub async fn with<T>(
        &self,
        connect: impl Future<Output = store::Result<Connection>>,
        work: impl AsyncFnOnce(&mut Connection) -> store::Result<T>,
    ) -> store::Result<T> {
        let mut kept = self.kept.lock().await;
        let attempt = async {
            let mut connection = match kept.take().filter(Connection::is_usable) {
                Some(connection) => connection,
                None => connect.await?,
            };
            work(&mut connection).await.inspect(|_| *kept = Some(connection))
        };
        tokio::time::timeout(self.timeout, attempt)
            .await
            .unwrap_or_else(|_| Err(StoreError::Passing("PostgreSQL does not answer".into())))
    }
}

/// A statement in PostgreSQL's dialect, with its values.
pub struct Query<'a> {
    pub sql: Cow<'static, str>,
    pub values: Vec<Value<'a>>,
}

impl<'a> From<Statement<'a>> for Query<'a> {
    fn from(Statement { name, values }: Statement<'a>) -> Self {
        Self { sql: Cow::Borrowed(&Dialect::Postgres.sql(name).text), values }
    }
}

/// Builds a [`Query`] that only this store runs.
macro_rules! query {
    ($sql:expr $(, $value:expr)*) => {
        $crate::store::postgres::connection::Query { sql: $sql.into(), values: vec![$($value.into()),*] }
    };
}
pub(super) use query;
