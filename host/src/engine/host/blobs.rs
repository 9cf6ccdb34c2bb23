//! The methods of [`Host`] for blobs.

use std::io;

use bytes::Bytes;
use futures::Stream;

use super::Host;
use crate::engine::types::{BlobRead, Caller, NewBlob};
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::Error;

impl Host {
    /// Stores up to 1 GiB, and returns the handle once all of it is synced. If this fails or is dropped, nothing is kept.
    ///
    /// The blob is removed after a day, unless a run's journal or a schedule's input has its id by then.
    pub async fn put_blob(&self, new: NewBlob, body: impl Stream<Item = io::Result<Bytes>>) -> Result<Blob, Error> {
        let Caller { namespace, token_name } = &self.caller;
        self.engine.blobs.put(namespace, new.media_type.as_deref(), token_name.as_deref(), new.bytes, body).await
    }

    /// Opens a blob, or a range of it, as a stream.
    pub async fn get_blob(&self, id: &str, range: Option<ByteRange>) -> Result<BlobRead, Error> {
        if self.is_worker {
            self.check_worker_may_read(id).await?;
        }
        self.engine.blobs.open(&self.caller.namespace, id, range).await
    }
}
