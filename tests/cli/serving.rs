//! What `serve` does for systemd, and for a proxy in front of it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixDatagram};

use super::*;

#[tokio::test]
async fn systemd_hears_that_the_host_is_ready_once_it_answers() {
    let folder = Folder::new();
    let path = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let _host = folder.command(&["serve", "--listen", "127.0.0.1:0"]).env("NOTIFY_SOCKET", &path).spawn().unwrap();
    let mut message = [0; 64];
    let length = until("it reports", async || systemd.try_recv(&mut message).ok()).await;
    assert_eq!(&message[..length], b"READY=1");
    let address: Value = serde_json::from_slice(&std::fs::read(folder.data().join("host.json")).unwrap()).unwrap();
    Api::at(address["url"].as_str().unwrap()).get("/healthz").await.expect(200);
}

#[tokio::test]
async fn a_connection_whose_body_has_stalled_is_closed_after_its_408() {
    let folder = Folder::new();
    let host = folder.serve(&["--client-timeout", "300ms"]).await;
    let mut socket = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(b"POST /v1/runs HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{").await.unwrap();
    let mut reply = String::new();
    // Waiting for the rest of the body would take 30 s.
    tokio::time::timeout(std::time::Duration::from_secs(25), socket.read_to_string(&mut reply)).await.unwrap().unwrap();
    assert_mentions(reply, &["HTTP/1.1 408", "connection: close"]);
}
