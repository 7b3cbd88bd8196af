//! Requests that change files. Each performs all checks first, then makes one storage call.

use bytes::Bytes;
use onemcp_protocol::files::WriteMode;

use super::read::require_regular_file;
use super::{Usage, Volume, Walk};
use crate::access::Operation;
use crate::error::not_found;
use crate::{CheckedPath, FsError, Kind, Meta, Result, Storage};

impl<S: Storage> Volume<'_, S> {
    pub async fn write(&mut self, path: &str, data: Bytes, mode: WriteMode) -> Result<()> {
        let checked_path = self.check_path(path, Operation::Write).await?;
        let (old, created_count) = match self.find_metadata(&checked_path).await? {
            None => (0, self.count_missing(&checked_path).await?),
            Some(_) if mode == WriteMode::Create => {
                return Err(
                    FsError::Exists.error_at(checked_path.path(), "Choose another name, or overwrite it.")
                );
            }
            meta => (require_regular_file(&checked_path, meta)?.size, 0),
        };
        let size = data.len() as u64 + if mode == WriteMode::Append { old } else { 0 };
        if self.usage.is_none() && size > self.limits.session_bytes.max(old) {
            let limit = self.limits.session_bytes;
            let hint = format!("No file may grow past {limit} bytes (policy.limits.sessionBytes).");
            return Err(FsError::TooLarge.error_at(checked_path.path(), hint));
        }
        let usage = self.check_quota(
            &checked_path,
            Usage { bytes: old, files: 0 },
            Usage { bytes: size, files: created_count },
        )?;
        self.storage.write(&checked_path, data, mode).await?;
        self.usage = usage;
        Ok(())
    }

    pub async fn make_dir(&mut self, path: &str) -> Result<()> {
        // Creating an existing directory succeeds without write access.
        if self.lookup(path).await.is_ok_and(|(_, meta)| meta.kind == Kind::Directory) {
            return Ok(());
        }
        let checked_path = self.check_path(path, Operation::Write).await?;
        match self.storage.stat(&checked_path).await? {
            Some(meta) if meta.kind == Kind::Directory => return Ok(()),
            Some(_) => {
                return Err(FsError::Exists
                    .error_at(checked_path.path(), "A file has that name. Remove it, or choose another."));
            }
            None => {}
        }
        let usage = self.check_quota(
            &checked_path,
            Usage::default(),
            Usage { bytes: 0, files: self.count_missing(&checked_path).await? },
        )?;
        self.storage.make_dir(&checked_path).await?;
        self.usage = usage;
        Ok(())
    }

    pub async fn remove(&mut self, path: &str, recursive: bool) -> Result<()> {
        let checked_path = self.check_path(path, Operation::Unlink).await?;
        self.access_checker.check_contents(self.storage, &checked_path, None).await?;
        let meta = self.storage.stat(&checked_path).await?.ok_or_else(|| not_found(checked_path.path()))?;
        if !recursive && self.has_entries(&checked_path, meta).await? {
            return Err(FsError::NotEmpty
                .error_at(checked_path.path(), "Pass { recursive: true } to remove its contents too."));
        }
        let freed =
            if self.usage.is_some() { self.measure(&checked_path, meta).await? } else { Usage::default() };
        let usage = self.check_quota(&checked_path, freed, Usage::default())?;
        self.storage.remove(&checked_path).await?;
        self.usage = usage;
        Ok(())
    }

    pub async fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let (from, to) =
            (self.check_path(from, Operation::Unlink).await?, self.check_path(to, Operation::Unlink).await?);
        self.access_checker.check_contents(self.storage, &from, Some(&to)).await?;
        let source = self.storage.stat(&from).await?.ok_or_else(|| not_found(from.path()))?;
        if to.resolved_path() == from.resolved_path() {
            return Ok(());
        }
        if to.resolved_path().is_inside(from.resolved_path()) {
            return Err(FsError::Invalid.error_at(to.path(), "Nothing can be moved into itself."));
        }
        let (freed, created_count) = match self.storage.stat(&to).await? {
            Some(target) => (self.check_replaceable(source, &to, target).await?, 1),
            None => (Usage::default(), self.count_missing(&to).await?),
        };
        // Renames could otherwise nest directories deeper than any path can reach.
        let extent = |checked_path: &CheckedPath| {
            (checked_path.relative().len(), checked_path.resolved_path().segments().count())
        };
        let (old, new) = (extent(&from), extent(&to));
        if source.kind == Kind::Directory && (new.0 > old.0 || new.1 > old.1) {
            let mut walk = Walk::new(self, from.clone(), source).await?;
            while let Some(visit) = walk.next(self, |_| true).await? {
                visit.checked_path.resolved_path().after_rename(from.resolved_path(), to.resolved_path())?;
            }
        }
        let usage = self.check_quota(&to, freed, Usage { bytes: 0, files: created_count - 1 })?;
        self.storage.rename(&from, &to).await?;
        self.usage = usage;
        Ok(())
    }

    /// Returns the usage that is freed when `source` replaces `target`.
    async fn check_replaceable(&self, source: Meta, to: &CheckedPath, target: Meta) -> Result<Usage> {
        match (source.kind == Kind::Directory, target.kind == Kind::Directory) {
            (false, true) => {
                Err(FsError::IsDirectory.error_at(to.path(), "Give the file's full new path, with its name."))
            }
            (true, false) => {
                Err(FsError::NotDirectory.error_at(to.path(), "A file has that name. Remove it first."))
            }
            _ if self.has_entries(to, target).await? => {
                Err(FsError::NotEmpty
                    .error_at(to.path(), "Remove that directory first, or choose another name."))
            }
            _ => Ok(Usage { bytes: target.size, files: 1 }),
        }
    }

    async fn has_entries(&self, checked_path: &CheckedPath, meta: Meta) -> Result<bool> {
        Ok(meta.kind == Kind::Directory && !self.storage.list(checked_path).await?.is_empty())
    }

    /// Counts the entries to create for the missing `checked_path` to exist, including itself.
    async fn count_missing(&self, checked_path: &CheckedPath) -> Result<u64> {
        let mut missing = 1;
        for directory in std::iter::successors(checked_path.parent(), CheckedPath::parent) {
            match self.storage.stat(&directory).await? {
                None => missing += 1,
                Some(meta) if meta.kind == Kind::Directory => break,
                Some(_) => {
                    return Err(FsError::NotDirectory
                        .error_at(checked_path.path(), format!("{} is a file.", directory.path())));
                }
            }
        }
        Ok(missing)
    }

    /// Returns the usage after a change, or an error if it exceeds the quota.
    fn check_quota(&self, checked_path: &CheckedPath, removed: Usage, added: Usage) -> Result<Option<Usage>> {
        self.usage
            .map(|usage| usage.adjust(removed, added).check(usage, &self.limits, checked_path.path()))
            .transpose()
    }
}
