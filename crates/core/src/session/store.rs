//! The interface to session storage: the local disk, or JetStream in a cluster.

use futures::future::BoxFuture;
use onemcp_vfs::SessionFiles;

use super::record::SessionRecord;

pub type StoreFuture<'a, T> = BoxFuture<'a, anyhow::Result<T>>;

/// Returns true if the session with the given ID is loaded in this process.
pub type IsSessionLoaded = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub trait SessionStore: Send + Sync {
    /// Returns the empty filesystem of a new session. It is called on a run's hot path, so it performs no I/O.
    fn create_files(&self, id: &str) -> SessionFiles;

    fn load_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, SessionFiles>;

    fn has_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, bool>;

    fn read_record<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<SessionRecord>>;

    fn write_record<'a>(&'a self, id: &'a str, record: SessionRecord) -> StoreFuture<'a, ()>;

    /// Removes a session's record and files.
    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()>;

    /// Returns the last time at which the store was unavailable, in Unix milliseconds. No session could be used
    /// or renewed until then, so idle time counts only from it.
    fn get_last_outage(&self) -> u64 {
        0
    }

    /// Removes each session whose record has expired, unless it is loaded.
    fn remove_expired(&self, is_loaded: IsSessionLoaded) -> StoreFuture<'_, ()>;
}
