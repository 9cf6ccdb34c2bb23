//! The outbound HTTP client, whose connection pools all runs share.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use super::guard::is_public;
use super::{denied, failed};
use crate::model::failure::Failure;
use crate::model::limits::{KIB, MIB};
use crate::model::origin::{Allowed, Origin};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The size of a connection's buffer, which is also the limit on a reply's headers.
const BUFFER_BYTES: usize = 64 * KIB;

type ConnectionPool = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>;

pub struct Client {
    extra_roots: RootCertStore,
    /// One pool for origins that a wildcard allows, and one for origins that are allowed by name. With a single pool, a
    /// wildcard could reuse a connection to a private address. The pools are built at the first request, since reading
    /// the system's certificates is slow.
    pools: OnceLock<[ConnectionPool; 2]>,
}

impl Client {
    /// Trusts the system's certificate authorities, and those in `ca_file`.
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut extra_roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            for root in crate::pem::certificates("ca_file", path)? {
                extra_roots.add(root).with_context(|| {
                    format!("`ca_file` has a certificate that is no authority; mend {}", path.display())
                })?;
            }
        }
        Ok(Self { extra_roots, pools: OnceLock::new() })
    }

    pub async fn send(
        &self,
        request: http::Request<Full<Bytes>>,
        origin: &Origin,
        allowed: Allowed,
    ) -> Result<http::Response<Incoming>, Failure> {
        let not_public = || {
            denied(format!(
                "{origin} is at a loopback, private or link-local address, which a wildcard never reaches; to allow it, \
                 deploy with `--allow-http {origin}`"
            ))
        };
        // The connector bypasses the resolver for an IP address in the URL, so such an address is checked here.
        let literal = match origin.host {
            Host::Ipv4(address) => Some(IpAddr::from(address)),
            Host::Ipv6(address) => Some(address.into()),
            Host::Domain(_) => None,
        };
        if allowed == Allowed::ByWildcard && literal.is_some_and(|address| !is_public(address)) {
            return Err(not_public());
        }
        let pools = self.pools.get_or_init(|| self.make_pools());
        pools[allowed as usize].request(request).await.map_err(|error| {
            let error = anyhow::Error::new(error);
            if error.chain().any(|cause| cause.is::<NotPublic>()) {
                return not_public();
            }
            let cause = error.root_cause().to_string();
            let advice =
                if cause.contains("UnknownIssuer") { "; to trust its authority, serve with --ca-file" } else { "" };
            failed(format!("the request to {origin} failed: {cause}{advice}"))
        })
    }

    /// Posts one of the host's own requests, to a URL that the operator chose. A reply's body over 1 MiB counts as
    /// empty.
    pub async fn post(
        &self,
        url: &Url,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<http::Response<Bytes>, String> {
        let origin = Origin::parse(&url.origin().ascii_serialization()).ok_or("the URL has no origin")?;
        let request = request.method("POST").uri(url.as_str()).body(body.into()).map_err(|error| error.to_string())?;
        let call = async {
            let (head, body) =
                self.send(request, &origin, Allowed::ByName).await.map_err(|failure| failure.message)?.into_parts();
            let body = Limited::new(body, MIB).collect().await.map(|body| body.to_bytes());
            Ok(http::Response::from_parts(head, body.unwrap_or_default()))
        };
        tokio::time::timeout(CALL_TIMEOUT, call)
            .await
            .map_err(|_| format!("{origin} did not answer within {CALL_TIMEOUT:?}"))?
    }

    fn make_pools(&self) -> [ConnectionPool; 2] {
        let tls = tls_with_system_roots(self.extra_roots.clone());
        [Allowed::ByWildcard, Allowed::ByName].map(|allowed| {
            let mut tcp = HttpConnector::new_with_resolver(Resolver(allowed));
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
            let connector = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .http1_max_buf_size(BUFFER_BYTES)
                .build(connector.wrap_connector(tcp))
        })
    }
}

fn tls_with_system_roots(mut roots: RootCertStore) -> ClientConfig {
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has the default versions");
    builder.with_root_certificates(roots).with_no_client_auth()
}

#[derive(Debug, thiserror::Error)]
#[error("the name has no public address")]
struct NotPublic;

/// A DNS resolver that drops non-public addresses if only a wildcard allows the origin. The connector dials exactly the
/// addresses that the resolver returns, so a name cannot change its address after the check.
#[derive(Clone)]
struct Resolver(Allowed);

impl tower::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = tower::BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut std::task::Context) -> std::task::Poll<Result<(), Self::Error>> {
        std::task::Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let allowed = self.0;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await;
            let usable: Vec<_> =
                found?.filter(|address| allowed == Allowed::ByName || is_public(address.ip())).collect();
            if usable.is_empty() { Err(NotPublic.into()) } else { Ok(usable.into_iter()) }
        })
    }
}
