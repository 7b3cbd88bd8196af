//! Handles requests from a server. Elicitation and roots are forwarded to the client.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use onemcp_system::random::random_id;
use onemcp_system::time::{format_timestamp, now_ms};
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::{Map, Value, json};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::RpcChannel;
use super::dispatcher::ServerRequest;
use crate::Caller;
use crate::error::UpstreamError;
use crate::transport::Frame;

/// The maximum number of concurrent server requests. Further requests are dropped.
const MAX_OPEN: usize = 256;

/// An elicitation that the server has asked to be a task, as revision 2025-11-25 allows.
#[derive(Clone)]
struct ElicitationTask {
    id: String,
    created_at: u64,
    abort_handle: AbortHandle,
    /// `None` if it was cancelled.
    result: Shared<BoxFuture<'static, Option<Value>>>,
}

/// Newest first.
type ElicitationTasks = Mutex<VecDeque<ElicitationTask>>;

/// Handles the requests that a server older than 2026-07-28 sends.
pub(super) async fn serve_requests(channel: &Arc<RpcChannel>) {
    let Some(mut server_requests) = channel.dispatcher.server_request_receiver.lock().take() else { return };
    let (mut answering, tasks) = (JoinSet::new(), Arc::<ElicitationTasks>::default());
    let mut open = HashMap::<Value, AbortHandle>::new();
    while let Some(server_request) = server_requests.recv().await {
        while answering.try_join_next().is_some() {}
        open.retain(|_, task| !task.is_finished());
        match server_request {
            ServerRequest::Cancelled { id } => open.remove(&id).iter().for_each(AbortHandle::abort),
            ServerRequest::Received { .. } if answering.len() >= MAX_OPEN => {}
            ServerRequest::Received { id, method, params, caller } => {
                let (channel, tasks, key) = (channel.clone(), tasks.clone(), id.clone());
                let task = answering.spawn(async move {
                    let response = match handle_request(&channel, &tasks, &method, params, caller).await {
                        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
                        Err((code, message)) => {
                            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
                        }
                    };
                    let _ = channel.transport.send(Frame::without_reply(&response)).await;
                });
                open.insert(key, task);
            }
        }
    }
}

async fn handle_request(
    channel: &RpcChannel,
    tasks: &ElicitationTasks,
    method: &str,
    mut params: Value,
    caller: Option<Arc<dyn Caller>>,
) -> Result<Value, (ErrorCode, &'static str)> {
    let unknown_task_error = (ErrorCode::INVALID_PARAMS, "The task is unknown or was cancelled");
    let task =
        tasks.lock().iter().find(|task| params["taskId"] == *task.id).cloned().ok_or(unknown_task_error);
    match method {
        "ping" => Ok(json!({})),
        "roots/list" => {
            let caller = caller.as_deref().filter(|_| channel.accepts_roots);
            Ok(json!({"roots": channel.dispatcher.roots.answer_request(caller).await}))
        }
        "elicitation/create" if params.as_object_mut().and_then(|params| params.remove("task")).is_some() => {
            let handle = tokio::spawn(async move { elicit(None, params, caller.as_deref()).await });
            let abort_handle = handle.abort_handle();
            let result = AbortOnDropHandle::new(handle).map(Result::ok).boxed().shared();
            let task = ElicitationTask { id: random_id(), created_at: now_ms(), abort_handle, result };
            let mut tasks = tasks.lock();
            tasks.truncate(MAX_OPEN - 1);
            tasks.push_front(task.clone());
            Ok(json!({"task": task.describe()}))
        }
        "elicitation/create" => Ok(elicit(None, params, caller.as_deref()).await),
        "tasks/get" => Ok(task?.describe()),
        "tasks/result" => task?.result.await.ok_or((ErrorCode::INVALID_PARAMS, "The task was cancelled")),
        "tasks/cancel" => {
            let task = task?;
            task.abort_handle.abort();
            task.result.clone().await;
            Ok(task.describe())
        }
        _ => Err((ErrorCode::METHOD_NOT_FOUND, "Method not found")),
    }
}

impl ElicitationTask {
    fn describe(&self) -> Value {
        let status = match self.result.clone().now_or_never() {
            None => "working",
            Some(None) => "cancelled",
            Some(Some(_)) => "completed",
        };
        let (created_at, updated_at) = (format_timestamp(self.created_at), format_timestamp(now_ms()));
        json!({"taskId": self.id, "status": status, "createdAt": created_at, "lastUpdatedAt": updated_at, "ttl": null})
    }
}

/// Answers the `inputRequests` of revision 2026-07-28.
pub(super) async fn answer_requests(
    channel: &RpcChannel,
    requests: Map<String, Value>,
    caller: Option<&dyn Caller>,
) -> Result<Map<String, Value>, UpstreamError> {
    let mut answers = Map::new();
    for (key, request) in requests {
        let answer = match (request["method"].as_str().unwrap_or_default(), caller) {
            ("elicitation/create", _) => elicit(Some(key.clone()), request["params"].clone(), caller).await,
            ("roots/list", Some(caller)) if channel.accepts_roots => {
                json!({"roots": caller.list_roots().await})
            }
            ("roots/list", _) => json!({"roots": []}),
            (method, _) => {
                return Err(UpstreamError::Fatal(format!("needs {method:?}, which 1mcp does not offer")));
            }
        };
        answers.insert(key, answer);
    }
    Ok(answers)
}

/// The request is declined if the user cannot be asked.
pub(super) async fn elicit(key: Option<String>, params: Value, caller: Option<&dyn Caller>) -> Value {
    ask_user(key, params, caller).await.unwrap_or_else(|| json!({"action": "decline"}))
}

async fn ask_user(key: Option<String>, params: Value, caller: Option<&dyn Caller>) -> Option<Value> {
    let is_web_page =
        |url: &str| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    if params["mode"] == "url" && !params["url"].as_str().is_some_and(is_web_page) {
        return None;
    }
    let fields =
        params.as_object()?.get("requestedSchema").and_then(|schema| schema["properties"].as_object());
    let defaults = fields
        .into_iter()
        .flatten()
        .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())));
    let defaults: Vec<_> = defaults.collect();
    let mut result = caller?.elicit(key, params).await?;
    if result["action"] == "accept" {
        for (name, default) in defaults {
            let content = result.as_object_mut()?.entry("content").or_insert_with(|| json!({}));
            content.as_object_mut().map(|content| content.entry(name).or_insert(default));
        }
    }
    Some(result)
}
