//! Who may use the API.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{MatchedPath, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use super::rights::Need;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::token::{HOST_TOKEN, Role, TOKEN_PREFIX, Token};

pub const LOCAL_KEY_HEADER: &str = "stepwell-local-key";
pub const NAMESPACE_HEADER: &str = "stepwell-namespace";

#[derive(Clone, Debug)]
pub struct Door {
    /// A browser can reach loopback on behalf of any site, so there `Host` and `Origin` are checked.
    pub on_loopback: bool,
    /// Every caller is within this process, and needs no token.
    pub is_private: bool,
    pub token: Option<String>,
    /// Kept in the data folder. It admits whoever can read that, and no other host accepts it.
    pub local_key: Option<String>,
    /// How long a client may leave the host waiting.
    pub client_timeout: Duration,
}

impl Default for Door {
    fn default() -> Self {
        Self {
            on_loopback: false,
            is_private: false,
            token: None,
            local_key: None,
            client_timeout: Duration::from_secs(30),
        }
    }
}

enum Caller {
    /// With the name that the journal gives it.
    Unbound(Option<&'static str>),
    Bound(Token),
}

impl Door {
    /// No header could carry any other, so nobody would get in.
    pub fn check_token(token: &str) -> Result<(), &'static str> {
        let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        is_plain.then_some(()).ok_or("the token is empty, or has white space or other than ASCII; make one with `openssl rand -hex 32`, or unset it")
    }

    /// Leaves the host in the request, as its caller may see it.
    pub(super) async fn admit(&self, host: &Host, mut request: Request) -> Result<Request, Error> {
        let route = request.extensions().get::<MatchedPath>();
        let need = route.map_or(Need::Role(Role::Read), |route| Need::of(request.method(), route.as_str()));
        if request.uri().path().starts_with("/hooks/") {
            // Its headers go to a guest, which must not get this host's own credentials.
            let headers = request.headers_mut();
            headers.remove(LOCAL_KEY_HEADER);
            if bearer(headers).is_some_and(|given| given.starts_with(TOKEN_PREFIX) || is(given.as_bytes(), &self.token))
            {
                headers.remove(header::AUTHORIZATION);
            }
            return Ok(request);
        }
        if self.on_loopback {
            check_site(request.headers())?;
        }
        if need != Need::Nothing {
            let seen = scope(host, self.identify(host, request.headers()).await?, need, request.headers())?;
            request.extensions_mut().insert(seen);
        }
        Ok(request)
    }

    async fn identify(&self, host: &Host, headers: &HeaderMap) -> Result<Caller, Error> {
        let caller = match (headers.get(LOCAL_KEY_HEADER), bearer(headers)) {
            (Some(key), _) => is(key.as_bytes(), &self.local_key).then_some(Caller::Unbound(None)),
            _ if self.is_private => Some(Caller::Unbound(None)),
            (_, Some(given)) if is(given.as_bytes(), &self.token) => Some(Caller::Unbound(Some(HOST_TOKEN))),
            (_, Some(given)) if given.starts_with(TOKEN_PREFIX) => host.recognise(given).await?.map(Caller::Bound),
            _ => (self.token.is_none() && !host.has_tokens()).then_some(Caller::Unbound(None)),
        };
        let message =
            "the token is missing, wrong or revoked; send `Authorization: Bearer TOKEN`, or set STEPWELL_TOKEN";
        caller.ok_or_else(|| Error::new(Code::Unauthorized, message))
    }
}

fn is(given: &[u8], wanted: &Option<String>) -> bool {
    wanted.as_ref().is_some_and(|wanted| given.ct_eq(wanted.as_bytes()).into())
}

fn scope(host: &Host, caller: Caller, need: Need, headers: &HeaderMap) -> Result<Host, Error> {
    let named = headers.get(NAMESPACE_HEADER).map(|name| str::from_utf8(name.as_bytes())).transpose();
    let named = named.map_err(|_| Error::new(Code::InvalidRequest, "the namespace must be UTF-8"))?;
    let Token { namespace, name, role, .. } = match caller {
        Caller::Bound(token) => token,
        Caller::Unbound(name) => {
            let seen = named.map_or_else(|| Ok(host.clone()), |named| host.namespace(named))?;
            return Ok(seen.acting_for(name.map(String::from)));
        }
    };
    let refusal = match need {
        _ if named.is_some_and(|named| named != namespace) => {
            format!("the token {name:?} is for the namespace {namespace:?} alone; use one that was made for this one")
        }
        Need::Host => "this route spans all namespaces; use the token that the host was started with".into(),
        Need::Role(needed) if role < needed => {
            format!("the token {name:?} has the role `{}`; use one with `{}`", role.as_str(), needed.as_str())
        }
        _ => return Ok(host.namespace(&namespace)?.acting_for(Some(name))),
    };
    Err(Error::new(Code::Forbidden, refusal))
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
    match headers
        .get(header::ORIGIN)
        .map(|origin| origin.as_bytes().strip_prefix(b"http://").or(origin.as_bytes().strip_prefix(b"https://")))
    {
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
