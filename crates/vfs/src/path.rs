//! Invariant: a [`VPath`] is absolute, has bounded length and depth, and contains no empty, `.` or `..`
//! segment, backslash or NUL. Every storage on every platform therefore interprets it as the same list of
//! names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{FsError, Result};

pub(crate) const MAX_PATH: usize = 1000;
const MAX_NAME: usize = 255;
const MAX_DEPTH: usize = 64;

/// A path in a session's filesystem.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VPath(String);

impl VPath {
    pub fn root() -> Self {
        Self("/".into())
    }

    /// Resolves `path` against the directory `cwd`. At the root, `..` stays at the root.
    pub fn resolve(cwd: &str, path: &str) -> Result<Self> {
        if path.is_empty() {
            return Err(
                FsError::NotFound.error_at(path, "The path is empty. Give one such as /out/result.json.")
            );
        }
        Self::validate(onemcp_protocol::path::normalize_path(cwd, path))
    }

    fn validate(path: String) -> Result<Self> {
        if path.contains(['\\', '\0']) {
            return Err(FsError::Invalid
                .error_at(path, "A path may hold no backslash or NUL. Separate directories with /."));
        }
        let mut names = path[1..].split('/').enumerate();
        if path.len() > MAX_PATH || names.any(|(depth, name)| depth >= MAX_DEPTH || name.len() > MAX_NAME) {
            let hint = format!(
                "A name may have {MAX_NAME} bytes, and a path {MAX_PATH} bytes in {MAX_DEPTH} names."
            );
            return Err(FsError::NameTooLong.error_at(path, hint));
        }
        Ok(Self(path))
    }

    /// Returns the entry `name` of this directory, or `None` if `name` is invalid.
    pub fn child(&self, name: &str) -> Option<Self> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return None;
        }
        Self::validate([self.stem(), "/", name].concat()).ok()
    }

    /// Returns the parent directory, or `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        let separator = self.stem().rfind('/')?;
        Some(Self(self.0[..separator.max(1)].into()))
    }

    /// Returns this path relative to `directory`: `""` if they are equal, and `None` if it is outside.
    pub fn relative_to(&self, directory: &Self) -> Option<&str> {
        onemcp_protocol::path::strip_directory(&self.0, &directory.0)
    }

    /// Whether this path lies strictly below `directory`.
    pub fn is_inside(&self, directory: &Self) -> bool {
        self.relative_to(directory).is_some_and(|rest| !rest.is_empty())
    }

    /// Returns this path after `from` is renamed to `to`.
    pub(crate) fn after_rename(&self, from: &Self, to: &Self) -> Result<Self> {
        match self.relative_to(from) {
            Some(rest) => Self::resolve("/", &[to.as_str(), "/", rest].concat()),
            None => Ok(self.clone()),
        }
    }

    /// Iterates over the segments.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|segment| !segment.is_empty())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the path without a trailing slash, which is `""` for the root.
    fn stem(&self) -> &str {
        self.0.trim_end_matches('/')
    }
}

impl TryFrom<String> for VPath {
    type Error = onemcp_protocol::step::ScriptError;

    fn try_from(path: String) -> Result<Self> {
        Self::resolve("/", &path)
    }
}

impl From<VPath> for String {
    fn from(path: VPath) -> Self {
        path.0
    }
}

impl AsRef<str> for VPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for VPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
