//! The setting that sends outbound traffic through an HTTP proxy.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::model::origin::Origin;

/// An HTTP proxy for the requests of handlers, relays and traces. Its `Debug` form leaves the credentials out.
#[derive(Clone)]
pub struct Proxy {
    url: String,
    exempt: Vec<String>,
    /// The variable that the URL came from, if it is no setting of Stepwell's.
    variable: Option<&'static str>,
}

impl Proxy {
    /// `url` is `http://HOST:PORT` or `https://HOST:PORT`, with `USER:PASSWORD@` if the proxy asks for them. It is
    /// checked when the host opens.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), exempt: Vec::new(), variable: None }
    }

    /// Adds hosts that are called directly. Each is a domain, which stands for its subdomains too, an IP address, or a
    /// network such as `10.0.0.0/8`.
    pub fn except(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exempt.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// The proxy that the conventional variables name for a scheme. Only the command line's own calls use it.
    pub(crate) fn inherited(is_https: bool) -> Option<Self> {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)))
        };
        let own = if is_https { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
        let (variable, url) = first_set(&own).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]))?;
        let exempt = Vec::from_iter(first_set(&["no_proxy", "NO_PROXY"]).map(|(_, hosts)| hosts));
        Some(Self { url, exempt, variable: Some(variable) })
    }

    pub(super) fn parse(&self) -> anyhow::Result<ProxyServer> {
        // The text may hold a password, so the error does not quote it.
        let wrong = || {
            let setting = self.variable.unwrap_or("proxy");
            format!(
                "`{setting}` must be an HTTP proxy's URL with no path, such as http://USER:PASSWORD@HOST:3128; \
                 percent-encode any special character of the password"
            )
        };
        let scheme = if self.url.contains("://") { "" } else { "http://" };
        let mut url = Url::parse(&format!("{scheme}{}", self.url)).ok().with_context(wrong)?;
        let credentials = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 fits in a header");
            value.set_sensitive(true);
            value
        });
        url.set_username("").and(url.set_password(None)).ok().with_context(wrong)?;
        // The matcher ignores a proxy that is no `Uri`, and every request would then go out directly.
        let origin = Origin::parse(url.as_str()).filter(|origin| Uri::try_from(origin.to_string()).is_ok());
        let origin = origin.with_context(wrong)?;

        let exempt = self.exempt.join(",");
        // Other programs read an inherited list too, so it may have forms that only they know.
        if self.variable.is_none() {
            for entry in exempt.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
                let is_domain = !entry.contains('*') && matches!(Host::parse(entry), Ok(Host::Domain(_)));
                ensure!(
                    is_domain || entry.parse::<IpAddr>().is_ok() || entry.parse::<IpNet>().is_ok(),
                    "`no_proxy` has {entry:?}; give a domain, an IP address or a network, with no scheme, port or \
                     wildcard, such as example.com or 10.0.0.0/8"
                );
            }
        }
        // The library takes `*` for every name, and curl for every address too.
        let is_all_exempt = exempt.split(',').any(|entry| entry.trim() == "*");
        let exempt = if is_all_exempt { "*,0.0.0.0/0,::/0".into() } else { exempt };
        Ok(ProxyServer { matcher: Matcher::builder().all(origin.to_string()).no(exempt).build(), origin, credentials })
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let address = self.url.rsplit('@').next();
        formatter.debug_struct("Proxy").field("address", &address).field("exempt", &self.exempt).finish()
    }
}

/// A [`Proxy`] that has been checked.
pub(super) struct ProxyServer {
    pub origin: Origin,
    /// The value of `Proxy-Authorization`.
    pub credentials: Option<HeaderValue>,
    matcher: Matcher,
}

impl ProxyServer {
    pub fn carries(&self, origin: &Origin) -> bool {
        Uri::try_from(origin.to_string()).ok().is_none_or(|uri| self.matcher.intercept(&uri).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_that_would_carry_nothing_is_refused() {
        assert!(Proxy::new("http://pro\"xy:3128").parse().is_err());
    }

    #[test]
    fn exempt_hosts_are_domains_addresses_and_networks() {
        let proxy = Proxy::new("proxy:3128").except(["example.com, 10.0.0.0/8", "::1"]).parse().unwrap();
        for (origin, is_carried) in [
            ("https://example.com", false),
            ("http://api.example.com:81", false),
            ("https://badexample.com", true),
            ("http://10.1.2.3", false),
            ("http://[::1]:8080", false),
            ("http://127.0.0.1", true),
        ] {
            assert_eq!(proxy.carries(&Origin::parse(origin).unwrap()), is_carried, "{origin}");
        }
    }

    #[test]
    fn a_wrong_setting_is_refused_and_no_password_is_shown() {
        for url in ["socks5://me:hunter2@proxy", "http://me:hunter2@proxy/path", "http://me:hunter2#@proxy", ""] {
            let shown = format!("{:#} {:?}", Proxy::new(url).parse().err().expect(url), Proxy::new(url));
            assert!(shown.contains("`proxy` must be") && !shown.contains("hunter2"), "{shown}");
        }
        for host in ["*.example.com", "example.com:80", "http://example.com", "10.0.0.0/99"] {
            let error = Proxy::new("http://proxy").except([host]).parse().err().expect(host);
            assert!(error.to_string().contains(host), "{error}");
        }
    }
}
