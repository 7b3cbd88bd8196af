//! Executes one attempt at a run: a script, or the call of a direct tool.

use std::sync::Arc;

use onemcp_protocol::journal::{EntryState, compute_key};
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{Call, ErrorName, Halt, Outcome, Payload, ScriptError, encode};
use onemcp_protocol::{Grant, Signer};
use serde_json::Value;

use super::program::build_program;
use super::report::RunReport;
use super::request::{Job, RunRequest};
use crate::broker::{Broker, BrokerServices};
use crate::caller::Caller;
use crate::context::RequestContext;
use crate::executor::{Executor, PreparedRun};
use crate::journal::Journal;
use crate::run_log::RunLog;
use crate::session::{Session, SessionRegistry};
use crate::tools::{ToolRegistry, ToolView};

pub struct AttemptRunner {
    pub signer: Signer,
    pub sessions: Arc<SessionRegistry>,
    pub tool_registry: Arc<ToolRegistry>,
    pub broker_services: Arc<BrokerServices>,
    pub executor: Executor,
}

/// The inputs of one attempt, other than its job.
pub(super) struct Attempt<'a> {
    pub context: RequestContext,
    pub caller: Caller,
    pub log: &'a Arc<RunLog>,
    pub journal: &'a Arc<Journal>,
    /// The job as JSON.
    pub job_json: String,
}

impl AttemptRunner {
    /// An error means that the job did not start.
    pub(super) async fn run(&self, job: Job, attempt: Attempt<'_>) -> Result<RunReport, ScriptError> {
        match job {
            Job::Script(request) => self.run_script(request, attempt).await,
            Job::Call { server, tool, arguments } => {
                Box::pin(self.call_tool(server, tool, arguments, attempt)).await
            }
        }
    }

    async fn run_script(
        &self,
        mut request: RunRequest,
        attempt: Attempt<'_>,
    ) -> Result<RunReport, ScriptError> {
        let Attempt { context, caller, log, journal, job_json } = attempt;
        let tools =
            ToolView::new(self.tool_registry.clone(), apply_run_policy(context, request.policy.take())?);
        log.set_output_limit(tools.context().policy().limits().stdout_bytes);
        if tools.context().session().is_app()
            && request.code.as_ref().is_some_and(|code| code.contains("tools."))
        {
            Box::pin(self.executor.tabs().wait_for_page_tools(tools.context())).await;
        }
        let (runtime, is_background) = (request.runtime, request.background);
        let program = tokio::select! {
            biased;
            () = log.wait_until_cancelled() => return Err(ScriptError::new(ErrorName::AbortError, "The run was cancelled.")),
            program = build_program(&self.signer, &tools, request, &caller, log.id(), journal.get_seed()) => program?,
        };
        let manifest = &program.manifest;
        let program_key =
            compute_key([&encode(&(&manifest.program, &manifest.invocation, &manifest.layers))[..]]);
        let replay = journal.start_attempt(job_json, program_key);
        let broker = self.create_broker(tools.clone(), manifest.grants.clone(), caller, log, journal);
        let run = Arc::new(PreparedRun::new(program, tools, broker, log.clone(), is_background));
        let execution = self.executor.execute(&run, runtime, replay).await?;
        run.broker().settle().await;
        if let Ok(Outcome::Threw { message, .. }) = &execution.result {
            journal.record_exception(message);
        }
        let storage_error = self.persist_session(run.session()).await;
        Ok(RunReport::from_execution(&run, execution, storage_error).await)
    }

    async fn call_tool(
        &self,
        server: String,
        tool: String,
        arguments: String,
        attempt: Attempt<'_>,
    ) -> Result<RunReport, ScriptError> {
        let Attempt { context, caller, log, journal, job_json } = attempt;
        journal.start_attempt(job_json, 0);
        let grant = Grant { server: server.clone(), globals: Vec::new(), tools: vec![tool.clone()] };
        let tools = ToolView::new(self.tool_registry.clone(), context);
        let broker = self.create_broker(tools.clone(), vec![grant], caller, log, journal);
        let result = tokio::select! {
            result = broker.call(1, Call::Tool { server, tool, arguments, raw: true }) => result,
            halt = broker.wait_until_stopped() => Err(halt),
        };
        broker.settle().await;
        match result {
            Ok(Ok(Payload::Json(reply))) => {
                let has_failed = journal
                    .with_entries(|entries| entries.iter().any(|entry| entry.state == EntryState::Failed));
                Ok(RunReport::from_tool_reply(log, tools.context().mask_credentials(reply), has_failed))
            }
            Ok(Ok(_)) => unreachable!("a raw reply is JSON"),
            Ok(Err(error)) => Err(error),
            Err(Halt::AwaitingApproval) => Ok(RunReport::from_blocked_call(log, &broker)),
            Err(Halt::Time) => Err(ScriptError::new(
                ErrorName::TimeoutError,
                "The call timed out (policy.limits.timeoutMs).",
            )),
            Err(_) => Err(ScriptError::new(ErrorName::AbortError, "The call was cancelled.")),
        }
    }

    fn create_broker(
        &self,
        tools: Arc<ToolView>,
        grants: Vec<Grant>,
        caller: Caller,
        log: &Arc<RunLog>,
        journal: &Arc<Journal>,
    ) -> Broker {
        Broker::new(self.broker_services.clone(), tools, grants, caller, log.clone(), journal.clone())
    }

    /// Makes the run's file changes durable. Returns the error if that fails.
    async fn persist_session(&self, session: &Session) -> Option<String> {
        if session.is_temporary() && !session.has_record() && session.files().is_empty() {
            return None;
        }
        self.sessions.persist(session).await.err().map(|error| error.to_string())
    }
}

fn apply_run_policy(context: RequestContext, policy: Option<Value>) -> Result<RequestContext, ScriptError> {
    let Some(policy) = policy else { return Ok(context) };
    let rules = onemcp_config::parse_rules(&policy)
        .map_err(|error| policy_error(format!("The `policy` argument is invalid: {error}")))?;
    Ok(context.with_run_rules(rules))
}
