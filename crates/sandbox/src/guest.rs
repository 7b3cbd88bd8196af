//! One Wasmtime instance of the engine: its imports, and the frames copied to and from its memory.
//!
//! Invariant: the guest is untrusted, so every address and frame that it returns is validated.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use onemcp_protocol::step::{Effect, Halt, Input, OutputStream, decode};
use onemcp_runner::{Clock, Reading};
use postcard::serialized_size;
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::{Caller, Engine, Linker, Memory, Store, Trap, TypedFunc, UpdateDeadline, format_err};

use crate::memory::MemoryLimiter;
use crate::runtime::Runtime;
use crate::{Print, pages};

const WASM_PAGE: usize = 1 << 16;
/// A guest yields after one to two ticks.
const TIME_SLICE_TICKS: u64 = 2;
/// A slot's pages are released after a run of this many time slices, and periodically after other runs.
const LONG_RUN_SLICES: u32 = 4;
const RELEASE_EVERY: u32 = 512;
/// Pages are also released while more than this many guests exist, which frees the memory of a burst.
const WARM_SLOTS: u32 = 64;
/// Memory beyond the snapshot plus this size is used only by runs that process a lot of data.
const SMALL_GROWTH: usize = 2 << 20;

static LIVE_GUESTS: AtomicU32 = AtomicU32::new(0);

/// The state that the guest's imports use.
pub struct Host {
    limiter: MemoryLimiter,
    memory: Option<Memory>,
    /// Until the run is connected, layers read the real time and their output is discarded.
    clock: Clock,
    print: Option<Print>,
    /// Why an import trapped.
    halt: Option<Halt>,
    slice_count: u32,
}

impl Host {
    fn stop(&mut self, halt: Halt) -> wasmtime::Error {
        self.halt = Some(halt);
        format_err!("halted")
    }
}

pub fn create_linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap("host", "now", |mut caller: Caller<'_, Host>| {
        caller.data_mut().clock.read(onemcp_system::time::now_ms) as f64
    })?;
    linker.func_wrap(
        "host",
        "print",
        |mut caller: Caller<'_, Host>, stream: u32, start: u32, length: u32| {
            let memory = caller.data().memory.ok_or_else(|| format_err!("printed before it started"))?;
            let (memory, host) = memory.data_and_store_mut(&mut caller);
            let stream = OutputStream::from(stream);
            let text = str::from_utf8(get_range(memory, start, length)?)?;
            let printed = host.print.as_mut().map_or(Ok(()), |print| print(stream, text));
            printed.map_err(|halt| host.stop(halt))
        },
    )?;
    linker.func_wrap("host", "require_table", |_: u32| {})?;
    linker.func_wrap("host", "exhausted", |mut caller: Caller<'_, Host>| -> wasmtime::Result<()> {
        let host = caller.data_mut();
        Err(host.stop(host.limiter.halt_reason()))
    })?;
    Ok(linker)
}

fn get_range(memory: &mut [u8], start: u32, length: u32) -> wasmtime::Result<&mut [u8]> {
    let bytes = memory.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length as usize));
    bytes.ok_or_else(|| format_err!("an address is outside its memory"))
}

pub struct Guest {
    store: Store<Host>,
    memory: Memory,
    alloc: TypedFunc<u32, u32>,
    step: TypedFunc<(u32, u32), u64>,
    /// Declared last, so that it is released after the store has returned to the pool.
    _slot: OwnedSemaphorePermit,
}

impl Guest {
    pub async fn new(
        runtime: &Runtime,
        limiter: MemoryLimiter,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, Halt> {
        let host =
            Host { limiter, memory: None, clock: Clock::default(), print: None, halt: None, slice_count: 0 };
        let mut store = Store::new(runtime.module.module().engine(), host);
        store.limiter(|host| &mut host.limiter);
        store.set_epoch_deadline(TIME_SLICE_TICKS);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().slice_count = store.data().slice_count.saturating_add(1);
            Ok(UpdateDeadline::Yield(TIME_SLICE_TICKS))
        });
        let instantiate = async {
            let instance = runtime.module.instantiate_async(&mut store).await?;
            let memory = instance.get_memory(&mut store, "memory").ok_or_else(|| format_err!("no memory"))?;
            store.data_mut().memory = Some(memory);
            let (alloc, step) =
                (instance.get_typed_func(&mut store, "alloc")?, instance.get_typed_func(&mut store, "step")?);
            wasmtime::Result::<_>::Ok((memory, alloc, step))
        };
        let (memory, alloc, step) =
            instantiate.await.map_err(|error| Halt::AddressSpace(error.root_cause().to_string()))?;
        let large = memory.data_size(&store) + SMALL_GROWTH;
        pages::prefer_huge_pages(memory.data_ptr(&store).wrapping_add(large), u32::MAX as usize - large);
        LIVE_GUESTS.fetch_add(1, Relaxed);
        Ok(Self { store, memory, alloc, step, _slot: slot })
    }

    pub fn connect(&mut self, clock: Clock, print: Print) {
        let host = self.store.data_mut();
        (host.clock, host.print) = (clock, Some(print));
    }

    pub fn take_readings(&mut self) -> Vec<Reading> {
        self.store.data_mut().clock.take_readings()
    }

    pub fn memory(&mut self) -> &mut [u8] {
        self.memory.data_mut(&mut self.store)
    }

    /// Grows the memory to `length` bytes, within the run's limit.
    pub fn grow_to(&mut self, length: usize) -> Result<(), Halt> {
        let pages = length.saturating_sub(self.memory().len()) / WASM_PAGE;
        self.memory
            .grow(&mut self.store, pages as u64)
            .map(drop)
            .map_err(|_| self.store.data().limiter.halt_reason())
    }

    /// The future is pending only when the guest's time slice ends.
    pub async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        self.store.set_epoch_deadline(TIME_SLICE_TICKS);
        match self.exchange(input).await {
            Ok(effects) => effects,
            Err(error) => Err(match (self.store.data_mut().halt.take(), error.downcast_ref()) {
                (Some(halt), _) => halt,
                (None, Some(Trap::StackOverflow)) => Halt::Stack,
                (None, _) => Halt::Fault(format!("the engine failed: {error:#}")),
            }),
        }
    }

    async fn exchange(&mut self, input: Input) -> wasmtime::Result<Result<Vec<Effect>, Halt>> {
        let length = u32::try_from(serialized_size(&input)?)?;
        let frame = self.alloc.call_async(&mut self.store, length).await?;
        postcard::to_slice(&input, get_range(self.memory(), frame, length)?)?;
        drop(input);
        let reply = self.step.call_async(&mut self.store, (frame, length)).await?;
        Ok(decode(get_range(self.memory(), (reply >> 32) as u32, reply as u32)?))
    }
}

impl Drop for Guest {
    /// Releases the pages if needed. The pool keeps every page that any run in a slot has modified, and
    /// resets it after each later run.
    fn drop(&mut self) {
        static DROPPED: AtomicU32 = AtomicU32::new(1);
        if LIVE_GUESTS.fetch_sub(1, Relaxed) > WARM_SLOTS
            || self.store.data().slice_count >= LONG_RUN_SLICES
            || DROPPED.fetch_add(1, Relaxed).is_multiple_of(RELEASE_EVERY)
        {
            pages::release(self.memory());
        }
    }
}
