//! Streams a blob, or a range of it, out of the store.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::{Blobs, checksum};
use crate::engine::types::BlobRead;
use crate::model::blob::{self, BlobRow, ByteRange, PIECE_BYTES};
use crate::model::error::{Code, Error};

const PIECE: u64 = PIECE_BYTES as u64;

impl Blobs {
    /// A blob of another namespace gets the same error as one that does not exist.
    pub async fn find(&self, namespace: &str, id: &str) -> Result<BlobRow, Error> {
        if !blob::is_id(id) {
            let message =
                "that is not a blob's id, which is `blob_` and 32 hex digits; take it from a handle's `$blob`";
            return Err(Error::new(Code::BlobNotFound, message));
        }
        self.store.blob(namespace, id).await?.ok_or_else(|| {
            let message = format!(
                "there is no blob {id} in the namespace {namespace:?}; a blob that nobody holds is removed after a day"
            );
            Error::new(Code::BlobNotFound, message)
        })
    }

    pub async fn open(
        self: &Arc<Self>,
        namespace: &str,
        id: &str,
        range: Option<ByteRange>,
    ) -> Result<BlobRead, Error> {
        let row = self.find(namespace, id).await?;
        let blob = row.handle.clone();
        let range = range.map_or(Ok(0..blob.bytes), |range| range.within(blob.bytes))?;
        let body = stream::try_unfold((self.clone(), row, range.clone()), |(blobs, row, left)| async move {
            if left.is_empty() {
                return Ok(None);
            }
            let number = left.start / PIECE;
            let first = number * PIECE;
            let end = left.end.min(first + PIECE);
            let part = blobs.piece(&row, number).await?.slice((left.start - first) as usize..(end - first) as usize);
            Ok(Some((part, (blobs, row, end..left.end))))
        });
        Ok(BlobRead { blob, range, body: body.boxed() })
    }

    /// Reads one piece, and checks its size and its checksum.
    async fn piece(&self, BlobRow { namespace, handle, .. }: &BlobRow, number: u64) -> Result<Bytes, Error> {
        let id = &handle.id;
        let piece = {
            let _permit = self.reads.acquire().await;
            self.store.blob_piece(id, number).await?
        };
        let size = PIECE.min(handle.bytes - number * PIECE);
        let fault = match piece {
            Some(piece) if piece.bytes.len() as u64 != size => "has the wrong size",
            Some(piece) if piece.checksum != checksum(id, number, &piece.bytes) => "does not match its checksum",
            Some(piece) => return Ok(piece.bytes),
            // The blob may have been removed since the read began, which is no damage.
            None => self.find(namespace, id).await.map(|_| "is missing")?,
        };
        let message = format!("piece {number} of the blob {id} in {namespace:?} {fault}; restore a backup");
        Err(Error::new(Code::Damaged, message))
    }
}
