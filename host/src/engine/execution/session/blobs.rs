//! Writes and reads blobs for a body, and keeps a stalled or failing store from using up that body's attempts.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::engine::types::BlobRead;
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::{Code, Error};
use crate::model::work::AttemptId;
use crate::sandbox::{BlobChunks, BlobUpload, OpenBlob};
use crate::store::StoreError;

/// This much of each wait for a piece counts towards the timeout. A transfer is nearly always waiting for the store, so
/// it would otherwise never time out.
const USUAL_PIECE_MS: u64 = 100;

/// A read in progress.
struct Reader {
    session: Arc<Session>,
    attempt: Option<AttemptId>,
    id: String,
    /// The offsets of the bytes that are still to come.
    left: Range<u64>,
    chunks: BlobChunks,
}

impl Session {
    pub(super) async fn write_blob(&self, attempt: Option<AttemptId>, upload: BlobUpload<'_>) -> Result<Blob, Error> {
        // The host cannot repeat an upload that the store has broken off, so that fails the attempt. The next attempt
        // then waits here for the store, and an outage costs one attempt at most.
        let synced = self.as_store_time_of(attempt, self.owner.outbox.sync()).await;
        synced.map_err(|_| Error::new(Code::Unavailable, "the host has lost the run, so it stores no blob for it"))?;

        // Whenever the upload is not waiting for the guest's next chunk, it is waiting for the store.
        let BlobUpload { media_type, bytes, mut chunks } = upload;
        let wait = Mutex::new(Some(self.begin_store_time(attempt, USUAL_PIECE_MS)));
        let chunks = stream::poll_fn(|context| {
            *wait.lock() = None;
            let chunk = chunks.poll_next_unpin(context);
            *wait.lock() = chunk.is_ready().then(|| self.begin_store_time(attempt, USUAL_PIECE_MS));
            chunk
        });
        self.deps().blobs.put(&self.header.namespace, media_type.as_deref(), None, bytes, chunks).await
    }

    pub(super) async fn read_blob(
        self: Arc<Self>,
        attempt: Option<AttemptId>,
        id: &str,
        range: Option<ByteRange>,
    ) -> Result<OpenBlob, Error> {
        let BlobRead { blob, range, body } = {
            let _wait = self.begin_store_time(attempt, USUAL_PIECE_MS);
            self.retry_blob_read(|| self.deps().blobs.open(&self.header.namespace, id, range)).await?
        };
        let reader = Reader { session: self, attempt, id: blob.id.clone(), left: range.clone(), chunks: body };
        // A guest may ask for a chunk and never come back for it. So each read has a task, and its wait always ends.
        let chunks = stream::try_unfold(reader, |mut reader| async {
            let read = tokio::spawn(async { Ok(reader.next().await?.map(|chunk| (chunk, reader))) });
            let interrupted = |_| Error::new(Code::Unavailable, "the read of a blob was interrupted in the host");
            AbortOnDropHandle::new(read).await.map_err(interrupted)?
        });
        Ok(OpenBlob { blob, range, chunks: chunks.boxed() })
    }

    async fn retry_blob_read<T, F: Future<Output = Result<T, Error>>>(&self, read: impl Fn() -> F) -> Result<T, Error> {
        self.deps().storage.retry_while_unavailable(read).await.map_err(StoreError::from)?
    }
}

impl Reader {
    /// After an outage of the store, the read goes on from where it was.
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let Self { session, attempt, id, left, chunks } = self;
        let _wait = session.begin_store_time(*attempt, USUAL_PIECE_MS);
        let chunk = match chunks.try_next().await {
            Err(error) if error.code == Code::Unavailable => {
                let rest = ByteRange::Span { start: left.start, end: Some(left.end) };
                let reopen = || async {
                    let mut body = session.deps().blobs.open(&session.header.namespace, id, Some(rest)).await?.body;
                    Ok((body.try_next().await?, body))
                };
                let (chunk, reopened) = session.retry_blob_read(reopen).await?;
                *chunks = reopened;
                chunk
            }
            chunk => chunk?,
        };
        left.start += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }
}
