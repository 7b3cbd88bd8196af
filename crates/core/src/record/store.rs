//! The interface to run storage: SQLite on one machine, or JetStream in a cluster.

use std::time::Duration;

use anyhow::bail;
use futures::future::BoxFuture;

use super::header::RunHeader;

/// How long a record is kept, unless the store's size limit removes it earlier.
pub const RETENTION: Duration = Duration::from_hours(7 * 24);
const MAX_UPDATE_ATTEMPTS: usize = 16;

pub type StoreFuture<'a, T> = BoxFuture<'a, anyhow::Result<T>>;

pub struct RecordWrite {
    pub header: RunHeader,
    /// An encoded batch of events, or nothing.
    pub events: Vec<u8>,
    /// The revision that the record must have, or 0 if it must not exist.
    pub expected_revision: u64,
    /// The earlier events are no longer needed.
    pub discards_events: bool,
    /// It must survive a power failure before it is acknowledged.
    pub is_durable: bool,
}

pub struct StoredRun {
    pub header: RunHeader,
    pub revision: u64,
    pub event_batches: Vec<Vec<u8>>,
}

pub trait RunStore: Send + Sync {
    /// Identifies this process as the owner of a run.
    fn get_owner_id(&self) -> String;

    /// Returns true if `owner` is another process that may still be executing its runs.
    fn is_other_live_owner<'a>(&'a self, owner: &'a str) -> BoxFuture<'a, bool>;

    /// Returns the record's new revision, or `None` if it does not have the expected one.
    fn write(&self, write: RecordWrite) -> StoreFuture<'_, Option<u64>>;

    /// Stores a new record without waiting. A crash may lose it.
    fn write_later(&self, write: RecordWrite);

    /// Waits for the records that were passed to [`Self::write_later`].
    fn flush(&self) -> BoxFuture<'_, ()>;

    /// `with_events` is false if only the header is needed.
    fn read<'a>(&'a self, run_id: &'a str, with_events: bool) -> StoreFuture<'a, Option<StoredRun>>;

    /// Lists the runs for which [`RunHeader::is_open`] is true, in `scope` or in all scopes, oldest first.
    fn list_open<'a>(&'a self, scope: Option<&'a str>) -> StoreFuture<'a, Vec<RunHeader>>;

    /// Lists up to `max_count` of the latest runs, oldest first.
    fn list_recent(&self, max_count: usize) -> StoreFuture<'_, Vec<RunHeader>>;

    /// Asks another process to cancel its run. In a cluster, a session's requests all reach its runs' owner.
    fn request_cancellation<'a>(&'a self, _run_id: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Returns true once for each call of [`Self::request_cancellation`].
    fn take_cancellation<'a>(&'a self, _run_id: &'a str) -> StoreFuture<'a, bool> {
        Box::pin(async { Ok(false) })
    }
}

/// Changes the header of a run that no process is executing. Returns false if there is no such run, or if `change`
/// does.
pub async fn update_header(
    store: &dyn RunStore,
    run_id: &str,
    change: impl Fn(&mut RunHeader) -> bool,
) -> anyhow::Result<bool> {
    for _ in 0..MAX_UPDATE_ATTEMPTS {
        let Some(StoredRun { mut header, revision, .. }) = store.read(run_id, false).await? else {
            return Ok(false);
        };
        if header.summary.ending.is_none() && store.is_other_live_owner(&header.owner).await
            || !change(&mut header)
        {
            return Ok(false);
        }
        let write = RecordWrite {
            header,
            events: Vec::new(),
            expected_revision: revision,
            discards_events: false,
            is_durable: false,
        };
        if store.write(write).await?.is_some() {
            return Ok(true);
        }
    }
    bail!("other processes keep changing the record of run {run_id}")
}
