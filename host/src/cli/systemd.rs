//! Tells systemd that the host is ready, so that `systemctl start` returns only once the API answers.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Sends the message if systemd has asked for it, and then waits for ever.
pub async fn report_ready() -> Infallible {
    if let Some(socket) = std::env::var_os("NOTIFY_SOCKET") {
        let sent = address(&socket).and_then(|address| UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address));
        if let Err(error) = sent {
            tracing::warn!("cannot tell systemd, at {}, that the host is ready: {error}", socket.display());
        }
    }
    std::future::pending().await
}

fn address(socket: &OsStr) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = socket.as_encoded_bytes().strip_prefix(b"@") {
        use std::os::linux::net::SocketAddrExt;
        return SocketAddr::from_abstract_name(name);
    }
    SocketAddr::from_pathname(socket)
}
