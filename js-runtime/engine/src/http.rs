//! The native module `stepwell:engine/http`: requests through `wasi:http`. No function here blocks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use glue::{Bytes, Exports, NewBytes, Text};
use rquickjs::class::{JsClass, Readable, Trace, Tracer};
use rquickjs::function::Constructor;
use rquickjs::{Array, Class, Ctx, Exception, IntoJs, JsLifetime, Result, Value};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, FutureIncomingResponse, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::poll::Pollable;
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::names::Name;

const CHUNK_BYTES: u64 = 64 << 10;
const CLOSED: &str = "the request's step has ended; read a reply in the step that made the request";

/// A stream is declared ahead of the body that it belongs to, because WASI wants it dropped first.
enum Request {
    Writing {
        stream: OutputStream,
        body: OutgoingBody,
        rest: Vec<u8>,
        written: usize,
        reply: FutureIncomingResponse,
    },
    /// JavaScript gives the body in pieces. If this is dropped before `end_body`, the host sees the body fail.
    Streaming {
        stream: OutputStream,
        body: OutgoingBody,
        reply: FutureIncomingResponse,
    },
    Sent(FutureIncomingResponse),
    /// `held` is what has been read ahead, while the reply is read whole.
    Reading {
        stream: InputStream,
        _body: IncomingBody,
        held: Vec<u8>,
    },
}

thread_local! {
    static OPEN: RefCell<BTreeMap<u32, Request>> = const { RefCell::new(BTreeMap::new()) };
    static LAST_NUMBER: Cell<u32> = const { Cell::new(0) };
}

/// Closes its request when JavaScript drops it, so that a reply which nobody reads does not stay open.
struct Ticket(u32);

impl Drop for Ticket {
    fn drop(&mut self) {
        close(self.0);
    }
}

impl<'js> Trace<'js> for Ticket {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

// SAFETY: it holds no JavaScript value.
unsafe impl JsLifetime<'_> for Ticket {
    type Changed<'to> = Self;
}

impl<'js> JsClass<'js> for Ticket {
    const NAME: &'static str = "Ticket";
    type Mutable = Readable;

    fn constructor(_: &Ctx<'js>) -> Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

pub fn define(exports: &Exports<'_>) -> Result<()> {
    exports.function("send", send)?;
    exports.function("writePiece", write_piece)?;
    exports.function("endBody", end_body)?;
    exports.function("takeHead", take_head)?;
    exports.function("read", read)?;
    exports.function("isOpen", |number: u32| OPEN.with_borrow(|open| open.contains_key(&number)))?;
    exports.function("close", close)
}

/// Returns what is ready when the request can go on, or `None` if it is closed.
pub fn subscribe(number: u32) -> Option<Pollable> {
    OPEN.with_borrow(|open| {
        open.get(&number).map(|request| match request {
            Request::Writing { stream, .. } | Request::Streaming { stream, .. } => stream.subscribe(),
            Request::Sent(reply) => reply.subscribe(),
            Request::Reading { stream, .. } => stream.subscribe(),
        })
    })
}

fn keep(number: u32, request: Request) {
    OPEN.with_borrow_mut(|open| open.insert(number, request));
}

fn close(number: u32) {
    OPEN.with_borrow_mut(|open| open.remove(&number));
}

fn failed(ctx: &Ctx<'_>, what: &str) -> rquickjs::Error {
    Exception::throw_type(ctx, what)
}

/// `headers` has each name followed by its value, in which each character stands for one byte. If `content` is
/// `null`, the body follows through `write_piece` and `end_body`.
fn send<'js>(
    ctx: Ctx<'js>,
    method: String,
    is_secure: bool,
    authority: Text<'js>,
    path: Text<'js>,
    headers: Vec<Text<'js>>,
    content: Value<'js>,
) -> Result<Class<'js, Ticket>> {
    let is_streamed = content.is_null();
    let content = match content {
        none if none.is_undefined() || is_streamed => Vec::new(),
        text if text.is_string() => text.get::<Text>()?.as_bytes().to_vec(),
        bytes => bytes.get::<Bytes>()?.to_vec(),
    };
    let field = |[name, value]: &[Text; 2]| (name.to_string(), value.chars().map(|byte| byte as u8).collect());
    let fields = Fields::from_list(&headers.as_chunks().0.iter().map(field).collect::<Vec<_>>())
        .map_err(|error| failed(&ctx, &format!("the request's headers are refused: {error:?}")))?;
    let request = OutgoingRequest::new(fields);
    request.set_method(&Method::Other(method)).map_err(|()| failed(&ctx, "the request's method is refused"))?;
    request
        .set_scheme(Some(if is_secure { &Scheme::Https } else { &Scheme::Http }))
        .and_then(|()| request.set_authority(Some(&authority)))
        .and_then(|()| request.set_path_with_query(Some(&path)))
        .map_err(|()| failed(&ctx, "the request's URL is refused; it may be too long, or need percent-encoding"))?;
    let body = (is_streamed || !content.is_empty()).then(|| request.body().expect("the body is taken once"));
    let reply = outgoing_handler::handle(request, None).map_err(|error| failed(&ctx, &error.to_string()))?;
    let request = match body.map(|body| (body.write().expect("the stream is taken once"), body)) {
        Some((stream, body)) if is_streamed => Request::Streaming { stream, body, reply },
        Some((stream, body)) => write(stream, body, content, 0, reply),
        None => Request::Sent(reply),
    };

    let number = LAST_NUMBER.get().checked_add(1).unwrap_or(1);
    LAST_NUMBER.set(number);
    keep(number, request);
    let ticket = Class::instance(ctx, Ticket(number))?;
    ticket.set(Name::Number, number)?;
    Ok(ticket)
}

/// Writes as much of the body as the host takes now. If the host has stopped reading, its reply gives the reason.
fn write(
    stream: OutputStream,
    body: OutgoingBody,
    rest: Vec<u8>,
    mut written: usize,
    reply: FutureIncomingResponse,
) -> Request {
    while written < rest.len() {
        let end = match stream.check_write() {
            Ok(0) => return Request::Writing { stream, body, rest, written, reply },
            Ok(room) => rest.len().min(written.saturating_add(room as usize)),
            Err(_) => break,
        };
        if stream.write(&rest[written..end]).is_err() {
            break;
        }
        written = end;
    }
    drop(stream);
    if written == rest.len() {
        let _ = OutgoingBody::finish(body, None);
    }
    Request::Sent(reply)
}

/// Returns how many of the bytes the host takes now, or `None` if it has stopped reading. Its reply then gives the reason.
fn write_piece(ctx: Ctx<'_>, number: u32, bytes: Bytes<'_>) -> Result<Option<usize>> {
    let (stream, body, reply) = take_streaming(&ctx, number)?;
    let written = stream.check_write().and_then(|room| match bytes.len().min(room as usize) {
        0 => Ok(0),
        count => stream.write(&bytes[..count]).map(|()| count),
    });
    if written.is_ok() {
        keep(number, Request::Streaming { stream, body, reply });
    } else {
        drop(stream);
        keep(number, Request::Sent(reply));
    }
    Ok(written.ok())
}

fn end_body(ctx: Ctx<'_>, number: u32) -> Result<()> {
    let (stream, body, reply) = take_streaming(&ctx, number)?;
    drop(stream);
    let _ = OutgoingBody::finish(body, None);
    keep(number, Request::Sent(reply));
    Ok(())
}

fn take_streaming(ctx: &Ctx<'_>, number: u32) -> Result<(OutputStream, OutgoingBody, FutureIncomingResponse)> {
    match OPEN.with_borrow_mut(|open| open.remove(&number)) {
        Some(Request::Streaming { stream, body, reply }) => Ok((stream, body, reply)),
        _ => Err(failed(ctx, CLOSED)),
    }
}

/// Returns the status followed by each header's name and value, or `None` if the reply has not come yet.
fn take_head(ctx: Ctx<'_>, number: u32) -> Result<Option<Array<'_>>> {
    let reply = match OPEN.with_borrow_mut(|open| open.remove(&number)) {
        Some(Request::Writing { stream, body, rest, written, reply }) => {
            keep(number, write(stream, body, rest, written, reply));
            return Ok(None);
        }
        Some(Request::Sent(reply)) => reply,
        _ => return Err(failed(&ctx, CLOSED)),
    };
    let Some(Ok(answer)) = reply.get() else {
        keep(number, Request::Sent(reply));
        return Ok(None);
    };
    let response = answer.map_err(|error| failed(&ctx, &error.to_string()))?;
    let status = response.status();
    let headers = response.headers().entries();
    let body = response.consume().expect("the body is taken once");
    let stream = body.stream().expect("the stream is taken once");
    keep(number, Request::Reading { stream, _body: body, held: Vec::new() });

    let head = Array::new(ctx)?;
    head.set(0, status)?;
    for (index, (name, value)) in headers.into_iter().enumerate() {
        head.set(2 * index + 1, name)?;
        head.set(2 * index + 2, String::from_iter(value.into_iter().map(char::from)))?;
    }
    Ok(Some(head))
}

/// Returns the next bytes of the reply, `undefined` if none have come yet, or `null` at its end.
///
/// With `most_bytes`, it returns nothing until it has the whole rest of the reply, or more bytes than that.
fn read(ctx: Ctx<'_>, number: u32, most_bytes: Option<f64>) -> Result<Value<'_>> {
    let (bytes, stop) = OPEN
        .with_borrow_mut(|open| match open.get_mut(&number) {
            Some(Request::Reading { stream, held, .. }) => Some(read_into(held, stream, most_bytes.unwrap_or(0.0))),
            _ => None,
        })
        .ok_or_else(|| failed(&ctx, CLOSED))?;
    if stop.is_some() {
        close(number);
    }
    match stop {
        Some(StreamError::LastOperationFailed(error)) => Err(failed(&ctx, &error.to_debug_string())),
        Some(StreamError::Closed) if most_bytes.is_none() => Ok(Value::new_null(ctx)),
        _ => bytes.map(NewBytes).into_js(&ctx),
    }
}

/// Reads until the stream has nothing for now, has stopped, or has given more than `most_bytes` in all.
fn read_into(held: &mut Vec<u8>, stream: &InputStream, most_bytes: f64) -> (Option<Vec<u8>>, Option<StreamError>) {
    while held.len() as f64 <= most_bytes {
        match stream.read(CHUNK_BYTES) {
            Ok(bytes) if bytes.is_empty() => return (None, None),
            Ok(bytes) if held.is_empty() => *held = bytes,
            Ok(bytes) => held.extend(bytes),
            Err(stop) => return (Some(std::mem::take(held)), Some(stop)),
        }
    }
    (Some(std::mem::take(held)), None)
}
