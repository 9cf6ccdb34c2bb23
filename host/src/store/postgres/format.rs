//! The schema's format: the migrations, and when they may run.

use anyhow::ensure;
use tokio_postgres::Transaction;

use super::notices;

/// Each migration raises the schema's version by one. A released migration never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql"), include_str!("schema-2.sql")];
/// The newest format that this release knows.
pub const FORMAT: usize = MIGRATIONS.len();
pub const READ_FORMAT: &str = "SELECT version FROM stepwell.format";

/// Describes each host whose lease is live. Only the server knows a host's address, and it shows that to the same user.
const LIVE_HOSTS: &str = "
    SELECT format('host %s (%sits lease ends in %s s)', number,
                  (SELECT 'at ' || host(client_addr) || ', ' FROM pg_stat_activity
                   WHERE datname = current_database() AND application_name = 'stepwell ' || number LIMIT 1),
                  ceil(extract(epoch FROM expires_at - clock_timestamp())))
    FROM hosts WHERE expires_at > clock_timestamp() ORDER BY number";

/// Brings the schema up to date. The caller holds the lock that makes hosts do this one at a time.
pub async fn migrate(transaction: &Transaction<'_>) -> anyhow::Result<()> {
    let exists = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stepwell'),
                         EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('stepwell', 'format'))";
    let exists = transaction.query_one(exists, &[]).await?;
    if !exists.get::<_, bool>(0) {
        transaction.batch_execute("CREATE SCHEMA stepwell").await?;
    }
    if !exists.get::<_, bool>(1) {
        transaction.batch_execute("CREATE TABLE stepwell.format AS SELECT 0 AS version").await?;
    }
    let found = transaction.query_one(READ_FORMAT, &[]).await?.get::<_, i32>(0) as usize;
    ensure!(
        found <= FORMAT,
        "it has format {found}, from a newer release; this one reads up to {FORMAT}, so upgrade stepwell"
    );
    if found == FORMAT {
        return Ok(());
    }
    if found == 1 {
        // The lock keeps a host from joining after the second check. It would also hold up the renewals of live hosts,
        // which the first check spares.
        refuse_live_hosts(transaction).await?;
        transaction.batch_execute("LOCK TABLE hosts").await?;
        refuse_live_hosts(transaction).await?;
    }
    for migration in &MIGRATIONS[found..] {
        transaction.batch_execute(&format!("{migration}; UPDATE format SET version = version + 1")).await?;
    }
    // Older hosts then read the format at once, instead of at their next beat.
    transaction.execute(notices::NOTIFY, &[&notices::hosts_changed()]).await?;
    Ok(())
}

/// A host of release 1 reads the format only when it starts, so it would go on to claim runs that it cannot replay.
async fn refuse_live_hosts(transaction: &Transaction<'_>) -> anyhow::Result<()> {
    let hosts: Vec<String> = transaction.query(LIVE_HOSTS, &[]).await?.iter().map(|row| row.get(0)).collect();
    ensure!(
        hosts.is_empty(),
        "release 1 is still using it, and cannot share it with this release: {}; stop every host of release 1, wait \
         for the lease of any that was killed to end, and try again",
        hosts.join(", ")
    );
    Ok(())
}
