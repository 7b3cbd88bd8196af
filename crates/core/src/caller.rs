//! The channel from a run to the client that started it, for progress and prompts.

use std::time::Duration;

use onemcp_protocol::console::{ApprovalRequest, Decision};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// Progress messages are dropped when this many messages are queued. Prompts wait for capacity.
const QUEUE_CAPACITY: usize = 64;
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);

/// The run's end of the channel. The default value has no client.
#[derive(Clone, Default)]
pub struct Caller {
    sender: Option<mpsc::Sender<CallerMessage>>,
    capabilities: CallerCapabilities,
    is_detached: bool,
}

/// The kinds of message that the client can handle.
#[derive(Clone, Copy, Default)]
pub struct CallerCapabilities {
    pub progress: bool,
    pub approval: bool,
    pub elicitation: bool,
    pub url_elicitation: bool,
    pub roots: bool,
}

pub enum CallerMessage {
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    Approve {
        request: ApprovalRequest,
        reply: oneshot::Sender<Decision>,
    },
    /// An upstream server's `elicitation/create`. `key` is set if it came in an `input_required` result.
    Elicit {
        key: Option<String>,
        params: Value,
        reply: oneshot::Sender<Value>,
    },
    /// The reply is the result of `roots/list`.
    ListRoots {
        reply: oneshot::Sender<Value>,
    },
}

impl Caller {
    pub fn new(capabilities: CallerCapabilities) -> (Self, mpsc::Receiver<CallerMessage>) {
        let (sender, receiver) = mpsc::channel(QUEUE_CAPACITY);
        (Self { sender: Some(sender), capabilities, is_detached: false }, receiver)
    }

    /// Returns the caller of a run in the background, whose client does not wait for it.
    pub(crate) fn detached() -> Self {
        Self { is_detached: true, ..Self::default() }
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.is_detached
    }

    pub fn capabilities(&self) -> CallerCapabilities {
        self.capabilities
    }

    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<String>) {
        if let Some(sender) = self.sender.as_ref().filter(|_| self.capabilities.progress) {
            let _ = sender.try_send(CallerMessage::Progress { progress, total, message });
        }
    }

    /// Returns `None` if the client cannot be prompted or did not reply.
    pub async fn request_approval(&self, request: ApprovalRequest) -> Option<Decision> {
        self.send_request(self.capabilities.approval, |reply| CallerMessage::Approve { request, reply }).await
    }

    /// A client without URL elicitation is shown the URL in a form that has no fields.
    pub async fn request_input(&self, key: Option<String>, mut params: Value) -> Option<Value> {
        let has_url = params["mode"] == "url";
        let is_url_supported = has_url && self.capabilities.url_elicitation;
        if has_url && !is_url_supported {
            let (message, url) = (params["message"].as_str().unwrap_or_default(), params["url"].as_str()?);
            let message = format!("{message}\nOpen {url} and accept when you have finished there.");
            params = json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}});
        }
        let build_message = |reply| CallerMessage::Elicit { key, params, reply };
        let mut result =
            self.send_request(self.capabilities.elicitation || is_url_supported, build_message).await?;
        if has_url {
            result.as_object_mut()?.remove("content");
        }
        Some(result)
    }

    /// Returns no roots if the client has none or does not reply.
    pub async fn request_roots(&self) -> Vec<Value> {
        let reply = self.send_request(self.capabilities.roots, |reply| CallerMessage::ListRoots { reply });
        let result = tokio::time::timeout(ROOTS_TIMEOUT, reply).await.ok().flatten().unwrap_or_default();
        result["roots"].as_array().cloned().unwrap_or_default()
    }

    async fn send_request<T>(
        &self,
        is_supported: bool,
        build_message: impl FnOnce(oneshot::Sender<T>) -> CallerMessage,
    ) -> Option<T> {
        let (reply_sender, reply_receiver) = oneshot::channel();
        self.sender.as_ref().filter(|_| is_supported)?.send(build_message(reply_sender)).await.ok()?;
        reply_receiver.await.ok()
    }
}
