//! The input and the output of a webhook handler.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Failure, Result, base64, json};

/// The input of a webhook handler. The payload of a [hook](crate::Context::create_hook)'s event fits it too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WebhookRequest {
    #[serde(default = "method_of_a_hook")]
    pub method: String,
    /// The names are in lower case, and repeated values are joined by `, `.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<Binary>,
}

fn method_of_a_hook() -> String {
    "POST".into()
}

impl WebhookRequest {
    /// Returns the value of a header. The name may be in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// The body's exact bytes, which are what a signature covers.
    pub fn bytes(&self) -> &[u8] {
        match &self.body_base64 {
            Some(Binary(bytes)) => bytes,
            None => self.text().unwrap_or_default().as_bytes(),
        }
    }

    /// The body, or `None` if it is not UTF-8.
    pub fn text(&self) -> Option<&str> {
        self.body.as_deref()
    }

    /// Parses the body. One that is no `T` gives the error `invalid-payload`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.bytes()).map_err(|error| {
            Failure::permanent(
                "invalid-payload",
                format!("the request's body does not fit the handler's type: {error}"),
            )
        })
    }
}

/// The output of a webhook handler.
#[derive(Clone, Debug, Serialize)]
#[must_use = "a reply is sent only if the handler returns it"]
pub struct WebhookReply {
    status: u16,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(flatten)]
    body: Option<Body>,
}

#[derive(Clone, Debug, Serialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "body")]
    Json(Box<RawValue>),
    #[serde(rename = "body_base64")]
    Bytes(Binary),
}

impl WebhookReply {
    /// A reply with no body.
    pub fn new(status: u16) -> Self {
        Self { status, headers: BTreeMap::new(), body: None }
    }

    /// Sets a header. The host drops those that could harm the origin, such as `set-cookie`.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.to_ascii_lowercase(), value.into());
        self
    }

    /// Sends this text as the body, by default as `text/plain`.
    pub fn text(self, text: impl Into<String>) -> Self {
        Self { body: Some(Body::Text(text.into())), ..self }
    }

    /// Sends these bytes as the body.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(Body::Bytes(Binary(bytes.into()))), ..self }
    }

    /// Sends this value as the body, by default as `application/json`.
    pub fn json(mut self, value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let text = json::encode("the reply's body", value)?;
        if text.starts_with(['{', '[']) {
            return Ok(Self { body: Some(Body::Json(RawValue::from_string(text)?)), ..self });
        }
        // The host would send a string without its quotes, and take `null` for no body.
        self.headers.entry("content-type".into()).or_insert_with(|| "application/json".into());
        Ok(self.text(text))
    }
}

/// Bytes whose JSON is a string of base64.
#[derive(Clone, Debug)]
struct Binary(Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&base64::encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = base64::decode(&String::deserialize(deserializer)?);
        bytes.map(Self).ok_or_else(|| D::Error::custom("`body_base64` is not base64"))
    }
}
