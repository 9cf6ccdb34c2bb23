//! A scenario's requests to a webhook handler, and the responses that they must get.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
use serde::Deserialize;

use super::blobs::BlobDigests;
use super::scenario::keep_null;
use crate::api::Problem;
use crate::cli::input::HumanDuration;
use crate::cli::terminal::brief;
use crate::model::error::Error;
use crate::model::json::Json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The delay since the previous request, or since the start.
    #[serde(default)]
    pub after: HumanDuration,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    query: BTreeMap<String, String>,
    body: Option<Json>,
    body_base64: Option<String>,
    pub response: ExpectedResponse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedResponse {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "keep_null")]
    body: Option<Json>,
    contains: Option<String>,
}

/// What the caller of a webhook got, with the ids of blobs replaced by digests.
#[derive(Clone, PartialEq)]
pub struct Received {
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Webhook {
    pub fn request(&self) -> anyhow::Result<Request<Vec<u8>>> {
        let text = self.body.as_ref().map(Json::decode::<String>);
        let body = match (&self.body, &self.body_base64) {
            (Some(_), Some(_)) => bail!("give only one of `body` and `body_base64`"),
            (Some(_), None) if let Some(Ok(text)) = &text => text.clone().into_bytes(),
            (Some(json), None) => json.as_str().into(),
            (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).context("in `body_base64`")?,
            (None, None) => Vec::new(),
        };
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let head = Request::builder().method(self.method.as_deref().unwrap_or("POST")).uri(format!("/?{query}"));
        let mut request = self.headers.iter().fold(head, |head, (name, value)| head.header(name, value)).body(body)?;
        if let Some(Err(_)) = text {
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        Ok(request)
    }
}

impl Received {
    pub fn new(result: Result<Response<Vec<u8>>, Error>, digests: &BlobDigests) -> Self {
        let text = |bytes: &[u8]| digests.in_text(&String::from_utf8_lossy(bytes));
        match result {
            Ok(response) => Self {
                status: response.status().as_u16(),
                headers: response
                    .headers()
                    .iter()
                    .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                    .collect(),
                body: text(response.body()),
            },
            Err(error) => {
                let problem = Problem::from(error);
                Self { status: problem.status, headers: BTreeMap::new(), body: Json::of(&problem).as_str().into() }
            }
        }
    }

    pub fn in_words(&self) -> String {
        format!("{} {:?} {}", self.status, self.headers, brief(&self.body)).trim_end().into()
    }
}

impl ExpectedResponse {
    /// Says how a response differs from this one.
    pub fn unmet(&self, Received { status, headers, body }: &Received) -> Option<String> {
        let unlike = |wanted: String, found: String| Some(format!("expected {wanted}\n  but it has {found}"));
        if *status != self.status {
            return unlike(format!("the status {}", self.status), format!("{status} {}", brief(body)));
        }
        for (name, wanted) in &self.headers {
            let found = headers.get(&name.to_ascii_lowercase());
            if found != Some(wanted) {
                let found = found.map_or("none".into(), |found| format!("{found:?}"));
                return unlike(format!("the header {name} as {wanted:?}"), found);
            }
        }
        if let Some(wanted) = &self.body {
            let (is_same, found) = match wanted.decode::<String>() {
                Ok(text) => (text == *body, Json::of(body).as_str().into()),
                Err(_) => (Json::parse(body).is_ok_and(|found| found.same_value(wanted)), body.clone()),
            };
            if !is_same {
                return unlike(format!("the body {}", wanted.as_str()), found);
            }
        }
        let missing = self.contains.as_ref().filter(|&text| !body.contains(text))?;
        unlike(format!("a body that contains {missing:?}"), body.clone())
    }
}
