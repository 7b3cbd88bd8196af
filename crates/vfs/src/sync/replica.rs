//! A browser's index of one session's files, and how it is updated from the relay.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use onemcp_protocol::step::{Halt, ScriptError, decode, encode};
use serde::de::DeserializeOwned;

use super::tree::{Content, Node};
use super::{Changes, Event, Head, OwnCommit, SyncRequest};
use crate::layout::Layout;
use crate::{CheckedPath, Result, Storage, VPath};

/// How many unconfirmed commits are remembered. Dropping one costs only a round trip.
const MAX_PENDING: usize = 4;

/// The connection from one browser run to its `Lease` on the relay.
pub trait RelayConnection {
    /// Sends a message and returns the reply.
    fn exchange(&self, body: Vec<u8>) -> impl Future<Output = std::result::Result<Vec<u8>, Halt>>;
}

/// A browser's storage, plus the clock and randomness that a replica needs.
pub trait Mirror: Storage {
    /// Writes each piece at its offset, creating the file and its parents, and truncates the file to at most
    /// `size`.
    fn patch(
        &self,
        checked_path: &CheckedPath,
        pieces: &[(u64, Bytes)],
        size: u64,
    ) -> impl Future<Output = Result<()>>;
    /// A directory's names. This can be much cheaper than [`Storage::list`].
    fn names(&self, checked_path: &CheckedPath) -> impl Future<Output = Result<Vec<String>>>;
    /// Excludes the changes of other runs and tabs, or with `is_exclusive` all their requests, until the guard is
    /// dropped.
    fn lock(&self, is_exclusive: bool) -> impl Future<Output = Result<impl Sized + use<Self>>>;
    /// Unix microseconds.
    fn now(&self) -> u64;
    /// A random number below 2^53.
    fn random(&self) -> u64;
}

/// Why a request to the relay failed.
pub(super) enum SyncError {
    /// The relay is unreachable, so the run cannot continue in this browser.
    Disconnected(Halt),
    Rejected(ScriptError),
    /// A file has changed on the relay since the run began.
    Stale,
}

pub(super) async fn send_request<T: DeserializeOwned>(
    connection: &impl RelayConnection,
    request: &SyncRequest,
) -> std::result::Result<T, SyncError> {
    let reply = connection.exchange(encode(request)).await.map_err(SyncError::Disconnected)?;
    decode::<Result<T>>(&reply).map_err(SyncError::Disconnected)?.map_err(SyncError::Rejected)
}

/// The relay's files at one revision.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub head: Head,
    pub tree: Node,
}

/// The files as they will be if a commit is accepted.
pub(super) struct PendingCommit {
    pub tag: u64,
    pub view: u64,
    pub tree: Node,
    pub ops: u64,
    /// The new contents, each with the index of its operation.
    pub new_contents: Vec<(usize, Rc<Content>)>,
}

/// One session in one browser worker, shared by its runs.
pub struct Replica<M> {
    /// Holds a copy of the session's files.
    pub(super) mirror: M,
    /// Holds `/local`.
    pub(super) local: M,
    latest: RefCell<Snapshot>,
    pending: RefCell<VecDeque<PendingCommit>>,
}

impl<M: Mirror> Replica<M> {
    pub fn new(mirror: M, local: M) -> Self {
        Self { mirror, local, latest: RefCell::default(), pending: RefCell::default() }
    }

    pub(super) fn add_pending_commit(&self, commit: PendingCommit) {
        let mut pending = self.pending.borrow_mut();
        pending.truncate(MAX_PENDING - 1);
        pending.push_front(commit);
    }

    /// Returns the snapshot at `head` if it can be determined without a request.
    pub(super) fn find_snapshot(&self, head: Head) -> Option<Snapshot> {
        let tree = {
            let latest = self.latest.borrow();
            if (latest.head.revision, latest.head.view) == (head.revision, head.view) {
                latest.tree.clone()
            } else if head.revision == 0 {
                Node::default()
            } else {
                self.take_accepted_tree(head.tag?, head.revision, head.view)?
            }
        };
        self.latest.replace(Snapshot { head, tree: tree.clone() });
        Some(Snapshot { head, tree })
    }

    /// The tree of a commit that the relay has accepted.
    fn take_accepted_tree(&self, tag: u64, revision: u64, view: u64) -> Option<Node> {
        let mut pending = self.pending.borrow_mut();
        let index = pending.iter().position(|commit| (commit.tag, commit.view) == (tag, view))?;
        let commit = pending.remove(index)?;
        for (op, content) in commit.new_contents {
            content.modified_us.set(revision.saturating_sub(commit.ops) + op as u64);
        }
        Some(commit.tree)
    }

    /// Fetches the current snapshot, as the policy of `connection`'s run exposes it.
    pub(super) async fn refresh(
        &self,
        connection: &impl RelayConnection,
        layout: &Layout<'_>,
        view: u64,
    ) -> std::result::Result<Snapshot, SyncError> {
        let old = self.latest.borrow().clone();
        let mut since = (old.head.view == view).then_some(old.head.revision);
        let (Changes { head, whole, events, .. }, mut tree) = loop {
            let own_tags =
                self.pending.borrow().iter().filter(|own| own.view == view).map(|own| own.tag).collect();
            let changes: Changes =
                send_request(connection, &SyncRequest::Changes { since, own_tags }).await?;
            let start = match changes.own {
                Some(OwnCommit { tag, revision }) => self.take_accepted_tree(tag, revision, view),
                None => Some(if changes.whole { Node::default() } else { old.tree.clone() }),
            };
            match start {
                Some(tree) => break (changes, tree),
                // A concurrent run has already consumed that commit.
                None => since = None,
            }
        };
        for event in &events {
            apply_event(&mut tree, event, &old.tree);
        }
        self.latest.replace(Snapshot { head, tree: tree.clone() });
        if whole {
            self.prune_mirror(&tree, layout).await;
        } else {
            self.apply_to_mirror(&events, &tree).await;
        }
        Ok(Snapshot { head, tree })
    }

    /// Applies the relay's removals and renames to the mirror. A failure only leaves a stale copy.
    async fn apply_to_mirror(&self, events: &[Event], tree: &Node) {
        let checked_path = |path: &VPath| CheckedPath::mirrored(path.clone());
        for event in events {
            match event {
                Event::Removed { path } if tree.get(path).is_none() => {
                    drop(self.mirror.remove(&checked_path(path)).await)
                }
                Event::Renamed { from, to } if tree.get(from).is_none() => {
                    drop(self.mirror.rename(&checked_path(from), &checked_path(to)).await);
                }
                _ => {}
            }
        }
    }

    /// Removes the mirror's files that the relay no longer has.
    async fn prune_mirror(&self, tree: &Node, layout: &Layout<'_>) {
        let mut directories = vec![VPath::root()];
        while let Some(directory) = directories.pop() {
            let names =
                self.mirror.names(&CheckedPath::mirrored(directory.clone())).await.unwrap_or_default();
            for path in names.iter().filter_map(|name| directory.child(name)) {
                let expected = || self.pending.borrow().iter().any(|commit| commit.tree.get(&path).is_some());
                match tree.get(&path) {
                    Some(Node::Directory(_)) => directories.push(path),
                    None if layout.is_traversable(&path) && !expected() => {
                        drop(self.mirror.remove(&CheckedPath::mirrored(path)).await)
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Applies `event` to `tree`, reusing unchanged content from `old`.
fn apply_event(tree: &mut Node, event: &Event, old: &Node) {
    match event {
        Event::File { path, size, modified_us } => {
            let known = old.file(path).and_then(|file| file.base.clone());
            let same =
                known.filter(|content| (content.size, content.modified_us.get()) == (*size, *modified_us));
            tree.put(path, Node::stored(same.unwrap_or_else(|| Content::new(*size, *modified_us))));
        }
        Event::Directory { path, modified_us } => tree.create_directory(path, *modified_us),
        Event::Removed { path } => drop(tree.take(path)),
        Event::Renamed { from, to } => tree.rename(from, to),
    }
}
