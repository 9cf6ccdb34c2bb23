//! The settings that a host is opened with, and the errors of opening it.

use std::path::PathBuf;
use std::time::Duration;

use crate::engine::types::{Relay, SecretKey};
use crate::sandbox::http::Proxy;
use crate::store::sqlite::FolderError;
use crate::store::{Database, DatabaseError};

/// How many dry replays may run at once. The sandbox has this many instances beyond `max_instances`, so that parked
/// runs cannot starve an upgrade.
pub const DRY_REPLAYS: u32 = 4;

/// How to open a `Host`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The data folder. The host creates it if it does not exist.
    pub data: PathBuf,
    /// A PostgreSQL or Redis database to keep runs in, which other hosts may share. The data folder then holds only
    /// compiled code and the key for secrets.
    pub database: Option<Database>,
    /// With a database, other hosts take this host's runs once it has been silent for this long. By default 10 s.
    pub lease: Duration,
    /// How many waiting runs keep their instance, and so wake without a replay. By default 256.
    pub max_parked: u32,
    /// How many runs may be in memory, parked ones included. Further runs queue. By default 1,000.
    pub max_instances: u32,
    /// Whether this host executes runs, as it does by default, or only reads and writes them.
    pub execute: bool,
    /// A PEM file of certificate authorities that requests trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The proxy for the requests of handlers, relays and traces. By default there is none, whatever `HTTPS_PROXY` says.
    pub proxy: Option<Proxy>,
    /// The key that secrets are encrypted with. By default the file `secret.key` in the data folder.
    pub secret_key: SecretKey,
    /// The relays to deliver to. Only a host that executes runs makes deliveries.
    pub relays: Vec<Relay>,
    /// The base URL of an OpenTelemetry collector's OTLP/HTTP port, for traces.
    pub otlp_endpoint: Option<String>,
    /// The URL at which outside callers reach this host's API. The URL of every hook and link starts with it.
    pub public_url: String,
    /// How long a request to a webhook handler waits for its reply. By default 20 s.
    pub webhook_timeout: Duration,
    /// How long ended runs, and the old parts of continued ones, are kept. By default for ever.
    pub retention: Option<Duration>,
    /// How many bytes the blobs of each namespace may have together. By default 20 GiB.
    pub blob_quota: u64,
    /// Whether the host lasts for only one command. Other hosts leave no due runs to such a host.
    pub(crate) is_brief: bool,
    /// Whether OpenTelemetry's variables may name the collector. In a program that embeds the host, they are that
    /// program's.
    pub(crate) inherits_otlp_endpoint: bool,
    /// A folder through which the user's data folders share compiled engines.
    pub(crate) engine_cache: Option<PathBuf>,
}

impl Options {
    /// The default file of the key for secrets, in the data folder.
    pub(crate) const KEY_FILE: &str = "secret.key";

    pub fn new(data: impl Into<PathBuf>) -> Self {
        let data = data.into();
        let secret_key = SecretKey::File(data.join(Self::KEY_FILE));
        Self {
            data,
            database: None,
            lease: Duration::from_secs(10),
            max_parked: 256,
            max_instances: 1000,
            execute: true,
            ca_file: None,
            proxy: None,
            secret_key,
            relays: Vec::new(),
            otlp_endpoint: None,
            public_url: "http://127.0.0.1:7230".into(),
            webhook_timeout: Duration::from_secs(20),
            retention: None,
            blob_quota: 20 << 30,
            is_brief: false,
            inherits_otlp_endpoint: false,
            engine_cache: None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), OpenError> {
        if !(1..=10_000).contains(&self.max_instances) {
            return Err(OpenError::setup("give `max_instances` a value from 1 to 10000"));
        }
        if !(Duration::from_millis(1)..=Duration::from_secs(60 * 60)).contains(&self.webhook_timeout) {
            return Err(OpenError::setup("give `webhook_timeout` a time from 1ms to 1h"));
        }
        if self.retention.is_some_and(|period| period < Duration::from_secs(1)) {
            let message = "give `retention` a second or more, such as 30d, or leave it out to keep everything";
            return Err(OpenError::setup(message));
        }
        Ok(())
    }

    /// How many runs may be in memory.
    pub(crate) fn instances(&self) -> u32 {
        if self.execute { self.max_instances } else { 1 }
    }
}

/// Why a `Host` could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error("the host cannot start: {0}")]
    Setup(String),
}

impl OpenError {
    pub(crate) fn setup(cause: impl std::fmt::Display) -> Self {
        Self::Setup(format!("{cause:#}"))
    }
}
