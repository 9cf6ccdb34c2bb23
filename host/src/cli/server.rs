//! Serves a host's API, and leaves its address in the data folder for other commands to find.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::api::{self, Door};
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

    fn read(data: &Path) -> Option<Self> {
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
                let _ = std::fs::remove_file(Address::path(&options.data));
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
    data: PathBuf,
    closing: CancellationToken,
    task: JoinHandle<std::io::Result<()>>,
}

impl Server {
    pub fn start(host: &Host, data: &Path, listener: TcpListener, token: Option<String>) -> anyhow::Result<Self> {
        let local = listener.local_addr()?;
        let key = new_key();
        let door = Door { on_loopback: local.ip().is_loopback(), token, local_key: Some(key.clone()) };
        let address = Address { url: local_url(local), key };
        address.write(data).with_context(|| format!("cannot write to the data folder {}", data.display()))?;
        let closing = CancellationToken::new();
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let serving = axum::serve(listener, api::router(host.clone(), door))
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        Ok(Self { data: data.into(), closing, task: tokio::spawn(serving.into_future()) })
    }

    pub async fn close(self) {
        let _ = std::fs::remove_file(Address::path(&self.data));
        self.closing.cancel();
        let _ = tokio::time::timeout(LAST_REPLIES, self.task).await;
    }
}

/// How this machine reaches a listener.
pub fn local_url(mut address: SocketAddr) -> String {
    match address {
        SocketAddr::V4(_) if address.ip().is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) if address.ip().is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("http://{address}")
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
                "Waiting for open attempts to finish. Interrupt again to stop now; they are then retried.",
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
