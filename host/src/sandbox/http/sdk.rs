//! The two private headers through which an SDK has the host follow redirects, decode replies and send blobs.
//! `wit/task.wit` describes them. A request without the first is sent once, and its reply is passed on as it came.

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::model::error::Code;
use crate::model::failure::Failure;
use crate::model::json::Json;

pub const OPTIONS: HeaderName = HeaderName::from_static("stepwell-options");
const EXTRA: HeaderName = HeaderName::from_static("stepwell-extra");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SdkOptions {
    pub redirect: RedirectMode,
    pub decode: bool,
    pub connect_timeout_ms: Option<u64>,
    pub reply_timeout_ms: Option<u64>,
    pub body_blob: Option<String>,
    pub blobs: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RedirectMode {
    Follow,
    Error,
    #[default]
    Manual,
}

impl SdkOptions {
    pub fn asks_for_blobs(headers: &HeaderMap) -> bool {
        headers
            .get(OPTIONS)
            .is_some_and(|value| serde_json::from_slice(value.as_bytes()).is_ok_and(|sdk: Self| sdk.blobs))
    }

    /// Takes the options out of a request's headers.
    pub fn take(headers: &mut HeaderMap) -> Result<Option<Self>, Failure> {
        let parsed = headers.remove(OPTIONS).map(|value| serde_json::from_slice(value.as_bytes()));
        parsed.transpose().map_err(|error| {
            Failure::permanent(Code::InvalidRequest.as_str(), format!("the header {OPTIONS} is not valid: {error}"))
        })
    }
}

#[derive(Default, PartialEq, Serialize)]
pub struct ReplyExtra {
    /// The URL that answered, if a redirect was followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Where a redirect that was not followed leads, in a form that is fit for the journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The number for `decode-reply`, if the body is still compressed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compressed: Option<u64>,
}

impl ReplyExtra {
    /// Puts this in a reply's headers, in place of anything that the server sent under the same name.
    pub fn put(self, headers: &mut HeaderMap) {
        headers.remove(EXTRA);
        if self != Self::default()
            && let Ok(value) = HeaderValue::try_from(Json::of(&self).as_str())
        {
            headers.insert(EXTRA, value);
        }
    }
}
