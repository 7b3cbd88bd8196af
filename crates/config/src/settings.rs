//! The settings of `1mcp.config.json`, other than servers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use onemcp_protocol::policy::{Policy, Rules, TabLimits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Settings by dotted key, such as `policy.limits.memMb`. They are merged and compared in this form.
pub(crate) type FlatSettings = BTreeMap<String, Value>;

pub(crate) const DEPENDENCIES: &str = "npm.dependencies";
pub(crate) const SESSION_TTL_MS: u64 = 300_000;

/// The configuration of 1mcp. Every key is optional, and relative paths start at this file.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "1mcp.config.json")]
pub(crate) struct Settings {
    /// "js", which covers TypeScript too.
    pub language: Option<String>,
    pub npm: Npm,
    pub policy: Rules,
    pub browser: Browser,
    /// How long an unnamed session lasts when idle. Default: 300,000.
    pub session_ttl_ms: Option<u64>,
    /// The IANA time zone of scripts. Default: the host's, or in an app session its tab's.
    pub time_zone: Option<String>,
    /// The directory of signing.key and signing.pub. Default: under ONEMCP_HOME.
    pub signing_key_path: Option<PathBuf>,
    /// Where capsules are cached. Default: under ONEMCP_HOME.
    pub cache_dir: Option<PathBuf>,
    /// Where `fs.export` creates files. Default: under ONEMCP_HOME.
    pub export_dir: Option<PathBuf>,
    pub search: SearchSettings,
    pub relay: RelaySettings,
}

/// How tools are searched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    /// The sentence-embedding model: a Hugging Face model ID or a directory. "none" means lexical search alone.
    pub model: Option<String>,
}

impl Settings {
    pub fn keys(&self) -> FlatSettings {
        let mut keys = FlatSettings::new();
        flatten(String::new(), json!(self), &mut keys);
        keys
    }

    pub fn from_keys(keys: &FlatSettings) -> serde_json::Result<Self> {
        let mut root = json!({});
        for (path, value) in keys {
            let slot = path.split('.').try_fold(&mut root, |parent, key| {
                Some(parent.as_object_mut()?.entry(key).or_insert_with(|| json!({})))
            });
            slot.into_iter().for_each(|slot| slot.clone_from(value));
        }
        serde_json::from_value(root)
    }

    /// Returns the non-empty default values.
    pub fn defaults() -> FlatSettings {
        let policy = Policy::default();
        let (limits, network) = (policy.limits(), policy.network_limits());
        let mut keys = Self { session_ttl_ms: Some(SESSION_TTL_MS), ..Self::default() }.keys();
        let policy = json!({
            "network": {
                "denyIpLiterals": network.deny_ip_literals, "blockPrivateRanges": network.block_private_ranges,
                "maxBodyBytes": network.max_body_bytes, "maxRedirects": network.max_redirects,
            },
            "limits": {
                "timeoutMs": limits.timeout_ms, "memMb": limits.mem_mb, "stdoutBytes": limits.stdout_bytes,
                "codeBytes": limits.code_bytes, "resultBytes": limits.result_bytes, "calls": limits.calls,
                "concurrentCalls": limits.concurrent_calls, "sessionBytes": limits.session_bytes,
                "sessionFiles": limits.session_files, "jsonDepth": limits.json_depth,
                "backgroundTimeoutMs": limits.background_timeout_ms,
            },
            "tools": { "allow": ["*"] },
            "servers": { "allow": ["*"] },
        });
        flatten("policy".into(), policy, &mut keys);
        keys
    }
}

fn flatten(path: String, value: Value, keys: &mut FlatSettings) {
    match value {
        Value::Null => {}
        Value::Object(children) if path != DEPENDENCIES => {
            for (key, child) in children {
                flatten(if path.is_empty() { key } else { format!("{path}.{key}") }, child, keys);
            }
        }
        leaf => drop(keys.insert(path, leaf)),
    }
}

/// Packages that every script may import.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Npm {
    /// Names and version ranges, as in `package.json`.
    pub dependencies: BTreeMap<String, String>,
    /// A lock file that pins them. Absolute once loaded.
    pub lockfile: Option<PathBuf>,
}

/// What runs in a visitor's tab may access. The visitor sees all of a run's data, so the default is nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Browser {
    /// Origins besides loopback whose pages may make sessions, such as `https://app.example.com`.
    pub allowed_origins: Vec<String>,
    /// Names of servers.
    pub servers: Vec<String>,
    /// Targets of mounts.
    pub mounts: Vec<String>,
    /// Whether `fetch` works, under the network policy.
    pub network: bool,
    /// Whether a page may start runs of its own, with `browser.run`.
    pub allow_page_runs: bool,
    /// The memory and time limits of runs in a tab. Default: those in `policy.limits`.
    pub limits: TabLimits,
}

/// Limits on the relay as a whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RelaySettings {
    /// Concurrent runs.
    pub max_runs: usize,
    /// Concurrent runs of one session.
    pub max_runs_per_session: usize,
    /// The memory of all runs, results and requests together.
    pub max_memory_mb: u64,
    pub max_sessions: usize,
    /// Server processes and connections dedicated to app sessions.
    pub max_app_servers: usize,
    /// How long a script or a search waits for a server that is starting.
    pub server_start_ms: u64,
    /// The size of `cacheDir`.
    pub cache_bytes: u64,
    /// Finished runs that the console remembers.
    pub history_runs: usize,
    /// How long a call waits for user approval.
    pub approval_timeout_ms: u64,
    /// Sessions that one IP address may create per minute without the API token.
    pub sessions_per_minute: u32,
    /// Names besides loopback that a request's Host header may carry.
    pub allowed_hosts: Vec<String>,
    /// The URL at which users reach the relay, for download links. Default: the address that it listens on.
    pub public_url: Option<String>,
    /// Whether a request's address is the last one in its X-Forwarded-For header.
    pub behind_proxy: bool,
    /// Other public keys whose capsules are accepted, while keys are rotated.
    pub trusted_keys: Vec<String>,
}

impl Default for RelaySettings {
    fn default() -> Self {
        Self {
            max_runs: 2048,
            max_runs_per_session: 1024,
            max_memory_mb: 4096,
            max_sessions: 100_000,
            max_app_servers: 64,
            server_start_ms: 30_000,
            cache_bytes: 1 << 30,
            history_runs: 1000,
            approval_timeout_ms: 300_000,
            sessions_per_minute: 60,
            allowed_hosts: Vec::new(),
            public_url: None,
            behind_proxy: false,
            trusted_keys: Vec::new(),
        }
    }
}
