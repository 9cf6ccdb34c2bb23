//! A server whose every page a test writes, and a way to request pages with each SDK's own client.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use http::{Request, Response};
use parking_lot::Mutex;

use crate::support::*;

#[derive(Default)]
struct State {
    pages: BTreeMap<String, Response<Bytes>>,
    seen: Vec<Request<Bytes>>,
}

pub struct Site {
    pub origin: String,
    state: Arc<Mutex<State>>,
}

impl Site {
    pub async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self { origin: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = site.state.clone();
        let router = axum::Router::new().fallback(async move |request: Request<Body>| {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, axum::body::to_bytes(body, usize::MAX).await.unwrap());
            let mut state = state.lock();
            let page = state.pages[request.uri().path()].clone();
            state.seen.push(request);
            page.map(Body::from)
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        site
    }

    /// Adds a page, and returns its URL. Pages are at `/0`, `/1` and so on.
    pub fn page(&self, status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> String {
        let head =
            headers.iter().fold(Response::builder().status(status), |head, (name, value)| head.header(*name, *value));
        let pages = &mut self.state.lock().pages;
        let path = format!("/{}", pages.len());
        pages.insert(path.clone(), head.body(Bytes::copy_from_slice(body.as_ref())).unwrap());
        format!("{}{path}", self.origin)
    }

    pub fn redirect(&self, status: u16, location: &str) -> String {
        self.page(status, &[("location", location)], "moved")
    }

    pub fn seen(&self) -> Vec<Request<Bytes>> {
        self.state.lock().seen.clone()
    }
}

/// Makes each request in a step of one attempt, as the case `exchanges` of the quirks handlers describes.
pub async fn exchanges(host: &Inside, edition: u32, allowed: &[&Site], requests: Value) -> Value {
    let allowed = Vec::from_iter(allowed.iter().map(|site| &site.origin));
    run_case(host, "exchanges", json!({"edition": edition, "allow_http": allowed}), requests).await
}

pub async fn run_case(host: &Inside, case: &str, settings: Value, requests: Value) -> Value {
    let settings = with(settings, json!({"config": {"requests": requests.to_string()}}));
    host.output(&host.quirk(case, settings).await).await
}

pub fn bodies(results: &Value) -> Value {
    column(results.as_array().unwrap(), "body")
}
