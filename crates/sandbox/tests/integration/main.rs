//! The engine in Wasmtime, driven as the relay drives it.

mod files;
mod harness;
mod json;
mod layers;
mod limits;
mod scripts;
mod shortcuts;
mod tools;
