//! Bounds the routes that read or write much of the store: how many requests each serves at once, and how slowly a client may
//! take a file. Each route has a limit of its own, so that none holds up another, or a listing.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::TIME_PER_BYTE;
use crate::model::error::{Code, Error};

/// Each route, the name of its requests, how many it serves at once, and whether its client must keep pace. An export or
/// a backup holds a temporary file and about 1 MiB of buffers until its last byte is sent. A check holds one component in
/// memory. The transfer of a blob holds one or two pieces, and its client may work on the bytes as they come.
const ROUTES: [(&str, &str, usize, bool); 5] = [
    ("/v1/runs/{id}/export", "exports", 16, true),
    ("/v1/backup", "backups", 2, true),
    ("/v1/verify", "checks of its data", 2, true),
    ("/v1/blobs", "uploads of blobs", 2 * NAMESPACE_TRANSFERS, false),
    ("/v1/blobs/{id}", "downloads of blobs", 2 * NAMESPACE_TRANSFERS, false),
];
/// A client that need not keep pace can hold its place for ever, so no namespace gets all the places of such a route.
const NAMESPACE_TRANSFERS: usize = 64;

pub struct Transfers([Transfer; ROUTES.len()]);

/// The limits of one route.
pub struct Transfer {
    route: &'static str,
    name: &'static str,
    most: usize,
    is_paced: bool,
    permits: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
    client_timeout: Duration,
}

impl Transfers {
    pub fn new(client_timeout: Duration) -> Self {
        Self(ROUTES.map(|(route, name, most, is_paced)| {
            let permits = Arc::new(Semaphore::new(most));
            Transfer { route, name, most, is_paced, permits, shares: Mutex::default(), client_timeout }
        }))
    }

    pub fn at(&self, route: &str) -> Option<&Transfer> {
        self.0.iter().find(|transfer| transfer.route == route)
    }
}

impl Transfer {
    fn share_of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.retain(|_, share| share.strong_count() > 0);
        shares.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(NAMESPACE_TRANSFERS));
            shares.insert(namespace.into(), Arc::downgrade(&share));
            share
        })
    }

    /// Awaits `reply` once the route has room. A request that finds none within the client's timeout is refused.
    pub async fn serve(&self, namespace: &str, reply: impl Future<Output = Response>) -> Result<Response, Error> {
        let Self { name, most, is_paced, client_timeout, .. } = *self;
        let share = self.share_of(namespace);
        let room =
            async { Some([share.acquire_owned().await.ok()?, self.permits.clone().acquire_owned().await.ok()?]) };
        let Ok(Some(permits)) = tokio::time::timeout(client_timeout, room).await else {
            let most = most.min(NAMESPACE_TRANSFERS);
            let message = format!("the host is serving {most} {name}, which is its limit; try again when one is done");
            return Err(Error::new(Code::Overloaded, message));
        };
        Ok(reply.await.map(|body| match body.size_hint().exact() {
            Some(_) => body,
            None => Body::new(Paced {
                body,
                deadline: is_paced.then(|| Instant::now() + client_timeout),
                _permits: permits,
            }),
        }))
    }
}

/// A file on its way to a client. It breaks off if the client misses a deadline. The listener closes a connection that makes
/// no progress at all.
struct Paced {
    body: Body,
    deadline: Option<Instant>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl HttpBody for Paced {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(Ok(frame)) = &frame
            && let Some(deadline) = &mut self.deadline
        {
            if Instant::now() > *deadline {
                return Poll::Ready(Some(Err(axum::Error::new("the client reads too slowly"))));
            }
            *deadline += TIME_PER_BYTE * frame.data_ref().map_or(0, Bytes::len) as u32;
        }
        Poll::Ready(frame)
    }
}
