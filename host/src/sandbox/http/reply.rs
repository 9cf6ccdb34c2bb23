//! A reply's body, which streams to the guest until its request is cut.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Either, Full, StreamBody};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::blob_body::{Unreadable, body_of};
use super::blobs::failure_of;
use super::client::Cut;
use super::decode::{Codings, Mislabelled, Windows};
use super::failed;
use super::read_ahead::ReadAhead;
use super::traffic::Traffic;
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::sandbox::BlobChunks;

/// A body from the network, or a canned one from a simulated host.
pub type ResponseBody = Either<Incoming, Full<Bytes>>;
/// This is emptied when the body ends or is cut, which frees the connection and the request's permit.
pub type Source = Mutex<Option<Content>>;

pub enum ReplyBody {
    Plain(ResponseBody),
    Blob(BlobChunks),
}

/// An error of the connection, as opposed to one of a decoder.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BrokeOff(String);

pub struct Content {
    body: UnsyncBoxBody<Bytes, io::Error>,
    /// The codings that can still be undone. After the first read, none can.
    codings: Option<Codings>,
    /// Counts the reply as an open request, until its attempt has ended.
    pub permit: Option<OwnedSemaphorePermit>,
}

impl Content {
    pub fn new(
        body: ReplyBody,
        codings: Option<Codings>,
        permit: OwnedSemaphorePermit,
        read_ahead: &ReadAhead,
    ) -> Self {
        let body = match body {
            ReplyBody::Plain(Either::Left(body)) => from_socket(body, read_ahead),
            ReplyBody::Plain(Either::Right(body)) => body.map_err(io::Error::other).boxed_unsync(),
            ReplyBody::Blob(chunks) => body_of(chunks.map_err(failure_of)).map_err(io::Error::other).boxed_unsync(),
        };
        Self { body, codings, permit: Some(permit) }
    }

    pub fn decode(&mut self, windows: &Windows, mislabelled: Mislabelled) {
        if let Some(codings) = self.codings.take() {
            let chunks = std::mem::take(&mut self.body).into_data_stream().boxed();
            self.body =
                StreamBody::new(codings.decode(chunks, windows, mislabelled).map_ok(Frame::data)).boxed_unsync();
        }
    }
}

/// A body that has arrived whole has let go of its socket, and so needs no task that reads ahead.
fn from_socket(mut body: Incoming, read_ahead: &ReadAhead) -> UnsyncBoxBody<Bytes, io::Error> {
    let broke_off = |error| io::Error::other(BrokeOff(anyhow::Error::new(error).root_cause().to_string()));
    let first = body.frame().now_or_never().flatten();
    let is_whole = body.is_end_stream();
    let frames = stream::iter(first).chain(BodyStream::new(body)).map_err(broke_off);
    if is_whole {
        StreamBody::new(frames).boxed_unsync()
    } else {
        StreamBody::new(read_ahead.of(frames)).boxed_unsync()
    }
}

pub struct Reply {
    pub source: Arc<Source>,
    pub traffic: Arc<Traffic>,
    pub step: Operation,
    pub authority: String,
    pub cut: Option<Cut>,
    pub has_ended: bool,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = wasmtime_wasi_http::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { source, traffic, step, authority, cut, has_ended } = &mut *self;
        let mut source = source.lock();
        let failure = match source.as_mut() {
            None if *has_ended => return Poll::Ready(None),
            None => failed(format!("the reply from {authority} broke off: its step is over")),
            Some(content) => match ready!(Pin::new(&mut content.body).poll_frame(context)) {
                Some(Ok(frame)) => {
                    content.codings = None;
                    return Poll::Ready(Some(Ok(frame)));
                }
                Some(Err(error)) => explain(&error, authority, cut.as_ref()),
                None => {
                    *source = None;
                    *has_ended = true;
                    return Poll::Ready(None);
                }
            },
        };
        *source = None;
        let message = traffic.failures.report(*step, authority, failure);
        Poll::Ready(Some(Err(Self::Error::InternalError(Some(message)))))
    }
}

fn explain(error: &io::Error, authority: &str, cut: Option<&Cut>) -> Failure {
    if let Some(Unreadable(failure)) = error.get_ref().and_then(|cause| cause.downcast_ref()) {
        failure.clone()
    } else if cut.is_some_and(Cut::was_overdue) {
        Failure::retryable(code::TIMEOUT, format!("the reply from {authority} took longer than its step's timeout"))
    } else if error.get_ref().is_some_and(|cause| cause.is::<BrokeOff>()) {
        failed(format!("the reply from {authority} broke off: {error}"))
    } else if error.kind() == io::ErrorKind::UnexpectedEof {
        // A reply with no stated length ends when its connection does, so only the decoder can see that it was cut.
        failed(format!("the reply from {authority} broke off: its compressed content is incomplete"))
    } else {
        Failure::permanent("invalid-reply", format!("the reply from {authority} cannot be decoded: {error}"))
    }
}
