//! `stepwell serve`, which executes runs and serves the API until it is interrupted.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::signal::unix::{SignalKind, signal};

use super::server::{FolderHolder, Interrupts, Server, local_url, take_folder};
use super::settings::{DEFAULT_LISTEN, Hosting, Serving, Settings};
use super::terminal;
use crate::api::{Auth, Listener, tls_from};
use crate::engine::Options;
use crate::store::sqlite::{self, FolderError};

/// The signal for exceeding the limit on file size. It has this number on both Linux and macOS.
const SIGXFSZ: i32 = 25;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    pub hosting: Hosting,
    #[arg(skip)]
    pub engine_cache: Option<PathBuf>,
}

impl Serve {
    /// Serves until an interrupt arrives. `meanwhile` runs alongside, from the moment that the host is ready.
    pub async fn execute(self, settings: &Settings, meanwhile: impl Future<Output = Infallible>) -> anyhow::Result<()> {
        let mut interrupts = Interrupts::catch()?;
        // Catch the signal, so that a write past the limit on file size fails as on a full disk, instead of killing the
        // process.
        let _file_limit = signal(SignalKind::from_raw(SIGXFSZ))?;
        settings.check_data_folder()?;
        let serving = settings.serving(self.serving);
        serving.metrics_token.as_deref().map_or(Ok(()), Auth::check_token).map_err(anyhow::Error::msg)?;
        let listener = listener(&serving).await?;
        let address = listener.socket.local_addr()?;
        let has_tls = listener.tls.is_some();
        let url = format!("{}://{address}", if has_tls { "https" } else { "http" });
        let common = settings.host_options(Some((&self.hosting, local_url(address, has_tls))));
        let options = Options {
            relays: settings.relays()?,
            engine_cache: self.engine_cache,
            retention: serving.retention.map(|period| period.0),
            webhook_timeout: serving.webhook_timeout.map_or(common.webhook_timeout, |timeout| timeout.0),
            ..common
        };
        if settings.token.is_none() && !address.ip().is_loopback() {
            check_for_tokens(settings, address).await?;
        }
        let host = match take_folder(&options).await? {
            FolderHolder::ThisProcess(host) => host,
            FolderHolder::Other(other) => {
                bail!("{} (it is at {})", FolderError::Locked(settings.data.clone()), other.url)
            }
        };
        // With a database, several hosts can share a folder. Only the first to lock it leaves its address there for
        // commands.
        let lock = settings.database.as_ref().map(|_| sqlite::lock(&settings.data).ok());
        let folder = lock.as_ref().is_none_or(Option::is_some).then_some(&*settings.data);
        let server =
            Server::start(&host, folder, &options.public_url, listener, settings.token.clone(), serving.metrics_token)
                .await?;
        match &settings.database {
            Some(database) => tracing::info!("the console and the API are at {url}, with the data in {database}"),
            None => {
                tracing::info!("the console and the API are at {url}, with the data in {}", settings.data.display())
            }
        }
        if settings.database.is_some() && sqlite::was_ever_used(&settings.data) {
            tracing::info!(
                "the runs in {} are not used; `stepwell migrate` copies them to a new database",
                settings.data.display()
            );
        }
        if settings.json {
            terminal::print_json(&serde_json::json!({ "url": url }));
        }
        tokio::select! {
            () = interrupts.next() => {}
            _ = meanwhile => {}
        }
        tracing::info!("stopping");
        interrupts.stop(&host).await;
        server.close().await;
        host.close().await;
        Ok(())
    }
}

/// Fails unless the store has a token. The check opens a host that executes nothing, so that a refusal to serve
/// interrupts no attempt.
async fn check_for_tokens(settings: &Settings, address: SocketAddr) -> anyhow::Result<()> {
    let FolderHolder::ThisProcess(host) = take_folder(&settings.host_options(None)).await? else {
        bail!(FolderError::Locked(settings.data.clone()));
    };
    let has_tokens = host.has_tokens();
    host.close().await;
    ensure!(
        has_tokens,
        "{address} can be reached from other machines, so it needs a token; set STEPWELL_TOKEN or --token, use \
         `stepwell token create`, or listen on 127.0.0.1"
    );
    Ok(())
}

async fn listener(serving: &Serving) -> anyhow::Result<Listener> {
    let tls = match (&serving.tls_cert, &serving.tls_key) {
        (Some(certificate), Some(key)) => Some(tls_from(certificate, key)?),
        (None, None) => None,
        _ => bail!("TLS needs both --tls-cert and --tls-key"),
    };
    let client_timeout = serving.client_timeout.map_or(Auth::default().client_timeout, |timeout| timeout.0);
    ensure!(!client_timeout.is_zero(), "with a `client_timeout` of zero no client could be served; give it more");
    // Connections get at most half of the file descriptors. The rest are for the store and for handlers' requests.
    let wanted = u64::from(serving.max_connections.map_or(10_000, u32::from));
    let max_connections = wanted.min(rlimit::increase_nofile_limit(u64::MAX)? / 2) as usize;
    if (max_connections as u64) < wanted {
        tracing::warn!(
            "the limit on open files leaves room for {max_connections} connections; raise it with `ulimit -n`"
        );
    }
    let socket = bind(serving.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;
    Ok(Listener { socket, tls, max_connections, client_timeout })
}

async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let found = lookup_host(address).await.ok().and_then(|mut found| found.next());
    let address = found
        .with_context(|| format!("cannot listen on {address:?}; give an address and a port, such as 127.0.0.1:7230"))?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    match socket.bind(address).and_then(|()| socket.listen(4096)) {
        Ok(listener) => Ok(listener),
        Err(error) => bail!("cannot listen on {address}: {error}; free that port, or choose another with --listen"),
    }
}
