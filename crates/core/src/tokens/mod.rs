//! Scoped tokens, which let a client use the MCP routes for some tools only.

mod access;
mod store;

pub use access::TokenAccess;
pub use store::{Token, TokenStore, is_scoped_token, parse_lifetime_ms};
