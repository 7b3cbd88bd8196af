//! Forwards a call's progress and prompts to its client.
//!
//! A client with the `initialize` handshake is sent a request. Since revision 2026-07-28 the call is suspended
//! instead, and the client resumes it with the answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use onemcp_core::caller::{Caller, CallerCapabilities, CallerMessage};
use onemcp_core::config::LiveConfig;
use onemcp_core::run::Receipt;
use onemcp_core::session::RequestBinding;
use onemcp_system::random::random_id;
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, InputRequiredResult, InputResponses, ProgressNotificationParam};
use rmcp::{ErrorData, RoleServer};

use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;

use super::prompts::{Prompt, read_capabilities};
use crate::telemetry::create_request_span;

pub(super) type McpContext = rmcp::service::RequestContext<RoleServer>;

const DEFAULT_INPUT_KEY: &str = "input";
/// A suspended call is kept for this long after its approval timeout, so that the client can receive the result.
const SUSPENSION_MARGIN: Duration = Duration::from_secs(60);
/// A client can restart its timeout on each progress notification, so one is sent at least this often.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// Progress must increase. A heartbeat adds so little that a server's own progress still does.
const HEARTBEAT_PROGRESS: f64 = 1.0 / 1024.0;
/// How long a result waits for the prompts that are still open to be withdrawn.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(1);

/// `T` is the result of the request.
pub(super) struct InteractiveCall<T = CallToolResult> {
    execution: BoxFuture<'static, T>,
    pub messages: mpsc::Receiver<CallerMessage>,
    pub receipt: Arc<Receipt>,
    last_progress: f64,
    /// The prompt on which the call was suspended.
    pending_prompt: Option<Prompt>,
    /// The hash of the prompt on which the call was suspended in a relay that has since stopped.
    earlier_prompt: Option<String>,
}

/// Why [`InteractiveCall::drive`] returned.
pub(super) enum CallProgress<T> {
    Completed(T),
    NeedsInput(Box<Prompt>),
    /// The deadline has passed.
    Running,
}

/// The request that is waiting for an [`InteractiveCall`].
pub(super) struct CallRequest<'a> {
    pub context: &'a McpContext,
    /// The answers that came with it.
    pub responses: InputResponses,
    /// Cancelled once the client can no longer reply to requests.
    pub input_closed: &'a CancellationToken,
    /// Cancelled if no response can reach the client.
    pub disconnected: &'a CancellationToken,
}

/// The calls that wait for their client to resume them, by `requestState`.
pub(super) struct SuspendedCalls<T> {
    config: Arc<LiveConfig>,
    calls: Mutex<HashMap<String, InteractiveCall<T>>>,
    /// Creates the result of a call that has panicked.
    create_failure: fn(&'static str) -> T,
}

impl CallRequest<'_> {
    fn take_response(&mut self, prompt: &Prompt) -> Option<Value> {
        self.responses
            .remove(prompt.key.as_deref().unwrap_or(DEFAULT_INPUT_KEY))
            .filter(|result| prompt.accepts(result))
    }
}

impl<T> InteractiveCall<T> {
    /// `earlier_state` is the `requestState` that a relay which has since stopped gave for the same request.
    pub fn start<F>(
        context: &McpContext,
        receipt: Receipt,
        earlier_state: Option<&str>,
        execute: impl FnOnce(Caller, Arc<Receipt>) -> F,
    ) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let capabilities = context.client_capabilities().as_ref().map(read_capabilities).unwrap_or_default();
        let progress = context.meta.get_progress_token().is_some();
        let (caller, messages) = Caller::new(CallerCapabilities { progress, ..capabilities });
        let receipt = Arc::new(receipt);
        let execution =
            execute(caller, receipt.clone()).instrument(create_request_span(&context.meta)).boxed();
        let earlier_prompt = earlier_state.and_then(|state| Some(state.split_once('.')?.1.into()));
        Self { execution, messages, receipt, last_progress: 0.0, pending_prompt: None, earlier_prompt }
    }

    /// Runs the call for up to `duration`, and forwards nothing.
    pub async fn wait_for_result(&mut self, duration: Duration) -> Option<T> {
        tokio::time::timeout(duration, &mut self.execution).await.ok()
    }

    /// Runs the call until it completes, needs an answer that only another request can bring, or reaches `deadline`.
    pub async fn drive(
        &mut self,
        request: &mut CallRequest<'_>,
        deadline: Option<Instant>,
    ) -> Result<CallProgress<T>, ErrorData> {
        if let Some(prompt) = self.pending_prompt.take() {
            match request.take_response(&prompt) {
                Some(result) => prompt.answer(result),
                None if prompt.is_withdrawn() => {}
                None => return Ok(CallProgress::NeedsInput(prompt.into())),
            }
        }
        let (context, sent_prompts) = (request.context, TaskTracker::new());
        let has_heartbeat = context.meta.get_progress_token().is_some();
        let (mut heartbeat_at, mut is_connected) = (Instant::now() + HEARTBEAT_INTERVAL, true);
        loop {
            let message = tokio::select! {
                biased;
                () = context.ct.cancelled() => return Err(ErrorData::internal_error("The request was cancelled.", None)),
                () = request.disconnected.cancelled(), if is_connected => {
                    is_connected = false;
                    self.receipt.mark_disconnected();
                    continue;
                }
                Some(message) = self.messages.recv() => message,
                result = &mut self.execution => {
                    while let Ok(CallerMessage::Progress { progress, total, message }) = self.messages.try_recv() {
                        self.send_progress(context, progress, total, message).await;
                    }
                    if sent_prompts.close() && !sent_prompts.is_empty() {
                        let _ = tokio::time::timeout(WITHDRAWAL_TIMEOUT, sent_prompts.wait()).await;
                    }
                    return Ok(CallProgress::Completed(result));
                }
                () = sleep_until(heartbeat_at), if has_heartbeat => {
                    CallerMessage::Progress { progress: self.last_progress + HEARTBEAT_PROGRESS, total: None, message: None }
                }
                () = sleep_until(deadline.unwrap_or(heartbeat_at)), if deadline.is_some() => return Ok(CallProgress::Running),
            };
            if let CallerMessage::Progress { progress, total, message } = message {
                heartbeat_at = Instant::now() + HEARTBEAT_INTERVAL;
                self.send_progress(context, progress, total, message).await;
                continue;
            }
            let Some(prompt) = Prompt::from_message(message) else { continue };
            // A client may answer a server's prompt in advance, but an approval only if it has seen that one.
            let was_shown =
                self.earlier_prompt.take_if(|digest| *digest == prompt.compute_digest()).is_some();
            if let Some(result) =
                (was_shown || prompt.key.is_some()).then(|| request.take_response(&prompt)).flatten()
            {
                prompt.answer(result);
            } else if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                return Ok(CallProgress::NeedsInput(prompt.into()));
            } else {
                let exchange =
                    request.input_closed.clone().run_until_cancelled_owned(prompt.send(context.peer.clone()));
                sent_prompts.spawn(request.disconnected.clone().run_until_cancelled_owned(exchange));
            }
        }
    }

    /// MCP requires progress to increase, but each of a script's calls counts from zero.
    async fn send_progress(
        &mut self,
        context: &McpContext,
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    ) {
        let Some(token) = context.meta.get_progress_token() else { return };
        let is_increasing = progress > self.last_progress
            || (progress, self.last_progress, total.is_some()) == (0.0, 0.0, true);
        self.last_progress = if is_increasing { progress } else { self.last_progress + 1.0 };
        let mut params = ProgressNotificationParam::new(token, self.last_progress);
        (params.total, params.message) = (total.filter(|_| is_increasing), message);
        let _ = context.peer.notify_progress(params).await;
    }
}

impl<T: Send + 'static> SuspendedCalls<T> {
    pub fn new(config: Arc<LiveConfig>, create_failure: fn(&'static str) -> T) -> Self {
        Self { config, calls: Mutex::default(), create_failure }
    }

    /// A token's holder can take only its own calls.
    pub fn take(&self, origin: &RequestBinding, request_state: &str) -> Option<InteractiveCall<T>> {
        self.calls.lock().remove(&origin.scope_session_id(request_state))
    }

    /// Drops every call, so that its run stops and is recorded as one that the same request continues.
    pub fn clear(&self) {
        drop(std::mem::take(&mut *self.calls.lock()));
    }

    /// The call keeps executing in its own task, because it may have other calls pending and the console may answer.
    pub fn suspend(
        self: &Arc<Self>,
        origin: &RequestBinding,
        call: InteractiveCall<T>,
        prompt: Prompt,
    ) -> InputRequiredResult {
        let lifetime = Duration::from_millis(self.config.current().relay.approval_timeout_ms)
            .saturating_add(SUSPENSION_MARGIN);
        let key = prompt.key.clone().unwrap_or_else(|| DEFAULT_INPUT_KEY.into());
        let requests = [(key, prompt.request.clone())].into();
        let create_failure = self.create_failure;
        let execution = AbortOnDropHandle::new(tokio::spawn(call.execution))
            .map(move |result| {
                result
                    .unwrap_or_else(|_| create_failure("The request failed. The relay's log has the cause."))
            })
            .boxed();
        let request_state = format!("{}.{}", random_id(), prompt.compute_digest());
        let (suspended_calls, call_key) = (self.clone(), origin.scope_session_id(&request_state));
        self.calls
            .lock()
            .insert(call_key.clone(), InteractiveCall { execution, pending_prompt: Some(prompt), ..call });

        tokio::spawn(async move {
            tokio::time::sleep(lifetime).await;
            suspended_calls.calls.lock().remove(&call_key);
        });
        InputRequiredResult::new(Some(requests), Some(request_state))
    }
}
