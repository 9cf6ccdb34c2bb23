//! Standard output and error, which become log lines.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::cli::{stderr, stdout};
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamResult};

use super::Session;
use super::guest::Guest;
use crate::model::limits::{self, KIB, MIB, TEXT_BYTES};
use crate::model::work::Stream;

/// Enough of standard error to hold a panic's message and place.
const ERROR_TEXT_BYTES: usize = 4 * KIB;

pub struct Output {
    session: Arc<dyn Session>,
    buffers: Mutex<Buffers>,
}

#[derive(Default)]
struct Buffers {
    stdout: Line,
    stderr: Line,
    error_text: Vec<u8>,
}

#[derive(Default)]
struct Line {
    start: Vec<u8>,
    length: usize,
}

impl Line {
    fn extend(&mut self, bytes: &[u8]) {
        self.start.extend(&bytes[..bytes.len().min(TEXT_BYTES - self.start.len())]);
        self.length += bytes.len();
    }

    fn take(&mut self) -> String {
        let Self { start, length } = std::mem::take(self);
        let text = String::from_utf8_lossy(&start);
        if length > TEXT_BYTES { limits::cut_from(&text, length) } else { limits::cut(text.into()) }
    }
}

impl Output {
    pub fn new(session: Arc<dyn Session>) -> Self {
        Self { session, buffers: Mutex::default() }
    }

    fn write(&self, stream: Stream, bytes: &[u8]) {
        let Buffers { stdout, stderr, error_text } = &mut *self.buffers.lock();
        let line = if stream == Stream::Stdout { stdout } else { stderr };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            line.extend(ended.unwrap_or(piece));
            if ended.is_some() {
                self.session.log(stream, line.take());
            }
        }
        if stream == Stream::Stderr {
            error_text.extend(bytes);
            error_text.drain(..error_text.len().saturating_sub(ERROR_TEXT_BYTES));
            error_text.shrink_to(2 * ERROR_TEXT_BYTES);
        }
    }

    /// Ends unfinished lines, so that none spans both a body and handler code.
    pub fn flush(&self) {
        let Buffers { stdout, stderr, .. } = &mut *self.buffers.lock();
        for (stream, line) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
            if line.length > 0 {
                self.session.log(stream, line.take());
            }
        }
    }

    pub fn last_error_text(&self) -> String {
        String::from_utf8_lossy(&self.buffers.lock().error_text).into()
    }

    pub fn forget_error_text(&self) {
        self.buffers.lock().error_text.clear();
    }
}

/// Always ready, so that printing never waits and is the same on replay.
struct Writer(Arc<Output>, Stream);

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > MIB {
            return Err(wasmtime_wasi::p2::StreamError::trap("a write is larger than `check-write` allowed"));
        }
        self.0.write(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MIB)
    }
}

impl Guest {
    fn open(&mut self, stream: Stream) -> wasmtime::Result<Resource<DynOutputStream>> {
        Ok(self.table.push(Box::new(Writer(self.output.clone(), stream)) as DynOutputStream)?)
    }
}

impl stdout::Host for Guest {
    fn get_stdout(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        self.open(Stream::Stdout)
    }
}

impl stderr::Host for Guest {
    fn get_stderr(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        self.open(Stream::Stderr)
    }
}
