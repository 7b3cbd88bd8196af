//! Invariant: only an [`AuthorizedCall`] is sent to a tool, and only [`Authorizer::authorize`] creates one.

use std::sync::Arc;

use onemcp_catalog::{Tool, json_depth_exceeds};

use onemcp_protocol::policy::{ApprovalRequirement, Limits, policy_error};
use onemcp_protocol::step::ScriptError;

use super::approver::Approver;
use super::run_grants::RunGrants;
use crate::context::RequestContext;
use crate::run_log::{AuditDecision, RunLog};

/// Checks the tool calls of one run.
pub(super) struct Authorizer {
    context: Arc<RequestContext>,
    grants: RunGrants,
    approver: Approver,
    log: Arc<RunLog>,
}

/// A call that the policy and the grants allow, with valid arguments and any required approval.
pub(super) struct AuthorizedCall<'a> {
    tool: &'a Arc<Tool>,
    arguments: String,
    was_approved: bool,
}

impl<'a> AuthorizedCall<'a> {
    pub fn tool(&self) -> &'a Arc<Tool> {
        self.tool
    }

    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    /// Returns true if the call required the user's approval.
    pub fn was_approved(&self) -> bool {
        self.was_approved
    }

    pub fn into_arguments(self) -> String {
        self.arguments
    }
}

impl Authorizer {
    pub fn new(
        context: Arc<RequestContext>,
        grants: RunGrants,
        approver: Approver,
        log: Arc<RunLog>,
    ) -> Self {
        Self { context, grants, approver, log }
    }

    /// The arguments of a `raw` call are not checked against the tool's schema.
    pub async fn authorize<'a>(
        &self,
        tool: &'a Arc<Tool>,
        arguments: String,
        raw: bool,
        limits: &Limits,
    ) -> Result<AuthorizedCall<'a>, ScriptError> {
        let requirement = self
            .check_permission(tool)
            .inspect_err(|_| self.log.audit(tool.qualified_name(), AuditDecision::Denied))?;
        check_json_depth(tool, "arguments", &arguments, limits)?;
        self.context.check_unmasked(&arguments)?;
        if !raw {
            tool.check_arguments(&arguments)?;
        }
        if let Some(requirement) = requirement {
            Box::pin(self.approver.require_approval(tool, &arguments, requirement)).await?;
        }
        if let Some(token) = self.context.token() {
            Box::pin(token.verify()).await?;
        }
        Ok(AuthorizedCall { tool, arguments, was_approved: requirement.is_some() })
    }

    pub fn check_permission(&self, tool: &Tool) -> Result<Option<ApprovalRequirement>, ScriptError> {
        let policy = self.context.policy();
        policy.check_server(tool.server())?;
        let requirement = policy.check_tool(&tool.spellings(), tool.is_destructive())?;
        if self.grants.includes(tool) {
            return Ok(requirement);
        }
        Err(policy_error(format!(
            "{} was not granted to this run, because the script's source does not name it. Write the call out: {}(…)",
            tool.qualified_name(),
            tool.call()
        )))
    }
}

/// Rejects `text` if it exceeds `limits.json_depth`. `part` is "arguments" or "result".
pub(super) fn check_json_depth(
    tool: &Tool,
    part: &str,
    text: &str,
    limits: &Limits,
) -> Result<(), ScriptError> {
    let max_depth = limits.json_depth;
    if !json_depth_exceeds(text, max_depth) {
        return Ok(());
    }
    let name = tool.qualified_name();
    Err(policy_error(format!(
        "JSON in the {part} of {name} is nested over {max_depth} deep, the limit (policy.limits.jsonDepth)."
    )))
}
