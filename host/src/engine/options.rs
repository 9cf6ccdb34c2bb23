//! How a host is opened, and why that may fail.

use std::path::PathBuf;
use std::time::Duration;

use super::SecretKey;
use super::relay::Relay;
use crate::store::postgres::{Database, DatabaseError};
use crate::store::sqlite::FolderError;

/// How to open a [`Host`](super::Host).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The data folder. It is made if it does not exist.
    pub data: PathBuf,
    /// Keeps runs there, where other hosts may share them. The data folder then has only compiled code and a key.
    pub database: Option<Database>,
    /// With a database: if this host is silent for so long, others take its runs. By default 10 s.
    pub lease: Duration,
    /// How many waiting runs keep their instance, and so wake without a replay. By default 256.
    pub max_parked: u32,
    /// How many runs may be in memory, parked ones included. Others queue. By default 1,000.
    pub max_instances: u32,
    /// Whether this host executes runs, as it does by default, or only reads and writes them.
    pub execute: bool,
    /// A PEM file of certificate authorities that requests trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// What secrets are encrypted with. By default the file `secret.key` in the data folder.
    pub secret_key: SecretKey,
    /// Only a host that executes runs delivers to them.
    pub relays: Vec<Relay>,
    /// The base URL of an OpenTelemetry collector's OTLP/HTTP port, for traces.
    pub otlp_endpoint: Option<String>,
    /// Where the outside reaches this host's API. The URLs of hooks start with it.
    pub public_url: String,
    /// How long ended runs, and the old parts of continued ones, are kept. By default for ever.
    pub retention: Option<Duration>,
    /// It lasts for one command, so other hosts leave no runs to it.
    pub(crate) is_brief: bool,
}

impl Options {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        let data = data.into();
        let secret_key = SecretKey::File(data.join("secret.key"));
        Self {
            data,
            database: None,
            lease: Duration::from_secs(10),
            max_parked: 256,
            max_instances: 1000,
            execute: true,
            ca_file: None,
            secret_key,
            relays: Vec::new(),
            otlp_endpoint: None,
            public_url: "http://127.0.0.1:7230".into(),
            retention: None,
            is_brief: false,
        }
    }
}

/// Why a [`Host`](super::Host) could not be opened.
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
