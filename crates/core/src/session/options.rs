//! The settings of an app session, and the rules that limit its page to what its tab may reach.

use std::collections::BTreeMap;

use onemcp_config::{Config, TransportConfig};
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::path::normalize_path;
use onemcp_protocol::policy::{Rules, TabLimits};
use serde::{Deserialize, Serialize};

/// The body of `POST /session`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SessionOptions {
    /// Narrows the config's policy.
    pub policy: Rules,
    /// Extends what the config's `browser` section allows.
    pub browser: BrowserAccess,
    /// Replaces `sessionTtlMs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, ServerOptions>,
}

/// How one session connects to a configured server.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptions {
    /// They are added to the entry's own, and replace its OAuth login.
    pub headers: BTreeMap<String, String>,
}

/// What runs in a visitor's tab may access.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BrowserAccess {
    /// Server names, or `*`.
    pub servers: Vec<String>,
    /// Mount targets, or `*`.
    pub mounts: Vec<String>,
    pub network: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_page_runs: bool,
    #[serde(skip_serializing_if = "TabLimits::is_unset")]
    pub limits: TabLimits,
}

impl SessionOptions {
    /// Returns true if only the operator may create a session with these options.
    pub fn needs_operator(&self) -> bool {
        self.browser != BrowserAccess::default() || self.ttl_ms.is_some() || !self.servers.is_empty()
    }

    /// Returns a message about the first invalid option. It never quotes a header's value.
    pub fn validate(&self, config: &Config) -> Result<(), String> {
        let TabLimits { mem_mb, timeout_ms } = self.browser.limits;
        if [self.ttl_ms, mem_mb, timeout_ms].contains(&Some(0)) {
            return Err("ttlMs and browser.limits must be positive".into());
        }
        for (name, ServerOptions { headers }) in &self.servers {
            let entry = config.servers.iter().find(|server| server.name == *name);
            if !entry.is_some_and(|entry| {
                matches!(entry.transport, TransportConfig::Http(_) | TransportConfig::OpenApi(_))
            }) {
                return Err(format!("servers.{name}: the config has no server of that name with only a URL"));
            }
            let is_invalid = |(name, value): &(&String, &String)| {
                http::HeaderName::try_from(*name).is_err() || http::HeaderValue::try_from(*value).is_err()
            };
            if let Some((header, _)) = headers.iter().find(is_invalid) {
                return Err(format!(
                    "servers.{name}.headers: {header:?} or its value has an invalid character"
                ));
            }
        }
        Ok(())
    }
}

impl BrowserAccess {
    /// Returns what the config's `browser` section and these options allow together.
    pub fn merge_with(&self, config: &Config) -> Self {
        let configured = &config.browser;
        Self {
            servers: [&configured.servers[..], &self.servers].concat(),
            mounts: [&configured.mounts[..], &self.mounts].concat(),
            network: configured.network || self.network,
            allow_page_runs: configured.allow_page_runs || self.allow_page_runs,
            limits: self.limits.or(configured.limits),
        }
    }

    pub fn includes_server(&self, name: &str) -> bool {
        self.servers.iter().any(|entry| entry == "*" || entry == name)
    }

    pub fn includes_mount(&self, target: &str) -> bool {
        self.mounts
            .iter()
            .any(|entry| entry == "*" || normalize_path("/", entry) == normalize_path("/", target))
    }

    /// Returns the rules that narrow the policy of `config` to this access.
    pub(crate) fn to_rules(&self, config: &Config) -> Rules {
        let mut rules = Rules::default();
        let names = config.servers.iter().map(|server| server.name.as_str());
        let servers = names.filter(|name| self.includes_server(name)).chain([APP_SERVER]);
        rules.servers.allow = Some(servers.map(String::from).collect());
        let mounts = config.policy.mounts().into_iter();
        rules.filesystem.mounts = Some(mounts.filter(|mount| self.includes_mount(&mount.target)).collect());
        if !self.network {
            (rules.network.allowed_domains, rules.network.allowed_origins) =
                (Some(Vec::new()), Some(Vec::new()));
        }
        rules
    }
}
