//! The argument and result types of [`Upstreams`](crate::Upstreams).

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use onemcp_config::{Config, Server};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Limits on servers and their calls.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// How long a call or a search waits for a server that is starting.
    pub start_timeout: Duration,
    /// Concurrent calls on one connection. Further calls are queued in order.
    pub concurrent_calls: usize,
    /// Processes and connections dedicated to app sessions.
    pub max_app_servers: usize,
    /// How long an app session's server stays running after its last call.
    pub app_idle: Duration,
    /// Whether to list the tools of uncached servers in the background. A short-lived command disables this
    /// and starts only the servers that it needs.
    pub probe: bool,
}

impl From<&Config> for Settings {
    fn from(config: &Config) -> Self {
        Self {
            start_timeout: Duration::from_millis(config.relay.server_start_ms),
            concurrent_calls: usize::try_from(config.policy.limits().concurrent_calls).unwrap_or(usize::MAX),
            max_app_servers: config.relay.max_app_servers,
            app_idle: Duration::from_millis(config.session_ttl_ms),
            probe: true,
        }
    }
}

/// A server's tools and instructions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// Objects, each with a string `name`.
    pub tools: Vec<Value>,
    pub instructions: Option<String>,
    /// The reason for each operation of an OpenAPI document that is not a tool.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unsupported: BTreeMap<String, String>,
}

/// A server's status.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    pub state: State,
    /// `None` until its tools are known.
    pub tools: Option<usize>,
    /// The last error, cleared by the next success.
    pub error: Option<String>,
    /// Its last lines of stderr, redacted.
    pub stderr: String,
    /// The negotiated protocol revision, such as `2025-11-25`.
    pub revision: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Not running. Its next use starts it.
    Idle,
    Starting,
    Connected,
    NeedsLogin,
    Failed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Starting => "starting",
            Self::Connected => "connected",
            Self::NeedsLogin => "needs-login",
            Self::Failed => "failed",
        })
    }
}

/// A server, as one session reaches it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub server: &'a str,
    /// An app session gets its own instance of a server that is not `shared`.
    pub app_session: Option<&'a str>,
    /// The app session's own headers for this server. They give it its own instance, and no OAuth login.
    pub session_headers: Option<&'a BTreeMap<String, String>>,
    /// Whether errors may include the stderr of the operator's process.
    pub is_operator: bool,
}

impl<'a> Target<'a> {
    pub fn for_operator(server: &'a str) -> Self {
        Self { server, app_session: None, session_headers: None, is_operator: true }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallMethod {
    CallTool,
    /// For a tool that requires the tasks of revision 2025-11-25.
    CallToolAsTask,
    ReadResource,
    GetPrompt,
    Complete,
}

/// One request that a server may answer with a request for input.
#[derive(Clone)]
pub struct ToolCall<'a> {
    pub target: Target<'a>,
    pub method: CallMethod,
    /// The name that the server gave the tool or the prompt, or the resource's URI.
    pub tool: &'a str,
    /// The JSON text of an object: a tool's arguments, or else the request's `params`.
    pub arguments: &'a str,
    /// The tool is read-only or idempotent, so a call that may have been delivered can be retried.
    pub retry_safe: bool,
    /// Calls with this flag go one at a time to a stdio server whose entry has no `concurrency`.
    pub declares_side_effects: bool,
    /// The entry for which the user approved the call. The call fails if the server now has another.
    pub approved_entry: Option<&'a Server>,
    /// Checked once the running server has listed its tools. If it returns false, the call is not sent.
    pub is_authorization_current: &'a (dyn Fn() -> bool + Sync),

    /// `policy.limits.resultBytes`.
    pub max_bytes: u64,
    /// Members for the request's `_meta`, such as `traceparent`.
    pub meta: Option<&'a Map<String, Value>>,
    /// All calls of one run must use the same `Arc`. An older server does not say which call an input request
    /// belongs to, so the request is forwarded only if all pending calls have the same caller.
    pub caller: Option<Arc<dyn Caller>>,
}

impl<'a> ToolCall<'a> {
    /// Creates a request that has no side effect.
    pub fn for_reading(
        target: Target<'a>,
        method: CallMethod,
        name: &'a str,
        params: &'a str,
        max_bytes: u64,
    ) -> Self {
        Self {
            target,
            method,
            tool: name,
            arguments: params,
            retry_safe: true,
            declares_side_effects: false,
            approved_entry: None,
            is_authorization_current: &|| true,
            max_bytes,
            meta: None,
            caller: None,
        }
    }
}

/// What a failed call has done.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CallErrorKind {
    /// It was not sent, or the server rejected it.
    Failed,
    OutcomeUnknown,
    /// [`ToolCall::is_authorization_current`] returned false.
    AuthorizationOutdated,
}

/// The client on whose behalf a call is made.
pub trait Caller: Send + Sync {
    /// Whether to request progress notifications.
    fn wants_progress(&self) -> bool {
        true
    }

    fn progress(&self, progress: f64, total: Option<f64>, message: Option<String>);

    /// Handles `elicitation/create`. Returning `None` declines. `key` identifies the request if it came in an
    /// `input_required` result.
    fn elicit(&self, key: Option<String>, params: Value) -> BoxFuture<'_, Option<Value>>;

    /// Returns the client's roots, which are `{uri, name}` objects.
    fn list_roots(&self) -> BoxFuture<'_, Vec<Value>>;
}

/// A reply with `isError`.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolFailure {
    /// The text of its blocks.
    pub message: String,
    /// The JSON text of its blocks.
    pub content: String,
    /// The JSON text of its `structuredContent`.
    pub structured: Option<String>,
}
