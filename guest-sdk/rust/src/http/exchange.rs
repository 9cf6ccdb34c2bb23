//! One request over `wasi:http`, from its head to the head of its reply.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, FutureIncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{OutputStream, StreamError};

use super::Response;
use crate::bindings::stepwell::task::context;
use crate::{Failure, Result, reactor};

/// These describe a connection, which is the host's business. It refuses a request that has one.
const CONNECTION_HEADERS: [&str; 9] = [
    "connection",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

/// A request whose body is being written. Dropping it aborts the request.
pub struct Exchange {
    pending: FutureIncomingResponse,
    /// This is `None` once the host has stopped reading. The stream must be dropped before the body that it came from.
    outgoing: Option<(OutputStream, OutgoingBody)>,
    url: String,
    authority: String,
}

impl Exchange {
    pub fn open(method: &str, url: String, headers: &[(String, Vec<u8>)]) -> Result<Self> {
        let invalid = |part: &str| Failure::permanent("invalid-request", format!("the request has an invalid {part}"));
        let uri: http::Uri = url.parse().map_err(|error| invalid(&format!("URL: {error}")))?;
        let (scheme, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("https"), Some(authority)) => (Scheme::Https, authority.to_string()),
            (Some("http"), Some(authority)) => (Scheme::Http, authority.to_string()),
            _ => return Err(invalid("URL: it must start with http:// or https://")),
        };
        let mut headers = headers.to_vec();
        headers.retain(|(name, _)| !CONNECTION_HEADERS.iter().any(|other| name.eq_ignore_ascii_case(other)));
        let request =
            OutgoingRequest::new(Fields::from_list(&headers).map_err(|error| invalid(&format!("header: {error}")))?);
        request.set_method(&Method::Other(method.to_uppercase())).map_err(|()| invalid("method"))?;
        let set_url = request.set_scheme(Some(&scheme)).and(request.set_authority(Some(&authority)));
        set_url
            .and(request.set_path_with_query(uri.path_and_query().map(|path| path.as_str())))
            .map_err(|()| invalid("URL"))?;

        let body = request.body().expect("a new request has its body");
        let pending = outgoing_handler::handle(request, None).map_err(|error| failure(&authority, error))?;
        let stream = body.write().expect("the stream is taken once");
        Ok(Self { pending, outgoing: Some((stream, body)), url, authority })
    }

    /// Adds to the body, as fast as the host takes it.
    pub async fn write(&mut self, bytes: &[u8]) {
        if let Some((stream, _)) = &self.outgoing
            && write_all(stream, bytes).await.is_err()
        {
            self.outgoing = None;
        }
    }

    /// Whether the host has stopped reading the body. [`Self::finish`] then says why.
    pub fn is_refused(&self) -> bool {
        self.outgoing.is_none()
    }

    /// Ends the body, and gives the reply once its headers have come.
    pub async fn finish(self) -> Result<Response> {
        let Self { pending, outgoing, url, authority } = self;
        if let Some((stream, body)) = outgoing {
            drop(stream);
            let _ = OutgoingBody::finish(body, None);
        }
        reactor::ready(pending.subscribe()).await;
        let head = pending.get().and_then(std::result::Result::ok).expect("the reply is ready, and taken once");
        let head = head.map_err(|error| failure(&authority, error))?;
        Ok(Response::new(head, url, authority))
    }
}

async fn write_all(stream: &OutputStream, mut bytes: &[u8]) -> std::result::Result<(), StreamError> {
    while !bytes.is_empty() {
        match stream.check_write()? as usize {
            0 => reactor::ready(stream.subscribe()).await,
            room => {
                let (now, later) = bytes.split_at(room.min(bytes.len()));
                stream.write(now)?;
                bytes = later;
            }
        }
    }
    Ok(())
}

pub fn failure(authority: &str, cause: impl std::fmt::Display) -> Failure {
    context::http_failure(authority).map_or_else(|| Failure::retryable("http-failed", cause), Failure::from_host)
}
