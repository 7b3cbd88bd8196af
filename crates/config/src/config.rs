//! The configuration that results from all files, flags and environment variables.

use std::path::{Path, PathBuf};

use onemcp_protocol::policy::{NameRules, Origin, Policy, Rules};
use serde::Serialize;

use crate::consent::ConsentRecords;
use crate::settings::SESSION_TTL_MS;
use crate::settings::SearchSettings;
use crate::{Browser, Npm, RelaySettings, Scope, Secrets, Server};

/// The effective configuration. Every path in it is absolute.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// `ONEMCP_HOME`.
    pub home: PathBuf,
    /// The directory of the `-c` file, or the working directory.
    pub project_dir: PathBuf,
    pub policy: Policy,
    /// The rules as written, for display and linting. Only `policy` is enforced.
    pub rules: Rules,
    pub npm: Npm,
    /// The project directory, if it has an `.npmrc` that may be read.
    pub npmrc_dir: Option<PathBuf>,
    pub browser: Browser,
    pub session_ttl_ms: u64,
    pub time_zone: Option<String>,
    /// The directory of `signing.key` and `signing.pub`.
    pub signing_key_path: PathBuf,
    pub cache_dir: PathBuf,
    pub export_dir: PathBuf,
    pub search: SearchSettings,
    pub relay: RelaySettings,
    /// The servers that are valid, have consent, and are permitted by `policy.servers`.
    pub servers: Vec<Server>,
    /// A name can also be in `servers`: the user's entry stays active while a project's entry awaits consent.
    pub skipped_servers: Vec<SkippedServer>,
    pub shadowed: Vec<ShadowedServer>,
    /// Entries and settings in project files that await the user's consent.
    pub pending: Vec<PendingConsent>,
    /// The files that were read, in the order that they apply.
    pub files: Vec<PathBuf>,
    /// Non-fatal diagnostics, each with its file and line.
    pub warnings: Vec<String>,
    pub(crate) secrets: Secrets,
    /// The project files as they were loaded, so that consent covers exactly what was displayed.
    pub(crate) shown: ConsentRecords,
    /// The command that grants consent.
    pub(crate) trust_command: String,
}

/// A server entry that was skipped.
#[derive(Debug, Clone, PartialEq)]
pub struct SkippedServer {
    pub name: String,
    pub scope: Scope,
    pub source: PathBuf,
    /// A sentence that names the server and the remedy, for the log and the agent.
    pub reason: String,
    pub kind: SkipReason,
}

/// Why a server entry was skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    NeedsConsent,
    UnsetVariable,
    /// Its transport is unsupported, its name is reserved, or a value is invalid after expansion.
    Invalid,
    Disabled,
    /// Denied by `policy.servers`.
    Denied,
    /// It would start 1mcp recursively on the same config.
    #[serde(rename = "itself")]
    SelfReference,
}

/// An entry that a later file replaces.
#[derive(Debug, Clone, PartialEq)]
pub struct ShadowedServer {
    pub name: String,
    pub scope: Scope,
    pub source: PathBuf,
    /// The file whose entry takes precedence.
    pub shadowed_by: PathBuf,
}

/// A server entry or setting that awaits consent.
#[derive(Debug, Clone, PartialEq)]
pub struct PendingConsent {
    pub source: PathBuf,
    /// Such as `server github` or `policy.network.allowedDomains`.
    pub subject: String,
    /// What it would allow, on one terminal-safe line. It may contain a literal secret from the file, so it
    /// must not be logged.
    pub detail: String,
}

impl Config {
    /// Returns the configuration that applies when there are no config files.
    pub fn defaults(home: &Path, project_dir: &Path) -> Self {
        Self {
            home: home.to_owned(),
            project_dir: project_dir.to_owned(),
            policy: Policy::default(),
            rules: Rules::default(),
            npm: Npm::default(),
            npmrc_dir: None,
            browser: Browser::default(),
            session_ttl_ms: SESSION_TTL_MS,
            time_zone: None,
            signing_key_path: home.join("keys"),
            cache_dir: home.join("capsules"),
            export_dir: home.join("exports"),
            search: SearchSettings::default(),
            relay: RelaySettings::default(),
            servers: Vec::new(),
            skipped_servers: Vec::new(),
            shadowed: Vec::new(),
            pending: Vec::new(),
            files: Vec::new(),
            warnings: Vec::new(),
            secrets: Secrets::default(),
            shown: ConsentRecords::new(),
            trust_command: String::new(),
        }
    }

    /// Returns the policy of app sessions, which excludes the user-scope servers that lack `apps: true`.
    pub fn build_app_policy(&self) -> Policy {
        let active = self.servers.iter().filter(|server| server.scope == Scope::User && !server.apps);
        let skipped = self.skipped_servers.iter().filter(|server| server.scope == Scope::User);
        let names = active.map(|server| server.name.clone()).chain(skipped.map(|server| server.name.clone()));
        let servers = NameRules { allow: None, deny: Some(names.collect()) };
        self.policy
            .clone()
            .with_host_directories(Vec::new())
            .with_shared_routines(false)
            .narrowed(Origin::OperatorOnly, Rules { servers, ..Rules::default() })
    }

    /// Returns the values to redact from errors and logs. Cloning them is cheap.
    pub fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }

    /// Returns a message for the log and the agent if anything awaits consent.
    pub fn consent_notice(&self) -> Option<String> {
        let mut subjects: Vec<_> = self.pending.iter().map(|pending| pending.subject.as_str()).collect();
        subjects.dedup();
        (!subjects.is_empty()).then(|| {
            format!(
                "Left out until the user consents: {}. Have the user run {}.",
                subjects.join(", "),
                self.trust_command
            )
        })
    }
}
