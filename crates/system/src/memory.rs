//! One memory budget for the whole process (`relay.maxMemoryMb`).
//!
//! Engines reserve their growth. Large heap allocations are counted by [`CountingAllocator`], wherever they are
//! made. Code that is about to buffer a large message waits for capacity through a [`BufferReservation`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::time::now_ms;

/// Smaller allocations are not counted, so that they cost no atomic operation.
const MIN_COUNTED_BYTES: usize = 64 << 10;
/// A message up to this size never waits, so that small calls work beside large ones.
pub const SMALL_MESSAGE_BYTES: usize = 1 << 20;
/// A message's final size is often unknown. Reserving the default `resultBytes` at once lets an admitted one finish.
const RESERVATION_UNIT_BYTES: usize = 32 << 20;
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);
/// After one wait has timed out, waiting is unlikely to help, so for [`WAIT_TIMEOUT`] others give up sooner.
const OVERLOADED_WAIT_TIMEOUT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The budget of this process. It is unlimited until [`MemoryBudget::set_limit`] is called.
pub static PROCESS_BUDGET: MemoryBudget = MemoryBudget::new(u64::MAX);

/// The system's allocator, which also counts large allocations against every [`MemoryBudget`].
pub struct CountingAllocator;

pub struct MemoryBudget {
    limit_bytes: AtomicUsize,
    engine_bytes: AtomicUsize,
    reserved_bytes: AtomicUsize,
    /// Unix milliseconds.
    last_rejection_at: AtomicU64,
}

/// Capacity for one message while it is read. Dropping it leaves only the message's allocation counted.
pub struct BufferReservation {
    budget: &'static MemoryBudget,
    bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MemoryExhausted;

impl std::fmt::Display for MemoryExhausted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("The relay is busy: it is at its memory limit (relay.maxMemoryMb).")
    }
}

const fn mebibytes_to_bytes(mebibytes: u64) -> usize {
    let bytes = mebibytes.saturating_mul(1 << 20);
    if bytes > usize::MAX as u64 { usize::MAX } else { bytes as usize }
}

impl MemoryBudget {
    pub const fn new(mebibytes: u64) -> Self {
        Self {
            limit_bytes: AtomicUsize::new(mebibytes_to_bytes(mebibytes)),
            engine_bytes: AtomicUsize::new(0),
            reserved_bytes: AtomicUsize::new(0),
            last_rejection_at: AtomicU64::new(0),
        }
    }

    pub fn set_limit(&self, mebibytes: u64) {
        self.limit_bytes.store(mebibytes_to_bytes(mebibytes), Relaxed);
    }

    pub fn engine_bytes(&self) -> usize {
        self.engine_bytes.load(Relaxed)
    }

    /// Reserves `bytes` for an engine. With `is_guaranteed` it succeeds even beyond the limit.
    pub fn try_grow_engines(&self, bytes: usize, is_guaranteed: bool) -> bool {
        let buffer_bytes = HEAP_BYTES.load(Relaxed) + self.reserved_bytes.load(Relaxed);
        let available = self.limit_bytes.load(Relaxed).saturating_sub(buffer_bytes);
        let grow = |used: usize| used.checked_add(bytes).filter(|used| *used <= available || is_guaranteed);
        self.engine_bytes.try_update(Relaxed, Relaxed, grow).is_ok()
    }

    pub fn shrink_engines(&self, bytes: usize) {
        self.engine_bytes.fetch_sub(bytes, Relaxed);
    }

    /// Buffers may take three quarters of the limit. The rest is for the engines that consume them.
    fn try_reserve_buffer(&self, bytes: usize) -> bool {
        let limit = self.limit_bytes.load(Relaxed);
        let available = (limit / 4 * 3).min(limit.saturating_sub(self.engine_bytes()));
        let available = available.saturating_sub(HEAP_BYTES.load(Relaxed));
        let reserve = |reserved: usize| reserved.checked_add(bytes).filter(|reserved| *reserved <= available);
        self.reserved_bytes.try_update(Relaxed, Relaxed, reserve).is_ok()
    }
}

impl Default for BufferReservation {
    fn default() -> Self {
        Self { budget: &PROCESS_BUDGET, bytes: 0 }
    }
}

impl BufferReservation {
    /// Waits until the message may be `length` bytes long.
    pub async fn reserve(&mut self, length: usize) -> Result<(), MemoryExhausted> {
        let mut started = None;
        while !self.try_reserve(length, &mut started)? {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Like [`Self::reserve`], for a blocking thread.
    pub fn reserve_blocking(&mut self, length: usize) -> Result<(), MemoryExhausted> {
        let mut started = None;
        while !self.try_reserve(length, &mut started)? {
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Returns false if the caller should wait. `started` is the time of the first failed attempt.
    fn try_reserve(&mut self, length: usize, started: &mut Option<Instant>) -> Result<bool, MemoryExhausted> {
        if length <= self.bytes.max(SMALL_MESSAGE_BYTES) {
            return Ok(true);
        }
        let (budget, limit) = (self.budget, self.budget.limit_bytes.load(Relaxed));
        if length > limit {
            return Err(MemoryExhausted);
        }
        let additional = (length - self.bytes).max(RESERVATION_UNIT_BYTES.min(limit / 8));
        if budget.try_reserve_buffer(additional) {
            self.bytes += additional;
            return Ok(true);
        }
        let since_rejection =
            Duration::from_millis(now_ms().saturating_sub(budget.last_rejection_at.load(Relaxed)));
        let timeout = if since_rejection < WAIT_TIMEOUT { OVERLOADED_WAIT_TIMEOUT } else { WAIT_TIMEOUT };
        if started.get_or_insert_with(Instant::now).elapsed() < timeout {
            return Ok(false);
        }
        budget.last_rejection_at.store(now_ms(), Relaxed);
        Err(MemoryExhausted)
    }
}

impl Drop for BufferReservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.reserved_bytes.fetch_sub(self.bytes, Relaxed);
        }
    }
}

fn count_allocation(pointer: *mut u8, size: usize) -> *mut u8 {
    if size >= MIN_COUNTED_BYTES && !pointer.is_null() {
        HEAP_BYTES.fetch_add(size, Relaxed);
    }
    pointer
}

fn count_release(size: usize) {
    if size >= MIN_COUNTED_BYTES {
        HEAP_BYTES.fetch_sub(size, Relaxed);
    }
}

#[expect(unsafe_code, reason = "GlobalAlloc is an unsafe trait")]
// SAFETY: every method passes its arguments unchanged to `System`, and returns its result.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires `layout` to have a non-zero size.
        count_allocation(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires `layout` to have a non-zero size.
        count_allocation(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count_release(layout.size());
        // SAFETY: this allocator returned `pointer` for `layout`, so `System` did.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: this allocator returned `pointer` for `layout`, so `System` did, and `new_size` is non-zero.
        let moved = unsafe { System.realloc(pointer, layout, new_size) };
        if !moved.is_null() {
            count_release(layout.size());
        }
        count_allocation(moved, new_size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_wait_for_each_other_and_for_engines() {
        static BUDGET: MemoryBudget = MemoryBudget::new(64);
        let create = || BufferReservation { budget: &BUDGET, bytes: 0 };
        let try_reserve =
            |reservation: &mut BufferReservation, length| reservation.try_reserve(length, &mut None);
        let (mut first, mut second) = (create(), create());
        assert_eq!(try_reserve(&mut first, 40 << 20), Ok(true));
        assert_eq!(try_reserve(&mut second, 20 << 20), Ok(false));
        assert_eq!(try_reserve(&mut second, SMALL_MESSAGE_BYTES), Ok(true));
        assert!(!BUDGET.try_grow_engines(50 << 20, false));
        drop(first);
        assert!(BUDGET.try_grow_engines(50 << 20, false));
        assert_eq!(try_reserve(&mut second, 20 << 20), Ok(false));
        BUDGET.shrink_engines(50 << 20);
        assert_eq!(try_reserve(&mut second, 20 << 20), Ok(true));
        assert_eq!(try_reserve(&mut create(), 65 << 20), Err(MemoryExhausted));
    }
}
