//! Serves the API for a program that embeds a host.

use std::io;

use tokio::net::TcpListener;

use super::{Auth, Listener, router};
use crate::engine::Host;

const CONNECTIONS: usize = 500;

/// Options for [`Host::serve`]. The type has no `Debug`, so that the token cannot end up in a log.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Serve {
    /// The host's own token, which may do everything.
    pub token: Option<String>,
}

impl Host {
    /// Serves the HTTP API, hooks and the console, to 500 connections at a time, until the host has stopped.
    ///
    /// On any address but loopback, this fails unless there is a token, either in [`Serve`] or in the store.
    pub async fn serve(&self, socket: TcpListener, Serve { token }: Serve) -> io::Result<()> {
        let auth = Auth { on_loopback: socket.local_addr()?.ip().is_loopback(), token, ..Auth::default() };
        let refuse = |message: &str| io::Error::new(io::ErrorKind::InvalidInput, message);
        auth.token.as_deref().map_or(Ok(()), Auth::check_token).map_err(refuse)?;
        if !auth.on_loopback && auth.token.is_none() && !self.has_tokens() {
            return Err(refuse(
                "other machines can reach this address, so it needs a token; give one, or use loopback",
            ));
        }
        let listener =
            Listener { socket, tls: None, max_connections: CONNECTIONS, client_timeout: auth.client_timeout };
        listener.serve(router(self.clone(), auth), self.stopped()).await;
        Ok(())
    }
}
