//! The URL of a database server, and the store that it names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::postgres::{self, Postgres};
use super::redis::{self, Redis};
use super::schema::HANDLERS;
use super::{Store, transfer};

/// A PostgreSQL or Redis URL. It is never shown with its password.
#[derive(Clone)]
pub struct Database {
    url: String,
    pub(super) allows_unsafe_redis: bool,
}

/// Why a database could not be opened. Its data is as it was.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {database}: {cause}")]
pub struct DatabaseError {
    database: Database,
    cause: String,
}

impl DatabaseError {
    pub(super) fn new(database: &Database, error: impl Into<anyhow::Error>) -> Self {
        Self { database: database.clone(), cause: format!("{:#}", error.into()) }
    }
}

impl Database {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), allows_unsafe_redis: false }
    }

    /// With `true`, a Redis server is used even if its settings let it lose acknowledged writes, or if it hides them.
    pub fn allow_unsafe_redis(self, is_allowed: bool) -> Self {
        Self { allows_unsafe_redis: is_allowed, ..self }
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn is_redis(&self) -> bool {
        self.url.starts_with("redis")
    }

    /// If this host is later silent for as long as `lease`, other hosts take its runs.
    #[doc(hidden)]
    pub async fn open(&self, lease: Duration) -> Result<Arc<dyn Store>, DatabaseError> {
        Ok(if self.is_redis() {
            Arc::new(Redis::open(self, lease).await?)
        } else {
            Arc::new(Postgres::open(self, lease).await?)
        })
    }

    /// Fails unless a host or a command has used the database before. Unlike `open`, it writes nothing.
    pub(crate) async fn check_exists(&self) -> Result<(), DatabaseError> {
        if self.is_redis() {
            redis::Installation::open(self).await.map(drop).map_err(|error| DatabaseError::new(self, error))
        } else {
            postgres::check_exists(self).await
        }
    }

    /// Whether anything has been deployed to the database. It writes nothing, and fails where `check_exists` does.
    pub(crate) async fn has_handlers(&self) -> anyhow::Result<bool> {
        if self.is_redis() {
            Ok(!transfer::page(&mut redis::Installation::open(self).await?, &HANDLERS, None).await?.is_empty())
        } else {
            postgres::has_handlers(self).await
        }
    }

    /// Returns the URL without its secrets. It keeps the other parameters, so that a command which is given the URL
    /// connects in the same way. A mistyped URL may have its password anywhere, so only a sound one is returned.
    pub(crate) fn without_password(&self) -> Option<String> {
        if self.is_redis() { redis::without_password(&self.url) } else { postgres::without_password(&self.url) }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let url = if self.is_redis() { self.without_password() } else { postgres::without_parameters(&self.url) };
        formatter.write_str(url.as_deref().unwrap_or("the database"))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
