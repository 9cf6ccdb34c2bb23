//! The Redis store, which several hosts share. Each host has one connection each for its commits, its other calls, its
//! lease and its notices. All work on the server is done by one [script], which is mostly compiled from the statements.

mod address;
mod client;
mod commit;
mod compile;
mod copying;
mod fitness;
#[cfg(test)]
pub mod fuzz;
mod link;
mod query;
mod roster;
mod script;
mod wire;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::address::without_password;
use self::client::{Client, LONGEST_CALL};
use self::commit::Writer;
pub use self::copying::Installation;
use self::roster::Hosts;
use self::script::Access;
use self::wire::{Message, Reply};
use super::backend::{Backend, ChangeResult, Reader, Reading};
use super::hosts::LeaseKeeper;
use super::schema::every_table;
use super::statement::value::Value;
use super::statement::{Statement, Type};
use super::{CommitResult, Database, DatabaseError, Group, Peers, Reclaim, Result};

pub struct Redis {
    client: Client,
    writer: tokio::sync::Mutex<Writer>,
    keeper: Arc<LeaseKeeper<Hosts>>,
    _keeping: AbortOnDropHandle<()>,
}

async fn open_whole(database: &Database, may_write: bool) -> anyhow::Result<Client> {
    let (client, is_unfinished) = Client::open(database, may_write).await?;
    ensure!(!is_unfinished, "a copy into it has not finished; let `stepwell migrate` end, or run it again");
    Ok(client)
}

impl Redis {
    pub async fn open(database: &Database, lease: Duration) -> std::result::Result<Self, DatabaseError> {
        let opened = async {
            let client = open_whole(database, true).await?;
            let (keeper, keeping) = LeaseKeeper::open(Hosts::new(&client, lease), client.host, lease).await?;
            anyhow::Ok(Self {
                writer: Writer::new(client.another(LONGEST_CALL)).into(),
                client,
                keeper,
                _keeping: keeping,
            })
        };
        opened.await.map_err(|error| DatabaseError::new(database, error))
    }
}

impl Backend for Redis {
    async fn select<T: Send + 'static>(&self, query: Statement<'_>, how: Reading, read: Reader<T>) -> Result<Vec<T>> {
        self.client.select(&query, how.budget).await?.iter().map(|row| read(row)).collect()
    }

    async fn change(&self, statements: Vec<Statement<'static>>) -> Result<ChangeResult> {
        self.client.change(statements).await
    }

    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        self.writer.lock().await.commit(&groups).await
    }

    /// The server frees memory at once, and rewrites its own log.
    async fn reclaim(&self) -> Result<Reclaim> {
        Ok(Reclaim::Done)
    }

    /// The script keeps the indexes itself, so they are checked against the rows.
    async fn faults(&self) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for table in every_table() {
            for index in 1..=table.indexes.len() {
                let mut cursor = Some(Value::Null);
                while let Some(from) = cursor {
                    let read = |reply: Reply| {
                        let [fault, next] = reply.parts()?;
                        faults.extend(fault.given().map(Reply::text).transpose()?);
                        next.given().map(|next| next.value(Some(Type::Bytes))).transpose()
                    };
                    let message = Message::of(&[table.name.into(), index.into(), from]);
                    cursor = self.client.call(Access::Read, "inspect", message, read).await?;
                }
            }
        }
        Ok(faults)
    }

    async fn backup(&self) -> Result<Option<File>> {
        Ok(None)
    }

    fn peers(&self) -> Option<Arc<dyn Peers>> {
        Some(self.keeper.clone())
    }
}
