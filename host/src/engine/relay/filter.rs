//! Decides which entries a relay delivers.

use serde::Deserialize;

use super::slack::CHANNEL_LABEL;
use crate::engine::types::{Destination, Relay};
use crate::journal::entry::EntryKind;
use crate::journal::segment::Record;
use crate::model::limits::check_name;
use crate::model::rows::RunHeader;

impl Relay {
    pub(super) fn check(&self) -> Result<(), String> {
        check_name("`name`", &self.name).map_err(|error| error.message)?;
        let names = Vec::from_iter(EntryKind::ALL.iter().map(|kind| kind.as_str()));
        if let Some(unknown) = self.kinds.iter().find(|pattern| !names.iter().any(|name| fits(pattern, name))) {
            return Err(format!("`kinds` has {unknown:?}, which is no kind of entry; those are {}", names.join(", ")));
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
        !self.takes_every_change()
            && self.kinds.iter().all(|kind| EntryKind::parse(kind) == Some(EntryKind::MessagePublished))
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
        let is_message = record.kind == Some(EntryKind::MessagePublished);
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

/// The operator's patterns are text, and may also match the kinds of a later release.
fn fits(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |start| kind.starts_with(start))
}
