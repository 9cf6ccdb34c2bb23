//! Tells a shortage on the host, of memory, address space or files, from a fault of the guest.
//!
//! A shortage is an [`Error`] with the code `overloaded`. Whoever meets one should try again later.

use std::fmt::Display;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use wasmtime::{OutOfMemory, PoolConcurrencyLimitError};

use crate::model::error::{Code, Error};
use crate::model::limits::{KIB, MIB};

/// Guests leave this much of a capped process to the host, which aborts if one of its own allocations fails.
const HEADROOM_BYTES: usize = 128 * MIB;
/// Without a pool, a memory reserves this much to grow into. A memory that outgrows its reservation moves to a new one.
pub const RESERVED_BYTES: usize = 64 * MIB;
/// The inaccessible range on each side of a memory that is not in a pool.
pub const GUARD_BYTES: usize = 32 * MIB;

const MEMORY_REMEDY: &str =
    "give it more, as with `ulimit -v` and `ulimit -d`, or lower `max_instances`, `max_parked` or `memory_mib`";

pub fn shortage(of: &str, cause: impl Display, remedy: &str) -> Error {
    Error::new(Code::Overloaded, format!("the host is short of {of} ({cause}); {remedy}"))
}

/// Returns the shortage that caused `error`, if one did.
pub fn behind(error: &wasmtime::Error) -> Option<Error> {
    if let Some(found) = error.downcast_ref::<Shortage>() {
        return Some(found.0.clone());
    }
    if let Some(cause) = error.downcast_ref::<PoolConcurrencyLimitError>() {
        return Some(shortage("instances", cause, "try again shortly"));
    }
    if let Some(cause) = error.downcast_ref::<OutOfMemory>() {
        return Some(shortage("memory", cause, MEMORY_REMEDY));
    }
    let errno = error.chain().find_map(|cause| {
        cause.downcast_ref::<Errno>().copied().or_else(|| Errno::from_io_error(cause.downcast_ref::<io::Error>()?))
    })?;
    match errno {
        // `mmap` gives EAGAIN if too much memory is locked.
        Errno::NOMEM | Errno::AGAIN => Some(shortage("memory or address space", errno, MEMORY_REMEDY)),
        Errno::MFILE | Errno::NFILE => Some(shortage("open files", errno, "raise the limit with `ulimit -n`")),
        _ => None,
    }
}

/// The error that traps a guest when the host is short.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Shortage(pub Error);

/// What all the instances of a sandbox draw on.
pub struct Supply {
    pub has_pool: bool,
    /// Whether the process started with a limit on its memory. If not, there is nothing to check ahead of time.
    is_capped: bool,
    pub instances: AtomicUsize,
    /// The latest shortage that the engine has not taken yet.
    pub unseen: Mutex<Option<Error>>,
}

impl Supply {
    pub fn new(has_pool: bool) -> Self {
        let is_capped = [Resource::As, Resource::Data].into_iter().any(|limit| getrlimit(limit).current.is_some());
        Self { has_pool, is_capped, instances: 0.into(), unseen: Mutex::default() }
    }

    /// Checks that the process's limits leave room to reserve `address_bytes` and to make `data_bytes` writable.
    ///
    /// Only Linux says how much is in use. Elsewhere the allocation itself fails.
    pub fn check(&self, address_bytes: usize, data_bytes: usize) -> Result<(), Error> {
        if !self.is_capped {
            return Ok(());
        }
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        // A lone instance may use the headroom, since otherwise no run at all could execute.
        let headroom = if self.instances.load(Relaxed) > 1 { HEADROOM_BYTES } else { 0 };
        for (name, resource, field, bytes) in [
            ("address space", Resource::As, "VmSize:", address_bytes),
            ("memory", Resource::Data, "VmData:", data_bytes),
        ] {
            if bytes > 0
                && let Some(limit) = getrlimit(resource).current.map(|limit| limit as usize)
                && let Some(used) = bytes_in(&status, field)
                && used + bytes + headroom > limit
            {
                let cause = format!("it uses {} MiB of the {} MiB that it may", used / MIB, limit / MIB);
                return Err(shortage(name, cause, MEMORY_REMEDY));
            }
        }
        Ok(())
    }

    /// Passes an error on, and keeps a copy for the engine if it is a shortage.
    pub fn note(&self, error: Error) -> Error {
        if error.code == Code::Overloaded {
            *self.unseen.lock() = Some(error.clone());
        }
        error
    }
}

/// Reads a line such as `VmSize:  1024 kB`.
fn bytes_in(status: &str, field: &str) -> Option<usize> {
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? * KIB)
}
