//! The relay's logic, independent of HTTP, MCP and the command line.
//!
//! Modules depend on each other in one direction: `run → executor → broker → tools → session`. The others are
//! shared by several of these and depend on none of them, except that `context` holds a session.

pub mod admission;
pub mod broker;
pub mod caller;
pub mod config;
pub mod context;
pub mod executor;
mod journal;
mod metrics;
pub mod record;
pub mod run;
pub mod run_log;
pub mod session;
mod shared_list;
#[cfg(test)]
mod testing;
pub mod tokens;
pub mod tools;
