//! The rustc flags for the engine module.

pub const RUSTFLAGS: &[&str] = &[
    "-Ctarget-feature=+simd128",
    // The stack is 3.5 MiB and comes first, so overflowing it traps instead of overwriting data.
    "-Clink-arg=-zstack-size=3670016",
    "-Clink-arg=--stack-first",
    // See `crates/engine/src/shortcuts`.
    "-Clink-arg=--wrap=fmod",
    "-Clink-arg=--wrap=lre_exec",
];
