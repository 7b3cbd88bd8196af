//! The `1mcp` binary: its command line, its HTTP and MCP interfaces, and the wiring of its services.

pub mod cli;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod http;
mod keys;
mod mcp;
mod relay;
mod reloader;
mod telemetry;
