//! Runs the engine's initialization once, and produces a module whose memory starts in the resulting state.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use wasmtime::{Caller, Extern, Instance, Linker, Module, Result, Store, bail, format_err};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

const INIT_FUNCTION: &str = "initialize";

/// Returns two modules: one with the whole memory, and one with the memory as `edit_memory` leaves it. `sources` is
/// the frame that the engine's `initialize` takes.
pub fn take_snapshots(
    wasm: &[u8],
    sources: &[u8],
    compile: impl FnOnce(&[u8]) -> Result<Module>,
    edit_memory: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut wizer = Wizer::new();
    wizer.init_func(INIT_FUNCTION);
    let (layout, instrumented) = wizer.instrument(wasm)?;
    let module = compile(&instrumented)?;

    // Linking only these also proves that the module imports nothing else.
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("host", "now", || 0.0_f64)?;
    linker.func_wrap("host", "require_table", |_: u32| {})?;
    linker.func_wrap("host", "exhausted", || -> Result<()> { bail!("the engine ran out of memory") })?;
    linker.func_wrap("host", "print", |mut caller: Caller<'_, ()>, _: u32, start: u32, length: u32| {
        let memory =
            caller.get_export("memory").and_then(Extern::into_memory).expect("the engine exports its memory");
        eprint!("{}", String::from_utf8_lossy(&memory.data(&caller)[start as usize..][..length as usize]));
    })?;

    let mut store = Store::new(module.engine(), ());
    let instance = linker.instantiate(&mut store, &module)?;
    let length = u32::try_from(sources.len())?;
    let frame = instance.get_typed_func::<u32, u32>(&mut store, "alloc")?.call(&mut store, length)?;
    let memory = instance
        .get_memory(&mut store, "memory")
        .ok_or_else(|| format_err!("the engine exports no memory"))?;
    memory.write(&mut store, frame as usize, sources)?;
    instance
        .get_typed_func::<(u32, u32), ()>(&mut store, INIT_FUNCTION)?
        .call(&mut store, (frame, length))?;

    let mut initialized = InitializedInstance { store, instance };
    let take_snapshot = |state: &mut InitializedInstance| match pin!(wizer.snapshot(&layout, state))
        .poll(&mut Context::from_waker(Waker::noop()))
    {
        Poll::Ready(snapshot) => snapshot,
        Poll::Pending => bail!("reading an instance's state never waits"),
    };
    let whole = take_snapshot(&mut initialized)?;
    edit_memory(memory.data_mut(&mut initialized.store))?;
    Ok((whole, take_snapshot(&mut initialized)?))
}

/// A minimal [`InstanceState`]. Wizer's own implementation needs many more Wasmtime features.
struct InitializedInstance {
    store: Store<()>,
    instance: Instance,
}

impl InstanceState for InitializedInstance {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let global = self.instance.get_global(&mut self.store, name).expect("Wizer exported it");
        // The stack pointer is the only global that changes.
        SnapshotVal::I32(global.get(&mut self.store).unwrap_i32())
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        contents(
            self.instance.get_memory(&mut self.store, name).expect("Wizer exported it").data(&self.store),
        );
    }
}
