//! Why a request failed, and whether it can be retried.

use std::error::Error;
use std::time::Duration;

use onemcp_protocol::step::ScriptError;
use onemcp_system::memory::MemoryExhausted;
use serde::Deserialize;
use serde_json::Value;

/// Each message completes a sentence that begins with the server's name.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum UpstreamError {
    /// The request never reached a tool.
    #[error("{0}")]
    NotSent(String),
    /// The request may have been delivered, but no reply arrived.
    #[error("{0}")]
    ReplyLost(String),
    #[error("answered HTTP {status}{detail}")]
    Busy { status: u16, retry_after: Option<Duration>, detail: String },
    #[error("answered HTTP {status}{detail}")]
    Rejected { status: u16, detail: String },
    /// `challenge` is the `WWW-Authenticate` header.
    #[error("{reason}")]
    NeedsLogin { reason: String, challenge: Option<String> },
    #[error("answered with an error: {} (code {})", .0.message, .0.code)]
    Rpc(Box<RpcError>),
    #[error("sent a reply of more than {0} bytes, the limit set by policy.limits.resultBytes")]
    TooLarge(u64),
    #[error("sent a reply that was discarded. {MemoryExhausted}")]
    OverMemoryBudget,
    #[error("changed the tool's annotations after the call was authorized, so it was not sent")]
    AnnotationsChanged,
    /// The connection already has another client's roots. This holds the caller's.
    #[error("is in use with another client's roots")]
    RootsConflict(Vec<Value>),
    /// The server rejected the call until the user has opened a URL.
    #[error("needs the user to open {url} ({message}). Ask the user to, then repeat the call")]
    NeedsUrlVisit { url: String, message: String },
    /// The error of the `before_send` argument of [`Upstreams::call`](crate::Upstreams::call).
    #[error("{0}")]
    Withheld(Box<ScriptError>),
    /// A failure that an immediate retry would not fix.
    #[error("{0}")]
    Fatal(String),
}

/// A JSON-RPC error object.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct RpcError {
    #[serde(default)]
    pub code: i32,
    pub message: String,
    pub data: Option<Value>,
}

impl UpstreamError {
    /// Returns true if a retry could succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::NotSent(_) | Self::ReplyLost(_) | Self::Busy { .. })
    }

    pub fn has_code(&self, code: rmcp::model::ErrorCode) -> bool {
        matches!(self, Self::Rpc(error) if error.code == code.0)
    }

    pub fn malformed(what: &str, error: &impl Error) -> Self {
        Self::Fatal(format!("sent {what} that cannot be read: {error}"))
    }
}

impl From<MemoryExhausted> for UpstreamError {
    fn from(_: MemoryExhausted) -> Self {
        Self::OverMemoryBudget
    }
}

impl From<reqwest::Error> for UpstreamError {
    fn from(error: reqwest::Error) -> Self {
        // A URL's path or query may contain a secret.
        let origin = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization()));
        let connecting = error.is_connect();
        let cause = root_cause(&error.without_url());
        if connecting {
            Self::NotSent(format!("cannot be reached{}: {cause}", origin.unwrap_or_default()))
        } else {
            Self::ReplyLost(format!("dropped the connection: {cause}"))
        }
    }
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Returns `initial` doubled for each earlier attempt, capped at `max_delay`.
pub(crate) fn backoff(initial: Duration, attempts: u32, max_delay: Duration) -> Duration {
    initial.saturating_mul(1 << attempts.min(20)).min(max_delay)
}
