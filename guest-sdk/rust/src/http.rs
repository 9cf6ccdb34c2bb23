//! A small HTTP client, for step bodies.
//!
//! ```no_run
//! # use stepwell_sdk::{Attempt, Result, http};
//! async fn charge(cents: u64, attempt: Attempt) -> Result<String> {
//!     let request = http::post("https://api.example.com/charges")
//!         .header("authorization", "Bearer {{secret:shop-key}}")
//!         .header("idempotency-key", attempt.key);
//!     request.json(&cents).send().await?.json().await
//! }
//! ```

use std::time::{Duration, SystemTime};

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{InputStream, StreamError};

use crate::bindings::stepwell::task::context;
use crate::{Failure, Result, attempts, json, reactor};

/// The most that is read into memory at once. [`Response::chunk`] has no limit.
const REPLY_BYTES: usize = 32 << 20;
/// How much of a refusal's body goes into its error.
const EXCERPT_BYTES: usize = 1024;

pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

pub fn request(method: impl Into<String>, url: impl Into<String>) -> Request {
    Request {
        method: method.into(),
        url: url.into(),
        headers: Vec::new(),
        body: Ok(Vec::new()),
        any_status: false,
        redirect: None,
    }
}

/// What a request does with the statuses 301, 302, 303, 307 and 308.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Redirect {
    /// Follows up to 20 redirects, as a browser does. The version must allow each origin, and no secret, cookie or
    /// `Authorization` goes to another origin.
    Follow,
    /// Returns the redirect as the reply, as [`Request::any_status`] does with any other status.
    Manual,
    /// Fails with `http-STATUS`, even with [`Request::any_status`].
    Error,
}

/// What the host adds to a reply, in the header `stepwell-extra`.
#[derive(Default, Deserialize)]
struct Extra {
    url: Option<String>,
    location: Option<String>,
    compressed: Option<u64>,
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Result<Vec<u8>>,
    any_status: bool,
    redirect: Option<Redirect>,
}

impl Request {
    /// The host fills in `{{secret:NAME}}` as the request leaves.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Ok(body.into()), ..self }
    }

    /// Also sets `Content-Type`, unless that is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let is_typed = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let request = Self { body: json::encode("the request's body", value).map(Into::into), ..self };
        if is_typed { request } else { request.header("content-type", "application/json") }
    }

    /// Makes [`Self::send`] give the reply whatever its status.
    pub fn any_status(self) -> Self {
        Self { any_status: true, ..self }
    }

    /// By default, edition 2 follows redirects, and edition 1 treats them as any other status.
    pub fn redirect(self, redirect: Redirect) -> Self {
        Self { redirect: Some(redirect), ..self }
    }

    /// Gives the reply once its headers have come.
    ///
    /// A status other than 2xx is the error `http-STATUS`. It is retryable for 408, 425, 429 and 5xx,
    /// after `Retry-After` if that is given.
    pub async fn send(mut self) -> Result<Response> {
        let is_edition_1 = attempts::edition() == 1;
        let redirect = self.redirect.unwrap_or(if is_edition_1 { Redirect::Manual } else { Redirect::Follow });
        let options = serde_json::json!({ "redirect": redirect, "decode": !is_edition_1 });
        self.headers.push(("stepwell-options".into(), options.to_string().into()));
        let invalid = |part: &str| Failure::permanent("invalid-request", format!("the request has an invalid {part}"));
        let url: http::Uri = self.url.parse().map_err(|error| invalid(&format!("URL: {error}")))?;
        let (scheme, authority) = match (url.scheme_str(), url.authority()) {
            (Some("https"), Some(authority)) => (Scheme::Https, authority.to_string()),
            (Some("http"), Some(authority)) => (Scheme::Http, authority.to_string()),
            _ => return Err(invalid("URL: it must start with http:// or https://")),
        };
        let request = OutgoingRequest::new(
            Fields::from_list(&self.headers).map_err(|error| invalid(&format!("header: {error}")))?,
        );
        request.set_method(&Method::Other(self.method.to_uppercase())).map_err(|()| invalid("method"))?;
        let set_url = request.set_scheme(Some(&scheme)).and(request.set_authority(Some(&authority)));
        set_url
            .and(request.set_path_with_query(url.path_and_query().map(|path| path.as_str())))
            .map_err(|()| invalid("URL"))?;

        let (body, outgoing) = (self.body?, request.body().expect("a new request has its body"));
        let pending = outgoing_handler::handle(request, None).map_err(|error| failure(&authority, error))?;
        // If the host stops reading the body, the reply's error says why.
        if write(&outgoing, &body).await.is_ok() {
            let _ = OutgoingBody::finish(outgoing, None);
        } else {
            drop(outgoing);
        }
        reactor::ready(pending.subscribe()).await;
        let head = pending.get().and_then(std::result::Result::ok).expect("the reply is ready, and taken once");
        let head = head.map_err(|error| failure(&authority, error))?;
        let body = head.consume().expect("the body is taken once");
        let stream = body.stream().expect("the stream is taken once");
        let mut headers = head.headers().entries();
        let extra = headers.extract_if(.., |(name, _)| name == "stepwell-extra").next();
        let mut extra: Extra = extra.and_then(|(_, value)| serde_json::from_slice(&value).ok()).unwrap_or_default();
        let url = extra.url.take().unwrap_or(self.url);
        let status = head.status();
        let response = Response { status, headers, url, extra, authority, stream, _body: body };
        let is_wanted_redirect = self.redirect == Some(Redirect::Manual) && matches!(status, 301..=303 | 307 | 308);
        if self.any_status || is_wanted_redirect || (200..300).contains(&status) {
            Ok(response)
        } else {
            Err(response.into_error().await)
        }
    }
}

async fn write(body: &OutgoingBody, mut bytes: &[u8]) -> std::result::Result<(), StreamError> {
    let stream = body.write().expect("the stream is taken once");
    while !bytes.is_empty() {
        match stream.check_write()? as usize {
            0 => reactor::ready(stream.subscribe()).await,
            room => {
                let (now, later) = bytes.split_at(room.min(bytes.len()));
                stream.write(now)?;
                bytes = later;
            }
        }
    }
    Ok(())
}

fn failure(authority: &str, cause: impl std::fmt::Display) -> Failure {
    context::http_failure(authority).map_or_else(|| Failure::retryable("http-failed", cause), Failure::from_host)
}

/// A reply whose body is still to be read.
///
/// The host undoes gzip, deflate and brotli. In edition 1 it does so only for [`Self::text`] and [`Self::json`].
pub struct Response {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    url: String,
    extra: Extra,
    authority: String,
    // The stream must be dropped before the body that it came from.
    stream: InputStream,
    _body: IncomingBody,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The first header of that name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// The next part of the body as it arrives, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            match self.stream.read(64 * 1024) {
                Ok(chunk) if chunk.is_empty() => reactor::ready(self.stream.subscribe()).await,
                Ok(chunk) => return Ok(Some(chunk)),
                Err(StreamError::Closed) => return Ok(None),
                Err(error) => return Err(failure(&self.authority, error)),
            }
        }
    }

    /// The whole body, up to 32 MiB.
    pub async fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if bytes.len() + chunk.len() > REPLY_BYTES {
                let message =
                    format!("the reply from {} has more than {REPLY_BYTES} bytes; read it in chunks", self.authority);
                return Err(Failure::permanent("too-large", message));
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    /// The whole body, in the charset that `Content-Type` declares, or else in UTF-8.
    pub async fn text(self) -> Result<String> {
        self.decompress();
        let label = self.header("content-type").and_then(charset).unwrap_or("utf-8").to_owned();
        let authority = self.authority.clone();
        let bytes = self.bytes().await?;
        let is_edition_1 = attempts::edition() == 1;
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == UTF_8 || (is_edition_1 && is_mislabelled_utf8(&bytes, encoding)) => {}
            Some(encoding) => return Ok(encoding.decode(&bytes).0.into()),
            None if is_edition_1 || str::from_utf8(&bytes).is_ok() => {}
            None => {
                let message = format!("the reply from {authority} is in the unknown charset {label:?}; read its bytes");
                return Err(Failure::permanent("invalid-reply", message));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.decompress();
        let message = format!("the reply from {} is not the JSON that was expected", self.authority);
        serde_json::from_slice(&self.bytes().await?)
            .map_err(|error| Failure::permanent("invalid-reply", format!("{message}: {error}")))
    }

    fn decompress(&self) {
        if let Some(reply) = self.extra.compressed {
            context::decode_reply(reply);
        }
    }

    async fn into_error(mut self) -> Failure {
        let status = self.status;
        let code = format!("http-{status}");
        if let Some(location) = &self.extra.location {
            let remedy = "call that URL, or set `edition = 2` in handler.toml to follow redirects";
            let message = format!("{} answered {status}, a redirect to {location}; {remedy}", self.authority);
            return Failure::permanent(code, message);
        }
        self.decompress();
        let mut excerpt = self.chunk().await.ok().flatten().unwrap_or_default();
        excerpt.truncate(EXCERPT_BYTES);
        let message = format!("{} answered {status}: {}", self.authority, String::from_utf8_lossy(&excerpt));
        if !matches!(status, 408 | 425 | 429 | 500..) {
            return Failure::permanent(code, message);
        }
        let failure = Failure::retryable(code, message);
        match self.header("retry-after").and_then(retry_delay) {
            Some(delay) => failure.with_retry_after(delay),
            None => failure,
        }
    }
}

/// Many servers declare some default charset and send UTF-8, which edition 1 has always read correctly. Text in UTF-16 or
/// ISO-2022-JP can be valid UTF-8 too, and its NUL or escape bytes give it away.
fn is_mislabelled_utf8(bytes: &[u8], declared: &'static Encoding) -> bool {
    str::from_utf8(bytes).is_ok() && (declared.is_ascii_compatible() || !(bytes.contains(&0) || bytes.contains(&0x1b)))
}

fn charset(content_type: &str) -> Option<&str> {
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(label.trim().trim_matches(['"', '\''])).filter(|label| !label.is_empty())
}

/// Reads `Retry-After`: a date, or seconds. The standard has only whole seconds, but servers send fractions too.
fn retry_delay(text: &str) -> Option<Duration> {
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Some(Duration::from_millis((text.parse::<f64>().ok()? * 1000.0).round() as u64));
    }
    Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
}
