//! MCP's Streamable HTTP transport.

mod client_id;
mod endpoint;
mod keep_alive;
mod stateful;

pub use endpoint::McpEndpoint;
