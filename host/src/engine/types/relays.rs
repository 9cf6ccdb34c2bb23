//! The settings and the health of relays.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::relay::SetAside;

/// The settings of a relay, which delivers journal entries to one destination. An empty filter matches everything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Relay {
    /// The store keeps the relay's backlog under this name.
    pub name: String,
    pub destination: Destination,
    pub handlers: Vec<String>,
    /// This filter applies only to messages.
    pub topics: Vec<String>,
    /// Kinds of entry, in which a final `*` matches any ending. The default is messages, or every change for files.
    pub kinds: Vec<String>,
}

#[derive(Clone)]
#[non_exhaustive]
pub enum Destination {
    /// Requests are signed as Standard Webhooks specifies. The secret is base64, with or without the prefix `whsec_`.
    /// With several secrets, separated by spaces or commas, each request has a signature for each.
    #[non_exhaustive]
    Webhook { url: String, secret: String },
    /// `url` is the base of Slack's API.
    #[non_exhaustive]
    Slack { url: String, token: String },
    #[non_exhaustive]
    Files { dir: PathBuf },
}

impl Destination {
    pub fn webhook(url: impl Into<String>, secret: impl Into<String>) -> Self {
        Self::Webhook { url: url.into(), secret: secret.into() }
    }

    pub fn slack(url: impl Into<String>, token: impl Into<String>) -> Self {
        Self::Slack { url: url.into(), token: token.into() }
    }

    pub fn files(dir: impl Into<PathBuf>) -> Self {
        Self::Files { dir: dir.into() }
    }
}

/// Shows no field, because even a URL may contain a credential.
impl fmt::Debug for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Webhook { .. } => "Webhook",
            Self::Slack { .. } => "Slack",
            Self::Files { .. } => "Files",
        })
    }
}

impl Relay {
    pub fn new(name: impl Into<String>, destination: Destination) -> Self {
        Self { name: name.into(), destination, handlers: Vec::new(), topics: Vec::new(), kinds: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RelayHealth {
    pub name: String,
    pub state: RelayState,
    /// How many runs have entries that the relay has not delivered yet.
    pub backlog: u64,
    /// The last failure or refusal, until a delivery succeeds.
    #[schema(required)]
    pub error: Option<String>,
    /// How many entries are set aside, because the destination refused them or they could not be read.
    pub set_aside: u64,
    /// The last 100 entries that were set aside, newest first.
    pub latest_set_aside: Vec<SetAside>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RelayState {
    Healthy,
    /// The last delivery failed, or was refused.
    Failing,
    /// The relay's circuit breaker is open.
    Open,
    /// No host delivers to this relay. Its backlog is kept.
    Absent,
}

/// The result of asking a relay to deliver its set-aside entries again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Redelivery {
    /// How many entries went back into the relay's backlog.
    pub entries: u64,
}
