//! Outbound traffic through a proxy.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::site::Site;
use crate::support::*;

/// `me` and `p@ss`.
const CREDENTIALS: &str = "Basic bWU6cEBzcw==";

/// A proxy that asks for credentials, and takes every connection to one mock, whatever it was asked for.
struct ForwardProxy {
    address: String,
    /// The first line of each connection.
    lines: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    async fn to(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), lines: Arc::default() };
        let (lines, port) = (proxy.lines.clone(), mock.port);
        tokio::spawn(async move {
            loop {
                tokio::spawn(Self::serve(listener.accept().await.unwrap().0, port, lines.clone()));
            }
        });
        proxy
    }

    async fn serve(client: TcpStream, port: u16, lines: Arc<Mutex<Vec<String>>>) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        let mut head = String::new();
        while client.read_line(&mut head).await? > 2 {}
        lines.lock().push(head.lines().next().unwrap_or_default().into());
        if !head.contains(CREDENTIALS) {
            return client.write_all(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n").await;
        }
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            server.write_all(head.as_bytes()).await?;
        }
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    fn url(&self) -> String {
        format!("http://me:p%40ss@{}", self.address)
    }

    fn take_lines(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock())
    }
}

/// Runs one step that posts 7 to `origin`.
async fn call(folder: &Folder, origin: &str, allowed: &str, variables: &[(&str, &str)]) -> Ran {
    let input = json!([{"op": "step", "url": format!("{origin}/echo"), "value": 7, "attempts": 1}]).to_string();
    let mut command = folder.command(&["run", "probe.wasm", "--allow-http", allowed, "--input", &input]);
    Ran::of(command.envs(variables.iter().copied()).spawn().unwrap()).await
}

#[tokio::test]
async fn https_goes_through_a_tunnel_and_the_origin_never_sees_the_proxy_s_password() {
    let (folder, (mock, authority)) = (Folder::new(), Mock::with_tls().await);
    let (proxy, origin) = (ForwardProxy::to(&mock).await, &*mock.origin);
    folder.copy("probe-rust", "probe");
    folder.write("ca.pem", authority);
    folder.write("stepwell.toml", format!("ca_file = 'ca.pem'\nproxy = '{}'", proxy.url()));
    assert_eq!(call(&folder, origin, origin, &[]).await.json(), json!(["7"]));
    assert_eq!(proxy.take_lines(), [format!("CONNECT localhost:{} HTTP/1.1", mock.port)]);
    assert!(!mock.seen()[0].headers.contains_key("proxy-authorization"));

    // The host resolves a wildcard's name itself, and so the proxy is never asked for a private address.
    assert_mentions(call(&folder, origin, "*", &[]).await.ok(), &["a wildcard never reaches"]);
    assert_eq!(call(&folder, origin, origin, &[("STEPWELL_NO_PROXY", "localhost")]).await.json(), json!(["7"]));
    assert!(proxy.take_lines().is_empty());

    let wrong = proxy.url().replace("p%40ss", "hunter2");
    let refused = call(&folder, origin, origin, &[("STEPWELL_PROXY", &wrong)]).await.ok();
    assert_mentions(&refused, &["http-failed", "the proxy answered 407", "password"]);
    assert!(!refused.contains("hunter2"));
}

#[tokio::test]
async fn only_the_setting_makes_a_handler_use_a_proxy() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let (proxy, origin) = (ForwardProxy::to(&mock).await, &*mock.origin);
    folder.copy("probe-rust", "probe");
    let url = proxy.url();
    let inherited = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &*url));
    assert_eq!(call(&folder, origin, origin, &inherited).await.json(), json!(["7"]));
    assert!(proxy.take_lines().is_empty());

    assert_eq!(
        call(&folder, origin, origin, &[("STEPWELL_PROXY", &url), ("NO_PROXY", "*")]).await.json(),
        json!(["7"])
    );
    assert_eq!(proxy.take_lines(), [format!("POST {origin}/echo HTTP/1.1")]);
    assert_mentions(
        call(&folder, origin, origin, &[("STEPWELL_PROXY", &proxy.address)]).await.ok(),
        &["the proxy answered 407"],
    );
    call(&folder, origin, origin, &[("STEPWELL_PROXY", &url.replace("http", "socks5"))])
        .await
        .fails_with(&["`proxy` must be"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_cannot_have_the_proxy_echo_its_password() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let proxy = ForwardProxy::to(&mock).await;
    let host = folder.serve(&["--proxy", &proxy.url()]).await;
    let requests = json!([{"url": mock.origin, "method": "TRACE"}]).to_string();
    host.deploy("quirks", "quirks-rust", with(mock.allowed(), json!({"config": {"requests": requests}}))).await;
    assert_mentions(
        host.output(&host.start_handler("quirks", json!("exchanges")).await).await,
        &["http-denied", "TRACE"],
    );
    assert!(proxy.take_lines().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blob_goes_through_the_proxy_as_a_body_but_the_blobs_address_never_does() {
    const BLOBS: &str = "http://blobs.stepwell.invalid";
    let (folder, mock, site) = (Folder::new(), Mock::new().await, Site::new().await);
    let proxy = ForwardProxy::to(&mock).await;
    let host = folder.serve(&["--proxy", &proxy.url(), "--no-proxy", "127.0.0.1"]).await;
    let (origin, other_port) = (format!("http://localhost:{}", mock.port), format!("{BLOBS}:81"));
    let allowed = [&origin, &site.origin, BLOBS, &other_port];
    host.deploy("probe", "probe-rust", json!({"edition": 2, "allow_http": allowed})).await;
    let send = json!({"op": "send-blob", "blob": "$last", "url": format!("{origin}/echo")});
    let output = host.probe(json!([{"op": "put-blob", "text": "private"}, send])).await;
    assert_eq!(output[1], "private");

    let redirect = site.redirect(302, &format!("{BLOBS}/{}", output[0]["$blob"].as_str().unwrap()));
    let direct = format!("{BLOBS}/{}", output[0]["$blob"].as_str().unwrap());
    let fetches = [redirect, other_port, direct].map(|url| json!({"op": "step", "do": {"op": "fetch", "url": url}}));
    assert_eq!(errors(&host.probe(fetches.into()).await), json!(["http-denied", "http-denied", "http-denied"]));
    assert_eq!(proxy.take_lines(), [format!("POST {origin}/echo HTTP/1.1")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn relays_and_traces_take_the_proxy_and_name_the_host() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let proxy = ForwardProxy::to(&mock).await;
    let (relay, traces) = (mock.url("/relay"), mock.url("/v1/traces"));
    folder.write(
        "stepwell.toml",
        format!("[[relay]]\nname = 'r'\nkind = 'webhook'\nurl = '{relay}'\nsecret_env = 'SECRET'"),
    );
    let variables = [("SECRET", &*"QUJD".repeat(8))];
    let (host, _child) =
        super::serve(&folder, &["--proxy", &proxy.url(), "--otlp-endpoint", &mock.origin], &variables).await;
    host.deploy("probe", "probe-rust", json!({})).await;
    host.probe(json!([publish("news", 1)])).await;
    // Only a request to a proxy has the whole URL as its target.
    for url in [relay, traces] {
        let seen = until("it arrives", async || mock.seen().into_iter().find(|seen| seen.target == url)).await;
        assert_mentions(seen.headers["user-agent"].to_str().unwrap(), &["stepwell/"]);
    }
}
