//! Invariant: a call that requires approval gets it from the user, through a channel that neither the model nor
//! the script can write to. If nobody can be asked, the run stops until the user has decided.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, select_ok};
use onemcp_catalog::Tool;
use onemcp_protocol::Digest;
use onemcp_protocol::console::{ApprovalRequest, Decision};
use onemcp_protocol::policy::{ApprovalRequirement, Origin, policy_error};
use onemcp_protocol::step::ScriptError;

use super::approval_store::ApprovalStore;
use super::client_channel::{BlockingApproval, ClientChannel};
use super::console_approvals::ConsoleApprovals;
use crate::context::RequestContext;
use crate::journal::{Durability, Journal};
use crate::record::{ApprovalDetails, SavedApproval};
use crate::run_log::{AuditDecision, RunLog};

/// Obtains the approvals of one run.
pub(super) struct Approver {
    store: Arc<ApprovalStore>,
    console: Arc<ConsoleApprovals>,
    context: Arc<RequestContext>,
    client: Arc<ClientChannel>,
    log: Arc<RunLog>,
    journal: Arc<Journal>,
    /// Serializes prompts, because a saved decision can make the next prompt unnecessary.
    prompt_lock: tokio::sync::Mutex<()>,
}

impl Approver {
    pub fn new(
        store: Arc<ApprovalStore>,
        console: Arc<ConsoleApprovals>,
        context: Arc<RequestContext>,
        client: Arc<ClientChannel>,
        log: Arc<RunLog>,
        journal: Arc<Journal>,
    ) -> Self {
        Self { store, console, context, client, log, journal, prompt_lock: tokio::sync::Mutex::default() }
    }

    pub async fn require_approval(
        &self,
        tool: &Tool,
        arguments: &str,
        requirement: ApprovalRequirement,
    ) -> Result<(), ScriptError> {
        let name = tool.qualified_name();
        let can_save = requirement.origin == Origin::Config;
        let guard = self.prompt_lock.lock().await;
        let fingerprint = self.context.config().find_server(tool.server()).map(|entry| entry.fingerprint());
        let call_digest = Digest::of(serde_json::json!([fingerprint, name, arguments]).to_string());
        if let Some(decision) = self.journal.take_decision(call_digest) {
            return self.apply_decision(name, decision);
        }
        if can_save && self.has_saved_approval(tool).await {
            self.log.audit(name, AuditDecision::ApprovedEarlier);
            return Ok(());
        }
        let request = ApprovalRequest {
            run: self.log.id().into(),
            session: self.log.session_id().into(),
            token: self.context.token().map(|token| token.name().into()),
            server: tool.server().into(),
            tool: tool.name().into(),
            arguments: self.context.mask_credentials(arguments.into()),
            can_save,
            requested_at: onemcp_system::time::now_ms(),
        };
        let approval_id = self.record_request(call_digest, &request).await;
        let reply = self.client.wait_for_user(self.prompt_user(request)).await;
        if let Some(Some(decision)) = reply {
            self.journal.update_header(|header| {
                header.approvals.retain(|slot| Some(&slot.id) != approval_id.as_ref())
            });
            if can_save && matches!(decision, Decision::Tool | Decision::Server) {
                self.save_approval(tool.server(), (decision == Decision::Tool).then(|| tool.name())).await;
            }
            return self.apply_decision(name, decision);
        }
        self.log
            .audit(name, if reply.is_none() { AuditDecision::TimedOut } else { AuditDecision::NoApprover });
        match (approval_id, reply) {
            (Some(id), _) => self.client.block_on_approval(BlockingApproval { id, tool_name: name.into() }),
            (None, Some(_)) => return Err(requirement.into_error(name)),
            (None, None) => {
                return Err(policy_error(format!(
                    "Nobody approved {name} in time (relay.approvalTimeoutMs). Ask the user."
                )));
            }
        }
        drop(guard);
        std::future::pending().await
    }

    fn apply_decision(&self, name: &str, decision: Decision) -> Result<(), ScriptError> {
        if decision == Decision::Decline {
            self.log.audit(name, AuditDecision::Declined);
            return Err(policy_error(format!("The user declined {name}. Do not retry it unless they ask.")));
        }
        self.log.audit(name, AuditDecision::Approved);
        Ok(())
    }

    /// Stores `request`, so that it outlasts the relay, and returns its ID. An app's user decides through the app
    /// alone, so an app session's request is not stored.
    async fn record_request(&self, call_digest: Digest, request: &ApprovalRequest) -> Option<String> {
        if self.context.session().is_app() {
            return None;
        }
        let ask_globs = self.context.config().policy.list_ask_globs();
        let saved_approval = self
            .to_saved_approval(&request.server, Some(&request.tool), ask_globs)
            .filter(|_| request.can_save);
        let details = ApprovalDetails { request: request.clone(), saved_approval };
        let id = self.journal.request_approval(call_digest, &details, |id| self.client.is_blocked_on(id));
        // If this fails, the user can still be asked now.
        let _ = self.journal.flush(Durability::Process).await;
        Some(id)
    }

    /// Prompts the console and either the session's app or the client. Returns the first decision, or `None` if
    /// none of them can be prompted.
    async fn prompt_user(&self, request: ApprovalRequest) -> Option<Decision> {
        let app = self.context.session().apps().find_approver(self.context.binding());
        let client_prompt: BoxFuture<'_, _> = match &app {
            Some(app) => app.request_approval(self.context.binding(), request.clone()).boxed(),
            // Only the operator approves the calls of a token's holder.
            None if self.context.token().is_some() => std::future::ready(None).boxed(),
            None => self.client.caller().request_approval(request.clone()).boxed(),
        };
        // A run in the background stops instead, so that its client learns of the wait. The console then shows it too.
        let is_console_asked = !self.client.caller().is_detached() || self.context.session().is_app();
        let console_prompt =
            async { if is_console_asked { self.console.request_approval(request).await } else { None } };
        let prompts = [client_prompt, console_prompt.boxed()];
        select_ok(prompts.map(|prompt| prompt.map(|decision| decision.ok_or(()))))
            .await
            .ok()
            .map(|(decision, _)| decision)
    }

    /// Returns the entry for `approvals.json`, or `None` if the approval belongs to the session only: one user of
    /// an app must not approve calls for another.
    fn to_saved_approval<'a>(
        &self,
        server: &str,
        tool: Option<&str>,
        ask_globs: impl Iterator<Item = &'a String>,
    ) -> Option<SavedApproval> {
        let entry = self.context.config().find_server(server);
        let fingerprint = entry.filter(|_| !self.context.session().is_app())?.fingerprint();
        Some(SavedApproval {
            server: server.into(),
            tool: tool.map(Into::into),
            fingerprint,
            ask: Some(ask_globs.cloned().collect()),
        })
    }

    /// Returns the key of a session's own approval. It changes with the server's entry and with the `ask` rules.
    fn hash_session_approval(&self, server: &str, tool: Option<&str>) -> Digest {
        let config = self.context.config();
        let fingerprint = config.find_server(server).map(|entry| entry.fingerprint());
        let ask_globs: Vec<_> = config.policy.list_ask_globs().collect();
        Digest::of(serde_json::json!([server, tool, fingerprint, ask_globs]).to_string())
    }

    async fn has_saved_approval(&self, tool: &Tool) -> bool {
        let (server, spellings) = (tool.server(), tool.spellings());
        let ask_globs = self.context.config().policy.list_matching_ask_globs(&spellings);
        match self.to_saved_approval(server, Some(tool.name()), ask_globs) {
            Some(approval) => self.store.covers(approval).await,
            None => [Some(tool.name()), None]
                .into_iter()
                .any(|tool| self.context.session().has_approval(self.hash_session_approval(server, tool))),
        }
    }

    /// Saves an approval of `tool`, or of all tools of `server` if it is `None`.
    async fn save_approval(&self, server: &str, tool: Option<&str>) {
        match self.to_saved_approval(server, tool, self.context.config().policy.list_ask_globs()) {
            // The current call is approved either way.
            Some(approval) => self.store.save(approval).await.unwrap_or_else(|error| {
                tracing::error!(target: "onemcp::broker::approval", "cannot save the approval: {error:#}");
            }),
            None => self.context.session().save_approval(self.hash_session_approval(server, tool)),
        }
    }
}

#[cfg(test)]
mod tests {
    use onemcp_catalog::Server;
    use serde_json::json;

    use super::*;
    use crate::caller::{Caller, CallerCapabilities, CallerMessage};
    use crate::testing::TestEnvironment;

    fn create_environment(approval_timeout_ms: u64) -> TestEnvironment {
        TestEnvironment::new(&json!({
            "mcps": [{"name": "db", "command": "never-started"}],
            "policy": {"tools": {"ask": ["db.*"]}},
            "relay": {"approvalTimeoutMs": approval_timeout_ms},
        }))
    }

    fn create_approver(environment: &TestEnvironment, context: RequestContext, caller: Caller) -> Approver {
        let client = Arc::new(ClientChannel::new(caller, &context));
        let log = RunLog::start(context.session().id());
        Approver::new(
            Arc::new(ApprovalStore::new(environment.home.path(), None)),
            Arc::default(),
            Arc::new(context),
            client,
            log,
            environment.create_journal(),
        )
    }

    /// Returns a client that replies to every prompt with `decision`.
    fn create_caller(decision: Decision) -> Caller {
        let (caller, mut messages) = Caller::new(CallerCapabilities { approval: true, ..Default::default() });
        tokio::spawn(async move {
            while let Some(CallerMessage::Approve { reply, .. }) = messages.recv().await {
                reply.send(decision).unwrap();
            }
        });
        caller
    }

    async fn approve_call(approver: &Approver, tool_name: &str) -> Result<(), String> {
        let server = Server::new("db", "", &[json!({"name": tool_name})]);
        let tool = &server.tools()[0];
        let requirement = approver.context.policy().check_tool(&tool.spellings(), false).unwrap().unwrap();
        tokio::select! {
        result = approver.require_approval(tool, "{}", requirement) => result.map_err(|error| error.message),
        () = approver.client.wait_until_blocked() => Err("the run awaits approval".into()),
        }
    }

    #[tokio::test]
    async fn a_decision_covers_one_call_one_tool_or_one_server() {
        for (decision, expected) in [
            (Decision::Once, [false, false]),
            (Decision::Tool, [true, false]),
            (Decision::Server, [true, true]),
        ] {
            let environment = create_environment(60_000);
            let (first, second) =
                (environment.create_session(false).await, environment.create_session(false).await);
            let approver =
                create_approver(&environment, environment.create_context(&first), create_caller(decision));
            approve_call(&approver, "drop").await.unwrap();
            let later = create_approver(&environment, environment.create_context(&second), Caller::default());
            let actual =
                [approve_call(&later, "drop").await.is_ok(), approve_call(&later, "truncate").await.is_ok()];
            assert_eq!(actual, expected, "{decision:?}");
        }
    }

    #[tokio::test]
    async fn an_app_users_approval_stays_in_that_session() {
        let environment = create_environment(60_000);
        let (first, second) =
            (environment.create_session(true).await, environment.create_session(true).await);
        let create =
            |session, caller| create_approver(&environment, environment.create_context(session), caller);
        approve_call(&create(&first, create_caller(Decision::Server)), "drop").await.unwrap();
        approve_call(&create(&first, Caller::default()), "drop").await.unwrap();
        assert!(
            approve_call(&create(&second, Caller::default()), "drop")
                .await
                .unwrap_err()
                .contains("requires user approval")
        );
        assert!(!environment.home.path().join("approvals.json").exists());
    }

    #[tokio::test]
    async fn a_saved_approval_does_not_satisfy_a_runs_own_rule() {
        let environment = create_environment(60_000);
        let session = environment.create_session(false).await;
        let approver = create_approver(
            &environment,
            environment.create_context(&session),
            create_caller(Decision::Server),
        );
        approve_call(&approver, "drop").await.unwrap();
        let rules = serde_json::from_value(json!({"tools": {"ask": ["db.drop"]}})).unwrap();
        let context = environment.create_context(&session).with_run_rules(rules);
        let approver = create_approver(&environment, context, create_caller(Decision::Decline));
        assert!(approve_call(&approver, "drop").await.unwrap_err().contains("declined"));
    }

    #[tokio::test]
    async fn after_a_timeout_the_user_is_not_prompted_again() {
        let environment = create_environment(1);
        let session = environment.create_session(true).await;
        let (caller, messages) = Caller::new(CallerCapabilities { approval: true, ..Default::default() });
        let approver = create_approver(&environment, environment.create_context(&session), caller);
        for _ in 0..2 {
            assert!(approve_call(&approver, "drop").await.unwrap_err().contains("relay.approvalTimeoutMs"));
        }
        assert_eq!(messages.len(), 1);
    }

    #[tokio::test]
    async fn an_open_console_can_decide_once() {
        let environment = create_environment(60_000);
        let session = environment.create_session(false).await;
        let approver = create_approver(&environment, environment.create_context(&session), Caller::default());
        let subscription = approver.console.subscribe();
        let decide = async {
            loop {
                match subscription.list_pending().pop_first() {
                    Some((id, _)) => break (approver.console.submit_decision(&id, Decision::Once), id),
                    None => tokio::task::yield_now().await,
                }
            }
        };
        let (result, (was_pending, id)) = tokio::join!(approve_call(&approver, "drop"), decide);
        assert_eq!((result, was_pending), (Ok(()), true));
        assert!(!approver.console.submit_decision(&id, Decision::Once));
    }
}
