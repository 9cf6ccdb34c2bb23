//! Bounds the memory that all requests and replies hold together. A request that would exceed the bound gets 503.

mod transfers;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::transfers::Transfers;
use super::webhooks;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::limits::{COMPONENT_BYTES, KIB, MIB};

/// The budget for all request bodies together. Replies have a separate budget of the same size. Real use is higher,
/// since a payload is copied a few times on its way to the disk.
const HELD_BYTES: usize = 64 * MIB;
/// A body of at most this size is not counted, so that large bodies cannot crowd it out. The limit on connections
/// bounds the memory that small bodies hold.
const SMALL_BYTES: usize = 16 * KIB;
/// Each byte of a request's body or of a download extends its deadline by this much. A client must therefore keep up
/// 10 kB a second, and a slow one cannot hold its part of the budget for ever.
pub const TIME_PER_BYTE: Duration = Duration::from_micros(100);
/// A page of a list can be 4 MiB, so only this many pages are built at a time.
const PAGES: usize = 16;

/// In `pages`, a permit stands for one page. In the others, it stands for one byte.
pub struct MemoryBudget {
    payloads: Arc<Semaphore>,
    components: Arc<Semaphore>,
    replies: Arc<Semaphore>,
    /// The requests to webhook handlers and their replies, which so take nothing from callers that have a token.
    webhooks: Arc<Semaphore>,
    pages: Semaphore,
    transfers: Transfers,
    client_timeout: Duration,
}

/// The part of the budget that one request's body holds until the request is answered.
pub struct Reservation {
    pool: Arc<Semaphore>,
    held: Mutex<Option<OwnedSemaphorePermit>>,
    pub client_timeout: Duration,
}

impl Reservation {
    pub fn is_counted(&self) -> bool {
        self.held.lock().is_some()
    }

    pub fn release(&self) {
        self.held.lock().take();
    }

    /// Reserves `more` bytes, which bring the body to `size` bytes in all.
    pub fn grow(&self, more: usize, size: usize) -> Result<(), Error> {
        if size > SMALL_BYTES {
            let permit = take(&self.pool, more)?;
            let mut held = self.held.lock();
            match &mut *held {
                Some(earlier) => earlier.merge(permit),
                None => *held = Some(permit),
            }
        }
        Ok(())
    }
}

fn take(pool: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
    let permit = u32::try_from(bytes).ok().and_then(|bytes| pool.clone().try_acquire_many_owned(bytes).ok());
    let message = "the host holds too many large requests or replies at once; try again shortly";
    permit.ok_or_else(|| Error::new(Code::Overloaded, message))
}

/// A reply's body, which counts against the budget until its last byte has been written to the socket.
struct CountedBytes {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl MemoryBudget {
    pub fn new(client_timeout: Duration) -> Self {
        let [payloads, components, replies, webhooks] =
            [HELD_BYTES, COMPONENT_BYTES, HELD_BYTES, HELD_BYTES].map(|size| Arc::new(Semaphore::new(size)));
        let transfers = Transfers::new(client_timeout);
        Self { payloads, components, replies, webhooks, pages: Semaphore::new(PAGES), transfers, client_timeout }
    }

    /// Runs the route, and counts the bodies of the request and the reply against the budget.
    pub async fn serve(&self, mut request: Request, next: Next) -> Result<Response, Error> {
        let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
        let is_claim = route == Some("/v1/queues/{queue}/claim");
        let webhooks = route.filter(|route| route.starts_with(webhooks::PREFIX)).map(|_| &self.webhooks);
        let is_read = webhooks.is_none() && [Method::GET, Method::HEAD].contains(request.method());
        let transfer = route.and_then(|route| self.transfers.at(route));
        let host = request.extensions().get::<Host>().filter(|_| transfer.is_some());
        let namespace = host.map(|host| host.namespace_name().to_owned()).unwrap_or_default();
        let (head, body) = if is_read && let Some(transfer) = transfer {
            transfer.serve(&namespace, next.run(request)).await?.into_parts()
        } else if is_read {
            let is_page = !matches!(route, Some("/healthz" | "/v1/runs/{id}" | "/links/{token}"));
            let _page_permit = if is_page { self.pages.acquire().await.ok() } else { None };
            next.run(request).await.into_parts()
        } else {
            let pool = if route == Some("/v1/components") { &self.components } else { &self.payloads };
            let reservation = Arc::new(Reservation {
                pool: webhooks.unwrap_or(pool).clone(),
                held: Mutex::default(),
                client_timeout: self.client_timeout,
            });
            request.extensions_mut().insert(reservation.clone());
            let is_small = request.body().size_hint().upper().is_some_and(|size| size <= SMALL_BYTES as u64);
            match transfer.filter(|_| !is_small) {
                Some(transfer) => transfer.serve(&namespace, next.run(request)).await?.into_parts(),
                None => next.run(request).await.into_parts(),
            }
        };
        let Some(size) = body.size_hint().exact().map(|size| size as usize).filter(|&size| size > SMALL_BYTES) else {
            return Ok(Response::from_parts(head, body));
        };
        let permit = if is_claim {
            // The tasks are leased already, so a refusal would cost each an attempt.
            self.replies.clone().acquire_many_owned(size as u32).await.expect("the budget is never closed")
        } else {
            take(webhooks.unwrap_or(&self.replies), size.min(HELD_BYTES))?
        };
        let bytes = axum::body::to_bytes(body, size).await.expect("a body of a known size is in memory");
        Ok(Response::from_parts(head, Body::from(Bytes::from_owner(CountedBytes { bytes, _permit: permit }))))
    }
}
