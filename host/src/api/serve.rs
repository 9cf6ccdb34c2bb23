//! Serves the API for a program that embeds a host.

use std::io;

use tokio::net::TcpListener;

use super::{Door, Listener, router};
use crate::engine::Host;

const CONNECTIONS: usize = 500;

/// How [`Host::serve`] serves. It has no `Debug`, so that the token cannot end up in a log.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Serve {
    /// The host's own token, which may do everything.
    pub token: Option<String>,
}

impl Host {
    /// Serves the HTTP API, hooks and the console, to 500 connections at a time, until the host has stopped.
    ///
    /// On any address but loopback it fails unless there is a token, here or in the store.
    pub async fn serve(&self, socket: TcpListener, Serve { token }: Serve) -> io::Result<()> {
        let door = Door { on_loopback: socket.local_addr()?.ip().is_loopback(), token, ..Door::default() };
        let refuse = |message: &str| io::Error::new(io::ErrorKind::InvalidInput, message);
        door.token.as_deref().map_or(Ok(()), Door::check_token).map_err(refuse)?;
        if !door.on_loopback && door.token.is_none() && !self.has_tokens() {
            return Err(refuse(
                "other machines can reach this address, so it needs a token; give one, or use loopback",
            ));
        }
        let listener =
            Listener { socket, tls: None, max_connections: CONNECTIONS, client_timeout: door.client_timeout };
        listener.serve(router(self.clone(), door), self.stopped()).await;
        Ok(())
    }
}
