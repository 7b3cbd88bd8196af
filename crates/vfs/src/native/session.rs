//! One session's files on disk, shared by its runs and with other processes.

use std::path::PathBuf;
use std::sync::Arc;

use onemcp_protocol::files::FileRequest;
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Payload};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::Observer;
use super::budget::{IoBudget, run_blocking, unwrap_ready};
use super::disk::{Disk, convert_io_error, remove_entry};
use super::generated::GeneratedStorage;
use super::history::History;
use super::state::{FILES, State, ignore_not_found};
use super::transaction::{Transaction, TransactionEffects};
use super::unsynced::UnsyncedPaths;
use crate::layout::{Layout, StorageId};
use crate::route::changes_files;
use crate::sync::Event;
use crate::volume::{Usage, Volume};
use crate::{FileVersions, FsError, Kind, Result};

/// A request with more edits than this is not attempted inline.
const MAX_INLINE_EDITS: usize = 16;

/// A session's own files. It holds no descriptor between requests, and creates its directory on the first
/// write.
#[derive(Clone)]
pub struct SessionFiles(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub dir: PathBuf,
    /// Queues this process's requests fairly. The lock on the state file excludes other processes.
    lock: Arc<RwLock<()>>,
    observer: Option<Arc<dyn Observer>>,
    pub history: Mutex<History>,
    unsynced: Mutex<UnsyncedPaths>,
}

/// A shared lock on the session's files. `state` is `None` if the directory does not exist.
pub(super) struct ReadGuard {
    pub state: Option<State>,
    _lock: OwnedRwLockReadGuard<()>,
}

/// An exclusive lock. If it is dropped before [`SessionFiles::commit`], the next holder rolls the change
/// back.
pub(super) struct WriteGuard {
    pub state: State,
    observed: bool,
    lock: OwnedRwLockWriteGuard<()>,
}

/// An applied but uncommitted change.
pub(super) struct Staged {
    pub done: TransactionEffects,
    usage: Usage,
}

impl SessionFiles {
    /// Stores the session's files in `dir/files`. Also uses `dir/tmp` and `dir/files.state`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self::with_observer(dir.into(), None)
    }

    /// As [`SessionFiles::new`], with an observer of the changes made through this value and its clones.
    pub fn observed(dir: impl Into<PathBuf>, observer: Arc<dyn Observer>) -> Self {
        Self::with_observer(dir.into(), Some(observer))
    }

    fn with_observer(dir: PathBuf, observer: Option<Arc<dyn Observer>>) -> Self {
        Self(Arc::new(Shared {
            dir,
            lock: Arc::default(),
            observer,
            history: Mutex::default(),
            unsynced: Mutex::default(),
        }))
    }

    /// Whether the session holds no file or directory.
    pub fn is_empty(&self) -> bool {
        std::fs::read_dir(self.0.dir.join(FILES)).map_or(true, |mut entries| entries.next().is_none())
    }

    /// Returns the path and size of every file, regardless of policy.
    pub async fn list(&self) -> Result<Vec<(String, u64)>> {
        let read_guard = self.lock_for_read().await?;
        let events = run_blocking(move |budget| read_guard.list_events(&Policy::default(), budget)).await?;
        let files = events.into_iter().filter_map(|event| match event {
            Event::File { path, size, .. } => Some((path.into(), size)),
            _ => None,
        });
        Ok(files.collect())
    }

    /// Makes this process's changes survive a power failure. It performs no I/O if there are none.
    pub async fn sync(&self) -> Result<()> {
        if self.0.unsynced.lock().is_empty() {
            return Ok(());
        }
        let (read_guard, shared) = (self.lock_for_read().await?, self.0.clone());
        run_blocking(move |_| {
            // The paths stay recorded until they are synced, so that a concurrent caller does not return early.
            let paths = shared.unsynced.lock().clone();
            ignore_not_found(paths.sync(&shared.dir)).map_err(convert_io_error("/"))?;
            *shared.unsynced.lock() = UnsyncedPaths::default();
            drop(read_guard);
            Ok(())
        })
        .await
    }

    /// Handles a request whose paths are absolute, as if no mount or other storage existed below them.
    pub async fn answer(&self, policy: &Policy, request: FileRequest, versions: &FileVersions) -> Answer {
        if changes_files(&request) {
            return self.apply_change(policy, request, versions).await;
        }
        let read_guard = self.lock_for_read().await?;
        if !matches!(request, FileRequest::Search(_)) {
            match read_guard.answer(policy, &request, versions, &IoBudget::inline()) {
                Err(error) if FsError::Again.matches(&error) => {}
                answer => return answer,
            }
        }
        let (policy, versions) = (policy.clone(), versions.clone());
        run_blocking(move |budget| read_guard.answer(&policy, &request, &versions, budget)).await
    }

    async fn apply_change(&self, policy: &Policy, request: FileRequest, versions: &FileVersions) -> Answer {
        let mut write_guard = self.lock_for_write().await?;
        if !matches!(&request, FileRequest::Edit { edits, .. } if edits.len() > MAX_INLINE_EDITS) {
            let staged = write_guard
                .stage(policy, &IoBudget::inline(), |volume| apply_request(volume, &request, versions));
            match staged {
                Err(error) if FsError::Again.matches(&error) => {}
                staged => return self.commit(write_guard, staged?, None, false).await,
            }
        }
        let (policy, versions) = (policy.clone(), versions.clone());
        let work = move |budget: &IoBudget| {
            let staged =
                write_guard.stage(&policy, budget, |volume| apply_request(volume, &request, &versions))?;
            Ok((write_guard, staged))
        };
        let (write_guard, staged) = run_blocking(work).await?;
        self.commit(write_guard, staged, None, true).await
    }

    pub(super) async fn lock_for_read(&self) -> Result<ReadGuard> {
        let lock = self.0.lock.clone().read_owned().await;
        let state = State::lock_shared(&self.0.dir).await.map_err(convert_io_error("/"))?;
        if !state.as_ref().is_some_and(|state| state.needs_recovery) {
            return Ok(ReadGuard { state, _lock: lock });
        }
        drop((state, lock));
        let WriteGuard { state, lock, .. } = self.lock_for_write().await?;
        Ok(ReadGuard { state: Some(state), _lock: lock.downgrade() })
    }

    pub(super) async fn lock_for_write(&self) -> Result<WriteGuard> {
        let lock = self.0.lock.clone().write_owned().await;
        let state = State::lock_exclusive(&self.0.dir).await.map_err(convert_io_error("/"))?;
        let mut write_guard = WriteGuard { state, observed: self.0.observer.is_some(), lock };
        if write_guard.state.needs_recovery {
            write_guard = run_blocking(|budget| write_guard.recover(budget).map(|()| write_guard)).await?;
        }
        Ok(write_guard)
    }

    /// Commits `staged`. `tag` identifies a browser's commit with no concurrent change before it; `large`
    /// moves the cleanup to a blocking thread.
    pub(super) async fn commit(
        &self,
        mut write_guard: WriteGuard,
        staged: Staged,
        tag: Option<u64>,
        large: bool,
    ) -> Answer {
        let Staged { done: TransactionEffects { events, changes, discarded, revision }, usage } = staged;
        if events.is_empty() {
            return Ok(Payload::None);
        }
        if let Some(observer) = &self.0.observer
            && let Err(error) = observer.changed(changes).await
        {
            run_blocking(move |budget| write_guard.recover(budget)).await?;
            return Err(error);
        }
        let before = write_guard.state.header.revision;
        write_guard.state.commit(revision, usage).map_err(convert_io_error("/"))?;
        // With an observer, the directory is only a cache of what the observer stores.
        if self.0.observer.is_none() {
            let mut unsynced = self.0.unsynced.lock();
            events.iter().for_each(|event| unsynced.record(event));
        }
        self.0.history.lock().record(before, revision, tag, events);
        let large = large && !discarded.is_empty();
        // The change is committed even if this fails: the next lock holder cleans up.
        let clean_up = move || {
            let WriteGuard { state, .. } = &write_guard;
            let emptied =
                discarded.iter().try_for_each(|name| ignore_not_found(remove_entry(&state.dir, name)));
            emptied.and_then(|()| state.clear()).map_err(convert_io_error("/"))
        };
        drop(if large { run_blocking(move |_| clean_up()).await } else { clean_up() });
        Ok(Payload::None)
    }
}

fn apply_request(
    volume: &mut Volume<'_, Transaction<'_>>,
    request: &FileRequest,
    versions: &FileVersions,
) -> Result<()> {
    unwrap_ready(
        volume.handle_with_versions(request, versions, |transaction| transaction.end_request().map(drop)),
    )
    .map(drop)
}

impl ReadGuard {
    pub fn open_disk<'a>(&self, budget: &'a IoBudget) -> Result<Option<Disk<'a>>> {
        let root = self.state.as_ref().map(|state| state.dir.open_dir(FILES).map_err(convert_io_error("/")));
        Ok(root.transpose()?.map(|root| Disk::private(root, budget)))
    }

    fn answer(
        &self,
        policy: &Policy,
        request: &FileRequest,
        versions: &FileVersions,
        budget: &IoBudget,
    ) -> Answer {
        match self.open_disk(budget)? {
            Some(disk) => super::handle_unmetered(policy, StorageId::Session, &disk, request, Some(versions)),
            None => super::handle_unmetered(
                policy,
                StorageId::Session,
                &GeneratedStorage::new(&(), budget),
                request,
                Some(versions),
            ),
        }
    }

    /// Lists everything that `policy` exposes, parents first.
    pub fn list_events(&self, policy: &Policy, budget: &IoBudget) -> Result<Vec<Event>> {
        let (Some(disk), layout) = (self.open_disk(budget)?, Layout::new(policy)) else {
            return Ok(Vec::new());
        };
        let volume = Volume::new(&layout, StorageId::Session, &disk);
        unwrap_ready(async {
            let (root, meta) = volume.lookup("/").await?;
            let (mut walk, mut events) = (volume.walk(&root, meta).await?, Vec::new());
            while let Some(visit) = walk.next(&volume, |_| true).await? {
                let (path, size, modified_us) =
                    (visit.checked_path.path().clone(), visit.meta.size, visit.meta.modified_us);
                let is_directory = visit.meta.kind == Kind::Directory;
                events.push(if is_directory {
                    Event::Directory { path, modified_us }
                } else {
                    Event::File { path, size, modified_us }
                });
            }
            Ok(events)
        })
    }
}

impl WriteGuard {
    /// Runs `work` on the files under `policy`, and rolls back if it fails.
    pub fn stage(
        &mut self,
        policy: &Policy,
        budget: &IoBudget,
        work: impl FnOnce(&mut Volume<'_, Transaction<'_>>) -> Result<()>,
    ) -> Result<Staged> {
        let (layout, transaction) =
            (Layout::new(policy), Transaction::begin(&self.state, self.observed, budget)?);
        let mut volume = Volume::new(&layout, StorageId::Session, &transaction);
        volume.usage = Some(self.state.header.usage);
        let usage = work(&mut volume).map(|()| volume.usage.unwrap_or_default());
        let done = transaction.end();
        if usage.is_err() && self.state.has_steps().map_err(convert_io_error("/"))? {
            self.state.recover().map_err(convert_io_error("/"))?;
        }
        Ok(Staged { done, usage: usage? })
    }

    /// Rolls back an interrupted change, and measures a directory that has no usage totals yet.
    fn recover(&mut self, budget: &IoBudget) -> Result<()> {
        self.state.recover().map_err(convert_io_error("/"))?;
        if !self.state.is_new() {
            return Ok(());
        }
        let policy = Policy::default();
        let Staged { usage, .. } = self.stage(&policy, budget, |volume| {
            let (root, meta) = unwrap_ready(volume.lookup("/"))?;
            volume.usage = Some(unwrap_ready(volume.measure(&root, meta))?);
            Ok(())
        })?;
        self.state.commit(self.state.next_timestamp(), usage).map_err(convert_io_error("/"))
    }
}
