//! Replaces `{{secret:NAME}}` placeholders with the secrets' values, just before a request is sent.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use async_trait::async_trait;
use http::{HeaderValue, header, request};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use regex::bytes::Regex;

use super::{REQUEST_BYTES, denied, too_large};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::origin::{Origin, OriginPattern};
use crate::model::secret::OpenSecret;
use crate::sandbox::Session;

/// Bounds the number of store reads that one request can cause. Its headers, its body and its URL each have this
/// allowance, so that users' text in one of them cannot keep a secret out of another.
const NAMES_PER_PART: usize = 32;

/// URL libraries escape the braces and the colon, so those spellings count too.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?:\{\{|%7[Bb]%7[Bb])secret(?::|%3[Aa])([A-Za-z0-9_.-]{1,256})(?:\}\}|%7[Dd]%7[Dd])")
        .expect("a pattern")
});

#[derive(Clone, Copy, PartialEq)]
enum Location {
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

/// What a [`Filler`] needs of its run.
#[async_trait]
pub trait SecretSource: Sync {
    async fn open(&self, name: &str) -> Result<Option<OpenSecret>, Failure>;
    fn warn(&self, message: String);
}

#[async_trait]
impl SecretSource for dyn Session {
    async fn open(&self, name: &str) -> Result<Option<OpenSecret>, Failure> {
        self.secret(name).await
    }

    fn warn(&self, message: String) {
        self.warn_about_request(message);
    }
}

pub struct Filler<'a, Source: ?Sized> {
    source: &'a Source,
    origin: &'a Origin,
    secrets: BTreeMap<String, Option<OpenSecret>>,
    /// How many names the current part has had looked up.
    names_in_part: usize,
    has_skipped_a_name: bool,
    added_bytes: usize,
    sent: SentSecrets,
}

impl<'a, Source: SecretSource + ?Sized> Filler<'a, Source> {
    pub fn new(source: &'a Source, origin: &'a Origin) -> Self {
        Self {
            source,
            origin,
            secrets: BTreeMap::new(),
            names_in_part: 0,
            has_skipped_a_name: false,
            added_bytes: 0,
            sent: SentSecrets::default(),
        }
    }

    pub fn into_sent(self) -> SentSecrets {
        self.sent
    }

    /// Fills in the headers and the body, and returns the filled path and query. No error contains a secret's value.
    pub async fn fill_request(&mut self, head: &mut request::Parts, body: &mut Vec<u8>) -> Result<Vec<u8>, Failure> {
        for value in head.headers.values_mut() {
            if let Some(filled) = self.fill(value.as_bytes(), Location::Header).await? {
                *value = HeaderValue::from_bytes(&filled).map_err(|_| self.unfit_for_header())?;
                value.set_sensitive(true);
            }
        }
        let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let encoding = match media_type.unwrap_or_default().to_ascii_lowercase() {
            json if json.contains("json") => Encoding::Json,
            form if form.contains("x-www-form-urlencoded") => Encoding::Form,
            _ => Encoding::Raw,
        };
        self.names_in_part = 0;
        if let Some(filled) = self.fill(body, Location::Body(encoding)).await? {
            *body = filled;
        }
        self.names_in_part = 0;
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str()).as_bytes();
        Ok(self.fill(path, Location::Url).await?.unwrap_or_else(|| path.into()))
    }

    /// The header was valid before it was filled, so one of the secrets in it is the cause.
    fn unfit_for_header(&self) -> Failure {
        let unfit = self.sent.values.iter().find(|(_, value)| HeaderValue::from_bytes(value.as_bytes()).is_err());
        let secret = unfit.map_or("a secret".into(), |(name, _)| format!("the secret {name:?}"));
        denied(format!(
            "{secret} has a line break or control character, so it cannot be in a header; set it again without that"
        ))
    }

    /// Returns `text` with its placeholders filled in, or `None` if there is nothing to replace.
    async fn fill(&mut self, text: &[u8], location: Location) -> Result<Option<Vec<u8>>, Failure> {
        let mut filled = Vec::new();
        let mut copied = 0;
        let mut searched = 0;
        while let Some(found) = PLACEHOLDER.captures_at(text, searched) {
            let whole = found.get_match().range();
            searched = whole.end;
            if let Some(value) = self.value(&String::from_utf8_lossy(&found[1]), location).await? {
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

    /// Returns the secret's value, encoded for `location`. A placeholder that is not allowed is an error in a header. A
    /// URL or a body may contain users' text, so there the result is `None` and the placeholder is sent as it is.
    async fn value(&mut self, name: &str, location: Location) -> Result<Option<String>, Failure> {
        let is_first_use = !self.secrets.contains_key(name);
        if is_first_use && self.names_in_part < NAMES_PER_PART {
            self.names_in_part += 1;
            self.secrets.insert(name.into(), self.source.open(name).await?);
        } else if is_first_use && location == Location::Header {
            let message = format!("a request may name at most {NAMES_PER_PART} secrets; name fewer");
            return Err(Failure::permanent(code::SECRET_DENIED, message));
        } else if is_first_use && !self.has_skipped_a_name {
            self.has_skipped_a_name = true;
            self.source.warn(format!(
                "a request's URL or body names more than {NAMES_PER_PART} secrets, so the placeholders for {name:?} and \
                 any further ones were sent as text; name fewer, or put the secret in a header"
            ));
        }
        let origin = self.origin;
        let Some(OpenSecret { secret, value }) = self.secrets.get(name).and_then(Option::as_ref) else {
            let message =
                format!("there is no secret {name:?}; add it with `stepwell secret set {name} --origin {origin}`");
            return if location == Location::Header {
                Err(Failure::retryable(code::SECRET_DENIED, message))
            } else {
                Ok(None)
            };
        };
        let (is_allowed, flag) = match location {
            Location::Header => (true, ""),
            Location::Url => (secret.in_url, " --in-url"),
            Location::Body(_) => (secret.in_body, " --in-body"),
        };
        if !is_allowed || OriginPattern::allow(&secret.origins, origin).is_none() {
            let remedy = format!("to allow that, use `stepwell secret set {name} --origin {origin}{flag}`");
            if location == Location::Header {
                return Err(Failure::permanent(
                    code::SECRET_DENIED,
                    format!("the secret {name:?} may not go to {origin}; {remedy}"),
                ));
            }
            if is_first_use {
                self.source.warn(format!("a placeholder for the secret {name:?} was sent as text; {remedy}"));
            }
            return Ok(None);
        }
        self.sent.values.entry(name.into()).or_insert_with(|| value.clone());
        if let Location::Body(_) = location {
            self.sent.in_body = Some(name.into());
        }
        Ok(Some(match location {
            Location::Header | Location::Body(Encoding::Raw) => value.clone(),
            Location::Url | Location::Body(Encoding::Form) => utf8_percent_encode(value, URL_UNSAFE).to_string(),
            Location::Body(Encoding::Json) => {
                let quoted = Json::of(value);
                quoted.as_str()[1..quoted.as_str().len() - 1].into()
            }
        }))
    }
}

/// The secrets that were filled into a request. A server may copy one into a redirect's URL, as when it keeps the query.
#[derive(Default)]
pub struct SentSecrets {
    values: BTreeMap<String, String>,
    in_body: Option<String>,
}

impl SentSecrets {
    /// The name of a secret that the body contains.
    pub fn in_body(&self) -> Option<&str> {
        self.in_body.as_deref()
    }

    /// The name of a secret that a URL contains, however it is escaped. A URL within a URL is escaped once more, a form
    /// writes a space as a plus, and a host's name is in lower case.
    pub fn find_in(&self, url: &str) -> Option<&str> {
        let plain = |text: &[u8]| String::from_utf8_lossy(text).to_lowercase().replace('+', " ");
        let unescaped =
            std::iter::successors(Some(url.as_bytes().to_vec()), |text| Some(percent_decode(text).collect()));
        let forms = Vec::from_iter(unescaped.take(4).map(|text| plain(&text)));
        let is_found = |value: &str| !value.is_empty() && forms.iter().any(|form| form.contains(value));
        self.values.iter().find(|(_, value)| is_found(&plain(value.as_bytes()))).map(|(name, _)| &**name)
    }

    /// Returns a URL with placeholders for its secrets. If a secret is escaped in some other way than the host's own, the
    /// result is only that secret's placeholder.
    pub fn hide_in(&self, url: &str) -> String {
        let placeholder = |name: &str| format!("{{{{secret:{name}}}}}");
        let mut hidden = url.to_owned();
        let mut rest = url.to_owned();
        for (name, value) in self.values.iter().filter(|(_, value)| !value.is_empty()) {
            let escaped = utf8_percent_encode(value, URL_UNSAFE).to_string();
            let form = if url.contains(&escaped) { &escaped } else { value };
            hidden = hidden.replace(form, &placeholder(name));
            rest = rest.replace(form, "\0");
        }
        self.find_in(&rest).map_or(hidden, placeholder)
    }
}

/// The colon is not escaped, since some services take a credential with a colon in the URL's path.
const URL_UNSAFE: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
