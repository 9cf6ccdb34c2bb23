//! One request over `wasi:http`. That takes some thirty calls and ten resources, and componentize-py's bindings spend
//! far longer on each than the host does.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::wasi::clocks::monotonic_clock;
use crate::wasi::http::outgoing_handler;
use crate::wasi::http::types::{
    Fields, FutureIncomingResponse, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use crate::wasi::io::poll::{self as wasi_poll, Pollable};
use crate::wasi::io::streams::{InputStream, OutputStream, StreamError};

const CHUNK_BYTES: u64 = 64 * 1024;

/// The host traps unless a resource is dropped ahead of the one that it came from, and fields are dropped in order.
#[pyclass]
#[derive(Default)]
pub struct Request {
    /// What the last call has found that it must wait for.
    awaited: Option<Pollable>,
    upload: Option<Upload>,
    download: Option<Download>,
    pending: Option<FutureIncomingResponse>,
}

struct Upload {
    stream: OutputStream,
    body: OutgoingBody,
    bytes: Py<PyBytes>,
    written: usize,
}

struct Download {
    stream: InputStream,
    _body: IncomingBody,
    _head: IncomingResponse,
}

/// `head` and `read` return `None` if the caller must `poll` and call again, and `False` if the request has failed.
#[pymethods]
impl Request {
    /// Raises a `ValueError` that names the invalid part.
    #[new]
    fn new(
        method: String,
        is_https: bool,
        authority: &str,
        target: &str,
        headers: Vec<(String, Vec<u8>)>,
        bytes: Py<PyBytes>,
    ) -> PyResult<Self> {
        let request = OutgoingRequest::new(Fields::from_list(&headers).map_err(|_| PyValueError::new_err("header"))?);
        request.set_method(&Method::Other(method)).map_err(|()| PyValueError::new_err("method"))?;
        (request.set_scheme(Some(if is_https { &Scheme::Https } else { &Scheme::Http })))
            .and_then(|()| request.set_authority(Some(authority)))
            .and_then(|()| request.set_path_with_query(Some(target)))
            .map_err(|()| PyValueError::new_err("URL"))?;
        let body = request.body().expect("a new request has its body");
        let Ok(pending) = outgoing_handler::handle(request, None) else { return Ok(Self::default()) };
        let upload = Upload { stream: body.write().expect("a new body has its stream"), body, bytes, written: 0 };
        Ok(Self { upload: Some(upload), pending: Some(pending), ..Self::default() })
    }

    /// Adds to a body that began empty, from `start` on, and returns how far it got. Short of the end, the caller must
    /// `poll`. It returns `None` if the host has stopped reading, and `head` then fails. Only `head` ends the body, so
    /// the host knows that one which is closed before that is incomplete.
    fn write(&mut self, bytes: &[u8], start: usize) -> Option<usize> {
        self.awaited = None;
        let upload = self.upload.take()?;
        let written = write_what_fits(&upload.stream, bytes, start)?;
        self.awaited = (written < bytes.len()).then(|| upload.stream.subscribe());
        self.upload = Some(upload);
        Some(written)
    }

    /// Sends the body, and returns the reply's status and headers.
    fn head(&mut self, py: Python) -> PyResult<Py<PyAny>> {
        let has_waited = self.awaited.take().is_some() && self.upload.is_none();
        self.awaited = self.upload(py);
        let Some(pending) = &self.pending else { return false.into_py_any(py) };
        if !has_waited {
            self.awaited.get_or_insert_with(|| pending.subscribe());
            return Ok(py.None());
        }
        let Some(Ok(Ok(head))) = pending.get() else { return false.into_py_any(py) };
        let reply = (head.status(), head.headers().entries());
        let body = head.consume().expect("a new reply has its body");
        let stream = body.stream().expect("a new body has its stream");
        self.download = Some(Download { stream, _body: body, _head: head });
        reply.into_py_any(py)
    }

    /// Returns the next part of the reply's body, which is empty only at the end.
    fn read(&mut self, py: Python) -> PyResult<Py<PyAny>> {
        self.awaited = None;
        let Some(Download { stream, .. }) = &self.download else { return false.into_py_any(py) };
        match stream.read(CHUNK_BYTES) {
            Ok(chunk) if chunk.is_empty() => {
                self.awaited = Some(stream.subscribe());
                Ok(py.None())
            }
            Ok(chunk) => chunk.into_py_any(py),
            Err(StreamError::Closed) => PyBytes::new(py, b"").into_py_any(py),
            Err(StreamError::LastOperationFailed(_)) => false.into_py_any(py),
        }
    }

    fn close(&mut self) {
        *self = Self::default();
    }
}

impl Request {
    /// Returns what to wait for, if some of the body is left. If the host stops reading it, the reply's error says why.
    fn upload(&mut self, py: Python) -> Option<Pollable> {
        let mut upload = self.upload.take()?;
        let bytes = upload.bytes.as_bytes(py);
        upload.written = write_what_fits(&upload.stream, bytes, upload.written)?;
        if upload.written < bytes.len() {
            return Some(self.upload.insert(upload).stream.subscribe());
        }
        drop(upload.stream);
        _ = OutgoingBody::finish(upload.body, None);
        None
    }
}

/// Returns the new value of `written`, or `None` if the host has stopped reading.
fn write_what_fits(stream: &OutputStream, bytes: &[u8], mut written: usize) -> Option<usize> {
    while let Some(left @ [_, ..]) = bytes.get(written..) {
        let room = left.len().min(stream.check_write().ok()? as usize);
        if room == 0 {
            break;
        }
        stream.write(&left[..room]).ok()?;
        written += room;
    }
    Some(written)
}

/// Waits until one of the requests can go on, or the time has passed. Returns their indexes, in which the time is last.
#[pyfunction]
pub fn poll(requests: Vec<PyRef<Request>>, nanos: Option<u64>) -> PyResult<Vec<u32>> {
    let alarm = nanos.map(monotonic_clock::subscribe_duration);
    let awaited = requests.iter().map(|request| request.awaited.as_ref()).chain(alarm.iter().map(Some));
    let awaited =
        awaited.collect::<Option<Vec<_>>>().ok_or_else(|| PyValueError::new_err("a request awaits nothing"))?;
    Ok(wasi_poll::poll(&awaited))
}
