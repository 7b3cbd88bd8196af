//! Invariant: a run does not overwrite a file that has changed since the run read it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::step::{Answer, ScriptError};

use super::Volume;
use crate::access::Operation;
use crate::{FsError, Kind, Meta, Result, Storage, VPath};

/// A script can name any number of missing paths, so they are recorded only up to this many entries.
const MAX_ENTRIES_WITH_MISSING: usize = 10_000;

/// The metadata of a file, or `None` if the path has no file.
type Version = Option<Meta>;

/// The version of each file that one run has read. Clones share the same record.
#[derive(Clone, Default)]
pub struct FileVersions(Arc<Mutex<BTreeMap<String, Version>>>);

impl FileVersions {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Version>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, path: &VPath) -> Option<Version> {
        self.lock().get(path.as_str()).copied()
    }

    fn record(&self, path: &VPath, version: Version) {
        let mut versions = self.lock();
        if version.is_some()
            || versions.len() < MAX_ENTRIES_WITH_MISSING
            || versions.contains_key(path.as_str())
        {
            versions.insert(path.to_string(), version);
        }
    }

    /// Removes the records of `path` and of everything below it.
    fn remove_tree(&self, path: &str) {
        let mut versions = self.lock();
        versions.remove(path);
        // `0` is the character after `/`.
        versions.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
    }

    /// Returns the path that `request` overwrites, if the run has read it.
    pub(crate) fn find_checked_path(&self, request: &FileRequest) -> Option<VPath> {
        let path = VPath::resolve("/", get_overwritten_path(request)?).ok()?;
        self.get(&path).map(|_| path)
    }
}

impl<S: Storage> Volume<'_, S> {
    /// Like [`Self::handle`], but checks and updates `versions`. `finish` is the last step that can roll back a
    /// change.
    pub async fn handle_with_versions(
        &mut self,
        request: &FileRequest,
        versions: &FileVersions,
        finish: impl FnOnce(&S) -> Result<()>,
    ) -> Answer {
        use FileRequest::{Edit, Read, Remove, Rename, Stat, Write};
        let before = match request {
            Read { path, .. } | Stat { path } => self.find_version(path).await,
            Write { path, .. } | Edit { path, .. } | Rename { to: path, .. }
                if !versions.lock().is_empty() =>
            {
                self.find_version(path).await
            }
            _ => None,
        };
        let recorded = before.as_ref().and_then(|(path, _)| versions.get(path));
        if let Some((path, current)) = &before {
            match request {
                // A later chunk must not hide a change since the first one.
                Read { offset, .. } if *offset == 0 || recorded.is_none() => versions.record(path, *current),
                // `exists` reveals no content, so it matters only while the file is believed to be missing.
                Stat { .. } if current.is_none() && recorded.is_none() => versions.record(path, None),
                Stat { .. } if current.is_some() && recorded == Some(None) => {
                    versions.remove_tree(path.as_str())
                }
                _ if get_overwritten_path(request).is_some()
                    && recorded.is_some_and(|read| read != *current) =>
                {
                    return Err(stale_error(path));
                }
                _ => {}
            }
        }
        let payload = self.handle(request).await?;
        finish(self.storage)?;
        if let Remove { path, .. } | Rename { from: path, .. } = request {
            versions.remove_tree(path);
        }
        // An append or an edit to a file that was already stale leaves it stale.
        if let (Write { .. } | Edit { .. } | Rename { .. }, Some((path, previous))) = (request, before)
            && recorded == Some(previous)
            && let Some((_, current)) = self.find_version(path.as_str()).await
        {
            versions.record(&path, current);
        }
        Ok(payload)
    }

    /// Returns the resolved path and its version, or `None` if the request on `path` will fail anyway.
    pub async fn find_version(&self, path: &str) -> Option<(VPath, Version)> {
        let checked_path = self.check_path(path, Operation::Read).await.ok()?;
        let meta = self.storage.stat(&checked_path).await.ok()?;
        Some((checked_path.resolved_path().clone(), meta.filter(|meta| meta.kind == Kind::File)))
    }
}

fn get_overwritten_path(request: &FileRequest) -> Option<&str> {
    match request {
        FileRequest::Write { path, mode: WriteMode::Overwrite, .. }
        | FileRequest::Rename { to: path, .. } => Some(path),
        _ => None,
    }
}

/// Returns the error for overwriting a file that has changed since the run read it.
pub fn stale_error(path: impl AsRef<str>) -> ScriptError {
    FsError::Stale
        .error_at(path, "It has changed since this run read it. Read it again, then reapply the change.")
}
