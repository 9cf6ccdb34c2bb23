//! A blob as the body of a request to another server. It streams from the store, and never enters the guest.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use http::Request;
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::blobs::failure_of;
use super::exchange::{CheckedRequest, Exchange};
use crate::model::error::Code;
use crate::model::failure::Failure;

pub type RequestBody = UnsyncBoxBody<Bytes, Unreadable>;

/// Carries the failure to read a blob through hyper, or through a reply's body.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Unreadable(pub Failure);

/// A request's extension, which takes the place of its empty body. The blob is read anew each time that it is sent.
#[derive(Clone)]
pub struct BlobBody {
    pub exchange: Arc<Exchange>,
    pub id: String,
    /// Closes the connection. A server may answer before it has read the body, which would then outlive its attempt.
    pub stop: CancellationToken,
}

impl BlobBody {
    /// Returns a token that stops this copy of the body, and no other.
    pub fn stop_separately(&mut self) -> CancellationToken {
        self.stop = self.stop.child_token();
        self.stop.clone()
    }

    fn chunks(self) -> BoxStream<'static, Result<Bytes, Failure>> {
        let opened = async move { Ok(self.exchange.open_blob(&self.id, None).await?.chunks.map_err(failure_of)) };
        opened.try_flatten_stream().boxed()
    }
}

/// A request's extension with a body that can be sent only once, such as the command line's standard input.
#[derive(Clone)]
pub struct OneTimeBody(Arc<Mutex<Option<RequestBody>>>);

impl OneTimeBody {
    pub fn new(chunks: BoxStream<'static, io::Result<Bytes>>) -> Self {
        let unreadable =
            |error| Failure::permanent(Code::InvalidRequest.as_str(), format!("cannot read the body: {error}"));
        Self(Arc::new(Mutex::new(Some(body_of(chunks.map_err(unreadable))))))
    }

    /// A second request must fail, and not go out with an empty body.
    fn take(&self) -> RequestBody {
        let used = || Failure::permanent(Code::InvalidRequest.as_str(), "the body cannot be sent a second time");
        self.0.lock().take().unwrap_or_else(|| body_of(stream::iter([Err(used())])))
    }
}

/// Returns a request as hyper sends it.
pub fn with_body(mut request: Request<Bytes>) -> Request<RequestBody> {
    if let Some(body) = request.extensions_mut().remove::<OneTimeBody>() {
        return request.map(|_| body.take());
    }
    match request.extensions_mut().remove::<BlobBody>() {
        Some(blob) => request.map(|_| body_of(blob.chunks())),
        None => request.map(|bytes| Full::new(bytes).map_err(|never| match never {}).boxed_unsync()),
    }
}

pub fn body_of(chunks: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static) -> RequestBody {
    StreamBody::new(chunks.map_ok(Frame::data).map_err(Unreadable)).boxed_unsync()
}

impl CheckedRequest {
    /// Puts a blob's bytes in the request's body, for a network that takes each request whole.
    pub(crate) async fn load_blob(&mut self) -> Result<(), Failure> {
        if let Some(blob) = self.request.extensions_mut().remove::<BlobBody>() {
            let chunks: Vec<Bytes> = blob.chunks().try_collect().await?;
            *self.request.body_mut() = chunks.concat().into();
        }
        Ok(())
    }
}
