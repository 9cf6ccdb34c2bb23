//! Bytes as arguments and as results.

use std::ops::Deref;

use rquickjs::{Ctx, FromJs, IntoJs, Result, TypedArray, Value};

/// A `Uint8Array` that is read in place. A function that holds one must not call JavaScript, which could detach it.
pub struct Bytes<'js>(TypedArray<'js, u8>);

impl<'js> FromJs<'js> for Bytes<'js> {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        TypedArray::from_js(ctx, value).map(Self)
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: no JavaScript runs while the slice is in use, so its buffer stays as it is.
        unsafe { self.0.as_bytes() }.unwrap_or_default()
    }
}

/// A result that becomes a `Uint8Array`. The bytes are copied, because the collector counts only memory that the engine
/// has allocated when it decides whether to run.
pub struct NewBytes(pub Vec<u8>);

impl<'js> IntoJs<'js> for NewBytes {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        TypedArray::<u8>::new_copy(ctx.clone(), self.0).map(TypedArray::into_value)
    }
}
