//! Waits for the task that a server has created for a call, and cancels it if the call is dropped.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::channel::{Request, serialize_members};
use super::dispatcher::ReplyOptions;
use super::{RpcChannel, headers, input};
use crate::error::{RpcError, UpstreamError};
use crate::{ToolCall, ToolReply};

const DEFAULT_POLL_INTERVAL_MS: u64 = 500;
const MIN_POLL_INTERVAL_MS: u64 = 20;
const MAX_RETRIES: u32 = 3;

/// A task of the extension for revision 2026-07-28.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskState {
    status: String,
    status_message: Option<String>,
    poll_interval_ms: Option<u64>,
    input_requests: Option<Map<String, Value>>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RpcError>>,
}

struct Task<'a> {
    channel: &'a Arc<RpcChannel>,
    call: &'a ToolCall<'a>,
    id: String,
    is_finished: bool,
}

/// Returns the result of the task that `reply` announces, or `reply` itself if the server ran the call at once.
pub(super) async fn wait_for_task(
    channel: &Arc<RpcChannel>,
    call: &ToolCall<'_>,
    reply: ToolReply,
) -> Result<ToolReply, UpstreamError> {
    let is_extension = reply.result_type() == Some("task");
    let created: Value = serde_json::from_str(&reply.clone().into_raw()).unwrap_or_default();
    let Some(id) = created.get("task").unwrap_or(&created)["taskId"].as_str() else { return Ok(reply) };
    let mut task = Task { channel, call, id: id.into(), is_finished: false };
    let result = if is_extension {
        task.poll_until_finished().await
    } else {
        task.request("tasks/result", None).await
    };
    task.is_finished = result.is_ok();
    // The tool has started, so no error may look as if the call had not been sent.
    result.map_err(|error| match error {
        UpstreamError::Rpc(_) | UpstreamError::TooLarge(_) | UpstreamError::OverMemoryBudget => error,
        other => UpstreamError::ReplyLost(other.to_string()),
    })
}

impl Task<'_> {
    async fn poll_until_finished(&self) -> Result<ToolReply, UpstreamError> {
        let mut answered_keys = HashSet::new();
        loop {
            let state: TaskState = serde_json::from_str(&self.request("tasks/get", None).await?.into_raw())
                .map_err(|error| UpstreamError::malformed("a task", &error))?;
            match (state.status.as_str(), state.result, state.error) {
                ("completed", Some(result), _) => {
                    return ToolReply::new(result.get().into())
                        .map_err(|error| UpstreamError::malformed("a task's result", &error));
                }
                ("failed", _, Some(error)) => return Err(UpstreamError::Rpc(error)),
                ("working" | "input_required", ..) => {}
                (status, ..) => {
                    let message = state.status_message.map(|text| format!(": {text}")).unwrap_or_default();
                    return Err(UpstreamError::Fatal(format!("ended its task as {status}{message}")));
                }
            }
            let mut requests = state.input_requests.unwrap_or_default();
            requests.retain(|key, _| answered_keys.insert(key.clone()));
            if !requests.is_empty() {
                let responses =
                    input::answer_requests(self.channel, requests, self.call.caller.as_deref()).await?;
                self.request("tasks/update", Some(responses)).await?;
            }
            let interval_ms = state.poll_interval_ms.unwrap_or(DEFAULT_POLL_INTERVAL_MS);
            sleep(Duration::from_millis(interval_ms.max(MIN_POLL_INTERVAL_MS))).await;
        }
    }

    /// Sends a request about the task. It has no effect of its own, so it is repeated after a transient error.
    async fn request(
        &self,
        method: &str,
        responses: Option<Map<String, Value>>,
    ) -> Result<ToolReply, UpstreamError> {
        let mut params = json!({"taskId": self.id});
        responses.into_iter().for_each(|responses| params["inputResponses"] = responses.into());
        let params = serialize_members(&params);
        let mut retries = 0;
        loop {
            let reply_options = ReplyOptions {
                max_bytes: self.call.max_bytes,
                is_call: true,
                caller: self.call.caller.clone(),
            };
            let request =
                Request { reply_options, ..create_request(self.channel, method, &params, &self.id) };
            match self.channel.request(request).await {
                Err(error) if error.is_transient() && retries < MAX_RETRIES => retries += 1,
                outcome => return outcome,
            }
            sleep(Duration::from_millis(DEFAULT_POLL_INTERVAL_MS)).await;
        }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let (channel, id) = (self.channel.clone(), std::mem::take(&mut self.id));
            self.channel.spawn_cleanup(async move {
                let params = serialize_members(&json!({"taskId": id}));
                drop(channel.request(create_request(&channel, "tasks/cancel", &params, &id)).await);
            });
        }
    }
}

fn create_request<'a>(channel: &RpcChannel, method: &'a str, params: &'a str, task_id: &str) -> Request<'a> {
    let mut request = Request::new(method, params);
    if channel.is_modern_http() {
        request.headers.insert("mcp-name", headers::encode(task_id));
    }
    request
}
