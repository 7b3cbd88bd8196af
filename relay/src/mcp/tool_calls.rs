//! `tools/call`: resolves the session, executes the tool, and reports the runs whose reply was lost.

use std::sync::Arc;

use onemcp_core::caller::Caller;
use onemcp_core::config::LiveConfig;
use onemcp_core::context::RequestContext;
use onemcp_core::record::Delivery;
use onemcp_core::run::{Job, LostRuns, Receipt, RunClient, RunReport, RunRequest, RunService};
use onemcp_core::session::{
    RequestBinding, SessionError, SessionHandle, SessionRegistry, find_session_owner, is_temporary_session_id,
};
use onemcp_core::tools::{ToolRegistry, ToolView};
use onemcp_protocol::Digest;
use onemcp_protocol::console::RunStatus;
use onemcp_protocol::step::{ErrorName, ScriptError};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::Value;

use super::definitions::ListedTool;
use super::exact_numbers::{protect_numbers, restore_numbers};
use super::file_access::FileAccess;
use super::files::{handle_read, handle_search, handle_write};
use super::run_js::{RunAction, convert_report, parse_arguments};
use super::transport::SessionBinding;

pub(super) struct ToolCallHandler {
    config: Arc<LiveConfig>,
    sessions: Arc<SessionRegistry>,
    tool_registry: Arc<ToolRegistry>,
    runs: Arc<RunService>,
}

pub(super) struct ToolCall {
    /// The session that the transport or the `session` argument names.
    session: Option<SessionHandle>,
    /// Whether it may continue a run of another temporary session, as a client that has reconnected must.
    may_change_session: bool,
    action: ToolAction,
    is_direct: bool,
    origin: RequestBinding,
}

enum ToolAction {
    Run(RunAction),
    Read(JsonObject),
    Write(JsonObject),
    Search(JsonObject),
}

impl ToolCall {
    /// See `RunHeader::scope`.
    fn format_scope(&self) -> String {
        self.origin.scope_session_id(self.session.as_ref().map_or("", |session| session.id()))
    }

    fn compute_request_key(&self) -> Option<Digest> {
        if let ToolAction::Run(RunAction::Start(job)) = &self.action { Some(job.compute_key()) } else { None }
    }
}

impl ToolCallHandler {
    pub fn new(
        config: Arc<LiveConfig>,
        sessions: Arc<SessionRegistry>,
        tool_registry: Arc<ToolRegistry>,
        runs: Arc<RunService>,
    ) -> Self {
        Self { config, sessions, tool_registry, runs }
    }

    /// Parses the arguments, and opens the session that they or `binding` name.
    pub async fn prepare(
        &self,
        binding: &SessionBinding,
        tool: ListedTool,
        mut arguments: JsonObject,
    ) -> Result<ToolCall, ScriptError> {
        // A direct tool's `session` argument belongs to that tool.
        let is_direct = matches!(tool, ListedTool::Direct(_));
        let session_argument = if is_direct { None } else { arguments.remove("session") };
        let session_id = session_argument.as_ref().and_then(Value::as_str).filter(|id| !id.is_empty());
        let session_id = session_id.map(|id| binding.origin.scope_session_id(id));
        let session = match (session_id.as_deref(), binding.session()) {
            (Some(id), Some(bound)) if binding.is_fixed() && id != bound.id() => {
                let message = "This endpoint serves one session, and `session` names another. Leave it out.";
                return Err(ScriptError::new(ErrorName::Error, message));
            }
            (Some(id), _) => Some(self.sessions.open_existing(id).await.map_err(convert_session_error)?),
            (None, bound) => bound.cloned(),
        };
        let action = match tool {
            ListedTool::RunJs => ToolAction::Run(RunAction::parse(arguments)?),
            ListedTool::Direct(direct) => {
                let arguments = Value::from(arguments).to_string();
                let arguments = String::from_utf8_lossy(&restore_numbers(arguments.as_bytes())).into();
                ToolAction::Run(RunAction::Start(Job::Call {
                    server: direct.server,
                    tool: direct.tool,
                    arguments,
                }))
            }
            ListedTool::Read => ToolAction::Read(arguments),
            ListedTool::Write => ToolAction::Write(arguments),
            ListedTool::Search => ToolAction::Search(arguments),
        };
        let may_change_session = session_id.is_none() && binding.may_change_session();
        Ok(ToolCall { session, may_change_session, action, is_direct, origin: binding.origin.clone() })
    }

    /// Returns true if `call` would continue a run that was lost or awaits approval.
    pub async fn continues_lost_run(&self, call: &ToolCall) -> bool {
        let lost_runs = self.runs.find_lost_runs(&call.format_scope(), None).await.headers;
        match (&call.action, call.compute_request_key()) {
            (_, Some(key)) => lost_runs.iter().any(|header| header.is_continued_by(key)),
            (ToolAction::Run(action), None) => {
                lost_runs.iter().any(|header| Some(header.id()) == action.run_id())
            }
            _ => false,
        }
    }

    pub async fn execute(&self, mut call: ToolCall, caller: Caller, receipt: &Receipt) -> CallToolResult {
        let request_key = call.compute_request_key();
        let scope = call.format_scope();
        let LostRuns { headers: mut lost_runs, store_error } =
            self.runs.find_lost_runs(&scope, request_key).await;
        let client = RunClient { caller, sink: None, scope: Some(scope), store_error };
        let repeated =
            request_key.and_then(|key| lost_runs.iter().find(|header| header.is_continued_by(key)));
        let mut notices = Vec::new();
        if let (Some(header), ToolAction::Run(RunAction::Start(job))) = (repeated, &call.action) {
            let run_id = header.id().to_owned();
            if header.status() != RunStatus::AwaitingApproval
                && header.side_effect_count + header.file_change_count > 0
            {
                notices.push(format!(
                    "[The same request was sent before as run {run_id}, whose reply did not reach you. This is that run, so \
                     nothing was repeated. To do it all again, send the request once more.]"
                ));
            }
            // If the run cannot be continued, the reply says so, and the next such request starts a new one.
            receipt.add_update(&run_id, Delivery::Delivered);
            let correction =
                if let Job::Script(request) = job { request.clone() } else { RunRequest::default() };
            call.action = ToolAction::Run(RunAction::Resume { run_id, correction });
        }
        if let ToolAction::Run(action) = &call.action {
            lost_runs.retain(|header| Some(header.id()) != action.run_id());
        }
        let mut result =
            self.execute_in_session(call, client, receipt).await.unwrap_or_else(create_error_result);
        notices.extend(self.runs.describe_lost_runs(&lost_runs, receipt).await);
        result.content.splice(0..0, notices.into_iter().map(ContentBlock::text));
        result
    }

    /// Opens the session of the run `run_id` if a request with `binding` may use it, and else its own.
    pub async fn open_run_context(
        &self,
        binding: &SessionBinding,
        run_id: &str,
    ) -> Result<RequestContext, ScriptError> {
        let run_session =
            if binding.is_fixed() { None } else { self.find_run_session(&binding.origin, run_id).await };
        let session = match (run_session, binding.session()) {
            (Some(id), _) => self.sessions.open(&id).await.map_err(convert_session_error)?,
            (None, Some(bound)) => bound.clone(),
            (None, None) => return Err(ScriptError::new(ErrorName::Error, "There is no such run.")),
        };
        Ok(RequestContext::new(self.config.current(), session))
    }

    /// Returns the session of the run `run_id`, unless the run was started with another token than that of `origin`.
    async fn find_run_session(&self, origin: &RequestBinding, run_id: &str) -> Option<String> {
        self.runs.find_session(run_id).await.filter(|id| find_session_owner(id) == origin.owner())
    }

    async fn execute_in_session(
        &self,
        call: ToolCall,
        client: RunClient,
        receipt: &Receipt,
    ) -> Result<CallToolResult, ScriptError> {
        let session = self.select_session(&call).await.map_err(convert_session_error)?;
        if matches!(&call.action, ToolAction::Run(RunAction::Start(job)) if job.is_background())
            && session.is_operators()
        {
            session.set_background_roots(client.caller.request_roots().await);
        }
        let needs_handle = call.session.as_ref().is_none_or(|own| own.id() != session.id());
        let context = RequestContext::new(self.config.current(), session.clone()).with_binding(call.origin);
        let (mut result, status) = match call.action {
            ToolAction::Run(action) => match self.execute_run(context, action, client, receipt).await? {
                report if call.is_direct => (convert_direct_report(&report)?, Some(report.meta.status)),
                report => (convert_report(&report), Some(report.meta.status)),
            },
            action => (
                Box::pin(self.execute_file_tool(context, action)).await.unwrap_or_else(create_error_result),
                None,
            ),
        };
        let has_files = needs_handle && !session.files().is_empty();
        if needs_handle && !has_files && !session.has_record() && status != Some(RunStatus::Running) {
            self.sessions.unload(&session);
        } else if let Err(error) = self.sessions.persist(&session).await {
            // A failed run has reported this itself.
            if status != Some(RunStatus::Failed) {
                result.content.truncate(if status.is_some() { usize::MAX } else { 0 });
                result.content.push(ContentBlock::text(error.to_string()));
                result.is_error = Some(true);
            }
        } else if has_files {
            result.content.push(ContentBlock::text(format!(
                "[To reach these files again, pass session: \"{}\"]",
                session.id()
            )));
        }
        Ok(result)
    }

    async fn select_session(&self, call: &ToolCall) -> Result<SessionHandle, SessionError> {
        if let ToolAction::Run(action) = &call.action
            && let Some(run_id) = action.run_id().filter(|_| call.may_change_session)
            && let Some(session_id) =
                self.find_run_session(&call.origin, run_id).await.filter(|id| is_temporary_session_id(id))
        {
            return self.sessions.open(&session_id).await;
        }
        call.session.clone().map_or_else(|| self.sessions.create_temporary_for(&call.origin), Ok)
    }

    async fn execute_run(
        &self,
        context: RequestContext,
        action: RunAction,
        client: RunClient,
        receipt: &Receipt,
    ) -> Result<Arc<RunReport>, ScriptError> {
        match action {
            RunAction::Start(job) => Ok(self.runs.run(context, job, client, receipt).await),
            RunAction::Resume { run_id, correction } => {
                Box::pin(self.runs.resume(context, &run_id, correction, client, receipt)).await
            }
            RunAction::Wait { run_id, cancels } => {
                Box::pin(self.runs.wait(&context, &run_id, cancels, receipt)).await
            }
        }
    }

    async fn execute_file_tool(
        &self,
        context: RequestContext,
        action: ToolAction,
    ) -> Result<CallToolResult, ScriptError> {
        let secrets = context.secrets().clone();
        let files =
            &FileAccess { view: ToolView::new(self.tool_registry.clone(), context), runs: self.runs.clone() };
        let mut block = match action {
            ToolAction::Read(arguments) => handle_read(files, parse_arguments("read", arguments)?).await?,
            ToolAction::Write(arguments) => {
                ContentBlock::text(handle_write(files, parse_arguments("write", arguments)?).await?)
            }
            ToolAction::Search(arguments) => {
                ContentBlock::text(handle_search(files, parse_arguments("search", arguments)?).await?)
            }
            ToolAction::Run(_) => unreachable!("`execute_run` handles runs"),
        };
        if let ContentBlock::Text(content) = &mut block {
            secrets.mask_credentials(&mut content.text);
        }
        Ok(CallToolResult::success(vec![block]))
    }
}

/// Returns the server's own reply, if the call got one.
fn convert_direct_report(report: &RunReport) -> Result<CallToolResult, ScriptError> {
    if !report.text.starts_with('{') {
        return Ok(convert_report(report));
    }
    let mut result: CallToolResult = serde_json::from_slice(&protect_numbers(report.text.as_bytes()))
        .map_err(|error| {
            ScriptError::new(ErrorName::Error, format!("The server's reply is not a tool result: {error}"))
        })?;
    // Many clients read only the blocks, and an OpenAPI operation has none.
    if result.content.is_empty() {
        result
            .content
            .extend(result.structured_content.as_ref().map(|value| ContentBlock::text(value.to_string())));
    }
    Ok(result)
}

fn convert_session_error(error: SessionError) -> ScriptError {
    ScriptError::new(ErrorName::Error, error.to_string())
}

pub(super) fn create_error_result(error: ScriptError) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(error.message)])
}
