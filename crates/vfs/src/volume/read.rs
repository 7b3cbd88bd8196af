//! Read-only requests.

use onemcp_protocol::Blob;
use onemcp_protocol::policy::Access;
use onemcp_protocol::step::{Answer, Payload};
use serde::{Deserialize, Serialize};

use super::{Volume, Walk, to_json_payload};
use crate::access::Operation;
use crate::error::not_found;
use crate::layout::StorageId;
use crate::{CheckedPath, FsError, Kind, Meta, Result, Storage, VPath};

/// The maximum number of continuation bytes in a UTF-8 character.
const MAX_CONTINUATION_BYTES: u64 = 3;
/// The approximate JSON overhead of one entry or match.
const ENTRY_BYTES: u64 = 40;

/// One line of a listing.
#[derive(Serialize, Deserialize)]
pub(crate) struct DirectoryEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: EntryKind,
    pub size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EntryKind {
    File,
    Directory,
}

impl From<Kind> for EntryKind {
    fn from(kind: Kind) -> Self {
        if kind == Kind::Directory { Self::Directory } else { Self::File }
    }
}

impl DirectoryEntry {
    pub fn directory(name: &str) -> Self {
        Self { name: name.into(), kind: EntryKind::Directory, size: 0 }
    }

    /// Sorts by name. If two entries share a name the directory is kept, because a mount hides what it
    /// covers.
    pub fn sort(entries: &mut Vec<Self>) {
        entries.sort_unstable_by(|a, b| {
            (&a.name, a.kind == EntryKind::File).cmp(&(&b.name, b.kind == EntryKind::File))
        });
        entries.dedup_by(|a, b| a.name == b.name);
    }
}

impl<S: Storage> Volume<'_, S> {
    /// Returns the metadata at `checked_path`. An ancestor of a mount always exists as a directory.
    pub async fn find_metadata(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        let meta = self.storage.stat(checked_path).await?;
        let contains_mount = self.access_checker.layout.roots_inside(checked_path.path()).next().is_some();
        Ok(if contains_mount && meta.is_none_or(|meta| meta.kind != Kind::Directory) {
            Some(Meta::directory(0))
        } else {
            meta
        })
    }

    /// Checks and finds `path` for a listing, a search or a stat.
    pub async fn lookup(&self, path: &str) -> Result<(CheckedPath, Meta)> {
        let checked_path = self.check_path(path, Operation::Traverse).await?;
        match self.find_metadata(&checked_path).await? {
            Some(meta) if !self.access_checker.is_listed(&checked_path, meta.kind) => {
                Err(self.access_checker.layout.access_error(checked_path.path(), Access::Read))
            }
            Some(meta) if meta.kind == Kind::Directory => Ok((checked_path, meta)),
            meta => require_regular_file(&checked_path, meta).map(|meta| (checked_path, meta)),
        }
    }

    /// Starts a walk at the result of [`Volume::lookup`].
    pub async fn walk(&self, checked_path: &CheckedPath, meta: Meta) -> Result<Walk> {
        match Walk::new(self, checked_path.clone(), meta).await {
            Err(error) if meta == Meta::directory(0) => Walk::ignore_missing(error).map(|()| Walk::default()),
            walk => walk,
        }
    }

    pub(super) async fn stat(&self, path: &str) -> Answer {
        let (_, meta) = self.lookup(path).await?;
        let kind = EntryKind::from(meta.kind);
        Ok(to_json_payload(
            &serde_json::json!({ "type": kind, "size": meta.size, "mtimeMs": meta.modified_us / 1000 }),
        ))
    }

    pub(super) async fn read(&self, path: &str, offset: u64, length: Option<u64>, text: bool) -> Answer {
        let checked_path = self.check_path(path, Operation::Read).await?;
        let size = require_regular_file(&checked_path, self.find_metadata(&checked_path).await?)?.size;
        let offset = offset.min(size);
        let chunk_length = length.unwrap_or(u64::MAX).min(size - offset);
        self.check_memory(&checked_path, chunk_length)?;
        if !text {
            return Ok(Payload::Bytes(Blob(
                self.read_chunk(&checked_path, offset, chunk_length, length.is_none()).await?,
            )));
        }
        let bytes = self
            .read_chunk(&checked_path, offset, chunk_length + MAX_CONTINUATION_BYTES, length.is_none())
            .await?;
        // A chunk contains the characters that start in it, so consecutive chunks concatenate to the whole
        // text.
        let boundary = |at: usize| {
            let rest = bytes.get(at..).unwrap_or_default();
            at.min(bytes.len())
                + rest
                    .iter()
                    .take(MAX_CONTINUATION_BYTES as usize)
                    .take_while(|byte| **byte >> 6 == 2)
                    .count()
        };
        let start = if offset == 0 { 0 } else { boundary(0) };
        let end = if length.is_some() { boundary(chunk_length as usize) } else { bytes.len() };
        let text = String::from_utf8(bytes.slice(start..end.max(start)).into());
        text.map(Payload::Text)
            .map_err(|_| FsError::NotText.error_at(path, "Pass its `encoding`, or read it as bytes."))
    }

    /// Reads a chunk. With `to_end`, reads to the end even if the file was just replaced by a longer one.
    pub(super) async fn read_chunk(
        &self,
        checked_path: &CheckedPath,
        offset: u64,
        length: u64,
        to_end: bool,
    ) -> Result<bytes::Bytes> {
        let bytes = self
            .storage
            .read(checked_path, offset, if to_end { self.max_read_bytes() + 1 } else { length })
            .await?;
        if to_end {
            self.check_memory(checked_path, bytes.len() as u64)?;
        }
        Ok(bytes)
    }

    /// Half of the memory limit, because the guest holds an answer both encoded and as a JavaScript value.
    fn max_read_bytes(&self) -> u64 {
        self.limits.mem_mb.saturating_mul(1 << 20) / 2
    }

    pub(super) fn check_memory(&self, checked_path: &CheckedPath, length: u64) -> Result<()> {
        if length <= self.max_read_bytes() {
            return Ok(());
        }
        let hint = format!(
            "{length} bytes at once cannot fit this run's {} MB of memory (policy.limits.memMb). Read the file in \
             pieces with fs.read(path, {{ position, length }}) or fs.lines(path), or use search.",
            self.limits.mem_mb
        );
        Err(FsError::TooLarge.error_at(checked_path.path(), hint))
    }

    pub(super) async fn read_dir(&self, path: &str, recursive: bool) -> Answer {
        let (checked_path, meta) = self.lookup(path).await?;
        if meta.kind != Kind::Directory {
            return Err(
                FsError::NotDirectory.error_at(checked_path.path(), "It is a file. Read it with read(path).")
            );
        }
        let mut entries = self.list_mount_ancestors(checked_path.path(), recursive);
        let mut size_budget = self.create_size_budget();
        let mut walk = self.walk(&checked_path, meta).await?;
        while let Some(visit) = walk.next(self, |_| recursive).await? {
            let name =
                visit.checked_path.path().relative_to(checked_path.path()).unwrap_or_default().to_owned();
            if !size_budget.try_reserve(name.len()) {
                let hint = "The listing is past policy.limits.resultBytes. List a smaller directory, or search for files.";
                return Err(FsError::TooLarge.error_at(checked_path.path(), hint));
            }
            entries.push(DirectoryEntry { name, kind: visit.meta.kind.into(), size: visit.meta.size });
        }
        DirectoryEntry::sort(&mut entries);
        Ok(to_json_payload(&entries))
    }

    /// Lists the directories from `directory` down to the mounts and `/tools`. The router decides whether to
    /// add `/local`.
    fn list_mount_ancestors(&self, directory: &VPath, recursive: bool) -> Vec<DirectoryEntry> {
        let layout = self.access_checker.layout;
        let roots = layout
            .roots_inside(directory)
            .filter(|(storage_id, root)| *storage_id != StorageId::Local && layout.is_traversable(root));
        let ancestors = roots.filter_map(|(_, root)| root.relative_to(directory)).flat_map(|rest| {
            let ends = rest.match_indices('/').map(|(end, _)| end).chain([rest.len()]);
            ends.take(if recursive { usize::MAX } else { 1 })
                .map(|end| DirectoryEntry::directory(&rest[..end]))
        });
        ancestors.collect()
    }

    pub fn create_size_budget(&self) -> SizeBudget {
        SizeBudget(self.limits.result_bytes)
    }
}

/// The remaining bytes for the items of an answer.
pub(crate) struct SizeBudget(u64);

impl SizeBudget {
    /// Reserves space for an item with `text` bytes of text. Returns false if it does not fit.
    pub fn try_reserve(&mut self, text: usize) -> bool {
        self.0.checked_sub(text as u64 + ENTRY_BYTES).inspect(|remaining| self.0 = *remaining).is_some()
    }
}

/// Returns `meta` if it describes a regular file.
pub(super) fn require_regular_file(checked_path: &CheckedPath, meta: Option<Meta>) -> Result<Meta> {
    match meta {
        None => Err(not_found(checked_path.path())),
        Some(meta) if meta.kind == Kind::File => Ok(meta),
        Some(meta) if meta.kind == Kind::Directory => Err(FsError::IsDirectory.error_at(
            checked_path.path(),
            "It is a directory. Name a file in it, or list it with fs.readdir.",
        )),
        Some(_) => Err(FsError::Invalid
            .error_at(checked_path.path(), "It is not a regular file, so it cannot be opened.")),
    }
}
