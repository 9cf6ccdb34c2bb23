//! Turns a trap or an exceeded limit into a failure that explains why the instance died.

use std::collections::HashSet;

use wasmtime::component::ResourceTableError;
use wasmtime::{FrameInfo, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::guest::RESOURCES;
use crate::model::failure::{Failure, code};

/// The error that traps a guest when it exceeds one of the host's limits.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Limit {
    pub code: &'static str,
    pub message: String,
}

/// `error_text` is what the guest last wrote to standard error, where a panic leaves its message.
pub fn explain(error: &wasmtime::Error, error_text: &str) -> Failure {
    let failure = if let Some(limit) = error.downcast_ref::<Limit>() {
        Failure::permanent(limit.code, &*limit.message)
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        let message = format!("the guest holds more than {RESOURCES} resources, such as streams and timers; drop them");
        Failure::permanent(code::RESOURCE_LIMIT, message)
    } else if let Some(Trap::StackOverflow) = error.downcast_ref() {
        Failure::permanent(code::TRAP, "the guest passed the limit of its call stack; recurse less deeply")
    } else {
        let cause = match error.downcast_ref() {
            Some(I32Exit(status)) => format!("the guest called `exit` with status {status}; return instead"),
            None if has_outgrown_its_own_stack(error) => format!(
                "the guest trapped while recursing: {}. It has probably passed the limit of its call stack; recurse less \
                 deeply",
                error.root_cause()
            ),
            None => format!("the guest trapped: {}", error.root_cause()),
        };
        // A guest has no environment, so Rust's advice on backtraces would mislead.
        let lines = error_text.trim().lines().filter(|line| !line.contains("RUST_BACKTRACE"));
        Failure::permanent(code::TRAP, lines.chain([&*cause]).collect::<Vec<_>>().join("\n"))
    };
    failure.with_stack(error.downcast_ref::<WasmBacktrace>().map(ToString::to_string))
}

/// Compiled languages keep a second stack in the guest's memory, which is far smaller than wasmtime's. Its end shows
/// only as an access out of bounds, under frames that repeat.
fn has_outgrown_its_own_stack(error: &wasmtime::Error) -> bool {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let functions = HashSet::<_>::from_iter(frames.iter().map(FrameInfo::func_index));
    error.downcast_ref() == Some(&Trap::MemoryOutOfBounds) && frames.len() >= 10 && 2 * functions.len() <= frames.len()
}
