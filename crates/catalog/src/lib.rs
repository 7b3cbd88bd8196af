//! Names, stubs, search and argument validation for upstream tools. Performs no I/O.
//!
//! Invariant: definitions and results come from untrusted servers, so all work on them is bounded, and their
//! text cannot escape its comment or string literal.

mod catalog;
mod check;
mod depth;
mod names;
mod routine;
mod schema;
mod search;
mod server;
mod shape;
mod stub;
mod text;
mod tool;
mod types;

pub use catalog::Catalog;
pub use depth::{count_json_values, json_depth_exceeds};
pub use names::{global_for, globals_among, is_built_in};
pub use routine::Routine;
pub use search::Query;
pub use server::Server;
pub use shape::{Shape, Shapes};
pub use tool::Tool;

/// The name of [`SANDBOX_STUB`] beside the tools' stubs.
pub const SANDBOX_STUB_FILE: &str = "sandbox.d.ts";

/// Declares everything a script sees apart from the servers.
pub const SANDBOX_STUB: &str = concat!(include_str!("../sandbox.d.ts"), include_str!("../tools.d.ts"));
