//! Servers that close the connections that the host keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

/// Starts a server that answers the first request of each connection with `head`, and closes the connection when it has
/// read a second. Returns its origin, and the count of the requests that it has read.
async fn closing_server(head: &'static str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    tokio::spawn(async move {
        loop {
            let (mut socket, counter) = (BufReader::new(listener.accept().await.unwrap().0), counter.clone());
            tokio::spawn(async move {
                for reply in [format!("HTTP/1.1 200 OK\r\n{head}\r\ncontent-length: 2\r\n\r\nok"), String::new()] {
                    while socket.read_line(&mut String::new()).await.unwrap_or(0) > 2 {}
                    if socket.buffer().is_empty() && socket.fill_buf().await.is_ok_and(|rest| rest.is_empty()) {
                        return;
                    }
                    counter.fetch_add(1, SeqCst);
                    socket.write_all(reply.as_bytes()).await.unwrap();
                }
            });
        }
    });
    (origin, requests)
}

#[apply(on_each_store)]
async fn a_connection_is_not_reused_past_the_server_s_timeout_and_no_request_is_sent_twice() {
    let host = Inside::rust().await;
    for (head, expected) in [("keep-alive: timeout=0", Value::Null), ("keep-alive: timeout=60", json!("http-failed"))] {
        let (origin, requests) = closing_server(head).await;
        host.deploy_probe(json!({"allow_http": [origin]})).await;
        let step = json!({"op": "step", "url": origin, "value": 1, "attempts": 1});
        assert_eq!(
            (errors(&host.probe(json!([step, step])).await), requests.load(SeqCst)),
            (json!([null, expected]), 2)
        );
    }
}
