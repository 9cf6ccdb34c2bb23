//! `stepwell serve`.

use std::convert::Infallible;

use anyhow::{Context, bail, ensure};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use super::server::{Holder, Interrupts, Server, take_folder};
use super::settings::{Hosting, Settings};
use super::terminal;
use crate::engine::Options;
use crate::store::sqlite::FolderError;

#[derive(clap::Args)]
pub struct Serve {
    /// The address to serve on; any but loopback needs --token [default: 127.0.0.1:7230]
    #[arg(long, env = "STEPWELL_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    pub hosting: Hosting,
}

impl Serve {
    /// `meanwhile` runs from when the host is ready until it is interrupted.
    pub async fn execute(self, settings: &Settings, meanwhile: impl Future<Output = Infallible>) -> anyhow::Result<()> {
        let mut interrupts = Interrupts::catch()?;
        let listener = listen(&settings.listen(self.listen), settings.token.is_some()).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let options = Options {
            relays: settings.relays()?,
            ..settings.host_options(Some((&self.hosting, listener.local_addr()?)))
        };
        let host = match take_folder(&options).await? {
            Holder::Us(host) => host,
            Holder::Other(other) => bail!("{} (it is at {})", FolderError::Locked(settings.data.clone()), other.url),
        };
        let server = Server::start(&host, &settings.data, listener, settings.token.clone())?;
        tracing::info!("listening on {url}, with the data in {}", settings.data.display());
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

async fn listen(address: &str, has_token: bool) -> anyhow::Result<TcpListener> {
    let found = lookup_host(address).await.ok().and_then(|mut found| found.next());
    let address = found
        .with_context(|| format!("cannot listen on {address:?}; give an address and a port, such as 127.0.0.1:7230"))?;
    ensure!(
        has_token || address.ip().is_loopback(),
        "{address} can be reached from other machines, so it needs a token; set STEPWELL_TOKEN or --token, or listen on 127.0.0.1"
    );
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    match socket.bind(address).and_then(|()| socket.listen(4096)) {
        Ok(listener) => Ok(listener),
        Err(error) => bail!("cannot listen on {address}: {error}; free that port, or choose another with --listen"),
    }
}
