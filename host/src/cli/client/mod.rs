//! The API client that commands use. It calls a host in another process over HTTP, or opens a host in this process.

mod namespace;
mod transport;

use std::io;

use anyhow::Context;
use axum::body::Body;
use bytes::Bytes;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::transport::{Content, Transport};
use super::settings::{Hosting, Settings};
use super::terminal;
use crate::api::{EVENT_STREAM, Problem};
use crate::engine::Host;
use crate::engine::environment::CallError;
use crate::engine::types::List;

/// The most items that the API puts in a page.
pub const PAGE_ITEMS: usize = 1000;
/// How many times a call looks for the data folder's host again, after that host has gone away.
const RECONNECTS: usize = 50;

pub struct Client<'a> {
    settings: &'a Settings,
    hosting: Option<Hosting>,
    transport: Transport,
}

/// Makes a name safe as one segment of a path, or as a value in a query.
pub fn escape(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// Returns a query string in which each parameter ends with `&`, so that more can be appended.
pub fn query<const N: usize>(parameters: [(&str, Option<String>); N]) -> String {
    parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}&", escape(&value?)))).collect()
}

impl<'a> Client<'a> {
    /// Connects to the host that `settings` name, or opens one in this process. A host in this process executes runs
    /// only if `hosting` is given.
    pub async fn connect(settings: &'a Settings, hosting: Option<&Hosting>) -> anyhow::Result<Self> {
        Ok(Self { transport: Transport::open(settings, hosting).await?, settings, hosting: hosting.cloned() })
    }

    /// The host, if it is inside this process.
    pub fn own_host(&self) -> Option<&Host> {
        self.transport.own_host()
    }

    /// Whether this command's own host is the only one, so that nothing will execute runs after the command exits.
    pub fn is_alone(&self) -> bool {
        self.own_host().is_some_and(|host| !host.has_other_hosts())
    }

    pub async fn close(self) {
        self.transport.close().await;
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        Ok(self.call(Method::GET, path, Bytes::new()).await?.1)
    }

    /// Fetches the page of a list that follows `cursor`, or else the first. `path` must end with `?` or `&`.
    pub async fn page<T: DeserializeOwned>(
        &mut self,
        path: &str,
        cursor: Option<String>,
        limit: usize,
    ) -> anyhow::Result<List<T>> {
        self.get(&format!("{path}{}limit={limit}", query([("cursor", cursor)]))).await
    }

    /// Fetches a list page by page, up to `most` items.
    pub async fn list<T: DeserializeOwned>(&mut self, path: &str, most: usize) -> anyhow::Result<List<T>> {
        let mut all = List { items: Vec::new(), next: None };
        loop {
            let page: List<T> = self.page(path, all.next, (most - all.items.len()).min(PAGE_ITEMS)).await?;
            all.items.extend(page.items);
            all.next = page.next;
            if all.next.is_none() || all.items.len() >= most {
                return Ok(all);
            }
        }
    }

    pub async fn post<T: DeserializeOwned>(
        &mut self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<(StatusCode, T)> {
        self.call(Method::POST, path, serde_json::to_vec(body)?.into()).await
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> anyhow::Result<(StatusCode, T)> {
        decode(self.open(method, path, body).await?).await
    }

    /// Posts a stream, and returns the reply's value.
    pub async fn upload<T: DeserializeOwned>(
        &mut self,
        path: &str,
        headers: HeaderMap,
        chunks: BoxStream<'static, io::Result<Bytes>>,
    ) -> anyhow::Result<T> {
        let reply = self.exchange(&headers, &Method::POST, path, Content::Stream(chunks)).await?;
        if !reply.status().is_success() {
            return Err(refusal_in(reply).await);
        }
        Ok(decode(reply).await?.1)
    }

    /// Returns a successful reply without reading its body. Any other reply becomes an error.
    pub async fn open(&mut self, method: Method, path: &str, body: Bytes) -> anyhow::Result<Response<Body>> {
        self.open_with(HeaderMap::new(), method, path, body).await
    }

    pub async fn stream(&mut self, path: &str) -> anyhow::Result<Body> {
        self.get_with(path, HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(EVENT_STREAM))])).await
    }

    /// Returns the unread body of a successful GET with these headers.
    pub async fn get_with(&mut self, path: &str, headers: HeaderMap) -> anyhow::Result<Body> {
        Ok(self.open_with(headers, Method::GET, path, Bytes::new()).await?.into_body())
    }

    async fn open_with(
        &mut self,
        headers: HeaderMap,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> anyhow::Result<Response<Body>> {
        // These requests are not idempotent. One may have taken effect although no reply came, so it is retried only if
        // the connection was never made.
        let is_at_most_once =
            method == Method::DELETE || ["/events", "/rollback", "/tokens"].iter().any(|end| path.ends_with(end));
        let new_namespace = if namespace::can_create(&method, path) { self.unused_namespace().await } else { None };
        let mut reconnects = if self.settings.url.is_some() { 0 } else { RECONNECTS };
        let reply = loop {
            let reply = self.exchange(&headers, &method, path, Content::Whole(body.clone())).await;
            // A data folder's host returns 401 only if the key came from an earlier host, so look for the host again.
            let is_gone = match &reply {
                Ok(reply) => reply.status() == StatusCode::UNAUTHORIZED,
                Err(error) => !is_at_most_once || error.downcast_ref().is_some_and(CallError::is_connect),
            };
            if !is_gone || reconnects == 0 || self.own_host().is_some() {
                break reply?;
            }
            reconnects -= 1;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            self.transport = Transport::open(self.settings, self.hosting.as_ref()).await?;
        };
        let status = reply.status();
        if status.is_success() {
            if let Some(name) = new_namespace {
                terminal::note(format_args!(
                    "This makes the new namespace {name:?}. If you meant another, check --namespace."
                ));
            }
            return Ok(reply);
        }
        if status == StatusCode::NOT_FOUND
            && let Some(name) = self.unused_namespace().await
        {
            terminal::note(format_args!("The namespace {name:?} is empty. If you meant another, check --namespace."));
        }
        Err(refusal_in(reply).await)
    }

    async fn exchange(
        &self,
        headers: &HeaderMap,
        method: &Method,
        path: &str,
        content: Content,
    ) -> anyhow::Result<Response<Body>> {
        self.transport.exchange(self.settings, headers, method, path, content).await
    }
}

/// Connects, fetches a list, and closes again.
pub async fn list<T: DeserializeOwned>(settings: &Settings, path: &str, most: usize) -> anyhow::Result<List<T>> {
    let mut client = Client::connect(settings, None).await?;
    let list = client.list(path, most).await?;
    client.close().await;
    Ok(list)
}

/// Connects, deletes what is at `path`, and tells the user.
pub async fn delete(settings: &Settings, path: &str, id: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    client.call::<()>(Method::DELETE, path, Bytes::new()).await?;
    client.close().await;
    if settings.json {
        terminal::print_json(&serde_json::json!({ "deleted": id }))
    } else {
        terminal::print(format_args!("Deleted {id}."))
    }
    Ok(())
}

async fn decode<T: DeserializeOwned>(reply: Response<Body>) -> anyhow::Result<(StatusCode, T)> {
    let status = reply.status();
    let body = reply.into_body().collect().await?.to_bytes();
    let value = serde_json::from_slice(if body.is_empty() { b"null" } else { &body });
    Ok((status, value.with_context(|| unexpected_reply(status))?))
}

async fn refusal_in(reply: Response<Body>) -> anyhow::Error {
    decode::<Problem>(reply).await.map_or_else(|error| error, |(_, problem)| problem.into())
}

fn unexpected_reply(status: StatusCode) -> String {
    format!("the reply ({status}) is not a Stepwell host's; check --url")
}
