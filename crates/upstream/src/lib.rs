//! Connections to upstream MCP servers: transports, supervision, OAuth and the discovery cache.
//!
//! [`Upstreams`] holds an `Upstream` for each distinct entry. That has one `Instance` for the operator and
//! one for each app session. An instance has at most one `Connection`, which it reopens when needed.

mod api;
mod apps;
mod cache;
mod connection;
mod context;
mod error;
mod features;
mod hosting;
mod instance;
mod messages;
mod oauth;
mod process;
mod protocol;
mod python_literal;
mod reply;
mod retry;
mod subscription;
mod transport;
mod upstream;
mod upstreams;

#[cfg(test)]
mod testing;

pub use api::{
    CallErrorKind, CallMethod, Caller, Listing, Settings, State, Status, Target, ToolCall, ToolFailure,
};
pub use features::Features;
pub use reply::ToolReply;
pub use transport::{Line, Lines};
pub use upstreams::Upstreams;
