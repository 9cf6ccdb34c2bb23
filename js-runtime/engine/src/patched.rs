//! The functions that `quickjs.patch` adds to QuickJS. The head of that file gives their reasons.

use rquickjs::qjs::{JSContext, JSValue};
use rquickjs::{Ctx, Value};

unsafe extern "C" {
    fn stepwell_get_async_context(ctx: *mut JSContext) -> JSValue;
    fn stepwell_set_async_context(ctx: *mut JSContext, value: JSValue);
    fn stepwell_seal_heap(ctx: *mut JSContext, close_heap: extern "C" fn() -> usize);
    fn stepwell_last_match(ctx: *mut JSContext) -> JSValue;
    fn stepwell_keep_source(ctx: *mut JSContext, source: *const u8, length: usize);
}

pub fn async_context(ctx: Ctx<'_>) -> Value<'_> {
    // SAFETY: the function returns a reference that the caller owns.
    unsafe { Value::from_raw(ctx.clone(), stepwell_get_async_context(ctx.as_raw().as_ptr())) }
}

pub fn last_match(ctx: Ctx<'_>) -> Value<'_> {
    // SAFETY: the function returns a reference that the caller owns.
    unsafe { Value::from_raw(ctx.clone(), stepwell_last_match(ctx.as_raw().as_ptr())) }
}

pub fn set_async_context(value: Value<'_>) {
    // SAFETY: the function takes a reference of its own.
    unsafe { stepwell_set_async_context(value.ctx().as_raw().as_ptr(), value.as_raw()) }
}

/// # Safety
///
/// This may be called only once, and the runtime may not be dropped afterwards.
pub unsafe fn seal_heap(ctx: &Ctx<'_>) {
    unsafe { stepwell_seal_heap(ctx.as_raw().as_ptr(), crate::allocator::close_heap) }
}

/// # Safety
///
/// This may be called only once.
pub unsafe fn keep_source(ctx: &Ctx<'_>, source: &'static [u8]) {
    unsafe { stepwell_keep_source(ctx.as_raw().as_ptr(), source.as_ptr(), source.len()) }
}
