//! What a relay delivers, and where.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::slack::CHANNEL_LABEL;
use crate::journal::entry::EntryKind;
use crate::journal::segment::Record;
use crate::model::limits::check_name;
use crate::model::rows::RunHeader;

const MESSAGE: &str = "message.published";

/// An empty filter lets all pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Relay {
    /// Its cursors are stored under this.
    pub name: String,
    pub destination: Destination,
    pub handlers: Vec<String>,
    /// Filters messages alone.
    pub topics: Vec<String>,
    /// Kinds of entry, where a last `*` stands for any rest. By default messages, or for files any change.
    pub kinds: Vec<String>,
}

#[derive(Clone)]
#[non_exhaustive]
pub enum Destination {
    /// Signed as Standard Webhooks specifies. The secret is base64, perhaps after `whsec_`.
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

/// Shows no credential, and a URL may be one.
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

    pub(super) fn check(&self) -> Result<(), String> {
        check_name("`name`", &self.name).map_err(|error| error.message)?;
        if let Some(unknown) =
            self.kinds.iter().find(|pattern| !EntryKind::ALL.iter().any(|kind| fits(pattern, kind.as_str())))
        {
            return Err(format!(
                "`kinds` has {unknown:?}, which is no kind of entry; those are {}",
                Vec::from_iter(EntryKind::ALL.iter().map(|kind| kind.as_str())).join(", ")
            ));
        }
        if matches!(self.destination, Destination::Slack { .. }) && !self.takes_only_messages() {
            return Err("a Slack relay posts only messages; leave out `kinds`".into());
        }
        Ok(())
    }

    pub(super) fn takes_every_change(&self) -> bool {
        matches!(self.destination, Destination::Files { .. }) && self.kinds.is_empty() && self.topics.is_empty()
    }

    pub(super) fn takes_only_messages(&self) -> bool {
        !self.takes_every_change() && self.kinds.iter().all(|kind| kind == MESSAGE)
    }

    pub(super) fn takes_from(&self, run: &RunHeader) -> bool {
        let has_address =
            !matches!(self.destination, Destination::Slack { .. }) || run.labels.contains_key(CHANNEL_LABEL);
        has_address && (self.handlers.is_empty() || self.handlers.contains(&run.handler))
    }

    pub(super) fn takes(&self, record: &Record) -> bool {
        #[derive(Deserialize)]
        struct Message {
            topic: String,
        }
        let is_message = record.kind_name == MESSAGE;
        let has_topic =
            || serde_json::from_str(record.fields.get()).is_ok_and(|Message { topic }| self.topics.contains(&topic));
        let has_kind = if self.kinds.is_empty() {
            is_message
        } else {
            self.kinds.iter().any(|pattern| fits(pattern, record.kind_name))
        };
        has_kind && (!is_message || self.topics.is_empty() || has_topic())
    }
}

fn fits(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |start| kind.starts_with(start))
}
