//! The filesystem through its public interface, on real directories.

mod browser;
mod durability;
mod fixture;
#[cfg(unix)]
mod mounts;
mod paths;
mod requests;
mod search;
mod sync;
