//! Handles the file requests of one run in a browser.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use onemcp_protocol::Blob;
use onemcp_protocol::files::{FileRequest, LOCAL_DIR, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Halt};

use super::blocks::Fetcher;
use super::draft::Draft;
use super::entry_log::EntryLog;
use super::replica::{Snapshot, SyncError};
use super::tree::{Content, Node};
use super::{Head, Mirror, Op, RelayConnection, Replica, max_ops};
use crate::access::Operation;
use crate::error::not_found;
use crate::layout::{Layout, StorageId};
use crate::route::{changes_files, route};
use crate::volume::Volume;
use crate::{CheckedPath, FileVersions, FsError, Meta, Result, Storage, VPath};

/// How often a request is retried when concurrent runs change the files that it reads.
const MAX_RETRIES: usize = 16;
/// Before it overwrites a file that it has read, a run refreshes a snapshot that is older than this. A conflict
/// is then an error that the script can catch, instead of a rejected commit.
const MAX_SNAPSHOT_AGE_US: u64 = 10_000;

/// A session's filesystem as one run in a browser sees it. Dropping it discards what the run wrote.
pub struct Run<M, L> {
    pub(super) replica: Rc<Replica<M>>,
    pub(super) connection: L,
    pub(super) draft: RefCell<Draft>,
    head: Head,
    policy: Policy,
    cwd: String,
    /// Whether `draft` is initialized. A run that uses no files makes no request.
    is_initialized: Cell<bool>,
    touched_local: Cell<bool>,
    prefetch_count: Cell<usize>,
    pub(super) cached_copies: Cell<usize>,
    versions: FileVersions,
    /// The relay's timestamp for each file that the run read and then overwrote.
    pub(super) preconditions: RefCell<BTreeMap<VPath, Option<u64>>>,
    refreshed_at_us: Cell<u64>,
    entries: RefCell<EntryLog>,
}

impl<M: Mirror, L: RelayConnection> Run<M, L> {
    /// `head` is the state that was sent with the capsule.
    pub fn new(replica: Rc<Replica<M>>, head: Head, policy: Policy, cwd: String, connection: L) -> Self {
        // A commit can be identified by its tag only until the next commit, so record it even if no file is
        // used.
        let known = replica.find_snapshot(head);
        let (is_initialized, draft) =
            (Cell::new(known.is_some()), RefCell::new(Draft::new(known.unwrap_or_default())));
        Self {
            versions: FileVersions::default(),
            entries: RefCell::default(),
            preconditions: RefCell::default(),
            refreshed_at_us: Cell::new(replica.mirror.now()),
            replica,
            connection,
            draft,
            head,
            policy,
            cwd,
            is_initialized,
            touched_local: Cell::new(false),
            prefetch_count: Cell::new(0),
            cached_copies: Cell::new(0),
        }
    }

    /// Returns true if the run read anything from `/local`, in which case the backend cannot replay it.
    pub fn touched_local(&self) -> bool {
        self.touched_local.get()
    }

    /// Returns the encoded journal entries of the requests to the session's files, unless there were too many.
    pub fn encode_entries(&self) -> Option<Blob> {
        self.entries.borrow().encode()
    }

    /// Handles a request. `foreign` sends requests for mounts and `/tools` to the broker.
    /// `request_id` is the engine's ID of the request. A change to `/local` waits for `before_local_change`.
    pub async fn apply<Response: Future<Output = std::result::Result<Answer, Halt>>>(
        &self,
        request_id: u32,
        request: FileRequest,
        foreign: impl Fn(FileRequest) -> Response,
        before_local_change: impl AsyncFn(),
    ) -> std::result::Result<Answer, Halt> {
        let (layout, foreign, before_local_change) =
            (&Layout::new(&self.policy), &foreign, &before_local_change);
        let local = || Volume::new(layout, StorageId::Local, &self.replica.local);
        let has_local = async {
            let Ok(root) = local().check_path(LOCAL_DIR, Operation::Traverse).await else { return false };
            let has_files = self.replica.local.names(&root).await.is_ok_and(|names| !names.is_empty());
            self.touched_local.set(self.touched_local.get() || has_files);
            has_files
        };
        let send = |storage_id, request| async move {
            match storage_id {
                StorageId::Session => {
                    let answer = self.answer(layout, &request).await?;
                    self.entries.borrow_mut().add(request_id, &request, &answer);
                    Ok(answer)
                }
                StorageId::Routines | StorageId::Mount(_) | StorageId::Tools => foreign(request).await,
                StorageId::Local => {
                    self.touched_local.set(true);
                    if changes_files(&request) {
                        before_local_change().await;
                    }
                    let handle = async {
                        let _guard = self.replica.local.lock(changes_files(&request)).await?;
                        local().handle_with_versions(&request, &self.versions, |_| Ok(())).await
                    };
                    Ok(handle.await)
                }
            }
        };
        route(layout, &self.cwd, request, has_local, send).await
    }

    async fn answer(&self, layout: &Layout<'_>, request: &FileRequest) -> std::result::Result<Answer, Halt> {
        let checked_path = self.versions.find_checked_path(request);
        let is_outdated =
            || self.replica.mirror.now().abs_diff(self.refreshed_at_us.get()) > MAX_SNAPSHOT_AGE_US;
        let needs_refresh = !self.is_initialized.get() || (checked_path.is_some() && is_outdated());
        let mut failure = needs_refresh.then_some(SyncError::Stale);
        for _ in 0..MAX_RETRIES {
            match failure {
                Some(SyncError::Disconnected(halt)) => return Err(halt),
                Some(SyncError::Rejected(error)) => return Ok(Err(error)),
                Some(SyncError::Stale) => {
                    failure = self
                        .replica
                        .refresh(&self.connection, layout, self.head.view)
                        .await
                        .map(|base| self.rebase(base))
                        .err();
                    if failure.is_some() {
                        continue;
                    }
                }
                None => {}
            }
            let storage = DraftStorage { run: self, failure: Cell::new(None) };
            let mut volume = Volume::new(layout, StorageId::Session, &storage);
            volume.usage = Some(self.draft.borrow().usage);
            let origin = checked_path.as_ref().map(|path| self.draft.borrow().original_path(path));
            let answer = volume.handle_with_versions(request, &self.versions, |_| Ok(())).await;
            if let (Ok(_), Some(origin)) = (&answer, origin) {
                let draft = self.draft.borrow();
                let modified_us = draft
                    .base
                    .tree
                    .file(&origin)
                    .and_then(|file| file.base.as_ref())
                    .map(|base| base.modified_us.get());
                self.preconditions.borrow_mut().entry(origin).or_insert(modified_us);
            }
            self.draft.borrow_mut().usage = volume.usage.unwrap_or_default();
            failure = storage.failure.take();
            if failure.is_none() {
                return Ok(answer);
            }
        }
        Ok(Err(FsError::Again
            .error_at("/", "Other runs keep changing the files that this one reads. Try again.")))
    }

    fn rebase(&self, base: Snapshot) {
        let draft = self.draft.borrow().rebase(base, self.replica.mirror.now());
        self.draft.replace(draft);
        self.is_initialized.set(true);
        self.refreshed_at_us.set(self.replica.mirror.now());
    }

    /// Reads `range` of the relay's `content`, which the run sees at `path`.
    pub(super) async fn fetch(
        &self,
        path: &VPath,
        content: &Rc<Content>,
        range: Range<u64>,
    ) -> std::result::Result<Vec<u8>, SyncError> {
        let (origin, tree) = {
            let draft = self.draft.borrow();
            (draft.original_path(path), draft.base.tree.clone())
        };
        let fetcher = Fetcher {
            mirror: &self.replica.mirror,
            connection: &self.connection,
            tree: &tree,
            prefetch_count: &self.prefetch_count,
            cached_copies: &self.cached_copies,
        };
        fetcher.read(&origin, content, range).await
    }
}

/// The draft as a storage, for one attempt at one request.
struct DraftStorage<'a, M, L> {
    run: &'a Run<M, L>,
    /// The synchronization error that ended the attempt, if any.
    failure: Cell<Option<SyncError>>,
}

impl<M: Mirror, L: RelayConnection> DraftStorage<'_, M, L> {
    fn change(&self, checked_path: &CheckedPath, change: impl FnOnce(&mut Draft, u64)) -> Result<()> {
        let (mut draft, max_operations) = (self.run.draft.borrow_mut(), max_ops(&self.run.policy.limits()));
        if draft.ops.len() as u64 >= max_operations {
            let hint = format!(
                "A run in a browser may make, move or remove files {max_operations} times (this grows with \
                 policy.limits.sessionFiles). Split the work over several runs."
            );
            return Err(FsError::NoSpace.error_at(checked_path.path(), hint));
        }
        change(&mut draft, self.run.replica.mirror.now());
        Ok(())
    }
}

impl<M: Mirror, L: RelayConnection> Storage for DraftStorage<'_, M, L> {
    async fn stat(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        Ok(self.run.draft.borrow().tree.get(checked_path.path()).map(Node::meta))
    }

    async fn list(&self, checked_path: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        match self.run.draft.borrow().tree.get(checked_path.path()) {
            Some(Node::Directory(directory)) => {
                Ok(directory.entries.iter().map(|(name, node)| (name.to_string(), node.meta())).collect())
            }
            _ => Err(not_found(checked_path.path())),
        }
    }

    async fn read(&self, checked_path: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        let file = self
            .run
            .draft
            .borrow()
            .tree
            .file(checked_path.path())
            .cloned()
            .ok_or_else(|| not_found(checked_path.path()))?;
        let (end, base_size) = (offset.saturating_add(length), file.base_size());
        let mut bytes = match &file.base {
            Some(base) if offset < base_size => {
                self.run.fetch(checked_path.path(), base, offset..end.min(base_size)).await.map_err(
                    |failure| {
                        self.failure.set(Some(failure));
                        FsError::Again.error_at(checked_path.path(), "Try again.")
                    },
                )?
            }
            _ => Vec::new(),
        };
        if let Some(written) = &file.written {
            let written_bytes = written.bytes.borrow();
            let clamp = |at: u64| at.saturating_sub(base_size).min(written_bytes.len() as u64) as usize;
            bytes.extend_from_slice(&written_bytes[clamp(offset)..clamp(end)]);
        }
        Ok(bytes.into())
    }

    async fn write(&self, checked_path: &CheckedPath, data: Bytes, mode: WriteMode) -> Result<()> {
        self.change(checked_path, |draft, now| draft.write(checked_path.path(), data, mode, now))
    }

    async fn make_dir(&self, checked_path: &CheckedPath) -> Result<()> {
        self.change(checked_path, |draft, now| {
            draft.apply(Op::MakeDir { path: checked_path.path().clone() }, None, now)
        })
    }

    async fn remove(&self, checked_path: &CheckedPath) -> Result<()> {
        self.change(checked_path, |draft, now| {
            draft.apply(Op::Remove { path: checked_path.path().clone() }, None, now)
        })
    }

    async fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> Result<()> {
        let op = Op::Rename { from: from.path().clone(), to: to.path().clone() };
        self.change(from, |draft, now| draft.apply(op, None, now))
    }

    async fn yield_now(&self) -> Result<()> {
        self.run.replica.mirror.yield_now().await
    }
}
