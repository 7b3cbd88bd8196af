//! The interface to the small values that the replicas of a cluster share: tokens, saved approvals and logins.

use std::io;
use std::pin::Pin;

pub type StateFuture<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// A key that was never written has the revision 0. A deleted key has a revision and no data.
#[derive(Default)]
pub struct StateEntry {
    pub revision: u64,
    pub data: Vec<u8>,
}

/// A key is `COLLECTION.ID`, where both parts are alphanumeric. No read is stale.
pub trait ClusterState: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> StateFuture<'a, StateEntry>;

    /// Returns the data of each key of `collection` that is not deleted.
    fn list<'a>(&'a self, collection: &'a str) -> StateFuture<'a, Vec<Vec<u8>>>;

    /// Returns the new revision, or `None` if `expected_revision` is given and is not the key's.
    fn write<'a>(
        &'a self,
        key: &'a str,
        data: Vec<u8>,
        expected_revision: Option<u64>,
    ) -> StateFuture<'a, Option<u64>>;
}
