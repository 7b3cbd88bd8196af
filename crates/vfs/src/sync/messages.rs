//! The file synchronization messages between a browser and the relay, encoded with postcard.

use onemcp_protocol::Blob;
use onemcp_protocol::files::WriteMode;
use onemcp_protocol::policy::Limits;
use serde::{Deserialize, Serialize};

use crate::VPath;
use crate::volume::Usage;

/// Content is compared and fetched in blocks of this size.
pub(crate) const BLOCK: u64 = 64 << 10;
/// The maximum bytes and blocks in one message.
pub(crate) const MAX_BATCH: usize = 4 << 20;
pub(crate) const MAX_BLOCKS: usize = 1024;

/// Returns the maximum operations in one commit: enough to create, move and remove every file that a session
/// may hold.
pub(crate) fn max_ops(limits: &Limits) -> u64 {
    limits.session_files.saturating_mul(3).max(100_000)
}

/// The state of a session's files when a run is dispatched. A browser at this revision needs no request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// Zero if the session has never held a file.
    pub(crate) revision: u64,
    /// A hash of the set of paths that the run's policy exposes.
    pub(crate) view: u64,
    pub(crate) usage: Usage,
    /// Set if a browser's commit created this revision directly from the revision that its run saw.
    pub(crate) tag: Option<u64>,
}

/// A request from the browser. Each reply is a `Result` with a `ScriptError`.
#[derive(Serialize, Deserialize)]
pub(crate) enum SyncRequest {
    /// Answered with [`Changes`]. `own_tags` identifies the browser's unconfirmed commits.
    Changes { since: Option<u64>, own_tags: Vec<u64> },
    /// Answered with an `Option<Piece>` for each.
    Blocks(Vec<BlockRequest>),
    /// The next part of a commit.
    Upload(Blob),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changes {
    pub head: Head,
    /// The events are a complete listing.
    pub whole: bool,
    /// The events start after the browser's own commit.
    pub own: Option<OwnCommit>,
    pub events: Vec<Event>,
}

/// A browser's commit and the revision that it created.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OwnCommit {
    pub tag: u64,
    pub revision: u64,
}

/// A change, without content. A timestamp identifies one version of a file, even across renames.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    File { path: VPath, size: u64, modified_us: u64 },
    Directory { path: VPath, modified_us: u64 },
    Removed { path: VPath },
    Renamed { from: VPath, to: VPath },
}

impl Event {
    #[cfg(not(target_arch = "wasm32"))]
    pub fn paths(&self) -> impl Iterator<Item = &VPath> {
        let (first, second) = match self {
            Self::File { path, .. } | Self::Directory { path, .. } | Self::Removed { path } => (path, None),
            Self::Renamed { from, to } => (from, Some(to)),
        };
        [first].into_iter().chain(second)
    }
}

/// A request for one block, with the hash of the browser's current copy.
#[derive(Serialize, Deserialize)]
pub(crate) struct BlockRequest {
    pub path: VPath,
    pub modified_us: u64,
    pub block: u32,
    pub held: Option<BlockHash>,
}

/// The length and hash of a block. It is not cryptographic, because only the session's own scripts could
/// craft a collision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BlockHash {
    pub length: u32,
    pub hash: u64,
}

impl BlockHash {
    pub fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u32, hash: xxhash_rust::xxh64::xxh64(bytes, 0) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum BlockResponse {
    /// The first `keep` bytes of what the browser holds, then `rest`.
    Content { keep: u32, rest: Blob },
    /// The block has content that this browser may not see.
    Withheld,
}

/// The first frame of a commit, followed by its preconditions and its operations. A frame is a two-byte length
/// and a postcard value.
///
/// The timestamp of operation `i` is the new revision minus `ops` plus `i`.
#[derive(Serialize, Deserialize)]
pub(crate) struct CommitHeader {
    pub tag: u64,
    /// The revision that the run saw.
    pub base: u64,
    pub preconditions: u64,
    pub ops: u64,
}

/// The version of a file that a run read and then overwrote. The commit fails if the relay has another.
#[derive(Serialize, Deserialize)]
pub(crate) struct Precondition {
    pub path: VPath,
    /// `None` if the file was missing.
    pub modified_us: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Op {
    /// `length` bytes follow the frame.
    Write {
        path: VPath,
        mode: WriteMode,
        length: u64,
    },
    MakeDir {
        path: VPath,
    },
    Remove {
        path: VPath,
    },
    Rename {
        from: VPath,
        to: VPath,
    },
}
