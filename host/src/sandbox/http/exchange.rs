//! One request and its redirects, from the checks to the head of the last reply.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::blob_body::BlobBody;
use super::call_error::CallError;
use super::client::{Caller, Timeouts, origin_of};
use super::decode::{Codings, Mislabelled};
use super::failures::Untaken;
use super::placeholders::Filler;
use super::pool::Share;
use super::redirect::{Chain, is_redirect};
use super::reply::{Content, Reply, ReplyBody, ResponseBody};
use super::sdk::{RedirectMode, ReplyExtra, SdkOptions};
use super::traffic::{Sender, Traffic};
use super::{USER_AGENT, blobs, denied};
use crate::model::failure::Failure;
use crate::model::origin::{Allowed, Origin, OriginPattern};
use crate::model::version::Version;
use crate::model::work::Gate;
use crate::sandbox::Session;

/// A request to an origin that its version allows, with its secrets filled in.
pub struct CheckedRequest {
    pub request: Request<Bytes>,
    pub origin: Origin,
    pub allowed: Allowed,
    pub(super) caller: Arc<dyn Caller>,
    pub(super) timeouts: Timeouts,
}

pub(super) struct Exchange {
    pub session: Arc<dyn Session>,
    pub version: Arc<Version>,
    pub traffic: Arc<Traffic>,
    pub sender: Sender,
}

/// The last reply to a request, before its body is read.
pub(super) struct Answer {
    pub response: Response<ReplyBody>,
    pub permit: OwnedSemaphorePermit,
    /// This is `None` unless an SDK made the request, and another server has answered it.
    pub sdk: Option<(SdkOptions, ReplyExtra)>,
    pub has_body: bool,
}

impl Exchange {
    /// `gate` is for the first request. A request that is repeated or delayed passes the gate again.
    pub async fn send(
        self: Arc<Self>,
        request: Request<WasiBody>,
        options: RequestOptions,
        gate: BoxFuture<'static, Gate>,
    ) -> Result<Response<WasiBody>, Error> {
        let authority = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let Self { traffic, sender, .. } = &*self;
        let step = sender.step;
        let answer = if blobs::is_address(request.uri()) && SdkOptions::asks_for_blobs(request.headers()) {
            sender.unless_cut(self.answer_about_blobs(request)).await
        } else {
            sender.unless_cut(self.head(request, options, gate)).await
        };
        let Answer { response, permit, sdk, has_body } = answer.map_err(|failure| Untaken {
            failures: traffic.failures.clone(),
            step,
            authority: authority.clone(),
            failure,
        })?;
        let (mut head, body) = response.into_parts();
        let codings = Codings::of(&head.headers).filter(|_| has_body && sdk.is_some());
        let is_decodable = codings.as_ref().map(|codings| codings.obstacle().is_none());
        let mut content = Content::new(body, codings, permit, &traffic.read_ahead);
        let is_decoded = matches!((&sdk, is_decodable), (Some((SdkOptions { decode: true, .. }, _)), Some(true)));
        if is_decoded {
            content.decode(&traffic.windows, Mislabelled::Fails);
            // Both describe the compressed body, and code that trusted them would decode it again.
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let (number, source) = traffic.add_reply(sender, content);
        if let Some((_, mut extra)) = sdk {
            extra.compressed = (is_decodable.is_some() && !is_decoded).then_some(number);
            extra.put(&mut head.headers);
        }
        let reply = Reply {
            source,
            traffic: traffic.clone(),
            step,
            authority,
            cut: head.extensions.remove(),
            has_ended: false,
        };
        Ok(Response::from_parts(head, reply.boxed_unsync()))
    }

    async fn head(
        self: &Arc<Self>,
        request: Request<WasiBody>,
        options: RequestOptions,
        gate: BoxFuture<'static, Gate>,
    ) -> Result<Answer, Failure> {
        let Self { session, traffic, sender, .. } = &**self;
        let (mut head, body) = request.into_parts();
        // The body is read before any refusal, because in release 1's TypeScript components `fetch` never settles
        // while its body is unwritten.
        let read = traffic.read(body).await;
        let Some(origin) = origin_of(&head.uri).filter(|_| head.method != Method::CONNECT) else {
            return Err(denied(
                "a request needs a valid host, no credentials in its URL, and a method other than CONNECT",
            ));
        };
        let allowed = self.allow(&origin).map_err(denied)?;
        let permit = traffic.open_request()?;
        let sdk = SdkOptions::take(&mut head.headers)?;

        let (mut body, mut held) = read?;
        let written = body.len();
        let mut filler = Filler::new(&**session, &origin);
        let path = filler.fill_request(&mut head, &mut body).await?;
        let secrets = filler.into_sent();
        held.merge(traffic.hold(body.len().saturating_sub(written) + path.len())?);
        // The URL is rebuilt from the origin that was checked, and the client derives these two from it and the body.
        head.uri = Uri::try_from([origin.to_string().as_bytes(), &path].concat())
            .map_err(|_| denied("the URL is not valid"))?;
        head.headers.remove(header::HOST);
        head.headers.remove(header::CONTENT_LENGTH);
        if let Some(id) = sdk.as_ref().and_then(|sdk| sdk.body_blob.as_ref()) {
            if !body.is_empty() {
                return Err(blobs::two_bodies());
            }
            // This comes after the secrets are filled in, since anyone may have chosen the blob's type.
            let blob = self.open_blob(id, None).await?.blob;
            blobs::describe_body(&mut head.headers, &blob.media_type, blob.bytes);
            head.extensions.insert(BlobBody { exchange: self.clone(), id: blob.id, stop: traffic.stop_for(sender) });
        } else if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&head.method) {
            head.headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        head.headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        if let Some(span) = session.span(sender.attempt) {
            span.add_to(&mut head.headers);
        }
        let timeouts = Timeouts {
            connect: sdk.as_ref().and_then(|sdk| sdk.connect_timeout_ms).map(Duration::from_millis),
            reply: sdk.as_ref().and_then(|sdk| sdk.reply_timeout_ms).map(Duration::from_millis),
            total: options
                .first_byte_timeout
                .map(|limit| limit.saturating_add(options.connect_timeout.unwrap_or_default())),
        };

        if gate.await == Gate::StepOver {
            return Err(CallError::StepOver.into_failure(&origin));
        }
        let mut chain = Chain::new(Request::from_parts(head, body.into()), origin, secrets);
        let mode = sdk.as_ref().map(|sdk| sdk.redirect).unwrap_or_default();
        let response = self.send_chain(&mut chain, allowed, mode, timeouts).await?;
        let location = response.headers().get(header::LOCATION).filter(|_| is_redirect(response.status()));
        let location = location.map(|location| chain.describe(location.as_bytes()));
        let has_body = chain.request.method() != Method::HEAD
            && ![StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED].contains(&response.status());
        let extra = ReplyExtra { url: chain.final_url(), location, compressed: None };
        Ok(Answer { response: response.map(ReplyBody::Plain), permit, sdk: sdk.map(|sdk| (sdk, extra)), has_body })
    }

    /// Sends the chain's request, which has passed the gate, and then each that a redirect asks for.
    async fn send_chain(
        self: &Arc<Self>,
        chain: &mut Chain,
        mut allowed: Allowed,
        mode: RedirectMode,
        timeouts: Timeouts,
    ) -> Result<Response<ResponseBody>, Failure> {
        loop {
            let mut request = chain.request.clone();
            let stop_sending = request.extensions_mut().get_mut::<BlobBody>().map(BlobBody::stop_separately);
            let checked =
                CheckedRequest { request, origin: chain.origin.clone(), allowed, caller: self.clone(), timeouts };
            let response = self.session.send(self.sender.attempt, checked).await?;
            let status = response.status();
            let location = response.headers().get(header::LOCATION).map(HeaderValue::as_bytes);
            match (mode, location) {
                _ if !is_redirect(status) => return Ok(response),
                (RedirectMode::Manual, _) | (RedirectMode::Follow, None) => return Ok(response),
                (RedirectMode::Error, _) => return Err(chain.refusal(status, location, "which this request forbids")),
                (RedirectMode::Follow, Some(location)) => {
                    let from = chain.origin.clone();
                    chain.follow(status, location)?;
                    let refused = |reason| denied(format!("{from} redirected the request, but {reason}"));
                    allowed = self.allow(&chain.origin).map_err(refused)?;
                }
            }
            drop(response);
            if let Some(stop) = stop_sending {
                stop.cancel();
            }
            if !self.may_leave().await {
                return Err(CallError::StepOver.into_failure(&chain.origin));
            }
        }
    }

    fn allow(&self, origin: &Origin) -> Result<Allowed, String> {
        if blobs::is_reserved(origin) {
            return Err(format!("{origin} is no server; to reach a blob, use the attempt's own functions for blobs"));
        }
        OriginPattern::allow(&self.version.deployment.allow_http, origin).ok_or_else(|| {
            format!(
                "this version may not call {origin}; add it to `allow_http` in handler.toml, or deploy with \
                 `--allow-http {origin}`"
            )
        })
    }
}

#[async_trait]
impl Caller for Exchange {
    fn share(&self) -> Share {
        self.traffic.sockets.clone()
    }

    async fn wait(&self, shortage: BoxFuture<'_, ()>) {
        self.traffic.read_ahead.has_waited.cancel();
        self.session.wait_for_host(self.sender.attempt, shortage).await;
    }

    /// The host may have lost the run since the request passed the gate.
    async fn may_leave(&self) -> bool {
        let gate = self.session.clone().gate(self.sender.attempt);
        // That gate is for a request made now, so this one's attempts must still be open after the gate was made.
        !self.traffic.is_over() && gate.await == Gate::Open
    }

    /// A deadline stands still while a request waits for a socket. If the other requests hung meanwhile, they would keep
    /// their sockets, and the wait would last for ever. So each of them is then timed by itself.
    fn overdue(&self) -> BoxFuture<'static, ()> {
        let session = self.session.clone();
        let has_waited = self.traffic.read_ahead.has_waited.clone();
        let start = session.now();
        Box::pin(async move {
            has_waited.cancelled().await;
            session.outlast_attempts(start).await;
        })
    }
}
