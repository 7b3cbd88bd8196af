//! Invariant: host directories are opened one component at a time from an open handle, without following
//! links. A link created after a path was checked therefore fails the operation instead of redirecting it.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use bytes::Bytes;
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use onemcp_protocol::files::WriteMode;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_system::memory::BufferReservation;

use super::budget::{ENTRY_COST, IoBudget};
use super::host_file::{append_to_file, replace_file};
use crate::error::not_found;
use crate::{CheckedPath, FsError, Kind, Meta, Result, Storage, VPath};

/// A directory on the host.
pub(super) struct Disk<'a> {
    root: Dir,
    pub budget: &'a IoBudget,
    /// Whether it may contain symbolic links.
    has_links: bool,
}

impl<'a> Disk<'a> {
    /// Opens a session's own directory.
    pub fn private(root: Dir, budget: &'a IoBudget) -> Self {
        Self { root, budget, has_links: false }
    }

    pub fn mount(source: &str, target: &VPath, budget: &'a IoBudget) -> Result<Self> {
        let root = Dir::open_ambient_dir(source, cap_std::ambient_authority()).map_err(|error| {
            let hint = format!(
                "This mount's `source` in policy.filesystem.mounts is no usable directory ({}).",
                error.kind()
            );
            FsError::NotFound.error_at(target, hint)
        })?;
        Ok(Self { root, budget, has_links: true })
    }

    /// Calls `action` with the parent directory of `checked_path` and its file name.
    fn with_parent<T>(
        &self,
        checked_path: &CheckedPath,
        create_parents: bool,
        action: impl FnOnce(&Dir, &str) -> io::Result<T>,
    ) -> io::Result<T> {
        let (directories, name) = checked_path.split();
        let mut opened = None;
        for directory in directories {
            let parent = opened.as_ref().unwrap_or(&self.root);
            if create_parents {
                create_directory(parent, directory)?;
            }
            opened = Some(parent.open_dir_nofollow(directory)?);
        }
        action(opened.as_ref().unwrap_or(&self.root), if name.is_empty() { "." } else { name })
    }

    pub fn get_metadata(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        match self.with_parent(checked_path, false, |directory, name| directory.symlink_metadata(name)) {
            Ok(metadata) => Ok(Some(convert_metadata(&metadata))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(convert_io_error(checked_path.path())(error)),
        }
    }
}

impl Storage for Disk<'_> {
    async fn stat(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        self.get_metadata(checked_path)
    }

    async fn list(&self, checked_path: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        let entries = self
            .with_parent(checked_path, false, |directory, name| directory.open_dir_nofollow(name)?.entries());
        let mut listed = Vec::new();
        for entry in entries.map_err(convert_io_error(checked_path.path()))? {
            self.budget.spend(ENTRY_COST)?;
            let entry = entry.map_err(convert_io_error(checked_path.path()))?;
            // A non-UTF-8 name cannot be addressed, but still makes its directory non-empty.
            match (entry.file_name().into_string(), entry.metadata()) {
                (Ok(name), Ok(metadata)) => listed.push((name, convert_metadata(&metadata))),
                _ => listed.push((String::new(), Meta { kind: Kind::Special, size: 0, modified_us: 0 })),
            }
        }
        Ok(listed)
    }

    async fn read(&self, checked_path: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        let opened = self.with_parent(checked_path, false, |directory, name| {
            open_regular_file(directory, name, OpenOptions::new().read(true))
        });
        let (mut file, size) = opened.map_err(convert_io_error(checked_path.path()))?;
        let length = length.min(size.saturating_sub(offset));
        self.budget.spend(length)?;
        let mut reservation = BufferReservation::default();
        let reserved = reservation.reserve_blocking(length as usize);
        reserved.map_err(|error| ScriptError::new(ErrorName::BusyError, error.to_string()))?;
        let mut bytes = Vec::with_capacity(length as usize);
        if offset > 0 {
            file.seek(SeekFrom::Start(offset)).map_err(convert_io_error(checked_path.path()))?;
        }
        file.into_std()
            .take(length)
            .read_to_end(&mut bytes)
            .map_err(convert_io_error(checked_path.path()))?;
        Ok(bytes.into())
    }

    async fn write(&self, checked_path: &CheckedPath, data: Bytes, mode: WriteMode) -> Result<()> {
        let written = self.with_parent(checked_path, true, |directory, name| match mode {
            WriteMode::Append if directory.exists(name) => {
                let (file, _) = open_regular_file(directory, name, OpenOptions::new().append(true))?;
                append_to_file(file.into_std(), &data)
            }
            _ => replace_file(directory, name, &data),
        });
        written.map_err(convert_io_error(checked_path.path()))
    }

    async fn make_dir(&self, checked_path: &CheckedPath) -> Result<()> {
        self.with_parent(checked_path, true, create_directory).map_err(convert_io_error(checked_path.path()))
    }

    async fn remove(&self, checked_path: &CheckedPath) -> Result<()> {
        self.with_parent(checked_path, false, remove_entry).map_err(convert_io_error(checked_path.path()))
    }

    async fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> Result<()> {
        let moved = self.with_parent(from, false, |source, old| {
            self.with_parent(to, true, |target, new| source.rename(old, target, new))
        });
        moved.map_err(convert_io_error(from.path()))
    }

    async fn resolve(&self, checked_path: &CheckedPath, last: bool) -> Result<Option<String>> {
        if self.has_links { super::links::resolve(&self.root, checked_path, last) } else { Ok(None) }
    }

    async fn yield_now(&self) -> Result<()> {
        self.budget.spend(0)
    }
}

fn convert_metadata(metadata: &Metadata) -> Meta {
    let modified_us = metadata
        .modified()
        .map_or(0, |time| onemcp_system::time::to_unix_time(time.into_std()).as_micros() as u64);
    match metadata.file_type() {
        kind if kind.is_file() => Meta::file(metadata.len(), modified_us),
        kind if kind.is_dir() => Meta::directory(modified_us),
        kind => {
            Meta { kind: if kind.is_symlink() { Kind::Link } else { Kind::Special }, size: 0, modified_us }
        }
    }
}

/// Opens a regular file and returns its size. Without `nonblock`, opening a FIFO would block this thread.
fn open_regular_file(directory: &Dir, name: &str, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let file = directory.open_with(name, options.follow(FollowSymlinks::No).nonblock(true))?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(ErrorKind::InvalidInput.into()) }
}

fn create_directory(parent: &Dir, name: &str) -> io::Result<()> {
    parent
        .create_dir(name)
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

/// Removes a file, a link, or a directory recursively.
pub(super) fn remove_entry(directory: &Dir, name: &str) -> io::Result<()> {
    if directory.symlink_metadata(name)?.is_dir() {
        directory.remove_dir_all(name)
    } else {
        directory.remove_file_or_symlink(name)
    }
}

/// Converts an I/O error to a script error. Only its kind is used, because its text may contain a host path.
pub(super) fn convert_io_error(path: impl AsRef<str>) -> impl FnOnce(io::Error) -> ScriptError {
    move |error| match error.kind() {
        ErrorKind::NotFound => not_found(path),
        ErrorKind::PermissionDenied => FsError::NotPermitted.error_at(
            path,
            "The host does not permit it. Searches skip the paths in policy.filesystem.deny.",
        ),
        ErrorKind::NotADirectory => {
            FsError::NotDirectory.error_at(path, "Part of the path is not a directory.")
        }
        ErrorKind::IsADirectory => FsError::IsDirectory.error_at(path, "It is a directory."),
        ErrorKind::DirectoryNotEmpty => FsError::NotEmpty.error_at(path, "Remove its contents first."),
        ErrorKind::InvalidInput => {
            FsError::Invalid.error_at(path, "It is not a regular file, so it cannot be opened.")
        }
        ErrorKind::InvalidFilename => {
            FsError::NameTooLong.error_at(path, "The host cannot use this name. Choose another.")
        }
        ErrorKind::ReadOnlyFilesystem => FsError::ReadOnly.error_at(path, "The host's disk is read-only."),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            FsError::NoSpace.error_at(path, "The host's disk is full.")
        }
        ErrorKind::FileTooLarge => {
            FsError::TooLarge.error_at(path, "It exceeds the host's file size limit (ulimit -f).")
        }
        ErrorKind::CrossesDevices => {
            FsError::CrossDevice.error_at(path, "Read the file, write it there, then remove it here.")
        }
        _ => {
            tracing::warn!(%error, path = ?path.as_ref(), "a file operation failed");
            FsError::Io.error_at(path, "Try again. The relay's log has the cause.")
        }
    }
}
