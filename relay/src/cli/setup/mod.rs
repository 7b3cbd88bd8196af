//! The commands that set 1mcp up: its config, its servers, and consent.
mod add;
pub mod doctor;
mod import;
pub mod init;
mod list;
pub mod mcp;
mod scope;
mod servers;
pub mod trust;
