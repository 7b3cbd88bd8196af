//! Invariant: a token's holder sees and calls only its tools, and uses only its own sessions.

use std::time::Duration;

use onemcp_catalog::globals_among;
use onemcp_config::Config;
use onemcp_protocol::policy::{Origin, Policy, Rules, policy_error};
use onemcp_protocol::step::ScriptError;
use wildmatch::WildMatch;

use super::store::{Token, TokenStore};

/// How often a run or an event stream checks that its token is still valid.
const REVOCATION_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The valid token of one request.
pub struct TokenAccess {
    token: Token,
    id: String,
    store: TokenStore,
}

impl TokenAccess {
    pub fn new(token: Token, store: TokenStore) -> Self {
        Self { id: token.format_id(), token, store }
    }

    pub fn name(&self) -> &str {
        &self.token.name
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Limits `policy` to the token's tools, with none of the operator's directories and routines.
    pub(crate) fn narrow_policy(&self, policy: Policy, config: &Config) -> Policy {
        let names: Vec<_> = config.servers.iter().map(|server| server.name.as_str()).collect();
        let server_globs =
            self.token.allow.iter().flat_map(|glob| glob.match_indices('.').map(|(end, _)| &glob[..end]));
        let server_globs: Vec<_> = server_globs.map(WildMatch::new).collect();
        let is_allowed = |name: &&&str| {
            let mut spellings = globals_among(name, &names).into_iter().chain([(**name).to_owned()]);
            spellings.any(|spelling| server_globs.iter().any(|glob| glob.matches(&spelling)))
        };
        let mut rules = Rules::default();
        rules.servers.allow = Some(names.iter().filter(is_allowed).map(|&name| name.into()).collect());
        rules.tools.allow = Some(self.token.allow.clone());
        rules.filesystem.mounts = Some(Vec::new());
        policy.with_host_directories(Vec::new()).with_shared_routines(false).narrowed(Origin::Token, rules)
    }

    /// Fails if the token has been revoked or has expired, or if that cannot be found out.
    pub(crate) async fn verify(&self) -> Result<(), ScriptError> {
        match self.store.is_valid(&self.token).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(policy_error("This client's token has been revoked or has expired.")),
            Err(_) => Err(policy_error("This client's token cannot be checked now. Try again shortly.")),
        }
    }

    pub async fn wait_until_revoked(&self) {
        loop {
            tokio::time::sleep(REVOCATION_POLL_INTERVAL).await;
            if matches!(self.store.is_valid(&self.token).await, Ok(false)) {
                return;
            }
        }
    }
}
