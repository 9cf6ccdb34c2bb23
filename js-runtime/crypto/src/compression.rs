//! Deflate in its three wrappings, and the decoder for Brotli. A step fills one buffer of the caller's size, so a small
//! input that expands a millionfold takes no more memory than any other.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use glue::{Bytes, Exports, NewBytes};
use rquickjs::convert::List;
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Inflate, InflateError, InflateFlush, Status, Strategy};

use crate::fault::{Fault, OrThrow, Result, zeroed};
use crate::held::{Held, Lent};

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    // rquickjs would turn a `u32` from 2^31 up into a negative number.
    exports.function("crc32", |data: Bytes<'js>, start: u32| f64::from(zlib_rs::crc32::crc32(start, &data)))?;
    exports.function("deflateStart", |window_bits, level, mem_level, strategy, dictionary: Bytes<'js>| {
        OrThrow(Codec::deflate(window_bits, level, mem_level, strategy, &dictionary).map(Held))
    })?;
    exports.function("inflateStart", |window_bits, dictionary: Bytes<'js>| {
        OrThrow(Codec::inflate(window_bits, &dictionary).map(Held))
    })?;
    exports.function("unbrotliStart", || {
        let state =
            BrotliState::new_strict(StandardAlloc::default(), StandardAlloc::default(), StandardAlloc::default());
        Held(Codec::Unbrotli(Box::new(state)))
    })?;
    exports.function("codecStep", |mut codec: Lent<'js, Codec>, input: Bytes<'js>, flush, capacity| {
        OrThrow(zeroed(capacity).and_then(|mut output| {
            let Progress { read, written, ended } = codec.0.step(&input, &mut output, flush)?;
            output.truncate(written);
            Ok(List((NewBytes(output), read, ended)))
        }))
    })
}

enum Codec {
    Deflate(Deflate),
    Inflate { stream: Inflate, dictionary: Vec<u8> },
    Unbrotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
}

struct Progress {
    read: usize,
    written: usize,
    ended: bool,
}

fn bad_settings() -> Fault {
    Fault::new("ERR_ZLIB_INITIALIZATION_FAILED", "Initialization failed")
}

impl Codec {
    /// `window_bits` also chooses the wrapping, as in zlib: it is negative for none, and 16 more for gzip.
    fn deflate(window_bits: i32, level: i32, mem_level: i32, strategy: i32, dictionary: &[u8]) -> Result<Self> {
        let strategy = Strategy::try_from(strategy).map_err(|()| bad_settings())?;
        // The crate panics on other values.
        if !matches!((window_bits, level, mem_level), (-15..=-9 | 8..=15 | 25..=31, -1..=9, 1..=9)) {
            return Err(bad_settings());
        }
        let mut stream =
            Deflate::new_with_config(DeflateConfig { window_bits, level, mem_level, strategy, ..Default::default() });
        if !dictionary.is_empty() {
            stream.set_dictionary(dictionary).map_err(|_| bad_settings())?;
        }
        Ok(Self::Deflate(stream))
    }

    /// With 32 more, `window_bits` accepts both zlib's wrapping and gzip.
    fn inflate(window_bits: i8, dictionary: &[u8]) -> Result<Self> {
        if !matches!(window_bits, -15..=-8 | 0 | 8..=16 | 24..=32 | 40..=47) {
            return Err(bad_settings());
        }
        let mut stream = Inflate::new(window_bits >= 0, window_bits.unsigned_abs());
        // Raw data has no header that would ask for the dictionary.
        if window_bits < 0 && !dictionary.is_empty() {
            stream.set_dictionary(dictionary).map_err(|_| bad_settings())?;
        }
        Ok(Self::Inflate { stream, dictionary: dictionary.to_vec() })
    }

    fn step(&mut self, input: &[u8], output: &mut [u8], flush: u8) -> Result<Progress> {
        match self {
            Self::Deflate(stream) => {
                use DeflateFlush::{Block, Finish, FullFlush, NoFlush, PartialFlush, SyncFlush};
                let flushes = [NoFlush, PartialFlush, SyncFlush, FullFlush, Finish, Block];
                let flush = *flushes.get(usize::from(flush)).ok_or_else(bad_settings)?;
                let (read, written) = (stream.total_in(), stream.total_out());
                let status = stream
                    .compress(input, output, flush)
                    .map_err(|error| Fault::new("Z_STREAM_ERROR", error.as_str()))?;
                Ok(Progress {
                    read: (stream.total_in() - read) as usize,
                    written: (stream.total_out() - written) as usize,
                    ended: status == Status::StreamEnd,
                })
            }
            Self::Inflate { stream, dictionary } => inflate(stream, dictionary, input, output),
            Self::Unbrotli(state) => {
                let (mut read, mut written) = (0, 0);
                let (mut unread, mut room) = (input.len(), output.len());
                match BrotliDecompressStream(
                    &mut unread,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    output,
                    &mut 0,
                    state,
                ) {
                    BrotliResult::ResultFailure => {
                        let code = format!("{:?}", state.error_code).replace("BROTLI_DECODER", "ERR_");
                        Err(Fault::new(code, "Decompression failed"))
                    }
                    result => Ok(Progress { read, written, ended: matches!(result, BrotliResult::ResultSuccess) }),
                }
            }
        }
    }
}

fn inflate(stream: &mut Inflate, dictionary: &[u8], input: &[u8], output: &mut [u8]) -> Result<Progress> {
    let (read, written) = (stream.total_in(), stream.total_out());
    let ended = match stream.decompress(input, output, InflateFlush::NoFlush) {
        Ok(status) => status == Status::StreamEnd,
        Err(InflateError::NeedDict { .. }) if dictionary.is_empty() => {
            return Err(Fault::new("Z_NEED_DICT", "Missing dictionary"));
        }
        Err(InflateError::NeedDict { .. }) => {
            stream.set_dictionary(dictionary).map_err(|_| Fault::new("Z_NEED_DICT", "Bad dictionary"))?;
            false
        }
        Err(error) => return Err(Fault::new("Z_DATA_ERROR", stream.error_message().unwrap_or(error.as_str()))),
    };
    Ok(Progress { read: (stream.total_in() - read) as usize, written: (stream.total_out() - written) as usize, ended })
}
