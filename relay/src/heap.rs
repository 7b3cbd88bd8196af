//! Makes glibc's allocator return freed memory to the system.
//!
//! By default it keeps freed buffers of up to 32 MiB in each thread's arena. The memory budget does not count
//! them, and they can outweigh everything that it does count.

use std::time::Duration;

/// A larger buffer has its own mapping, which ends when it is freed. A smaller one is reused without page faults.
const MMAP_THRESHOLD_BYTES: i32 = 12 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(15);

#[expect(unsafe_code, reason = "the standard library cannot configure the system's allocator")]
pub async fn limit_retained_memory() {
    // SAFETY: these take no pointers, and lock the arenas that they change.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
        // glibc derives this in the same way from its adaptive threshold, which the call above disables.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES);
    }
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        // SAFETY: as above.
        let _ = tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) }).await;
    }
}
