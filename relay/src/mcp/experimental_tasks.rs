//! The tasks of revision 2025-11-25, which a client asks for with `params.task`. rmcp has only the later extension.

use std::sync::Arc;
use std::time::Duration;

use onemcp_core::run::RunReport;
use onemcp_protocol::console::RunStatus;

use onemcp_system::time::{format_timestamp, now_ms};

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientJsonRpcMessage, ClientNotification, ClientRequest,
    CustomResult, JsonRpcRequest, MetaObject, ProtocolVersion, RequestMetaObject, ServerConfig, ServerResult,
};
use rmcp::service::NotificationContext;
use rmcp::{ErrorData, RoleServer, Service};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::exact_numbers::protect_request;
use super::handler::McpHandler;
use super::interactive_call::McpContext;
use super::run_js::convert_report;
use super::tasks::{POLL_INTERVAL, TASK_DELAY};

const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";

/// How long `tasks/result` waits for a run before it looks for prompts again.
const PROMPT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Serves these tasks, and passes every other request to its handler.
pub struct ExperimentalTaskService(pub McpHandler);

#[derive(Clone)]
struct TaskRequested;

#[derive(Deserialize)]
struct TaskRequest {
    params: TaskParams,
}

#[derive(Deserialize)]
struct TaskParams {
    task: Option<IgnoredAny>,
}

/// Marks a `run_js` call that asks for a task, because rmcp's own type drops `params.task`.
pub fn parse_client_message(json: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    let mut message = serde_json::from_slice(&protect_request(json))?;
    if let ClientJsonRpcMessage::Request(JsonRpcRequest {
        request: ClientRequest::CallToolRequest(call), ..
    }) = &mut message
        && call.params.name == "run_js"
        && memchr::memmem::find(json, b"\"task\"").is_some()
        && serde_json::from_slice::<TaskRequest>(json)?.params.task.is_some()
    {
        call.extensions.insert(TaskRequested);
    }
    Ok(message)
}

impl ExperimentalTaskService {
    async fn create_task(
        &self,
        params: CallToolRequestParams,
        context: &McpContext,
    ) -> Result<Value, ErrorData> {
        let mut call = self.0.start_call(params, context).await?;
        let task_id = loop {
            // A prompt stays in the channel, for `tasks/result` to send.
            if let Some(result) = call.wait_for_result(TASK_DELAY).await {
                break self.0.tasks().insert_finished_task(
                    self.0.get_binding(context).origin.owner(),
                    result,
                    call.receipt,
                );
            }
            if context.ct.is_cancelled() {
                return Err(ErrorData::internal_error("The request was cancelled.", None));
            }
            if let Some(run_id) = call.receipt.detach_run().await {
                self.0.tasks().create_task(&run_id, call.messages);
                break run_id;
            }
        };
        Ok(json!({"task": describe_task(&task_id, now_ms(), "working", None)}))
    }

    async fn poll_run(
        &self,
        task_id: &str,
        cancels: bool,
        duration: Duration,
        context: &McpContext,
    ) -> Result<Arc<RunReport>, ErrorData> {
        let run_context = self.0.open_task_context(context, task_id).await?;
        self.0.tasks().poll_run(&run_context, task_id, cancels, duration).await
    }

    async fn get_task(&self, task_id: &str, context: &McpContext) -> Result<Value, ErrorData> {
        let tasks = self.0.tasks();
        if let Some(task) = tasks.find_finished_task(self.0.get_binding(context).origin.owner(), task_id) {
            return Ok(describe_finished_task(task_id, task.created_at, &task.result));
        }
        let report = self.poll_run(task_id, false, Duration::ZERO, context).await?;
        let created_at = tasks.find_creation_time(task_id).await;
        Ok(match report.meta.status {
            RunStatus::Running if tasks.list_prompts(task_id).is_empty() => {
                describe_task(task_id, created_at, "working", None)
            }
            RunStatus::Running => describe_task(task_id, created_at, "input_required", None),
            RunStatus::Cancelled => describe_task(task_id, created_at, "cancelled", Some(&report.text)),
            _ => describe_finished_task(task_id, created_at, &convert_report(&report)),
        })
    }

    /// Waits for the task's end, and sends its prompts meanwhile.
    async fn get_result(&self, task_id: &str, context: &McpContext) -> Result<Value, ErrorData> {
        let mut result =
            match self.0.tasks().find_finished_task(self.0.get_binding(context).origin.owner(), task_id) {
                Some(task) => {
                    task.receipt.complete();
                    task.result.clone()
                }
                None => loop {
                    let report = self.poll_run(task_id, false, PROMPT_POLL_INTERVAL, context).await?;
                    if report.meta.status != RunStatus::Running || context.ct.is_cancelled() {
                        break convert_report(&report);
                    }
                    for mut prompt in self.0.tasks().take_prompts(task_id) {
                        if let rmcp::model::InputRequest::Elicitation(request) = &mut prompt.request {
                            let meta = request.extensions.get_or_insert_default::<RequestMetaObject>();
                            meta.insert(RELATED_TASK_KEY.into(), json!({"taskId": task_id}));
                        }
                        tokio::spawn(prompt.send(context.peer.clone()));
                    }
                },
            };
        result.result_type = None;
        let MetaObject(meta) = result.meta.get_or_insert_default();
        meta.insert(RELATED_TASK_KEY.into(), json!({"taskId": task_id}));
        Ok(json!(result))
    }

    async fn cancel_task(&self, task_id: &str, context: &McpContext) -> Result<Value, ErrorData> {
        let task = self.get_task(task_id, context).await?;
        if !matches!(task["status"].as_str(), Some("working" | "input_required")) {
            let message = format!("The task cannot be cancelled, because its status is {}.", task["status"]);
            return Err(ErrorData::invalid_params(message, None));
        }
        while self.poll_run(task_id, true, POLL_INTERVAL, context).await?.meta.status == RunStatus::Running {}
        self.get_task(task_id, context).await
    }
}

impl Service<RoleServer> for ExperimentalTaskService {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: McpContext,
    ) -> Result<ServerResult, ErrorData> {
        let has_tasks = context.protocol_version() == Some(ProtocolVersion::V_2025_11_25);
        let result = match request {
            ClientRequest::CallToolRequest(call)
                if has_tasks && context.extensions.get::<TaskRequested>().is_some() =>
            {
                Box::pin(self.create_task(call.params, &context)).await?
            }

            ClientRequest::CustomRequest(get) if get.method == "tasks/result" && has_tasks => {
                let params = get.params.unwrap_or_default();
                Box::pin(self.get_result(params["taskId"].as_str().unwrap_or_default(), &context)).await?
            }
            ClientRequest::GetTaskRequest(get) if has_tasks => {
                Box::pin(self.get_task(&get.params.task_id, &context)).await?
            }
            ClientRequest::CancelTaskRequest(cancel) if has_tasks => {
                Box::pin(self.cancel_task(&cancel.params.task_id, &context)).await?
            }
            ClientRequest::ListToolsRequest(_) if has_tasks => {
                let mut list = json!(Box::pin(self.0.handle_request(request, context)).await?);
                let mut tools = list["tools"].as_array_mut().into_iter().flatten();
                if let Some(tool) = tools.find(|tool| tool["name"] == "run_js") {
                    tool["execution"] = json!({"taskSupport": "optional"});
                }
                list
            }
            request => return self.0.handle_request(request, context).await,
        };
        Ok(ServerResult::CustomResult(CustomResult::new(result)))
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.handle_notification(notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        self.0.get_info()
    }
}

/// The official client does not fetch the result of a failed task, so its text is also the status message.
fn describe_finished_task(task_id: &str, created_at: u64, result: &CallToolResult) -> Value {
    if result.is_error != Some(true) {
        return describe_task(task_id, created_at, "completed", None);
    }
    let texts: Vec<_> =
        result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
    describe_task(task_id, created_at, "failed", Some(&texts.join("\n")))
}

fn describe_task(task_id: &str, created_at: u64, status: &str, message: Option<&str>) -> Value {
    let mut task = json!({
        "taskId": task_id,
        "status": status,
        "createdAt": format_timestamp(created_at),
        "lastUpdatedAt": format_timestamp(now_ms()),
        "ttl": onemcp_core::record::RETENTION.as_millis() as u64,
        "pollInterval": POLL_INTERVAL.as_millis() as u64,
    });
    if let Some(message) = message {
        task["statusMessage"] = message.into();
    }
    task
}
