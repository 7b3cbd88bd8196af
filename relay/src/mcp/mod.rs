//! The relay as an MCP server, for clients with and without the `initialize` handshake.

mod definitions;
mod exact_numbers;
mod experimental_tasks;
mod feature_requests;
mod file_access;
mod files;
mod handler;
mod interactive_call;
mod notifications;
mod prompts;
mod resources;
mod run_js;
mod stdio;
mod stdio_input;
mod stdio_streams;
mod tasks;
mod tool_calls;
mod transport;

pub use exact_numbers::{protect_request, restore_numbers};
pub use experimental_tasks::{ExperimentalTaskService, parse_client_message};
pub use handler::McpHandler;
pub use stdio::serve_stdio;
pub use transport::{MAX_REQUEST_BYTES, SessionBinding, check_value_count, get_cancelled_request_id};
