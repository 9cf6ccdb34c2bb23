//! Serves a host's API, and leaves its address in the data folder for other commands to find.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::{self, Auth, Listener};
use crate::engine::{Host, OpenError, Options};
use crate::store::sqlite::FolderError;

/// How long replies in progress may take to finish, once the host has stopped.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// The content of `host.json`: how to reach the host that holds a data folder. Only the file's owner can read it.
#[derive(Serialize, Deserialize)]
pub struct HostAddress {
    pub url: String,
    pub key: String,
    /// Where the outside reaches the host. A host of release 1 does not write it.
    pub public_url: Option<String>,
}

impl HostAddress {
    pub const FILE: &str = "host.json";

    fn path(data: &Path) -> PathBuf {
        data.join(Self::FILE)
    }

    pub fn read(data: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(data)).ok()?).ok()
    }

    fn write(&self, data: &Path) -> anyhow::Result<()> {
        let file = tempfile::NamedTempFile::new_in(data)?;
        serde_json::to_writer(&file, self)?;
        Ok(file.persist(Self::path(data)).map(drop)?)
    }
}

/// The process that holds a data folder's lock.
pub enum FolderHolder {
    ThisProcess(Host),
    Other(HostAddress),
}

/// Opens a host on the data folder, or finds the host that holds it. A holder that has left no address is a short
/// command or a host that is still starting, so this function waits for it.
pub async fn take_folder(options: &Options) -> Result<FolderHolder, OpenError> {
    let began = std::time::Instant::now();
    loop {
        match Host::open(options.clone()).await {
            Ok(host) => {
                // A killed host leaves its address behind.
                if options.database.is_none() {
                    let _ = std::fs::remove_file(HostAddress::path(&options.data));
                }
                return Ok(FolderHolder::ThisProcess(host));
            }
            Err(OpenError::Folder(FolderError::Locked(_))) if let Some(address) = HostAddress::read(&options.data) => {
                return Ok(FolderHolder::Other(address));
            }
            Err(OpenError::Folder(FolderError::Locked(_))) if began.elapsed() < Duration::from_secs(20) => {}
            Err(error) => return Err(error),
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub struct Server {
    /// The data folder in which this server has left its address, if any.
    data: Option<PathBuf>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    pub async fn start(
        host: &Host,
        data: Option<&Path>,
        public_url: &str,
        listener: Listener,
        token: Option<String>,
        metrics_token: Option<String>,
    ) -> anyhow::Result<Self> {
        let server = Self { data: data.map(Into::into), closing: CancellationToken::new(), tasks: TaskTracker::new() };
        let key = new_key();
        let mut local = listener.socket.local_addr()?;
        let on_loopback = local.ip().is_loopback();
        let client_timeout = listener.client_timeout;
        let auth =
            Auth { on_loopback, token, metrics_token, local_key: Some(key.clone()), client_timeout, ..Auth::default() };
        // Commands on this machine get a second listener without TLS, since the certificate would not name the address
        // that they connect to.
        if listener.tls.is_some() {
            let listener = private_listener().await?;
            local = listener.socket.local_addr()?;
            server.serve(listener, host, Auth { token: Some(new_key()), ..auth.clone() });
        }
        let address = HostAddress { url: local_url(local, false), key, public_url: Some(public_url.into()) };
        if let Some(data) = data {
            address.write(data).with_context(|| format!("cannot write to the data folder {}", data.display()))?;
        }
        server.serve(listener, host, auth);
        Ok(server)
    }

    fn serve(&self, listener: Listener, host: &Host, auth: Auth) {
        self.tasks.spawn(listener.serve(api::router(host.clone(), auth), self.closing.clone()));
    }

    pub async fn close(self) {
        if let Some(data) = self.data {
            let _ = std::fs::remove_file(HostAddress::path(&data));
        }
        self.closing.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.tasks.wait()).await;
    }
}

/// Listens on a free loopback port, for other commands on this machine.
pub async fn private_listener() -> std::io::Result<Listener> {
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    let client_timeout = Auth::default().client_timeout;
    Ok(Listener { socket, tls: None, max_connections: 256, client_timeout })
}

/// Returns the URL at which this machine reaches a listener.
pub fn local_url(mut address: SocketAddr, has_tls: bool) -> String {
    match address {
        SocketAddr::V4(_) if address.ip().is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) if address.ip().is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("{}://{address}", if has_tls { "https" } else { "http" })
}

pub fn new_key() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Catches Ctrl-C and SIGTERM, from the moment that the value is created.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    /// Stops the host and lets open attempts finish. A second interrupt exits the process at once.
    pub async fn stop(&mut self, host: &Host) {
        let explain = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            super::terminal::note(
                "Waiting for open attempts to finish and reach the disk. Interrupt again to stop now; they are then retried.",
            );
            std::future::pending().await
        };
        tokio::select! {
            () = host.stop() => {}
            () = explain => {}
            () = self.next() => std::process::exit(130),
        }
    }
}
