//! Calls the script's operations on one installation.

use std::time::Duration;

use anyhow::{Context, ensure};
use redis::AsyncCommands;

use super::link::{Connector, Failure, Link};
use super::script::{Access, HUGE_BYTES, PIECE_BYTES};
use super::wire::{self, Message, Reply};
use super::{address, fitness};
use crate::model::rows::HostNumber;
use crate::store::backend::ChangeResult;
use crate::store::statement::Statement;
use crate::store::statement::value::Value;
use crate::store::transfer::NO_DATA;
use crate::store::{Database, Result, StoreError};

/// The newest format that this release knows. The first release had no Redis store, so there is no earlier one.
pub const FORMAT: usize = 2;
/// Bounds every call, because a connection can stall while its socket stays alive, as behind a proxy.
pub const LONGEST_CALL: Duration = Duration::from_secs(30);
/// How many pieces of a huge value one command carries.
const PIECES_AT_ONCE: usize = 16;
/// The pieces that were sent ahead of a row expire after this long, unless the row follows.
const AHEAD_SECONDS: i64 = 10 * 60;

pub struct Client {
    pub link: Link,
    pub connector: Connector,
    /// Every call checks this id, so that a server which has lost its data is not taken for an empty one.
    pub installation: String,
    pub host: HostNumber,
}

pub fn random_name() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

impl Client {
    /// Opens the installation, and returns whether a copy into it is unfinished. With `may_write`, it creates the
    /// installation if there is none, and draws a number for this host.
    pub async fn open(database: &Database, may_write: bool) -> anyhow::Result<(Self, bool)> {
        let address = address::resolve(database.url())?;
        let connector =
            Connector { address, allows_unsafe: database.allows_unsafe_redis, is_suspect: Default::default() };
        let link = Link::new(&connector, LONGEST_CALL);
        let mut connection = link.connection().await?.connection;
        if !connector.allows_unsafe {
            fitness::check_log(&mut connection).await?;
        } else if let Some(risk) = fitness::risk(&mut connection).await? {
            tracing::warn!("Redis may lose runs: {risk}");
        }
        let client = Self { link, connector, installation: String::new(), host: 0 };
        let message = Message::of(&[FORMAT.into(), may_write.then(random_name).as_ref().into()]);
        let read = |reply: Reply| {
            let Some(reply) = reply.given() else { return Ok(None) };
            let [format, installation, is_unfinished, host] = reply.parts()?;
            Ok(Some((format.number()?, installation.text()?, is_unfinished.given().is_some(), host.number().ok())))
        };
        let (found, installation, is_unfinished, host) =
            client.call(Access::Upkeep, "open", message, read).await?.context(NO_DATA)?;
        ensure!(
            found == FORMAT as u64,
            "it has format {found}, from a newer release; this one reads up to {FORMAT}, so upgrade stepwell"
        );
        Ok((Self { installation, host: host.unwrap_or_default(), ..client }, is_unfinished))
    }

    /// Returns a client with a connection of its own.
    pub fn another(&self, timeout: Duration) -> Self {
        Self {
            link: Link::new(&self.connector, timeout),
            connector: self.connector.clone(),
            installation: self.installation.clone(),
            host: self.host,
        }
    }

    pub fn prefix(&self) -> &str {
        &self.connector.address.prefix
    }

    pub async fn send(
        &self,
        access: Access,
        operation: &str,
        message: Message,
    ) -> std::result::Result<Vec<u8>, Failure> {
        let mut call = access.script().prepare_invoke();
        call.arg(self.prefix()).arg(&self.installation).arg(operation).arg(message.0);
        self.link.call(async |connection| call.invoke_async(connection).await).await
    }

    pub async fn call<T>(
        &self,
        access: Access,
        operation: &str,
        message: Message,
        read: impl FnOnce(Reply) -> Result<T>,
    ) -> Result<T> {
        read(Reply(&wire::parse(&self.send(access, operation, message).await?)?))
    }

    pub async fn change(&self, mut statements: Vec<Statement<'_>>) -> Result<ChangeResult> {
        let mut sent_ahead = Vec::new();
        let change = async {
            for value in statements.iter_mut().flat_map(|statement| &mut statement.values) {
                if let Some(bytes) = value.as_bytes().filter(|bytes| bytes.len() > HUGE_BYTES) {
                    let name = random_name();
                    sent_ahead.push(self.value_key(&name));
                    for pieces in bytes.chunks(PIECES_AT_ONCE * PIECE_BYTES) {
                        let message = Message::of(&[(&name).into(), pieces.into(), AHEAD_SECONDS.into()]);
                        self.send(Access::Write, "send_ahead", message).await?;
                    }
                    *value = Value::List(vec![bytes.len().into(), Value::Text(name.into())]);
                }
            }
            let mut message = Message::with(1);
            message.statements(&statements);
            let access = Access::to_apply(&statements);
            let reply = self.send(access, "change", message).await?;
            let is_applied = wire::parse(&reply).is_ok_and(|reply| Reply(&reply).given().is_some());
            Ok(if is_applied { ChangeResult::Applied } else { ChangeResult::NoRowChanged })
        };
        let result: std::result::Result<_, Failure> = change.await;
        // Pieces that surely belong to no row would keep a full server full until they expire.
        if matches!(result, Ok(ChangeResult::NoRowChanged) | Err(Failure { is_pending: false, .. })) {
            for key in sent_ahead {
                let _ = self.link.call(async |connection| connection.unlink::<_, ()>(key).await).await;
            }
        }
        Ok(result?)
    }

    fn value_key(&self, name: &str) -> String {
        format!("{}value:{name}", self.prefix())
    }

    /// Replaces what stands for a huge value with its bytes.
    pub async fn fetch(&self, value: &mut Value<'static>) -> Result<()> {
        let Value::List(parts) = &*value else { return Ok(()) };
        let [Value::Int(length), Value::Text(name)] = &parts[..] else { return Ok(()) };
        let (length, key) = (*length as usize, self.value_key(name));
        let mut bytes = Vec::with_capacity(length);
        for first in (0..length.div_ceil(PIECE_BYTES) as isize).step_by(PIECES_AT_ONCE) {
            let last = first + PIECES_AT_ONCE as isize - 1;
            let read =
                async |connection: &mut redis::aio::MultiplexedConnection| connection.lrange(&key, first, last).await;
            let pieces: Vec<Vec<u8>> = self.link.call(read).await?;
            pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
        }
        if bytes.len() != length {
            return Err(StoreError::Passing(format!(
                "Redis: {key} lacks some of its pieces, or has just been deleted"
            )));
        }
        *value = Value::Bytes(bytes.into());
        Ok(())
    }
}
