//! A proxy between a host and PostgreSQL, which can drop the server's notifications and cut connections.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Default)]
pub struct Faults {
    pub drops_notifications: bool,
    pub dropped: usize,
    /// The proxy cuts the writer's connection in place of the next reply whose command tag has this prefix, such as
    /// `COMMIT`.
    pub cuts_at: Option<&'static str>,
}

pub struct Proxy {
    pub url: String,
    pub faults: Arc<Mutex<Faults>>,
}

impl Proxy {
    pub async fn before(url: &str) -> Self {
        let (listener, mut url) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), url::Url::parse(url).unwrap());
        let (port, faults) = (url.port().unwrap(), Arc::<Mutex<Faults>>::default());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let proxy = Self { url: format!("{url}?sslmode=disable"), faults: faults.clone() };
        tokio::spawn(async move {
            loop {
                tokio::spawn(pass_on(listener.accept().await.unwrap().0, port, faults.clone()));
            }
        });
        proxy
    }
}

/// Only the host's side is cut, so the server goes on with what it was sent, as it does when a network fails.
async fn pass_on(mut host: TcpStream, port: u16, faults: Arc<Mutex<Faults>>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    host.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_host, mut to_host), (from_server, mut to_server)) = (host.split(), server.split());
    let mut from_server = BufReader::new(from_server);
    let replies = async {
        let mut is_writer = false;
        loop {
            let (kind, length) = (from_server.read_u8().await?, from_server.read_u32().await?);
            let mut body = vec![0; length as usize - 4];
            from_server.read_exact(&mut body).await?;
            let is_lost = {
                let mut faults = faults.lock();
                is_writer |= kind == b'T' && body.windows(16).any(|name| name == b"pg_advisory_lock");
                if is_writer && kind == b'C' && faults.cuts_at.take_if(|tag| body.starts_with(tag.as_bytes())).is_some()
                {
                    return Ok::<_, std::io::Error>(());
                }
                let is_lost = kind == b'A' && faults.drops_notifications;
                faults.dropped += usize::from(is_lost);
                is_lost
            };
            if !is_lost {
                to_host.write_all(&[&[kind][..], &length.to_be_bytes(), &body].concat()).await?;
            }
        }
    };
    tokio::select! {
        copied = tokio::io::copy(&mut from_host, &mut to_server) => return copied.map(drop),
        cut = replies => cut?,
    }
    drop(host);
    tokio::io::copy(&mut server, &mut tokio::io::sink()).await.map(drop)
}
