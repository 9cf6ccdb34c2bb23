//! Makes the first connection: explains why it failed, or runs the migrations.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use tokio_postgres::error::SqlState;

use super::address;
use super::commit::LOCK_CLASS;
use super::connection::{Connection, Connector};
use super::values::cause_of;
use super::{format, pooler};
use crate::model::rows::HostNumber;
use crate::store::transfer::NO_DATA;
use crate::store::{Database, DatabaseError};

/// How long to wait for a server that accepts the connection and then says nothing.
const LONGEST_GREETING: Duration = Duration::from_secs(10);

/// Adds the remedy to an error of the driver.
pub fn explain(database: &Database, error: anyhow::Error) -> DatabaseError {
    match error.downcast_ref() {
        Some(error) => DatabaseError::new(database, anyhow!("{}; {}", cause_of(error), remedy(error))),
        None => DatabaseError::new(database, error),
    }
}

fn remedy(error: &tokio_postgres::Error) -> &'static str {
    match error.code() {
        Some(&SqlState::INVALID_PASSWORD) => "check the URL's user and password, or the password file",
        Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => {
            "check the URL's user and `sslmode`, and the server's pg_hba.conf"
        }
        Some(&SqlState::INVALID_CATALOG_NAME) => "create it, or name another in the URL",
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            "the user needs CONNECT and CREATE on the database, or must own its schema `stepwell`"
        }
        Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => "connect to the primary",
        Some(_) => "see the server's log",
        None => "check the URL's host, port, password and `sslmode`, and that the server is running",
    }
}

/// Connects, brings the schema up to date, and draws a number for this host.
pub async fn prepare(
    database: &Database,
    longest_pause: Duration,
) -> Result<(Connection, Connector, HostNumber), DatabaseError> {
    let prepared = async {
        let (mut connection, connector) = connect(database, longest_pause).await?;
        let host = migrate(&mut connection.client).await?;
        anyhow::Ok((connection, Connector { name: format!("stepwell {host}"), ..connector }, host))
    };
    prepared.await.map_err(|error| explain(database, error))
}

pub async fn connect(database: &Database, longest_pause: Duration) -> anyhow::Result<(Connection, Connector)> {
    let connector = Connector { address: address::resolve(database.url())?, name: "stepwell".into(), longest_pause };
    let timeout = LONGEST_GREETING + connector.address.connect_timeout();
    let connection = tokio::time::timeout(timeout, first_connection(&connector)).await.map_err(|_| {
        anyhow!("it does not answer as PostgreSQL does; check the URL's host and port, and that any pooler has room")
    })??;
    Ok((connection, connector))
}

/// Fails unless the database has a schema of some format, and neither creates nor migrates one.
pub async fn connect_to_data(database: &Database, longest_pause: Duration) -> anyhow::Result<Connection> {
    let (connection, _) = connect(database, longest_pause).await?;
    let exists = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('stepwell', 'format')";
    ensure!(!connection.client.query(exists, &[]).await?.is_empty(), NO_DATA);
    Ok(connection)
}

pub async fn check_exists(database: &Database) -> Result<(), DatabaseError> {
    connect_to_data(database, LONGEST_GREETING).await.map(drop).map_err(|error| explain(database, error))
}

pub async fn has_handlers(database: &Database) -> anyhow::Result<bool> {
    let connection = connect_to_data(database, LONGEST_GREETING).await?;
    Ok(!connection.client.query("SELECT FROM stepwell.handlers LIMIT 1", &[]).await?.is_empty())
}

async fn first_connection(connector: &Connector) -> anyhow::Result<Connection> {
    let first = connector.connect_untouched(drop).await?;
    let second = connector.connect_untouched(drop).await?;
    pooler::check_sessions([&first.client, &second.client]).await?;
    connector.configure(&first).await?;
    Ok(first)
}

async fn migrate(client: &mut tokio_postgres::Client) -> anyhow::Result<HostNumber> {
    let transaction = client.transaction().await?;
    transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({LOCK_CLASS}, 0)")).await?;
    let facts = "SELECT current_setting('server_encoding'), current_setting('fsync'),
                        current_setting('neon.timeline_id', true) IS NOT NULL";
    let facts = transaction.query_one(facts, &[]).await?;
    let encoding: &str = facts.get(0);
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding),
        "its encoding is {encoding}; create a database with ENCODING 'UTF8'"
    );
    // Neon turns `fsync` off because its own storage service, not the server's disk, makes a commit durable.
    let is_neon: bool = facts.get(2);
    if facts.get::<_, &str>(1) == "off" && !is_neon {
        tracing::warn!("the database server has `fsync` off, so a crash of its machine may lose runs");
    }
    format::migrate(&transaction).await?;
    let host: i64 = transaction.query_one("SELECT nextval('host_numbers')", &[]).await?.get(0);
    transaction.commit().await?;
    Ok(host.cast_unsigned())
}
