//! `wasi:http`: in step bodies only, to allowed origins only, and never ahead of the journal.

mod blob_body;
mod blobs;
mod call_error;
mod client;
mod connector;
mod decode;
mod exchange;
mod failures;
#[cfg(test)]
pub mod fuzz;
mod guard;
mod placeholders;
mod pool;
mod proxy;
mod read_ahead;
mod redirect;
mod reply;
mod sdk;
mod traffic;

use std::sync::Arc;

use http::HeaderValue;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::HttpResult;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler::Host as _;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, HostOutgoingRequest as _, Method};
use wasmtime_wasi_http::p2::body::HostOutgoingBody;
use wasmtime_wasi_http::p2::types::{HostFutureIncomingResponse, HostOutgoingRequest};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};

pub use self::call_error::CallError;
pub use self::client::Client;
pub use self::exchange::CheckedRequest;
use self::exchange::Exchange;
use self::failures::Untaken;
pub use self::proxy::Proxy;
pub use self::reply::ResponseBody;
use self::traffic::Traffic;
use super::Session;
use super::guest::Guest;
use crate::model::Operation;
use crate::model::error::Code;
use crate::model::failure::{Failure, code};
use crate::model::limits::{KIB, MIB, OPEN_ATTEMPTS};
use crate::model::version::Version;
use crate::model::work::AttemptId;

/// A request's body is held whole, so that secrets can be filled in and its length stated.
const REQUEST_BYTES: usize = 32 * MIB;
/// The limit for the bodies of all of an instance's requests together.
const HELD_BYTES: usize = 2 * REQUEST_BYTES;
const OPEN_REQUESTS: usize = OPEN_ATTEMPTS;
/// With the cap on resources, these bound what the host holds for requests that are being built.
const HEADER_BYTES: usize = 32 * KIB;
const CHUNK_BYTES: usize = 16 * KIB;
const WORD_BYTES: usize = 512;
/// A guest waits for the host after every second chunk, which would make a large blob slow. So a few uploads at a time
/// get larger chunks.
const BLOB_CHUNK_BYTES: usize = 256 * KIB;
const QUICK_UPLOADS: usize = 8;

const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("stepwell/", env!("CARGO_PKG_VERSION")));

fn denied(message: impl Into<String>) -> Failure {
    Failure::permanent(code::HTTP_DENIED, message)
}

fn failed(message: String) -> Failure {
    Failure::retryable(code::HTTP_FAILED, message)
}

/// It is retryable for the sake of another body, which may have been waiting for the same request.
fn attempt_is_over() -> Failure {
    Failure::retryable(code::INTERRUPTED, "the step's attempt has ended, so its code can make no more requests")
}

fn unfinished_body() -> Failure {
    failed("the guest did not finish the request's body".into())
}

fn too_large() -> Failure {
    let message = format!(
        "a request's body may have {REQUEST_BYTES} bytes, and all open ones {HELD_BYTES}; send less at once, or send a \
         blob as the body"
    );
    Failure::permanent(Code::TooLarge.as_str(), message)
}

/// One instance's requests.
pub struct Outbound {
    context: WasiHttpCtx,
    hooks: Hooks,
}

struct Hooks {
    session: Arc<dyn Session>,
    version: Arc<Version>,
    /// Made at the first request, and dropped when no attempt is open.
    traffic: Option<Arc<Traffic>>,
    /// The step and the attempt behind the request that is being handed to wasmtime.
    running: (Operation, Option<AttemptId>),
    /// How many of the instance's requests have had an SDK's options.
    sdk_requests: usize,
    /// The size of the chunks of the body that wasmtime is about to make.
    chunk_bytes: usize,
    /// Made at the first upload of a blob.
    quick_uploads: Option<Arc<Semaphore>>,
}

impl Drop for Hooks {
    fn drop(&mut self) {
        if let Some(traffic) = &self.traffic {
            traffic.end();
        }
    }
}

impl Outbound {
    pub fn new(session: Arc<dyn Session>, version: Arc<Version>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(HEADER_BYTES);
        let hooks = Hooks {
            session,
            version,
            traffic: None,
            running: (0, None),
            sdk_requests: 0,
            chunk_bytes: CHUNK_BYTES,
            quick_uploads: None,
        };
        Self { context, hooks }
    }
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        self.sdk_requests += usize::from(request.headers().contains_key(sdk::OPTIONS));
        let (step, attempt) = self.running;
        let traffic = self.traffic.get_or_insert_with(|| Arc::new(Traffic::new())).clone();
        let sender = traffic.admit(step, attempt);
        let exchange = Exchange { session: self.session.clone(), version: self.version.clone(), traffic, sender };
        let gate = self.session.clone().gate(attempt);
        Box::new(async move {
            let response = Arc::new(exchange).send(request, options.unwrap_or_default(), gate).await?;
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_error_from_connect(&mut self, error: &std::io::Error) -> ErrorCode {
        ErrorCode::InternalError(error.get_ref().and_then(|cause| cause.downcast_ref()).map(Untaken::report))
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        self.chunk_bytes
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.outbound.hooks, table: &mut self.table, ctx: &mut self.outbound.context }
    }
}

type Request = Resource<HostOutgoingRequest>;
type Options = Option<Resource<RequestOptions>>;

impl Guest {
    /// Handler code is refused at once, so that the refusal comes at the same point on replay.
    fn handle(&mut self, request: Request, options: Options) -> HttpResult<Resource<HostFutureIncomingResponse>> {
        if !self.in_body() || self.bodies.is_stray() {
            self.table.delete(request)?;
            options.map(|options| self.table.delete(options)).transpose()?;
            let refusal = if self.in_body() { attempt_is_over() } else { Failure::request_outside_a_body() };
            return Err(ErrorCode::InternalError(Some(refusal.message)).into());
        }
        self.allow_for_sdk_headers(self.outbound.hooks.sdk_requests);
        self.outbound.hooks.running = (self.bodies.entered(), self.bodies.running());
        self.http().handle(request, options)
    }

    /// Makes a request's body, with larger chunks if the request is already addressed to the blobs.
    fn body_of(&mut self, request: Request) -> wasmtime::Result<Result<Resource<HostOutgoingBody>, ()>> {
        let is_upload = self.table.get(&request)?.authority.as_deref() == Some(blobs::AUTHORITY);
        let uploads = &mut self.outbound.hooks.quick_uploads;
        let uploads = is_upload.then(|| uploads.get_or_insert_with(|| Arc::new(Semaphore::new(QUICK_UPLOADS))).clone());
        let Some(permit) = uploads.and_then(|uploads| uploads.try_acquire_owned().ok()) else {
            return self.http().body(request);
        };
        self.outbound.hooks.chunk_bytes = BLOB_CHUNK_BYTES;
        let made = self.http().body(Resource::new_borrow(request.rep()));
        self.outbound.hooks.chunk_bytes = CHUNK_BYTES;
        // Asking twice for one request's body fails, and must not tie up a second permit.
        if let Ok(Ok(_)) = made {
            let keep_permit = move |error| {
                let _held_by_the_body = &permit;
                error
            };
            let body = &mut self.table.get_mut(&request)?.body;
            *body = body.take().map(|body| body.map_err(keep_permit).boxed_unsync());
        }
        made
    }

    pub fn http_failure(&self, authority: &str) -> Option<Failure> {
        if !self.in_body() {
            return Some(self.launch.session.refuse_request());
        } else if self.bodies.is_stray() {
            return Some(attempt_is_over());
        }
        self.traffic()?.failures.latest(self.bodies.entered(), authority)
    }

    pub(super) fn traffic(&self) -> Option<&Traffic> {
        self.outbound.hooks.traffic.as_deref()
    }

    /// Aborts every request and stream. What is left of them is ready, with an error.
    pub fn cut_all_requests(&mut self) {
        let Some(traffic) = self.outbound.hooks.traffic.take() else { return };
        self.is_spent |= self.has_leaked();
        traffic.end();
        for resource in self.table.iter_mut() {
            if let Some(pending @ HostFutureIncomingResponse::Pending(_)) = resource.downcast_mut() {
                *pending = HostFutureIncomingResponse::Ready(Err(Error::ConnectionTerminated));
            }
        }
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    linker.instance("wasi:http/outgoing-handler@0.2.12")?.func_wrap(
        "handle",
        |mut store: StoreContextMut<Guest>, (request, options): (Request, Options)| match store
            .data_mut()
            .handle(request, options)
        {
            Ok(pending) => Ok((Ok(pending),)),
            Err(error) => Ok((Err(error.downcast()?),)),
        },
    )?;
    let mut types = linker.instance("wasi:http/types@0.2.12")?;
    types.func_wrap("[method]outgoing-request.body", |mut store: StoreContextMut<Guest>, (request,): (Request,)| {
        Ok((store.data_mut().body_of(request)?,))
    })?;
    // wasmtime would keep a method or an authority of any length, for each request being built.
    types.func_wrap(
        "[method]outgoing-request.set-method",
        |mut store: StoreContextMut<Guest>, (request, method): (Request, Method)| match method {
            Method::Other(word) if word.len() > WORD_BYTES => Ok((Err(()),)),
            method => Ok((store.data_mut().http().set_method(request, method)?,)),
        },
    )?;
    types.func_wrap(
        "[method]outgoing-request.set-authority",
        |mut store: StoreContextMut<Guest>, (request, authority): (Request, Option<String>)| match authority {
            Some(word) if word.len() > WORD_BYTES => Ok((Err(()),)),
            authority => Ok((store.data_mut().http().set_authority(request, authority)?,)),
        },
    )
}
