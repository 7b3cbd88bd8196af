//! Loads the config and reloads it when a file changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use onemcp_protocol::policy::Mount;

use crate::consent::{self, CONSENT_FILE, ConsentRecord, ConsentRecords, EditLock};
use crate::file::File;
use crate::merge::{Consent, Merge};
use crate::npmrc::Npmrc;
use crate::restrictions::list_claude_settings;
use crate::sources::{CONFIG_FILE, FileRole, MANAGED_FILE, SHARED_FILE, Source, canonicalize};
use crate::variables::{Environment, Variables};
use crate::{Config, ConfigError, Scope};

/// Modification times are coarse: a file modified this recently can change again without a new timestamp.
const MTIME_RESOLUTION: Duration = Duration::from_millis(50);
/// An editor that saves in place truncates the file first, so a file this recently emptied is not reloaded.
const SAVE_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Command-line options that affect the config.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// `ONEMCP_HOME`: see [`find_home_dir`](crate::find_home_dir).
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// The `-c` file.
    pub explicit: Option<PathBuf>,
    /// An app's config, treated as the text of a `-c` file in `cwd`. The user scope is then skipped, so that
    /// the app's visitors do not get the developer's own servers.
    pub inline: Option<String>,
    /// Whether `1mcp.config.json` is trusted as it is at startup, as it is for `serve`.
    pub trust_default_file: bool,
    pub overrides: Overrides,
}

/// Limits set by flags. The loader reads the equivalent environment variables itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Overrides {
    pub timeout_ms: Option<u64>,
    pub mem_mb: Option<u64>,
    pub stdout_bytes: Option<u64>,
}

/// Loads the config for one process. The first load determines what needs no consent.
pub struct Loader {
    options: Options,
    environment: Box<Environment>,
    managed: PathBuf,
    start: Option<InitialConsent>,
    watched: Vec<(PathBuf, Option<FileStamp>)>,
    last: Option<Result<Config, ConfigError>>,
    /// The files that had settings at the last successful load, and that need no consent to lose them.
    populated_files: Vec<PathBuf>,
}

/// The consent state at the first load.
#[derive(Default)]
pub(crate) struct InitialConsent {
    /// The files that the user trusted by starting the relay on them.
    pub trusted: ConsentRecords,
    pub consented: ConsentRecords,
}

#[derive(PartialEq)]
struct FileStamp {
    len: u64,
    modified: Option<SystemTime>,
    inode: u64,
    is_recent: bool,
}

impl Loader {
    pub fn new(options: Options) -> Self {
        Self {
            options: options.canonical(),
            environment: Box::new(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned())),
            managed: MANAGED_FILE.into(),
            start: None,
            watched: Vec::new(),
            last: None,
            populated_files: Vec::new(),
        }
    }

    /// Disables implicit trust, even of the `-c` file. This matches what a running relay sees after the file
    /// changes.
    #[must_use]
    pub fn without_implicit_trust(self) -> Self {
        Self { start: Some(InitialConsent::default()), ..self }
    }

    /// Replaces the process environment as the source of variables.
    #[must_use]
    pub fn with_environment(self, lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { environment: Box::new(lookup), ..self }
    }

    /// Replaces [`MANAGED_FILE`] as the path of the administrator's policy.
    #[must_use]
    pub fn with_managed_file(self, managed: PathBuf) -> Self {
        Self { managed, ..self }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn load(&mut self) -> Result<Config, ConfigError> {
        let mut sources = self.options.sources();
        sources.push(Source { path: self.managed.clone(), scope: Scope::User, role: FileRole::Managed });
        let paths = self
            .options
            .files()
            .chain([self.managed.clone(), self.options.home.join(CONSENT_FILE)])
            .chain(self.list_claude_settings());
        // Taken before reading, so that a concurrent change is detected by the next reload.
        self.watched =
            paths.map(|path| (FileStamp::read(&path), path)).map(|(stamp, path)| (path, stamp)).collect();
        let result = self.read(sources);
        self.last = Some(result.clone());
        result
    }

    /// Returns the config if it differs from the previous result. Without changes this costs one `stat` per
    /// file. An error is returned once; the caller keeps its last valid config.
    pub fn reload(&mut self) -> Option<Result<Config, ConfigError>> {
        // A `git pull` can replace a mounted directory with a symbolic link.
        let moved = |mount: &Mount| canonicalize(mount.source.as_ref()) != Path::new(&mount.source);
        let mut changed = self
            .last
            .as_ref()
            .is_none_or(|last| last.as_ref().is_ok_and(|config| config.policy.mounts().iter().any(moved)));
        for (path, before) in &self.watched {
            let now = FileStamp::read(path);
            if now.as_ref().is_some_and(|now| now.len == 0 && is_newer_than(now.modified, SAVE_GRACE_PERIOD))
                && now != *before
            {
                return None;
            }
            changed |= now != *before || before.as_ref().is_some_and(|before| before.is_recent);
        }
        if !changed {
            return None;
        }
        let last = self.last.take();
        Some(self.load()).filter(|result| Some(result) != last.as_ref())
    }

    /// Records consent to the project files as they were when `config` was loaded.
    pub fn grant_consent(&self, config: &Config) -> Result<(), ConfigError> {
        EditLock::acquire(&self.options.home)?.update_consent(|records| records.extend(config.shown.clone()))
    }

    /// Revokes all consent to the project files.
    pub fn revoke_consent(&self) -> Result<(), ConfigError> {
        let files: Vec<_> = self.options.files().map(|file| consent::record_key(&file)).collect();
        EditLock::acquire(&self.options.home)?
            .update_consent(|records| records.retain(|file, _| !files.contains(file)))
    }

    /// Returns the files whose `permissions` apply to the entries of `.mcp.json`, which is Claude Code's file too.
    fn list_claude_settings(&self) -> Vec<PathBuf> {
        list_claude_settings(self.options.project_dir(), &*self.environment)
    }

    fn read(&mut self, sources: Vec<Source>) -> Result<Config, ConfigError> {
        let (options, environment) = (&self.options, &*self.environment);
        let variables = Variables::new(environment, options.project_dir());
        let mut files = sources
            .into_iter()
            .map(|source| {
                let inline = options.inline.clone().filter(|_| source.role != FileRole::Managed);
                File::read(source, inline, &variables)
            })
            .collect::<Result<Vec<_>, _>>()?;
        for file in files
            .iter_mut()
            .filter(|file| file.source.path.ends_with(SHARED_FILE) && !file.entries.is_empty())
        {
            file.restrictions.add_claude_settings(&self.list_claude_settings())?;
        }
        // A full disk or an interrupted save empties a file, which must not lift its restrictions.
        if let Some(blank) =
            files.iter().find(|file| file.is_blank && self.populated_files.contains(&file.source.path))
        {
            return Err(ConfigError::in_file(
                &blank.source.path,
                "is empty or missing. To clear its settings, write {} to it.",
            ));
        }
        let named = |file: &File| Some(&file.source.path) == options.explicit.as_ref();
        if let Some(missing) = files.iter().find(|file| named(file) && !file.exists) {
            return Err(ConfigError::in_file(
                &missing.source.path,
                "no such file. `1mcp init -c PATH` writes one.",
            ));
        }
        let mut consented = consent::read_records(&options.home)?;
        let own_files: Vec<_> = options.files().map(|file| consent::record_key(&file)).collect();
        consented.retain(|file, _| own_files.contains(file));
        // The one in the user's home directory is theirs, and is read anyway.
        let npmrc = Npmrc::read(options.project_dir())
            .filter(|_| std::env::home_dir().as_deref() != Some(options.project_dir()));
        let start = self.start.get_or_insert_with(|| {
            let default = |file: &File| options.trust_default_file && file.source.path.ends_with(CONFIG_FILE);
            let trusted = files.iter().filter(|file| {
                file.source.scope != Scope::User && file.exists && (named(file) || default(file))
            });
            let mut trusted: ConsentRecords = trusted
                .map(|file| (consent::record_key(&file.source.path), ConsentRecord::from_file(file)))
                .collect();
            trusted.extend(npmrc.as_ref().filter(|_| !trusted.is_empty()).map(ConsentRecord::from_npmrc));
            InitialConsent { trusted, consented: consented.clone() }
        });
        let config =
            Merge { options, environment, files: &files, npmrc, consent: Consent { start, now: &consented } }
                .build_config()?;
        let populated =
            files.into_iter().filter(|file| file.source.scope == Scope::User && !file.settings.is_empty());
        self.populated_files = populated.map(|file| file.source.path).collect();
        Ok(config)
    }
}

impl FileStamp {
    fn read(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        let modified = metadata.modified().ok();
        Some(Self {
            len: metadata.len(),
            modified,
            inode,
            is_recent: is_newer_than(modified, MTIME_RESOLUTION),
        })
    }
}

fn is_newer_than(time: Option<SystemTime>, age: Duration) -> bool {
    time.and_then(|time| time.elapsed().ok()).is_some_and(|elapsed| elapsed < age)
}
