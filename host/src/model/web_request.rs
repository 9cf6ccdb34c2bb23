//! An HTTP request as a guest gets it: the payload of a hook's event, and the input of a webhook handler.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use super::error::Error;
use super::json::Json;

#[derive(Serialize)]
pub struct WebRequest<'a> {
    /// A hook takes only POST, so its payload has no method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'a str>,
    pub headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    /// `None` unless the body is UTF-8.
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl<'a> WebRequest<'a> {
    pub fn new(request: &'a http::Request<&[u8]>) -> Self {
        let headers = request.headers().iter();
        let body = str::from_utf8(request.body()).ok();
        Self {
            method: Some(request.method().as_str()),
            headers: by_name(headers.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))),
            query: by_name(url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())),
            body,
            body_base64: body.is_none().then(|| BASE64_STANDARD.encode(request.body())),
        }
    }

    /// `what` names the payload in a refusal.
    pub fn to_payload(&self, what: &str) -> Result<Json, Error> {
        let payload = Json::of(self);
        payload.check(what).map(|()| payload)
    }
}

/// The values of a name that is repeated are joined, as HTTP joins those of a header.
fn by_name(pairs: impl Iterator<Item = (impl Into<String>, impl AsRef<str>)>) -> BTreeMap<String, String> {
    let mut joined = BTreeMap::<String, String>::new();
    for (name, value) in pairs {
        joined.entry(name.into()).and_modify(|earlier| earlier.push_str(", ")).or_default().push_str(value.as_ref());
    }
    joined
}
