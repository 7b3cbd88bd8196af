//! The guest: QuickJS and the script API. It does no I/O; a host steps it and answers its requests.
//!
//! Rust holds what must be fast or must touch the wire. The script API itself is in `js/`.

#![cfg(target_arch = "wasm32")]

mod abi;
mod heap;
mod json;
mod loader;
mod machine;
mod natives;
mod platform;
mod requests;
mod shortcuts;
mod text;
