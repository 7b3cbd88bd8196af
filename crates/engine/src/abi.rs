//! What the module imports from its host, and what it exports.

#![expect(unsafe_code, reason = "the host passes raw pointers into linear memory")]

use std::cell::{OnceCell, RefCell};

use onemcp_protocol::step::{OutputStream, decode, encode};
use onemcp_protocol::tables::Table;

use crate::machine::Machine;

mod host {
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        pub safe fn now() -> f64;
        pub fn print(stream: u32, text: *const u8, length: usize);
        pub safe fn exhausted();
        pub safe fn require_table(table: u32);
    }
}

thread_local! {
    static MACHINE: OnceCell<Machine> = const { OnceCell::new() };
    /// The last step's reply, which the host reads in place.
    static REPLY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn print(stream: OutputStream, text: &str) {
    // SAFETY: the host only reads these bytes, during the call.
    unsafe { host::print(stream.into(), text.as_ptr(), text.len()) }
}

/// Makes the host write `table` into memory if it is not there. It must precede the first read of that table.
pub fn require_table(table: Table) {
    host::require_table(table as u32);
}

/// Ends the run with a trap, so that no JavaScript `catch` can intercept it.
pub fn exhausted() -> ! {
    host::exhausted();
    std::arch::wasm32::unreachable()
}

/// QuickJS's only clock. Defining it here keeps it out of the module's imports.
#[unsafe(no_mangle)]
extern "C" fn __rquickjs_host_now_us() -> f64 {
    host::now() * 1000.0
}

/// Allocates a frame, which the host fills and passes to `step`.
#[unsafe(no_mangle)]
extern "C" fn alloc(length: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(length)).cast()
}

/// # Safety
/// `frame` came from `alloc(length)`, is filled, and is not used again.
unsafe fn take_frame(frame: *mut u8, length: usize) -> Box<[u8]> {
    // SAFETY: `alloc` created `frame` from a boxed slice of `length` bytes, which the host has initialized.
    unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(frame, length)) }
}

/// Evaluates the modules of `js/`, given as a map from path to source. The build calls this once
/// and snapshots the result, which no longer exports it.
///
/// # Safety
/// As for [`take_frame`].
#[unsafe(no_mangle)]
unsafe extern "C" fn initialize(frame: *mut u8, length: usize) {
    std::panic::set_hook(Box::new(|panic| print(OutputStream::Stderr, &format!("The engine {panic}\n"))));
    // SAFETY: the host passes a frame from `alloc(length)` that it has filled and does not use again.
    let sources = decode(&unsafe { take_frame(frame, length) }).expect("the build sends a map of sources");
    MACHINE.with(|machine| _ = machine.get_or_init(|| Machine::new(sources)));
}

/// Decodes an `Input`, runs one step, and returns the address (high 32 bits) and length (low 32 bits) of the
/// encoded effects.
///
/// # Safety
///
/// The same as for [`take_frame`].
#[unsafe(no_mangle)]
unsafe extern "C" fn step(frame: *mut u8, length: usize) -> u64 {
    // SAFETY: the host passes a frame from `alloc(length)` that it has filled and does not use again.
    let input = decode(&unsafe { take_frame(frame, length) }).expect("the host sends an Input");
    REPLY.take();
    let effects = MACHINE.with(|machine| machine.get().expect("the module is a snapshot").step(input));
    REPLY.with_borrow_mut(|reply| {
        *reply = encode(&effects);
        (reply.as_ptr() as u64) << 32 | reply.len() as u64
    })
}
