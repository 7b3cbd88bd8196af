//! Stores a session's files in JetStream as a log of change batches, from which an owner builds its working
//! copy.
//!
//! Each message is appended by compare-and-swap, so a former owner cannot extend the log after a takeover. A
//! batch takes effect only once its last chunk is stored. When the log has doubled in size, a snapshot
//! replaces it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::{LimitRules, Policy, Rules};
use onemcp_protocol::step::{self, ErrorCode, ErrorName, ScriptError};
use onemcp_protocol::{Blob, Digest};
use onemcp_vfs::{Change, Observer, SessionFiles, Vfs};
use serde::{Deserialize, Serialize};

use crate::error::{ClusterError, is_store_full};
use crate::jetstream::JetStream;
use crate::members::Lease;
use crate::storage_reserve::ensure_reserve;
use crate::streams::StreamKind;

/// A log smaller than this is never replaced by a snapshot.
const MIN_SNAPSHOT_BYTES: usize = 4 << 20;
/// The cost of a message in addition to its bytes, because loading it takes a round trip.
const MESSAGE_OVERHEAD_BYTES: usize = 4 << 10;

/// The stored form of a change. Variants are encoded by position, so new ones must be added last.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum StoredChange {
    /// Discards all earlier changes.
    Snapshot,
    Write(String, Blob),
    Append(String, Blob),
    Directory(String),
    Remove(String),
    Rename(String, String),
}

/// One message: a chunk of an encoded `Vec<StoredChange>`.
#[derive(Serialize, Deserialize)]
struct LogChunk {
    /// The sequence number of the previous message, which makes each message unique.
    previous_sequence: u64,
    first: bool,
    last: bool,
    bytes: Blob,
}

pub(crate) struct FileLog {
    /// The working copy, removed on drop.
    dir: PathBuf,
    jetstream: JetStream,
    lease: Arc<Lease>,
    key: String,
    state: tokio::sync::Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    sequence: u64,
    bytes: usize,
    snapshot_bytes: usize,
    /// A batch was interrupted, so the log may contain a change that the working copy has rolled back.
    needs_snapshot: bool,
    /// The last batch did not fit in the store.
    was_full: bool,
    /// The hash of the last message that this replica sent, which may be stored although it was not acknowledged.
    last_sent: Option<Digest>,
    /// The path, length and hash of the last file written. If it is appended to, only the new bytes are sent.
    last_write: Option<(String, usize, Digest)>,
}

impl FileLog {
    pub fn new(jetstream: JetStream, lease: Arc<Lease>, key: String, dir: PathBuf) -> Self {
        Self { dir, jetstream, lease, key, state: Default::default() }
    }

    /// Returns the working copy as a filesystem whose changes are appended to this log.
    pub fn into_session_files(self) -> SessionFiles {
        SessionFiles::observed(self.dir.clone(), Arc::new(self))
    }

    /// Builds the working copy from the log.
    pub async fn load(&self) -> anyhow::Result<()> {
        let mut state = self.state.lock().await;
        let (mut batch, mut seen_sequences) = (Vec::new(), HashSet::from([0]));
        // Whether the batch's first chunk, and whether its other chunks, follow a message that was read.
        let (mut is_linked, mut is_complete) = (false, false);
        loop {
            while let Some(entry) =
                self.jetstream.read_next(StreamKind::Files, &self.key, state.sequence).await?
            {
                let chunk: LogChunk = decode(&entry.data)?;
                (state.sequence, state.bytes) =
                    (entry.sequence, state.bytes + entry.data.len() + MESSAGE_OVERHEAD_BYTES);
                let follows_seen = seen_sequences.contains(&chunk.previous_sequence);
                seen_sequences.insert(entry.sequence);
                if chunk.first {
                    batch.clear();
                    (is_linked, is_complete) = (follows_seen, true);
                } else {
                    is_complete &= follows_seen;
                }
                batch.extend_from_slice(&chunk.bytes);
                if chunk.last {
                    let gap_error =
                        || format!("NATS skipped a message of the session's files before {}", entry.sequence);
                    ensure!(is_complete, gap_error());
                    let changes: Vec<StoredChange> = decode(&std::mem::take(&mut batch))?;
                    ensure!(is_linked || changes.first() == Some(&StoredChange::Snapshot), gap_error());
                    apply_changes(&self.dir, changes).await?;
                }
            }
            // An empty batch fences out any write that the former owner still has in flight.
            if state.sequence == 0 || self.append(&mut state, &[]).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Appends a batch. Returns the sequence number of its first message, or `None` if another replica has
    /// written.
    async fn append(
        &self,
        state: &mut LogState,
        stored_changes: &[StoredChange],
    ) -> anyhow::Result<Option<u64>> {
        let (mut rest, mut sequences) = (Bytes::from(step::encode(&stored_changes)), Vec::new());
        let start_sequence = state.sequence;
        while !rest.is_empty() {
            let bytes = Blob(rest.split_to(rest.len().min(self.jetstream.chunk_bytes())));
            let chunk = LogChunk {
                previous_sequence: state.sequence,
                first: sequences.is_empty(),
                last: rest.is_empty(),
                bytes,
            };
            match self.append_chunk(state, &chunk).await {
                Ok(true) => sequences.push(state.sequence),
                Ok(false) => return Ok(None),
                Err(error) if is_store_full(&error) => {
                    self.remove_partial_batch(state, start_sequence, &sequences).await?;
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(sequences.first().copied())
    }

    /// Returns false if another replica has written.
    async fn append_chunk(&self, state: &mut LogState, chunk: &LogChunk) -> anyhow::Result<bool> {
        let entry = step::encode(chunk);
        state.bytes += entry.len() + MESSAGE_OVERHEAD_BYTES;
        self.lease.wait_until_valid(&self.jetstream).await?;
        state.last_sent = Some(Digest::of(&entry));
        let stored =
            self.jetstream.compare_and_swap(StreamKind::Files, &self.key, state.sequence, entry.into());
        Ok(stored.await?.inspect(|sequence| state.sequence = *sequence).is_some())
    }

    /// Frees the space of a batch that did not fit. `start_sequence` is the message before it.
    async fn remove_partial_batch(
        &self,
        state: &mut LogState,
        start_sequence: u64,
        sequences: &[u64],
    ) -> anyhow::Result<()> {
        let Some((last, others)) = sequences.split_last() else { return Ok(()) };
        for sequence in others {
            self.jetstream.delete_message(StreamKind::Files, *sequence).await?;
        }
        // NATS 2.9 loses track of a subject whose last message is deleted, so an empty batch is appended first.
        let bytes = step::encode(&Vec::<StoredChange>::new()).into();
        if self
            .append_chunk(
                state,
                &LogChunk { previous_sequence: start_sequence, first: true, last: true, bytes },
            )
            .await?
        {
            self.jetstream.delete_message(StreamKind::Files, *last).await?;
        }
        Ok(())
    }

    /// Like [`Self::append`], but another writer's message is an error. The working copy lacks that message, so the
    /// lease is revoked, which makes this replica load its sessions again.
    async fn append_as_owner(
        &self,
        state: &mut LogState,
        stored_changes: &[StoredChange],
    ) -> anyhow::Result<u64> {
        let first = self.append(state, stored_changes).await?;
        if first.is_none() {
            self.lease.revoke(&self.jetstream).await?;
        }
        first.context(ClusterError::SessionMoved)
    }

    async fn record(&self, changes: Vec<Change>) -> anyhow::Result<()> {
        let mut state = self.state.lock().await;
        let reserve = ensure_reserve(&self.jetstream).await;
        // In a full store, a removal may use the reserve, and a snapshot after it frees the space.
        let frees_space = (state.was_full || reserve.is_err())
            && changes.iter().all(|change| matches!(change, Change::Removed { .. }));
        if !frees_space {
            reserve?;
        }
        let is_interrupted = std::mem::replace(&mut state.needs_snapshot, true);
        if is_interrupted {
            self.append_snapshot(&mut state, frees_space).await?;
        } else {
            let is_long = state.bytes > state.snapshot_bytes * 2 + MIN_SNAPSHOT_BYTES;
            let stored_changes: Vec<_> =
                changes.into_iter().map(|change| state.encode_change(change)).collect();
            let appended = self.append_as_owner(&mut state, &stored_changes).await;
            state.was_full = appended.as_ref().is_err_and(is_store_full);
            if state.was_full {
                (state.needs_snapshot, state.last_write) = (false, None);
            }
            appended?;
            // The change is stored, so a snapshot that does not fit is only tried again later.
            if (is_long || frees_space)
                && let Err(error) = self.append_snapshot(&mut state, frees_space).await
            {
                (state.snapshot_bytes, state.needs_snapshot) = (state.bytes, !is_store_full(&error));
                return Ok(());
            }
        }
        state.needs_snapshot = false;
        Ok(())
    }

    /// Replaces the log with the working copy. `frees_space` is true if the store is full.
    async fn append_snapshot(&self, state: &mut LogState, frees_space: bool) -> anyhow::Result<()> {
        // A snapshot discards the log, so it may follow only this replica's own messages.
        if let Some(last) = self.jetstream.read_last(StreamKind::Files, &self.key).await?
            && state.last_sent == Some(Digest::of(&*last.data))
        {
            state.sequence = last.sequence;
        }
        let files = self.dir.join("files");
        let snapshot = tokio::task::spawn_blocking(move || read_snapshot(&files)).await??;
        (state.bytes, state.last_write) = (0, None);
        let first = self.append_as_owner(state, &snapshot).await?;
        state.snapshot_bytes = state.bytes;
        // If this fails, the next snapshot repeats it.
        let _ = match frees_space {
            true => self.jetstream.delete_messages(StreamKind::Files, &self.key, Some(first)).await,
            false => self.jetstream.purge(StreamKind::Files, &self.key, Some(first)).await,
        };
        Ok(())
    }
}

impl Observer for FileLog {
    fn changed(&self, changes: Vec<Change>) -> BoxFuture<'_, Result<(), ScriptError>> {
        let to_script_error = |error| {
            ScriptError::new(ErrorName::Error, format!("The change could not be stored: {error:#}."))
                .with_code(if is_store_full(&error) { ErrorCode::ENOSPC } else { ErrorCode::EAGAIN })
        };
        async move { self.record(changes).await.map_err(to_script_error) }.boxed()
    }
}

impl Drop for FileLog {
    fn drop(&mut self) {
        let dir = std::mem::take(&mut self.dir);
        if dir.exists() {
            std::thread::spawn(|| std::fs::remove_dir_all(dir));
        }
    }
}

impl LogState {
    fn encode_change(&mut self, change: Change) -> StoredChange {
        let previous = self.last_write.take();
        match change {
            Change::Written { path, content } => {
                let path = path.as_str().to_owned();
                self.last_write = Some((path.clone(), content.len(), Digest::of(&content)));
                match previous {
                    Some((same, length, digest))
                        if same == path && content.get(..length).map(Digest::of) == Some(digest) =>
                    {
                        StoredChange::Append(path, Blob(content.slice(length..)))
                    }
                    _ => StoredChange::Write(path, Blob(content)),
                }
            }
            Change::Directory { path } => StoredChange::Directory(path.as_str().into()),
            Change::Removed { path } => StoredChange::Remove(path.as_str().into()),
            Change::Renamed { from, to } => StoredChange::Rename(from.as_str().into(), to.as_str().into()),
        }
    }
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    step::decode(bytes).ok().context("the session's file log is corrupt")
}

/// Reads all files. The working copy includes the change being recorded and is locked meanwhile.
fn read_snapshot(files: &Path) -> anyhow::Result<Vec<StoredChange>> {
    let mut stored_changes = vec![StoredChange::Snapshot];
    for entry in walkdir::WalkDir::new(files).min_depth(1) {
        let entry = entry?;
        let path = entry
            .path()
            .strip_prefix(files)?
            .iter()
            .map(|name| format!("/{}", name.to_string_lossy()))
            .collect();
        stored_changes.push(if entry.file_type().is_dir() {
            StoredChange::Directory(path)
        } else {
            StoredChange::Write(path, std::fs::read(entry.path())?.into())
        });
    }
    Ok(stored_changes)
}

async fn apply_changes(dir: &Path, stored_changes: Vec<StoredChange>) -> anyhow::Result<()> {
    // These changes were checked against the policy when they were made.
    let limits =
        LimitRules { session_bytes: Some(u64::MAX), session_files: Some(u64::MAX), ..LimitRules::default() };
    let (policy, files) = (Policy::new(Rules { limits, ..Rules::default() }), SessionFiles::new(dir));
    let vfs = Vfs {
        files: &files,
        policy: &policy,
        cwd: "/",
        tools: Arc::new(()),
        versions: Default::default(),
        routines: None,
    };
    for change in stored_changes {
        let request = match change {
            StoredChange::Snapshot if dir.exists() => {
                tokio::fs::remove_dir_all(dir).await?;
                continue;
            }
            StoredChange::Snapshot => continue,
            StoredChange::Write(path, data) => FileRequest::Write { path, data, mode: WriteMode::Overwrite },
            StoredChange::Append(path, data) => FileRequest::Write { path, data, mode: WriteMode::Append },
            StoredChange::Directory(path) => FileRequest::MakeDir { path },
            StoredChange::Remove(path) => FileRequest::Remove { path, recursive: true },
            StoredChange::Rename(from, to) => FileRequest::Rename { from, to },
        };
        vfs.apply(request).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_a_version_1_entry() {
        let entry =
            hex::decode(include_str!("../../../tests/fixtures/formats/file-log-v1.hex").trim()).unwrap();
        let chunk: LogChunk = decode(&entry).unwrap();
        assert_eq!((chunk.previous_sequence, chunk.first, chunk.last), (7, true, true));
        let text = |text: &str| Blob::from(text.to_owned());
        let expected = [
            StoredChange::Snapshot,
            StoredChange::Write("/a".into(), text("x")),
            StoredChange::Append("/a".into(), text("y")),
            StoredChange::Directory("/d".into()),
            StoredChange::Remove("/d".into()),
            StoredChange::Rename("/a".into(), "/b".into()),
        ];
        assert_eq!(decode::<Vec<StoredChange>>(&chunk.bytes).unwrap(), expected);
    }
}
