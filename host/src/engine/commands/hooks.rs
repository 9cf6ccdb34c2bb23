//! Turns a request to a hook into an event.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Commands;
use crate::journal::entry::EventReceived;
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::rows::{HookRow, RunKey};
use crate::model::token::digest_of;

#[derive(Serialize)]
struct Payload<'a> {
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    /// `None` unless the body is UTF-8.
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

/// The values of a name that is repeated are joined, as HTTP joins those of a header.
fn by_name(pairs: impl Iterator<Item = (impl Into<String>, impl AsRef<str>)>) -> BTreeMap<String, String> {
    let mut joined = BTreeMap::<String, String>::new();
    for (name, value) in pairs {
        joined.entry(name.into()).and_modify(|earlier| earlier.push_str(", ")).or_default().push_str(value.as_ref());
    }
    joined
}

fn unknown() -> Error {
    Error::new(Code::HookNotFound, "there is no such hook, or its run has ended")
}

impl Commands {
    pub async fn find_hook(&self, hook_token: &str) -> Result<(RunKey, HookRow), Error> {
        self.deps.storage.reader().hook(digest_of(hook_token)).await?.ok_or_else(unknown)
    }

    pub async fn call_hook(self: &Arc<Self>, hook_token: &str, request: http::Request<&[u8]>) -> Result<(), Error> {
        let (run, hook) = self.find_hook(hook_token).await?;
        let headers = by_name(
            request.headers().iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))),
        );
        let query = by_name(url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()));
        let key = hook.key_header.and_then(|name| headers.get(&name)).filter(|key| !key.is_empty());
        let idempotency_key = key.map(|key| format!("hook-{}-{}", hook.operation, hex::encode(Sha256::digest(key))));
        let body = str::from_utf8(request.body()).ok();
        let body_base64 = body.is_none().then(|| BASE64_STANDARD.encode(request.body()));
        let payload = Json::of(&Payload { headers, query, body, body_base64 });
        payload.check("the request, as an event,")?;
        let event = EventReceived { event_type: hook.event_type, payload, idempotency_key, ..EventReceived::default() };
        match self.enqueue(run, event).await {
            // A redelivery has the same key, and may differ in other headers, such as its time.
            Err(error) if error.code == Code::IdempotencyConflict => Ok(()),
            Err(error) if matches!(error.code, Code::RunEnded | Code::RunNotFound) => Err(unknown()),
            posted => posted.map(drop),
        }
    }
}
