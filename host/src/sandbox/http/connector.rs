//! Opens a connection to an origin: DNS, the address guard, the proxy and TLS.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, StatusCode, Uri, header};
use http_body_util::Empty;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use rustix::net::RecvFlags;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::ServiceExt;
use url::Host;

use super::USER_AGENT;
use super::guard::is_public;
use super::proxy::{Proxy, ProxyServer};
use crate::model::origin::{Allowed, Origin};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The most addresses of one name that the proxy is asked for, one after another.
const TUNNEL_ADDRESSES: usize = 4;

/// A TCP stream, under any layers of TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn tcp(&self) -> &TcpStream;

    /// Whether the server has neither closed this idle connection nor written to it. This asks the kernel, because the
    /// runtime of a busy host learns of a close late.
    fn is_quiet(&self) -> bool {
        rustix::net::recv(self.tcp(), &mut [0; 1], RecvFlags::PEEK).err() == Some(Errno::WOULDBLOCK)
    }
}

impl Stream for TcpStream {
    fn tcp(&self) -> &TcpStream {
        self
    }
}

impl Stream for TlsStream<Box<dyn Stream>> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0.tcp()
    }
}

/// Where a connection leads. Connections are pooled by both fields, or a wildcard could reuse a connection to a private
/// address.
#[derive(Clone, PartialEq)]
pub struct Destination {
    pub origin: Origin,
    pub allowed: Allowed,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the name has no public address")]
    NotPublic,
    /// The host has no file descriptor or socket buffer to spare. That says nothing about the origin.
    #[error("{0}")]
    Shortage(String),
    #[error("{0}")]
    Proxy(String),
    #[error("{0}")]
    Other(String),
}

impl ConnectError {
    fn of(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&cause| cause.source());
        let root = causes.clone().last().unwrap_or(error).to_string();
        if causes.filter_map(|cause| cause.downcast_ref()).any(is_shortage) {
            return Self::Shortage(root);
        }
        Self::Other(root)
    }

    /// A resolver, and a connector that tries several addresses, may each report a shortage as some other error. So
    /// after any error of theirs the host checks that it could open a socket at all.
    fn of_socket(error: &(dyn Error + 'static)) -> Self {
        match std::os::unix::net::UnixDatagram::unbound() {
            Err(shortage) if is_shortage(&shortage) => Self::of(&shortage),
            _ => Self::of(error),
        }
    }

    pub fn refused_by_proxy(status: StatusCode, target: &str) -> Self {
        Self::Proxy(match status {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                format!("the proxy answered {status}; put a user and a password that it accepts in its URL")
            }
            _ => format!("the proxy answered {status} when it was asked for {target}"),
        })
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

pub struct Connector {
    extra_roots: RootCertStore,
    /// Made for the first TLS connection, since reading the system's certificates is slow.
    tls: OnceCell<TlsConnector>,
    proxy: Option<ProxyServer>,
    /// The address guard. Tests replace it, so that they can stay on loopback.
    is_public: fn(IpAddr) -> bool,
}

impl Connector {
    pub fn new(ca_file: Option<&Path>, proxy: Option<&Proxy>) -> anyhow::Result<Self> {
        let mut extra_roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            for root in crate::pem::certificates("ca_file", path)? {
                extra_roots.add(root).with_context(|| {
                    format!("`ca_file` has a certificate that is no authority; mend {}", path.display())
                })?;
            }
        }
        Ok(Self { extra_roots, tls: OnceCell::new(), proxy: proxy.map(Proxy::parse).transpose()?, is_public })
    }

    fn proxy_for(&self, origin: &Origin) -> Option<&ProxyServer> {
        self.proxy.as_ref().filter(|proxy| proxy.carries(origin))
    }

    /// Returns the proxy if it is handed the destination's requests themselves, and not a tunnel. That is usual for
    /// plain HTTP. A wildcard needs a tunnel even then, because only a tunnel can name the address that was checked and
    /// still leave `Host` as it is.
    pub fn forwarder(&self, Destination { origin, allowed }: &Destination) -> Option<&ProxyServer> {
        self.proxy_for(origin).filter(|_| !origin.is_https && *allowed == Allowed::ByName)
    }

    pub async fn connect(&self, destination: &Destination) -> Result<Box<dyn Stream>, ConnectError> {
        if let Some(proxy) = self.forwarder(destination) {
            return self.reach(proxy).await;
        }
        let Destination { origin, allowed } = destination;
        let stream = match (self.proxy_for(origin), allowed) {
            (None, _) => dial(origin, self.resolve(origin, *allowed).await?).await?,
            (Some(proxy), Allowed::ByName) => self.tunnel(proxy, format!("{}:{}", origin.host, origin.port)).await?,
            (Some(proxy), Allowed::ByWildcard) => {
                let mut tunnel = Err(ConnectError::NotPublic);
                for address in self.resolve(origin, *allowed).await?.iter().take(TUNNEL_ADDRESSES) {
                    tunnel = self.tunnel(proxy, address.to_string()).await;
                    if matches!(tunnel, Ok(_) | Err(ConnectError::Shortage(_))) {
                        break;
                    }
                }
                tunnel?
            }
        };
        self.secure(origin, stream).await
    }

    /// Returns the addresses that may be dialled. Only these are, so a name cannot change its address after the check.
    async fn resolve(&self, origin: &Origin, allowed: Allowed) -> Result<Vec<SocketAddr>, ConnectError> {
        let port = origin.port;
        let mut addresses = match origin.host.clone() {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(name) => blocking(move || look_up(&name, port)).await?,
        };
        addresses.retain(|address| allowed == Allowed::ByName || (self.is_public)(address.ip()));
        if addresses.is_empty() { Err(ConnectError::NotPublic) } else { Ok(addresses) }
    }

    async fn reach(&self, ProxyServer { origin, .. }: &ProxyServer) -> Result<Box<dyn Stream>, ConnectError> {
        let reached = async {
            let stream = dial(origin, self.resolve(origin, Allowed::ByName).await?).await?;
            self.secure(origin, stream).await
        };
        reached.await.map_err(|error| match error {
            ConnectError::Shortage(_) => error,
            _ => ConnectError::Proxy(format!("the proxy cannot be reached: {error}")),
        })
    }

    /// Asks the proxy for a connection to `target`, which is a host and a port.
    async fn tunnel(&self, proxy: &ProxyServer, target: String) -> Result<Box<dyn Stream>, ConnectError> {
        let broke = |error: hyper::Error| ConnectError::Proxy(format!("the proxy opened no tunnel: {error}"));
        let mut request =
            Request::connect(&target).header(header::HOST, &target).header(header::USER_AGENT, USER_AGENT);
        if let Some(credentials) = &proxy.credentials {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(|error| ConnectError::of(&error))?;
        let stream = TokioIo::new(self.reach(proxy).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(broke)?;
        let ask = async move {
            match sender.send_request(request).await.map_err(broke)?.status() {
                status if status.is_success() => Ok(()),
                status => Err(ConnectError::refused_by_proxy(status, &target)),
            }
        };
        let (answer, parts) = tokio::join!(ask, connection.without_shutdown());
        answer.and(parts.map_err(broke)).map(|parts| parts.io.into_inner())
    }

    /// Adds TLS if the origin's scheme calls for it.
    async fn secure(&self, origin: &Origin, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, ConnectError> {
        if !origin.is_https {
            return Ok(stream);
        }
        let name = match origin.host.clone() {
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
            Host::Domain(name) => ServerName::try_from(name).map_err(|error| ConnectError::of(&error))?,
        };
        let tls = self.tls.get_or_try_init(|| {
            let roots = self.extra_roots.clone();
            blocking(|| tls_with_system_roots(roots))
        });
        Ok(Box::new(tls.await?.connect(name, stream).await.map_err(|error| ConnectError::of(&error))?))
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ConnectError> + Send + 'static,
) -> Result<T, ConnectError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ConnectError::of(&error))?
}

fn look_up(name: &str, port: u16) -> Result<Vec<SocketAddr>, ConnectError> {
    // A resolver that cannot open a file may say that the name is unknown, and only `errno` then tells why. This call
    // fails harmlessly, and so overwrites what an earlier look-up on this thread left there.
    let _ = std::fs::metadata("");
    match (name, port).to_socket_addrs() {
        Ok(found) => Ok(found.collect()),
        Err(error) => Err(match io::Error::last_os_error() {
            last if is_shortage(&last) => ConnectError::of(&last),
            _ => ConnectError::of_socket(&error),
        }),
    }
}

/// Connects to the first of the addresses that answers. hyper's connector races IPv4 against IPv6.
async fn dial(origin: &Origin, addresses: Vec<SocketAddr>) -> Result<Box<dyn Stream>, ConnectError> {
    let resolver = tower::service_fn(move |_| std::future::ready(io::Result::Ok(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let uri = Uri::try_from(format!("http://{}:{}", origin.host, origin.port));
    let stream = connector.oneshot(uri.map_err(|error| ConnectError::of(&error))?).await;
    Ok(Box::new(stream.map_err(|error| ConnectError::of_socket(&error))?.into_inner()))
}

fn tls_with_system_roots(mut roots: RootCertStore) -> Result<TlsConnector, ConnectError> {
    let found = rustls_native_certs::load_native_certs();
    // The result is kept for good, so it must not lack the files that could not be opened just now.
    let mut errors = found.errors.iter().map(|error| ConnectError::of(error));
    if let Some(shortage) = errors.find(|error| matches!(error, ConnectError::Shortage(_))) {
        return Err(shortage);
    }
    roots.add_parsable_certificates(found.certs);
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has the default versions");
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Connects through a proxy that dials nothing, and returns the first line that the proxy was sent.
    async fn asked_for(origin: &str, allowed: Allowed) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let connector = Connector::new(None, Some(&Proxy::new(address.to_string()))).unwrap();
        let connector = Connector { is_public: |address| address.is_ipv4(), ..connector };
        let origin = Origin::parse(&origin.replace("PORT", &address.port().to_string())).unwrap();
        let proxy = async {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let mut line = String::new();
            socket.read_line(&mut line).await.unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            line.trim_end().replace(&address.port().to_string(), "PORT")
        };
        let destination = Destination { origin, allowed };
        tokio::join!(proxy, connector.connect(&destination)).0
    }

    #[tokio::test]
    async fn the_proxy_is_asked_for_the_address_that_a_wildcard_resolved_to() {
        for origin in ["http://localhost:PORT", "https://localhost:PORT"] {
            assert_eq!(asked_for(origin, Allowed::ByWildcard).await, "CONNECT 127.0.0.1:PORT HTTP/1.1");
        }
        assert_eq!(asked_for("https://localhost:PORT", Allowed::ByName).await, "CONNECT localhost:PORT HTTP/1.1");
    }
}
