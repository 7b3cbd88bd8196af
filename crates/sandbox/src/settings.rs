//! The settings that compiled code depends on. The build script and the relay must agree on them.

use wasmtime::Config;

pub fn create_compile_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Traps are reported only by kind, so guest frames need no names or unwind information.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    #[cfg(not(windows))]
    config.native_unwind_info(false);
    config
}
