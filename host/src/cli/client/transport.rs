//! Finds a host in another process or opens one in this process, and carries one request to it.

use std::io;

use anyhow::Context;
use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use tower::ServiceExt;

use crate::api::{self, Auth, LOCAL_KEY_HEADER, NAMESPACE_HEADER};
use crate::cli::server::{FolderHolder, Server, local_url, new_key, private_listener, take_folder};
use crate::cli::settings::{Hosting, Settings, engine_cache};
use crate::engine::environment::{HttpClient, Proxy};
use crate::engine::{Host, Options};

pub enum Transport {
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
pub enum Content {
    Whole(Bytes),
    Stream(BoxStream<'static, io::Result<Bytes>>),
}

impl Transport {
    pub async fn open(settings: &Settings, hosting: Option<&Hosting>) -> anyhow::Result<Self> {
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
        settings.check_data_folder()?;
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

    pub fn own_host(&self) -> Option<&Host> {
        if let Self::InProcess { host, .. } = self { Some(host) } else { None }
    }

    pub async fn close(self) {
        if let Self::InProcess { host, router, server } = self {
            if let Some(server) = server {
                server.close().await;
            }
            drop(router);
            host.close().await;
        }
    }

    pub async fn exchange(
        &self,
        settings: &Settings,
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
        if let Some(namespace) = &settings.namespace {
            request = request.header(NAMESPACE_HEADER, namespace.as_bytes());
        }
        let invalid = "the URL, namespace or token has a character that HTTP does not allow";
        Ok(match self {
            Self::InProcess { router, .. } => {
                let body = match content {
                    Content::Whole(bytes) => Body::from(bytes),
                    Content::Stream(chunks) => Body::from_stream(chunks),
                };
                router.clone().oneshot(request.uri(path).body(body).context(invalid)?).await?
            }
            Self::Remote { http, url, local_key } => {
                request = match (local_key, &settings.token) {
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

/// Checks the user's URL, and returns the proxy for it: the one in the settings, or else the one that other tools take
/// from the environment. A proxy's loopback is not this machine's, so a host on loopback is called directly.
fn proxy_for(url: &str, settings: &Settings) -> anyhow::Result<Option<Proxy>> {
    let parsed = url::Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    // A mistyped URL may have a password anywhere, so it is not quoted.
    let parsed = parsed.context(
        "the URL in --url, STEPWELL_URL or stepwell.toml must start with http:// or https://, and name a host",
    )?;
    let is_loopback = parsed.host().is_some_and(|host| match host {
        url::Host::Domain(name) => name == "localhost",
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => address.is_loopback(),
    });
    let proxy = settings.proxy.clone().or_else(|| Proxy::inherited(parsed.scheme() == "https"));
    Ok(proxy.filter(|_| !is_loopback))
}
