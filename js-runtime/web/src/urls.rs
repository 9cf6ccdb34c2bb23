//! URLs, as the URL standard parses and changes them.

use glue::{Exports, Text};
use rquickjs::Result;
use rquickjs::function::Opt;
use url::{Position, Url, form_urlencoded, quirks};

pub fn define(exports: &Exports<'_>) -> Result<()> {
    exports.function("parseUrl", |text: Text, base: Opt<Option<Text>>| {
        let base = base.0.flatten().map(|base| Url::parse(&base)).transpose().ok()?;
        Url::options().base_url(base.as_ref()).parse(&text).ok().as_ref().map(parts)
    })?;
    exports.function("changeUrl", |href: Text, part: Text, value: Text| change(&href, &part, &value))?;
    exports.function("originOf", |href: Text| Url::parse(&href).ok().as_ref().map(quirks::origin))?;
    exports.function("parseRequestUrl", |text: Text| Url::parse(&text).ok().as_ref().map(request_parts))?;
    exports.function("parseForm", |text: Text| {
        Vec::from_iter(form_urlencoded::parse(text.as_bytes()).into_owned().map(|(name, value)| vec![name, value]))
    })?;
    exports
        .function("encodeFormText", |text: Text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())))?;
    exports.function("domainToAscii", |domain: Text| quirks::domain_to_ascii(&domain))?;
    exports.function("domainToUnicode", |domain: Text| quirks::domain_to_unicode(&domain))
}

/// In the order of `UrlParts` in `native.d.ts`.
fn parts(url: &Url) -> Vec<String> {
    use quirks::*;
    [href, protocol, username, password, host, hostname, port, pathname, search, hash]
        .map(|part| part(url).into())
        .into()
}

/// In the order of `RequestUrl` in `native.d.ts`.
fn request_parts(url: &Url) -> Vec<String> {
    let credentials = &url[Position::BeforeUsername..Position::AfterPassword];
    let target = &url[Position::BeforePath..Position::AfterQuery];
    [url.as_str(), url.scheme(), credentials, quirks::host(url), target].map(String::from).into()
}

/// A value that the part cannot have changes nothing, as the standard says.
fn change(href: &str, part: &str, value: &str) -> Option<Vec<String>> {
    let mut url = Url::parse(href).ok()?;
    match part {
        "protocol" => _ = quirks::set_protocol(&mut url, value),
        "username" => _ = quirks::set_username(&mut url, value),
        "password" => _ = quirks::set_password(&mut url, value),
        "host" => _ = quirks::set_host(&mut url, value),
        "hostname" => _ = quirks::set_hostname(&mut url, value),
        "port" => _ = quirks::set_port(&mut url, value),
        "pathname" => quirks::set_pathname(&mut url, value),
        "search" => quirks::set_search(&mut url, value),
        "hash" => quirks::set_hash(&mut url, value),
        _ => return None,
    }
    Some(parts(&url))
}
