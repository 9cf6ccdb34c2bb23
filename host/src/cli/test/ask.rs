//! A scenario's asks, and the answers that they must get.

use serde::Deserialize;

use super::blobs::BlobDigests;
use super::scenario::keep_null;
use crate::cli::input::HumanDuration;
use crate::cli::terminal::brief;
use crate::model::failure::Failure;
use crate::model::json::Json;

/// The handler's reply, or why there will be none.
pub type Outcome = Result<Json, Failure>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    /// The delay since the previous ask, or since the start.
    #[serde(default)]
    pub after: HumanDuration,
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
    #[serde(default, deserialize_with = "keep_null")]
    pub reply: Option<Json>,
    /// The code of the refusal.
    pub error: Option<String>,
}

impl Ask {
    /// Says how the outcome differs from what the scenario expects. It is `None` for an ask that is still open.
    pub fn unmet(&self, outcome: Option<&Outcome>, digests: &BlobDigests) -> Option<String> {
        let found = match outcome {
            Some(Ok(reply)) => {
                let reply = digests.in_json(reply);
                if self.error.is_none() && self.reply.as_ref().is_none_or(|wanted| wanted.same_value(&reply)) {
                    return None;
                }
                format!("got the reply {}", reply.as_str())
            }
            Some(Err(failure)) if self.error.as_ref() == Some(&failure.code) => return None,
            Some(Err(failure)) => format!("got the error {}: {}", failure.code, brief(&failure.message)),
            None => "was never answered".into(),
        };
        let wanted = match (&self.reply, &self.error) {
            (Some(reply), _) => format!("the reply {}", reply.as_str()),
            (None, Some(code)) => format!("the error {code}"),
            (None, None) => "a reply".into(),
        };
        Some(format!("expected {wanted}\n  but it {found}"))
    }
}
