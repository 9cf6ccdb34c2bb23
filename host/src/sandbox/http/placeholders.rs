//! Fills in `{{secret:NAME}}` as a request leaves.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use http::{HeaderValue, header, request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::Regex;

use super::{REQUEST_BYTES, denied, too_large};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::origin::{Origin, OriginPattern};
use crate::model::secret::OpenSecret;
use crate::model::work::Stream;
use crate::sandbox::Session;

/// Bounds the reads of the store that one request can cause.
const NAMES_PER_REQUEST: usize = 32;

/// URL libraries escape the braces and the colon, so those spellings count too.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?:\{\{|%7[Bb]%7[Bb])secret(?::|%3[Aa])([A-Za-z0-9_.-]{1,256})(?:\}\}|%7[Dd]%7[Dd])")
        .expect("a pattern")
});

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Header,
    Url,
    Body(Encoding),
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Json,
    Form,
    Raw,
}

pub struct Filler<'a> {
    session: &'a dyn Session,
    origin: &'a Origin,
    secrets: BTreeMap<String, Option<OpenSecret>>,
    added_bytes: usize,
}

impl<'a> Filler<'a> {
    pub fn new(session: &'a dyn Session, origin: &'a Origin) -> Self {
        Self { session, origin, secrets: BTreeMap::new(), added_bytes: 0 }
    }

    /// Gives the path and query. No error shows a value.
    pub async fn fill_request(&mut self, head: &mut request::Parts, body: &mut Vec<u8>) -> Result<Vec<u8>, Failure> {
        for value in head.headers.values_mut() {
            if let Some(filled) = self.fill(value.as_bytes(), Place::Header).await? {
                let unfit = |_| denied("a secret has a line break or control character, so it cannot be in a header");
                *value = HeaderValue::from_bytes(&filled).map_err(unfit)?;
                value.set_sensitive(true);
            }
        }
        let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let encoding = match media_type.unwrap_or_default().to_ascii_lowercase() {
            json if json.contains("json") => Encoding::Json,
            form if form.contains("x-www-form-urlencoded") => Encoding::Form,
            _ => Encoding::Raw,
        };
        if let Some(filled) = self.fill(body, Place::Body(encoding)).await? {
            *body = filled;
        }
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str()).as_bytes();
        Ok(self.fill(path, Place::Url).await?.unwrap_or_else(|| path.into()))
    }

    /// Gives `None` if nothing is to be replaced.
    async fn fill(&mut self, text: &[u8], place: Place) -> Result<Option<Vec<u8>>, Failure> {
        let (mut filled, mut copied, mut searched) = (Vec::new(), 0, 0);
        while let Some(found) = PLACEHOLDER.captures_at(text, searched) {
            let whole = found.get_match().range();
            searched = whole.end;
            if let Some(value) = self.value(&String::from_utf8_lossy(&found[1]), place).await? {
                self.added_bytes += value.len();
                if self.added_bytes > REQUEST_BYTES {
                    return Err(too_large());
                }
                filled.extend([&text[copied..whole.start], value.as_bytes()].into_iter().flatten());
                copied = whole.end;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok((copied > 0).then(|| [&filled, &text[copied..]].concat()))
    }

    /// A URL or a body may hold users' text, so there a placeholder that is not allowed stays text.
    async fn value(&mut self, name: &str, place: Place) -> Result<Option<String>, Failure> {
        let is_first_use = !self.secrets.contains_key(name);
        if is_first_use && self.secrets.len() < NAMES_PER_REQUEST {
            self.secrets.insert(name.into(), self.session.secret(name).await?);
        } else if is_first_use && place == Place::Header {
            let message = format!("a request may name at most {NAMES_PER_REQUEST} secrets; name fewer");
            return Err(Failure::permanent(code::SECRET_DENIED, message));
        }
        let origin = self.origin;
        let Some(OpenSecret { secret, value }) = self.secrets.get(name).and_then(Option::as_ref) else {
            let message =
                format!("there is no secret {name:?}; add it with `stepwell secret set {name} --origin {origin}`");
            return if place == Place::Header {
                Err(Failure::retryable(code::SECRET_DENIED, message))
            } else {
                Ok(None)
            };
        };
        let (is_allowed, flag) = match place {
            Place::Header => (true, ""),
            Place::Url => (secret.in_url, " --in-url"),
            Place::Body(_) => (secret.in_body, " --in-body"),
        };
        if !is_allowed || OriginPattern::allow(&secret.origins, origin).is_none() {
            let remedy = format!("to allow that, use `stepwell secret set {name} --origin {origin}{flag}`");
            if place == Place::Header {
                return Err(Failure::permanent(
                    code::SECRET_DENIED,
                    format!("the secret {name:?} may not go to {origin}; {remedy}"),
                ));
            }
            if is_first_use {
                self.session
                    .log(Stream::Host, format!("a placeholder for the secret {name:?} was sent as text; {remedy}"));
            }
            return Ok(None);
        }
        Ok(Some(match place {
            Place::Header | Place::Body(Encoding::Raw) => value.clone(),
            Place::Url | Place::Body(Encoding::Form) => utf8_percent_encode(value, URL_UNSAFE).to_string(),
            Place::Body(Encoding::Json) => {
                let quoted = Json::of(value);
                quoted.as_str()[1..quoted.as_str().len() - 1].into()
            }
        }))
    }
}

/// The colon stays, since some services have one in the tokens that they take in a path.
const URL_UNSAFE: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
