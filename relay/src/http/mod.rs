//! The relay's HTTP interface.

mod auth;
mod binding;
mod body;
mod cluster_routing;
mod context;
mod error;
mod mcp_endpoint;
mod origin;
mod rate_limit;
mod router;
mod routes;
mod server;
mod sse;
mod state;

pub use auth::Authenticator;
pub use mcp_endpoint::McpEndpoint;
pub use router::build_router;
pub use routes::downloads::format_download_path;
pub use server::serve_http;
pub use state::{HttpOptions, HttpServices};
