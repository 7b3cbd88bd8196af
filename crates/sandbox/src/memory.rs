//! Limits the memory growth of each instance, and counts it against the process's budget.
//!
//! The snapshot's pages are shared between instances and count against neither limit.

use onemcp_protocol::step::Halt;
use onemcp_system::memory::MemoryBudget;
use wasmtime::ResourceLimiter;

/// Growth that the budget always allows, so that small runs work beside a large one.
const GUARANTEED_BYTES: usize = 4 << 20;

/// One instance's share of a [`MemoryBudget`], released on drop.
pub struct MemoryLimiter {
    budget: &'static MemoryBudget,
    limit: usize,
    reserved: usize,
    exceeded_total: bool,
}

impl MemoryLimiter {
    pub fn new(budget: &'static MemoryBudget, mebibytes: u64) -> Self {
        let limit = usize::try_from(mebibytes.saturating_mul(1 << 20)).unwrap_or(usize::MAX);
        Self { budget, limit, reserved: 0, exceeded_total: false }
    }

    /// Returns the reason that memory could not grow.
    pub fn halt_reason(&self) -> Halt {
        if self.exceeded_total { Halt::TotalMemory } else { Halt::Memory }
    }

    fn try_reserve(&mut self, additional: usize) -> bool {
        let reserved = self.reserved.saturating_add(additional);
        self.exceeded_total = false;
        if reserved > self.limit {
            return false;
        }
        self.exceeded_total = !self.budget.try_grow_engines(additional, reserved <= GUARANTEED_BYTES);
        if !self.exceeded_total {
            self.reserved = reserved;
        }
        !self.exceeded_total
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // Growth from zero is the initial allocation.
        Ok(current == 0 || self.try_reserve(desired - current))
    }

    fn table_growing(&mut self, current: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(current == 0)
    }
}

impl Drop for MemoryLimiter {
    fn drop(&mut self) {
        self.budget.shrink_engines(self.reserved);
    }
}
