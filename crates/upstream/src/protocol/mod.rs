//! MCP over any transport: the handshake, requests and replies, and requests from the server.

mod call;
mod channel;
mod dispatcher;
mod handshake;
mod headers;
mod input;
mod listing;
mod message;
mod roots;
mod tasks;

pub(crate) use call::PendingCall;
pub(crate) use channel::{Request, RpcChannel, serialize_members};
pub(crate) use dispatcher::MessageDispatcher;
pub(crate) use handshake::{ServerInfo, handshake, is_modern};
pub(crate) use headers::HeaderMappings;
pub(crate) use listing::{ToolPages, list_features, list_tools, listen};
