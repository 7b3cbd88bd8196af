//! Builds a commit from a run's writes and applies it to the mirror.

use std::ops::ControlFlow;
use std::rc::Rc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use onemcp_protocol::Blob;
use onemcp_protocol::step::{Halt, encode};
use serde::Serialize;

use super::blocks::MAX_CONCURRENT_OPENS;
use super::draft::Draft;
use super::replica::{PendingCommit, Snapshot, SyncError, send_request};
use super::tree::{Content, File, Node, join_segments};
use super::{BLOCK, CommitHeader, MAX_BATCH, Mirror, Op, Precondition, RelayConnection, Run, SyncRequest};
use crate::{CheckedPath, VPath};

/// The maximum size of a commit that is sent with the run's result.
const MAX_WITH_RESULT: usize = 1 << 20;

/// A file that the run wrote.
struct ChangedFile {
    path: VPath,
    file: File,
    /// The existing bytes of the block in which the run's bytes begin. `None` if the mirror lacks the file.
    block_prefix: Option<Vec<u8>>,
}

impl<M: Mirror, L: RelayConnection> Run<M, L> {
    /// Returns the commit to send with the run's result, or `None` if the run changed nothing.
    pub async fn finish(&self) -> Result<Option<Blob>, Halt> {
        if self.draft.borrow().ops.is_empty() {
            return Ok(None);
        }
        let changed = self.list_changed_files().await;
        let Draft { base, mut tree, ops, .. } = self.draft.replace(Draft::new(Snapshot::default()));
        let preconditions = self.preconditions.take();
        let header = CommitHeader {
            preconditions: preconditions.len() as u64,
            tag: self.replica.mirror.random(),
            base: base.head.revision,
            ops: ops.len() as u64,
        };

        let mut commit = Upload { connection: &self.connection, buffer: Vec::new() };
        commit.push_frame(&header).await?;
        for (path, modified_us) in preconditions {
            commit.push_frame(&Precondition { path, modified_us }).await?;
        }
        let mut bodies = Vec::with_capacity(ops.len());
        for (op, written) in &ops {
            let body = Bytes::from(
                written.upgrade().map(|pending_write| pending_write.bytes.take()).unwrap_or_default(),
            );
            let mut op = op.clone();
            if let Op::Write { length, .. } = &mut op {
                *length = body.len() as u64;
            }
            commit.push_frame(&op).await?;
            commit.push(&body).await?;
            bodies.push(body);
        }
        let rest = commit.finish().await?;

        let (mut new_contents, mut copies) = (Vec::new(), Vec::new());
        for ChangedFile { path, file, block_prefix } in changed {
            let Some(op) = file.written.as_ref().map(|pending_write| pending_write.op) else { continue };
            let content = self.build_content(&file, block_prefix.as_deref(), &bodies[op]).await;
            if block_prefix.is_some() && content.claim_copy(&self.cached_copies) {
                copies.push((CheckedPath::mirrored(path.clone()), file.base_size(), bodies[op].clone()));
            }
            tree.put(&path, Node::stored(content.clone()));
            new_contents.push((op, content));
        }
        self.replica.add_pending_commit(PendingCommit {
            tag: header.tag,
            view: base.head.view,
            tree,
            ops: header.ops,
            new_contents,
        });
        self.update_mirror(ops.into_iter().map(|op| op.0), copies).await;
        Ok(Some(rest))
    }

    async fn list_changed_files(&self) -> Vec<ChangedFile> {
        let mut changed = Vec::new();
        let _ = self.draft.borrow().tree.visit(&mut Vec::new(), &[], &mut |names, file| {
            if file.written.is_some() {
                changed.extend(join_segments(names).map(|path| ChangedFile {
                    path,
                    file: file.clone(),
                    block_prefix: Some(Vec::new()),
                }));
            }
            ControlFlow::Continue(())
        });
        for ChangedFile { path, file, block_prefix } in &mut changed {
            let Some(base) = file.base.as_ref().filter(|base| base.size > 0) else { continue };
            // A large file that this browser has not read is not fetched just for an append.
            let is_available =
                base.size < BLOCK || base.block_hash(((base.size - 1) / BLOCK) as u32).is_some();
            *block_prefix = if is_available {
                self.fetch(path, base, base.size / BLOCK * BLOCK..base.size).await.ok()
            } else {
                None
            };
        }
        changed
    }

    /// Returns the content of `file` after `body` is appended to its base.
    async fn build_content(&self, file: &File, block_prefix: Option<&[u8]>, body: &[u8]) -> Rc<Content> {
        let content = Content::new(file.base_size() + body.len() as u64, 0);
        let first = (file.base_size() / BLOCK) as u32;
        if let Some(base) = &file.base {
            content
                .block_hashes
                .replace(base.block_hashes.borrow().iter().take(first as usize).copied().collect());
        }
        if let Some(block_prefix) = block_prefix {
            let (start, others) = body.split_at(body.len().min(BLOCK as usize - block_prefix.len()));
            content.record_block(first, &[block_prefix, start].concat());
            for (number, block) in (first + 1..).zip(others.chunks(BLOCK as usize)) {
                content.record_block(number, block);
                drop(self.replica.mirror.yield_now().await);
            }
        }
        content
    }

    /// Applies the commit to the mirror. Failures are ignored, because the relay is authoritative.
    async fn update_mirror(&self, ops: impl Iterator<Item = Op>, copies: Vec<(CheckedPath, u64, Bytes)>) {
        let mirror = &self.replica.mirror;
        for op in ops {
            drop(match op {
                Op::Write { .. } => continue,
                Op::MakeDir { path } => mirror.make_dir(&CheckedPath::mirrored(path)).await,
                Op::Remove { path } => mirror.remove(&CheckedPath::mirrored(path)).await,
                Op::Rename { from, to } => {
                    mirror.rename(&CheckedPath::mirrored(from), &CheckedPath::mirrored(to)).await
                }
            });
        }
        let write = |(checked_path, offset, body): (CheckedPath, u64, Bytes)| async move {
            let size = offset + body.len() as u64;
            drop(mirror.patch(&checked_path, &[(offset, body)], size).await);
        };
        stream::iter(copies).for_each_concurrent(MAX_CONCURRENT_OPENS, write).await;
    }
}

/// Uploads a commit, sending it in batches if it is large.
struct Upload<'a, L> {
    connection: &'a L,
    buffer: Vec<u8>,
}

impl<L: RelayConnection> Upload<'_, L> {
    async fn push_frame(&mut self, frame: &impl Serialize) -> Result<(), Halt> {
        let frame = encode(frame);
        self.push(&(frame.len() as u16).to_le_bytes()).await?;
        self.push(&frame).await
    }

    async fn push(&mut self, mut bytes: &[u8]) -> Result<(), Halt> {
        while let Some((fits, others)) = bytes.split_at_checked(MAX_BATCH - self.buffer.len()) {
            self.buffer.extend_from_slice(fits);
            self.send().await?;
            bytes = others;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    async fn send(&mut self) -> Result<(), Halt> {
        send_request(self.connection, &SyncRequest::Upload(std::mem::take(&mut self.buffer).into()))
            .await
            .map_err(|failure| match failure {
                SyncError::Disconnected(halt) => halt,
                SyncError::Rejected(error) => Halt::Fault(error.message),
                SyncError::Stale => Halt::Diverged,
            })
    }

    async fn finish(mut self) -> Result<Blob, Halt> {
        if self.buffer.len() > MAX_WITH_RESULT {
            self.send().await?;
        }
        Ok(self.buffer.into())
    }
}
