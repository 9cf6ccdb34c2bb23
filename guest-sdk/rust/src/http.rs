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

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{InputStream, StreamError};

use crate::bindings::stepwell::task::context;
use crate::{Failure, Result, json, reactor};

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
    Request { method: method.into(), url: url.into(), headers: Vec::new(), body: Ok(Vec::new()), any_status: false }
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Result<Vec<u8>>,
    any_status: bool,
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

    /// Gives the reply once its headers have come. Redirects are not followed.
    ///
    /// A status other than 2xx is the error `http-STATUS`. It is retryable for 408, 425, 429 and 5xx,
    /// after `Retry-After` if that is given.
    pub async fn send(self) -> Result<Response> {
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
        let response =
            Response { status: head.status(), headers: head.headers().entries(), authority, stream, _body: body };
        if self.any_status || (200..300).contains(&response.status) {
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
pub struct Response {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    authority: String,
    // The stream must be dropped before the body that it came from.
    stream: InputStream,
    _body: IncomingBody,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.status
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

    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).into())
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let message = format!("the reply from {} is not the JSON that was expected", self.authority);
        serde_json::from_slice(&self.bytes().await?)
            .map_err(|error| Failure::permanent("invalid-reply", format!("{message}: {error}")))
    }

    async fn into_error(mut self) -> Failure {
        let mut excerpt = self.chunk().await.ok().flatten().unwrap_or_default();
        excerpt.truncate(EXCERPT_BYTES);
        let (status, excerpt) = (self.status, String::from_utf8_lossy(&excerpt));
        let (code, message) = (format!("http-{status}"), format!("{} answered {status}: {excerpt}", self.authority));
        if !matches!(status, 408 | 425 | 429 | 500..) {
            return Failure::permanent(code, message);
        }
        let delay = self.header("retry-after").and_then(|text| {
            let until =
                || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
            text.parse().ok().map(Duration::from_secs).or_else(until)
        });
        delay.into_iter().fold(Failure::retryable(code, message), Failure::with_retry_after)
    }
}
