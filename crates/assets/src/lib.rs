//! The files that the relay serves to browsers. `build.rs` lists them.

mod compression;

pub use compression::{compress_brotli, compress_gzip};

#[derive(Debug)]
pub struct Asset {
    /// Its route, such as `/worker.js`.
    pub path: &'static str,
    /// Whether it is part of the console, which `--no-ui` turns off.
    pub console: bool,
    pub content_type: &'static str,
    /// The SHA-256 hash of `bytes`, in hex.
    pub digest: &'static str,
    pub bytes: &'static [u8],
}

macro_rules! include_modules {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../packages/ai-sdk/src/", $name, ".ts")))),*]
    };
}

/// The name and the TypeScript source of each module of `/client.js`.
pub static CLIENT_MODULES: &[(&str, &str)] = include_modules![
    "errors",
    "exact-json",
    "event-stream",
    "run-result",
    "tool-values",
    "browser/http",
    "browser/tab",
    "browser/supervisor",
    "browser/credentials",
    "browser/capsules",
    "browser/page-tools",
    "browser/local-files",
    "browser/runs",
    "browser/connection",
    "browser/client",
    "browser/flat-schema",
    "browser/index",
    "browser/native-frame"
];

/// The same for the script API, from which `/native.js` is built.
pub static ENGINE_MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/engine-modules.rs"));
/// Defines `wasm_bindgen` for `/native.wasm`.
pub static NATIVE_GLUE: &str = include_str!(concat!(env!("OUT_DIR"), "/native-glue.js"));

/// Every file but the client, and the engine module and its tables, which the sandbox embeds.
pub static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));
