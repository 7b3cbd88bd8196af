//! Loads the precompiled engine that is embedded in the binary.

#![expect(unsafe_code, reason = "loading compiled code trusts it")]

use wasmtime::{Engine, Module, Result};

static COMPILED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/engine.cwasm"));

pub fn load(engine: &Engine) -> Result<Module> {
    // Some systems forbid executing code from a memfd.
    #[cfg(target_os = "linux")]
    if let Ok(module) = load_from_memory_file(engine) {
        return Ok(module);
    }
    // SAFETY: the build script compiled these bytes with the same Wasmtime.
    unsafe { Module::deserialize(engine, COMPILED) }
}

/// Loads from a memfd, so that Wasmtime maps the code and the snapshot instead of copying them.
#[cfg(target_os = "linux")]
fn load_from_memory_file(engine: &Engine) -> Result<Module> {
    use std::io::Write as _;
    use std::os::fd::FromRawFd as _;

    /// A multiple of every page size.
    const ALIGNMENT: usize = 64 << 10;

    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let mut file = unsafe {
        match libc::memfd_create(c"1mcp-engine".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(std::io::Error::last_os_error().into()),
            descriptor => std::fs::File::from_raw_fd(descriptor),
        }
    };
    file.write_all(COMPILED)?;
    let pages = &COMPILED[COMPILED.as_ptr().align_offset(ALIGNMENT)..];
    // SAFETY: these pages are a read-only file mapping of the executable, so the kernel reloads them on the
    // next access. The memfd holds the bytes that the build script compiled, and no other code can write to
    // it.
    unsafe {
        libc::madvise(
            pages.as_ptr().cast_mut().cast(),
            pages.len() / ALIGNMENT * ALIGNMENT,
            libc::MADV_DONTNEED,
        );
        Module::deserialize_open_file(engine, file)
    }
}
