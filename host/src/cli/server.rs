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

use crate::api::{self, Door, Listener};
use crate::engine::{Host, OpenError, Options};
use crate::store::sqlite::FolderError;

/// How long replies that are under way may take, once the host has stopped.
const LAST_REPLIES: Duration = Duration::from_secs(2);

/// How to reach the host that holds a data folder. Only its owner can read the file.
#[derive(Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub key: String,
}

impl Address {
    fn path(data: &Path) -> PathBuf {
        data.join("host.json")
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

pub enum Holder {
    Us(Host),
    Other(Address),
}

/// Takes the data folder, or finds the host that has it. A holder with no address is a brief
/// command or a host that is starting, so this waits for it.
pub async fn take_folder(options: &Options) -> Result<Holder, OpenError> {
    let began = std::time::Instant::now();
    loop {
        match Host::open(options.clone()).await {
            Ok(host) => {
                // A killed host leaves its address behind.
                options.database.is_none().then(|| std::fs::remove_file(Address::path(&options.data)));
                return Ok(Holder::Us(host));
            }
            Err(OpenError::Folder(FolderError::Locked(_))) if let Some(address) = Address::read(&options.data) => {
                return Ok(Holder::Other(address));
            }
            Err(OpenError::Folder(FolderError::Locked(_))) if began.elapsed() < Duration::from_secs(20) => {}
            Err(error) => return Err(error),
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub struct Server {
    /// The folder that has its address.
    data: Option<PathBuf>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    pub async fn start(
        host: &Host,
        data: Option<&Path>,
        listener: Listener,
        token: Option<String>,
    ) -> anyhow::Result<Self> {
        let server = Self { data: data.map(Into::into), closing: CancellationToken::new(), tasks: TaskTracker::new() };
        let (key, mut local) = (new_key(), listener.socket.local_addr()?);
        let (on_loopback, client_timeout) = (local.ip().is_loopback(), listener.client_timeout);
        let door = Door { on_loopback, token, local_key: Some(key.clone()), client_timeout, ..Door::default() };
        // The certificate would not name the address by which commands on this machine come.
        if listener.tls.is_some() {
            let listener = private_listener().await?;
            local = listener.socket.local_addr()?;
            server.serve(listener, host, Door { token: Some(new_key()), ..door.clone() });
        }
        let address = Address { url: local_url(local, false), key };
        if let Some(data) = data {
            address.write(data).with_context(|| format!("cannot write to the data folder {}", data.display()))?;
        }
        server.serve(listener, host, door);
        Ok(server)
    }

    fn serve(&self, listener: Listener, host: &Host, door: Door) {
        self.tasks.spawn(listener.serve(api::router(host.clone(), door), self.closing.clone()));
    }

    pub async fn close(self) {
        self.data.map(|data| std::fs::remove_file(Address::path(&data)));
        self.closing.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(LAST_REPLIES, self.tasks.wait()).await;
    }
}

/// For other commands on this machine.
pub async fn private_listener() -> std::io::Result<Listener> {
    let (socket, client_timeout) = (TcpListener::bind("127.0.0.1:0").await?, Door::default().client_timeout);
    Ok(Listener { socket, tls: None, max_connections: 256, client_timeout })
}

/// How this machine reaches a listener.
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

/// Ctrl-C and SIGTERM, caught from the moment that this is made.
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

    /// Lets open attempts finish, unless another interrupt comes first.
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
