//! Reaches a server, with or without TLS as `sslmode` says, and announces a fall to plain text.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::seq::SliceRandom;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{Client, Config, Connection, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Mode;
use crate::store::postgres::values::cause_of;

type Connected = (Client, Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>);

/// How to connect.
#[derive(Clone)]
pub struct Address {
    /// One configuration for each server.
    servers: Vec<Config>,
    mode: Mode,
    tls: MakeRustlsConnect,
    /// The user's `application_name`.
    label: Option<String>,
    /// Whether the last connection fell to plain text, so that the log says so once and not for each connection.
    has_fallen: Arc<AtomicBool>,
}

impl Address {
    pub(super) fn new(servers: Vec<Config>, mode: Mode, tls: rustls::ClientConfig, label: Option<&str>) -> Self {
        let tls = MakeRustlsConnect::new(tls);
        Self { servers, mode, tls, label: label.map(String::from), has_fallen: Arc::default() }
    }

    /// How long it may take to find that no server accepts a connection.
    pub fn connect_timeout(&self) -> Duration {
        self.servers.iter().filter_map(Config::get_connect_timeout).sum()
    }

    /// Connects to the first server that accepts. The connection's `application_name` starts with `name`.
    pub async fn connect(&self, name: &str) -> Result<Connected, Error> {
        let mut servers = self.servers.clone();
        if servers[0].get_load_balance_hosts() == LoadBalanceHosts::Random {
            servers.shuffle(&mut rand::rng());
        }
        let name = self.label.as_ref().map_or_else(|| name.to_owned(), |label| format!("{name} - {label}"));
        let mut refusal: Option<Error> = None;
        for mut server in servers {
            match self.connect_to(server.application_name(&name)).await {
                Ok(connected) => return Ok(connected),
                // What a server has said tells more than that another is out of reach.
                Err(error) => refusal = refusal.filter(|earlier| earlier.as_db_error().is_some()).or(Some(error)),
            }
        }
        Err(refusal.expect("there is at least one server"))
    }

    async fn connect_to(&self, server: &Config) -> Result<Connected, Error> {
        let began_tls = Arc::new(AtomicBool::new(false));
        let attempt = async |mode| {
            let tls = Watched { inner: self.tls.clone(), began: began_tls.clone() };
            server.clone().ssl_mode(mode).connect(tls).await
        };
        match if is_socket(server) { Mode::Disable } else { self.mode } {
            Mode::Disable => attempt(SslMode::Disable).await,
            Mode::Allow => match attempt(SslMode::Disable).await {
                Err(error) if is_refused_by_rule(&error) => match attempt(SslMode::Require).await {
                    Err(_) if !began_tls.load(Relaxed) => Err(error),
                    second => second,
                },
                first => first,
            },
            Mode::Prefer => match attempt(SslMode::Prefer).await {
                Ok(connected) if began_tls.load(Relaxed) => {
                    self.has_fallen.store(false, Relaxed);
                    Ok(connected)
                }
                Ok(connected) => {
                    self.announce_fall(!is_on_this_machine(server), "the server does not offer TLS");
                    Ok(connected)
                }
                // Any other failure, as of a server that is just starting, is no reason to do without TLS.
                Err(error) if began_tls.load(Relaxed) && (error.code().is_none() || is_refused_by_rule(&error)) => {
                    let Ok(connected) = attempt(SslMode::Disable).await else { return Err(error) };
                    self.announce_fall(true, &format!("the attempt with TLS failed ({})", cause_of(&error)));
                    Ok(connected)
                }
                Err(error) => Err(error),
            },
            Mode::Require | Mode::VerifyAuthority | Mode::VerifyFull => attempt(SslMode::Require).await,
        }
    }

    fn announce_fall(&self, is_worrying: bool, cause: &str) {
        if self.has_fallen.swap(true, Relaxed) {
            return;
        }
        let message = format!(
            "the connection to the database is in plain text, because {cause}; set `sslmode=require` to refuse that, \
             or `sslmode=disable` to accept it"
        );
        if is_worrying {
            tracing::warn!("{message}");
        } else {
            tracing::info!("{message}");
        }
    }
}

/// Whether `pg_hba.conf` refused the connection. It may have another rule for the other kind of transport.
fn is_refused_by_rule(error: &Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

pub fn is_socket(server: &Config) -> bool {
    matches!(server.get_hosts(), [Host::Unix(_)]) && server.get_hostaddrs().is_empty()
}

fn is_on_this_machine(server: &Config) -> bool {
    let [Host::Tcp(name)] = server.get_hosts() else { return false };
    let is_named_so = name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    is_named_so && server.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// A TLS connector that records whether a handshake began, which the driver does not tell.
struct Watched<T> {
    inner: T,
    began: Arc<AtomicBool>,
}

impl<T: MakeTlsConnect<Socket>> MakeTlsConnect<Socket> for Watched<T> {
    type Stream = T::Stream;
    type TlsConnect = Watched<T::TlsConnect>;
    type Error = T::Error;

    /// The driver calls this for each of a name's addresses that it reaches.
    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, Self::Error> {
        self.began.store(false, Relaxed);
        Ok(Watched { inner: self.inner.make_tls_connect(host)?, began: self.began.clone() })
    }
}

impl<T: TlsConnect<Socket>> TlsConnect<Socket> for Watched<T> {
    type Stream = T::Stream;
    type Error = T::Error;
    type Future = T::Future;

    fn connect(self, socket: Socket) -> Self::Future {
        self.began.store(true, Relaxed);
        self.inner.connect(socket)
    }
}
