//! Turns a webhook handler's output into an HTTP reply.
//!
//! That reply has the console's origin, and the handler is not trusted. So it may set only the headers that concern the
//! reply itself, and none that changes how a browser or a proxy treats the origin.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{Response, StatusCode};
use serde::Deserialize;

use super::json::Json;
use super::limits::KIB;

const HEADERS: usize = 64;
const HEADER_BYTES: usize = 16 * KIB;

const ALLOWED: [&str; 11] = [
    "allow",
    "cache-control",
    "content-disposition",
    "content-language",
    "content-type",
    "etag",
    "expires",
    "last-modified",
    "location",
    "retry-after",
    "vary",
];
/// Vendors' handshakes ask for headers of the last two kinds.
const ALLOWED_PREFIXES: [&str; 3] = ["access-control-", "webhook-", "x-"];
/// With these, a proxy or a CDN serves a file, follows a URL or changes its cache, and the last two relax a browser's rules.
const REFUSED_PREFIXES: [&str; 11] = [
    "x-accel-",
    "x-sendfile",
    "x-lighttpd-",
    "x-litespeed-",
    "x-reproxy-",
    "x-envoy-",
    "x-amz-",
    "x-vercel-",
    "x-middleware-",
    "x-content-",
    "x-permitted-",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    status: u16,
    headers: Option<BTreeMap<String, Json>>,
    body: Option<Json>,
    body_base64: Option<String>,
}

pub struct WebReply {
    pub response: Response<Vec<u8>>,
    /// The names of the headers that the handler may not set.
    pub dropped: Vec<HeaderName>,
}

fn is_allowed(name: &str) -> bool {
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    // Some proxies take an underscore for a hyphen.
    ALLOWED.contains(&name) || (has_prefix(&ALLOWED_PREFIXES) && !has_prefix(&REFUSED_PREFIXES) && !name.contains('_'))
}

impl WebReply {
    /// The error says why the output is no reply.
    pub fn parse(output: &Json) -> Result<Self, String> {
        // serde would also fill a struct from an array.
        if !output.as_str().starts_with('{') {
            return Err("it is not an object".into());
        }
        let Output { status, headers, body, body_base64 } =
            serde_json::from_str(output.as_str()).map_err(|error| error.to_string())?;
        let (media_type, bytes) = match (body, body_base64) {
            (Some(_), Some(_)) => return Err("it has both `body` and `body_base64`".into()),
            (Some(body), None) if body.as_str().starts_with('"') => {
                let text: String = body.decode().map_err(|error| error.message)?;
                ("text/plain; charset=utf-8", text.into_bytes())
            }
            (Some(body), None) => ("application/json", body.as_str().into()),
            (None, Some(text)) => {
                let bytes = BASE64_STANDARD.decode(text).map_err(|error| format!("in `body_base64`: {error}"))?;
                ("application/octet-stream", bytes)
            }
            (None, None) => ("text/plain; charset=utf-8", Vec::new()),
        };
        let mut response = Response::new(bytes);
        *response.status_mut() = StatusCode::from_u16(status)
            .ok()
            .filter(|_| (200..600).contains(&status))
            .ok_or_else(|| format!("its status is {status}, and not from 200 to 599"))?;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));

        let headers = headers.unwrap_or_default();
        let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.as_str().len()).sum();
        if headers.len() > HEADERS || header_bytes > HEADER_BYTES {
            return Err(format!("it has more than {HEADERS} headers, or more than {HEADER_BYTES} bytes of them"));
        }
        let mut dropped = Vec::new();
        for (name, value) in headers {
            let value: String = value.decode().map_err(|_| format!("its header {name:?} is not a string"))?;
            let invalid = || format!("HTTP cannot carry its header {name:?}");
            let value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            let name = HeaderName::try_from(&name).map_err(|_| invalid())?;
            if is_allowed(name.as_str()) {
                response.headers_mut().insert(name, value);
            } else {
                dropped.push(name);
            }
        }
        Ok(Self { response, dropped })
    }
}
