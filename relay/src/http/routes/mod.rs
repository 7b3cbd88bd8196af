//! The route handlers, grouped by client.

pub mod app;
pub mod assets;
pub mod channel;
pub mod console;
pub mod downloads;
pub mod files;
pub mod health;
pub mod mcp;
pub mod runs;
pub mod session;
pub mod socket;
mod static_file;
pub mod tab;
