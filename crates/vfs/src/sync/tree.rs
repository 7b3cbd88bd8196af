//! A browser's index of a session's files. It is copy-on-write, so cloning it for a run is cheap.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::rc::Rc;

use bytes::Bytes;

use super::BlockHash;
use crate::{Meta, VPath};

/// The total size of small files cached in memory. Opening a file in OPFS takes about a millisecond.
const MAX_CACHED_BYTES: usize = 32 << 20;
/// Creating a file in OPFS is slower than fetching it again, so a run mirrors only this many memory-cached
/// files.
const MAX_CACHED_COPIES: usize = 256;

thread_local! {
    static CACHED_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// One version of a file on the relay.
pub(super) struct Content {
    pub size: u64,
    pub modified_us: Cell<u64>,
    /// The hashes of the blocks that this browser has seen, by block index.
    pub block_hashes: RefCell<Vec<Option<BlockHash>>>,
    cached: RefCell<Option<Bytes>>,
}

impl Content {
    pub fn new(size: u64, modified_us: u64) -> Rc<Self> {
        Rc::new(Self {
            size,
            modified_us: Cell::new(modified_us),
            block_hashes: RefCell::default(),
            cached: RefCell::default(),
        })
    }

    pub fn block_hash(&self, block: u32) -> Option<BlockHash> {
        self.block_hashes.borrow().get(block as usize).copied().flatten()
    }

    /// Records the hash of a block, and caches `bytes` if they are the whole file.
    pub fn record_block(&self, block: u32, bytes: &[u8]) {
        let mut block_hashes = self.block_hashes.borrow_mut();
        if block_hashes.len() <= block as usize {
            block_hashes.resize(block as usize + 1, None);
        }
        block_hashes[block as usize] = Some(BlockHash::of(bytes));
        let mut cached = self.cached.borrow_mut();
        if bytes.len() as u64 == self.size
            && cached.is_none()
            && CACHED_BYTES.get() + bytes.len() <= MAX_CACHED_BYTES
        {
            CACHED_BYTES.set(CACHED_BYTES.get() + bytes.len());
            *cached = Some(Bytes::copy_from_slice(bytes));
        }
    }

    /// The whole content, if it is in memory.
    pub fn cached(&self) -> Option<Bytes> {
        self.cached.borrow().clone()
    }

    /// Returns true if a run should write this to the mirror. `cached_copies` counts the run's mirrored
    /// memory-cached files.
    pub fn claim_copy(&self, cached_copies: &Cell<usize>) -> bool {
        self.cached.borrow().is_none() || cached_copies.replace(cached_copies.get() + 1) < MAX_CACHED_COPIES
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        CACHED_BYTES.set(CACHED_BYTES.get() - self.cached.get_mut().as_ref().map_or(0, Bytes::len));
    }
}

/// Bytes that a run has written, and the index of the operation that sends them.
pub(super) struct PendingWrite {
    pub op: usize,
    pub bytes: RefCell<Vec<u8>>,
    pub modified_us: Cell<u64>,
}

/// The relay's content, followed by what the run has appended.
#[derive(Clone, Default)]
pub(super) struct File {
    pub base: Option<Rc<Content>>,
    pub written: Option<Rc<PendingWrite>>,
}

impl File {
    pub fn base_size(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.size)
    }
}

#[derive(Clone, Default)]
pub(super) struct Directory {
    modified_us: u64,
    pub entries: Rc<BTreeMap<Rc<str>, Node>>,
}

#[derive(Clone)]
pub(super) enum Node {
    File(File),
    Directory(Directory),
}

impl Default for Node {
    fn default() -> Self {
        Self::directory(0)
    }
}

impl Node {
    pub fn directory(modified_us: u64) -> Self {
        Self::Directory(Directory { modified_us, ..Directory::default() })
    }

    pub fn stored(content: Rc<Content>) -> Self {
        Self::File(File { base: Some(content), written: None })
    }

    pub fn meta(&self) -> Meta {
        match self {
            Self::Directory(directory) => Meta::directory(directory.modified_us),
            Self::File(file) => match &file.written {
                Some(pending_write) => Meta::file(
                    file.base_size() + pending_write.bytes.borrow().len() as u64,
                    pending_write.modified_us.get(),
                ),
                None => {
                    Meta::file(file.base_size(), file.base.as_ref().map_or(0, |base| base.modified_us.get()))
                }
            },
        }
    }

    pub fn get(&self, path: &VPath) -> Option<&Self> {
        path.segments().try_fold(self, |node, name| match node {
            Self::Directory(directory) => directory.entries.get(name),
            Self::File(_) => None,
        })
    }

    pub fn file(&self, path: &VPath) -> Option<&File> {
        match self.get(path)? {
            Self::File(file) => Some(file),
            Self::Directory(_) => None,
        }
    }

    /// Inserts `node` at `path`, creating or replacing its ancestors as needed.
    pub fn put(&mut self, path: &VPath, node: Self) {
        let modified_us = node.meta().modified_us;
        let slot = path.segments().fold(self, |parent, name| {
            parent.entries(modified_us).entry(name.into()).or_insert_with(|| Self::directory(modified_us))
        });
        *slot = node;
    }

    /// Puts a directory at `path`, unless one is there.
    pub fn create_directory(&mut self, path: &VPath, modified_us: u64) {
        if !matches!(self.get(path), Some(Self::Directory(_))) {
            self.put(path, Self::directory(modified_us));
        }
    }

    pub fn take(&mut self, path: &VPath) -> Option<Self> {
        self.get(path)?;
        let mut names = path.segments();
        let last = names.next_back()?;
        names.try_fold(self, |parent, name| parent.entries(0).get_mut(name))?.entries(0).remove(last)
    }

    pub fn rename(&mut self, from: &VPath, to: &VPath) {
        if let Some(node) = self.take(from) {
            self.put(to, node);
        }
    }

    fn entries(&mut self, modified_us: u64) -> &mut BTreeMap<Rc<str>, Self> {
        match self {
            Self::Directory(directory) => Rc::make_mut(&mut directory.entries),
            Self::File(_) => {
                *self = Self::directory(modified_us);
                self.entries(modified_us)
            }
        }
    }

    /// Visits the files that sort after the path `after`, depth first. `visit` receives each file's path
    /// segments.
    pub fn visit<'a>(
        &'a self,
        names: &mut Vec<&'a str>,
        after: &[&str],
        visit: &mut impl FnMut(&[&str], &File) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let directory = match self {
            Self::File(file) => return visit(names, file),
            Self::Directory(directory) => directory,
        };
        let (start, deeper) = match after {
            [] => (Bound::Unbounded, after),
            [name] => (Bound::Excluded(*name), &[][..]),
            [name, deeper @ ..] => (Bound::Included(*name), deeper),
        };
        for (name, node) in directory.entries.range::<str, _>((start, Bound::Unbounded)) {
            names.push(name);
            node.visit(names, if after.first() == Some(&&**name) { deeper } else { &[] }, visit)?;
            names.pop();
        }
        ControlFlow::Continue(())
    }
}

/// Builds a path from the segments that [`Node::visit`] passes.
pub(super) fn join_segments(names: &[&str]) -> Option<VPath> {
    VPath::resolve("/", &names.join("/")).ok()
}
