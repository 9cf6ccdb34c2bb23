//! Reads request bodies within limits on size and time, and drains the body of a refused request.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::memory_budget::{Reservation, TIME_PER_BYTE};
use crate::model::error::{Code, Error};

const LONGEST_DRAIN: Duration = Duration::from_secs(30);

/// Reads a whole body of at most `limit` bytes. `too_large` builds the error for a larger one, from its declared size
/// or from the number of bytes received so far.
pub async fn read(request: Request, limit: usize, too_large: impl Fn(usize) -> Error) -> Result<Vec<u8>, Error> {
    let (head, mut body) = request.into_parts();
    let reservation = head.extensions.get::<Arc<Reservation>>().expect("each request with a body has one");
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(too_large(declared));
    }
    let mut bytes = Vec::new();
    let mut deadline = Instant::now() + reservation.client_timeout;
    let too_slow = |_| Error::new(Code::TooSlow, "the body stalled, or came too slowly; send the request again");
    while let Some(frame) = tokio::time::timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|error| Error::new(Code::InvalidRequest, format!("the body broke off: {error}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Err(too_large(bytes.len() + data.len()));
        }
        reservation.grow(data.len(), bytes.len() + data.len())?;
        deadline = (deadline + TIME_PER_BYTE * data.len() as u32).min(Instant::now() + reservation.client_timeout);
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Returns a body as a stream, which fails if the client stalls. The time between two reads is not the client's, and
/// the stream holds no memory that grows, so any progress is enough.
pub fn stream(request: Request) -> impl Stream<Item = io::Result<Bytes>> {
    let reservation = request.extensions().get::<Arc<Reservation>>().expect("each request with a body has one");
    let timeout = reservation.client_timeout;
    futures::stream::try_unfold(request.into_body().into_data_stream(), move |mut body| async move {
        let stalled = |_| io::Error::new(io::ErrorKind::TimedOut, "the client stalled");
        let chunk = tokio::time::timeout(timeout, body.next()).await.map_err(stalled)?;
        Ok(chunk.transpose().map_err(io::Error::other)?.map(|chunk| (chunk, body)))
    })
}

pub async fn drain(mut body: Body) {
    while let Some(Ok(_)) = body.frame().await {}
}

/// A body that reads and discards its remaining bytes when it is dropped. Closing a socket with unread bytes resets the
/// connection, and a client that is still sending would never see why it was refused.
pub struct Drained(pub Body);

impl http_body::Body for Drained {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if !self.0.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let rest = std::mem::take(&mut self.0);
            runtime.spawn(async { tokio::time::timeout(LONGEST_DRAIN, drain(rest)).await });
        }
    }
}
