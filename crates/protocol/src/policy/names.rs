//! Checks tool, server and package names against the policy.

use wildmatch::WildMatch;

use super::{ListSelector, Origin, Policy, policy_error};
use crate::step::ScriptError;

/// The reason that a permitted tool call requires user approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ApprovalRequirement {
    /// The layer that requires it.
    pub origin: Origin,
    /// True if that layer's `ask` lists the tool. Otherwise the tool is destructive and not in `autoApprove`.
    listed: bool,
}

impl Policy {
    /// Checks one tool. `names` holds its spellings, the listed name first; a rule may use any of them.
    pub fn check_tool(
        &self,
        names: &[&str],
        destructive: bool,
    ) -> Result<Option<ApprovalRequirement>, ScriptError> {
        self.check_name("tools", names, true, |rules| &rules.tools.allow, |rules| &rules.tools.deny)?;
        let listed = self.find_layer_listing(|rules| &rules.tools.ask, match_any_name(names));
        let unapproved = destructive.then(|| {
            self.find_layer_omitting(|rules| &rules.tools.auto_approve, false, match_any_name(names))
        });
        let reasons = [(listed, true), (unapproved.flatten(), false)];
        let requirements = reasons
            .into_iter()
            .filter_map(|(origin, listed)| Some(ApprovalRequirement { origin: origin?, listed }));
        Ok(requirements.min_by_key(|requirement| requirement.origin == Origin::Config))
    }

    /// Iterates over the `ask` globs of every layer.
    pub fn list_ask_globs(&self) -> impl Iterator<Item = &String> {
        self.layers().flat_map(|(_, rules)| rules.tools.ask.iter().flatten())
    }

    /// Iterates over the `ask` globs that match one of a tool's `names`.
    pub fn list_matching_ask_globs(&self, names: &[&str]) -> impl Iterator<Item = &String> {
        self.list_ask_globs().filter(move |glob| match_any_name(names)(glob))
    }

    pub fn check_server(&self, name: &str) -> Result<(), ScriptError> {
        self.check_name("servers", &[name], true, |rules| &rules.servers.allow, |rules| &rules.servers.deny)
    }

    /// Checks a package that a script imports and that `npm.dependencies` does not list.
    pub fn check_package(&self, name: &str) -> Result<(), ScriptError> {
        let (allow, deny): (ListSelector, ListSelector) =
            (|rules| &rules.packages.allow, |rules| &rules.packages.deny);
        self.check_name("packages", &[name], false, allow, deny)
    }

    /// Checks one of the standard packages, which the config need not allow. A narrowing's `allow` applies.
    pub fn check_standard_package(&self, name: &str) -> Result<(), ScriptError> {
        let mut policy = self.clone();
        policy.base.packages.allow = Some(vec![name.into()]);
        policy.check_package(name)
    }

    fn check_name(
        &self,
        key: &str,
        names: &[&str],
        allowed_by_default: bool,
        allow: ListSelector,
        deny: ListSelector,
    ) -> Result<(), ScriptError> {
        let name = names[0];
        if let Some(origin) = self.find_layer_listing(deny, match_any_name(names)) {
            if origin == Origin::OperatorOnly {
                return Err(policy_error(format!(
                    "{name} is in the operator's user scope. App sessions may use it only if its entry has \"apps\": true."
                )));
            }
            return Err(policy_error(format!(
                "{name} is denied by policy.{key}.deny in {}.",
                origin.describe()
            )));
        }
        match self.find_layer_omitting(allow, allowed_by_default, match_any_name(names)) {
            None => Ok(()),
            Some(Origin::Token) => Err(policy_error(format!("This client's token does not allow {name}."))),
            Some(origin) => Err(policy_error(format!(
                "{name} is not in policy.{key}.allow. To allow it, the user adds to {}: \
                 \"policy\": {{\"{key}\": {{\"allow\": [{name:?}]}}}}",
                origin.describe()
            ))),
        }
    }
}

impl ApprovalRequirement {
    /// Returns the error for a call that requires approval when no approver is available.
    pub fn into_error(self, tool: &str) -> ScriptError {
        let layer = self.origin.describe();
        let remedy = if self.listed {
            format!(
                "removes it from policy.tools.ask in {layer}, or from the `askTools` of its server's entry"
            )
        } else {
            format!(
                "adds to {layer}: \"policy\": {{\"tools\": {{\"autoApprove\": [{tool:?}]}}}}, and for a project's file runs `1mcp trust`"
            )
        };
        policy_error(format!(
            "{tool} requires user approval, and no approver is available. To allow it, the user {remedy}"
        ))
    }
}

fn match_any_name(names: &[&str]) -> impl Fn(&str) -> bool {
    move |glob| {
        let glob = WildMatch::new(glob);
        names.iter().any(|name| glob.matches(name))
    }
}
