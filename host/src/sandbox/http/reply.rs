//! A reply's body, which streams to the guest until the wave ends.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Wave, failed};

/// A body from the network, or a canned one from a simulated host.
pub type ResponseBody = Either<Incoming, Full<Bytes>>;
/// The content and the request's permit. This is emptied when the body or the wave ends, which frees the connection and
/// the permit.
pub type Source = Mutex<Option<(ResponseBody, OwnedSemaphorePermit)>>;

pub struct Reply {
    pub source: Arc<Source>,
    pub wave: Arc<Wave>,
    pub authority: String,
    pub has_ended: bool,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = wasmtime_wasi_http::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { source, wave, authority, has_ended } = &mut *self;
        let mut source = source.lock();
        let cause = match source.as_mut().map(|(body, _)| Pin::new(body).poll_frame(context)) {
            None if *has_ended => return Poll::Ready(None),
            None => "its step is over".into(),
            Some(frame) => match ready!(frame) {
                Some(Ok(frame)) => return Poll::Ready(Some(Ok(frame))),
                Some(Err(error)) => anyhow::Error::from_boxed(error).root_cause().to_string(),
                None => {
                    *source = None;
                    *has_ended = true;
                    return Poll::Ready(None);
                }
            },
        };
        *source = None;
        Poll::Ready(Some(Err(wave.report(authority, failed(format!("the reply from {authority} broke off: {cause}"))))))
    }
}
