//! The relay's side of synchronization. The browser is untrusted: its reads and writes pass the run's policy
//! and quotas here, through the same code as a backend run.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::Blob;
use onemcp_protocol::files::WriteMode;
use onemcp_protocol::policy::{Access, Policy};
use onemcp_protocol::step::{ScriptError, decode, encode};
use onemcp_system::fs::create_private_dir;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::SessionFiles;
use super::budget::{IoBudget, run_blocking, unwrap_ready};
use super::disk::convert_io_error;
use super::session::ReadGuard;
use super::transaction::Transaction;
use crate::access::Operation;
use crate::layout::{Layout, StorageId};
use crate::sync::{
    BLOCK, BlockHash, BlockRequest, BlockResponse, Changes, CommitHeader, Event, Head, MAX_BATCH, MAX_BLOCKS,
    Op, Precondition, SyncRequest, max_ops,
};
use crate::volume::{Volume, stale_error};
use crate::{FsError, Kind, Result, Storage, VPath};

/// The maximum size of an operation's frame, which holds at most two paths.
const MAX_FRAME: u64 = 2 * crate::path::MAX_PATH as u64 + 64;

/// How much of a block's neighbors a [`ContentFilter`] sees, so that it finds a match across their boundary.
const FILTER_MARGIN: u64 = 8 << 10;

/// A commit's timeout is the run's timeout, but at least this.
const MIN_COMMIT_TIME: Duration = Duration::from_secs(60);

/// A browser run's access to its session's files.
pub struct Lease {
    files: SessionFiles,
    policy: Arc<Policy>,
    /// An unnamed temporary file with the start of a commit that is too large to send with the result.
    uploaded: Arc<Mutex<Option<File>>>,
    /// Serializes requests, so that a browser cannot occupy several blocking threads.
    request_lock: Mutex<()>,
    is_confidential: Option<ContentFilter>,
}

/// Returns true for content that the browser must not receive.
pub type ContentFilter = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

impl Lease {
    /// The maximum body size that [`Lease::exchange`] needs to accept.
    pub const MAX_BODY: usize = MAX_BATCH + (1 << 10);

    pub fn new(files: SessionFiles, policy: Policy) -> Self {
        Self {
            files,
            policy: Arc::new(policy),
            uploaded: Arc::default(),
            request_lock: Mutex::default(),
            is_confidential: None,
        }
    }

    /// Withholds the blocks that `is_confidential` matches, which ends the browser's part in the run.
    #[must_use]
    pub fn with_filter(self, is_confidential: ContentFilter) -> Self {
        Self { is_confidential: Some(is_confidential), ..self }
    }

    /// Returns the state to send with the capsule.
    pub async fn head(&self) -> Head {
        match self.files.lock_for_read().await {
            Ok(read_guard) => self.build_head(&read_guard),
            // No replica has this revision, so a run that uses files requests an update and receives the
            // error.
            Err(_) => Head { revision: 1, ..Head::default() },
        }
    }

    fn build_head(&self, read_guard: &ReadGuard) -> Head {
        let header = read_guard.state.as_ref().map(|state| state.header).unwrap_or_default();
        let tag = self.files.0.history.lock().start_recording(header.revision);
        Head {
            revision: header.revision,
            view: hash_view(&Layout::new(&self.policy)),
            usage: header.usage,
            tag,
        }
    }

    /// Handles one message from the browser's [`RelayConnection`](crate::sync::RelayConnection).
    pub async fn exchange(&self, body: &[u8]) -> Vec<u8> {
        let _guard = self.request_lock.lock().await;
        match decode(body) {
            Ok(SyncRequest::Changes { since, own_tags }) => {
                encode(&self.read_changes(since, &own_tags).await)
            }
            Ok(SyncRequest::Blocks(block_requests)) => encode(&self.read_blocks(block_requests).await),
            Ok(SyncRequest::Upload(piece)) => encode(&self.upload(piece).await),
            Err(_) => encode(&Result::<()>::Err(malformed_error())),
        }
    }

    async fn read_changes(&self, since: Option<u64>, own_tags: &[u64]) -> Result<Changes> {
        let read_guard = self.files.lock_for_read().await?;
        let (head, layout) = (self.build_head(&read_guard), Layout::new(&self.policy));
        let own_tags = &own_tags[..own_tags.len().min(16)];
        let recent = since
            .and_then(|since| self.files.0.history.lock().events_between(since, head.revision, own_tags));
        if let Some((own, events)) = recent
            && events.iter().flat_map(Event::paths).all(|path| is_fully_visible(&layout, path))
        {
            return Ok(Changes { head, whole: false, own, events });
        }
        let policy = self.policy.clone();
        let events = run_blocking(move |budget| read_guard.list_events(&policy, budget)).await?;
        Ok(Changes { head, whole: true, own: None, events })
    }

    /// Reads blocks. `None` marks a file that has changed since the browser listed it.
    async fn read_blocks(&self, block_requests: Vec<BlockRequest>) -> Result<Vec<Option<BlockResponse>>> {
        if block_requests.len() > MAX_BLOCKS {
            return Err(malformed_error());
        }
        let (read_guard, policy) = (self.files.lock_for_read().await?, self.policy.clone());
        let is_confidential = self.is_confidential.clone();
        run_blocking(move |budget| {
            let Some(disk) = read_guard.open_disk(budget)? else {
                return Ok(vec![None; block_requests.len()]);
            };
            let layout = Layout::new(&policy);
            let (volume, mut sent) = (Volume::new(&layout, StorageId::Session, &disk), 0);
            let mut block = |block_request: BlockRequest| {
                let checked_path =
                    unwrap_ready(volume.check_path(block_request.path.as_str(), Operation::Read))?;
                if !disk.get_metadata(&checked_path)?.is_some_and(|meta| {
                    meta.kind == Kind::File && meta.modified_us == block_request.modified_us
                }) {
                    return Ok(None);
                }
                let start = u64::from(block_request.block) * BLOCK;
                if let Some(is_confidential) = &is_confidential {
                    let offset = start.saturating_sub(FILTER_MARGIN);
                    if is_confidential(&unwrap_ready(disk.read(
                        &checked_path,
                        offset,
                        BLOCK + 2 * FILTER_MARGIN,
                    ))?) {
                        return Ok(Some(BlockResponse::Withheld));
                    }
                }
                let bytes = unwrap_ready(disk.read(&checked_path, start, BLOCK))?;
                sent += bytes.len();
                if sent > MAX_BATCH {
                    return Err(malformed_error());
                }
                let same = |held: &BlockHash| {
                    bytes.get(..held.length as usize).is_some_and(|start| BlockHash::of(start) == *held)
                };
                let keep = block_request.held.filter(same).map_or(0, |held| held.length);
                Ok(Some(BlockResponse::Content { keep, rest: Blob(bytes.slice(keep as usize..)) }))
            };
            block_requests.into_iter().map(&mut block).collect()
        })
        .await
    }

    async fn upload(&self, piece: Blob) -> Result<()> {
        let limits = self.policy.limits();
        let max_bytes = limits.session_bytes.saturating_add(max_ops(&limits).saturating_mul(256));
        let (mut uploaded, dir) = (self.uploaded.clone().lock_owned().await, self.files.0.dir.clone());
        run_blocking(move |_| {
            let mut file = match uploaded.take() {
                Some(file) => file,
                None => create_private_dir(&dir)
                    .and_then(|()| tempfile::tempfile_in(&dir))
                    .map_err(convert_io_error("/"))?,
            };
            if file.stream_position().map_err(convert_io_error("/"))? + piece.len() as u64 > max_bytes {
                return Err(
                    FsError::NoSpace.error_at("/", "The run's files are past policy.limits.sessionBytes.")
                );
            }
            file.write_all(&piece).map_err(convert_io_error("/"))?;
            *uploaded = Some(file);
            Ok(())
        })
        .await
    }

    /// Applies the run's changes atomically. `rest` is the part that arrived with its result.
    pub async fn commit(&self, rest: Blob) -> Result<()> {
        let (uploaded, policy) = (self.uploaded.lock().await.take(), self.policy.clone());
        let mut write_guard = self.files.lock_for_write().await?;
        let work = move |budget: &IoBudget| {
            let mut stream: Box<dyn Read> = match uploaded {
                Some(mut file) => {
                    file.rewind().map_err(convert_io_error("/"))?;
                    Box::new(BufReader::new(file).chain(&rest[..]))
                }
                None => Box::new(&rest[..]),
            };
            let CommitHeader { tag, base, preconditions, ops } = read_frame(&mut stream)?;
            // A newly created directory has a revision although it has no changes.
            let header = write_guard.state.header;
            let first = base == header.revision || (base == 0 && header.usage.files == 0);
            let staged = write_guard.stage(&policy, budget, |volume| {
                check_preconditions(volume, preconditions, &mut stream)?;
                apply_operations(volume, ops, &mut stream)
            })?;
            Ok((write_guard, staged, first.then_some(tag)))
        };
        let timeout = Duration::from_millis(self.policy.limits().timeout_ms).max(MIN_COMMIT_TIME);
        let (write_guard, staged, tag) = tokio::time::timeout(timeout, run_blocking(work)).await.map_err(|_| {
            let hint = "Saving the run's files took longer than policy.limits.timeoutMs, so none was saved. \
                          Split the work over several runs.";
            FsError::Again.error_at("/", hint)
        })??;
        self.files.commit(write_guard, staged, tag, true).await.map(drop)
    }
}

fn check_preconditions(
    volume: &Volume<'_, Transaction<'_>>,
    count: u64,
    stream: &mut impl Read,
) -> Result<()> {
    for _ in 0..count {
        unwrap_ready(volume.storage.yield_now())?;
        let Precondition { path, modified_us } = read_frame(stream)?;
        let current = unwrap_ready(volume.find_version(path.as_str())).and_then(|(_, version)| version);
        if current.map(|meta| meta.modified_us) != modified_us {
            let error = stale_error(&path);
            let message = format!("{} None of this run's changes to session files was saved.", error.message);
            return Err(ScriptError { message, ..error });
        }
    }
    Ok(())
}

fn apply_operations(
    volume: &mut Volume<'_, Transaction<'_>>,
    ops: u64,
    stream: &mut impl Read,
) -> Result<()> {
    let (limits, before) = (volume.limits, volume.usage.unwrap_or_default());
    if ops > max_ops(&limits) {
        return Err(malformed_error());
    }
    // A file's final content is sent with its first write, possibly before the removal that freed the space
    // for it.
    volume.limits.session_bytes = limits.session_bytes.saturating_add(before.bytes);
    let mut remaining_bytes = volume.limits.session_bytes;
    for _ in 0..ops {
        unwrap_ready(volume.storage.yield_now())?;
        match read_frame(stream)? {
            Op::Write { path, mode, length } => write(volume, &path, mode, length, stream)?,
            Op::MakeDir { path } => unwrap_ready(volume.make_dir(path.as_str()))?,
            Op::Rename { from, to } => unwrap_ready(volume.rename(from.as_str(), to.as_str()))?,
            Op::Remove { path } => match unwrap_ready(volume.remove(path.as_str(), true)) {
                Err(error) if FsError::NotFound.matches(&error) => {}
                removed => removed?,
            },
        }
        // A valid commit writes each file at most once.
        remaining_bytes =
            remaining_bytes.checked_sub(volume.storage.end_request()?).ok_or_else(malformed_error)?;
    }
    volume.usage.unwrap_or_default().check(before, &limits, &VPath::root()).map(drop)
}

fn write(
    volume: &mut Volume<'_, Transaction<'_>>,
    path: &VPath,
    mut mode: WriteMode,
    mut remaining_bytes: u64,
    stream: &mut impl Read,
) -> Result<()> {
    loop {
        let piece = read_bytes(stream, remaining_bytes.min(MAX_BATCH as u64))?;
        remaining_bytes -= piece.len() as u64;
        unwrap_ready(volume.write(path.as_str(), piece.into(), mode))?;
        if remaining_bytes == 0 {
            return Ok(());
        }
        mode = WriteMode::Append;
    }
}

fn read_frame<T: DeserializeOwned>(stream: &mut impl Read) -> Result<T> {
    let mut length = [0; 2];
    stream.read_exact(&mut length).map_err(|_| malformed_error())?;
    decode(&read_bytes(stream, u64::from(u16::from_le_bytes(length)).min(MAX_FRAME))?)
        .map_err(|_| malformed_error())
}

fn read_bytes(stream: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes).map_err(|_| malformed_error())?;
    Ok(bytes)
}

fn malformed_error() -> ScriptError {
    FsError::Invalid.error_at("/", "The browser sent a malformed file message. Reload its page.")
}

fn is_visible(layout: &Layout<'_>, path: &VPath) -> bool {
    layout.find_storage(path) == StorageId::Session && layout.access(path) >= Access::Read
}

fn is_fully_visible(layout: &Layout<'_>, path: &VPath) -> bool {
    is_visible(layout, path) && layout.boundaries_inside(path).all(|boundary| is_visible(layout, boundary))
}

/// Returns a hash that is equal for policies that expose the same files. It fits a JavaScript number.
fn hash_view(layout: &Layout<'_>) -> u64 {
    let root = VPath::root();
    let changes_visibility = |path: &&VPath| {
        path.parent().is_some_and(|parent| is_visible(layout, &parent) != is_visible(layout, path))
    };
    let boundaries: Vec<_> = layout.boundaries_inside(&root).filter(changes_visibility).collect();
    BlockHash::of(&encode(&(is_visible(layout, &root), boundaries))).hash >> 12
}
