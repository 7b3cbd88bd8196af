//! Merges the config files in order of precedence, withholding whatever lacks consent.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use onemcp_protocol::policy::{Origin, Policy, Rules, ToolRules};
use onemcp_text::escape_unprintable;

use crate::checks::resolve_path;
use crate::consent::{self, ConsentRecord, ConsentRecords};
use crate::document::Node;
use crate::file::File;
use crate::hidden_paths::hide_host_paths;
use crate::loader::InitialConsent;
use crate::npmrc::Npmrc;
use crate::resolve::{SkipError, resolve};
use crate::settings::{FlatSettings, Settings};
use crate::sources::{CONFIG_FILE, FileRole};
use crate::variables::{Environment, Variables};
use crate::widening::{EffectiveSettings, limit_to_approved, overlay};
use crate::{
    Config, ConfigError, Options, PendingConsent, Scope, Server, ServerEntry, ShadowedServer, SkipReason,
    SkippedServer, self_reference,
};

/// These stay session paths even if the relay is started in one of them.
const USUAL_SESSION_DIRECTORIES: [&str; 3] = ["/", "/tmp", "/out"];

pub(crate) struct Merge<'a> {
    pub options: &'a Options,
    pub environment: &'a Environment,
    pub files: &'a [File],
    pub npmrc: Option<Npmrc>,
    pub consent: Consent<'a>,
}

pub(crate) struct Consent<'a> {
    pub start: &'a InitialConsent,
    pub now: &'a ConsentRecords,
}

impl Consent<'_> {
    fn covers(&self, file: &File, name: &str, entry: &ServerEntry) -> bool {
        let approved = |records: &ConsentRecords| {
            let record = records.get(&consent::record_key(&file.source.path));
            record
                .and_then(|record| record.servers.get(name))
                // Tool filters only restrict, so consent to the entry without them suffices.
                .is_some_and(|approved| {
                    [entry, &entry.without_tool_filters()].map(consent::hash_entry).contains(approved)
                })
        };
        file.source.scope == Scope::User || approved(&self.start.trusted) || approved(self.now)
    }

    /// Returns the approved versions of a file's settings, newest first.
    fn list_approved_settings(&self, file: &Path) -> Vec<FlatSettings> {
        let consented = consent::get_approved_settings(self.now, file);
        let at_start = consent::get_approved_settings(&self.start.trusted, file);
        let mut accepted = [at_start, consented.clone()];
        if consented != consent::get_approved_settings(&self.start.consented, file) {
            accepted.reverse();
        }
        let accepted: Vec<_> = accepted.into_iter().flatten().collect();
        if accepted.is_empty() { vec![FlatSettings::new()] } else { accepted }
    }
}

impl Merge<'_> {
    pub fn build_config(&self) -> Result<Config, ConfigError> {
        let Options { home, cwd, explicit, .. } = self.options;
        let mut config = Config::defaults(home, self.options.project_dir());
        config.trust_command = escape_unprintable(&match explicit {
            Some(file) if *file != cwd.join(CONFIG_FILE) => format!("`1mcp trust -c {}`", file.display()),
            _ => format!("`1mcp trust` in {}", cwd.display()),
        });
        for file in self.files {
            config.files.extend(file.exists.then(|| file.source.path.clone()));
            config.warnings.extend(file.warnings.iter().cloned());
        }
        let withheld = self.merge_settings(&mut config)?;
        self.merge_servers(&mut config);
        self.add_implicit_rules(&mut config);
        config.pending.extend(withheld);
        if let Some(npmrc) = &self.npmrc {
            let (key, record) = ConsentRecord::from_npmrc(npmrc);
            if [&self.consent.start.trusted, self.consent.now]
                .iter()
                .any(|records| records.get(&key) == Some(&record))
            {
                config.npmrc_dir = Some(config.project_dir.clone());
            } else {
                config.pending.push(npmrc.to_pending_consent());
            }
        }
        config.shown = self.build_displayed_records(&config.pending);
        Ok(config)
    }

    /// Narrows the policy by the entries' `askTools`, and hides 1mcp's own files in mounts.
    fn add_implicit_rules(&self, config: &mut Config) {
        let mut policy = std::mem::take(&mut config.policy);
        let qualify = |server: &Server, tool: &String| format!("{}.{tool}", server.name);
        let ask_globs: Vec<_> = config
            .servers
            .iter()
            .flat_map(|server| server.ask_tools.iter().map(move |tool| qualify(server, tool)))
            .collect();
        if !ask_globs.is_empty() {
            let tools = ToolRules { ask: Some(ask_globs), ..ToolRules::default() };
            policy = policy.narrowed(Origin::Config, Rules { tools, ..Rules::default() });
        }
        let env_files = self.files.iter().flat_map(|file| {
            let variables = self.create_variables(file);
            let written = file.entries.iter().filter_map(|(_, entry)| entry.env_file.as_ref());
            written.filter_map(move |path| {
                Some(resolve_path(file.source.directory(), &variables.expand(path).ok()?))
            })
        });
        let directories = [&config.home, &config.signing_key_path, &config.cache_dir].map(PathBuf::clone);
        let host_directories = std::env::home_dir().into_iter().chain([config.project_dir.clone()]);
        let host_directories = host_directories
            .map(|path| path.to_string_lossy().into_owned())
            .filter(|path| !USUAL_SESSION_DIRECTORIES.contains(&path.as_str()));
        config.policy = hide_host_paths(policy, self.options.files().chain(env_files).chain(directories))
            .with_host_directories(host_directories.collect())
            .with_shared_routines(true);
    }

    fn create_variables<'a>(&'a self, file: &'a File) -> Variables<'a> {
        let is_user_file = file.source.scope == Scope::User;
        Variables::new(
            self.environment,
            if is_user_file { &self.options.cwd } else { file.source.directory() },
        )
    }

    /// Returns the records that consent would store. A shadowed or denied entry is not displayed, so it gets
    /// no consent.
    fn build_displayed_records(&self, pending: &[PendingConsent]) -> ConsentRecords {
        let asked: HashSet<_> =
            pending.iter().map(|pending| (&pending.source, pending.subject.clone())).collect();
        let files = self.files.iter().filter(|file| file.source.scope != Scope::User);
        let records = files.map(|file| {
            let (key, mut record) = (consent::record_key(&file.source.path), ConsentRecord::from_file(file));
            let before = self.consent.now.get(&key).map(|record| &record.servers);
            record.servers.retain(|name, digest| {
                asked.contains(&(&file.source.path, format!("server {name}")))
                    || before.is_some_and(|servers| servers.get(name) == Some(digest))
            });
            (key, record)
        });
        let records = records.chain(self.npmrc.as_ref().map(ConsentRecord::from_npmrc));
        records.filter(|(key, _)| !self.consent.start.trusted.contains_key(key)).collect()
    }

    fn merge_settings(&self, config: &mut Config) -> Result<Vec<PendingConsent>, ConfigError> {
        let mut permitted = EffectiveSettings::default();
        let mut pending = Vec::new();
        for file in self.files.iter().filter(|file| file.source.role == FileRole::ServersAndSettings) {
            let base = std::mem::take(&mut permitted.keys);
            let requested = overlay(&base, &file.settings);
            if file.source.scope == Scope::User {
                permitted.keys = requested;
                continue;
            }
            let accepted = self.consent.list_approved_settings(&file.source.path);
            let outcomes = accepted
                .iter()
                .map(|accepted| limit_to_approved(&base, &overlay(&base, accepted), &requested));
            permitted = outcomes.min_by_key(|outcome| !outcome.withheld.is_empty()).unwrap_or_default();
            pending.extend(permitted.withheld.drain(..).map(|(subject, description)| PendingConsent {
                source: file.source.path.clone(),
                subject,
                detail: escape_unprintable(&description),
            }));
        }

        let typed = |keys| Settings::from_keys(keys).map_err(ConfigError::new);
        let mut settings = typed(&permitted.keys)?;
        let (flags, limits) = (self.options.overrides, &mut settings.policy.limits);
        limits.timeout_ms =
            self.read_limit(flags.timeout_ms, "--timeout", "TIMEOUT_MS")?.or(limits.timeout_ms);
        limits.mem_mb = self.read_limit(flags.mem_mb, "--max-memory", "MAX_MEMORY_MB")?.or(limits.mem_mb);
        limits.stdout_bytes =
            self.read_limit(flags.stdout_bytes, "--max-stdout", "MAX_STDOUT_BYTES")?.or(limits.stdout_bytes);

        config.rules = settings.policy.clone();
        config.policy = Policy::new(settings.policy);
        let managed = self.files.iter().filter(|file| file.source.role == FileRole::Managed);
        let managed = managed.map(|file| (Origin::Managed, &file.settings));
        for (origin, keys) in
            managed.chain([(Origin::Config, &permitted.narrowing)]).filter(|(_, keys)| !keys.is_empty())
        {
            config.policy = std::mem::take(&mut config.policy).narrowed(origin, typed(keys)?.policy);
        }
        (config.npm, config.browser, config.relay) = (settings.npm, settings.browser, settings.relay);
        config.session_ttl_ms = settings.session_ttl_ms.unwrap_or(config.session_ttl_ms);
        config.search = settings.search;
        config.time_zone = settings.time_zone.filter(|name| !name.is_empty());
        settings.signing_key_path.into_iter().for_each(|path| config.signing_key_path = path);
        settings.cache_dir.into_iter().for_each(|path| config.cache_dir = path);
        settings.export_dir.into_iter().for_each(|path| config.export_dir = path);
        Ok(pending)
    }

    /// Returns the limit from the flag, or else from the environment variable.
    fn read_limit(&self, given: Option<u64>, flag: &str, variable: &str) -> Result<Option<u64>, ConfigError> {
        let from_variable = || (self.environment)(variable).filter(|text| !text.trim().is_empty());
        let (name, text) = match given.map(|number| number.to_string()) {
            Some(text) => (flag, text),
            None => (variable, if let Some(text) = from_variable() { text } else { return Ok(None) }),
        };
        let number = Node::parse_whole_number(&text).filter(|number| *number > 0).map(Some);
        number.ok_or_else(|| {
            ConfigError::new(format_args!("{name} is {text:?}. It must be a whole number above 0."))
        })
    }

    /// Resolves servers from highest precedence down. For each name, the first entry that does not await
    /// consent is used.
    fn merge_servers(&self, config: &mut Config) {
        let mut decided: BTreeMap<&str, &Path> = BTreeMap::new();
        let mut waiting: BTreeMap<&str, &Path> = BTreeMap::new();
        let entries = self
            .files
            .iter()
            .flat_map(|file| file.entries.iter().map(move |(name, entry)| (file, name, entry)));
        for (file, name, entry) in entries.rev() {
            let (scope, source) = (file.source.scope, file.source.path.clone());
            let consented = self.consent.covers(file, name, entry);
            if let Some(by) = decided.get(name.as_str()).or(waiting.get(name.as_str()).filter(|_| !consented))
            {
                config.shadowed.push(ShadowedServer {
                    name: name.clone(),
                    scope,
                    source,
                    shadowed_by: by.to_path_buf(),
                });
                continue;
            }
            match self.resolve_server(file, name, entry, consented, config) {
                Ok(server) => config.servers.push(server),
                Err(SkipError(kind, cause)) => {
                    let reason = escape_unprintable(&format!(
                        "The server {name} in {} is skipped: {cause}",
                        source.display()
                    ));
                    config.skipped_servers.push(SkippedServer {
                        name: name.clone(),
                        scope,
                        source: source.clone(),
                        reason,
                        kind,
                    });
                    if kind == SkipReason::NeedsConsent {
                        config.pending.push(PendingConsent {
                            source,
                            subject: format!("server {name}"),
                            detail: entry.describe_in_full(),
                        });
                        waiting.insert(name, &file.source.path);
                        continue;
                    }
                }
            }
            decided.insert(name, &file.source.path);
        }
        config.servers.reverse();
        config.skipped_servers.reverse();
        config.shadowed.reverse();
        config.pending.reverse();
    }

    fn resolve_server(
        &self,
        file: &File,
        name: &str,
        entry: &ServerEntry,
        consented: bool,
        config: &mut Config,
    ) -> Result<Server, SkipError> {
        let mut entry = entry.clone();
        file.restrictions.apply(name, &mut entry);
        if entry.disabled {
            return Err(SkipError(SkipReason::Disabled, "its entry is disabled.".into()));
        }
        config.policy.check_server(name).map_err(|denial| SkipError(SkipReason::Denied, denial.message))?;
        let cwd = &self.options.cwd;
        let mut variables = self.create_variables(file);
        // A file that the entry names is not opened without consent.
        entry.env_file.take_if(|_| !consented);
        let mut server = resolve(name, &entry, &file.source, cwd, &mut variables);
        if server
            .as_mut()
            .is_ok_and(|server| self_reference::is_self_reference(server, &config.files, self.environment))
        {
            return Err(SkipError(SkipReason::SelfReference, "it is this relay itself.".into()));
        }
        if !consented {
            let cause = format!("it needs the user's consent. Have the user run {}.", config.trust_command);
            return Err(SkipError(SkipReason::NeedsConsent, cause));
        }
        let server = server?;
        config.secrets.add_server(&server);
        variables.used.take().iter().for_each(|(name, value)| config.secrets.add(name, value));
        Ok(server)
    }
}
