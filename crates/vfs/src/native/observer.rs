//! A hook for replicating a session's changes to another store.

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{Result, VPath};

/// One change to a session's files. Missing parent directories are implied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `content` is the whole file, after an append too.
    Written {
        path: VPath,
        content: Bytes,
    },
    Directory {
        path: VPath,
    },
    /// A file, or a directory with its contents.
    Removed {
        path: VPath,
    },
    Renamed {
        from: VPath,
        to: VPath,
    },
}

/// Receives each change before it is acknowledged.
pub trait Observer: Send + Sync {
    /// Receives the changes of one request or one browser run, in order. The session's files stay locked
    /// until it completes. An error rolls the changes back and is returned to the script.
    fn changed(&self, changes: Vec<Change>) -> BoxFuture<'_, Result<()>>;
}
