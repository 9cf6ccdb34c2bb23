//! Turns a request into the one that a redirect asks for, by the rules of the Fetch standard.

use bytes::Bytes;
use http::{HeaderName, Method, Request, StatusCode, Uri, header};
use url::Url;

use super::blob_body::BlobBody;
use super::denied;
use super::placeholders::SentSecrets;
use crate::model::failure::{Failure, code};
use crate::model::origin::Origin;

/// The limit of the Fetch standard.
const REDIRECTS: usize = 20;
const BODY_HEADERS: [HeaderName; 5] = [
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_LENGTH,
    header::CONTENT_LOCATION,
    header::CONTENT_TYPE,
];

pub fn is_redirect(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308)
}

/// A request, and the requests that its redirects have made of it.
pub struct Chain {
    /// The latest request, with its secrets filled in. Nothing that a server sent is ever searched for placeholders.
    pub request: Request<Bytes>,
    pub origin: Origin,
    first_origin: Origin,
    secrets: SentSecrets,
    followed: usize,
}

impl Chain {
    pub fn new(request: Request<Bytes>, origin: Origin, secrets: SentSecrets) -> Self {
        Self { request, first_origin: origin.clone(), origin, secrets, followed: 0 }
    }

    /// The latest URL, if it is not the first.
    pub fn final_url(&self) -> Option<String> {
        (self.followed > 0).then(|| self.secrets.hide_in(&self.request.uri().to_string()))
    }

    fn resolve(&self, location: &[u8]) -> Option<Url> {
        let mut url =
            Url::parse(&self.request.uri().to_string()).ok()?.join(&String::from_utf8_lossy(location)).ok()?;
        url.set_fragment(None);
        Some(url)
    }

    /// Returns a `Location` as an absolute URL, without any secret that the server has copied into it.
    pub fn describe(&self, location: &[u8]) -> String {
        match self.resolve(location) {
            Some(mut url) => {
                let _ = url.set_password(None);
                self.secrets.hide_in(url.as_str())
            }
            None => "a Location that is no URL".into(),
        }
    }

    /// The failure of a request that ends at this redirect. `reason` continues the sentence.
    pub fn refusal(&self, status: StatusCode, location: Option<&[u8]>, reason: &str) -> Failure {
        Failure::permanent(&format!("http-{}", status.as_u16()), self.message(status, location, reason))
    }

    fn message(&self, status: StatusCode, location: Option<&[u8]>, reason: &str) -> String {
        let target = location.map_or("nowhere".into(), |location| self.describe(location));
        format!("{} answered {}, a redirect to {target}, {reason}", self.origin.authority(), status.as_u16())
    }

    /// Moves on to the next request. The caller must check its origin against the allow list.
    pub fn follow(&mut self, status: StatusCode, location: &[u8]) -> Result<(), Failure> {
        let message = |reason: &str| self.message(status, Some(location), reason);
        if self.followed == REDIRECTS {
            return Err(self.refusal(
                status,
                Some(location),
                &format!("after {REDIRECTS} redirects had been followed"),
            ));
        }
        let next = self.resolve(location).and_then(|url| {
            let origin = Origin::parse(url.join("/").ok()?.as_str())?;
            Some((origin, Uri::try_from(url.as_str()).ok()?))
        });
        let (origin, uri) =
            next.ok_or_else(|| denied(message("and only an HTTP or HTTPS URL with no credentials can be followed")))?;
        let method = self.request.method();
        let becomes_get = match status.as_u16() {
            301 | 302 => method == Method::POST,
            303 => method != Method::GET && method != Method::HEAD,
            _ => false,
        };
        let is_elsewhere = origin != self.first_origin;
        if is_elsewhere {
            let in_body = self.secrets.in_body().filter(|_| !becomes_get && !self.request.body().is_empty());
            if let Some(name) = in_body.or_else(|| self.secrets.find_in(&uri.to_string())) {
                let reason = format!("which would take the secret {name:?} to another origin; call that URL directly");
                return Err(Failure::permanent(code::SECRET_DENIED, message(&reason)));
            }
        }

        let mut dropped = Vec::new();
        if becomes_get {
            *self.request.method_mut() = Method::GET;
            *self.request.body_mut() = Bytes::new();
            self.request.extensions_mut().remove::<BlobBody>();
            dropped.extend(BODY_HEADERS);
        }
        let headers = self.request.headers_mut();
        if is_elsewhere {
            dropped.extend([header::AUTHORIZATION, header::COOKIE]);
            dropped.extend(headers.iter().filter(|(_, value)| value.is_sensitive()).map(|(name, _)| name.clone()));
        }
        for name in dropped {
            headers.remove(name);
        }
        *self.request.uri_mut() = uri;
        self.origin = origin;
        self.followed += 1;
        Ok(())
    }
}
