//! Limits the size of a guest's memories and tables.

use wasmtime::ResourceLimiter;

use super::TABLE_ELEMENTS;
use super::fault::Limit;
use crate::model::failure::code;
use crate::model::limits::MIB;

pub struct Memory {
    limit_mib: u32,
    /// Summed over the instance's memories.
    bytes: usize,
}

impl Memory {
    pub fn new(limit_mib: u32) -> Self {
        Self { limit_mib, bytes: 0 }
    }
}

/// Passing a limit traps. If growth merely failed, the guest could go on by another path than on
/// replay, where skipped bodies leave more memory free.
impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = self.bytes.saturating_add(desired - current);
        if bytes > self.limit_mib as usize * MIB {
            let message = format!(
                "the guest needed more than its {} MiB of memory; use less, or deploy with a higher `memory_mib`",
                self.limit_mib
            );
            return Err(Limit { code: code::MEMORY_LIMIT, message }.into());
        }
        let fits = maximum.is_none_or(|maximum| desired <= maximum);
        if fits {
            self.bytes = bytes;
        }
        Ok(fits)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > TABLE_ELEMENTS {
            let message = format!("the guest grew a table to {desired} elements, and the limit is {TABLE_ELEMENTS}");
            return Err(Limit { code: code::RESOURCE_LIMIT, message }.into());
        }
        Ok(true)
    }
}
