//! One request of a run, as its journal stores it. Variants and fields are encoded by position.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::files::{FileRequest, WriteMode};
use crate::step::{Answer, ErrorCode, encode, estimate_answer_size};

/// How many bytes of answers without side effects one run keeps. A replay repeats the other reads.
pub const MAX_READ_ANSWER_BYTES: usize = 16 << 20;

/// What sending a request again would do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SideEffect {
    #[default]
    None,
    Idempotent,
    NonIdempotent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryState {
    /// It is queued, awaits approval, or was rejected.
    #[default]
    Unsent,
    /// It was sent, and no reply says what it did.
    Unknown,
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// The engine's ID of the request.
    pub request_id: u32,
    /// Equal for requests that do the same. See [`compute_key`].
    pub key: u128,
    pub is_file: bool,
    pub side_effect: SideEffect,
    /// `server.tool`, `fetch HOST`, the file operation, or nothing for a search of the tools.
    pub name: String,
    /// A prefix of the arguments, or the path.
    pub arguments: String,
    pub state: EntryState,
    /// For an append, the file's size before it.
    pub previous_size: Option<u64>,
    /// `None` if there is none yet, or if it was too large to keep.
    pub answer: Option<Arc<Answer>>,
}

/// Hashes the parts of a request. A collision can affect only the run that caused it, so speed matters most.
pub fn compute_key<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    parts.into_iter().fold(0, |key: u128, part| {
        XxHash3_128::oneshot([key.to_le_bytes(), XxHash3_128::oneshot(part).to_le_bytes()].as_flattened())
    })
}

impl JournalEntry {
    /// Creates the unsent entry of a file request.
    pub fn for_file(request_id: u32, request: &FileRequest) -> Self {
        use SideEffect::{Idempotent, NonIdempotent};
        let (name, path, side_effect) = match request {
            FileRequest::Read { path, .. } => ("read", path, SideEffect::None),
            FileRequest::ReadDir { path, .. } => ("readdir", path, SideEffect::None),
            FileRequest::Stat { path } => ("stat", path, SideEffect::None),
            FileRequest::Search(search) => ("search", &search.path, SideEffect::None),
            FileRequest::Write { path, mode: WriteMode::Overwrite, .. } => ("write", path, Idempotent),
            FileRequest::Write { path, mode: WriteMode::Append, .. } => ("append", path, NonIdempotent),
            FileRequest::Write { path, mode: WriteMode::Create, .. } => ("create", path, NonIdempotent),
            FileRequest::Edit { path, .. } => ("edit", path, NonIdempotent),
            FileRequest::MakeDir { path } => ("mkdir", path, Idempotent),
            FileRequest::Remove { path, .. } => ("remove", path, NonIdempotent),
            FileRequest::Rename { from, .. } => ("rename", from, NonIdempotent),
        };
        let key = match request {
            FileRequest::Write { data, .. } => compute_key([name.as_bytes(), path.as_bytes(), data]),
            _ => compute_key([&encode(request)[..]]),
        };
        Self {
            request_id,
            key,
            is_file: true,
            side_effect,
            name: name.into(),
            arguments: path.clone(),
            ..Self::default()
        }
    }

    pub fn has_side_effect(&self) -> bool {
        self.side_effect != SideEffect::None
    }

    /// Returns true for a tool call or a fetch that was sent.
    pub fn is_sent_call(&self) -> bool {
        !self.is_file && !self.name.is_empty() && self.state != EntryState::Unsent
    }

    /// Returns true if it has changed something, or may have.
    pub fn may_have_taken_effect(&self) -> bool {
        self.has_side_effect() && matches!(self.state, EntryState::Unknown | EntryState::Succeeded)
    }

    /// Stores the outcome. A successful answer is kept only if it fits in `remaining_bytes`, which it then uses.
    pub fn complete(&mut self, state: EntryState, answer: &Answer, remaining_bytes: &mut usize) {
        let rest = remaining_bytes.checked_sub(estimate_answer_size(answer));
        *remaining_bytes = rest.unwrap_or(*remaining_bytes);
        self.state = state;
        self.answer = (rest.is_some() || answer.is_err()).then(|| Arc::new(answer.clone()));
    }
}

impl EntryState {
    /// Returns the state of a file request that has `answer`. A change that fails is rolled back, except that a
    /// cluster may have stored one that failed with `EAGAIN`.
    pub fn of_file_answer(answer: &Answer) -> Self {
        match answer {
            Ok(_) => Self::Succeeded,
            Err(error) if error.code == Some(ErrorCode::EAGAIN) => Self::Unknown,
            Err(_) => Self::Failed,
        }
    }
}
