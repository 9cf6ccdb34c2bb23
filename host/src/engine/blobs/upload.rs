//! Streams bytes into a new blob. An upload that does not finish is removed again.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};

use super::{Blobs, checksum};
use crate::model::blob::{self, Blob, DEFAULT_TYPE, PIECE_BYTES};
use crate::model::error::{Code, Error};
use crate::model::limits::BLOB_BYTES;
use crate::store::{BlobHeader, BlobWrite, BlobWritten, Piece};

/// How often an upload shows the sweep that its host is alive, however slowly its bytes arrive.
const TOUCH_PERIOD: Duration = Duration::from_secs(10);

/// An upload in progress. Dropping it removes whatever it has written, unless it has finished.
struct Upload<'a> {
    blobs: &'a Arc<Blobs>,
    namespace: &'a str,
    id: &'a str,
    /// The first write takes this.
    header: Option<BlobHeader>,
    /// The size that the caller has stated.
    length: Option<u64>,
    received: u64,
    /// How many bytes count against the quota so far.
    charged: u64,
    pieces: u64,
    needs_removal: bool,
}

impl Blobs {
    /// Stores a blob, and returns its handle once it is synced. `by` names the caller's token. A `length` that is known
    /// in advance is checked and reserved at the start, and the body must then have exactly that many bytes.
    ///
    /// An error of the kind `TimedOut` from the body becomes `too-slow`. The future may be dropped at any time.
    pub async fn put(
        self: &Arc<Self>,
        namespace: &str,
        media_type: Option<&str>,
        by: Option<&str>,
        length: Option<u64>,
        body: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<Blob, Error> {
        let media_type = media_type.map(str::trim).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_TYPE);
        blob::check_type(media_type)?;
        if let Some(length) = length {
            check_size(length)?;
            let needed = self.store.blob_bytes(namespace).await?.saturating_add(length);
            if needed > self.quota {
                return Err(self.over_quota(namespace, needed));
            }
        }
        let id = self.new_id(namespace).await?;
        let mut upload = Upload {
            blobs: self,
            namespace,
            id: &id,
            header: Some(BlobHeader { media_type: media_type.into(), uploaded_by: by.map(String::from) }),
            length,
            received: 0,
            charged: 0,
            pieces: 0,
            needs_removal: false,
        };
        let stored = tokio::select! {
            biased;
            stored = upload.store(body) => stored,
            never = self.keep_alive(&id) => match never {},
        };
        if stored.is_err() && upload.needs_removal {
            self.discard(&id).await;
        }
        upload.needs_removal = false;
        stored.map(|()| Blob { id: id.clone(), bytes: upload.received, media_type: media_type.into() })
    }

    /// A simulated host that restarts at the same instant repeats its draws, so an id can be taken.
    async fn new_id(&self, namespace: &str) -> Result<String, Error> {
        loop {
            let purpose = ("a blob's id", namespace, self.environment.now(), self.ids_drawn.fetch_add(1, Relaxed));
            let id = blob::id_from(self.environment.random(purpose));
            if !self.store.is_blob_id_taken(&id).await? {
                return Ok(id);
            }
        }
    }

    async fn keep_alive(&self, id: &str) -> Infallible {
        let mut touched_at = self.environment.now();
        loop {
            tokio::time::sleep(self.environment.poll_period()).await;
            let now = self.environment.now();
            if now.since(touched_at) >= TOUCH_PERIOD {
                let _permit = self.touches.acquire().await;
                if self.store.touch_upload(id, now).await.is_ok() {
                    touched_at = now;
                }
            }
        }
    }

    /// Removes an upload that has failed. If the store fails too, the sweep does that later.
    async fn discard(&self, id: &str) {
        if self.in_turn(self.store.abandon_blob(id, None)).await.is_ok() {
            self.tasks.with_grace(self.purge(id)).await;
        }
    }

    async fn has_most_blobs(&self, namespace: &str) -> Result<bool, Error> {
        let most = blob::most_blobs(self.quota);
        Ok(self.usage().await?.iter().any(|usage| usage.namespace == namespace && usage.blobs >= most))
    }

    fn over_quota(&self, namespace: &str, needed: u64) -> Error {
        let message = format!(
            "the blobs of the namespace {namespace:?} would have {needed} bytes, and its quota is {}; raise \
             `blob_quota`, or wait: a blob stops counting a day after its upload, or after the last run that holds it is \
             deleted",
            self.quota
        );
        Error::new(Code::QuotaExceeded, message).with_sizes(self.quota, needed)
    }
}

fn too_many(namespace: &str, most: u64) -> Error {
    let message = format!(
        "the namespace {namespace:?} has {most} blobs, which is all that its quota allows; raise `blob_quota`, or pass small \
         data in payloads"
    );
    Error::new(Code::QuotaExceeded, message).with_sizes(most, most + 1)
}

fn check_size(size: u64) -> Result<(), Error> {
    if size > BLOB_BYTES {
        let message = format!("the blob has at least {size} bytes, and the limit is {BLOB_BYTES}; split the data");
        return Err(Error::new(Code::TooLarge, message).with_sizes(BLOB_BYTES, size));
    }
    Ok(())
}

fn broke_off(error: io::Error) -> Error {
    let code = if error.kind() == io::ErrorKind::TimedOut { Code::TooSlow } else { Code::InvalidRequest };
    Error::new(code, format!("the upload broke off ({error}), and nothing of it was kept; send it again"))
}

impl Upload<'_> {
    async fn store(&mut self, body: impl Stream<Item = io::Result<Bytes>>) -> Result<(), Error> {
        let mut body = pin!(body);
        let capacity = self.length.map_or(PIECE_BYTES, |length| PIECE_BYTES.min(length as usize));
        let mut piece = Vec::new();
        while let Some(chunk) = body.next().await {
            let mut chunk = chunk.map_err(broke_off)?;
            self.received += chunk.len() as u64;
            check_size(self.received)?;
            if self.length.is_some_and(|length| self.received > length) {
                break;
            }
            while !chunk.is_empty() {
                piece.reserve_exact(capacity - piece.len());
                piece.extend_from_slice(&chunk.split_to(chunk.len().min(PIECE_BYTES - piece.len())));
                if piece.len() == PIECE_BYTES {
                    self.write(std::mem::take(&mut piece), false).await?;
                }
            }
        }
        if let Some(length) = self.length.filter(|&length| length != self.received) {
            return Err(broke_off(io::Error::other(format!("it does not have the {length} bytes that were stated"))));
        }
        self.write(piece, true).await
    }

    async fn write(&mut self, bytes: Vec<u8>, is_last: bool) -> Result<(), Error> {
        let Self { blobs, namespace, id, pieces: number, .. } = *self;
        let charge = self.length.unwrap_or(self.received) - self.charged;
        let piece =
            (!bytes.is_empty()).then(|| Piece { number, checksum: checksum(id, number, &bytes), bytes: bytes.into() });
        let permit = blobs.writes.clone().acquire_owned().await;
        let is_first = self.header.is_some();
        let write = BlobWrite {
            namespace: namespace.into(),
            id: id.into(),
            at: blobs.environment.now(),
            header: self.header.take(),
            charge,
            quota: blobs.quota,
            piece,
            is_last,
        };
        self.needs_removal = true;
        let store = blobs.store.clone();
        // The task keeps its turn even if this future is dropped, so the removal that then follows cannot overtake it.
        let written = blobs.tasks.spawn(async move {
            let _permit = permit;
            store.write_blob(write).await
        });
        let interrupted = || Error::new(Code::Unavailable, "the upload was interrupted in the host; send it again");
        match written.await.map_err(|_| interrupted())?? {
            BlobWritten::Stored => {
                self.charged += charge;
                self.pieces += 1;
                Ok(())
            }
            BlobWritten::OverQuota => {
                let needed = blobs.store.blob_bytes(namespace).await? + charge;
                if is_first && needed <= blobs.quota && blobs.has_most_blobs(namespace).await? {
                    return Err(too_many(namespace, blob::most_blobs(blobs.quota)));
                }
                // Another upload may have given its share back since the refusal.
                Err(blobs.over_quota(namespace, needed.max(blobs.quota + 1)))
            }
            BlobWritten::Abandoned => Err(interrupted()),
        }
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        if self.needs_removal && tokio::runtime::Handle::try_current().is_ok() {
            let blobs = self.blobs.clone();
            let id = self.id.to_owned();
            self.blobs.tasks.spawn(async move { blobs.discard(&id).await });
        }
    }
}
