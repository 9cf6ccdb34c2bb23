//! The outbound HTTP client, whose sockets all runs share.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::blob_body::{BlobBody, OneTimeBody, RequestBody, with_body};
use super::call_error::CallError;
use super::connector::{ConnectError, Connector, Destination, Stream};
use super::pool::{Pool, Share, Slot, sockets_for};
use super::{CheckedRequest, Proxy, USER_AGENT};
use crate::model::failure::Failure;
use crate::model::limits::{KIB, MIB};
use crate::model::origin::{Allowed, Origin};

const POST_TIMEOUT: Duration = Duration::from_secs(15);
/// The size of a connection's buffer, which is also the limit on a reply's headers.
const BUFFER_BYTES: usize = 64 * KIB;
/// How long a request waits before it tries again to open a socket that the system has refused.
const SHORTAGE_DELAY: Duration = Duration::from_millis(100);
const LOG_PERIOD: Duration = Duration::from_secs(60);

/// Whom a request is made for.
#[async_trait]
pub(super) trait Caller: Send + Sync {
    fn share(&self) -> Share {
        Share::default()
    }

    /// Awaits the end of the host's shortage, which is not the caller's time.
    async fn wait(&self, shortage: BoxFuture<'_, ()>) {
        shortage.await;
    }

    /// Whether a request that has waited may still leave.
    async fn may_leave(&self) -> bool {
        true
    }

    /// Returns a future that ends when a request that got its socket just now has had it for too long.
    fn overdue(&self) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }
}

struct TheHost;

impl Caller for TheHost {}

/// A request's own limits. None of them counts the wait for a socket.
#[derive(Clone, Copy, Default)]
pub(super) struct Timeouts {
    pub connect: Option<Duration>,
    /// From the connection to the head of the reply.
    pub reply: Option<Duration>,
    /// For both of the above together.
    pub total: Option<Duration>,
}

pub struct Client {
    connector: Connector,
    pool: Arc<Pool>,
    waits: AtomicU64,
    logged_at: Mutex<Option<Instant>>,
}

/// How one try at a request ended, unless it failed.
enum Try {
    Answered(Response<Incoming>),
    /// The system refused a socket, for this reason.
    Shortage(String),
}

impl Client {
    /// Trusts the system's certificate authorities, and those in `ca_file`.
    pub fn new(ca_file: Option<&Path>, proxy: Option<&Proxy>) -> anyhow::Result<Self> {
        // The limit is read at each use, since `prlimit` can change it while the host runs.
        let limit = || sockets_for(rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(!0));
        let connector = Connector::new(ca_file, proxy)?;
        Ok(Self { connector, pool: Pool::new(limit), waits: 0.into(), logged_at: Mutex::default() })
    }

    /// How many requests have had to wait for a socket.
    pub fn socket_waits(&self) -> u64 {
        self.waits.load(Relaxed)
    }

    /// Sends a handler's request.
    pub async fn send(&self, checked: CheckedRequest) -> Result<Response<Incoming>, Failure> {
        let CheckedRequest { request, origin, allowed, caller, timeouts } = checked;
        let destination = Destination { origin, allowed };
        let response = self.request(request, &destination, &*caller, timeouts).await;
        response.map_err(|error| error.into_failure(&destination.origin))
    }

    /// Sends one of the program's own requests, to a URL that the operator chose.
    pub async fn call(&self, request: Request<Bytes>) -> Result<Response<Incoming>, CallError> {
        let origin = origin_of(request.uri()).ok_or(ConnectError::Other("the URL has no origin".into()))?;
        self.request(request, &Destination { origin, allowed: Allowed::ByName }, &TheHost, Timeouts::default()).await
    }

    /// Like [`Self::call`], with a body that is read as it is sent.
    pub async fn call_with_stream(
        &self,
        request: Request<BoxStream<'static, std::io::Result<Bytes>>>,
    ) -> Result<Response<Incoming>, CallError> {
        let (mut head, chunks) = request.into_parts();
        head.extensions.insert(OneTimeBody::new(chunks));
        self.call(Request::from_parts(head, Bytes::new())).await
    }

    /// Posts one of the host's own requests, and reads the reply. A body over 1 MiB counts as empty.
    pub async fn post(
        &self,
        url: &Url,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Bytes>, String> {
        let origin = Origin::parse(&url.origin().ascii_serialization()).ok_or("the URL has no origin")?;
        let request = request.method("POST").uri(url.as_str()).body(body.into()).map_err(|error| error.to_string())?;
        let too_slow = || format!("{origin} did not answer within {POST_TIMEOUT:?}");
        let destination = Destination { origin: origin.clone(), allowed: Allowed::ByName };
        let timeouts = Timeouts { total: Some(POST_TIMEOUT), ..Timeouts::default() };
        let (head, body) = match self.request(request, &destination, &TheHost, timeouts).await {
            Ok(response) => response.into_parts(),
            Err(CallError::ReplyTimeout) => return Err(too_slow()),
            Err(error) => return Err(error.into_failure(&origin).message),
        };
        let body =
            tokio::time::timeout(POST_TIMEOUT, Limited::new(body, MIB).collect()).await.map_err(|_| too_slow())?;
        Ok(Response::from_parts(head, body.map(|body| body.to_bytes()).unwrap_or_default()))
    }

    /// Sends a request at most once, as soon as the host has a socket for it.
    async fn request(
        &self,
        mut request: Request<Bytes>,
        destination: &Destination,
        caller: &dyn Caller,
        timeouts: Timeouts,
    ) -> Result<Response<Incoming>, CallError> {
        // Some servers take the method in any case, and some know it as TRACK too.
        let is_echoed = ["TRACE", "TRACK"].iter().any(|echo| request.method().as_str().eq_ignore_ascii_case(echo));
        if is_echoed && self.connector.forwarder(destination).is_some() {
            return Err(CallError::Trace);
        }
        self.address(&mut request, destination)?;
        let mut has_waited = false;
        loop {
            let slot = match self.pool.take(&caller.share()) {
                Ok(slot) => slot,
                Err(place) => {
                    let limit = self.pool.limit();
                    let cause = format!("the limit on open files leaves room for {limit} outbound connections");
                    self.note_wait(&mut has_waited, &cause);
                    let mut slot = None;
                    caller.wait(Box::pin(async { slot = place.await.ok() })).await;
                    slot.expect("the pool serves every request that still waits")
                }
            };
            if has_waited && !caller.may_leave().await {
                return Err(CallError::StepOver);
            }
            let tried = pin!(self.try_with(slot, &request, destination, caller, timeouts));
            match within(timeouts.total, tried).await.ok_or(CallError::ReplyTimeout)?? {
                Try::Answered(response) => return Ok(response),
                Try::Shortage(cause) => {
                    self.note_wait(&mut has_waited, &format!("the system has no socket to spare: {cause}"));
                    self.pool.close_idle();
                    caller.wait(Box::pin(tokio::time::sleep(SHORTAGE_DELAY))).await;
                }
            }
        }
    }

    /// Adds the headers that every request has, and gives its URL the form that the next hop expects.
    fn address(&self, request: &mut Request<Bytes>, destination: &Destination) -> Result<(), ConnectError> {
        let invalid = |error: http::Error| ConnectError::Other(error.to_string());
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        let headers = request.headers_mut();
        let host = HeaderValue::try_from(destination.origin.authority()).map_err(|error| invalid(error.into()))?;
        headers.insert(header::HOST, host);
        headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        let target = match self.connector.forwarder(destination) {
            Some(proxy) => {
                headers.extend(proxy.credentials.clone().map(|value| (header::PROXY_AUTHORIZATION, value)));
                Uri::try_from(format!("{}{path}", destination.origin))
            }
            None => Uri::try_from(path),
        };
        *request.uri_mut() = target.map_err(|error| invalid(error.into()))?;
        Ok(())
    }

    async fn try_with(
        &self,
        slot: Slot,
        request: &Request<Bytes>,
        destination: &Destination,
        caller: &dyn Caller,
        timeouts: Timeouts,
    ) -> Result<Try, CallError> {
        let mut overdue = caller.overdue();
        loop {
            let reused = slot.reuse(destination);
            let is_reused = reused.is_some();
            let stream = match reused {
                Some(stream) => stream,
                None => {
                    slot.make_room();
                    let connecting = Box::pin(self.connector.connect(destination));
                    let connected = tokio::select! {
                        connected = within(timeouts.connect, connecting) => connected,
                        () = &mut overdue => return Err(CallError::Overdue),
                    };
                    match connected.ok_or(CallError::ConnectTimeout)? {
                        Err(ConnectError::Shortage(cause)) => return Ok(Try::Shortage(cause)),
                        connected => connected?,
                    }
                }
            };
            let mut builder = http1::Builder::new();
            // With `writev`, hyper calls a connection ready for the next request only once this one is wholly written.
            let handshake = builder.max_buf_size(BUFFER_BYTES).writev(true).handshake(TokioIo::new(stream));
            let (mut sender, mut connection) = handshake.await?;
            let mut reply = Box::pin(sender.try_send_request(with_body(request.clone())));
            let head = async {
                tokio::select! {
                    biased;
                    _ = &mut connection => Ok(None),
                    reply = &mut reply => Ok(Some(reply)),
                    () = &mut overdue => Err(CallError::Overdue),
                }
            };
            let (reply, connection) = match within(timeouts.reply, head).await.ok_or(CallError::ReplyTimeout)?? {
                Some(reply) => (reply, Some(connection)),
                None => {
                    drop(connection);
                    (reply.await, None)
                }
            };
            let mut response = match reply {
                Ok(response) => response,
                // hyper hands a request back only if it wrote none of it. Any other may have been processed.
                Err(error) if is_reused && error.message().is_some() => continue,
                Err(error) => return Err(error.into_error().into()),
            };
            let status = response.status();
            if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.connector.forwarder(destination).is_some() {
                return Err(ConnectError::refused_by_proxy(status, &destination.origin.authority()).into());
            }
            if let Some(connection) = connection {
                let (cut, was_cut) = oneshot::channel();
                response.extensions_mut().insert(Cut(Arc::new(Mutex::new(was_cut))));
                let stop = request.extensions().get::<BlobBody>().map(|blob| blob.stop.clone());
                let lease = Lease { connection, slot, sender, overdue, cut, stop };
                let mut rest = Box::pin(lease.finish(destination.clone(), idle_time(response.headers())));
                // A small reply has usually arrived whole, and needs no task.
                if rest.as_mut().now_or_never().is_none() {
                    tokio::spawn(rest);
                }
            }
            return Ok(Try::Answered(response));
        }
    }

    /// Counts a request at its first wait, and logs the cause at most once a minute.
    fn note_wait(&self, has_waited: &mut bool, cause: &str) {
        if !std::mem::replace(has_waited, true) {
            self.waits.fetch_add(1, Relaxed);
        }
        let mut logged_at = self.logged_at.lock();
        if logged_at.is_none_or(|time| time.elapsed() >= LOG_PERIOD) {
            *logged_at = Some(Instant::now());
            let waits = self.socket_waits();
            tracing::warn!(waits, "requests are waiting for a socket, because {cause}; raise `ulimit -n`");
        }
    }
}

/// A reply's extension, which tells whether its connection was closed for being overdue.
#[derive(Clone)]
pub(super) struct Cut(Arc<Mutex<oneshot::Receiver<()>>>);

impl Cut {
    pub fn was_overdue(&self) -> bool {
        self.0.lock().try_recv().is_ok()
    }
}

/// A connection whose reply is still arriving.
struct Lease {
    connection: http1::Connection<TokioIo<Box<dyn Stream>>, RequestBody>,
    /// This is dropped after the connection, so that no socket is ever open without its slot.
    slot: Slot,
    sender: http1::SendRequest<RequestBody>,
    overdue: BoxFuture<'static, ()>,
    cut: oneshot::Sender<()>,
    /// Ends a request whose body is a blob.
    stop: Option<CancellationToken>,
}

impl Lease {
    /// Drives the connection to the end of the reply, and then offers it for reuse.
    async fn finish(mut self, destination: Destination, idle_time: Duration) {
        tokio::select! {
            biased;
            _ = &mut self.connection => {}
            Ok(()) = self.sender.ready() => {
                let parts = self.connection.into_parts();
                if parts.read_buf.is_empty() {
                    self.slot.keep(destination, parts.io.into_inner(), idle_time);
                }
            }
            () = &mut self.overdue => drop(self.cut.send(())),
            Some(()) = OptionFuture::from(self.stop.map(CancellationToken::cancelled_owned)) => {}
        }
    }
}

/// How long after this reply its connection may be reused.
///
/// If a server closes an idle connection while a request is on its way, nothing shows whether it processed the request,
/// so that request can only fail. The remedy is to stay well within the server's timeout. Many servers allow two to five
/// seconds without saying so, and hardly any allows less than one.
fn idle_time(headers: &HeaderMap) -> Duration {
    let mut parameters = headers.get("keep-alive").and_then(|value| value.to_str().ok()).unwrap_or_default().split(',');
    match parameters.find_map(|parameter| parameter.trim().strip_prefix("timeout=")?.parse::<u64>().ok()) {
        None => Duration::from_millis(900),
        Some(seconds @ ..=1) => Duration::from_secs(seconds) / 2,
        Some(seconds) => Duration::from_secs((seconds - 1).min(30)),
    }
}

pub(super) fn origin_of(uri: &Uri) -> Option<Origin> {
    Origin::parse(&format!("{}://{}", uri.scheme()?, uri.authority()?))
}

async fn within<T>(limit: Option<Duration>, future: impl Future<Output = T>) -> Option<T> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, future).await.ok(),
        None => Some(future.await),
    }
}

#[cfg(test)]
#[test]
fn a_connection_is_reused_only_well_within_the_server_s_timeout() {
    for (header, millis) in
        [("", 900), ("timeout=0", 0), ("timeout=1", 500), ("max=9, timeout=5", 4000), ("timeout=600", 30_000)]
    {
        let headers = HeaderMap::from_iter([("keep-alive".parse().unwrap(), header.parse().unwrap())]);
        assert_eq!(idle_time(&headers).as_millis(), millis, "{header}");
    }
}
