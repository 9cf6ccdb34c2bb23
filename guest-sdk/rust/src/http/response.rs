//! A reply, and the ways to read it.

use std::time::{Duration, SystemTime};

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use wasip2::http::types::{IncomingBody, IncomingResponse};
use wasip2::io::streams::{InputStream, StreamError};

use super::exchange::failure;
use crate::bindings::stepwell::task::context;
use crate::{Failure, Result, attempts, reactor};

/// The most that is read into memory at once. [`Response::chunk`] has no limit.
const REPLY_BYTES: usize = 32 << 20;
/// How much of a refusal's body goes into its error.
const EXCERPT_BYTES: usize = 1024;

/// What the host adds to a reply, in the header `stepwell-extra`.
#[derive(Default, Deserialize)]
struct Extra {
    url: Option<String>,
    location: Option<String>,
    compressed: Option<u64>,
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
    pub(super) fn new(head: IncomingResponse, url: String, authority: String) -> Self {
        let body = head.consume().expect("the body is taken once");
        let stream = body.stream().expect("the stream is taken once");
        let mut headers = head.headers().entries();
        let extra = headers.extract_if(.., |(name, _)| name == "stepwell-extra").next();
        let mut extra: Extra = extra.and_then(|(_, value)| serde_json::from_slice(&value).ok()).unwrap_or_default();
        let url = extra.url.take().unwrap_or(url);
        Self { status: head.status(), headers, url, extra, authority, stream, _body: body }
    }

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
                let message = format!(
                    "the reply from {} has more than {REPLY_BYTES} bytes; read it in chunks, or put it in a blob",
                    self.authority
                );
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

    pub(crate) fn decompress(&self) {
        if let Some(reply) = self.extra.compressed {
            context::decode_reply(reply);
        }
    }

    pub(super) async fn into_error(mut self) -> Failure {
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
