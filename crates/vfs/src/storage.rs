//! The interface of a file store. Policy, quotas and most errors are handled by its callers.

use bytes::Bytes;
use onemcp_protocol::files::WriteMode;

use crate::{CheckedPath, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Link,
    /// A FIFO, socket or device. These are never opened.
    Special,
}

/// An entry's metadata.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Meta {
    pub kind: Kind,
    /// Zero for all but files.
    pub size: u64,
    /// The modification time, in Unix microseconds.
    pub modified_us: u64,
}

impl Meta {
    pub fn file(size: u64, modified_us: u64) -> Self {
        Self { kind: Kind::File, size, modified_us }
    }

    pub fn directory(modified_us: u64) -> Self {
        Self { kind: Kind::Directory, size: 0, modified_us }
    }
}

/// A tree of files. Only [`Storage::resolve`] follows links.
pub trait Storage {
    /// Returns `None` if the entry does not exist.
    fn stat(&self, checked_path: &CheckedPath) -> impl Future<Output = Result<Option<Meta>>>;

    /// A directory's entries, in any order.
    fn list(&self, checked_path: &CheckedPath) -> impl Future<Output = Result<Vec<(String, Meta)>>>;

    /// Returns fewer than `length` bytes only at the end of the file.
    fn read(
        &self,
        checked_path: &CheckedPath,
        offset: u64,
        length: u64,
    ) -> impl Future<Output = Result<Bytes>>;

    /// Creates missing parents, as [`Storage::make_dir`] and [`Storage::rename`] do.
    fn write(
        &self,
        checked_path: &CheckedPath,
        data: Bytes,
        mode: WriteMode,
    ) -> impl Future<Output = Result<()>>;

    fn make_dir(&self, checked_path: &CheckedPath) -> impl Future<Output = Result<()>>;

    /// Removes a directory recursively.
    fn remove(&self, checked_path: &CheckedPath) -> impl Future<Output = Result<()>>;

    /// Replaces any entry at `to`.
    fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> impl Future<Output = Result<()>>;

    /// Resolves the links in a path, in the form of [`CheckedPath::relative`]. Returns `None` if it has none.
    /// A link in the last segment is followed only if `last` is set.
    fn resolve(
        &self,
        _checked_path: &CheckedPath,
        _last: bool,
    ) -> impl Future<Output = Result<Option<String>>> {
        async { Ok(None) }
    }

    /// Called between the steps of long operations, to yield or to stop a cancelled one.
    fn yield_now(&self) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }
}
