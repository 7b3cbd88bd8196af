//! The transports. Each sends frames and passes received messages to a
//! [`MessageDispatcher`](crate::protocol::MessageDispatcher).

mod events;
mod legacy_sse;
mod lines;
mod openapi;
mod outline;
mod remote;
mod stdio;
mod streamable;
#[cfg(test)]
mod tests;

use http::HeaderMap;
pub(crate) use legacy_sse::LegacySse;
pub use lines::{Line, Lines};
pub(crate) use openapi::OpenApiTransport;
pub(crate) use outline::Outline;
pub(crate) use remote::{Clients, HttpEndpoint};
pub(crate) use stdio::Stdio;
pub(crate) use streamable::Streamable;

use crate::error::UpstreamError;

pub(crate) enum Transport {
    Stdio(Stdio),
    Streamable(Streamable),
    LegacySse(Box<LegacySse>),
    OpenApi(Box<OpenApiTransport>),
}

/// One JSON-RPC message, on one line.
pub(crate) struct Frame {
    pub json: String,
    /// Set for a request.
    pub id: Option<u64>,
    /// For Streamable HTTP.
    pub headers: HeaderMap,
    /// This is `initialize`, whose reply may start a session.
    pub opens_session: bool,
}

impl Frame {
    /// Creates the frame of a notification or a response.
    pub fn without_reply(message: &serde_json::Value) -> Self {
        Self { json: message.to_string(), id: None, headers: HeaderMap::new(), opens_session: false }
    }
}

impl Transport {
    /// Sends a frame. If the reply comes on the request's own stream, this also reads it.
    pub async fn send(&self, frame: Frame) -> Result<(), UpstreamError> {
        // The HTTP futures are large, so they are boxed to keep a stdio call's future small.
        match self {
            Self::Stdio(stdio) => stdio.send(frame).await,
            Self::Streamable(http) => Box::pin(http.send(frame)).await,
            Self::LegacySse(sse) => Box::pin(sse.send(frame)).await,
            Self::OpenApi(api) => Box::pin(api.send(frame)).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Stdio(stdio) => stdio.close().await,
            Self::Streamable(http) => http.close().await,
            Self::LegacySse(_) | Self::OpenApi(_) => {}
        }
    }
}
