//! Failures that JavaScript can catch.

use std::borrow::Cow;

use glue::NewBytes;
use rquickjs::{Ctx, Exception, IntoJs, Value};

pub type Result<T> = std::result::Result<T, Fault>;

pub struct Fault {
    /// The `code` that Node.js gives the same failure.
    code: Cow<'static, str>,
    message: String,
}

impl Fault {
    #[inline(never)]
    pub fn new(code: impl Into<Cow<'static, str>>, message: &str) -> Self {
        Self { code: code.into(), message: message.to_owned() }
    }

    pub fn unsupported(message: &str) -> Self {
        Self::new("ERR_CRYPTO_UNSUPPORTED_OPERATION", message)
    }
}

/// A function's result: its value, or else a thrown `Error` that has a `code`.
pub struct OrThrow<T>(pub Result<T>);

pub fn bytes_or_throw(result: Result<Vec<u8>>) -> OrThrow<NewBytes> {
    OrThrow(result.map(NewBytes))
}

impl<'js, T: IntoJs<'js>> IntoJs<'js> for OrThrow<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        self.0.or_else(|fault| Err(throw(ctx, &fault)?))?.into_js(ctx)
    }
}

fn throw(ctx: &Ctx<'_>, fault: &Fault) -> rquickjs::Result<rquickjs::Error> {
    let error = Exception::from_message(ctx.clone(), &fault.message)?;
    error.set("code", &*fault.code)?;
    Ok(error.throw())
}

/// An empty buffer with room for as many bytes as the caller asked for. A plain allocation would trap if it failed.
pub fn with_capacity(length: usize) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    match buffer.try_reserve_exact(length) {
        Ok(()) => Ok(buffer),
        Err(_) => Err(Fault::new("ERR_MEMORY_ALLOCATION_FAILED", &format!("There is no memory for {length} bytes"))),
    }
}

pub fn zeroed(length: usize) -> Result<Vec<u8>> {
    let mut buffer = with_capacity(length)?;
    buffer.resize(length, 0);
    Ok(buffer)
}
