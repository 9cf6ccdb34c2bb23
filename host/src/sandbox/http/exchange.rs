//! One request, from the checks to the head of its reply.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response, Uri, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::placeholders::Filler;
use super::reply::{Reply, ResponseBody};
use super::{OPEN_REQUESTS, REQUEST_BYTES, Wave, denied, failed, too_large};
use crate::model::failure::{Failure, code};
use crate::model::origin::{Allowed, Origin, OriginPattern};
use crate::model::version::Version;
use crate::model::work::Gate;
use crate::sandbox::Session;

/// A request to an origin that its version allows, with its secrets filled in.
pub struct CheckedRequest {
    pub request: Request<Bytes>,
    pub origin: Origin,
    pub allowed: Allowed,
}

pub struct Exchange {
    pub session: Arc<dyn Session>,
    pub version: Arc<Version>,
    pub gate: BoxFuture<'static, Gate>,
    pub wave: Arc<Wave>,
}

impl Exchange {
    pub async fn send(self, request: Request<WasiBody>, options: RequestOptions) -> Result<Response<WasiBody>, Error> {
        let authority = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let wave = self.wave.clone();
        let (response, permit) =
            self.head(request, options).await.map_err(|failure| wave.report(&authority, failure))?;
        Ok(response.map(|body| {
            let source = Arc::new(Mutex::new(None));
            if let Some(replies) = &mut *wave.replies.lock() {
                *source.lock() = Some((body, permit));
                replies.retain(|reply| reply.strong_count() > 0);
                replies.push(Arc::downgrade(&source));
            }
            Reply { source, wave, authority, has_ended: false }.boxed_unsync()
        }))
    }

    async fn head(
        self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<(Response<ResponseBody>, OwnedSemaphorePermit), Failure> {
        let Self { session, version, gate, wave } = self;
        let (mut head, body) = request.into_parts();
        // The body is read before any refusal, because JavaScript's `fetch` never settles while its body is unwritten.
        let read = wave.read(body).await;
        let origin = head.uri.scheme().zip(head.uri.authority());
        let origin = origin.and_then(|(scheme, authority)| Origin::parse(&format!("{scheme}://{authority}")));
        let Some(origin) = origin.filter(|_| head.method != Method::CONNECT) else {
            return Err(denied(
                "a request needs a valid host, no credentials in its URL, and a method other than CONNECT",
            ));
        };
        let allowed = OriginPattern::allow(&version.deployment.allow_http, &origin).ok_or_else(|| {
            denied(format!("this version may not call {origin}; add it to `allow_http` in handler.toml, or deploy with `--allow-http {origin}`"))
        })?;
        let permit = wave.permits.clone().try_acquire_owned().map_err(|_| {
            let message = format!("a wave may have {OPEN_REQUESTS} open requests; finish some before making more");
            Failure::retryable(code::RESOURCE_LIMIT, message)
        })?;

        let (mut body, mut held) = read?;
        let written = body.len();
        let path = Filler::new(&*session, &origin).fill_request(&mut head, &mut body).await?;
        held.merge(wave.hold(body.len().saturating_sub(written) + path.len())?);
        // The URL is rebuilt from the origin that was checked, and hyper derives these two from it and the body.
        head.uri = Uri::try_from([origin.to_string().as_bytes(), &path].concat())
            .map_err(|_| denied("the URL is not valid"))?;
        head.headers.remove(header::HOST);
        head.headers.remove(header::CONTENT_LENGTH);
        if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&head.method) {
            head.headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        if let Some(span) = session.span() {
            head.headers.entry("traceparent").or_insert(span.to_string().try_into().expect("a span's id is hex"));
        }

        if gate.await == Gate::WaveOver {
            return Err(failed(format!("the request to {origin} was not sent, since its step is over")));
        }
        let request = Request::from_parts(head, body.into());
        let sent = session.send(CheckedRequest { request, origin: origin.clone(), allowed });
        let response = match options.first_byte_timeout {
            Some(limit) => {
                tokio::time::timeout(limit.saturating_add(options.connect_timeout.unwrap_or_default()), sent)
                    .await
                    .map_err(|_| failed(format!("{origin} did not answer within the request's own timeout")))?
            }
            None => sent.await,
        };
        response.map(|response| (response, permit))
    }
}

impl Wave {
    async fn read(&self, mut body: WasiBody) -> Result<(Vec<u8>, SemaphorePermit<'_>), Failure> {
        let kept = self.keep(&mut body).await;
        while kept.is_err() && matches!(body.frame().await, Some(Ok(_))) {}
        kept
    }

    async fn keep(&self, body: &mut WasiBody) -> Result<(Vec<u8>, SemaphorePermit<'_>), Failure> {
        let mut bytes = Vec::new();
        let mut held = self.hold(0)?;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| failed("the guest did not finish the request's body".into()))?;
            let Ok(data) = frame.into_data() else { continue };
            held.merge(self.hold(data.len())?);
            bytes.extend_from_slice(&data);
            if bytes.len() > REQUEST_BYTES {
                return Err(too_large());
            }
        }
        Ok((bytes, held))
    }

    fn hold(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Failure> {
        u32::try_from(bytes).ok().and_then(|bytes| self.held_bytes.try_acquire_many(bytes).ok()).ok_or_else(too_large)
    }

    /// `wasi:http` has only one error that can carry a message, so every failure becomes that error.
    pub(super) fn report(&self, authority: &str, failure: Failure) -> Error {
        let error = Error::InternalError(Some(failure.message.clone()));
        let mut failures = self.failures.lock();
        if failures.len() >= OPEN_REQUESTS {
            failures.clear();
        }
        failures.insert(authority.into(), failure);
        error
    }
}
