//! Sends each call to its destination: an upstream server, an app or the network.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use onemcp_catalog::Tool;
use onemcp_config::TransportConfig;
use onemcp_egress::Egress;
use onemcp_protocol::journal::{EntryState, JournalEntry, SideEffect};
use onemcp_protocol::policy::{Limits, policy_error};
use onemcp_protocol::step::{Answer, Call, ErrorCode, ErrorName, FetchRequest, Payload, ScriptError};
use onemcp_protocol::{APP_SERVER, Blob, Grant, RESOURCE_SERVER};
use onemcp_text::truncate_with_ellipsis;
use onemcp_upstream::{CallErrorKind, CallMethod, ToolCall, ToolFailure, Upstreams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Span;

use super::approval_store::ApprovalStore;
use super::approver::Approver;
use super::authorizer::{AuthorizedCall, Authorizer, check_json_depth};
use super::call_identity::{
    EXPORT_NAME, MAX_PREVIEW_BYTES, create_entry, format_fetch_name, get_fetch_side_effect,
};
use super::client_channel::ClientChannel;
use super::console_approvals::ConsoleApprovals;
use super::downloads::DownloadStore;
use super::export::Exporter;
use super::page_call::PageCall;
use super::result_notes::find_reported_problem;
use super::run_grants::RunGrants;
use super::session_paths::find_session_path;
use super::tool_error::{create_tool_error, find_http_status};
use crate::context::RequestContext;
use crate::journal::Journal;
use crate::run_log::{ActiveCall, AuditDecision, RunLog};
use crate::session::{AppCallError, AppChannel, TabPresence};
use crate::tools::{READ_RESOURCE, ToolView};

/// The key of the semaphore that limits concurrent fetches. No server has this name.
const FETCH_QUEUE: &str = "";
const MAX_NOTE_BYTES: usize = 300;

/// Returns the `_meta` members that make an upstream server's spans children of a span.
pub type TraceInjector = fn(&Span) -> Option<serde_json::Map<String, Value>>;

/// The relay-wide services that every broker uses.
pub struct BrokerServices {
    pub upstreams: Upstreams,
    pub egress: Egress,
    pub approval_store: Arc<ApprovalStore>,
    pub console_approvals: Arc<ConsoleApprovals>,

    pub downloads: Arc<DownloadStore>,
    pub inject_trace_context: TraceInjector,
}

/// An answer that is not a success, and what it says of the call's effect.
struct CallFailure(EntryState, ScriptError);

impl From<ScriptError> for CallFailure {
    fn from(error: ScriptError) -> Self {
        Self(EntryState::Failed, error)
    }
}

/// A reply, and whether it reports a success.
type CallResult = Result<(EntryState, Payload), CallFailure>;

pub(super) struct Dispatcher {
    services: Arc<BrokerServices>,
    context: Arc<RequestContext>,
    tools: Arc<ToolView>,
    grants: RunGrants,
    limits: Limits,
    authorizer: Authorizer,
    client: Arc<ClientChannel>,
    log: Arc<RunLog>,
    journal: Arc<Journal>,
    call_count: AtomicU64,
    exporter: Exporter,
    /// One semaphore per server. A run queues here first, so that it cannot fill the server's shared queue.
    call_permits: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Dispatcher {
    pub fn new(
        services: Arc<BrokerServices>,
        tools: Arc<ToolView>,
        grants: Vec<Grant>,
        client: Arc<ClientChannel>,
        log: Arc<RunLog>,
        journal: Arc<Journal>,
    ) -> Self {
        let context = tools.context().clone();
        let approver = Approver::new(
            services.approval_store.clone(),
            services.console_approvals.clone(),
            context.clone(),
            client.clone(),
            log.clone(),
            journal.clone(),
        );
        let grants = RunGrants::new(tools.clone(), grants);
        Self {
            grants: grants.clone(),
            limits: context.policy().limits(),
            authorizer: Authorizer::new(context.clone(), grants, approver, log.clone()),
            call_count: AtomicU64::new(0),
            exporter: Exporter::new(context.clone(), services.downloads.clone()),
            call_permits: Mutex::default(),
            services,
            context,
            tools,
            client,
            log,
            journal,
        }
    }

    pub fn create_entry(&self, request_id: u32, call: &Call) -> JournalEntry {
        create_entry(request_id, call, &self.grants, self.context.secrets())
    }

    /// Executes the call of the journal's entry at `index`. Dropping the future cancels it.
    pub async fn dispatch(&self, index: usize, call: Call) -> (EntryState, Answer) {
        let result = match call {
            Call::Tool { server, arguments, .. } if server == RESOURCE_SERVER => {
                Box::pin(self.read_resource(index, &arguments)).await
            }

            Call::Tool { server, tool, arguments, raw } => {
                self.call_tool(index, &server, &tool, arguments, raw).await
            }
            Call::Fetch(request) => Box::pin(self.fetch(index, request)).await,
            Call::SearchTools { query, max_results } => {
                Ok((EntryState::Succeeded, Box::pin(self.search_tools(&query, max_results as usize)).await))
            }
            Call::Export { name, data } => Box::pin(self.export_file(index, name, data)).await,
            Call::File(_) => unreachable!("the broker handles file requests"),
        };
        match result {
            Ok((state, payload)) => (state, Ok(payload)),
            Err(CallFailure(state, error)) => {
                let details = error.details.map(|details| self.context.redact(&details));
                (state, Err(ScriptError { message: self.context.redact(&error.message), details, ..error }))
            }
        }
    }

    pub async fn look_for_new_tool(&self, call: &Call) {
        if let Call::Tool { server, tool, .. } = call {
            self.grants.refresh_on_miss(server, tool).await;
        }
    }

    async fn read_resource(&self, index: usize, arguments: &str) -> CallResult {
        self.count_call()?;
        let active_call = self.log.begin_call(READ_RESOURCE.into(), arguments);
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        self.mark_sent(index, READ_RESOURCE, SideEffect::None).await?;
        let uri = arguments["uri"].as_str().unwrap_or_default();
        let content = self.tools.read_resource_content(uri, Some(self.client.clone())).await;
        let result = content.map(|payload| (EntryState::Succeeded, payload)).map_err(Into::into);
        complete_call(active_call, READ_RESOURCE, &result);
        result
    }

    async fn call_tool(
        &self,
        index: usize,
        server: &str,
        property: &str,
        mut arguments: String,
        raw: bool,
    ) -> CallResult {
        self.count_call()?;
        let mut tool = self.grants.resolve_tool(server, property)?;
        loop {
            tool = self.tools.find_latest_tool(&tool);
            let call = self.authorizer.authorize(&tool, arguments, raw, &self.limits).await?;
            match self.send_call(index, &call, raw).await {
                // The server has just started, and its annotations differ from the cached ones.
                Err(CallFailure(EntryState::Unsent, _)) => arguments = call.into_arguments(),
                result => return result,
            }
        }
    }

    async fn send_call(&self, index: usize, call: &AuthorizedCall<'_>, raw: bool) -> CallResult {
        let (tool, server_name) = (call.tool(), call.tool().server());
        let _permit = self.acquire_permit(server_name).await;
        self.log.audit(tool.qualified_name(), AuditDecision::Allowed);
        let active_call = self.log.begin_call(tool.qualified_name().into(), call.arguments());
        let app = (server_name == APP_SERVER)
            .then(|| self.context.session().apps().find_provider(self.context.binding(), tool.name()));
        let result = match app.flatten() {
            Some(app) => self.send_to_app(index, &app, call, raw).await,
            None => self.send_to_upstream(index, call, raw, active_call.span()).await,
        };
        let result = result.and_then(|(state, payload)| {
            if let Payload::Json(text) = &payload {
                check_json_depth(tool, "result", text, &self.limits)
                    .map_err(|error| CallFailure(EntryState::Unknown, error))?;
            }
            Ok((state, payload))
        });
        if let (Ok((_, payload)), false) = (&result, raw) {
            self.tools.shapes().record_result(tool, payload);
            self.log.set_last_tool(tool);
            if let Some(problem) = find_reported_problem(payload) {
                self.add_note(tool, "did not throw, but returned", problem);
            }
        }
        complete_call(active_call, server_name, &result);
        result
    }

    async fn send_to_upstream(
        &self,
        index: usize,
        call: &AuthorizedCall<'_>,
        raw: bool,
        span: &Span,
    ) -> CallResult {
        let tool = call.tool();
        let meta = (self.services.inject_trace_context)(span);
        let is_authorization_current = || {
            let get_hints = |tool: &Tool| (tool.is_destructive(), tool.side_effect());
            get_hints(&self.tools.find_latest_tool(tool)) == get_hints(tool)
        };
        let request = ToolCall {
            target: self.tools.create_target(tool.server()),
            method: if tool.requires_task() { CallMethod::CallToolAsTask } else { CallMethod::CallTool },
            tool: tool.name(),
            arguments: call.arguments(),
            retry_safe: tool.side_effect() != SideEffect::NonIdempotent,
            declares_side_effects: tool.declares_side_effects(),
            approved_entry: call
                .was_approved()
                .then(|| self.context.config().find_server(tool.server()))
                .flatten(),
            is_authorization_current: &is_authorization_current,

            max_bytes: self.limits.result_bytes,
            meta: meta.as_ref(),
            caller: Some(self.client.clone()),
        };
        let before_send = self.mark_sent(index, tool.qualified_name(), tool.side_effect());
        let reply = self.services.upstreams.call(request, before_send).await.map_err(|(kind, error)| {
            let state = match kind {
                CallErrorKind::Failed => EntryState::Failed,
                CallErrorKind::OutcomeUnknown => EntryState::Unknown,
                CallErrorKind::AuthorizationOutdated => EntryState::Unsent,
            };
            CallFailure(state, error)
        })?;
        if raw && reply.is_error() {
            return Ok((EntryState::Failed, Payload::Json(self.context.redact(&reply.into_raw()))));
        }
        if raw {
            return Ok((EntryState::Succeeded, Payload::Json(reply.into_raw())));
        }
        if let Some(extra) = reply.find_extra_content().filter(|_| !reply.is_error()) {
            self.add_note(tool, "also returned (see .raw)", &extra);
        }
        let entry = self.context.config().find_server(tool.server());
        let is_http = entry.is_some_and(|entry| matches!(entry.transport, TransportConfig::OpenApi(_)));
        match if is_http { reply.into_http_body() } else { reply.into_value(tool.wraps_result()) } {
            Ok(payload) => Ok((EntryState::Succeeded, payload)),
            Err(mut failure) => {
                if let Some(path) = Box::pin(find_session_path(&self.tools, call.arguments())).await {
                    failure.message += &format!(
                        "\nServers cannot see session files. Pass them (await fs.export({path:?})).path."
                    );
                }
                let status = find_http_status(&failure).filter(|&status| is_http && status >= 400);
                Err(CallFailure(
                    status.map_or(EntryState::Failed, classify_status),
                    create_tool_error(tool, failure, is_http),
                ))
            }
        }
    }

    fn add_note(&self, tool: &Tool, verb: &str, text: &str) {
        let text = self.context.redact(&text[..text.floor_char_boundary(MAX_PREVIEW_BYTES)]);
        self.log.add_note(
            format!("{} {verb}", tool.qualified_name()),
            truncate_with_ellipsis(&text, MAX_NOTE_BYTES),
        );
    }

    /// Returns the tools that the tab of `presence` may call without sending their arguments and results here.
    pub fn list_page_tools(&self, presence: &TabPresence) -> Vec<Arc<Tool>> {
        let is_in_tab = |tool: &&Arc<Tool>| {
            let provider =
                || self.context.session().apps().find_provider(self.context.binding(), tool.name());
            tool.definition()["runsInTab"] == true
                && matches!(self.authorizer.check_permission(tool), Ok(None))
                && provider().is_some_and(|provider| provider.is_in_tab(presence))
        };
        self.grants
            .catalog()
            .server(APP_SERVER)
            .iter()
            .flat_map(|server| server.tools())
            .filter(is_in_tab)
            .cloned()
            .collect()
    }

    /// Counts and logs a call of one of [`Self::list_page_tools`].
    pub fn begin_page_call(&self, request_id: u32, tool: &Tool) -> Result<PageCall<'_>, ScriptError> {
        self.count_call()?;
        self.log.audit(tool.qualified_name(), AuditDecision::Allowed);
        Ok(PageCall::begin(&self.journal, &self.log, request_id, tool))
    }

    async fn export_file(&self, index: usize, name: String, data: Blob) -> CallResult {
        self.count_call()?;
        self.exporter.check_export(&name, &data)?;
        self.log.audit(EXPORT_NAME, AuditDecision::Allowed);
        self.mark_sent(index, EXPORT_NAME, SideEffect::Idempotent).await?;
        Ok((EntryState::Succeeded, self.exporter.export_file(name, data, &self.log).await?))
    }

    async fn send_to_app(
        &self,
        index: usize,
        app: &AppChannel,
        call: &AuthorizedCall<'_>,
        raw: bool,
    ) -> CallResult {
        let (tool, name) = (call.tool(), call.tool().qualified_name());
        self.mark_sent(index, name, tool.side_effect()).await?;
        let text = app
            .invoke(
                self.context.binding(),
                tool.name(),
                call.arguments().to_owned(),
                (self.client.clock(), self.client.approval_timeout()),
            )
            .await
            .map_err(|error| {
                let state = if matches!(error, AppCallError::Threw(_)) {
                    EntryState::Failed
                } else {
                    EntryState::Unknown
                };
                let message = error.to_string();
                let content = json!([{"type": "text", "text": message}]).to_string();
                CallFailure(
                    state,
                    create_tool_error(tool, ToolFailure { content, message, structured: None }, false),
                )
            })?;
        let max_bytes = self.limits.result_bytes;
        if text.len() as u64 > max_bytes {
            let message = format!(
                "The result of {name} is over {max_bytes} bytes, the limit (policy.limits.resultBytes)."
            );
            return Err(CallFailure(EntryState::Unknown, policy_error(message)));
        }
        let text = if raw { format!(r#"{{"content":[],"structuredContent":{text}}}"#) } else { text };
        Ok((EntryState::Succeeded, Payload::Json(text)))
    }

    async fn fetch(&self, index: usize, request: FetchRequest) -> CallResult {
        self.count_call()?;
        let (name, policy) = (format_fetch_name(&request), self.context.policy());
        let _permit = self.acquire_permit(FETCH_QUEUE).await;
        let active_call = self.log.begin_call(name.clone(), &format!("{} {}", request.method, request.url));
        let audit_denial = |error: &ScriptError| {
            if error.name == ErrorName::PolicyError {
                self.log.audit(&name, AuditDecision::Denied);
            }
        };
        let send = async {
            Egress::check_url(&request.url, policy).inspect_err(audit_denial)?;
            self.log.audit(&name, AuditDecision::Allowed);
            self.mark_sent(index, &name, get_fetch_side_effect(&request)).await?;
            let response =
                self.services.egress.fetch(request, policy).await.inspect_err(audit_denial).map_err(
                    |error| {
                        let is_unsent =
                            matches!(error.code, Some(ErrorCode::ECONNREFUSED | ErrorCode::ENOTFOUND));
                        CallFailure(if is_unsent { EntryState::Failed } else { EntryState::Unknown }, error)
                    },
                )?;
            Ok((classify_status(response.status), Payload::Response(response.into())))
        };
        let result = send.await;
        complete_call(active_call, "fetch", &result);
        result
    }

    async fn search_tools(&self, query: &str, max_results: usize) -> Payload {
        let tools = &self.tools;
        let catalog = tools.load_search_catalog(query).await;
        let found = catalog
            .search(tools.create_query(&catalog, query).await, max_results, |tool| tools.is_permitted(tool));
        let hits: Value =
            found.iter().map(|tool| tool.to_search_result(tools.shapes().get(tool).as_deref())).collect();
        Payload::Json(self.context.redact(&hits.to_string()))
    }

    /// Records that the call `name` is about to be sent. If this fails, it is not sent.
    pub async fn mark_sent(
        &self,
        index: usize,
        name: &str,
        side_effect: SideEffect,
    ) -> Result<(), ScriptError> {
        let record = async {
            // After a power failure, the record must not list a file change that the disk has lost.
            if side_effect != SideEffect::None {
                self.context.session().files().sync().await?;
            }
            self.journal.mark_call_sent(index, side_effect).await
        };
        record.await.map_err(|error| {
            ScriptError::new(ErrorName::BusyError, format!("{name} was not called: {error:#}."))
        })
    }

    fn count_call(&self) -> Result<(), ScriptError> {
        let max_calls = self.limits.calls;
        if self.call_count.fetch_add(1, Relaxed) < max_calls {
            return Ok(());
        }
        Err(policy_error(format!(
            "This run has made {max_calls} calls, the limit (policy.limits.calls). Split the work over several runs."
        )))
    }

    async fn acquire_permit(&self, server_name: &str) -> OwnedSemaphorePermit {
        let permit_count = (self.limits.concurrent_calls as usize).min(Semaphore::MAX_PERMITS);
        let semaphore = self
            .call_permits
            .lock()
            .entry(server_name.into())
            .or_insert_with(|| Arc::new(Semaphore::new(permit_count)))
            .clone();
        semaphore.acquire_owned().await.expect("these semaphores are never closed")
    }
}

fn complete_call(active_call: ActiveCall<'_>, server: &str, result: &CallResult) {
    let answer = result.as_ref().map(|(_, payload)| payload).map_err(|CallFailure(_, error)| error);
    // An HTTP error status is a response like any other.
    active_call.complete(
        server,
        answer,
        matches!(result, Ok((EntryState::Succeeded, _) | (_, Payload::Response(_)))),
    );
}

fn classify_status(status: u16) -> EntryState {
    match status {
        ..400 => EntryState::Succeeded,
        // A gateway does not know what the server behind it did.
        502 | 504 => EntryState::Unknown,
        _ => EntryState::Failed,
    }
}
