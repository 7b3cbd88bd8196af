//! Dispatches each message from a server to the request or handler that awaits it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteVec;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::message::{Message, find_message_after_text, find_response_id, parse_request_id};
use super::roots::ConnectionRoots;
use crate::error::UpstreamError;
use crate::process::StderrTail;
use crate::transport::{Line, Outline};
use crate::{Caller, ToolReply};

/// A message of this size is accepted even if no call awaits it.
const MIN_ACCEPTED_BYTES: usize = 1 << 20;
/// For this long after a call is cancelled, an input request may still belong to that call.
const CANCELLATION_WINDOW: Duration = Duration::from_secs(1);

pub(crate) type Outcome = Result<ToolReply, UpstreamError>;

/// A request from the server, or its cancellation.
pub(super) enum ServerRequest {
    /// `caller` is the client whose call caused the request, if that is unambiguous.
    Received {
        id: Value,
        method: String,
        params: Value,
        caller: Option<Arc<dyn Caller>>,
    },
    Cancelled {
        id: Value,
    },
}

/// What the dispatcher needs to know about a pending request.
pub(crate) struct ReplyOptions {
    pub max_bytes: u64,
    pub is_call: bool,
    pub caller: Option<Arc<dyn Caller>>,
}

pub(crate) struct MessageDispatcher {
    state: Mutex<State>,
    server_requests: mpsc::Sender<ServerRequest>,
    pub(super) server_request_receiver: Mutex<Option<mpsc::Receiver<ServerRequest>>>,
    pub tools_changed: Notify,
    pub features_changed: Notify,
    /// The URI of each resource that the server reports as updated.
    pub resource_updates: broadcast::Sender<String>,
    pub roots: ConnectionRoots,
    closed: CancellationToken,
    output: StderrTail,
}

#[derive(Default)]
struct State {
    last_id: u64,
    pending: HashMap<u64, (ReplyOptions, oneshot::Sender<Outcome>)>,
    last_cancellation: Option<Instant>,
    retired: bool,
    end: Option<UpstreamError>,
}

impl MessageDispatcher {
    /// Lines that are not messages go to `output`.
    pub fn new(output: StderrTail) -> Arc<Self> {
        let (server_requests, server_request_receiver) = mpsc::channel(256);
        let (state, tools_changed, closed) = Default::default();
        Arc::new(Self {
            state,
            server_requests,
            server_request_receiver: Mutex::new(Some(server_request_receiver)),
            tools_changed,
            features_changed: Notify::new(),
            resource_updates: broadcast::Sender::new(64),
            roots: ConnectionRoots::default(),
            closed,
            output,
        })
    }

    /// Registers a request. Returns its ID and a receiver for the reply.
    pub(super) fn register_request(
        &self,
        reply_options: ReplyOptions,
    ) -> Result<(u64, oneshot::Receiver<Outcome>), UpstreamError> {
        let mut state = self.state.lock();
        if let Some(end) = &state.end {
            return Err(UpstreamError::NotSent(end.to_string()));
        }
        let (reply, replied) = oneshot::channel();
        state.last_id += 1;
        let id = state.last_id;
        state.pending.insert(id, (reply_options, reply));
        Ok((id, replied))
    }

    /// Unregisters a request. Returns false if it had already completed.
    pub fn unregister_request(&self, id: u64, cancelled: bool) -> bool {
        let mut state = self.state.lock();
        let Some((reply_options, _)) = state.pending.remove(&id) else { return false };
        if cancelled && reply_options.is_call {
            state.last_cancellation = Some(Instant::now());
        }
        true
    }

    pub fn is_pending(&self, id: u64) -> bool {
        self.state.lock().pending.contains_key(&id)
    }

    /// Returns true if any pending request accepts a reply of `length` bytes.
    pub fn accepts_length(&self, length: usize) -> bool {
        length <= MIN_ACCEPTED_BYTES
            || self
                .state
                .lock()
                .pending
                .values()
                .any(|(pending_request, _)| length as u64 <= pending_request.max_bytes)
    }

    pub fn fail_as_too_large(&self, id: u64) {
        self.complete_request(id, |reply_options| Err(UpstreamError::TooLarge(reply_options.max_bytes)));
    }

    /// Fails the request whose reply, with this `outline`, did not fit in the memory budget.
    pub fn fail_as_over_budget(&self, outline: &[u8]) {
        if let Some(id) = find_response_id(outline) {
            self.complete_request(id, |_| Err(UpstreamError::OverMemoryBudget));
        }
    }

    fn complete_request(&self, id: u64, outcome: impl FnOnce(&ReplyOptions) -> Outcome) {
        let pending = self.state.lock().pending.remove(&id);
        if let Some((reply_options, reply)) = pending {
            let _ = reply.send(outcome(&reply_options));
        }
    }

    /// Handles one line. `origin` is the request whose response stream carried it.
    pub fn receive(&self, line: Line, origin: Option<u64>) {
        let mut text = match line {
            Line::Whole(bytes) => bytes.into_string_lossy(),
            Line::Oversized(outline) => {
                return find_response_id(&outline).into_iter().for_each(|id| self.fail_as_too_large(id));
            }
        };
        if let Some(start) = find_message_after_text(&text) {
            self.output.push(text.drain(..start).as_str().trim_start_matches('\u{feff}'));
        }
        if text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
            && let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(&text)
        {
            return batch.iter().for_each(|message| self.dispatch(message.get().into(), origin));
        }
        self.dispatch(text, origin);
    }

    fn dispatch(&self, json: String, origin: Option<u64>) {
        if !json.trim_start().starts_with('{') {
            return self.output.push(&json);
        }
        match Message::parse(&json) {
            Ok(Message::Response { id, outcome }) => match id.or(origin).or_else(|| self.sole_request_id()) {
                Some(id) => self.complete_request(id, |reply_options| match outcome? {
                    _ if json.len() as u64 > reply_options.max_bytes => {
                        Err(UpstreamError::TooLarge(reply_options.max_bytes))
                    }
                    summary => Ok(ToolReply::in_response(json, summary)),
                }),
                None => self.output.push(&json),
            },
            Ok(Message::Request { id, method, params }) => {
                if method == "roots/list" {
                    self.roots.mark_requested();
                }
                let caller = self.find_caller(origin);
                let _ = self.server_requests.try_send(ServerRequest::Received { id, method, params, caller });
            }
            Ok(Message::Notification { method, params }) => self.handle_notification(&method, &params),
            Err(error) => {
                let mut outline = Outline::default();
                outline.feed(json.as_bytes());
                match find_response_id(&outline.finish()) {
                    Some(id) => {
                        self.complete_request(id, |_| Err(UpstreamError::malformed("a reply", &error)))
                    }
                    None => self.output.push(&json),
                }
            }
        }
    }

    /// An error without an ID can be attributed only while exactly one request has been sent.
    fn sole_request_id(&self) -> Option<u64> {
        (self.state.lock().last_id == 1).then_some(1)
    }

    /// Returns the only client that can have caused a server request.
    fn find_caller(&self, origin: Option<u64>) -> Option<Arc<dyn Caller>> {
        let state = self.state.lock();
        if let Some(id) = origin {
            return state.pending.get(&id)?.0.caller.clone();
        }
        if state.last_cancellation.is_some_and(|at| at.elapsed() < CANCELLATION_WINDOW) {
            return None;
        }
        let mut callers = state
            .pending
            .values()
            .filter(|(pending_request, _)| pending_request.is_call)
            .map(|(pending_request, _)| pending_request.caller.as_ref());
        let first = callers.next()??;
        callers.all(|other| other.is_some_and(|other| Arc::ptr_eq(first, other))).then(|| first.clone())
    }

    fn handle_notification(&self, method: &str, params: &Value) {
        match method {
            "notifications/progress" => {
                let id = parse_request_id(&params["progressToken"]);
                let caller = id.and_then(|id| self.state.lock().pending.get(&id)?.0.caller.clone());
                if let Some((caller, progress)) = caller.zip(params["progress"].as_f64()) {
                    caller.progress(
                        progress,
                        params["total"].as_f64(),
                        params["message"].as_str().map(Into::into),
                    );
                }
            }
            "notifications/tools/list_changed" => self.tools_changed.notify_one(),
            "notifications/resources/list_changed" | "notifications/prompts/list_changed" => {
                self.features_changed.notify_one();
            }
            "notifications/resources/updated" => {
                let _ = self.resource_updates.send(params["uri"].as_str().unwrap_or_default().into());
            }
            "notifications/cancelled" => {
                let _ = self
                    .server_requests
                    .try_send(ServerRequest::Cancelled { id: params["requestId"].clone() });
            }
            _ => {}
        }
    }

    /// Marks the connection for replacement. Pending requests continue.
    pub fn retire(&self) {
        self.state.lock().retired = true;
    }

    pub fn is_retired(&self) -> bool {
        self.state.lock().retired
    }

    /// Closes the connection and fails its pending requests with `reason`.
    pub fn close(&self, reason: UpstreamError) {
        let mut state = self.state.lock();
        let reason = state.end.get_or_insert(reason).clone();
        state.retired = true;
        for (_, (_, reply)) in state.pending.drain() {
            let _ = reply.send(Err(reason.clone()));
        }
        drop(state);
        self.closed.cancel();
    }

    /// Waits until the connection closes, and returns the reason.
    pub async fn closed(&self) -> UpstreamError {
        self.closed.cancelled().await;
        self.state.lock().end.clone().expect("the reason is set before the token is cancelled")
    }

    /// Runs `work` unless the connection closes first.
    pub async fn while_open<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.closed.run_until_cancelled(work).await
    }
}
