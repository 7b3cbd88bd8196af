//! One heap for Rust and QuickJS. Invariant: no allocation fails; memory exhaustion ends the run.
//!
//! QuickJS allocates small values from its own 4 KiB arenas, so libc's `malloc` sees few requests.

#![expect(unsafe_code, reason = "this is the allocator")]

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::{memory_grow, memory_size};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rquickjs::allocator::Allocator;
use rquickjs::{Ctx, qjs};

use crate::abi::exhausted;

const PAGE: usize = 1 << 16;
const MALLOC_ALIGNMENT: usize = 16;
/// Growing memory is expensive, so it grows by a quarter of its size, up to this many extra pages.
const MAX_EXTRA_PAGES: usize = 128;
/// Delays the first cycle collection, which would touch the whole snapshot, past the end of a short script.
const FIRST_COLLECTION: usize = 4 << 20;
/// Free memory that the snapshot starts with.
const SNAPSHOT_FREE_BYTES: usize = 1 << 20;
const FILLER_BYTES: usize = 1024;
const LARGEST_IN_ARENA: qjs::size_t = 504;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    safe fn calloc(count: usize, size: usize) -> *mut u8;
    safe fn aligned_alloc(alignment: usize, size: usize) -> *mut u8;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
    fn malloc_usable_size(block: *mut u8) -> usize;
}

/// The end of the memory that `malloc` has been given.
static BREAK: AtomicUsize = AtomicUsize::new(0);
/// Bytes that QuickJS holds.
static IN_USE: AtomicUsize = AtomicUsize::new(0);
/// The last GC threshold that QuickJS chose, and the one that [`without_collection`] replaced it with.
static QUICKJS_THRESHOLD: AtomicUsize = AtomicUsize::new(0);
static RAISED_THRESHOLD: AtomicUsize = AtomicUsize::new(0);

/// Replaces libc's, which grows memory one page at a time.
#[unsafe(no_mangle)]
extern "C" fn sbrk(increment: usize) -> usize {
    let pages = memory_size(0);
    let start = match BREAK.load(Relaxed) {
        0 => pages * PAGE,
        start => start,
    };
    let end = start.checked_add(increment).unwrap_or_else(|| exhausted());
    let needed = end.div_ceil(PAGE).saturating_sub(pages);
    let extra_pages = (pages / 4).min(MAX_EXTRA_PAGES);
    if needed > 0
        && memory_grow(0, needed + extra_pages) == usize::MAX
        && memory_grow(0, needed) == usize::MAX
    {
        exhausted();
    }
    BREAK.store(end, Relaxed);
    start
}

fn require_allocated(block: *mut u8) -> *mut u8 {
    if block.is_null() { exhausted() } else { block }
}

pub struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: libc's functions give blocks of the size and alignment asked for, and there is one thread.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, alignment) = (layout.size(), layout.align());
        require_allocated(if alignment <= MALLOC_ALIGNMENT {
            malloc(size)
        } else {
            aligned_alloc(alignment, size)
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from `alloc`.
        unsafe { free(block) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from `alloc` with this layout, and a new block cannot overlap it.
        unsafe {
            if layout.align() <= MALLOC_ALIGNMENT {
                return require_allocated(realloc(block, size));
            }
            let moved = require_allocated(aligned_alloc(layout.align(), size));
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            free(block);
            moved
        }
    }
}

fn track_allocation(block: *mut u8) -> *mut u8 {
    // SAFETY: every caller passes what libc has just returned.
    IN_USE.fetch_add(unsafe { malloc_usable_size(require_allocated(block)) }, Relaxed);
    block
}

// SAFETY: as for `GlobalAlloc`; QuickJS passes back only blocks that it got here.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        track_allocation(malloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        track_allocation(calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the block is live and came from libc.
        unsafe {
            IN_USE.fetch_sub(malloc_usable_size(block), Relaxed);
            free(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the block is live and came from libc.
        unsafe {
            IN_USE.fetch_sub(malloc_usable_size(block), Relaxed);
            track_allocation(realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the block is live and came from libc.
        unsafe { malloc_usable_size(block) }
    }
}

/// Sets the heap size that triggers the next cycle collection, and returns the previous threshold.
fn swap_threshold(ctx: &Ctx<'_>, threshold: usize) -> usize {
    // SAFETY: a live context has a live runtime.
    unsafe {
        let runtime = qjs::JS_GetRuntime(ctx.as_raw().as_ptr());
        let before = qjs::JS_GetGCThreshold(runtime);
        qjs::JS_SetGCThreshold(runtime, threshold as _);
        before as _
    }
}

/// Collects now, so that the runs that start from this memory need not.
pub fn collect_garbage(ctx: &Ctx<'_>) {
    ctx.run_gc();
    swap_threshold(ctx, IN_USE.load(Relaxed) + FIRST_COLLECTION);
}

/// Prepares the heap for the snapshot. Garbage is zeroed, so that it adds nothing to the module's size, and
/// free space is contiguous, so that a short run dirties few pages and does not grow memory.
pub fn prepare_snapshot(ctx: &Ctx<'_>) {
    ctx.run_gc();
    let end = BREAK.load(Relaxed);
    // These blocks are never freed. Each loop ends on the first block of a new arena, which also
    // keeps QuickJS from freeing and rebuilding that arena whenever it falls empty.
    let (raw, mut size) = (ctx.as_raw().as_ptr(), 1);
    while size <= LARGEST_IN_ARENA {
        let before = IN_USE.load(Relaxed);
        while IN_USE.load(Relaxed) == before {
            // SAFETY: the context is live, and so is the block.
            size = unsafe { qjs::js_malloc_usable_size(raw, qjs::js_mallocz(raw, size)) };
        }
        size += 1;
    }
    let mut fillers = Vec::new();
    while BREAK.load(Relaxed) < end + SNAPSHOT_FREE_BYTES {
        fillers.push(std::hint::black_box(vec![0u8; FILLER_BYTES]));
    }
    drop(fillers);
    collect_garbage(ctx);
}

/// Runs `build`, which must create no reference cycles, with cycle collection disabled.
pub fn without_collection<T>(ctx: &Ctx<'_>, build: impl FnOnce() -> T) -> T {
    // QuickJS collects only when it makes an object, and a loop may make them nowhere but here.
    drop(rquickjs::Object::new(ctx.clone()));
    let (before, threshold) = (IN_USE.load(Relaxed), swap_threshold(ctx, usize::MAX));
    let built = build();
    // Always raise from QuickJS's own threshold, so that a loop cannot postpone collection indefinitely.
    if threshold != RAISED_THRESHOLD.load(Relaxed) {
        QUICKJS_THRESHOLD.store(threshold, Relaxed);
    }
    let grown = IN_USE.load(Relaxed).saturating_sub(before);
    let raised = threshold.max(QUICKJS_THRESHOLD.load(Relaxed).saturating_add(grown + grown / 4));
    RAISED_THRESHOLD.store(raised, Relaxed);
    swap_threshold(ctx, raised);
    built
}
