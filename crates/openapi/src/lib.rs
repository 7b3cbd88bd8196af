//! Converts an OpenAPI 3.0 or 3.1 document to tools, a call to an HTTP request, and its response to a tool result.
//! Performs no I/O.
//!
//! Invariant: every request goes to the base URL. A reference to another document is never followed.

mod api;
mod argument;
mod body;
mod document;
mod operation;
mod parameter;
mod request;
mod response;
mod schema;
#[cfg(test)]
mod tests;

pub use api::{Api, Description, Source};
pub use response::format_result;
