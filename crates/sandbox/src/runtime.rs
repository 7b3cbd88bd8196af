//! Configures Wasmtime so that creating an instance takes microseconds.

use onemcp_protocol::step::Halt;
use wasmtime::{Config, Enabled, Engine, InstancePre, PoolingAllocationConfig};

use crate::compute::ComputePool;
use crate::guest::{self, Host};
use crate::ticker::Ticker;
use crate::{code, settings};

/// Far larger than QuickJS's own stack limit needs, so that deep recursion throws instead of trapping.
const WASM_STACK: usize = 24 << 20;
/// For the host functions that the guest calls.
const HOST_STACK: usize = 1 << 20;
/// Modified pages up to this size are reset in place for the next run, which is cheaper than unmapping them
/// and faulting them in again. It is enough for a large package.
const KEEP_RESIDENT: usize = 8 << 20;

pub struct Runtime {
    pub module: InstancePre<Host>,
    pub ticker: Ticker,
    pub compute: ComputePool,
}

impl Runtime {
    pub fn start(max_instances: u32) -> Result<Self, Halt> {
        Self::try_start(max_instances)
            .map_err(|error| Halt::Fault(format!("Wasmtime could not start: {error:#}")))
    }

    fn try_start(max_instances: u32) -> wasmtime::Result<Self> {
        // The pool reserves 4 GiB of address space per instance, which some machines do not allow.
        let engine = Engine::new(create_config().allocation_strategy(create_pool_config(max_instances)))
            .or_else(|_| Engine::new(&create_config()))?;
        let module = code::load(&engine)?;
        module.initialize_copy_on_write_image()?;
        Ok(Self {
            module: guest::create_linker(&engine)?.instantiate_pre(&module)?,
            ticker: Ticker::start(&engine)?,
            compute: ComputePool::default(),
        })
    }
}

fn create_config() -> Config {
    let mut config = settings::create_compile_config();
    // Zeroing also releases the pages of a deep stack.
    config.max_wasm_stack(WASM_STACK).async_stack_size(WASM_STACK + HOST_STACK).async_stack_zeroing(true);
    config
}

fn create_pool_config(max_instances: u32) -> PoolingAllocationConfig {
    let can_scan = PoolingAllocationConfig::is_pagemap_scan_available();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(max_instances).total_memories(max_instances);
    pool.total_tables(max_instances).total_stacks(max_instances);
    // Reuse a slot that is warm before touching a new one.
    pool.max_unused_warm_slots(0);
    pool.pagemap_scan(Enabled::Auto);
    // Without pagemap scanning, every resident page would have to be reset.
    pool.linear_memory_keep_resident(if can_scan { KEEP_RESIDENT } else { 0 });
    pool.table_keep_resident(64 << 10).async_stack_keep_resident(32 << 10);
    pool
}
