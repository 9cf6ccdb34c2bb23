//! Reads replies into memory before the guest asks for them, when they hold something that their run is waiting for.
//!
//! A body may await the headers of many replies before it reads any of them, or may leave a reply half read. Such a reply
//! would otherwise keep its socket or its decoder's memory, and the run would wait for itself.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use http_body::Frame;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::model::limits::MIB;

/// The most that the host reads ahead for one run.
pub const READ_AHEAD_BYTES: usize = 32 * MIB;
/// About what a queued frame takes beside its data.
const FRAME_BYTES: usize = 256;

type Item = io::Result<Frame<Bytes>>;

#[derive(Clone)]
pub struct ReadAhead {
    bytes: Arc<Semaphore>,
    /// This is cancelled when the run first has to wait. Until then each reply is read only one frame ahead.
    pub has_waited: CancellationToken,
}

impl ReadAhead {
    pub fn new(bytes: Arc<Semaphore>) -> Self {
        Self { bytes, has_waited: CancellationToken::new() }
    }

    /// Returns the same frames. `frames` is dropped as soon as it ends, or the returned stream is dropped.
    pub fn of(&self, mut frames: impl Stream<Item = Item> + Send + Unpin + 'static) -> BoxStream<'static, Item> {
        let Self { bytes, has_waited } = self.clone();
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let reader = sender.clone();
        let pump = async move {
            let next_frame = Arc::new(Semaphore::new(1));
            while let Some(item) = frames.next().await {
                let size = FRAME_BYTES + item.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len);
                let room = async {
                    has_waited.cancelled().await;
                    bytes.clone().acquire_many_owned(size as u32).await
                };
                let is_last = item.is_err();
                let queued = tokio::select! {
                    biased;
                    permit = next_frame.clone().acquire_owned() => (item, permit),
                    // A frame is a slice of a larger buffer, which only a copy lets go of.
                    permit = room => (item.map(|frame| frame.map_data(|data| Bytes::copy_from_slice(&data))), permit),
                };
                if sender.send(queued).is_err() || is_last {
                    return;
                }
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = reader.closed() => {}
                () = pump => {}
            }
        });
        futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(|(item, _permit)| item).boxed()
    }
}
