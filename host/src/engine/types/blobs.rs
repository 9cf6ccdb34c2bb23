//! What a caller gives to store a blob, and gets when it reads one.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::BoxStream;

use crate::model::blob::Blob;
use crate::model::error::Error;

/// What is known of a blob before its bytes arrive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewBlob {
    /// By default `application/octet-stream`.
    pub media_type: Option<String>,
    /// The exact size, if it is known. A size past a limit is then refused before any byte is read.
    pub bytes: Option<u64>,
}

/// A blob that is open for reading.
#[non_exhaustive]
pub struct BlobRead {
    pub blob: Blob,
    /// The offsets of the bytes in `body`.
    pub range: Range<u64>,
    /// It ends with an error if the blob turns out to be damaged, or is removed meanwhile.
    pub body: BoxStream<'static, Result<Bytes, Error>>,
}
