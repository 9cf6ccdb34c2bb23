//! A server on loopback that records each request. The request's path selects the reply, as `answer` lists.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::body::{Body, Bytes};
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::*;

#[derive(Clone, Debug)]
pub struct Seen {
    pub target: String,
    pub headers: http::HeaderMap,
    pub body: String,
    pub bytes: Bytes,
}

#[derive(Default)]
struct State {
    seen: watch::Sender<Vec<Seen>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
    script: parking_lot::Mutex<VecDeque<(u16, String)>>,
    released: watch::Sender<usize>,
    /// The names under `/until` whose requests are no longer held.
    let_through: watch::Sender<BTreeSet<String>>,
    /// The name of each request under `/until` whose caller closed the connection while it was held.
    hang_ups: parking_lot::Mutex<Vec<String>>,
}

/// Records a hang-up if it is dropped with its name, as hyper drops a reply's future when the connection closes.
struct Holding<'a> {
    state: &'a State,
    name: Option<&'a str>,
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.state.hang_ups.lock().extend(self.name.map(String::from));
    }
}

pub struct Mock {
    pub origin: String,
    pub port: u16,
    state: Arc<State>,
}

impl Mock {
    pub async fn new() -> Self {
        Self::start(None).await
    }

    /// Starts an HTTPS mock, and also returns the PEM certificate of the authority that signed the mock's own.
    pub async fn with_tls() -> (Self, String) {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "the test's authority");
        let authority = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let leaf = rcgen::CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![leaf.into()], key.into()).unwrap();
        (Self::start(Some(Arc::new(config).into())).await, authority.pem())
    }

    async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<State>::default());
        let origin = format!("{}:{port}", if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" });
        let mock = Self { origin, port, state: state.clone() };
        tokio::spawn(async move {
            loop {
                let (socket, state, tls) = (listener.accept().await.unwrap().0, state.clone(), tls.clone());
                state.opened.fetch_add(1, SeqCst);
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            if let Ok(socket) = tls.accept(socket).await {
                                serve(socket, &state).await;
                            }
                        }
                        None => serve(socket, &state).await,
                    }
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        mock
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// A step of the probe that posts here.
    pub fn step(&self, path: &str, more: Value) -> Value {
        with(json!({"op": "step", "url": self.url(path), "value": 1}), more)
    }

    /// A version's settings that allow this server.
    pub fn allowed(&self) -> Value {
        json!({"allow_http": [self.origin]})
    }

    /// Answers the next requests with these statuses and bodies. With 429, the text is sent as `Retry-After`.
    pub fn script(&self, answers: &[(u16, &str)]) {
        self.state.script.lock().extend(answers.iter().map(|&(status, text)| (status, text.into())));
    }

    /// Answers one more request to `/held`.
    pub fn release(&self) {
        self.state.released.send_modify(|released| *released += 1);
    }

    /// A step with this name, whose request is held until [`Self::let_through`]. Its result is its name.
    pub fn held(&self, name: &str, more: Value) -> Value {
        self.step(&format!("/until/{name}"), with(json!({"name": name}), more))
    }

    /// An operation for a step's `first`, which holds the body at that point in the same way.
    pub fn held_fetch(&self, name: &str) -> Value {
        json!({"op": "fetch", "url": self.url(&format!("/until/{name}"))})
    }

    /// Answers the held requests of this name, and any later ones.
    pub fn let_through(&self, name: &str) {
        self.state.let_through.send_modify(|names| names.extend([name.into()]));
    }

    pub fn requests_of(&self, name: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.target.strip_prefix("/until/") == Some(name)).collect()
    }

    /// Waits until a request of each name has come. A name that is listed twice needs two.
    pub async fn is_holding(&self, names: &[&str]) {
        let has_come = |name| self.requests_of(name).len() >= names.iter().filter(|&&other| other == name).count();
        until(&format!("{names:?} arrive"), async || names.iter().all(|name| has_come(name)).then_some(())).await;
    }

    /// Waits until as many held requests as `names` have lost their caller, and checks that they are these.
    pub async fn sees_hang_ups(&self, names: &[&str]) {
        let hang_ups = async || Some(self.state.hang_ups.lock().clone()).filter(|seen| seen.len() >= names.len());
        let mut seen = until(&format!("{names:?} hang up"), hang_ups).await;
        seen.sort();
        assert_eq!(seen, names);
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.seen().iter().map(|seen| serde_json::from_str(&seen.body).unwrap()).collect()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.borrow().clone()
    }

    pub fn count(&self) -> usize {
        self.state.seen.borrow().len()
    }

    pub async fn has_seen(&self, requests: usize) {
        until("the request arrives", async || (self.count() >= requests).then_some(())).await;
    }

    pub fn connections(&self) -> usize {
        self.state.opened.load(SeqCst)
    }

    pub async fn has_no_open_connection(&self) {
        until("connections close", async || (self.state.closed.load(SeqCst) == self.connections()).then_some(())).await;
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, state: &State) {
    let service = hyper::service::service_fn(async |request| Ok::<_, Infallible>(answer(request, state).await));
    let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service).await;
}

async fn answer(request: Request<Incoming>, state: &State) -> Response<Body> {
    let (head, body) = request.into_parts();
    // A caller that is killed may leave half a request.
    let Ok(bytes) = body.collect().await.map(|body| body.to_bytes()) else { return Response::default() };
    let body = String::from_utf8_lossy(&bytes).into_owned();
    let scripted = state.script.lock().pop_front();
    state.seen.send_modify(|seen| {
        seen.push(Seen { target: head.uri.to_string(), headers: head.headers, body: body.clone(), bytes })
    });
    let first = futures::stream::iter([Ok::<_, std::io::Error>(Bytes::from("first"))]);
    let reply = Response::builder();
    let reply = match head.uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
        _ if let Some((429, seconds)) = &scripted => {
            reply.status(429).header("retry-after", seconds).body(Body::empty())
        }
        _ if let Some((status, text)) = scripted => reply.status(status).body(text.into()),
        ["held"] => {
            let number = state.seen.borrow().iter().filter(|seen| seen.target == "/held").count();
            state.released.subscribe().wait_for(|&released| released >= number).await.unwrap();
            reply.body(body.into())
        }
        ["until", name] => {
            let mut holding = Holding { state, name: Some(name) };
            state.let_through.subscribe().wait_for(|names| names.contains(name)).await.unwrap();
            holding.name = None;
            reply.body(name.to_owned().into())
        }
        ["chat.postMessage"] => reply.body(r#"{"ok": true}"#.into()),
        ["echo"] => reply.body(body.into()),
        ["status", status] => reply.status(status).header("location", "/echo").body("no".into()),
        ["status", status, retry_after] => {
            reply.status(status).header("retry-after", retry_after.replace('_', " ")).body("no".into())
        }
        ["together", count] => {
            state.seen.subscribe().wait_for(|seen| seen.len() >= count.parse().unwrap()).await.unwrap();
            reply.body(body.into())
        }
        ["silent"] => std::future::pending().await,
        ["stall"] => reply.body(Body::from_stream(first.chain(futures::stream::pending()))),
        ["cut"] => {
            reply.header("content-length", 100).body(Body::from_stream(first.chain(futures::stream::once(async {
                tokio::task::yield_now().await;
                Err(std::io::Error::other("cut"))
            }))))
        }
        ["drip"] => reply.body(Body::from_stream(futures::stream::repeat(Ok::<_, Infallible>("x")).take(5000))),
        ["flood"] => {
            reply.body(Body::from_stream(futures::stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b'x'; 65536])))))
        }
        _ => reply.body("\"ok\"".into()),
    };
    reply.unwrap()
}
