//! Invariant: a storage accepts only a [`CheckedPath`], and only this module creates one. A checked path is
//! inside its storage and is allowed by the policy, both as written and with its links resolved.

use onemcp_protocol::policy::Access;

use crate::layout::{Layout, StorageId};
use crate::{FsError, Kind, Result, Storage, VPath};

/// A path that has passed the access check.
#[derive(Debug, Clone)]
pub struct CheckedPath {
    path: VPath,
    /// The path with its symbolic links resolved, if it has any.
    resolved: Option<VPath>,
    root_length: usize,
}

impl CheckedPath {
    /// The path as the script wrote it, for messages.
    pub fn path(&self) -> &VPath {
        &self.path
    }

    /// The path relative to the storage's root, without a leading slash. Empty for the root.
    pub fn relative(&self) -> &str {
        self.resolved_path().as_str()[self.root_length..].trim_start_matches('/')
    }

    /// Returns the parent directory names below the storage's root, and the file name, which is empty for the
    /// root.
    pub fn split(&self) -> (impl Iterator<Item = &str>, &str) {
        let (directories, name) = self.relative().rsplit_once('/').unwrap_or(("", self.relative()));
        (directories.split('/').filter(|name| !name.is_empty()), name)
    }

    pub(crate) fn resolved_path(&self) -> &VPath {
        self.resolved.as_ref().unwrap_or(&self.path)
    }

    /// Returns the parent directory. Permission to write a file includes creating its parents.
    pub(crate) fn parent(&self) -> Option<Self> {
        let path = self.resolved_path().parent().filter(|_| !self.relative().is_empty())?;
        Some(Self { path, resolved: None, root_length: self.root_length })
    }

    /// Creates a path without a check, for copying session files to a browser's storage or an observer.
    pub(crate) fn mirrored(path: VPath) -> Self {
        Self { path, resolved: None, root_length: 1 }
    }
}

/// The operation to check a path for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    /// List or stat. Also allowed for a denied directory that contains a readable path.
    Traverse,
    Read,
    Write,
    /// Remove, move or replace the entry itself, without following a link.
    Unlink,
}

/// Checks paths of one storage against the policy.
pub(crate) struct AccessChecker<'a> {
    pub layout: &'a Layout<'a>,
    pub root: VPath,
    storage_id: StorageId,
}

impl<'a> AccessChecker<'a> {
    pub fn new(layout: &'a Layout<'a>, storage_id: StorageId) -> Self {
        Self { layout, root: layout.root(storage_id), storage_id }
    }

    pub async fn check_path(
        &self,
        storage: &impl Storage,
        path: VPath,
        operation: Operation,
    ) -> Result<CheckedPath> {
        self.check(&path, operation)?;
        let mut checked_path = CheckedPath { path, resolved: None, root_length: self.root.as_str().len() };
        if let Some(inner) = storage.resolve(&checked_path, operation != Operation::Unlink).await? {
            let resolved = VPath::resolve(self.root.as_str(), &format!("./{inner}"))?;
            self.check(&resolved, operation)?;
            checked_path.resolved = Some(resolved);
        }
        Ok(checked_path)
    }

    fn check(&self, path: &VPath, operation: Operation) -> Result<()> {
        let required = if matches!(operation, Operation::Traverse | Operation::Read) {
            Access::Read
        } else {
            Access::Write
        };
        if self.layout.access(path) < required
            && !(operation == Operation::Traverse && self.layout.is_traversable(path))
        {
            return Err(self.layout.access_error(path, required));
        }
        if self.layout.find_storage(path) != self.storage_id {
            return Err(FsError::Denied.error_at(path, "It belongs to another part of the filesystem."));
        }
        if operation == Operation::Write
            && self.storage_id == StorageId::Session
            && self.layout.policy.is_host_path(path.as_str())
        {
            return Err(self.layout.host_path_error(path));
        }
        Ok(())
    }

    /// Returns true if listings include an entry of `kind` at `checked_path`.
    pub fn is_listed(&self, checked_path: &CheckedPath, kind: Kind) -> bool {
        let shown = |path: &VPath| match kind {
            Kind::Directory => self.layout.is_traversable(path),
            _ => self.layout.access(path) >= Access::Read,
        };
        [&checked_path.path]
            .into_iter()
            .chain(&checked_path.resolved)
            .all(|path| self.layout.find_storage(path) == self.storage_id && shown(path))
    }

    /// Returns the entry `name` of `directory`, if listings include it.
    pub fn child(&self, directory: &CheckedPath, name: &str, kind: Kind) -> Option<CheckedPath> {
        let resolved = match &directory.resolved {
            Some(resolved) => Some(resolved.child(name)?),
            None => None,
        };
        let checked_path =
            CheckedPath { path: directory.path.child(name)?, resolved, root_length: directory.root_length };
        self.is_listed(&checked_path, kind).then_some(checked_path)
    }

    /// Checks that everything below `from` may be removed, or moved to `to`.
    pub async fn check_contents(
        &self,
        storage: &impl Storage,
        from: &CheckedPath,
        to: Option<&CheckedPath>,
    ) -> Result<()> {
        let ends = [from].into_iter().chain(to);
        for end in
            ends.flat_map(|checked_path| [&checked_path.path].into_iter().chain(&checked_path.resolved))
        {
            if let Some(root) = self
                .layout
                .roots_inside(end)
                .map(|root| &root.1)
                .chain((*end == self.root).then_some(end))
                .next()
            {
                let hint = format!(
                    "{root} is a fixed part of the filesystem. Remove or move the files in it instead."
                );
                return Err(FsError::Busy.error_at(end, hint));
            }
            for boundary in
                self.layout.boundaries_inside(end).filter(|path| self.layout.access(path) < Access::Write)
            {
                let Ok(path) = boundary.after_rename(end, from.resolved_path()) else { continue };
                if storage
                    .stat(&CheckedPath { path, resolved: None, root_length: from.root_length })
                    .await?
                    .is_some()
                {
                    return Err(self.layout.access_error(boundary, Access::Write));
                }
            }
        }
        Ok(())
    }
}
