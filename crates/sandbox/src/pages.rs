//! `madvise` hints for a guest's memory. They do nothing outside Linux.

#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "Wasmtime has no setting for these"))]
#![cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux takes the hint"))]

/// Requests huge pages for the `length` bytes reserved at `start`, so that one page fault replaces 512.
pub fn prefer_huge_pages(start: *mut u8, length: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: `MADV_HUGEPAGE` changes neither the content nor the protection of any memory.
    unsafe {
        libc::madvise(start.cast(), length, libc::MADV_HUGEPAGE)
    };
}

/// Frees the pages of a guest's memory, which revert to the snapshot or to zero.
pub fn release(memory: &mut [u8]) {
    #[cfg(target_os = "linux")]
    // SAFETY: `memory` is exclusively borrowed and page-aligned, and its length is a multiple of the page
    // size.
    unsafe {
        libc::madvise(memory.as_mut_ptr().cast(), memory.len(), libc::MADV_DONTNEED)
    };
}
