//! Writes and reads blobs, by requests that the host itself answers.

use std::borrow::Cow;
use std::ops::{Bound, RangeBounds};

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use crate::http::{Exchange, Response};
use crate::{Attempt, Failure, Result};

const URL: &str = "http://blobs.stepwell.invalid/";
/// Each write may wait for the host, so small ones, such as lines, are gathered up to this size.
const GATHERED_BYTES: usize = 64 << 10;

/// A blob's handle. It is ordinary JSON, so it can be part of any input, result or payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blob {
    #[serde(rename = "$blob")]
    pub id: String,
    pub bytes: u64,
    #[serde(rename = "type")]
    pub media_type: String,
}

impl Attempt {
    /// Stores text, bytes, or the rest of a reply as it streams, and gives the new blob's handle.
    pub fn put_blob<'a>(&self, data: impl Into<BlobData<'a>>) -> PutBlob<'a> {
        PutBlob { data: data.into(), media_type: None }
    }

    /// Begins a blob that is written piece by piece, and so need not fit in memory.
    pub fn blob_writer(&self, media_type: &str) -> Result<BlobWriter> {
        BlobWriter::open(media_type)
    }

    /// Gives a blob as a reply, whose [`Response::chunk`] streams it.
    pub fn get_blob(&self, blob: &Blob) -> GetBlob {
        GetBlob { url: format!("{URL}{}", blob.id), range: Ok(None) }
    }
}

/// Tells the host that the request is meant for blobs.
fn marker() -> (String, Vec<u8>) {
    ("stepwell-options".into(), r#"{"blobs":true}"#.into())
}

/// What [`Attempt::put_blob`] takes: text, bytes or a [`Response`].
pub struct BlobData<'a>(Source<'a>);

enum Source<'a> {
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Reply(Response),
}

macro_rules! data_from {
    ($($given:ty => $source:ident,)*) => {$(
        impl<'a> From<$given> for BlobData<'a> {
            fn from(data: $given) -> Self {
                Self(Source::$source(data.into()))
            }
        }
    )*};
}

data_from! {
    &'a str => Text,
    &'a String => Text,
    String => Text,
    &'a [u8] => Bytes,
    &'a Vec<u8> => Bytes,
    Vec<u8> => Bytes,
    Response => Reply,
}

impl<'a, const N: usize> From<&'a [u8; N]> for BlobData<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

/// An upload that begins when it is awaited. See [`Attempt::put_blob`].
#[must_use = "nothing is stored until this is awaited"]
pub struct PutBlob<'a> {
    data: BlobData<'a>,
    media_type: Option<String>,
}

impl PutBlob<'_> {
    /// By default `text/plain; charset=utf-8` for text, and otherwise `application/octet-stream`.
    pub fn media_type(self, media_type: impl Into<String>) -> Self {
        Self { media_type: Some(media_type.into()), ..self }
    }
}

impl<'a> IntoFuture for PutBlob<'a> {
    type Output = Result<Blob>;
    type IntoFuture = LocalBoxFuture<'a, Result<Blob>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { data: BlobData(source), media_type } = self;
        Box::pin(async move {
            let is_text = matches!(source, Source::Text(_));
            let usual_type = if is_text { "text/plain; charset=utf-8" } else { "application/octet-stream" };
            let mut writer = BlobWriter::open(media_type.as_deref().unwrap_or(usual_type))?;
            match source {
                Source::Text(text) => writer.write(text.as_bytes()).await?,
                Source::Bytes(bytes) => writer.write(&bytes).await?,
                Source::Reply(mut reply) => {
                    // A blob has no `Content-Encoding`, so nobody could tell later that its bytes are compressed.
                    reply.decompress();
                    while let Some(chunk) = reply.chunk().await? {
                        writer.write(&chunk).await?;
                    }
                }
            }
            writer.finish().await
        })
    }
}

/// A blob that is being written. If the writer is dropped before [`Self::finish`], nothing is stored.
pub struct BlobWriter {
    /// The upload, or why it has ended.
    exchange: Result<Exchange>,
    gathered: Vec<u8>,
}

impl BlobWriter {
    fn open(media_type: &str) -> Result<Self> {
        let exchange = Exchange::open("POST", URL.into(), &[("content-type".into(), media_type.into()), marker()])?;
        Ok(Self { exchange: Ok(exchange), gathered: Vec::new() })
    }

    /// Adds bytes, and waits while the host's store is behind. If this fails, or its future is dropped half way, the
    /// upload has ended, and every later call fails too.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref();
        if self.exchange.is_ok() && self.gathered.len() + bytes.len() < GATHERED_BYTES {
            self.gathered.extend_from_slice(bytes);
            return Ok(());
        }
        let incomplete = Failure::permanent("invalid-request", "an earlier write to this blob did not finish");
        let mut exchange = std::mem::replace(&mut self.exchange, Err(incomplete))?;
        exchange.write(&self.gathered).await;
        self.gathered.clear();
        exchange.write(bytes).await;
        if exchange.is_refused() {
            let refusal = exchange.finish().await.err().expect("the host stores no blob that it has not read");
            self.exchange = Err(refusal.clone());
            return Err(refusal);
        }
        self.exchange = Ok(exchange);
        Ok(())
    }

    /// Gives the handle, once the whole blob is on disk.
    pub async fn finish(self) -> Result<Blob> {
        let mut exchange = self.exchange?;
        exchange.write(&self.gathered).await;
        exchange.finish().await?.json().await
    }
}

/// A read that begins when it is awaited. See [`Attempt::get_blob`].
#[must_use = "nothing is read until this is awaited"]
pub struct GetBlob {
    url: String,
    /// The value of the header `Range`.
    range: Result<Option<String>>,
}

impl GetBlob {
    /// Reads only these bytes, such as `100..200` or `100..`. A range is cut at the blob's end. One that is empty, or
    /// starts past the last byte, fails with `invalid-range`.
    pub fn range(self, range: impl RangeBounds<u64>) -> Self {
        let first = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let range = match range.end_bound() {
            Bound::Included(&last) if first <= last => Ok(format!("bytes={first}-{last}")),
            Bound::Excluded(&end) if first < end => Ok(format!("bytes={first}-{}", end - 1)),
            Bound::Unbounded => Ok(format!("bytes={first}-")),
            _ => Err(Failure::permanent("invalid-range", "the range is empty; its end must be after its start")),
        };
        Self { range: range.map(Some), ..self }
    }
}

impl IntoFuture for GetBlob {
    type Output = Result<Response>;
    type IntoFuture = LocalBoxFuture<'static, Result<Response>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let headers =
                Vec::from_iter(self.range?.map(|range| ("range".into(), range.into())).into_iter().chain([marker()]));
            Exchange::open("GET", self.url, &headers)?.finish().await
        })
    }
}
