//! One run's private view of the session's files: a tree, and the operations that produce it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bytes::Bytes;
use onemcp_protocol::files::WriteMode;

use super::Op;
use super::replica::Snapshot;
use super::tree::{File, Node, PendingWrite};
use crate::VPath;
use crate::volume::Usage;

pub(super) struct Draft {
    pub base: Snapshot,
    pub tree: Node,
    pub usage: Usage,
    /// The tree owns a write's bytes, so those of a file that was later replaced or removed are never sent.
    pub ops: Vec<(Op, Weak<PendingWrite>)>,
    renames: Vec<(VPath, VPath)>,
}

impl Draft {
    pub fn new(base: Snapshot) -> Self {
        Self { tree: base.tree.clone(), usage: base.head.usage, base, ops: Vec::new(), renames: Vec::new() }
    }

    /// Reapplies the operations to a newer snapshot.
    pub fn rebase(&self, base: Snapshot, now: u64) -> Self {
        let mut draft = Self::new(base);
        draft.usage = draft.usage.adjust(self.base.head.usage, self.usage);
        for (op, written) in &self.ops {
            draft.apply(op.clone(), written.upgrade(), now);
        }
        draft
    }

    /// Writes to a file. Repeated writes to one file are merged into one operation.
    pub fn write(&mut self, path: &VPath, data: Bytes, mode: WriteMode, now: u64) {
        let appends = mode == WriteMode::Append;
        if let Some(File { base, written: Some(pending_write) }) = self.tree.file(path)
            && (appends
                || (base.is_none()
                    && !matches!(self.ops[pending_write.op].0, Op::Write { mode: WriteMode::Append, .. })))
        {
            if appends {
                pending_write.bytes.borrow_mut().extend_from_slice(&data);
            } else {
                pending_write.bytes.replace(data.into());
            }
            pending_write.modified_us.set(now);
            return;
        }
        let written = PendingWrite {
            op: self.ops.len(),
            bytes: RefCell::new(data.into()),
            modified_us: Cell::new(now),
        };
        self.apply(Op::Write { path: path.clone(), mode, length: 0 }, Some(Rc::new(written)), now);
    }

    pub fn apply(&mut self, op: Op, written: Option<Rc<PendingWrite>>, now: u64) {
        let weak = written.as_ref().map(Rc::downgrade).unwrap_or_default();
        match &op {
            Op::Write { path, mode, .. } => {
                let old = self.tree.file(path).filter(|_| *mode == WriteMode::Append);
                let base = old.and_then(|old| old.base.clone());
                self.tree.put(path, Node::File(File { base, written }));
            }
            Op::MakeDir { path } => self.tree.create_directory(path, now),
            Op::Remove { path } => drop(self.tree.take(path)),
            Op::Rename { from, to } => {
                self.tree.rename(from, to);
                self.renames.push((from.clone(), to.clone()));
            }
        }
        self.ops.push((op, weak));
    }

    /// Returns the relay's path for the file that the run sees at `path`.
    pub fn original_path(&self, path: &VPath) -> VPath {
        self.renames.iter().rev().fold(path.clone(), |path, (from, to)| match path.relative_to(to) {
            Some(_) => path.after_rename(to, from).unwrap_or(path),
            None => path,
        })
    }
}
