//! The JSON messages between a relay and its console, including approval requests and decisions.

use serde::{Deserialize, Serialize};

/// One event of `/api/events`. A new stream first replays the relay's run history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// Runs that have started or changed.
    Runs(Vec<RunSummary>),
    /// An approval request is pending under this id.
    #[serde(rename = "asked")]
    ApprovalRequested(String, ApprovalRequest),
    /// The approval request with this id is no longer pending.
    #[serde(rename = "settled")]
    ApprovalResolved(String),
    /// The servers or their tools have changed.
    ToolsChanged,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub id: String,
    pub session: String,
    /// The name of the scoped token that started the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Unix milliseconds.
    pub started_at: u64,
    /// A one-line prefix of the run's code.
    pub title: String,
    pub calls: usize,
    /// The total size of the results of the run's calls.
    pub result_bytes: u64,
    /// Incremented whenever the [`RunDetail`] changes.
    pub revision: u64,
    pub ending: Option<RunCompletion>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Succeeded,
    Failed,
    Cancelled,
    Running,
    AwaitingApproval,
}

impl RunStatus {
    pub fn as_str(self) -> &'static str {
        ["succeeded", "failed", "cancelled", "running", "awaiting_approval"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunCompletion {
    pub status: RunStatus,
    pub in_browser: bool,
    pub exit_code: i32,
    pub duration_ms: f64,
    /// The size of the reply sent to the model, with its images.
    pub reply_bytes: u64,
    pub fallback: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunDetail {
    pub summary: RunSummary,
    pub code: String,
    /// The output so far, or the reply once the run has ended.
    pub text: String,
    pub elapsed_ms: f64,
    /// The first calls of the run; `summary.calls` has the total count.
    pub calls: Vec<CallRecord>,
    /// The reply's images, as `data:` URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exports: Vec<ExportRecord>,
}

/// A file that `fs.export` has created.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExportRecord {
    pub name: String,
    /// Its path on the relay's machine, unless the session gets only links.
    pub path: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    /// `server.tool`, or `fetch HOST`.
    pub name: String,
    /// A long text is cut, and ends with an ellipsis.
    pub arguments: String,
    /// Milliseconds since the start of the run.
    pub began_ms: f64,
    /// `None` while it is in flight, or if it was cancelled.
    pub end: Option<CallCompletion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallCompletion {
    pub took_ms: f64,
    pub ok: bool,
    /// The result or the error message. A long text is cut, and ends with an ellipsis.
    pub result: String,
    pub bytes: u64,
}

/// A tool call that requires user approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    pub run: String,
    pub session: String,
    /// The name of the scoped token whose run asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    pub server: String,
    pub tool: String,
    /// JSON text.
    pub arguments: String,
    /// Whether the approval may be saved. It may not if a session, run or managed policy required it.
    #[serde(rename = "lasting")]
    pub can_save: bool,
    /// Unix milliseconds.
    #[serde(default)]
    pub requested_at: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Once,
    /// Allow this tool and save the approval.
    Tool,
    /// Allow every tool of the server and save the approval.
    Server,
    Decline,
}

impl ApprovalRequest {
    /// Formats the call with its complete arguments, for a prompt.
    pub fn describe(&self) -> String {
        let token = self.token.as_ref().map(|name| format!(" of the token {name}")).unwrap_or_default();
        escape_hidden_characters(&format!(
            "A script{token} wants to call {}.{} with {}",
            self.server, self.tool, self.arguments
        ))
    }
}

/// Escapes the control, zero-width and bidirectional characters that could disguise a call in a prompt.
pub fn escape_hidden_characters(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.to_string() }).collect()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerRow {
    pub name: String,
    pub scope: String,
    pub state: String,
    /// The transport and the protocol revision, if known.
    pub transport: String,
    pub tools: Option<usize>,
    pub error: Option<String>,
    pub stderr: String,
    /// Whether the entry is enabled and valid, and so can be restarted.
    pub usable: bool,
    /// Whether it is reached over HTTP and has no `Authorization` header.
    pub can_log_in: bool,
}

/// What keeps the config files from being applied in full.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    /// Why the last reload failed.
    pub error: Option<String>,
    /// The file, the subject and the description of everything that awaits consent.
    pub pending: Vec<[String; 3]>,
    /// Consent names this hash of `pending`, so that it covers only what was shown.
    pub digest: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServerKind {
    #[default]
    Command,
    Url,
    OpenApi,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewServer {
    pub name: String,
    pub kind: ServerKind,
    /// The command line, the URL, or the document's path or URL.
    pub target: String,
    /// Overrides an OpenAPI document's base URL unless it is empty.
    pub base_url: String,
    /// A line for each variable of a command, or else for each header.
    pub settings: String,
    /// `user`, `project` or `local`.
    pub scope: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedApprovalRow {
    pub id: String,
    pub server: String,
    /// `None` for all of the server's tools.
    pub tool: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenRow {
    pub name: String,
    pub allow: Vec<String>,
    /// Unix milliseconds.
    pub expires_at: Option<u64>,
    pub is_expired: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewToken {
    pub name: String,
    pub allow: Vec<String>,
    /// Such as `30d`. Empty means unlimited.
    pub lifetime: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolRow {
    /// The expression that a script calls.
    pub call: String,
    /// A prefix of the tool's description.
    pub summary: String,
    /// The path of its stub.
    pub stub: String,
}
