//! Connections, and many statements in one round trip.

use std::collections::HashMap;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use futures::future::Either;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio_postgres::{AsyncMessage, Client, Error, Notification, Row};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::dialect;
use crate::store::sql::Statement;

/// Each statement was written for one index, and is planned once. Statistics from when the tables were small would
/// otherwise fix a plan that reads all of one.
const SETTINGS: &str = "
    SET search_path = stepwell;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

/// Dropping it cuts it, and the server then undoes any transaction that is open.
pub struct Connection {
    pub client: Client,
    prepared: HashMap<String, tokio_postgres::Statement>,
    /// It was let go with a transaction open, or a reply outstanding.
    pub is_spoiled: bool,
    _driver: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Connector {
    pub address: Address,
    /// What the server lists the connections as.
    pub name: String,
    /// A host that freezes in a transaction must not keep its locks for longer.
    pub longest_pause: Duration,
}

impl Connector {
    pub async fn connect(&self, mut hear: impl FnMut(Notification) + Send + 'static) -> Result<Connection, Error> {
        let mut refusal = None;
        for config in &self.address.configs {
            let (client, mut socket) =
                match config.clone().application_name(&self.name).connect(self.address.tls.clone()).await {
                    Ok(connected) => connected,
                    Err(error) => {
                        refusal.get_or_insert(error);
                        continue;
                    }
                };
            let driver = AbortOnDropHandle::new(tokio::spawn(async move {
                let mut messages = futures::stream::poll_fn(|context| socket.poll_message(context));
                while let Some(Ok(message)) = messages.next().await {
                    if let AsyncMessage::Notification(notification) = message {
                        hear(notification);
                    }
                }
            }));
            let pause = self.longest_pause.as_millis();
            client.batch_execute(&format!("{SETTINGS} SET idle_in_transaction_session_timeout = {pause}")).await?;
            return Ok(Connection { client, prepared: HashMap::new(), is_spoiled: false, _driver: driver });
        }
        Err(refusal.expect("there is a way to try"))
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

    /// Sends them all before it reads a reply, and gives each one's rows. In a transaction the first to fail fails the rest.
    pub async fn run(&mut self, statements: &[Statement<'_>]) -> Result<Vec<Vec<Row>>, Error> {
        for Statement { sql, .. } in statements {
            if !self.prepared.contains_key(&**sql) {
                self.prepared.insert(sql.to_string(), self.client.prepare(&dialect::translate(sql)).await?);
            }
        }
        let (client, prepared) = (&self.client, &self.prepared);
        let mut replies = FuturesOrdered::new();
        for Statement { sql, values } in statements {
            let mut reply =
                Box::pin(async move { client.query_raw(&prepared[&**sql], values).await?.try_collect().await });
            // The first poll sends it, so this fixes the order. If it could not even be sent, nothing may follow.
            match reply.as_mut().now_or_never() {
                Some(rows) => replies.push_back(Either::Left(std::future::ready(Ok(rows?)))),
                None => replies.push_back(Either::Right(reply)),
            }
        }
        replies.try_collect().await
    }

    pub async fn query(&mut self, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.run(&[statement]).await?.remove(0))
    }
}

/// For a statement of this store's own.
macro_rules! own {
    ($sql:expr $(, $value:expr)*) => { $crate::store::sql::Statement::new($sql, vec![$($value.into()),*]) };
}
pub(super) use own;
