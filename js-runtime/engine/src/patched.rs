//! The functions that `quickjs.patch` adds to QuickJS. The head of that file gives their reasons.

use std::cell::OnceCell;

use rquickjs::qjs::{self, JSAtom, JSContext, JSValue};
use rquickjs::{Ctx, Error, Result, Value};

thread_local! {
    static OWNER: OnceCell<JSAtom> = const { OnceCell::new() };
}

unsafe extern "C" {
    fn stepwell_get_async_context(ctx: *mut JSContext) -> JSValue;
    fn stepwell_set_async_context(ctx: *mut JSContext, value: JSValue);
    fn stepwell_next_job_property(ctx: *mut JSContext, name: JSAtom) -> JSValue;
    fn stepwell_hold_job(ctx: *mut JSContext);
    fn stepwell_release_jobs(ctx: *mut JSContext);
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

/// Runs jobs while their frames have that owner. Returns the next job's owner, or `null` if no job is left.
pub fn run_jobs_of<'js>(ctx: Ctx<'js>, owner: Value<'js>) -> Result<Value<'js>> {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: the name ends in a zero byte, and its atom is never freed.
    let name = OWNER.with(|name| *name.get_or_init(|| unsafe { qjs::JS_NewAtom(raw, c"owner".as_ptr()) }));
    loop {
        // SAFETY: the function returns a reference that the caller owns.
        let next = unsafe { Value::from_raw(ctx.clone(), stepwell_next_job_property(raw, name)) };
        // SAFETY: both values are alive.
        if next.is_null() || !unsafe { qjs::JS_IsStrictEqual(raw, next.as_raw(), owner.as_raw()) } {
            return Ok(next);
        }
        // SAFETY: the runtime has only this context, which keeps the exception of a job that throws.
        if unsafe { qjs::JS_ExecutePendingJob(qjs::JS_GetRuntime(raw), &mut std::ptr::null_mut()) } < 0 {
            return Err(Error::Exception);
        }
    }
}

pub fn hold_job(ctx: Ctx<'_>) {
    // SAFETY: the context is alive.
    unsafe { stepwell_hold_job(ctx.as_raw().as_ptr()) }
}

pub fn release_jobs(ctx: Ctx<'_>) {
    // SAFETY: the context is alive.
    unsafe { stepwell_release_jobs(ctx.as_raw().as_ptr()) }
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
