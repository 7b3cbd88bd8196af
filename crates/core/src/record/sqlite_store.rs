//! Stores runs in `runs.db`, which all processes of a home share. Concurrent writes share one commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use futures::future::BoxFuture;
use onemcp_system::process_lock::ProcessLock;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::database::Database;
use super::header::RunHeader;
use super::store::{RecordWrite, RunStore, StoreFuture, StoredRun};

/// How long a record that nobody waits for is kept in memory, so that many share one commit.
const BATCH_DELAY: Duration = Duration::from_millis(100);

type Acknowledgement = oneshot::Sender<anyhow::Result<Option<u64>>>;

pub struct SqliteRunStore(Arc<Shared>);

struct Shared {
    path: PathBuf,
    process_lock: ProcessLock,
    /// Opened on first use.
    database: Mutex<Option<Database>>,
    queue: Mutex<Vec<(RecordWrite, Option<Acknowledgement>)>>,
}

impl SqliteRunStore {
    pub fn new(home: &Path) -> Self {
        let (path, process_lock) = (home.join("runs.db"), ProcessLock::new(home));
        Self(Arc::new(Shared { path, process_lock, database: Mutex::default(), queue: Mutex::default() }))
    }

    pub async fn remove_session(&self, session_id: &str) -> anyhow::Result<()> {
        let session_id = session_id.to_owned();
        self.query(move |database| database.remove_session(&session_id)).await
    }

    /// Commits the queue, and runs `query` on a blocking thread. Without a file, the result is the default.
    async fn query<T: Default + Send + 'static>(
        &self,
        query: impl FnOnce(&mut Database) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let shared = self.0.clone();
        let run_query = move || {
            let mut database = shared.database.lock();
            shared.commit_queue(&mut database);
            if database.is_none() && !shared.path.exists() {
                return Ok(T::default());
            }
            query(shared.open(&mut database)?)
        };
        spawn_blocking(run_query).await?.context("cannot read runs.db")
    }
}

impl Shared {
    fn open<'a>(&self, database: &'a mut Option<Database>) -> anyhow::Result<&'a mut Database> {
        match database {
            Some(database) => Ok(database),
            None => Ok(database.insert(Database::open(&self.path)?)),
        }
    }

    fn commit_queue(&self, database: &mut Option<Database>) {
        let (writes, acknowledgements): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *self.queue.lock()).into_iter().unzip();
        if writes.is_empty() {
            return;
        }
        let result = self.open(database).and_then(|database| {
            if acknowledgements.iter().any(Option::is_some) {
                self.process_lock.acquire()?;
            }
            database.write_all(&writes)
        });
        if let Err(error) = &result {
            tracing::warn!(target: "onemcp::record", "cannot write {}: {error:#}", self.path.display());
        }
        for (index, acknowledgement) in acknowledgements.into_iter().enumerate() {
            let revision = result.as_ref().map(|revisions| revisions[index]);
            let revision = revision.map_err(|error| anyhow!("cannot write runs.db: {error}"));
            drop(acknowledgement.map(|sender| sender.send(revision)));
        }
    }

    fn spawn_commit(self: Arc<Self>) -> tokio::task::JoinHandle<()> {
        spawn_blocking(move || self.commit_queue(&mut self.database.lock()))
    }
}

impl RunStore for SqliteRunStore {
    fn get_owner_id(&self) -> String {
        self.0.process_lock.id().into()
    }

    fn is_other_live_owner<'a>(&'a self, owner: &'a str) -> BoxFuture<'a, bool> {
        let lock = &self.0.process_lock;
        async move { owner != lock.id() && lock.is_alive(owner) }.boxed()
    }

    fn write(&self, write: RecordWrite) -> StoreFuture<'_, Option<u64>> {
        let (sender, acknowledgement) = oneshot::channel();
        self.0.queue.lock().push((write, Some(sender)));
        drop(self.0.clone().spawn_commit());
        async { acknowledgement.await? }.boxed()
    }

    fn write_later(&self, write: RecordWrite) {
        let mut queue = self.0.queue.lock();
        queue.push((write, None));
        if queue.len() == 1 {
            let shared = self.0.clone();
            tokio::spawn(tokio::time::sleep(BATCH_DELAY).map(|()| drop(shared.spawn_commit())));
        }
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        self.0.clone().spawn_commit().map(drop).boxed()
    }

    fn read<'a>(&'a self, run_id: &'a str, with_events: bool) -> StoreFuture<'a, Option<StoredRun>> {
        let run_id = run_id.to_owned();
        self.query(move |database| database.read(&run_id, with_events)).boxed()
    }

    fn list_open<'a>(&'a self, scope: Option<&'a str>) -> StoreFuture<'a, Vec<RunHeader>> {
        let scope = scope.map(str::to_owned);
        self.query(move |database| database.list_open(scope.as_deref())).boxed()
    }

    fn list_recent(&self, max_count: usize) -> StoreFuture<'_, Vec<RunHeader>> {
        self.query(move |database| database.list_recent(max_count)).boxed()
    }

    fn request_cancellation<'a>(&'a self, run_id: &'a str) -> StoreFuture<'a, ()> {
        let run_id = run_id.to_owned();
        self.query(move |database| database.set_cancel_requested(&run_id, true).map(drop)).boxed()
    }

    fn take_cancellation<'a>(&'a self, run_id: &'a str) -> StoreFuture<'a, bool> {
        let run_id = run_id.to_owned();
        self.query(move |database| database.set_cancel_requested(&run_id, false)).boxed()
    }
}
