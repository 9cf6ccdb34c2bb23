//! Authenticates each API request, and checks the caller's role and namespace against the route.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{MatchedPath, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use super::identity::Identity;
use super::rights::Requirement;
use super::webhooks;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::token::{HOST_TOKEN, Role, TOKEN_PREFIX, Token};

pub const LOCAL_KEY_HEADER: &str = "stepwell-local-key";
pub const NAMESPACE_HEADER: &str = "stepwell-namespace";

/// The credentials that one listener accepts, and its timeout for clients.
#[derive(Clone, Debug)]
pub struct Auth {
    /// Whether the listener is on loopback. A browser can reach loopback on behalf of any site, so the `Host` and
    /// `Origin` headers are checked there while no token is needed.
    pub on_loopback: bool,
    /// Whether every caller is inside this process. Such callers need no token.
    pub is_private: bool,
    /// The host's own token, which may do everything.
    pub token: Option<String>,
    /// A token that may only read `/metrics`.
    pub metrics_token: Option<String>,
    /// A key that the host keeps in its data folder. It admits whoever can read that folder, and no other host accepts
    /// it.
    pub local_key: Option<String>,
    /// How long a client may leave the host waiting.
    pub client_timeout: Duration,
}

impl Default for Auth {
    fn default() -> Self {
        Self {
            on_loopback: false,
            is_private: false,
            token: None,
            metrics_token: None,
            local_key: None,
            // Load balancers commonly keep an idle connection for 60 s, and answer 502 if the host closes it first.
            client_timeout: Duration::from_secs(75),
        }
    }
}

enum Caller {
    /// A caller that may use every route and namespace. The value is the caller's name in the journal.
    Unrestricted(Option<&'static str>),
    /// A caller that is limited to its token's namespace and role.
    Restricted(Token),
}

impl From<Caller> for Identity {
    fn from(caller: Caller) -> Self {
        match caller {
            Caller::Unrestricted(name) => Self { name: name.map(String::from), role: None, namespace: None },
            Caller::Restricted(Token { name, role, namespace, .. }) => {
                Self { name: Some(name), role: Some(role), namespace: Some(namespace) }
            }
        }
    }
}

impl Auth {
    /// Rejects a token that an HTTP header could not carry, since no client could then authenticate.
    pub fn check_token(token: &str) -> Result<(), &'static str> {
        let is_printable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        if is_printable {
            Ok(())
        } else {
            Err(
                "the token is empty, or has white space or other than ASCII; make one with `openssl rand -hex 32`, or unset it",
            )
        }
    }

    /// Checks that the caller may use the route. If the route needs a token, this also stores a [`Host`] in the
    /// request's extensions, scoped to the caller's namespace and name. A route that any token may use gets the
    /// caller's [`Identity`] instead.
    pub(super) async fn authorize(&self, host: &Host, mut request: Request) -> Result<Request, Error> {
        let route = request.extensions().get::<MatchedPath>();
        let requirement =
            route.map_or(Requirement::Role(Role::Read), |route| Requirement::of(request.method(), route.as_str()));
        // These routes are meant for strangers, from any site.
        if ["/hooks/", "/links/", webhooks::PREFIX].iter().any(|prefix| request.uri().path().starts_with(prefix)) {
            self.remove_own_credentials(request.headers_mut());
            return Ok(request);
        }
        // A page cannot make a browser send a token that the page does not know. So once a token is needed the check
        // protects nothing, and it would shut out a reverse proxy on this machine.
        if self.on_loopback && !self.needs_token(host) {
            check_site(request.headers())?;
        }
        if request.uri().path() == "/metrics"
            && bearer(request.headers()).is_some_and(|given| is_same_secret(given.as_bytes(), &self.metrics_token))
        {
            return Ok(request);
        }
        if requirement == Requirement::AnyToken {
            let identity = Identity::from(self.identify(host, request.headers()).await?);
            request.extensions_mut().insert(identity);
        } else if requirement != Requirement::Nothing {
            let scoped = scope(host, self.identify(host, request.headers()).await?, requirement, request.headers())?;
            request.extensions_mut().insert(scoped);
        }
        Ok(request)
    }

    fn needs_token(&self, host: &Host) -> bool {
        self.token.is_some() || host.has_tokens()
    }

    /// The headers of a hook or a webhook go to a guest, which must not see this host's own credentials.
    fn remove_own_credentials(&self, headers: &mut HeaderMap) {
        headers.remove(LOCAL_KEY_HEADER);
        let values = headers.get_all(header::AUTHORIZATION).iter();
        let mut words = values.flat_map(|value| value.as_bytes().split(u8::is_ascii_whitespace));
        if words.any(|word| self.is_own_token(word)) {
            headers.remove(header::AUTHORIZATION);
        }
    }

    fn is_own_token(&self, given: &[u8]) -> bool {
        given.starts_with(TOKEN_PREFIX.as_bytes())
            || [&self.token, &self.metrics_token].into_iter().any(|token| is_same_secret(given, token))
    }

    async fn identify(&self, host: &Host, headers: &HeaderMap) -> Result<Caller, Error> {
        let caller = match (headers.get(LOCAL_KEY_HEADER), bearer(headers)) {
            (Some(key), _) => is_same_secret(key.as_bytes(), &self.local_key).then_some(Caller::Unrestricted(None)),
            _ if self.is_private => Some(Caller::Unrestricted(None)),
            (_, Some(given)) if is_same_secret(given.as_bytes(), &self.token) => {
                Some(Caller::Unrestricted(Some(HOST_TOKEN)))
            }
            (_, Some(given)) if given.starts_with(TOKEN_PREFIX) => host.recognise(given).await?.map(Caller::Restricted),
            _ => (!self.needs_token(host)).then_some(Caller::Unrestricted(None)),
        };
        let message =
            "the token is missing, wrong or revoked; send `Authorization: Bearer TOKEN`, or set STEPWELL_TOKEN";
        caller.ok_or_else(|| Error::new(Code::Unauthorized, message))
    }
}

/// Compares in constant time.
fn is_same_secret(given: &[u8], wanted: &Option<String>) -> bool {
    wanted.as_ref().is_some_and(|wanted| given.ct_eq(wanted.as_bytes()).into())
}

/// Returns a handle on the host that acts for the caller in the right namespace, unless the caller lacks the rights.
fn scope(host: &Host, caller: Caller, requirement: Requirement, headers: &HeaderMap) -> Result<Host, Error> {
    let named = named_namespace(headers)?;
    let Token { namespace, name, role, .. } = match caller {
        Caller::Restricted(token) => token,
        Caller::Unrestricted(name) => {
            let scoped = named.map_or_else(|| Ok(host.clone()), |named| host.namespace(named))?;
            return Ok(scoped.acting_for(name.map(String::from)));
        }
    };
    let refusal = match requirement {
        _ if named.is_some_and(|named| named != namespace) => {
            format!("the token {name:?} is for the namespace {namespace:?} alone; use one that was made for this one")
        }
        Requirement::Host => "this route spans all namespaces; use the token that the host was started with".into(),
        Requirement::RoleOrWork(_) if role == Role::Work => {
            return Ok(host.namespace(&namespace)?.acting_for(Some(name)).for_worker());
        }
        Requirement::RoleOrDeploy(_) if role == Role::Deploy => {
            return Ok(host.namespace(&namespace)?.acting_for(Some(name)).for_deployer());
        }
        Requirement::RoleOrDeploy(needed) if !role.includes(needed) => {
            format!(
                "the token {name:?} has the role `{}`; use one with `{}` or `deploy`",
                role.as_str(),
                needed.as_str()
            )
        }
        Requirement::Role(needed) | Requirement::RoleOrWork(needed) if !role.includes(needed) => {
            format!("the token {name:?} has the role `{}`; use one with `{}`", role.as_str(), needed.as_str())
        }
        _ => return Ok(host.namespace(&namespace)?.acting_for(Some(name))),
    };
    Err(Error::new(Code::Forbidden, refusal))
}

pub(super) fn named_namespace(headers: &HeaderMap) -> Result<Option<&str>, Error> {
    let named = headers.get(NAMESPACE_HEADER).map(|name| str::from_utf8(name.as_bytes())).transpose();
    named.map_err(|_| Error::new(Code::InvalidRequest, "the namespace must be UTF-8"))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Refuses a request that a browser sends on behalf of another site.
fn check_site(headers: &HeaderMap) -> Result<(), Error> {
    let host = headers.get(header::HOST).map(|host| host.as_bytes());
    if host.is_some_and(|host| !Authority::try_from(host).is_ok_and(|host| is_loopback(host.host()))) {
        return Err(Error::new(
            Code::Forbidden,
            "a host without a token answers only to `localhost` or a loopback address; behind a proxy, start it with \
             STEPWELL_TOKEN, or use `stepwell token create`",
        ));
    }
    match headers
        .get(header::ORIGIN)
        .map(|origin| origin.as_bytes().strip_prefix(b"http://").or(origin.as_bytes().strip_prefix(b"https://")))
    {
        Some(origin) if origin.is_none() || origin != host => {
            let message = "a page from another origin may not use a host without a token; call it from a server, or, \
                           behind a proxy, start it with STEPWELL_TOKEN";
            Err(Error::new(Code::Forbidden, message))
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
