//! Sends requests on one connection and cancels them.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;
use rmcp::model::ProtocolVersion;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dispatcher::{MessageDispatcher, Outcome, ReplyOptions};
use super::handshake::{client_config, is_modern};
use super::{headers, input};
use crate::context::UpstreamContext;
use crate::error::UpstreamError;
use crate::transport::{Frame, Transport};

/// The size limit of any reply other than a tool result.
const MAX_REPLY_BYTES: u64 = 64 << 20;

/// The `_meta` members that replace the handshake since 2026-07-28, without and with roots.
static MODERN_META: LazyLock<[String; 2]> = LazyLock::new(|| {
    [false, true].map(|accepts_roots| {
        let mut capabilities =
            json!({"elicitation": {"form": {}, "url": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
        if accepts_roots {
            capabilities["roots"] = json!({});
        }
        serialize_members(&json!({
            "io.modelcontextprotocol/protocolVersion": ProtocolVersion::V_2026_07_28,
            "io.modelcontextprotocol/clientInfo": client_config().client_info,
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        }))
    })
});

/// Serializes an object without its enclosing braces.
pub(crate) fn serialize_members(object: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(object).unwrap_or_default();
    text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or_default().into()
}

pub(crate) struct Request<'a> {
    pub method: &'a str,
    /// The members of `params` other than `_meta`, as JSON text on one line.
    pub params: &'a str,
    pub meta: Option<&'a Map<String, Value>>,
    pub headers: HeaderMap,
    pub reply_options: ReplyOptions,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, params: &'a str) -> Self {
        let reply_options = ReplyOptions { max_bytes: MAX_REPLY_BYTES, is_call: false, caller: None };
        Self { method, params, meta: None, headers: HeaderMap::new(), reply_options }
    }
}

pub(crate) struct RpcChannel {
    pub transport: Transport,
    pub dispatcher: Arc<MessageDispatcher>,
    /// Whether the server may have a client's roots.
    pub accepts_roots: bool,
    modern: AtomicBool,
    /// Pending cancellation notifications, which must be sent before the session ends.
    cancellations: TaskTracker,
    runtime: Handle,
    finished: CancellationToken,
}

impl RpcChannel {
    /// Opens a channel that lasts until its dispatcher is closed or the relay stops.
    pub fn open(
        transport: Transport,
        dispatcher: Arc<MessageDispatcher>,
        accepts_roots: bool,
        context: &UpstreamContext,
    ) -> Arc<Self> {
        let (modern, cancellations, finished) = Default::default();
        let channel = Arc::new(Self {
            transport,
            dispatcher,
            accepts_roots,
            modern,
            cancellations,
            runtime: Handle::current(),
            finished,
        });
        let (this, stopping) = (channel.clone(), context.stopping.clone());
        context.tasks.spawn(async move {
            stopping.run_until_cancelled(this.dispatcher.while_open(input::serve_requests(&this))).await;
            this.dispatcher.close(UpstreamError::Fatal("was stopped, as the relay is shutting down".into()));
            this.cancellations.close();
            let _ = timeout(Duration::from_secs(1), this.cancellations.wait()).await;
            this.transport.close().await;
            this.finished.cancel();
        });
        channel
    }

    /// Waits until the process or session of a closed channel has ended.
    pub async fn finished(&self) {
        self.finished.cancelled().await;
    }

    pub(super) fn set_revision(&self, revision: Option<&str>) {
        self.modern.store(revision.is_some_and(is_modern), Ordering::Relaxed);
        if let Transport::Streamable(http) = &self.transport {
            http.set_revision(revision);
        }
    }

    /// Returns true if requests are mirrored in headers and cancelled by closing their stream.
    pub fn is_modern_http(&self) -> bool {
        self.modern.load(Ordering::Relaxed) && matches!(self.transport, Transport::Streamable(_))
    }

    pub fn is_modern(&self) -> bool {
        self.modern.load(Ordering::Relaxed)
    }

    /// Runs `work`, which releases something on the server, before the session ends.
    pub fn spawn_cleanup(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.cancellations
            .spawn_on(async { drop(timeout(Duration::from_secs(10), work).await) }, &self.runtime);
    }

    /// Dropping the future cancels the request.
    pub(crate) async fn request(self: &Arc<Self>, request: Request<'_>) -> Outcome {
        let Request { method, params, meta, mut headers, reply_options } = request;
        let wants_progress = reply_options.caller.as_ref().is_some_and(|caller| caller.wants_progress());
        let (id, mut replied) = self.dispatcher.register_request(reply_options)?;
        let opens_session = method == "initialize";
        let _cancel =
            CancelOnDrop { channel: self, id, notify_server: !opens_session && method != "server/discover" };

        let own_meta = meta.map(serialize_members).unwrap_or_default();
        let progress = if wants_progress { format!(r#""progressToken":{id}"#) } else { String::new() };
        let modern = if self.modern.load(Ordering::Relaxed) {
            MODERN_META[usize::from(self.accepts_roots)].as_str()
        } else {
            ""
        };
        let mut json = String::with_capacity(params.len() + own_meta.len() + modern.len() + 128);
        let _ = write!(json, r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{params}"#);
        let mut metas = [&own_meta, &progress, modern].into_iter().filter(|meta| !meta.is_empty());
        if let Some(first) = metas.next() {
            json.extend([if params.is_empty() { "" } else { "," }, r#""_meta":{"#, first]);
            json.extend(metas.flat_map(|meta| [",", meta]).chain(["}"]));
        }
        json.push_str("}}");
        if self.is_modern_http() {
            headers.insert("mcp-method", headers::encode(method));
        }

        let outcome = tokio::select! {
            biased;
            sent = self.transport.send(Frame { json, id: Some(id), headers, opens_session }) => match sent {
                Ok(()) => replied.await,
                Err(error) => {
                    self.dispatcher.unregister_request(id, false);
                    return Err(error);
                }
            },
            Ok(outcome) = &mut replied => Ok(outcome),
        };
        outcome.unwrap_or_else(|_| Err(UpstreamError::ReplyLost("was disconnected".into())))
    }
}

/// Notifies the server when a request is dropped before its reply.
struct CancelOnDrop<'a> {
    channel: &'a Arc<RpcChannel>,
    id: u64,
    /// False for a handshake, which must not be cancelled.
    notify_server: bool,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self { channel, id, notify_server } = *self;
        if !channel.dispatcher.unregister_request(id, true) || !notify_server || channel.is_modern_http() {
            return;
        }
        let params = json!({"requestId": id, "reason": "The script no longer waits for this."});
        let notification = Frame::without_reply(
            &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}),
        );
        let _runtime = channel.runtime.enter();
        match &channel.transport {
            Transport::Stdio(stdio) if stdio.remove_queued(id) => {}
            Transport::Stdio(stdio) => drop(stdio.write(notification)),
            _ => {
                let owner = channel.clone();
                channel.spawn_cleanup(async move { drop(owner.transport.send(notification).await) });
            }
        }
    }
}
