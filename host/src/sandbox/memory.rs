//! Limits the size of a guest's memories and tables, and their number.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use wasmtime::ResourceLimiterAsync;

use super::fault::Limit;
use super::shortage::{self, GUARD_BYTES, RESERVED_BYTES, Shortage, Supply};
use super::{CORE_INSTANCES, MEMORIES, STACK_BYTES, Session, TABLE_ELEMENTS, TABLES};
use crate::model::failure::code;
use crate::model::limits::MIB;

pub struct Memory {
    limit_mib: u32,
    /// Summed over the instance's memories.
    bytes: usize,
    /// Without a pool, the size up to which the latest memory can grow in place.
    reserved_bytes: usize,
    supply: Arc<Supply>,
    session: Arc<dyn Session>,
}

impl Memory {
    pub fn new(limit_mib: u32, supply: Arc<Supply>, session: Arc<dyn Session>) -> Self {
        supply.instances.fetch_add(1, Relaxed);
        Self { limit_mib, bytes: 0, reserved_bytes: 0, supply, session }
    }

    /// Returns once the host has room for a memory to grow, unless the session would rather lose the instance than wait.
    async fn make_room(&mut self, current: usize, desired: usize) -> Result<(), Shortage> {
        let is_mapped_anew = !self.supply.has_pool && (current == 0 || desired > self.reserved_bytes);
        let reserved_bytes = if desired <= RESERVED_BYTES { RESERVED_BYTES } else { desired + RESERVED_BYTES };
        // wasmtime maps the instance's stack without asking, so the first memory makes room for that too.
        let stack_bytes = if self.reserved_bytes == 0 { STACK_BYTES } else { 0 };
        let (address_bytes, data_bytes) = if is_mapped_anew {
            (reserved_bytes + 2 * GUARD_BYTES + stack_bytes, desired + stack_bytes)
        } else {
            (0, desired - current)
        };
        let mut waits = 0;
        while let Err(shortage) = self.supply.check(address_bytes, data_bytes) {
            if !self.session.wait_for_memory(&shortage, waits).await {
                return Err(Shortage(shortage));
            }
            waits += 1;
        }
        if is_mapped_anew {
            self.reserved_bytes = reserved_bytes;
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.supply.instances.fetch_sub(1, Relaxed);
    }
}

/// Passing a limit traps, and so does a shortage on the host. If growth merely failed, the guest could go on by another
/// path than on replay, where skipped bodies leave more memory free.
#[async_trait]
impl ResourceLimiterAsync for Memory {
    async fn memory_growing(&mut self, current: usize, desired: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = self.bytes.saturating_add(desired - current);
        if bytes > self.limit_mib as usize * MIB {
            let message = format!(
                "the guest needed more than its {} MiB of memory; use less, or deploy with a higher `memory_mib`",
                self.limit_mib
            );
            return Err(Limit { code: code::MEMORY_LIMIT, message }.into());
        }
        let fits = most.is_none_or(|most| desired <= most);
        if fits {
            self.make_room(current, desired).await?;
            self.bytes = bytes;
        }
        Ok(fits)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        trap_if_short(error)
    }

    async fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > TABLE_ELEMENTS {
            let message = format!("the guest grew a table to {desired} elements, and the limit is {TABLE_ELEMENTS}");
            return Err(Limit { code: code::RESOURCE_LIMIT, message }.into());
        }
        Ok(true)
    }

    fn table_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        trap_if_short(error)
    }

    // A pool enforces these three as it loads a component, but a host may have no pool.
    fn memories(&self) -> usize {
        MEMORIES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES as usize
    }
}

/// Growth also fails past the maximum that the guest has declared, and then it fails on every replay too.
fn trap_if_short(error: wasmtime::Error) -> wasmtime::Result<()> {
    shortage::behind(&error).map_or(Ok(()), |shortage| Err(Shortage(shortage).into()))
}
