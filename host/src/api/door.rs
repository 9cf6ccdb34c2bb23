//! Who may use the API.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::body::Drained;
use crate::model::error::{Code, Error};

pub const LOCAL_KEY_HEADER: &str = "stepwell-local-key";

#[derive(Clone, Debug, Default)]
pub struct Door {
    /// A browser can reach loopback on behalf of any site, so there `Host` and `Origin` are checked.
    pub on_loopback: bool,
    pub token: Option<String>,
    /// Kept in the data folder. It admits whoever can read that, and no other host accepts it.
    pub local_key: Option<String>,
}

pub async fn guard(State(door): State<Arc<Door>>, request: Request, next: Next) -> Result<Response, Error> {
    let mut request = request.map(|body| Body::new(Drained(body)));
    if request.uri().path().starts_with("/hooks/") {
        // Its headers go to a guest, which must not get this host's own credentials.
        let headers = request.headers_mut();
        headers.remove(LOCAL_KEY_HEADER);
        if door.token.is_some() && door.check_credentials(headers).is_ok() {
            headers.remove(header::AUTHORIZATION);
        }
        return Ok(next.run(request).await);
    }
    if door.on_loopback {
        check_site(request.headers())?;
    }
    if request.uri().path() != "/healthz" {
        door.check_credentials(request.headers())?;
    }
    Ok(next.run(request).await)
}

impl Door {
    fn check_credentials(&self, headers: &HeaderMap) -> Result<(), Error> {
        let (given, wanted) = match headers.get(LOCAL_KEY_HEADER) {
            Some(key) => (Some(key.as_bytes()), &self.local_key),
            None if self.token.is_none() => return Ok(()),
            None => (bearer(headers).map(str::as_bytes), &self.token),
        };
        if given.zip(wanted.as_ref()).is_some_and(|(given, wanted)| given.ct_eq(wanted.as_bytes()).into()) {
            return Ok(());
        }
        let message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or set STEPWELL_TOKEN";
        Err(Error::new(Code::Unauthorized, message))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn check_site(headers: &HeaderMap) -> Result<(), Error> {
    let host = headers.get(header::HOST).map(|host| host.as_bytes());
    if host.is_some_and(|host| !Authority::try_from(host).is_ok_and(|host| is_loopback(host.host()))) {
        return Err(Error::new(
            Code::Forbidden,
            "a host on loopback answers only to `localhost` or a loopback address",
        ));
    }
    match headers.get(header::ORIGIN).map(|origin| origin.as_bytes().strip_prefix(b"http://")) {
        Some(origin) if origin.is_none() || origin != host => {
            Err(Error::new(Code::Forbidden, "a page from another origin may not use this API; call it from a server"))
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
