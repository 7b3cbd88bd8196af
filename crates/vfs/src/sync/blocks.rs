//! Reads file content from memory, else from the mirror if its hash matches, else from the relay.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use onemcp_protocol::step::Halt;

use super::replica::{SyncError, send_request};
use super::tree::{Content, Node, join_segments};
use super::{
    BLOCK, BlockHash, BlockRequest, BlockResponse, MAX_BATCH, MAX_BLOCKS, Mirror, RelayConnection,
    SyncRequest,
};
use crate::{CheckedPath, VPath};

/// How many files are opened in the mirror at once.
pub(super) const MAX_CONCURRENT_OPENS: usize = 32;
/// How many files after a cache miss are examined for prefetching.
const MAX_LOOK_AHEAD: usize = 4096;

/// Consecutive blocks of one file, as far as they are available locally.
struct Span {
    checked_path: CheckedPath,
    content: Rc<Content>,
    first: u32,
    blocks: Vec<Bytes>,
    /// The indexes in `blocks` whose content is unverified.
    unverified: Vec<usize>,
    /// The mirror's copy is longer than the file.
    is_mirror_longer: bool,
}

/// Reads for one run.
pub(super) struct Fetcher<'a, M, L> {
    pub mirror: &'a M,
    pub connection: &'a L,
    /// The relay's files, as the run sees them.
    pub tree: &'a Node,
    /// How many other small files are prefetched on the next miss. It starts at zero, so a run that reads one
    /// file fetches only that.
    pub prefetch_count: &'a Cell<usize>,
    pub cached_copies: &'a Cell<usize>,
}

impl<M: Mirror, L: RelayConnection> Fetcher<'_, M, L> {
    /// Reads `range` of `content`, which the relay stores at `path`.
    pub async fn read(
        &self,
        path: &VPath,
        content: &Rc<Content>,
        range: Range<u64>,
    ) -> Result<Vec<u8>, SyncError> {
        if let Some(cached) = content.cached() {
            return Ok(cached[range.start as usize..range.end as usize].to_vec());
        }
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut position = range.start;
        while position < range.end {
            let first = position / BLOCK;
            let end = range.end.min(first * BLOCK + MAX_BATCH as u64);
            let mut spans =
                vec![self.load(path.clone(), content.clone(), first..end.div_ceil(BLOCK), true).await];
            if !spans[0].unverified.is_empty() {
                if content.size <= BLOCK {
                    // If the mirror lacks this file, it probably lacks the following ones too.
                    let check_mirror = !spans[0].blocks[0].is_empty();
                    spans.extend(self.load_following(path, check_mirror).await);
                }
                self.fetch_unverified(&mut spans).await?;
            }
            for block in &spans[0].blocks {
                let start = position % BLOCK;
                let length = (end - position).min(BLOCK - start);
                bytes.extend_from_slice(&block[start as usize..(start + length) as usize]);
                position += length;
            }
        }
        Ok(bytes)
    }

    async fn load(&self, path: VPath, content: Rc<Content>, blocks: Range<u64>, check_mirror: bool) -> Span {
        let (checked_path, start) = (CheckedPath::mirrored(path), blocks.start * BLOCK);
        let length = content.size.min(blocks.end * BLOCK) - start;
        let mut held = if check_mirror {
            self.mirror.read(&checked_path, start, length + 1).await.unwrap_or_default()
        } else {
            Bytes::new()
        };
        let is_mirror_longer = start + held.len() as u64 > content.size;
        held.truncate(length as usize);
        let clamp = |block: u64| ((block * BLOCK - start) as usize).min(held.len());
        let first = blocks.start as u32;
        let blocks: Vec<_> = blocks.map(|block| held.slice(clamp(block)..clamp(block + 1))).collect();
        let is_verified = |block_index: &usize| {
            content.block_hash(first + *block_index as u32) == Some(BlockHash::of(&blocks[*block_index]))
        };
        let unverified = (0..blocks.len()).filter(|block_index| !is_verified(block_index)).collect();
        Span { checked_path, content, first, blocks, unverified, is_mirror_longer }
    }

    /// Selects unseen small files after `path` to prefetch. The count grows with each miss.
    async fn load_following(&self, path: &VPath, check_mirror: bool) -> Vec<Span> {
        let max_files = self.prefetch_count.replace((self.prefetch_count.get() * 4 + 3).min(MAX_BLOCKS - 1));
        let (mut chosen, mut remaining_bytes, mut examined) = (Vec::new(), MAX_BATCH as u64 - BLOCK, 0);
        let after: Vec<_> = path.segments().collect();
        let _ = self.tree.visit(&mut Vec::new(), &after, &mut |names, file| {
            examined += 1;
            if chosen.len() >= max_files || remaining_bytes < BLOCK || examined > MAX_LOOK_AHEAD {
                return ControlFlow::Break(());
            }
            if let Some(content) = file
                .base
                .as_ref()
                .filter(|base| (1..=BLOCK).contains(&base.size) && base.block_hash(0).is_none())
            {
                remaining_bytes -= content.size;
                chosen.extend(join_segments(names).map(|path| (path, content.clone())));
            }
            ControlFlow::Continue(())
        });
        let loads = chosen.into_iter().map(|(path, content)| self.load(path, content, 0..1, check_mirror));
        stream::iter(loads).buffer_unordered(MAX_CONCURRENT_OPENS).collect().await
    }

    /// Fetches the unverified blocks from the relay and writes them to the mirror. Only the first span is
    /// required; the others may be stale.
    async fn fetch_unverified(&self, spans: &mut [Span]) -> Result<(), SyncError> {
        let block_requests = spans.iter().flat_map(|span| {
            span.unverified.iter().map(|block_index| BlockRequest {
                path: span.checked_path.path().clone(),
                modified_us: span.content.modified_us.get(),
                block: span.first + *block_index as u32,
                held: Some(&span.blocks[*block_index])
                    .filter(|held| !held.is_empty())
                    .map(|held| BlockHash::of(held)),
            })
        });
        let mut pieces = send_request::<Vec<Option<BlockResponse>>>(
            self.connection,
            &SyncRequest::Blocks(block_requests.collect()),
        )
        .await?
        .into_iter();
        let mut patches = Vec::new();
        for (index, span) in spans.iter_mut().enumerate() {
            let responses: Vec<_> = pieces.by_ref().take(span.unverified.len()).collect();
            if index == 0
                && responses.iter().any(|response| matches!(response, Some(BlockResponse::Withheld)))
            {
                let reason = "the script reads a file with a credential, which a visitor's tab may not see";
                return Err(SyncError::Disconnected(Halt::Fault(reason.into())));
            }
            match span.apply_responses(responses) {
                Some(patch) => patches.push((&*span, patch)),
                None if index == 0 => return Err(SyncError::Stale),
                None => {}
            }
        }
        // If this write fails, the blocks are fetched again when needed.
        let write = async |(span, patch): (&Span, Vec<_>)| {
            drop(self.mirror.patch(&span.checked_path, &patch, span.content.size).await)
        };
        let outdated = patches.into_iter().filter(|(span, patch)| {
            (span.is_mirror_longer || !patch.is_empty()) && span.content.claim_copy(self.cached_copies)
        });
        stream::iter(outdated).for_each_concurrent(MAX_CONCURRENT_OPENS, write).await;
        Ok(())
    }
}

impl Span {
    /// Applies the relay's responses and returns the patches for the mirror, or `None` if the file has
    /// changed.
    fn apply_responses(&mut self, pieces: Vec<Option<BlockResponse>>) -> Option<Vec<(u64, Bytes)>> {
        let (mut patch, mut pieces) = (Vec::new(), pieces.into_iter());
        for &block_index in &self.unverified {
            let BlockResponse::Content { keep, rest } = pieces.next()?? else { return None };
            let number = self.first + block_index as u32;
            let start = u64::from(number) * BLOCK;
            let block = match keep {
                0 => rest.0.clone(),
                _ => [self.blocks[block_index].get(..keep as usize)?, &rest[..]].concat().into(),
            };
            if block.len() as u64 != BLOCK.min(self.content.size - start) {
                return None;
            }
            self.content.record_block(number, &block);
            self.blocks[block_index] = block;
            if !rest.is_empty() {
                patch.push((start + u64::from(keep), rest.0));
            }
        }
        Some(patch)
    }
}
