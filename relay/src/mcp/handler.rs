//! Dispatches each MCP method.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use futures::stream::{BoxStream, select_all};
use futures::{FutureExt, Stream, StreamExt};
use onemcp_core::config::LiveConfig;
use onemcp_core::context::RequestContext;
use onemcp_core::run::{RunService, SentReply};
use onemcp_core::session::{RequestBinding, SessionRegistry};
use onemcp_core::tools::{ToolRegistry, ToolView};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, CompleteRequestParams,
    CompleteResult, ContentBlock, CreateTaskResult, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, GetTaskParams, GetTaskResult, Implementation, InitializeRequestParams, InitializeResult,
    InputResponses, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, RequestId, ServerCapabilities, ServerConfig, ServerNotification,
    SubscribeRequestParams, SubscriptionFilter, Tool, UnsubscribeRequestParams, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::definitions::{ListedTool, ToolDefinitions};
use super::feature_requests::{FeatureRequest, FeatureRequestHandler, complete_argument};
use super::notifications::{Change, MAX_SUBSCRIPTIONS, Subscriptions, watch_lists, watch_resource};

use super::interactive_call::{CallProgress, CallRequest, InteractiveCall, McpContext, SuspendedCalls};
use super::prompts::read_capabilities;
use super::resources::{ResourceHandler, convert_entries, is_file_uri};
use super::tasks::{TASK_DELAY, TaskHandler};
use super::tool_calls::{ToolCallHandler, create_error_result};
use super::transport::SessionBinding;

const INSTRUCTIONS: &str = "1mcp reaches the user's other servers and APIs. Find their tools with `search`, then \
    chain them in one `run_js` script. `read` also opens the URI of a resource_link.";
const MAX_SENT_REPLIES: usize = 1024;

/// A client's nonce and the ID of one of its requests.
type RequestKey = (String, RequestId);

#[derive(Clone)]
pub struct McpHandler {
    definitions: Arc<ToolDefinitions>,
    tool_calls: Arc<ToolCallHandler>,
    resources: Arc<ResourceHandler>,
    feature_requests: Arc<FeatureRequestHandler>,
    subscriptions: Arc<Subscriptions>,
    tool_registry: Arc<ToolRegistry>,
    suspended_calls: Arc<SuspendedCalls<CallToolResult>>,
    tasks: Arc<TaskHandler>,
    /// The latest replies about runs with side effects, newest first.
    sent_replies: Arc<Mutex<VecDeque<(RequestKey, SentReply)>>>,
    runs: Arc<RunService>,
    /// Used for a request that carries no binding of its own.
    default_binding: SessionBinding,
    /// Cancelled once the client can no longer reply to requests.
    input_closed: CancellationToken,
    closed: CancellationToken,
}

impl McpHandler {
    /// `closed` ends the handler's notification streams.
    pub fn new(
        config: Arc<LiveConfig>,
        sessions: Arc<SessionRegistry>,
        tool_registry: Arc<ToolRegistry>,
        runs: Arc<RunService>,
        closed: &CancellationToken,
    ) -> Self {
        Self {
            definitions: Arc::new(ToolDefinitions::new(
                config.clone(),
                tool_registry.clone(),
                closed.clone(),
            )),
            resources: Arc::new(ResourceHandler::new(sessions.clone(), tool_registry.clone())),
            feature_requests: Arc::new(FeatureRequestHandler::new(config.clone(), runs.clone())),
            subscriptions: Arc::default(),
            tool_registry: tool_registry.clone(),
            closed: closed.clone(),
            suspended_calls: Arc::new(SuspendedCalls::new(config.clone(), |message| {
                CallToolResult::error(vec![ContentBlock::text(message)])
            })),
            tool_calls: Arc::new(ToolCallHandler::new(config, sessions, tool_registry, runs.clone())),
            tasks: Arc::new(TaskHandler::new(runs.clone())),
            runs,
            sent_replies: Arc::default(),
            default_binding: SessionBinding::default(),
            input_closed: closed.child_token(),
        }
    }

    pub fn with_binding(&self, default_binding: SessionBinding) -> Self {
        Self { default_binding, ..self.clone() }
    }

    /// Yields the notifications for the bound client, which has sent `initialize`.
    pub fn watch_notifications(&self) -> impl Stream<Item = ServerNotification> + Send + use<> {
        let updates = self.subscriptions.watch_updates(&self.default_binding.client_nonce);
        self.watch_changes(self.default_binding.clone(), updates.boxed()).map(Change::into_notification)
    }

    /// Ends the bound client's subscriptions to resources.
    pub fn end_subscriptions(&self) {
        self.subscriptions.remove_client(&self.default_binding.client_nonce);
    }

    /// Yields `updates` and the changes to the lists that `binding` sees, until the relay closes.
    fn watch_changes(
        &self,
        binding: SessionBinding,
        updates: BoxStream<'static, Change>,
    ) -> BoxStream<'static, Change> {
        let tools =
            self.definitions.clone().watch_changes(binding.session().cloned(), binding.origin.clone());
        let resources = self.resources.clone();
        let lists = watch_lists(self.tool_registry.watch_feature_changes(), move || {
            resources.create_view(&binding).ok()
        });
        let changes = select_all([tools.map(|()| Change::Tools).boxed(), lists.boxed(), updates]);
        changes.take_until(self.closed.clone().cancelled_owned()).boxed()
    }

    pub fn has_direct_tools(&self) -> bool {
        self.definitions.has_direct_tools()
    }

    /// Stops the calls that wait for their client's answer. The same request continues each after a restart.
    pub fn abandon_suspended_calls(&self) {
        self.suspended_calls.clear();
    }

    /// Handles the cancellation of a request that has been answered. Its client ignores that answer.
    pub async fn handle_late_cancellation(&self, request_id: &RequestId) {
        let is_cancelled = |((nonce, id), _): &(RequestKey, _)| {
            *nonce == self.default_binding.client_nonce && id == request_id
        };
        let cancelled = {
            let mut sent_replies = self.sent_replies.lock();
            sent_replies.iter().position(is_cancelled).and_then(|index| sent_replies.remove(index))
        };
        if let Some((_, reply)) = cancelled {
            reply.mark_lost().await;
        }
    }

    pub(super) async fn start_call(
        &self,
        request: CallToolRequestParams,
        context: &McpContext,
    ) -> Result<InteractiveCall, ErrorData> {
        let (binding, name) = (self.get_binding(context), &request.name);
        let tool = self.definitions.find_tool(name, binding.session(), &binding.origin).ok_or_else(|| {
            let message = format!(
                "There is no tool {name:?}. Find tools with `search`, and call them inside `run_js`."
            );
            ErrorData::invalid_params(message, None)
        })?;
        let call = self.tool_calls.prepare(binding, tool, request.arguments.unwrap_or_default()).await;
        if let (Some(_), Ok(call)) = (&request.request_state, &call)
            && !self.tool_calls.continues_lost_run(call).await
        {
            let message = "That requestState is unknown, used or expired. Its run is over.";
            return Err(ErrorData::invalid_params(message, None));
        }
        let (tool_calls, receipt) = (self.tool_calls.clone(), self.runs.create_receipt());
        Ok(InteractiveCall::start(
            context,
            receipt,
            request.request_state.as_deref(),
            async move |caller, receipt| match call {
                Ok(call) => tool_calls.execute(call, caller, &receipt).await,
                Err(error) => create_error_result(error),
            },
        ))
    }

    pub(super) fn tasks(&self) -> &TaskHandler {
        &self.tasks
    }

    pub(super) async fn open_task_context(
        &self,
        context: &McpContext,
        task_id: &str,
    ) -> Result<RequestContext, ErrorData> {
        let opened = self.tool_calls.open_run_context(self.get_binding(context), task_id).await;
        opened.map_err(|error| ErrorData::invalid_params(error.message, None))
    }

    pub(super) fn input_closed(&self) -> &CancellationToken {
        &self.input_closed
    }

    fn create_call_request<'a>(
        &'a self,
        context: &'a McpContext,
        responses: Option<InputResponses>,
    ) -> CallRequest<'a> {
        let (input_closed, disconnected) = (&self.input_closed, self.get_binding(context).disconnected());
        CallRequest { context, responses: responses.unwrap_or_default(), input_closed, disconnected }
    }

    fn create_view(&self, context: &McpContext) -> Result<Arc<ToolView>, ErrorData> {
        self.resources.create_view(self.get_binding(context))
    }

    pub(super) fn get_binding<'a>(&'a self, context: &'a McpContext) -> &'a SessionBinding {
        context
            .extensions
            .get::<Parts>()
            .and_then(|parts| parts.extensions.get())
            .unwrap_or(&self.default_binding)
    }
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_tasks()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("1mcp", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: McpContext,
    ) -> Result<InitializeResult, ErrorData> {
        let mut result = self.negotiate_initialize(&request)?;
        // The extension is for revisions without this handshake.
        result.capabilities.extensions = None;
        if result.protocol_version == ProtocolVersion::V_2025_11_25 {
            let tasks = serde_json::json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
            result.capabilities.extra.insert("tasks".into(), tasks);
        }
        self.get_binding(&context).set_initialize_result(read_capabilities(&request.capabilities));
        context.peer.set_peer_info(request.with_protocol_version(result.protocol_version.clone()));
        Ok(result)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut notifications = Box::pin(self.watch_notifications());
        tokio::spawn(async move {
            while let Some(notification) = notifications.next().await
                && context.peer.send_notification(notification).await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let binding = self.get_binding(context.request_context());
        let view = self.resources.create_view(binding)?;
        let uris = context.accepted().resource_subscriptions.iter().flatten().take(MAX_SUBSCRIPTIONS);
        // A resource that cannot be watched has no updates. The lists are watched while the others are set up.
        let watch = |uri: &String| {
            let (view, uri) = (view.clone(), uri.clone());
            async move { futures::stream::iter(watch_resource(&view, uri).await).flatten() }
                .flatten_stream()
                .boxed()
        };
        let mut changes = self.watch_changes(binding.clone(), select_all(uris.map(watch)).boxed());
        // The sink drops a notification that the client did not subscribe to.
        while let Some(Some(change)) = context.request_context().ct.run_until_cancelled(changes.next()).await
        {
            let _ = context.sink().send(change.into_notification()).await;
        }
        Ok(())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: McpContext) -> Result<(), ErrorData> {
        let nonce = &self.get_binding(&context).client_nonce;
        self.subscriptions.subscribe(nonce, &*self.create_view(&context)?, request.uri).await
    }

    async fn unsubscribe(
        &self,
        request: UnsubscribeRequestParams,
        context: McpContext,
    ) -> Result<(), ErrorData> {
        self.subscriptions.unsubscribe(&self.get_binding(&context).client_nonce, &request.uri);
        Ok(())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: McpContext,
    ) -> Result<ListPromptsResult, ErrorData> {
        let view = self.create_view(&context)?;
        Ok(ListPromptsResult::with_all_items(convert_entries(&view, view.list_prompts().await)))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: McpContext,
    ) -> Result<GetPromptResponse, ErrorData> {
        let (view, waiting) =
            (self.create_view(&context)?, self.create_call_request(&context, request.input_responses));
        let feature = FeatureRequest::GetPrompt {
            name: request.name,
            arguments: request.arguments.unwrap_or_default().into(),
        };
        Box::pin(self.feature_requests.forward::<GetPromptResult, _>(
            view,
            feature,
            request.request_state,
            waiting,
        ))
        .await
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: McpContext,
    ) -> Result<CompleteResult, ErrorData> {
        Box::pin(complete_argument(&*self.create_view(&context)?, request)).await
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: McpContext,
    ) -> Result<ListToolsResult, ErrorData> {
        self.definitions.wait_for_direct_tools().await;
        let binding = self.get_binding(&context);
        Ok(ListToolsResult::with_all_items(self.definitions.list_tools(binding.session(), &binding.origin)))
    }

    /// The transport checks a call's `Mcp-Param-*` headers against this definition. The built-in tools have none.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        match self.definitions.find_tool(name, None, &RequestBinding::default())? {
            ListedTool::Direct(tool) => Some(tool.definition),
            _ => None,
        }
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: McpContext,
    ) -> Result<CallToolResponse, ErrorData> {
        let binding = self.get_binding(&context);
        let accepts_task = request.name == "run_js"
            && context.protocol_version().is_some_and(|version| !version.has_initialize())
            && context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let mut waiting = self.create_call_request(&context, request.input_responses.take());
        let mut call = match request
            .request_state
            .as_ref()
            .and_then(|state| self.suspended_calls.take(&binding.origin, state))
        {
            Some(call) => call,
            None => self.start_call(request, &context).await?,
        };
        loop {
            match call.drive(&mut waiting, accepts_task.then(|| Instant::now() + TASK_DELAY)).await? {
                CallProgress::Completed(result) => {
                    if let Some(reply) = call.receipt.complete() {
                        let mut sent_replies = self.sent_replies.lock();
                        sent_replies.truncate(MAX_SENT_REPLIES - 1);
                        sent_replies.push_front(((binding.client_nonce.clone(), context.id.clone()), reply));
                    }
                    return Ok(result.into());
                }
                CallProgress::NeedsInput(prompt) => {
                    return Ok(self.suspended_calls.suspend(&binding.origin, call, *prompt).into());
                }
                CallProgress::Running => {
                    if let Some(run_id) = call.receipt.detach_run().await {
                        return Ok(CallToolResponse::Task(CreateTaskResult::new(
                            self.tasks.create_task(&run_id, call.messages),
                        )));
                    }
                }
            }
        }
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: McpContext,
    ) -> Result<GetTaskResult, ErrorData> {
        let run_context = self.open_task_context(&context, &request.task_id).await?;
        Ok(GetTaskResult::new(self.tasks.get_task(&run_context, &request.task_id).await?))
    }

    async fn update_task(&self, request: UpdateTaskParams, context: McpContext) -> Result<(), ErrorData> {
        let run_context = self.open_task_context(&context, &request.task_id).await?;
        self.tasks.poll_run(&run_context, &request.task_id, false, Duration::ZERO).await?;
        self.tasks.answer_prompts(&request.task_id, request.input_responses);
        Ok(())
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: McpContext) -> Result<(), ErrorData> {
        let run_context = self.open_task_context(&context, &request.task_id).await?;
        self.tasks.poll_run(&run_context, &request.task_id, true, Duration::ZERO).await.map(drop)
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: McpContext,
    ) -> Result<ListResourcesResult, ErrorData> {
        self.resources.list_resources(self.get_binding(&context), page.and_then(|page| page.cursor)).await
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: McpContext,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.resources.list_templates(self.get_binding(&context)).await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: McpContext,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if is_file_uri(&request.uri) {
            return Ok(self.resources.read_file(self.get_binding(&context), request.uri).await?.into());
        }
        let (view, waiting) =
            (self.create_view(&context)?, self.create_call_request(&context, request.input_responses));
        let feature = FeatureRequest::ReadResource { uri: request.uri };
        Box::pin(self.feature_requests.forward::<ReadResourceResult, _>(
            view,
            feature,
            request.request_state,
            waiting,
        ))
        .await
    }
}
