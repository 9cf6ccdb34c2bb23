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

pub struct Webhook {
    url: Url,
    key: Hmac<Sha256>,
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
    pub fn new(url: &str, secret: &str) -> Result<Self, String> {
        let key = BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty());
        let key = key.ok_or("the secret that `secret_env` names must be base64, perhaps after whsec_; make one with `openssl rand -base64 32`")?;
        Ok(Self { url: http_url("url", url)?, key: Hmac::new_from_slice(&key).expect("HMAC takes any key") })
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
        check_status(&environment.post(&self.url, request, body.as_str().into()).await.map_err(DeliveryError::Failed)?)
    }

    fn sign(&self, id: &str, seconds: u64, body: &str) -> String {
        let signature = self.key.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body).finalize();
        format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
    }
}
