//! Undoes a reply's `Content-Encoding` as the guest reads it. Little is decoded ahead, so a small reply that
//! expands enormously costs the host no more memory than any other.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use async_compression::tokio::bufread::{BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use http::{HeaderMap, header};
use http_body::Frame;
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::io::{ReaderStream, StreamReader};

use super::CHUNK_BYTES;
use super::read_ahead::ReadAhead;
use crate::model::limits::MIB;

/// The memory for the windows of one run's brotli decoders, each of which may need up to 16 MiB. Further replies wait
/// for their turn.
const WINDOW_BYTES: usize = 32 * MIB;
/// The most codings that one reply may have. Real servers use one, or two by mistake.
const CODINGS: usize = 2;

pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// The memory of one run's brotli decoders.
#[derive(Clone)]
pub struct Windows {
    bytes: Arc<Semaphore>,
    /// Finishes the decoders of half-read replies, once another decoder has waited for their memory.
    read_ahead: ReadAhead,
}

impl Windows {
    pub fn new(read_ahead: ReadAhead) -> Self {
        Self { bytes: Arc::new(Semaphore::new(WINDOW_BYTES)), read_ahead }
    }

    async fn reserve(&self, bytes: u32) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.bytes.clone().try_acquire_many_owned(bytes) {
            return Some(permit);
        }
        self.read_ahead.has_waited.cancel();
        self.bytes.clone().acquire_many_owned(bytes).await.ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Unsupported(&'static str),
}

/// A reply's codings, in the order in which the server applied them.
pub struct Codings(Vec<Coding>);

/// What to make of a body that is labelled gzip and does not start as gzip does.
#[derive(Clone, Copy, PartialEq)]
pub enum Mislabelled {
    Fails,
    /// Edition 1 reads such a body as it is.
    Passes,
}

impl Codings {
    /// Returns `None` if the reply is not compressed. Servers put other words in the header too, such as `identity` or
    /// a charset, and those are ignored.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(header::CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        let codings =
            values.flat_map(|value| value.split(',')).filter_map(|word| match &*word.trim().to_ascii_lowercase() {
                "gzip" | "x-gzip" => Some(Coding::Gzip),
                "deflate" => Some(Coding::Deflate),
                "br" => Some(Coding::Brotli),
                other => ["zstd", "compress", "x-compress", "dcb", "dcz"]
                    .into_iter()
                    .find(|&name| name == other)
                    .map(Coding::Unsupported),
            });
        let codings = Vec::from_iter(codings);
        (!codings.is_empty()).then_some(Self(codings))
    }

    /// Why the host cannot decode these codings, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        if self.0.len() > CODINGS {
            return Some(format!("it is compressed more than {CODINGS} times"));
        }
        // Two such replies could each get one window, and wait for ever for their second.
        if self.0 == [Coding::Brotli; 2] {
            return Some("it is compressed twice with br".into());
        }
        self.0.iter().find_map(|coding| match coding {
            Coding::Unsupported(name) => Some(format!("it is compressed with {name}; ask for gzip, deflate or br")),
            _ => None,
        })
    }

    pub fn decode(self, chunks: Chunks, windows: &Windows, mislabelled: Mislabelled) -> Chunks {
        if let Some(obstacle) = self.obstacle() {
            return futures::stream::iter([Err(io::Error::other(obstacle))]).boxed();
        }
        let layer = |chunks, coding| undo(chunks, coding, windows.clone(), mislabelled).try_flatten_stream().boxed();
        self.0.into_iter().rev().fold(chunks, layer)
    }
}

async fn undo(chunks: Chunks, coding: Coding, windows: Windows, mislabelled: Mislabelled) -> io::Result<Chunks> {
    // Input can go on for long without any output, and the decoder would not yield its thread meanwhile.
    let mut input = StreamReader::new(
        chunks
            .and_then(async |chunk| {
                tokio::task::coop::consume_budget().await;
                Ok(chunk)
            })
            .boxed(),
    );
    let Some(&first) = input.fill_buf().await?.first() else { return Ok(futures::stream::empty().boxed()) };
    let mut window = None;
    let decoder: Pin<Box<dyn AsyncRead + Send>> = match coding {
        Coding::Gzip if first == 0x1f || mislabelled == Mislabelled::Fails => {
            let mut decoder = GzipDecoder::new(input);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        // The standard asks for zlib's wrapper, whose first byte names the method, but some servers leave it out.
        Coding::Deflate if first & 0x8f == 0x08 => Box::pin(ZlibDecoder::new(input)),
        Coding::Deflate => Box::pin(DeflateDecoder::new(input)),
        Coding::Brotli => {
            window = windows.reserve(window_bytes(first)).await;
            Box::pin(BrotliDecoder::new(input))
        }
        Coding::Gzip | Coding::Unsupported(_) => Box::pin(input),
    };
    let output = ReaderStream::with_capacity(decoder, CHUNK_BYTES);
    let Some(window) = window else { return Ok(output.boxed()) };
    let frames = windows.read_ahead.of(output.map_ok(move |chunk| {
        let _held_by_the_stream = &window;
        Frame::data(chunk)
    }));
    Ok(frames.map_ok(|frame| frame.into_data().unwrap_or_default()).boxed())
}

/// The most memory that the window of a brotli stream with this first byte needs (RFC 7932, section 9.1).
fn window_bytes(first: u8) -> u32 {
    if first & 1 == 0 { 1 << 16 } else { 1 << (17 + (first >> 1 & 7)) }
}
