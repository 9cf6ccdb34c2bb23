//! Accepts connections, with or without TLS, and limits their number and how long they may stall.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::body::drain;
use crate::model::error::{Code, Error};
use crate::model::limits::KIB;

/// The size of a connection's buffer, which is also the limit on a request's headers.
const BUFFER_BYTES: usize = 64 * KIB;
/// How many connections over the limit can be answered with 503 at once. Further ones wait in the kernel's queue.
const REFUSALS: usize = 256;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<TlsAcceptor>,
    pub max_connections: usize,
    pub client_timeout: Duration,
}

pub fn tls_from(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = crate::pem::certificates("tls_cert", certificate)?;
    let key = crate::pem::private_key("tls_key", key)?;
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.context("`tls_key` must be the key of the first certificate in `tls_cert`")?).into())
}

impl Listener {
    /// Serves until `closing` is cancelled, and returns once the replies in progress have been sent.
    pub async fn serve(self, router: Router, closing: CancellationToken) {
        let Self { socket, tls, max_connections, client_timeout } = self;
        let [open, served] = [max_connections + REFUSALS, max_connections].map(|most| Arc::new(Semaphore::new(most)));
        let refusal = refuse_all(max_connections);
        let tasks = TaskTracker::new();
        let accept = || async { (open.clone().acquire_owned().await, socket.accept().await) };
        while let Some((open_permit, accepted)) = closing.run_until_cancelled(accept()).await {
            let Ok((stream, _)) = accepted.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let served_permit = served.clone().try_acquire_owned();
            let (router, timeout) =
                if served_permit.is_ok() { (router.clone(), client_timeout) } else { (refusal.clone(), REFUSAL_TIME) };
            let mut stream = TimeoutStream::new(stream);
            let tls = tls.clone();
            let closing = closing.clone();
            stream.set_write_timeout(Some(timeout));
            tasks.spawn(async move {
                let stream = Box::pin(stream);
                let _permits = (open_permit, served_permit);
                let Some(tls) = tls else { return serve_connection(stream, router, timeout, closing).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(timeout, tls.accept(stream)).await {
                    serve_connection(stream, router, timeout, closing).await;
                }
            });
        }
        drop(socket);
        tasks.close();
        tasks.wait().await;
    }
}

/// Serves one connection. hyper's timeout for headers also covers the idle time between two requests.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    timeout: Duration,
    closing: CancellationToken,
) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(BUFFER_BYTES);
    let timed_out = CancellationToken::new();
    let on_reply = timed_out.clone();
    let service = ServiceExt::<Request<Incoming>>::map_response(router, move |mut reply: Response| {
        if reply.status() == StatusCode::REQUEST_TIMEOUT {
            reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            on_reply.cancel();
        }
        reply
    });
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    let serve = async {
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    };
    // hyper would wait for the rest of a body that is too slow. The client gets only the time to read why it is cut off.
    let cut_off = async {
        timed_out.cancelled().await;
        tokio::time::sleep(REFUSAL_TIME).await;
    };
    tokio::select! {
        () = serve => {}
        () = cut_off => {}
    }
}

/// The router for connections over the limit, which answers every request with 503.
fn refuse_all(limit: usize) -> Router {
    Router::new().fallback(async move |request: Request| {
        // Closing the socket with unread bytes would reset the connection, and the client would lose the reply.
        let _ = tokio::time::timeout(REFUSAL_TIME, drain(request.into_body())).await;
        let message = format!("the host has {limit} connections; try again shortly, or raise `max_connections`");
        ([(header::CONNECTION, "close")], Error::new(Code::Overloaded, message))
    })
}
