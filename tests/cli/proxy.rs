//! The command line's own calls, where the environment names a proxy.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn calls_to_a_url_take_the_inherited_proxy_unless_they_are_exempt_or_stay_on_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(socket).lines();
            sender.send(lines.next_line().await.unwrap().unwrap()).unwrap();
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            lines.get_mut().write_all(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        }
    });
    let folder = Folder::new();
    let host = folder.serve(&["--token", "sesame"]).await;
    let list = async |url: &str, variables: &[(&str, &str)]| {
        let mut command = folder.command(&["runs", "--url", url, "--token", "sesame"]);
        Ran::of(command.env_clear().envs(variables.iter().copied()).spawn().unwrap()).await
    };
    // This address reaches the same host, but is not loopback.
    let outside = host.url.replace("127.0.0.1", "0.0.0.0");
    let authority = outside.trim_start_matches("http://");

    list(&format!("https://{authority}"), &[("HTTPS_PROXY", &proxy)]).await.fails_with(&["the proxy answered 502"]);
    assert_eq!(seen.try_recv().unwrap(), format!("CONNECT {authority} HTTP/1.1"));
    for variable in ["http_proxy", "STEPWELL_PROXY"] {
        list(&outside, &[(variable, &proxy)]).await.fails_with(&["502"]);
        assert_mentions(seen.try_recv().unwrap(), &[&format!("GET {outside}/v1/runs?")]);
    }
    list(&outside, &[("http_proxy", "socks5://127.0.0.1")]).await.fails_with(&["`http_proxy` must be"]);

    list(&outside, &[("HTTPS_PROXY", &proxy)]).await.ok();
    list(&outside, &[("http_proxy", &proxy), ("NO_PROXY", "shop.test,0.0.0.0")]).await.ok();
    for url in [host.url.clone(), host.url.replace("127.0.0.1", "localhost")] {
        list(&url, &[("http_proxy", &proxy)]).await.ok();
    }
    assert!(seen.is_empty());
}
