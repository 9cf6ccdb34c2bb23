//! Request bodies: read up to a limit, and drained if refused.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::room::Share;
use crate::model::error::{Code, Error};

/// So a body must come at 10 kB a second, and one that drips cannot hold its room for ever.
const TIME_FOR_A_BYTE: Duration = Duration::from_micros(100);
const LONGEST_DRAIN: Duration = Duration::from_secs(30);

/// `too_large` makes the error from the size that was declared or seen.
pub async fn read(request: Request, limit: usize, too_large: impl Fn(usize) -> Error) -> Result<Vec<u8>, Error> {
    let (head, mut body) = request.into_parts();
    let share = head.extensions.get::<Arc<Share>>().expect("each request with a body has one");
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(too_large(declared));
    }
    let (mut bytes, mut deadline) = (Vec::new(), Instant::now() + share.client_timeout);
    let too_slow = |_| Error::new(Code::TooSlow, "the body stalled, or came too slowly; send the request again");
    while let Some(frame) = tokio::time::timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|error| Error::new(Code::InvalidRequest, format!("the body broke off: {error}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Err(too_large(bytes.len() + data.len()));
        }
        share.grow(data.len(), bytes.len() + data.len())?;
        deadline = (deadline + TIME_FOR_A_BYTE * data.len() as u32).min(Instant::now() + share.client_timeout);
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

pub async fn drain(mut body: Body) {
    while let Some(Ok(_)) = body.frame().await {}
}

/// Reads what is left when it is dropped. Closing a socket with unread bytes resets it, and a
/// client that is still sending would never see why it was refused.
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
