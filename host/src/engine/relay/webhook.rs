//! Posts an entry, signed as Standard Webhooks specifies.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;
use url::Url;

use super::delivery::{DeliveryError, check_status};
use crate::engine::environment::Environment;
use crate::engine::types::Entry;
use crate::model::json::Json;
use crate::model::origin::http_url;
use crate::model::rows::RunHeader;
use crate::model::time::Timestamp;

/// The length that the standard asks of a secret.
const LEAST_SECRET_BYTES: usize = 24;

pub struct Webhook {
    url: Url,
    keys: Vec<Hmac<Sha256>>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: Timestamp,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    namespace: &'a str,
    run: &'a str,
    handler: &'a str,
    labels: &'a std::collections::BTreeMap<String, String>,
    entry: &'a Entry,
}

impl Webhook {
    pub fn new(name: &str, url: &str, secrets: &str) -> Result<Self, String> {
        const REMEDY: &str = "make one with `openssl rand -base64 32`";
        let decode = |secret: &str| {
            BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty())
        };
        let secrets = secrets.split(|c: char| c == ',' || c.is_whitespace()).filter(|secret| !secret.is_empty());
        let keys = secrets.map(decode).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let keys = keys.ok_or_else(|| {
            format!("each secret that `secret_env` names must be base64, perhaps after whsec_; {REMEDY}")
        })?;
        // A short secret still works, and refusing it would stop a host that has been delivering with it.
        if keys.iter().any(|key| key.len() < LEAST_SECRET_BYTES) {
            tracing::warn!(
                "the relay {name:?} has a secret of less than {LEAST_SECRET_BYTES} bytes, which is too easy to guess; {REMEDY}"
            );
        }
        let keys = keys.iter().map(|key| Hmac::new_from_slice(key).expect("HMAC takes any key")).collect();
        Ok(Self { url: http_url("url", url)?, keys })
    }

    pub async fn deliver(
        &self,
        environment: &dyn Environment,
        run: &RunHeader,
        entry: &Entry,
    ) -> Result<(), DeliveryError> {
        let data = Data { namespace: &run.namespace, run: &run.id, handler: &run.handler, labels: &run.labels, entry };
        let body = Json::of(&Body { kind: &entry.kind, timestamp: entry.at, data });
        let id = format!("msg_{}_{}", hex::encode(&run.digest()[..12]), entry.seq);
        let seconds = environment.now().millis() / 1000;
        let request = http::Request::builder()
            .header("content-type", "application/json")
            .header("webhook-signature", self.sign(&id, seconds, body.as_str()))
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds);
        let reply = environment.post(&self.url, request, body.as_str().into()).await.map_err(DeliveryError::Failed)?;
        check_status(&reply, environment.now())
    }

    fn sign(&self, id: &str, seconds: u64, body: &str) -> String {
        let signatures = self.keys.iter().map(|key| {
            let signature = key.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
        });
        Vec::from_iter(signatures).join(" ")
    }
}
