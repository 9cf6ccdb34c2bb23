//! The API client that commands use. It calls a host in another process over HTTP, or opens a host in this process.

mod namespace;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tower::ServiceExt;

use super::server::{FolderHolder, Server, local_url, new_key, private_listener, take_folder};
use super::settings::{Hosting, Settings, engine_cache};
use super::terminal;
use crate::api::{self, Auth, EVENT_STREAM, LOCAL_KEY_HEADER, NAMESPACE_HEADER, Problem};
use crate::engine::environment::{CallError, HttpClient, Proxy};
use crate::engine::types::List;
use crate::engine::{Host, Options};

/// How many times a call looks for the data folder's host again, after that host has gone away.
const RECONNECTS: usize = 50;

pub struct Client<'a> {
    settings: &'a Settings,
    hosting: Option<Hosting>,
    transport: Transport,
}

enum Transport {
    Remote {
        http: Box<HttpClient>,
        url: String,
        local_key: Option<String>,
    },
    /// A host in this process. If it executes runs it also has a `server`, so that `send` in another terminal reaches
    /// it.
    InProcess {
        host: Host,
        router: Router,
        server: Option<Server>,
    },
}

/// A request's body. A stream can be sent only once.
enum Content {
    Whole(Bytes),
    Stream(BoxStream<'static, io::Result<Bytes>>),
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
        if let Transport::InProcess { host, .. } = &self.transport { Some(host) } else { None }
    }

    /// Whether this command's own host is the only one, so that nothing will execute runs after the command exits.
    pub fn is_alone(&self) -> bool {
        self.own_host().is_some_and(|host| !host.has_other_hosts())
    }

    pub async fn close(self) {
        if let Transport::InProcess { host, router, server } = self.transport {
            if let Some(server) = server {
                server.close().await;
            }
            drop(router);
            host.close().await;
        }
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        Ok(self.call(Method::GET, path, Bytes::new()).await?.1)
    }

    /// Fetches a list page by page, up to `most` items. `path` must end with `?` or `&`.
    pub async fn list<T: DeserializeOwned>(&mut self, path: &str, most: usize) -> anyhow::Result<List<T>> {
        let mut all = List { items: Vec::new(), next: None };
        loop {
            let cursor = all.next.map(|next| format!("&cursor={}", escape(&next))).unwrap_or_default();
            let page: List<T> =
                self.get(&format!("{path}limit={}{cursor}", (most - all.items.len()).min(1000))).await?;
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

    /// Writes a reply to a temporary file beside `file`. The caller then moves it into place.
    pub async fn download(&mut self, path: &str, file: &Path) -> anyhow::Result<NamedTempFile> {
        let cannot = || format!("cannot write {}", file.display());
        let mut written = NamedTempFile::new_in(file.parent().unwrap_or(Path::new("."))).with_context(cannot)?;
        let mut body = self.open(Method::GET, path, Bytes::new()).await?.into_body();
        while let Some(frame) = body.frame().await {
            written.write_all(&frame?.into_data().unwrap_or_default()).with_context(cannot)?;
        }
        written.as_file().sync_all().with_context(cannot).map(|()| written)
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
        let mut headers = headers.clone();
        let media_type = if path == "/v1/components" { "application/wasm" } else { "application/json" };
        headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        let mut request = headers
            .iter()
            .fold(Request::builder().method(method), |request, (name, value)| request.header(name, value));
        if let Some(namespace) = &self.settings.namespace {
            request = request.header(NAMESPACE_HEADER, namespace.as_bytes());
        }
        let invalid = "the URL, namespace or token has a character that HTTP does not allow";
        Ok(match &self.transport {
            Transport::InProcess { router, .. } => {
                let body = match content {
                    Content::Whole(bytes) => Body::from(bytes),
                    Content::Stream(chunks) => Body::from_stream(chunks),
                };
                router.clone().oneshot(request.uri(path).body(body).context(invalid)?).await?
            }
            Transport::Remote { http, url, local_key } => {
                request = match (local_key, &self.settings.token) {
                    (Some(key), _) => request.header(LOCAL_KEY_HEADER, key),
                    (None, Some(token)) => request.header(header::AUTHORIZATION, format!("Bearer {token}")),
                    (None, None) => request,
                };
                let request = request.uri(format!("{url}{path}")).body(()).context(invalid)?;
                let trust =
                    if url.starts_with("https") { ", and that its certificate is trusted (SSL_CERT_FILE)" } else { "" };
                let unreachable =
                    || format!("no answer from {url}; check that `stepwell serve` is running there{trust}");
                let reply = match content {
                    Content::Whole(bytes) => http.call(request.map(|()| bytes)).await,
                    Content::Stream(chunks) => http.call_with_stream(request.map(|()| chunks)).await,
                };
                reply.with_context(unreachable)?.map(Body::new)
            }
        })
    }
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

impl Transport {
    async fn open(settings: &Settings, hosting: Option<&Hosting>) -> anyhow::Result<Self> {
        if let Some(url) = &settings.url {
            return Self::remote(url, None, proxy_for(url, settings)?);
        }
        if settings.database.is_some() && hosting.is_some() {
            // If other hosts share the database, leave execution to them. Their runs must not come to depend on the
            // short-lived address of a command.
            let host = Host::open(settings.host_options(None)).await?;
            if host.has_other_hosts() {
                return Ok(Self::in_process(host, None));
            }
            host.close().await;
        }
        let listener = if hosting.is_some() { Some(private_listener().await?) } else { None };
        let address = listener.as_ref().map(|listener| listener.socket.local_addr()).transpose()?;
        let mut options = settings.host_options(hosting.zip(address.map(|address| local_url(address, false))));
        options.engine_cache = engine_cache();
        // An error in the relays' settings is reported only below, since it does not matter if another host holds the
        // folder.
        let relays = if options.execute { settings.relays() } else { Ok(Vec::new()) };
        let execute = options.execute && relays.is_ok();
        let usable = relays.as_deref().unwrap_or_default().to_vec();
        let host = match take_folder(&Options { execute, relays: usable, is_brief: true, ..options.clone() }).await? {
            FolderHolder::ThisProcess(host) => relays.map(|_| host)?,
            FolderHolder::Other(address) => return Self::remote(&address.url, Some(address.key), None),
        };
        let server = match listener {
            Some(listener) => Some(
                Server::start(
                    &host,
                    options.database.is_none().then_some(&options.data),
                    &options.public_url,
                    listener,
                    Some(new_key()),
                    None,
                )
                .await?,
            ),
            None => None,
        };
        Ok(Self::in_process(host, server))
    }

    fn in_process(host: Host, server: Option<Server>) -> Self {
        Self::InProcess {
            router: api::router(host.clone(), Auth { is_private: true, ..Auth::default() }),
            host,
            server,
        }
    }

    fn remote(url: &str, local_key: Option<String>, proxy: Option<Proxy>) -> anyhow::Result<Self> {
        let http = Box::new(HttpClient::new(None, proxy.as_ref())?);
        Ok(Self::Remote { http, url: url.trim_end_matches('/').into(), local_key })
    }
}

/// Checks the user's URL, and returns the proxy for it: the one in the settings, or else the one that other tools take
/// from the environment. A proxy's loopback is not this machine's, so a host on loopback is called directly.
fn proxy_for(url: &str, settings: &Settings) -> anyhow::Result<Option<Proxy>> {
    let parsed = url::Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let parsed =
        parsed.with_context(|| format!("the URL {url:?} must start with http:// or https://, and name a host"))?;
    let is_loopback = parsed.host().is_some_and(|host| match host {
        url::Host::Domain(name) => name == "localhost",
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => address.is_loopback(),
    });
    let proxy = settings.proxy.clone().or_else(|| Proxy::inherited(parsed.scheme() == "https"));
    Ok(proxy.filter(|_| !is_loopback))
}
