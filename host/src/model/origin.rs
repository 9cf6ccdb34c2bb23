//! Origins, and the patterns by which a version or a secret allows them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use super::error::{Code, Error};

/// Where a request goes, in one spelling: `HTTP://0x7f.1:80` is `http://127.0.0.1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub is_https: bool,
    pub host: Host,
    pub port: u16,
}

impl Origin {
    /// Returns `None` unless `text` is exactly an HTTP or HTTPS scheme, a host and an optional port.
    pub fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let is_bare =
            url[Position::BeforeUsername..Position::BeforeHost].is_empty() && &url[Position::BeforePath..] == "/";
        let is_https = url.scheme() == "https";
        if !is_bare || !(is_https || url.scheme() == "http") {
            return None;
        }
        Some(Self { is_https, host: url.host()?.to_owned(), port: url.port_or_known_default()? })
    }

    /// The host, with the port unless that is the scheme's usual one.
    pub fn authority(&self) -> String {
        let usual_port = if self.is_https { 443 } else { 80 };
        if self.port == usual_port { self.host.to_string() } else { format!("{}:{}", self.host, self.port) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}://{}", if self.is_https { "https" } else { "http" }, self.authority())
    }
}

/// `https://api.example.com`, `https://*.example.com`, `https://*`, or `*` for any scheme and port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct OriginPattern(Option<Origin>);

/// How a list of patterns allows an origin. The variant that permits more compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowed {
    /// The origin may be reached only at a public address.
    ByWildcard,
    ByName,
}

impl OriginPattern {
    pub(crate) const ANY: Self = Self(None);

    pub(crate) fn allow(patterns: &[Self], origin: &Origin) -> Option<Allowed> {
        patterns.iter().filter_map(|pattern| pattern.allows(origin)).max()
    }

    fn allows(&self, origin: &Origin) -> Option<Allowed> {
        let Some(own) = &self.0 else { return Some(Allowed::ByWildcard) };
        if own.is_https != origin.is_https || own.port != origin.port {
            return None;
        }
        match (wildcard_suffix(&own.host), &origin.host) {
            (None, host) => (own.host == *host).then_some(Allowed::ByName),
            (Some(""), _) => Some(Allowed::ByWildcard),
            (Some(suffix), Host::Domain(name)) => name.ends_with(suffix).then_some(Allowed::ByWildcard),
            (Some(_), _) => None,
        }
    }
}

fn wildcard_suffix(host: &Host) -> Option<&str> {
    if let Host::Domain(name) = host { name.strip_prefix('*') } else { None }
}

impl FromStr for OriginPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_sound = |origin: &Origin| match wildcard_suffix(&origin.host) {
            Some(suffix) => suffix.is_empty() || (suffix.len() > 1 && suffix.starts_with('.') && !suffix.contains('*')),
            None => !text.contains('*'),
        };
        match Origin::parse(text).filter(is_sound) {
            None if text != "*" => Err(Error::new(
                Code::InvalidOption,
                format!(
                    "{text:?} is not an origin; give a scheme and a host with no path, such as https://api.example.com, \
                     http://127.0.0.1:8080, https://*.example.com or *"
                ),
            )),
            origin => Ok(Self(origin)),
        }
    }
}

impl TryFrom<String> for OriginPattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<OriginPattern> for String {
    fn from(pattern: OriginPattern) -> Self {
        pattern.0.map_or_else(|| "*".into(), |origin| origin.to_string())
    }
}

/// Parses the URL in a setting. `key` is the setting's name, for the error message.
pub fn http_url(key: &str, text: &str) -> Result<Url, String> {
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    let url = Url::parse(text).ok().filter(is_plain);
    url.ok_or_else(|| format!("`{key}` must be a URL that starts with http:// or https://, with no user or password"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_its_own_scheme_host_and_port() {
        use Allowed::*;
        for (pattern, origin, allowed) in [
            ("https://API.example.com/", "https://api.example.com:443", Some(ByName)),
            ("https://api.example.com", "http://api.example.com", None),
            ("https://api.example.com", "https://api.example.com:8443", None),
            ("https://api.example.com", "https://api.example.com.test", None),
            ("http://127.0.0.1:81", "http://0x7f.1:81", Some(ByName)),
            ("https://*.example.com", "https://a.b.example.com", Some(ByWildcard)),
            ("https://*.example.com", "https://example.com", None),
            ("https://*.example.com", "https://badexample.com", None),
            ("https://*", "https://[2001:db8::1]", Some(ByWildcard)),
            ("https://*", "http://example.com", None),
            ("*", "http://example.com:81", Some(ByWildcard)),
        ] {
            let found = OriginPattern::allow(&[pattern.parse().unwrap()], &Origin::parse(origin).unwrap());
            assert_eq!(found, allowed, "{pattern} {origin}");
        }
    }

    #[test]
    fn anything_but_an_origin_is_refused() {
        for text in [
            "",
            "example.com",
            "ftp://example.com",
            "https://example.com/v1",
            "https://example.com?q",
            "https://me@example.com",
            "https://*example.com",
            "https://a.*.com",
            "https://*.",
            "http://example.com:*",
        ] {
            assert!(text.parse::<OriginPattern>().is_err(), "{text}");
        }
    }
}
