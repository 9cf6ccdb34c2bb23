//! Request bodies: read up to a limit, and drained if refused.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;

use crate::model::error::{Code, Error};

const LONGEST_DRAIN: Duration = Duration::from_secs(30);

/// `too_large` makes the error from the size that was declared or seen.
pub async fn read(mut body: Body, limit: usize, too_large: impl Fn(usize) -> Error) -> Result<Vec<u8>, Error> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(too_large(declared));
    }
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Error::new(Code::InvalidRequest, format!("the body broke off: {error}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Err(too_large(bytes.len() + data.len()));
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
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
            let mut rest = std::mem::take(&mut self.0);
            runtime.spawn(async move {
                tokio::time::timeout(LONGEST_DRAIN, async { while let Some(Ok(_)) = rest.frame().await {} }).await
            });
        }
    }
}
