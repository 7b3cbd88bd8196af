//! The config, session and policy under which one request is handled.

use std::sync::Arc;

use onemcp_catalog::Server;
use onemcp_config::{MASK, Secrets};
use onemcp_protocol::policy::{Access, Origin, Policy, Rules, policy_error};
use onemcp_protocol::step::ScriptError;

use crate::config::ConfigSnapshot;
use crate::session::{BrowserAccess, RequestBinding, SessionHandle};
use crate::tokens::TokenAccess;

/// Fixed for the duration of a request. Holding it keeps the session from expiring.
#[derive(Clone)]
pub struct RequestContext {
    config: Arc<ConfigSnapshot>,
    session: SessionHandle,
    policy: Policy,
    binding: RequestBinding,
    /// The config's, and those in the session's own headers.
    secrets: Secrets,
}

impl RequestContext {
    pub fn new(config: Arc<ConfigSnapshot>, session: SessionHandle) -> Self {
        let secrets = config
            .secrets()
            .with_headers(session.options().servers.values().flat_map(|server| &server.headers));
        Self {
            policy: session.narrow_policy(&config),
            config,
            session,
            binding: RequestBinding::default(),
            secrets,
        }
    }

    /// A page's request is also limited to what its tab may reach, and a token's to its tools.
    #[must_use]
    pub fn with_binding(mut self, binding: RequestBinding) -> Self {
        if binding.is_page {
            let rules = self.get_browser_access().to_rules(&self.config);
            self.policy = self.policy.narrowed(Origin::Page, rules);
        }
        Self { policy: binding.narrow_policy(self.policy, &self.config), binding, ..self }
    }

    pub fn token(&self) -> Option<&Arc<TokenAccess>> {
        self.binding.token.as_ref()
    }

    pub fn binding(&self) -> &RequestBinding {
        &self.binding
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn get_browser_access(&self) -> BrowserAccess {
        self.session.options().browser.merge_with(&self.config)
    }

    /// Returns the tools that apps and pages provide to this request.
    pub fn get_app_server(&self) -> Option<Arc<Server>> {
        self.session.apps().get_server(&self.binding)
    }

    /// Narrows the policy by the `policy` argument of a run.
    #[must_use]
    pub fn with_run_rules(self, rules: Rules) -> Self {
        Self { policy: self.policy.narrowed(Origin::Run, rules), ..self }
    }

    pub fn config(&self) -> &Arc<ConfigSnapshot> {
        &self.config
    }

    pub fn session(&self) -> &SessionHandle {
        &self.session
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Replaces the config's secrets in `text` with `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }

    /// Masks the credentials in `text`, which is about to reach a model or a visitor.
    pub fn mask_credentials(&self, mut text: String) -> String {
        self.secrets.mask_credentials(&mut text);
        text
    }

    /// Rejects `text` if it may hold a mask where a credential was, because storing it would destroy that value.
    pub fn check_unmasked(&self, text: &str) -> Result<(), ScriptError> {
        if !self.secrets.may_be_masked(text) {
            return Ok(());
        }
        Err(policy_error(format!(
            "The arguments contain {MASK}, which stands for a credential, so nothing was changed. Edit only the \
             other text, or read, change and write the data within one script."
        )))
    }

    /// Lists the path and size of each session file that the policy allows reading.
    pub async fn list_readable_files(&self) -> Result<Vec<(String, u64)>, ScriptError> {
        let mut files = self.session.files().list().await?;
        files.retain(|(path, _)| self.policy.access(path) >= Access::Read);
        Ok(files)
    }
}
