//! Checks host names for `fetch`. The egress crate checks the addresses that they resolve to.

use super::{NetworkRules, Policy, Rules, policy_error};
use crate::step::ScriptError;

/// The resolved flags and limits of `policy.network`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NetworkLimits {
    pub deny_ip_literals: bool,
    pub block_private_ranges: bool,
    pub max_body_bytes: u64,
    pub max_redirects: u64,
}

impl Policy {
    pub fn network_limits(&self) -> NetworkLimits {
        let is_enabled = |flag: fn(&Rules) -> Option<bool>| {
            flag(&self.base).is_none() || self.layers().any(|(_, rules)| flag(rules) == Some(true))
        };
        NetworkLimits {
            deny_ip_literals: is_enabled(|rules| rules.network.deny_ip_literals),
            block_private_ranges: is_enabled(|rules| rules.network.block_private_ranges),
            max_body_bytes: self.resolve_limit(|rules| rules.network.max_body_bytes, 5 << 20),
            max_redirects: self.resolve_limit(|rules| rules.network.max_redirects, 5),
        }
    }

    /// Returns true if the config lists `origin`, and no narrowing layer excludes it. `host` is the origin's.
    pub fn is_origin_allowed(&self, origin: &str, host: &str) -> bool {
        let is_listed = |origins: &Vec<String>| origins.iter().any(|listed| listed == origin);
        let is_kept = |(_, rules): &(_, Rules)| match &rules.network {
            NetworkRules { allowed_origins: Some(origins), .. } => is_listed(origins),
            NetworkRules { deny_ip_literals: Some(true), .. }
            | NetworkRules { block_private_ranges: Some(true), .. } => false,
            NetworkRules { allowed_domains, .. } => allowed_domains
                .iter()
                .all(|domains| domains.iter().any(|pattern| domain_matches(pattern, host))),
        };
        self.base.network.allowed_origins.as_ref().is_some_and(is_listed)
            && self.narrowings.iter().all(is_kept)
            && self.check_host_not_denied(host).is_ok()
    }

    pub fn check_host_not_denied(&self, host: &str) -> Result<(), ScriptError> {
        match self.find_layer_listing(
            |rules| &rules.network.denied_domains,
            |pattern| domain_matches(pattern, host),
        ) {
            None => Ok(()),
            Some(origin) => Err(policy_error(format!(
                "{host} is denied by policy.network.deniedDomains in {}.",
                origin.describe()
            ))),
        }
    }

    /// `host` must be in the form that a URL parser produces: ASCII, without a port.
    pub fn check_host(&self, host: &str) -> Result<(), ScriptError> {
        self.check_host_not_denied(host)?;
        let matches = |pattern: &str| domain_matches(pattern, host);
        match self.find_layer_omitting(|rules| &rules.network.allowed_domains, false, matches) {
            None => Ok(()),
            Some(origin) => Err(policy_error(format!(
                "{host} is not in policy.network.allowedDomains. To allow it, the user adds to {}: \
                 \"policy\": {{\"network\": {{\"allowedDomains\": [{host:?}]}}}}",
                origin.describe()
            ))),
        }
    }
}

fn domain_matches(pattern: &str, host: &str) -> bool {
    let normalize = |name: &str| name.trim_end_matches('.').trim_matches(['[', ']']).to_ascii_lowercase();
    let (pattern, host) = (normalize(pattern), normalize(host));
    match pattern.strip_prefix('*') {
        Some("") => true,
        Some(suffix) if suffix.starts_with('.') => host.ends_with(suffix),
        _ => host == pattern,
    }
}
