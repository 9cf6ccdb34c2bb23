//! Detects a pooler that passes a client's statements to different sessions of the server.
//!
//! A host's settings, its `LISTEN` and its writer's lock all belong to a session. Behind such a pooler they would reach
//! sessions that other programs use too, so this check runs before any of them.

use anyhow::ensure;
use tokio_postgres::{Client, SimpleQueryMessage};

/// How often each client is asked. Under other traffic, a pooler may return to the same session by chance.
const ROUNDS: usize = 3;
const SESSION: &str = "SELECT concat(current_setting('stepwell.client', true), ' ', pg_backend_pid())";

/// Fails unless each of the two clients keeps a session to itself.
///
/// One client would not do, since a quiet pooler gives every statement to the session that was free last.
pub async fn check_sessions(clients: [&Client; 2]) -> anyhow::Result<()> {
    let mut sessions = Vec::new();
    for client in clients {
        // No other program reads this setting, so it does no harm in a shared session. A proxy that ties a client to a
        // session at its first `SET`, as Amazon's RDS Proxy does, then passes the check.
        let mark: u64 = rand::random();
        sessions.push(last_value(client, &format!("SET stepwell.client = '{mark}'; {SESSION}")).await?);
    }
    // Each client is asked twice in a row, since a pooler that takes two sessions in turn would match an alternation.
    for index in [0, 0, 1, 1].repeat(ROUNDS) {
        ensure!(
            last_value(clients[index], SESSION).await? == sessions[index],
            "it is behind a pooler in transaction or statement mode, and Stepwell needs whole sessions; connect to the \
             server directly, or put the pooler in session mode (at Neon drop `-pooler` from the host's name, and at \
             Supabase use port 5432)"
        );
    }
    Ok(())
}

/// Uses the simple protocol, since a prepared statement would also be left in a shared session.
async fn last_value(client: &Client, sql: &str) -> Result<Option<String>, tokio_postgres::Error> {
    Ok(client.simple_query(sql).await?.iter().rev().find_map(|reply| match reply {
        SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
        _ => None,
    }))
}
