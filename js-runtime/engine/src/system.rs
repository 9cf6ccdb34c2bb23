//! The native module `stepwell:engine`: what the event loop is made of, and the host's clock, output and randomness.

use std::cell::RefCell;

use glue::{Exports, NewBytes, Text};
use rquickjs::convert::List;
use rquickjs::{Ctx, Function, Persistent, Promise, Result, TypedArray, Value};
use wasip2::clocks::monotonic_clock;
use wasip2::io::poll::{Pollable, poll};
use wasip2::io::streams::OutputStream;

use crate::{RUN, http, patched};

const NANOS_PER_MILLI: f64 = 1e6;
/// What `wait` returns for the alarm. No request has this number.
const ALARM: u32 = 0;

thread_local! {
    static ALARM_POLLABLE: RefCell<Option<Pollable>> = const { RefCell::new(None) };
}

pub fn define<'js>(exports: &Exports<'js>) -> Result<()> {
    exports.function("setRun", |ctx: Ctx<'js>, run: Function<'js>| {
        RUN.with(|cell| cell.set(Persistent::save(&ctx, run)).is_ok())
    })?;
    exports.function("takeFile", |ctx: Ctx<'js>, name: Text| {
        glue::files::take(&name).map(|bytes| TypedArray::<u8>::new(ctx, bytes)).transpose()
    })?;
    exports.function("runJobs", |ctx: Ctx<'js>| {
        ctx.drain_jobs().or_else(|error| Err(ctx.throw(error.into_value(&ctx)?)))
    })?;
    exports.function("runJobsOf", patched::run_jobs_of)?;
    exports.function("holdJob", patched::hold_job)?;
    exports.function("releaseJobs", patched::release_jobs)?;
    exports.function("asyncContext", patched::async_context)?;
    exports.function("setAsyncContext", patched::set_async_context)?;
    exports.function("lastMatch", patched::last_match)?;
    exports.function("now", || monotonic_clock::now() as f64 / NANOS_PER_MILLI)?;
    exports.function("setAlarm", |delay_ms: Option<f64>| {
        ALARM_POLLABLE.set(delay_ms.map(|ms| monotonic_clock::subscribe_duration((ms * NANOS_PER_MILLI) as u64)));
    })?;
    exports.function("wait", wait)?;
    exports.function("write", |stream: u32, text: Text| match stream {
        1 => print(&wasip2::cli::stdout::get_stdout(), &text),
        _ => print(&wasip2::cli::stderr::get_stderr(), &text),
    })?;
    exports.function("isProxy", |value: Value| value.is_proxy())?;
    exports.function("promiseState", promise_state)?;
    exports.function("random", random)?;
    exports.function("randomBytes", |length: u32| NewBytes(wasip2::random::random::get_random_bytes(length.into())))
}

/// Returns those of the requests that can go on, and `ALARM` if that has rung. There may be none, without
/// `blocks` or after `turns.idle`.
fn wait(requests: Vec<u32>, blocks: bool) -> Vec<u32> {
    let mut ready = Vec::new();
    let mut pending = Vec::new();
    for request in requests {
        match http::subscribe(request) {
            Some(pollable) => pending.push((request, pollable)),
            None => ready.push(request),
        }
    }
    let at_once = (!blocks || !ready.is_empty()).then(|| monotonic_clock::subscribe_duration(0));
    ALARM_POLLABLE.with_borrow(|alarm| {
        let own = alarm.iter().map(|alarm| (ALARM, alarm));
        let (numbers, mut pollables): (Vec<_>, Vec<_>) =
            pending.iter().map(|(request, pollable)| (*request, pollable)).chain(own).unzip();
        pollables.extend(&at_once);
        ready.extend(poll(&pollables).into_iter().filter_map(|index| numbers.get(index as usize)));
    });
    ready
}

/// The stream is fetched for each write, because a handle from the build would mean nothing to a run's host.
pub fn print(stream: &OutputStream, text: &str) {
    // WASI allows this much in one blocking write.
    for piece in text.as_bytes().chunks(4096) {
        // A program can do nothing about output that is lost.
        let _ = stream.blocking_write_and_flush(piece);
    }
}

/// Returns 0 for a pending promise, 1 for a fulfilled one and 2 for a rejected one, followed by its result.
fn promise_state<'js>(ctx: Ctx<'js>, promise: Promise<'js>) -> List<(u8, Option<Value<'js>>)> {
    List(match promise.result() {
        None => (0, None),
        Some(Ok(value)) => (1, Some(value)),
        Some(Err(_)) => (2, Some(ctx.catch())),
    })
}

/// `Math.random`. The way from eight bytes to a number is part of the replay rules.
fn random() -> f64 {
    let bits = wasip2::random::random::get_random_u64();
    let (first, second) = (bits as u32, (bits >> 32) as u32);
    (f64::from(first >> 5) * f64::from(1 << 26) + f64::from(second >> 6)) / (1_u64 << 53) as f64
}
