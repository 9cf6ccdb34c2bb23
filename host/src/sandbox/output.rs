//! Turns a guest's standard output and standard error into log lines.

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

/// How much of the end of standard error is kept. It is enough for a panic's message and location.
const ERROR_TEXT_BYTES: usize = 4 * KIB;

pub struct Output {
    session: Arc<dyn Session>,
    buffers: Mutex<Buffers>,
}

#[derive(Default)]
struct Buffers {
    stdout: PartialLine,
    stderr: PartialLine,
    error_text: Vec<u8>,
}

/// A line whose line break has not arrived yet. Only its start is kept, but `length` counts all of its bytes.
#[derive(Default)]
struct PartialLine {
    start: Vec<u8>,
    length: usize,
}

impl PartialLine {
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

    /// Logs any unfinished lines, so that no line mixes the output of a body with that of handler code.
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

/// An output stream that is always ready, so that printing never waits and behaves the same on replay.
struct LogWriter(Arc<Output>, Stream);

#[async_trait::async_trait]
impl Pollable for LogWriter {
    async fn ready(&mut self) {}
}

impl OutputStream for LogWriter {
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
        Ok(self.table.push(Box::new(LogWriter(self.output.clone(), stream)) as DynOutputStream)?)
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
