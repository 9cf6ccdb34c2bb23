//! Posts a message with `chat.postMessage`, to the channel and thread in its run's labels.

use std::collections::HashMap;

use http::HeaderValue;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::delivery::{DeliveryError, check_status};
use crate::engine::environment::Environment;
use crate::engine::types::Entry;
use crate::model::Seq;
use crate::model::origin::http_url;
use crate::model::rows::{RunKey, RunRow};

pub const CHANNEL_LABEL: &str = "slack_channel";
/// The length that Slack advises for one message. Slack cuts a message at 40,000 characters.
const CHARACTERS: usize = 4000;
/// The errors that are about one message or one channel. Each also stands for the errors whose names start with it.
const MESSAGE_ERRORS: &[&str] = &[
    "cannot_reply_to_message",
    "channel_not_found",
    "ekm_access_denied",
    "invalid_arguments",
    "invalid_thread_ts",
    "is_archived",
    "messages_tab_disabled",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
    "not_in_channel",
    "restricted_action",
    "slack_connect_",
    "team_not_found",
    "thread_not_found",
];
/// The errors that are about the token, the workspace or Slack itself, and so would fail every message alike.
const OUTAGE_ERRORS: &[&str] = &[
    "accesslimited",
    "account_inactive",
    "fatal_error",
    "internal_error",
    "invalid_auth",
    "message_limit_exceeded",
    "missing_scope",
    "not_allowed_token_type",
    "not_authed",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "token_expired",
    "token_revoked",
];

pub struct Slack {
    url: Url,
    authorization: HeaderValue,
    /// For a long message that failed half-way: how many of its parts are posted.
    posted: Mutex<HashMap<(RunKey, Seq), usize>>,
}

#[derive(Deserialize)]
struct Answer {
    ok: bool,
    #[serde(default)]
    error: String,
}

impl Slack {
    pub fn new(url: &str, token: &str) -> Result<Self, String> {
        let url = http_url("url", &format!("{}/chat.postMessage", url.trim_end_matches('/')))?;
        let authorization = format!("Bearer {}", token.trim()).try_into();
        let authorization =
            authorization.map_err(|_| "the token that `token_env` names has a control character; remove it")?;
        Ok(Self { url, authorization, posted: Mutex::default() })
    }

    pub async fn deliver(
        &self,
        environment: &dyn Environment,
        run: &RunRow,
        entry: &Entry,
    ) -> Result<(), DeliveryError> {
        let labels = &run.header.labels;
        let Some((channel, payload)) = labels.get(CHANNEL_LABEL).zip(entry.fields.get("payload")) else {
            return Ok(());
        };
        let text = payload.words();
        let posted = self.posted.lock().remove(&(run.key, entry.seq)).unwrap_or(0);
        for (index, text) in parts(&text).into_iter().enumerate().skip(posted) {
            let mut message = json!({ "channel": channel, "text": text, "unfurl_links": false, "unfurl_media": false });
            if let Some(thread) = labels.get("slack_thread") {
                message["thread_ts"] = json!(thread);
            }
            self.post(environment, message.to_string()).await.inspect_err(|error| {
                if index > 0 && !matches!(error, DeliveryError::Refused(_) | DeliveryError::Undeliverable(_)) {
                    self.posted.lock().insert((run.key, entry.seq), index);
                }
            })?;
        }
        Ok(())
    }

    async fn post(&self, environment: &dyn Environment, message: String) -> Result<(), DeliveryError> {
        let request = http::Request::builder()
            .header("content-type", "application/json; charset=utf-8")
            .header("authorization", &self.authorization);
        let reply = environment.post(&self.url, request, message.into()).await.map_err(DeliveryError::Failed)?;
        check_status(&reply, environment.now())?;
        let answer = serde_json::from_slice(reply.body());
        let Answer { ok, error } =
            answer.map_err(|_| DeliveryError::Failed("the answer is not Slack's; check `url`".into()))?;
        let said = format!("Slack answered {}", error.chars().take(100).collect::<String>());
        match ok {
            true => Ok(()),
            false if MESSAGE_ERRORS.iter().any(|known| error.starts_with(known)) => {
                Err(DeliveryError::Undeliverable(said))
            }
            false if OUTAGE_ERRORS.contains(&&*error) => Err(DeliveryError::Failed(said)),
            // Slack keeps adding errors, and a new one may be of either sort.
            false => Err(DeliveryError::Refused(said)),
        }
    }
}

/// Escapes the text, since every mention and link is in angle brackets, and splits it between words where it can.
fn parts(text: &str) -> Vec<String> {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut parts = Vec::new();
    let mut rest = &*escaped;
    while let Some((most, _)) = rest.char_indices().nth(CHARACTERS) {
        let late = |at: &usize| *at > most / 2;
        let space = ['\n', ' '].into_iter().find_map(|space| rest[..most].rfind(space).filter(late));
        let entity = rest[..most].rfind('&').filter(|&at| !rest[at..most].contains(';'));
        let (part, later) = rest.split_at(space.map(|at| at + 1).or(entity).unwrap_or(most));
        parts.push(part);
        rest = later;
    }
    parts.into_iter().chain([rest]).filter(|part| !part.trim().is_empty()).map(Into::into).collect()
}

#[cfg(test)]
#[test]
fn long_text_is_split_whole_and_never_within_an_entity() {
    for text in ["é".repeat(9000), "<".repeat(1500) + "&", "word ".repeat(2000), "x".to_string() + &"&".repeat(900)] {
        let parts = parts(&text);
        assert!(parts.len() > 1 && parts.iter().all(|part| part.chars().count() <= CHARACTERS));
        let plain = parts.iter().map(|part| part.replace("&lt;", "<").replace("&amp;", "&"));
        assert_eq!(plain.collect::<String>(), text);
    }
    assert!(parts(&"word ".repeat(2000)).iter().all(|part| part.ends_with("word ")));
    assert!(parts(" ").is_empty());
}
