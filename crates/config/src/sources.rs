//! The config files and their order of precedence.

use std::path::{Path, PathBuf};

use crate::npmrc::NPMRC_FILE;
use crate::{Options, Scope};

/// The only file in a directory that holds settings as well as servers.
pub const CONFIG_FILE: &str = "1mcp.config.json";
/// The name of an inline config in messages.
const INLINE_NAME: &str = "(inline config)";
pub(crate) const USER_FILE: &str = "mcp.json";
pub(crate) const SHARED_FILE: &str = ".mcp.json";
pub(crate) const LOCAL_FILE: &str = ".mcp.local.json";
pub(crate) const PROJECT_FILES: [&str; 4] = ["mcps.yml", SHARED_FILE, CONFIG_FILE, LOCAL_FILE];

/// The administrator's policy. No flag or variable changes this path, so a user cannot bypass it.
pub const MANAGED_FILE: &str = if cfg!(windows) {
    r"C:\Program Files\1mcp\managed.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/1mcp/managed.json"
} else {
    "/etc/1mcp/managed.json"
};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub scope: Scope,
    pub role: FileRole,
}

/// What a file may hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FileRole {
    Servers,
    ServersAndSettings,
    Managed,
}

impl Source {
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl Options {
    /// Canonicalizes the paths, because consent is keyed by path.
    pub(crate) fn canonical(&self) -> Self {
        let cwd = canonicalize(&self.cwd);
        let named = self
            .explicit
            .as_ref()
            .map(|file| canonicalize_parent(&cwd.join(crate::home::expand_tilde(file))));
        let explicit = self.inline.as_ref().map(|_| cwd.join(INLINE_NAME)).or(named);
        Self { home: canonicalize(&cwd.join(&self.home)), cwd, explicit, ..self.clone() }
    }

    pub(crate) fn project_dir(&self) -> &Path {
        self.explicit.as_deref().and_then(Path::parent).unwrap_or(&self.cwd)
    }

    /// The user's and the project's files, whether or not they exist.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.sources().into_iter().map(|source| source.path).chain([self.project_dir().join(NPMRC_FILE)])
    }

    /// Returns the config files in order of increasing precedence.
    pub(crate) fn sources(&self) -> Vec<Source> {
        let role = |name| if name == CONFIG_FILE { FileRole::ServersAndSettings } else { FileRole::Servers };
        let user = [USER_FILE, CONFIG_FILE].map(|name| Source {
            path: self.home.join(name),
            scope: Scope::User,
            role: role(name),
        });
        let directory = match &self.explicit {
            Some(path) => {
                vec![Source { path: path.clone(), scope: Scope::Project, role: FileRole::ServersAndSettings }]
            }
            None => Vec::from(PROJECT_FILES.map(|name| Source {
                path: self.cwd.join(name),
                scope: if name == LOCAL_FILE { Scope::Local } else { Scope::Project },
                role: role(name),
            })),
        };
        let directory = directory.into_iter().filter(|source| user.iter().all(|own| own.path != source.path));
        user.iter().filter(|_| self.inline.is_none()).cloned().chain(directory).collect()
    }
}

/// Resolves symbolic links if `path` exists. Windows is excluded because child processes mishandle verbatim
/// paths.
pub(crate) fn canonicalize(path: &Path) -> PathBuf {
    let real = if cfg!(windows) { std::path::absolute(path) } else { path.canonicalize() };
    real.unwrap_or_else(|_| path.to_owned())
}

/// Canonicalizes only the parent, so that relative paths in a linked file start at the link.
pub(crate) fn canonicalize_parent(file: &Path) -> PathBuf {
    file.parent()
        .zip(file.file_name())
        .map_or_else(|| file.to_owned(), |(directory, name)| canonicalize(directory).join(name))
}
